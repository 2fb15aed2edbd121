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
use clap::{Parser, Subcommand, ValueEnum};

use data::Shape;
use measure::{Case, Limits, Reader, Schedule};
use stores::StoreId;
use targets::{Reference, Row, Target};

/// Compares hashindex with other embedded stores.
///
/// Figures go to standard error as they come, and Markdown tables to standard output at the end.
#[derive(Parser)]
#[command(disable_help_subcommand = true)]
struct Arguments {
    #[command(subcommand)]
    role: Option<Role>,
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
    /// Divide each row's number of entries by this
    #[arg(long, conflicts_with = "entries", default_value = "1")]
    shrink: NonZeroUsize,
    /// Also measure latency, heap, bytes written and file size, in one more turn
    #[arg(long)]
    costs: bool,
    /// Write the plots of the ingest row into this folder
    #[arg(long, value_name = "FOLDER")]
    plots: Option<PathBuf>,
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
    /// Our longest turn in the rows ingest and huge-commits, before draining
    #[arg(long, value_parser = seconds, default_value = "90")]
    ingest_seconds: Duration,
    /// The same for peers, which a short turn favours
    #[arg(long, value_parser = seconds, default_value = "15")]
    peer_ingest_seconds: Duration,
    /// Where the stores keep their files; it must be on a real disk
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target"))]
    folder: PathBuf,
}

#[derive(Subcommand)]
enum Role {
    /// Be the second process of the interfaces row
    #[command(hide = true)]
    Reader(Reader),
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
        let (mut targets, mut seen) = (Vec::new(), BTreeSet::new());
        for &row in rows {
            for mut target in self.reshape(row.targets()) {
                let entries = &mut target.case.workload.entries;
                *entries = self.entries.unwrap_or(entries.div_ceil(self.shrink.get()));
                if let Reference::Smaller(entries) = &mut target.reference {
                    *entries = entries.div_ceil(self.shrink.get());
                }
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
                shape_of(target) == model && model.family() == shape.family()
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
    if let Some(Role::Reader(reader)) = &arguments.role {
        return reader.run();
    }
    let targets = arguments.targets();
    let plan = arguments.plan(&targets);
    ensure!(!plan.is_empty(), "the chosen rows, stores and shapes leave nothing to measure");
    let limits = Limits {
        probes: arguments.probes,
        read_time: arguments.read_seconds,
        write_time: arguments.write_seconds,
        ingest_time: arguments.ingest_seconds,
    };
    let schedule = Schedule {
        rounds: arguments.rounds.get(),
        limits,
        peer_ingest_time: arguments.peer_ingest_seconds,
        costs: arguments.costs,
    };
    let folder = &arguments.folder;
    let scratch = std::fs::create_dir_all(folder)
        .and_then(|()| tempfile::TempDir::with_prefix_in("stores-", folder))
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    let results = measure::run(&plan, schedule, scratch.path())?;
    results.print_ratios(&targets);
    results.print_costs(&targets);
    results.print_details();
    arguments.plots.map_or(Ok(()), |folder| results.plot_ingest(&folder))
}
