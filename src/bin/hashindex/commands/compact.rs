//! `hashindex compact`: packing the pages and shrinking the file.

use std::path::PathBuf;

use anyhow::Result;
use hashindex::HashIndex;

use crate::Outcome;
use crate::output::{file_size, say};
use crate::progress::Progress;

pub const EXAMPLES: &str = "\
It needs no room for a second copy, and stopping it loses nothing.

Example:
  hashindex compact users.idx";

#[derive(clap::Args)]
pub struct Args {
    /// The index file
    index: PathBuf,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let index = HashIndex::open(&args.index)?;
    let before = file_size(&args.index)?;
    let progress = Progress::endless("compacting");
    index.compact()?;
    index.close()?;
    progress.clear();
    say(format_args!(
        "Compacted {}: {before} to {}",
        args.index.display(),
        file_size(&args.index)?
    ));
    Ok(Outcome::Done)
}
