//! Builds as a user gets them: the first in a new process, on a machine that has been idle.
//!
//! A process that has built before has its heap and its threads ready. And a virtual machine hands
//! idle memory back to its host, so that taking it again is several times slower than reusing it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::meter::PLAIN;
use super::workload::Data;
use super::{Case, Measure, Schedule, Turn, Workload};
use crate::data::Shape;
use crate::stores::StoreId;

/// The entries a second of one build: alone, and with its first lookups on the clock too.
#[derive(Clone, Copy)]
pub struct Rates {
    pub alone: f64,
    pub with_lookups: f64,
}

/// Makes one build, and prints its rates. The comparison runs this for each turn of a build.
#[derive(clap::Args)]
pub struct FirstBuild {
    store: StoreId,
    shape: Shape,
    entries: usize,
    round: u64,
    scratch: PathBuf,
    #[arg(long)]
    in_4mib: bool,
}

impl FirstBuild {
    pub fn run(&self, schedule: Schedule) -> Result<()> {
        let data = Data::new(Workload { shape: self.shape, entries: self.entries })?;
        let measure = if self.in_4mib { Measure::BuildIn4MiB } else { Measure::Build };
        let turn = Turn { measure, round: self.round, schedule, meter: &PLAIN };
        let mut contender = data.contender(self.store, &self.scratch);
        std::thread::sleep(schedule.pause);
        let Rates { alone, with_lookups } = contender.first_build(turn)?;
        println!("{alone} {with_lookups}");
        Ok(())
    }
}

/// The first builds of one workload, by store, by whether they had 4 MiB, and by round. A build
/// serves the rows with and without lookups.
#[derive(Default)]
pub(super) struct FirstBuilds(BTreeMap<(StoreId, bool, u64), Rates>);

impl FirstBuilds {
    pub fn take(&mut self, case: Case, store: StoreId, turn: Turn, scratch: &Path) -> Result<f64> {
        let which = (store, case.measure == Measure::BuildIn4MiB, turn.round);
        let rates = match self.0.get(&which) {
            Some(&rates) => rates,
            None => build_in_child(case, store, turn, scratch)?,
        };
        self.0.insert(which, rates);
        Ok(if case.measure == Measure::BuildAndLookups { rates.with_lookups } else { rates.alone })
    }
}

fn build_in_child(case: Case, store: StoreId, turn: Turn, scratch: &Path) -> Result<Rates> {
    let Workload { shape, entries } = case.workload;
    let shape = shape.to_possible_value().expect("no shape is hidden");
    let output = Command::new(std::env::current_exe()?)
        .args(["--pause-seconds", &turn.schedule.pause.as_secs_f64().to_string(), "first-build"])
        .args([&store.to_string(), shape.get_name(), &entries.to_string(), &turn.round.to_string()])
        .arg(scratch)
        .args((case.measure == Measure::BuildIn4MiB).then_some("--in-4mib"))
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "its build ended with {}", output.status);
    let text = String::from_utf8(output.stdout)?;
    let (alone, with_lookups) = text.trim().split_once(' ').context("its build gave no rates")?;
    Ok(Rates { alone: alone.parse()?, with_lookups: with_lookups.parse()? })
}
