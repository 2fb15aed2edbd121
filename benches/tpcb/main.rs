//! The TPC-B-like experiment: pgbench's default transaction with only the index changing, and
//! what concurrent clients, the synced log and the cached version each cost or gain.

mod bank;
#[path = "../common/mod.rs"]
mod common;
mod report;

use std::time::Duration;

use anyhow::Result;
use bank::{Bank, Load, Workload};
use clap::Parser;
use common::accounts;
use common::layout::{BTree, BTreeOverHash, Hash, NAMES};
use fastrand::Rng;
use harness::{Flags, Length, Session};
use hashindex::{Durability, Options, ReadMode};

const CLIENTS: usize = 16;
const MODES: [(&str, ReadMode); 2] =
    [("mapped", ReadMode::Mapped), ("positioned", ReadMode::Positioned)];

/// A cell of the hash index alone, and its variants.
const COMMITS: (&str, [&str; 3]) =
    ("commits", ["16 clients, synced", "1 client, synced", "16 clients, deferred"]);
const READS: (&str, [&str; 3]) =
    ("reads", ["one kept snapshot", "the handle", "a snapshot for each read"]);

/// pgbench's TPC-B-like transaction on each kind of index.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
    /// The length of a round
    #[arg(long)]
    seconds: Option<f64>,
}

#[derive(Clone, Copy)]
struct Plan {
    scale: u64,
    rounds: usize,
    load: Load,
}

impl Plan {
    fn new(session: &Session, seconds: Option<f64>) -> Result<Self> {
        let (scale, rounds, default_seconds) = match session.length() {
            Length::Smoke => (1, 2, 0.01),
            Length::Quick => (4, 6, 0.25),
            Length::Full => (40, 20, 10.0),
        };
        let duration = Duration::try_from_secs_f64(seconds.unwrap_or(default_seconds))?;
        let load = Load { clients: CLIENTS, durability: Durability::Synced, duration };
        Ok(Self { scale, rounds: session.rounds_or(rounds), load })
    }

    /// 128 MiB at scale 40, which is a third of the accounts.
    fn cache_bytes(self) -> usize {
        (128 << 20) / 40 * self.scale as usize
    }

    fn options(self, mode: ReadMode) -> Options {
        match mode {
            ReadMode::Mapped => Options::new(),
            // The cache gets half of the budget.
            _ => Options::new().read_mode(mode).memory_bytes(2 * self.cache_bytes()),
        }
    }
}

fn main() -> Result<()> {
    let Arguments { flags, seconds } = Arguments::parse();
    let Some(mut session) = Session::start("tpcb", flags, common::OUT)? else { return Ok(()) };
    let plan = Plan::new(&session, seconds)?;
    for (cell, mode) in MODES {
        if session.wants(cell, NAMES[0], plan.rounds) {
            compare_layouts(&mut session, plan, cell, mode)?;
        }
    }
    if session.wants(READS.0, READS.1[0], plan.rounds) {
        compare_features(&mut session, plan)?;
    }
    session.finish(|session| report::write(session, plan))
}

fn compare_layouts(session: &mut Session, plan: Plan, cell: &str, mode: ReadMode) -> Result<()> {
    let (folder, rng) = (session.scratch()?, &mut Rng::with_seed(1));
    let banks: [&dyn Workload; 3] = [
        &Bank::<Hash>::open(folder.path(), plan.scale, plan.options(mode))?,
        &Bank::<BTree>::open(folder.path(), plan.scale, plan.options(mode))?,
        &Bank::<BTreeOverHash>::open(folder.path(), plan.scale, plan.options(mode))?,
    ];
    // A round to warm up, which does not count.
    banks.iter().try_for_each(|bank| bank.run(plan.load, rng).map(drop))?;
    session.rounds(cell, &NAMES, plan.rounds, |layout| banks[layout].run(plan.load, rng))?;
    banks.iter().try_for_each(|bank| bank.audit())
}

fn compare_features(session: &mut Session, plan: Plan) -> Result<()> {
    let (load, rng) = (plan.load, &mut Rng::with_seed(2));
    let loads =
        [load, Load { clients: 1, ..load }, Load { durability: Durability::Deferred, ..load }];
    // A bank each, so that none pays for the checkpoints that another's commits call for.
    let folders = [session.scratch()?, session.scratch()?, session.scratch()?];
    let mut banks = Vec::new();
    for (folder, load) in folders.iter().zip(loads) {
        let bank = Bank::<Hash>::open(folder.path(), plan.scale, Options::new())?;
        bank.run(load, rng)?;
        banks.push(bank);
    }
    session.rounds(COMMITS.0, &COMMITS.1, plan.rounds, |n| banks[n].run(loads[n], rng))?;
    banks.iter().try_for_each(Bank::audit)?;

    // A transaction takes its version once, so only reads outside one can tell these apart.
    let (table, count) = (&banks[0].accounts, plan.scale * accounts::PER_SCALE);
    let kept = table.snapshot();
    accounts::warm::<Hash>(&kept, 0..count)?;
    let read = |variant: usize, rng: &mut Rng| match variant {
        0 => accounts::select::<Hash>(&kept, count, rng),
        1 => {
            let number = rng.u64(..count);
            accounts::balance(number, table.get(number.to_be_bytes())?.as_deref())
        }
        _ => accounts::select::<Hash>(&table.snapshot(), count, rng),
    };
    session.rounds(READS.0, &READS.1, plan.rounds, |variant| {
        harness::throughput(CLIENTS, load.duration / 10, rng, |rng| {
            (0..100).try_for_each(|_| read(variant, rng).map(drop)).map(|()| 100)
        })
    })
}
