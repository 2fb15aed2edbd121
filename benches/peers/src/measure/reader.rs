//! Lookups by a second process, in an index that the first has open for writing.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::meter::{Costs, Meter, PLAIN};
use super::reads::{Probes, touch_pages};
use super::{Limits, Measure, Turn};
use crate::data::{Dataset, Shape};
use crate::report::name;
use crate::stores::hashindex::Hash;

/// The second process's arguments.
#[derive(clap::Args)]
pub struct Reader {
    folder: PathBuf,
    shape: Shape,
    entries: usize,
    round: u64,
    probes: usize,
    read_micros: u64,
    #[arg(long)]
    watch: bool,
}

impl Reader {
    /// Prints the rate, then the costs.
    pub fn run(&self) -> Result<()> {
        let data = Dataset::new(self.shape, self.entries)?;
        let read_time = Duration::from_micros(self.read_micros);
        let limits = Limits { probes: self.probes, read_time, ..Limits::default() };
        let watching = Meter::watching();
        let meter = if self.watch { &watching } else { &PLAIN };
        let turn = Turn { measure: Measure::HitThroughHandle, round: self.round, limits, meter };
        let store = meter.follow_heap(|| Hash::open_read_only(&self.folder))?;
        touch_pages(&store, &data)?;
        let rate = Probes::new(&data, turn).rate(&store)?;
        let Costs { entries, latency_nanos: [median, tail, worst], heap_bytes, .. } = meter.costs();
        println!("{rate:.0} {entries} {median} {tail} {worst} {heap_bytes}");
        Ok(())
    }
}

pub(super) fn rate(folder: &Path, data: &Dataset, turn: Turn) -> Result<f64> {
    let Limits { probes, read_time, .. } = turn.limits;
    let numbers = [data.len() as u64, turn.round, probes as u64, read_time.as_micros() as u64];
    let output = Command::new(std::env::current_exe()?)
        .arg("reader")
        .arg(folder)
        .arg(name(data.shape))
        .args(numbers.map(|number| number.to_string()))
        .args(turn.meter.is_watching().then_some("--watch"))
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "the reader ended with {}", output.status);
    let text = String::from_utf8(output.stdout)?;
    let numbers: Vec<u64> = text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let [rate, entries, median, tail, worst, heap_bytes] = numbers[..] else {
        bail!("the reader printed {text:?}");
    };
    let latency_nanos = [median, tail, worst];
    turn.meter.note(|costs| *costs = Costs { entries, latency_nanos, heap_bytes, ..*costs });
    Ok(rate as f64)
}
