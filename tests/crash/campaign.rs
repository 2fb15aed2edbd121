//! Running sweeps over a range of seeds, and counting what they did.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::machine::SyncSite;
use crate::operations::Operation;
use crate::verdict::Verdict;
use crate::{damage, failures, power_cuts};

const ALL_SEEDS: Range<u64> = 0..340;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub power_cuts: u64,
    pub kills: u64,
    pub failed_calls: u64,
    pub full_disks: u64,
    pub damaged_files: u64,
    /// These four count what happened in runs that were cut at every step.
    pub splits: u64,
    pub merges: u64,
    pub reused_logs: u64,
    pub shrinking_closes: u64,
    pub cuts_in: BTreeMap<Operation, u64>,
    pub failures_in: BTreeMap<Operation, u64>,
    pub sync_sites: BTreeSet<SyncSite>,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { power_cuts, kills, failed_calls, full_disks, damaged_files, .. } = self;
        writeln!(f, "power cuts by operation: {:?}", self.cuts_in)?;
        writeln!(f, "failed calls by operation: {:?}", self.failures_in)?;
        write!(f, "{} bucket splits, {} bucket merges, ", self.splits, self.merges)?;
        writeln!(
            f,
            "{} reused logs, {} shrinking closes",
            self.reused_logs, self.shrinking_closes
        )?;
        write!(f, "{power_cuts} power cuts, {kills} kills, {failed_calls} failed calls, ")?;
        write!(f, "{full_disks} full disks, {damaged_files} damaged files")
    }
}

/// Panics at the first failure, with the command that replays it.
pub fn run_seeds(seeds: Range<u64>, sweep: impl Fn(u64, &mut Tally) -> Verdict) -> Tally {
    let mut tally = Tally::default();
    for seed in seeds {
        let failure = match catch_unwind(AssertUnwindSafe(|| sweep(seed, &mut tally))) {
            Ok(Ok(())) => continue,
            Ok(Err(failure)) => failure.to_string(),
            Err(_) => "see the panic above".into(),
        };
        panic!(
            "seed {seed} failed: {failure}\n\
             to replay it: SEEDS={seed}..{} cargo test --test crash campaign -- --ignored",
            seed + 1
        );
    }
    tally
}

fn sweep_all(seed: u64, tally: &mut Tally) -> Verdict {
    power_cuts::sweep(seed, tally)?;
    failures::sweep(seed, tally)?;
    damage::sweep(seed, tally)?;
    power_cuts::sweep_in_background(seed, tally)
}

#[test]
fn a_seed_replays_its_run() {
    for sweep in [power_cuts::sweep, failures::sweep, damage::sweep] {
        assert_eq!(run_seeds(4..5, sweep), run_seeds(4..5, sweep));
    }
}

#[test]
#[ignore = "takes minutes; SEEDS=100..200 runs a part"]
fn campaign() {
    let seeds = std::env::var("SEEDS").map_or(ALL_SEEDS, |text| {
        let bounds = text
            .split_once("..")
            .and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
        bounds.expect("SEEDS must be a range, such as 100..200")
    });
    let tally = run_seeds(seeds.clone(), sweep_all);
    println!("seeds {seeds:?}, nothing lost\n{tally}");
}
