//! `hashindex salvage`: a copy of all that is readable in a damaged index.

use anyhow::Result;
use hashindex::HashIndex;

pub use super::backup::Args;
use crate::output::Output;
use crate::progress::Progress;
use crate::{Outcome, notes};

pub const EXAMPLES: &str = "\
The damaged index is only read. Exits with 1 if the copy lacks something.

Example:
  hashindex salvage users.idx rescued.idx > losses.txt";

pub fn run(args: &Args, out: &mut Output) -> Result<Outcome> {
    let progress = Progress::endless("salvaging");
    let draft = args.begin_copy(&progress)?;
    let mut report = HashIndex::salvage(&args.index, draft.path())?;
    report.entries -= notes::count(&HashIndex::open_read_only(draft.path())?)?;
    draft.publish()?;
    progress.clear();
    out.losses(report.to_string().lines());
    Ok(if report.is_complete() { Outcome::Done } else { Outcome::Wanting })
}
