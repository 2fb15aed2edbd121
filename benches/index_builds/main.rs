//! The index build experiment. The peers package runs the same one with PostgreSQL beside it.

mod experiment;

use anyhow::Result;
use clap::Parser;

fn main() -> Result<()> {
    experiment::run(experiment::Arguments::parse(), env!("CARGO_TARGET_TMPDIR"), None)
}
