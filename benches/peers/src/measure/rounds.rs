//! Runs a plan: for each case a discarded warm-up, then rounds in which the stores take turns.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use ::hashindex::kind;
use anyhow::{Context, Result};

use super::bare::Bare;
use super::contender::MapContender;
use super::meter::{Meter, PLAIN};
use super::multimap::{MultimapContender, Pairs};
use super::streamed::StreamedContender;
use super::{Case, Contender, Limits, Measure, Turn, Unit, Workload};
use crate::data::{Dataset, Family};
use crate::report::{self, Results, Samples};
use crate::stores::interfaces::{Named, Transactions};
use crate::stores::{StoreId, candystore, fjall, hashindex, lmdb, redb, rocksdb, tkrzw};

/// A peer sits out the remaining rounds once its best turn is this many times behind the best peer.
const HOPELESS: f64 = 2.0;
/// The same after the warm-up alone, if the turn stays in memory.
const HOPELESS_AT_ONCE: f64 = 3.0;
/// A single turn on fresh disk blocks can be several times too slow.
const HOPELESS_AT_ONCE_ON_DISK: f64 = 8.0;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub rounds: u64,
    pub limits: Limits,
    /// Replaces the limit on ingest for peers.
    pub peer_ingest_time: Duration,
    /// Whether we and the best peer get a last, watched turn at each rate.
    pub costs: bool,
}

enum Data {
    Map(Dataset),
    Multimap(Pairs),
}

impl Data {
    fn new(Workload { shape, entries }: Workload) -> Result<Self> {
        Ok(if shape.family() == Family::Multimap {
            Self::Multimap(Pairs::new(shape, entries)?)
        } else {
            Self::Map(Dataset::new(shape, entries)?)
        })
    }

    fn len(&self) -> usize {
        match self {
            Self::Map(data) => data.len(),
            Self::Multimap(pairs) => pairs.len(),
        }
    }

    fn contender<'a>(&'a self, store: StoreId, scratch: &'a Path) -> Box<dyn Contender + 'a> {
        match self {
            Self::Map(data) if data.shape.family() == Family::Streamed => match store {
                StoreId::Hashindex => StreamedContender::<hashindex::Hash>::boxed(data, scratch),
                StoreId::Fjall => StreamedContender::<fjall::Fjall>::boxed(data, scratch),
                StoreId::Rocksdb => StreamedContender::<rocksdb::RocksDb>::boxed(data, scratch),
                _ => unreachable!("{store:?} has no streamed build"),
            },
            Self::Map(data) => match store {
                StoreId::Hashindex => MapContender::<hashindex::Hash>::boxed(data, scratch),
                StoreId::Btree => MapContender::<Named<kind::Ordered>>::boxed(data, scratch),
                StoreId::Transaction => MapContender::<Transactions>::boxed(data, scratch),
                StoreId::NamedTable => MapContender::<Named<kind::Map>>::boxed(data, scratch),
                StoreId::Multimap => MapContender::<Named<kind::Multi>>::boxed(data, scratch),
                StoreId::Positioned => MapContender::<hashindex::Positioned>::boxed(data, scratch),
                StoreId::Lmdb => MapContender::<lmdb::Lmdb>::boxed(data, scratch),
                StoreId::Redb => MapContender::<redb::Redb>::boxed(data, scratch),
                StoreId::Fjall => MapContender::<fjall::Fjall>::boxed(data, scratch),
                StoreId::Rocksdb => MapContender::<rocksdb::RocksDb>::boxed(data, scratch),
                StoreId::Tkrzw => MapContender::<tkrzw::Tkrzw>::boxed(data, scratch),
                StoreId::Candystore => MapContender::<candystore::Candy>::boxed(data, scratch),
                StoreId::Bare => Box::new(Bare { data, scratch }),
            },
            Self::Multimap(pairs) => match store {
                StoreId::Hashindex => {
                    MultimapContender::<Named<kind::Multi>>::boxed(pairs, scratch)
                }
                StoreId::Lmdb => MultimapContender::<lmdb::Lmdb>::boxed(pairs, scratch),
                StoreId::Redb => MultimapContender::<redb::Redb>::boxed(pairs, scratch),
                _ => unreachable!("{store:?} has no multimap"),
            },
        }
    }
}

