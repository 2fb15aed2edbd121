//! The subcommands.

mod backup;
mod build;
mod compact;
mod dump;
mod get;
mod inspect;
mod put;
mod remove;
mod salvage;
mod stats;
mod verify;

use anyhow::Result;

use crate::Outcome;
use crate::output::Output;

#[derive(clap::Subcommand)]
// Setting up only the chosen subcommand keeps a single `get` quick.
#[command(defer = true)]
pub enum Command {
    /// Make an index from CSV, TSV, JSON Lines, plain lines or a dump
    #[command(after_help = build::EXAMPLES)]
    Build(build::Args),
    /// Print the values of keys
    #[command(after_help = get::EXAMPLES)]
    Get(get::Args),
    /// Show the entries, page fill and bucket load
    #[command(after_help = stats::EXAMPLES)]
    Stats(stats::Args),
    /// Read and check everything
    #[command(after_help = verify::EXAMPLES)]
    Verify(verify::Args),
    /// Print every table as text that `build` reads back
    #[command(after_help = dump::EXAMPLES)]
    Dump(dump::Args),
    /// Store an entry, in a new index if there is none
    #[command(after_help = put::EXAMPLES)]
    Put(put::Args),
    /// Remove keys
    #[command(after_help = remove::EXAMPLES)]
    Remove(remove::Args),
    /// Pack the pages and shrink the file
    #[command(after_help = compact::EXAMPLES)]
    Compact(compact::Args),
    /// Copy an index, even while it is written
    #[command(after_help = backup::EXAMPLES)]
    Backup(backup::Args),
    /// Copy what is readable in a damaged index, and list what is not
    #[command(after_help = salvage::EXAMPLES)]
    Salvage(salvage::Args),
    /// Show one page or one bucket
    #[command(after_help = inspect::EXAMPLES)]
    Inspect(inspect::Args),
}

impl Command {
    pub fn run(&self, out: &mut Output) -> Result<Outcome> {
        match self {
            Self::Build(args) => build::run(args),
            Self::Get(args) => get::run(args, out),
            Self::Stats(args) => stats::run(args, out),
            Self::Verify(args) => verify::run(args, out),
            Self::Dump(args) => dump::run(args, out),
            Self::Put(args) => put::run(args),
            Self::Remove(args) => remove::run(args),
            Self::Compact(args) => compact::run(args),
            Self::Backup(args) => backup::run(args),
            Self::Salvage(args) => salvage::run(args, out),
            Self::Inspect(args) => inspect::run(args, out),
        }
    }
}
