//! `hashindex salvage`: a copy of all that is readable in a damaged index.

use std::path::PathBuf;

use anyhow::Result;
use hashindex::HashIndex;

use crate::draft::Draft;
use crate::output::Output;
use crate::progress::Progress;
use crate::{Outcome, notes};

pub const EXAMPLES: &str = "\
The damaged index is only read. Exits with 1 if the copy lacks something.

Example:
  hashindex salvage users.idx rescued.idx > losses.txt";

#[derive(clap::Args)]
pub struct Args {
    /// The damaged index
    index: PathBuf,
    /// The file to make
    copy: PathBuf,
    /// Replace an index of that name
    #[arg(short, long)]
    force: bool,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Outcome> {
    let progress = Progress::endless("salvaging");
    let draft = Draft::begin_copy(&args.index, &args.copy, args.force, &progress)?;
    let mut report = HashIndex::salvage(&args.index, draft.path())?;
    report.entries -= notes::count(&HashIndex::open_read_only(draft.path())?)?;
    draft.publish()?;
    progress.clear();
    out.losses(report.to_string().lines());
    Ok(if report.is_complete() { Outcome::Done } else { Outcome::Wanting })
}
