//! `hashindex salvage`: a copy of all that is readable in a damaged index.

use anyhow::Result;
use hashindex::HashIndex;

pub use super::backup::Args;
use crate::interrupt::tidy_options;
use crate::output::Output;
use crate::progress::Progress;
use crate::{Outcome, notes};

pub const EXAMPLES: &str = "\
The damaged index is only read. Exits with 1 if the copy lacks something.

Example:
  hashindex salvage users.idx rescued.idx > losses.txt";

pub fn run(args: &Args, out: &mut Output) -> Result<Outcome> {
    let progress = Progress::endless("salvaging");
    let mut report =
        tidy_options(&progress)?.salvage(&args.index, &args.copy, args.check_copy()?)?;
    report.entries -= notes::count(&HashIndex::open_read_only(&args.copy)?)?;
    progress.clear();
    out.losses(report.to_string().lines());
    Ok(if report.is_complete() { Outcome::Done } else { Outcome::Wanting })
}