pub fn run(
    plan: &BTreeMap<Case, BTreeSet<StoreId>>,
    schedule: Schedule,
    scratch: &Path,
) -> Result<Results> {
    let mut results = Results::default();
    let plan: Vec<_> = plan.iter().collect();
    for cases in plan.chunk_by(|a, b| a.0.workload == b.0.workload) {
        let workload = cases[0].0.workload;
        let data = Data::new(workload)?;
        results.sizes.insert(workload, data.len());
        let mut contenders = BTreeMap::new();
        for &(&case, stores) in cases {
            eprintln!("{}: {}", results.describe(workload), report::title(case.measure));
            let take = |store: StoreId, round, meter: &Meter| {
                let contender =
                    contenders.entry(store).or_insert_with(|| data.contender(store, scratch));
                let mut limits = schedule.limits;
                if store.is_peer() {
                    limits.ingest_time = schedule.peer_ingest_time;
                }
                let (name, start) = (report::name(store), Instant::now());
                let turn = Turn { measure: case.measure, round, limits, meter };
                let figure = contender.take(turn).with_context(|| format!("{name} failed"))?;
                eprint!(
                    " {name} {} ({:.1?});",
                    report::figure(case.measure.unit(), figure),
                    start.elapsed()
                );
                Ok(figure)
            };
            let figures = if case.is_taken_once() {
                take_once(stores, take)?
            } else {
                take_rounds(case.measure, stores, schedule, take)?
            };
            results.figures.insert(case, figures);
        }
    }
    Ok(results)
}

/// These turns have no short operations, so the one that gives the figure can be watched.
fn take_once(
    stores: &BTreeSet<StoreId>,
    mut take: impl FnMut(StoreId, u64, &Meter) -> Result<f64>,
) -> Result<BTreeMap<StoreId, Samples>> {
    let mut figures = BTreeMap::<_, Samples>::new();
    eprint!("  {:8}", "once");
    for &store in stores {
        let (samples, meter) = (figures.entry(store).or_default(), Meter::watching());
        samples.push(take(store, 1, &meter)?);
        samples.costs = Some(meter.costs());
    }
    eprintln!();
    Ok(figures)
}

fn take_rounds(
    measure: Measure,
    stores: &BTreeSet<StoreId>,
    schedule: Schedule,
    mut take: impl FnMut(StoreId, u64, &Meter) -> Result<f64>,
) -> Result<BTreeMap<StoreId, Samples>> {
    let mut figures = BTreeMap::<_, Samples>::new();
    let unit = measure.unit();
    // Each store that still runs, with the figures of all its turns.
    let mut running: Vec<_> = stores.iter().map(|&store| (store, Vec::new())).collect();
    for round in 0..=schedule.rounds {
        eprint!("  {:8}", if round == 0 { "warm-up".into() } else { format!("round {round}") });
        for (store, turns) in &mut running {
            let figure = take(*store, round, &PLAIN)?;
            turns.push(figure);
            // Only a peer that sits out every round keeps the figure of its warm-up.
            if round == 1 {
                figures.remove(store);
            }
            figures.entry(*store).or_default().push(figure);
        }
        eprintln!();
        if let Some((_, best)) = report::best_peer(unit, &figures) {
            let hopeless = match round {
                0 if measure.uses_disk() => HOPELESS_AT_ONCE_ON_DISK,
                0 => HOPELESS_AT_ONCE,
                _ => HOPELESS,
            };
            let has_a_chance = |&figure: &f64| unit.advantage(best, figure) < hopeless;
            running.retain(|(store, turns)| !store.is_peer() || turns.iter().any(has_a_chance));
        }
    }
    if schedule.costs && unit == Unit::PerSecond {
        eprint!("  {:8}", "watched");
        let best = report::best_peer(unit, &figures).map(|(store, _)| store);
        for (&store, samples) in &mut figures {
            if !store.is_peer() || Some(store) == best {
                let meter = Meter::watching();
                take(store, schedule.rounds + 1, &meter)?;
                samples.costs = Some(meter.costs());
            }
        }
        eprintln!();
    }
    Ok(figures)
}
