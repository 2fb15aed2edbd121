//! Runs a plan: for each case a discarded warm-up, then the harness's rounds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use harness::{Experiment, take_turns};

use super::first_build::FirstBuilds;
use super::meter::{Meter, PLAIN};
use super::workload::Data;
use super::{Case, Schedule, Turn, Unit};
use crate::report::{Line, figure};
use crate::stores::StoreId;

/// A peer sits out the rounds if its warm-up is this many times behind the best peer's.
const HOPELESS: f64 = 3.0;
/// A single turn on fresh disk blocks can be several times too slow, so the bar is lower there.
const HOPELESS_ON_DISK: f64 = 8.0;

/// The stores that run each case.
pub type Plan = BTreeMap<Case, BTreeSet<StoreId>>;

/// Gives a store its next turn, and returns its figure.
type Take<'a> = &'a mut dyn FnMut(StoreId, &Meter) -> Result<f64>;

pub fn run(experiment: &mut Experiment, plan: &Plan, schedule: Schedule) -> Result<Vec<Line>> {
    let (scratch, mut lines) = (experiment.scratch()?, Vec::new());
    let plan: Vec<_> = plan.iter().collect();
    for cases in plan.chunk_by(|a, b| a.0.workload == b.0.workload) {
        let data = Data::new(cases[0].0.workload)?;
        let (mut contenders, mut first_builds) = (BTreeMap::new(), FirstBuilds::default());
        for &(&case, stores) in cases {
            let line = Line { case, entries: data.len(), stores: Vec::from_iter(stores.clone()) };
            eprint!("{}:", line.row());
            let mut rounds = BTreeMap::new();
            let take: Take = &mut |store, meter| {
                let round = *rounds.entry(store).and_modify(|round| *round += 1).or_default();
                let mut turn = Turn { measure: case.measure, round, schedule, meter };
                if store.is_peer() {
                    turn.schedule.ingest_time = schedule.peer_ingest_time;
                }
                let new = || data.contender(store, scratch.path());
                let taken = match case.is_first_build() && !meter.is_watching() {
                    true => first_builds.take(case, store, turn, scratch.path()),
                    false => contenders.entry(store).or_insert_with(new).take(turn),
                };
                let taken = taken.with_context(|| format!("{store} failed"))?;
                eprint!(" {store} {};", figure(case.measure.unit(), taken));
                Ok(taken)
            };
            take_case(experiment, &line, schedule, take)?;
            eprintln!();
            lines.push(line);
        }
    }
    Ok(lines)
}

fn take_case(
    experiment: &mut Experiment,
    line: &Line,
    schedule: Schedule,
    take: Take,
) -> Result<()> {
    let (row, is_taken_once) = (line.row(), line.case.is_taken_once());
    if !is_taken_once && experiment.wants(&row) {
        take_rounds(experiment, line, take)?;
    }
    let best = line.best_peer(&experiment.figures).map(|(store, _)| store);
    let has_costs = line.case.measure.unit() == Unit::PerSecond;
    for &store in &line.stores {
        let is_chosen = schedule.costs && has_costs && (!store.is_peer() || Some(store) == best);
        // A turn that is taken once has no short operations, so watching it does not slow it.
        if (is_taken_once || is_chosen) && experiment.wants_rounds(&line.cost_row(store), 1) {
            let meter = Meter::watching();
            let figure = take(store, &meter)?;
            if is_taken_once {
                experiment.record(&row, store, figure)?;
            }
            for (name, cost) in meter.costs() {
                experiment.record(&line.cost_row(store), name, cost)?;
            }
        }
    }
    Ok(())
}

fn take_rounds(experiment: &mut Experiment, line: &Line, take: Take) -> Result<()> {
    let (row, measure) = (line.row(), line.case.measure);
    let warm_up = take_turns(0, line.stores.len(), |turn| take(line.stores[turn], &PLAIN))?;
    let warm_up: Vec<_> = line.stores.iter().copied().zip(warm_up).collect();
    let bar = if measure.uses_disk() { HOPELESS_ON_DISK } else { HOPELESS };
    let is_hopeless = |&(store, figure): &(StoreId, f64)| {
        let mut peers = warm_up.iter().filter(|(other, _)| other.is_peer());
        store.is_peer() && peers.any(|(_, other)| measure.unit().advantage(*other, figure) >= bar)
    };
    let (hopeless, running): (Vec<_>, Vec<_>) = warm_up.iter().copied().partition(is_hopeless);
    if line.case.is_first_build() {
        // A new process has nothing to warm up, so its first turn counts.
        running.iter().try_for_each(|&(store, figure)| experiment.record(&row, store, figure))?;
    }
    let running: Vec<_> = running.into_iter().map(|(store, _)| store).collect();
    let mut take_turn = |turn: usize| take(running[turn], &PLAIN);
    // The first round runs even if time is up, so that no warm-up is wasted.
    experiment.round(&row, &running, &mut take_turn)?;
    experiment.rounds(&row, &running, take_turn)?;
    // A peer that sat out keeps the figure of its warm-up.
    hopeless.into_iter().try_for_each(|(store, figure)| experiment.record(&row, store, figure))
}
