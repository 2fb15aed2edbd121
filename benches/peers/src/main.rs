//! Compares hashindex with other embedded stores. README.md gives the method.

mod data;
mod measure;
mod report;
mod stores;
mod targets;

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

use data::Shape;
use measure::{Case, Limits};
use stores::StoreId;
use targets::{Row, Target};

/// Compares hashindex with other embedded stores.
///
/// Figures go to standard error as they come, and Markdown tables to standard output at the end.
#[derive(Parser)]
struct Arguments {
    /// The rows to measure
    #[arg(long, value_delimiter = ',', default_value = Row::MAIN)]
    rows: Vec<Row>,
    /// Measure every row
    #[arg(long, conflicts_with = "rows")]
    all: bool,
    /// Run only these stores
    #[arg(long, value_delimiter = ',')]
    stores: Vec<StoreId>,
    /// Use these shapes of data; on one that a row lacks, it keeps its first shape's size and target
    #[arg(long, value_delimiter = ',')]
    shapes: Vec<Shape>,
    /// Replace each row's number of entries, as in 5000, 30k or 2m
    #[arg(long, value_parser = count)]
    entries: Option<usize>,
    /// Measured rounds, after the warm-up
    #[arg(long, default_value = "3")]
    rounds: NonZeroU64,
    /// The most lookups in one turn
    #[arg(long, value_parser = count, default_value = "1m")]
    probes: usize,
    /// The longest turn of lookups
    #[arg(long, value_parser = seconds, default_value = "0.5")]
    read_seconds: Duration,
    /// The longest turn of writes, before draining
    #[arg(long, value_parser = seconds, default_value = "2")]
    write_seconds: Duration,
    /// Where the stores keep their files; it must be on a real disk
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target"))]
    folder: PathBuf,
}

fn count(text: &str) -> Result<usize> {
    let digits = text.to_lowercase().replace('k', "000").replace('m', "000000");
    Ok(digits.parse::<NonZeroUsize>()?.get())
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Arguments {
    fn targets(&self) -> Vec<Target> {
        let rows = if self.all { Row::value_variants() } else { &self.rows };
        let mut targets = Vec::new();
        for &row in rows {
            let mut seen = BTreeSet::new();
            for mut target in self.reshape(row.targets()) {
                let entries = &mut target.case.workload.entries;
                *entries = self.entries.unwrap_or(*entries);
                if seen.insert((target.case, target.store, target.reference_case())) {
                    targets.push(target);
                }
            }
        }
        targets
    }

    /// Narrows one row's targets to the chosen shapes.
    fn reshape(&self, targets: Vec<Target>) -> Vec<Target> {
        let shape_of = |target: &Target| target.case.workload.shape;
        let first = shape_of(&targets[0]);
        let with_shape = |&shape: &Shape| {
            let native = targets.iter().any(|target| shape_of(target) == shape);
            let model = if native { shape } else { first };
            let models = targets.iter().filter(move |target| {
                shape_of(target) == model && model.is_multimap() == shape.is_multimap()
            });
            models.copied().map(move |mut target| {
                target.case.workload.shape = shape;
                target
            })
        };
        if self.shapes.is_empty() {
            targets
        } else {
            self.shapes.iter().flat_map(with_shape).collect()
        }
    }

    /// Which stores must run which cases for the targets to be judged.
    fn plan(&self, targets: &[Target]) -> BTreeMap<Case, BTreeSet<StoreId>> {
        let chosen = if self.stores.is_empty() { StoreId::value_variants() } else { &self.stores };
        let mut plan = BTreeMap::<_, BTreeSet<_>>::new();
        for target in targets {
            let own_case = (target.case, Some(target.store));
            for (case, wanted) in target.reference_case().into_iter().chain([own_case]) {
                for &store in chosen {
                    if wanted.map_or(store.is_peer(), |wanted| wanted == store) && case.suits(store)
                    {
                        plan.entry(case).or_default().insert(store);
                    }
                }
            }
        }
        plan
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let targets = arguments.targets();
    let plan = arguments.plan(&targets);
    ensure!(!plan.is_empty(), "the chosen rows, stores and shapes leave nothing to measure");
    let limits = Limits {
        probes: arguments.probes,
        read_time: arguments.read_seconds,
        write_time: arguments.write_seconds,
    };
    let folder = &arguments.folder;
    let scratch = std::fs::create_dir_all(folder)
        .and_then(|()| tempfile::TempDir::with_prefix_in("stores-", folder))
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    let results = measure::run(&plan, arguments.rounds.get(), limits, scratch.path())?;
    results.print_ratios(&targets);
    results.print_details();
    Ok(())
}
