//! Runs a plan: for each case a discarded warm-up, then rounds in which the stores take turns.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};

use super::bare::Bare;
use super::contender::MapContender;
use super::multimap::{MultimapContender, Pairs};
use super::{Case, Contender, Limits, Turn, Workload};
use crate::data::Dataset;
use crate::report::{self, Results, Samples};
use crate::stores::{StoreId, candystore, fjall, hashindex, lmdb, redb, rocksdb, tkrzw};

/// A peer this many times behind the best one after a measured round sits out the rest.
const HOPELESS: f64 = 2.0;

enum Data {
    Map(Dataset),
    Multimap(Pairs),
}

impl Data {
    fn new(Workload { shape, entries }: Workload) -> Result<Self> {
        Ok(if shape.is_multimap() {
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
            Self::Map(data) => match store {
                StoreId::Hashindex => MapContender::<hashindex::Hash>::boxed(data, scratch),
                StoreId::Btree => MapContender::<hashindex::Btree>::boxed(data, scratch),
                StoreId::Lmdb => MapContender::<lmdb::Lmdb>::boxed(data, scratch),
                StoreId::Redb => MapContender::<redb::Redb>::boxed(data, scratch),
                StoreId::Fjall => MapContender::<fjall::Fjall>::boxed(data, scratch),
                StoreId::Rocksdb => MapContender::<rocksdb::RocksDb>::boxed(data, scratch),
                StoreId::Tkrzw => MapContender::<tkrzw::Tkrzw>::boxed(data, scratch),
                StoreId::Candystore => MapContender::<candystore::Candy>::boxed(data, scratch),
                StoreId::Bare => Box::new(Bare { data, scratch }),
            },
            Self::Multimap(pairs) => match store {
                StoreId::Hashindex => MultimapContender::<hashindex::Multi>::boxed(pairs, scratch),
                StoreId::Lmdb => MultimapContender::<lmdb::Lmdb>::boxed(pairs, scratch),
                StoreId::Redb => MultimapContender::<redb::Redb>::boxed(pairs, scratch),
                _ => unreachable!("{store:?} has no multimap"),
            },
        }
    }
}

pub fn run(
    plan: &BTreeMap<Case, BTreeSet<StoreId>>,
    rounds: u64,
    limits: Limits,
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
            let figures = run_case(case, stores, rounds, |store, round| {
                let contender =
                    contenders.entry(store).or_insert_with(|| data.contender(store, scratch));
                contender.take(Turn { measure: case.measure, round, limits })
            })?;
            results.figures.insert(case, figures);
        }
    }
    Ok(results)
}

fn run_case(
    case: Case,
    stores: &BTreeSet<StoreId>,
    rounds: u64,
    mut take: impl FnMut(StoreId, u64) -> Result<f64>,
) -> Result<BTreeMap<StoreId, Samples>> {
    let unit = case.measure.unit();
    let mut figures = BTreeMap::<_, Samples>::new();
    let mut running: Vec<_> = stores.iter().copied().collect();
    for round in if case.measure.is_exact() { 1..=1 } else { 0..=rounds } {
        eprint!("  {:8}", if round == 0 { "warm-up".into() } else { format!("round {round}") });
        for &store in &running {
            let (name, start) = (report::name(store), Instant::now());
            let figure = take(store, round).with_context(|| format!("{name} failed"))?;
            eprint!(" {name} {} ({:.1?});", report::figure(unit, figure), start.elapsed());
            if round > 0 {
                figures.entry(store).or_default().push(figure);
            }
        }
        eprintln!();
        if let Some((_, best)) = report::best_peer(unit, &figures) {
            running.retain(|store| {
                !store.is_peer() || unit.advantage(best, figures[store].median()) < HOPELESS
            });
        }
    }
    Ok(figures)
}
