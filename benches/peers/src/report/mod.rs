//! Holds the figures, and prints them as Markdown.

mod costs;
mod plots;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use text::{cell, print_header, print_row, scaled};
pub use text::{figure, name, title};

use crate::data::Shape;
use crate::measure::{Case, Costs, Unit, Workload};
use crate::stores::StoreId;
use crate::targets::{Reference, Target};

/// One store's figures for one case.
#[derive(Default)]
pub struct Samples {
    /// In ascending order.
    figures: Vec<f64>,
    pub costs: Option<Costs>,
}

impl Samples {
    pub fn push(&mut self, figure: f64) {
        self.figures.push(figure);
        self.figures.sort_by(f64::total_cmp);
    }

    pub fn median(&self) -> f64 {
        harness::stats::median(&self.figures)
    }

    fn describe(&self, unit: Unit) -> String {
        let median = figure(unit, self.median());
        match self.figures[..] {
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
            Shape::Small | Shape::SmallStreamed => "(8+8 B)".into(),
            Shape::Large | Shape::LargeStreamed => "(24+150 B)".into(),
            Shape::KeysOnly => "(8+0 B)".into(),
            Shape::HalfPage => "(24+2,100 B)".into(),
            Shape::Kib64 => "(24 B + 64 KiB)".into(),
            Shape::Mib1 => "(24 B + 1 MiB)".into(),
            other => name(other),
        };
        let (number, prefix) = scaled(self.sizes[&workload] as f64);
        format!("{}{prefix} × {shape}", (number * 100.0).round() / 100.0)
    }

    fn median(&self, case: Case, store: StoreId) -> Option<f64> {
        Some(self.figures.get(&case)?.get(&store)?.median())
    }

    /// The case and the store that the target is set against, if any was measured.
    fn rival(&self, target: Target) -> Option<(Case, StoreId)> {
        let (case, store) = target.reference_case()?;
        let best = || Some(best_peer(case.measure.unit(), self.figures.get(&case)?)?.0);
        Some((case, store.or_else(best)?))
    }

    /// What the target is set against and its figure, if that was measured.
    fn reference(&self, target: Target) -> Option<(String, f64)> {
        if let Reference::Fixed(limit) = target.reference {
            return Some(("limit".into(), limit));
        }
        let (case, store) = self.rival(target)?;
        let median = self.median(case, store)?;
        let label = if case.workload != target.case.workload {
            format!("{} at {}", name(store), self.describe(case.workload))
        } else if case.measure != target.case.measure {
            format!("{} ({})", name(store), title(case.measure).to_lowercase())
        } else {
            name(store)
        };
        Some((label, median))
    }

    fn ratio(&self, target: Target) -> Option<f64> {
        let ours = self.median(target.case, target.store)?;
        Some(target.case.measure.unit().advantage(ours, self.reference(target)?.1))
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
            let ratio = self.ratio(target);
            print_row(&[
                work(target),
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

fn work(Target { case, store, .. }: Target) -> String {
    match store {
        StoreId::Hashindex => title(case.measure),
        _ => format!("{} ({})", title(case.measure), name(store)),
    }
}

pub fn best_peer(unit: Unit, figures: &BTreeMap<StoreId, Samples>) -> Option<(StoreId, f64)> {
    let peers = figures.iter().filter(|(store, _)| store.is_peer());
    let medians = peers.map(|(&store, samples)| (store, samples.median()));
    medians.max_by(|a, b| unit.advantage(a.1, b.1).total_cmp(&1.0))
}
