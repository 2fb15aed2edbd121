//! The select-only experiment: a regression check between two builds or two kinds of index, and
//! a test of that check against planted slowdowns.

#[path = "../common/mod.rs"]
mod common;
mod report;
mod worker;

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use common::accounts;
use common::layout::{BTree, Hash, Layout};
use harness::{Flags, Length, Session};
use hashindex::Options;
use worker::{Request, Worker};

const CLIENTS: [usize; 2] = [1, 4];
const PLANTED_PER_MILLE: [u64; 5] = [4, 10, 20, 50, 100];

/// pgbench's select-only transaction, as a regression check.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
    /// The length of a run
    #[arg(long)]
    seconds: Option<f64>,
    /// Another build of this program to compare with [default: this build]
    #[arg(long, value_name = "PROGRAM")]
    baseline: Option<PathBuf>,
    #[arg(long, hide = true, num_args = 2)]
    serve: Option<Vec<PathBuf>>,
}

/// What is run in each round.
#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Baseline,
    ThisBuild,
    BTree,
    /// This build, with so many extra selects for each thousand.
    Planted(u64),
}

impl Variant {
    fn all() -> Vec<Self> {
        let planted = PLANTED_PER_MILLE.map(Self::Planted);
        [&[Self::Baseline, Self::ThisBuild, Self::BTree][..], &planted].concat()
    }

    fn name(self) -> String {
        match self {
            Self::Baseline => "baseline".into(),
            Self::ThisBuild => "this build".into(),
            Self::BTree => BTree::NAME.into(),
            Self::Planted(per_mille) => format!("{}% more work", per_mille as f64 / 10.0),
        }
    }
}

struct Plan {
    scales: &'static [u64],
    rounds: usize,
    duration: Duration,
    baseline: Option<PathBuf>,
}

fn cell(scale: u64, clients: usize) -> String {
    format!("scale {scale}, {clients} client{}", if clients == 1 { "" } else { "s" })
}

fn main() -> Result<()> {
    let Arguments { flags, seconds, baseline, serve } = Arguments::parse();
    match serve.as_deref() {
        Some([layout, file]) if layout == Hash::NAME => return worker::serve::<Hash>(file),
        Some([_, file]) => return worker::serve::<BTree>(file),
        _ => {}
    }
    let Some(mut session) = Session::start("select_only", flags, common::OUT)? else {
        return Ok(());
    };
    let (scales, rounds, default_seconds): (&[u64], _, _) = match session.length() {
        Length::Smoke => (&[1], 2, 0.001),
        Length::Quick => (&[10], 30, 0.02),
        Length::Full => (&[10, 100], 30, 2.0),
    };
    let duration = Duration::try_from_secs_f64(seconds.unwrap_or(default_seconds))?;
    let plan = Plan { scales, rounds: session.rounds_or(rounds), duration, baseline };
    for &scale in scales {
        if wants(&mut session, &plan, scale) {
            measure(&mut session, &plan, scale)?;
        }
    }
    session.finish(|session| report::write(session, &plan))
}

fn wants(session: &mut Session, plan: &Plan, scale: u64) -> bool {
    session.wants(&cell(scale, CLIENTS[0]), &Variant::Baseline.name(), plan.rounds)
}

fn build<L: Layout>(folder: &Path, scale: u64) -> Result<PathBuf> {
    let file = folder.join(L::NAME);
    accounts::build::<L>(&file, scale * accounts::PER_SCALE, Options::new())?.index().close()?;
    Ok(file)
}

fn measure(session: &mut Session, plan: &Plan, scale: u64) -> Result<()> {
    let (folder, this_program) = (session.scratch()?, env::current_exe()?);
    let baseline_program = plan.baseline.as_ref().unwrap_or(&this_program);
    let hash_file = build::<Hash>(folder.path(), scale)?;
    let btree_file = build::<BTree>(folder.path(), scale)?;
    let variants = Variant::all();
    let names: Vec<_> = variants.iter().map(|variant| variant.name()).collect();
    while wants(session, plan, scale) {
        // New processes for each round, or one's luck with addresses would pass for a difference.
        let mut baseline = Worker::start(baseline_program, Hash::NAME, &hash_file)?;
        let mut this_build = Worker::start(&this_program, Hash::NAME, &hash_file)?;
        let mut btree = Worker::start(&this_program, BTree::NAME, &btree_file)?;
        for clients in CLIENTS {
            let request = Request { clients, duration: plan.duration, extra_per_mille: 0 };
            session.round(&cell(scale, clients), &names, |position| {
                let (worker, extra_per_mille) = match variants[position] {
                    Variant::Baseline => (&mut baseline, 0),
                    Variant::ThisBuild => (&mut this_build, 0),
                    Variant::BTree => (&mut btree, 0),
                    Variant::Planted(per_mille) => (&mut this_build, per_mille),
                };
                // One worker runs more often than the others, and must not find warmer caches.
                worker.run(Request { duration: plan.duration / 5, ..request })?;
                worker.run(Request { extra_per_mille, ..request })
            })?;
        }
    }
    Ok(())
}
