//! The table of latencies and other costs, with our worst ratio first.

use harness::{count, significant};

use super::text::{cell, figure, name, print_header, print_row};
use super::{Results, Samples, work};
use crate::measure::Unit;
use crate::targets::Target;

const HEADINGS: [&str; 12] = [
    "Work",
    "Data",
    "Ratio",
    "Against",
    "Rate",
    "Done",
    "p50, µs",
    "p99.9, µs",
    "Worst, µs",
    "Heap, MiB",
    "Written, B each",
    "Files, MiB",
];

impl Results {
    /// Each cell holds our figure, then the other store's.
    pub fn print_costs(&self, targets: &[Target]) {
        let mut rows: Vec<_> =
            targets.iter().filter_map(|&target| self.costs_row(target)).collect();
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        if !rows.is_empty() {
            print_header(HEADINGS.map(String::from).into());
            rows.iter().for_each(|(_, cells)| print_row(cells));
        }
    }

    fn costs_row(&self, target: Target) -> Option<(f64, Vec<String>)> {
        let (ratio, (case, rival)) = (self.ratio(target)?, self.rival(target)?);
        let ours = cells(&self.figures[&target.case][&target.store])?;
        let theirs = cells(&self.figures[&case][&rival])?;
        let against = if case.workload == target.case.workload {
            name(rival)
        } else {
            self.describe(case.workload)
        };
        let labels =
            [work(target), self.describe(target.case.workload), format!("{ratio:.2}×"), against];
        let pairs = ours.iter().zip(theirs).map(|(ours, theirs)| format!("{ours} · {theirs}"));
        Some((ratio, labels.into_iter().chain(pairs).collect()))
    }
}

fn cells(samples: &Samples) -> Option<[String; 8]> {
    let costs = samples.costs.filter(|costs| costs.entries > 0)?;
    let [median, tail, worst] =
        costs.latency_nanos.map(|nanos| cell((nanos > 0).then(|| significant(nanos as f64 / 1e3))));
    let mebibytes = |bytes: u64| format!("{:.0}", bytes as f64 / f64::from(1 << 20));
    Some([
        figure(Unit::PerSecond, samples.median()),
        count(costs.entries as f64),
        median,
        tail,
        worst,
        mebibytes(costs.heap_bytes),
        count((costs.written_bytes / costs.entries) as f64),
        mebibytes(costs.file_bytes),
    ])
}
