//! Compares hashindex with other embedded stores. README.md gives the method.

mod data;
mod measure;
mod report;
mod rows;
mod stores;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use harness::{Experiment, Flags};

use data::Shape;
use measure::{Case, FirstBuild, Plan, Schedule, Workload, parse_count};
use rows::{DEFAULT_ROWS, ROWS};
use stores::StoreId;

/// Compares hashindex with other embedded stores.
///
/// Figures go to standard error as they come, and Markdown tables to standard output at the end.
#[derive(Parser)]
struct Arguments {
    /// The rows to measure
    #[arg(long, value_delimiter = ',', default_value = DEFAULT_ROWS, value_parser = row_names())]
    rows: Vec<String>,
    /// Measure every row
    #[arg(long, conflicts_with = "rows")]
    all: bool,
    /// Run only these stores
    #[arg(long, value_delimiter = ',')]
    stores: Vec<StoreId>,
    /// Use these shapes of data; on one that a row lacks, it keeps its first shape's size
    #[arg(long, value_delimiter = ',')]
    shapes: Vec<Shape>,
    /// Replace each row's number of entries, as in 5000, 30k or 2m
    #[arg(long, value_parser = parse_count)]
    entries: Option<usize>,
    /// Divide each row's number of entries by this
    #[arg(long, conflicts_with = "entries", default_value = "1")]
    shrink: NonZeroUsize,
    /// Write the plots of the ingest row into this folder
    #[arg(long, value_name = "FOLDER")]
    plots: Option<PathBuf>,
    #[command(flatten)]
    schedule: Schedule,
    #[command(flatten)]
    flags: Flags,
    #[command(subcommand)]
    child: Option<Child>,
}

/// What the comparison runs in a process of its own.
#[derive(clap::Subcommand)]
enum Child {
    #[command(hide = true)]
    FirstBuild(FirstBuild),
}

fn row_names() -> PossibleValuesParser {
    let mut names: Vec<_> = ROWS.iter().map(|(name, ..)| *name).collect();
    names.dedup();
    PossibleValuesParser::new(names)
}

impl Arguments {
    /// Works out which stores must run which cases.
    fn plan(&self) -> Plan {
        let mut plan = Plan::new();
        for &(name, workloads, measures, stores) in ROWS {
            if !self.all && !self.rows.iter().any(|row| row == name) {
                continue;
            }
            let mut stores = stores.to_vec();
            stores.retain(|store| self.stores.is_empty() || self.stores.contains(store));
            for mut workload in self.reshape(workloads) {
                workload.entries =
                    self.entries.unwrap_or(workload.entries.div_ceil(self.shrink.get()));
                for &ours in measures {
                    for &store in &stores {
                        let cases = ours
                            .taken_by(store)
                            .into_iter()
                            .map(|measure| Case { workload, measure });
                        for case in cases.filter(|case| case.suits(store)) {
                            plan.entry(case).or_default().insert(store);
                        }
                    }
                }
            }
        }
        plan
    }

    /// Gives a row's workloads the chosen shapes.
    fn reshape(&self, own: &[Workload]) -> Vec<Workload> {
        if self.shapes.is_empty() {
            return own.to_vec();
        }
        let sizes = |&shape: &Shape| {
            let model = own.iter().find(|own| own.shape == shape).unwrap_or(&own[0]).shape;
            let fits =
                move |own: &&Workload| own.shape == model && model.family() == shape.family();
            own.iter().filter(fits).map(move |&own| Workload { shape, ..own })
        };
        self.shapes.iter().flat_map(sizes).collect()
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if let Some(Child::FirstBuild(build)) = &arguments.child {
        return build.run(arguments.schedule);
    }
    let plan = arguments.plan();
    ensure!(!plan.is_empty(), "the chosen rows, stores and shapes leave nothing to measure");
    let out = concat!(env!("CARGO_MANIFEST_DIR"), "/target");
    let mut experiment = Experiment::start("comparison", arguments.flags, out, 3)?;
    let lines = measure::run(&mut experiment, &plan, arguments.schedule)?;
    experiment.finish(|| Ok(report::tables(&experiment.figures, &lines)))?;
    let plots = arguments.plots.filter(|_| !experiment.is_cut_short);
    plots.map_or(Ok(()), |to| report::plot_ingest(&experiment.figures, &lines, &to))
}
