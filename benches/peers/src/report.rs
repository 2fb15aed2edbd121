//! Holds the figures, and prints them as Markdown.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;

use crate::data::Shape;
use crate::measure::{Case, Cold, Measure, Unit, Workload};
use crate::stores::StoreId;
use crate::targets::{Reference, Target};

/// One store's figures for one case, in ascending order.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn push(&mut self, figure: f64) {
        self.0.push(figure);
        self.0.sort_by(f64::total_cmp);
    }

    pub fn median(&self) -> f64 {
        f64::midpoint(self.0[(self.0.len() - 1) / 2], self.0[self.0.len() / 2])
    }

    fn describe(&self, unit: Unit) -> String {
        let median = figure(unit, self.median());
        match self.0[..] {
            [low, .., high] => format!("{median} ±{:.0}%", 50.0 * (high - low) / self.median()),
            _ => median,
        }
    }
}

#[derive(Default)]
pub struct Results {
    pub figures: BTreeMap<Case, BTreeMap<StoreId, Samples>>,
    /// The entries that each workload really had.
    pub sizes: BTreeMap<Workload, usize>,
}

impl Results {
    pub fn describe(&self, workload: Workload) -> String {
        let shape = match workload.shape {
            Shape::Small => "(8+8 B)".into(),
            Shape::Large => "(24+150 B)".into(),
            other => name(other),
        };
        let (number, prefix) = scaled(self.sizes[&workload] as f64);
        format!("{}{prefix} × {shape}", (number * 100.0).round() / 100.0)
    }

    fn median(&self, case: Case, store: StoreId) -> Option<f64> {
        Some(self.figures.get(&case)?.get(&store)?.median())
    }

    /// What the target is set against and its figure, if that was measured.
    fn reference(&self, target: Target) -> Option<(String, f64)> {
        if let Reference::Fixed(limit) = target.reference {
            return Some(("limit".into(), limit));
        }
        let (case, store) = target.reference_case()?;
        let (store, median) = match store {
            Some(store) => (store, self.median(case, store)?),
            None => best_peer(case.measure.unit(), self.figures.get(&case)?)?,
        };
        let label = if case.workload != target.case.workload {
            format!("{} at {}", name(store), self.describe(case.workload))
        } else if case.measure != target.case.measure {
            format!("{} ({})", name(store), title(case.measure).to_lowercase())
        } else {
            name(store)
        };
        Some((label, median))
    }

    pub fn print_ratios(&self, targets: &[Target]) {
        print_header(
            ["Work", "Data", "Ours", "Against", "Ratio", "Target", "Result"]
                .map(String::from)
                .into(),
        );
        for &target in
            targets.iter().filter(|target| self.sizes.contains_key(&target.case.workload))
        {
            let Target { case, store, ratio: goal, .. } = target;
            let unit = case.measure.unit();
            let (ours, reference) = (self.median(case, store), self.reference(target));
            let ratio =
                ours.zip(reference.as_ref()).map(|(ours, other)| unit.advantage(ours, other.1));
            let prefix = if store == StoreId::Btree { "B-tree: " } else { "" };
            print_row(&[
                format!("{prefix}{}", title(case.measure)),
                self.describe(case.workload),
                cell(ours.map(|ours| figure(unit, ours))),
                cell(reference.map(|(label, other)| format!("{label} {}", figure(unit, other)))),
                cell(ratio.map(|ratio| format!("{ratio:.2}×"))),
                format!("{goal}×"),
                cell(ratio.map(|ratio| if ratio >= goal { "met" } else { "**missed**" }.into())),
            ]);
        }
    }

    pub fn print_details(&self) {
        let stores: BTreeSet<_> = self.figures.values().flat_map(BTreeMap::keys).copied().collect();
        let names = stores.iter().map(|&store| name(store));
        print_header(["Work".into(), "Data".into()].into_iter().chain(names).collect());
        for (case, figures) in &self.figures {
            let mut row = vec![title(case.measure), self.describe(case.workload)];
            let describe = |samples: &Samples| samples.describe(case.measure.unit());
            row.extend(stores.iter().map(|store| cell(figures.get(store).map(describe))));
            print_row(&row);
        }
    }
}

pub fn best_peer(unit: Unit, figures: &BTreeMap<StoreId, Samples>) -> Option<(StoreId, f64)> {
    let peers = figures.iter().filter(|(store, _)| store.is_peer());
    let medians = peers.map(|(&store, samples)| (store, samples.median()));
    medians.max_by(|a, b| unit.advantage(a.1, b.1).total_cmp(&1.0))
}

/// The name that the command line knows a value by.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().into()
}

pub fn title(measure: Measure) -> String {
    match measure {
        Measure::Build => "Bulk build".into(),
        Measure::BuildIn4MiB => "Bulk build in 4 MiB".into(),
        Measure::Size => "File size per entry".into(),
        Measure::Hit => "Hit".into(),
        Measure::Miss => "Miss".into(),
        Measure::GetMany => "`get_many`".into(),
        Measure::HitOnTwoThreads => "Hit on 2 threads".into(),
        Measure::Scan => "Full scan".into(),
        Measure::Open => "Open after a clean close".into(),
        Measure::Cold(Cold::Hit) => "Hit beyond memory".into(),
        Measure::Cold(Cold::BytesPerHit) => "Read per hit beyond memory".into(),
        Measure::Cold(Cold::GetMany) => "`get_many` beyond memory".into(),
        Measure::Cold(Cold::Miss) => "Miss beyond memory".into(),
        Measure::HitThroughHandle => "Hit through the handle, buffers in use".into(),
        Measure::Commits => "Synced commits of 1,000".into(),
        Measure::LongCommits => "Synced commits of 1,000, sustained".into(),
        Measure::WorstCommit => "Worst commit".into(),
        Measure::SyncedSingles { threads: 1 } => "Synced single commits".into(),
        Measure::SyncedSingles { threads } => format!("Synced single commits, {threads} threads"),
        Measure::Unsynced(durability, change) => {
            format!("{change:?}, one at a time, {durability:?}")
        }
        Measure::Recovery => "Recovery".into(),
        Measure::SizeAfterChurn => "File size after churn".into(),
    }
}

pub fn figure(unit: Unit, value: f64) -> String {
    match unit {
        Unit::PerSecond => {
            let (number, prefix) = scaled(value);
            let decimals = if number < 10.0 { 2 } else { usize::from(number < 100.0) };
            format!("{number:.decimals$} {prefix}/s")
        }
        Unit::Seconds => format!("{:.2} ms", value * 1e3),
        Unit::Bytes => format!("{value:.1} B"),
        Unit::TimesLiveData => format!("{value:.2} × live data"),
    }
}

fn scaled(value: f64) -> (f64, &'static str) {
    match value {
        1e6.. => (value / 1e6, "M"),
        1e3.. => (value / 1e3, "K"),
        _ => (value, ""),
    }
}

fn cell(text: Option<String>) -> String {
    text.unwrap_or_else(|| "–".into())
}

fn print_header(names: Vec<String>) {
    println!();
    print_row(&names);
    println!("|{}", "---|".repeat(names.len()));
}

fn print_row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}
