//! Builds a secondary index on a file of random rows, for each key type and memory budget, by the
//! bulk loader and by inserts in three orders.

mod methods;
mod placement;
mod report;
pub mod rows;
mod sort;

use std::cell::LazyCell;
use std::path::Path;

use anyhow::{Result, anyhow};
use harness::{Flags, Length, Session};
use hashindex::kind::{Fingerprints, Multi};
use methods::{Builder, Method};
use placement::Placed;
use rows::{Column, RowFile};

const MEMORY_MIB: [usize; 3] = [4, 32, 128];

/// Index builds by key type, memory and method.
#[derive(clap::Parser)]
pub struct Arguments {
    #[command(flatten)]
    pub flags: Flags,
    /// Rounds for all but the bulk loader, which take far longer [default: as many]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    slow_rounds: Option<u16>,
}

/// Another system that indexes the same rows in the same rounds.
pub trait Rival {
    fn name(&self) -> &str;

    /// The seconds that it takes to build the index, without loading the rows.
    fn build(&mut self, rows: &RowFile, memory_mib: usize) -> Result<f64>;
}

#[derive(Clone, Copy)]
struct Plan {
    rows: u64,
    rounds: usize,
    slow_rounds: usize,
}

fn cell(column: Column, memory_mib: usize) -> String {
    format!("{}, {memory_mib} MiB", column.sql_type())
}

pub fn run(
    arguments: Arguments,
    default_out: impl AsRef<Path>,
    mut rival: Option<&mut (dyn Rival + 'static)>,
) -> Result<()> {
    let Some(mut session) = Session::start("index_builds", arguments.flags, default_out)? else {
        return Ok(());
    };
    let (rows, rounds) = match session.length() {
        Length::Smoke => (5000, 1),
        Length::Quick => (300_000, 3),
        Length::Full => (10_000_000, 10),
    };
    let rounds = session.rounds_or(rounds);
    let plan =
        Plan { rows, rounds, slow_rounds: arguments.slow_rounds.map_or(rounds, usize::from) };
    for column in Column::ALL {
        let rival = rival.as_deref_mut();
        match column {
            Column::Text => measure::<Fingerprints>(&mut session, plan, column, rival)?,
            Column::Int | Column::Bigint => measure::<Multi>(&mut session, plan, column, rival)?,
        }
    }
    session.finish(|session| report::write(session, plan, rival.as_deref().map(Rival::name)))
}

fn measure<K: Placed>(
    session: &mut Session,
    plan: Plan,
    column: Column,
    mut rival: Option<&mut (dyn Rival + 'static)>,
) -> Result<()> {
    let folder = session.scratch()?;
    // Made when a figure is first missing, so that a resumed run skips what is done.
    let builder = LazyCell::new(|| Builder::<K>::prepare(folder.path(), column, plan.rows));
    let builder = || builder.as_ref().map_err(|error| anyhow!("{error:#}"));
    for memory_mib in MEMORY_MIB {
        let cell = cell(column, memory_mib);
        for round in 1..=plan.rounds.max(plan.slow_rounds) {
            for method in Method::ALL {
                let rounds = if method == Method::Bulk { plan.rounds } else { plan.slow_rounds };
                if session.wants(&cell, method.name(), round.min(rounds)) {
                    session.record(&cell, method.name(), builder()?.build(method, memory_mib)?)?;
                }
            }
            if let Some(rival) = rival.as_deref_mut()
                && session.wants(&cell, rival.name(), round.min(plan.slow_rounds))
            {
                let seconds = rival.build(&builder()?.rows, memory_mib)?;
                session.record(&cell, rival.name(), seconds)?;
            }
        }
    }
    Ok(())
}
