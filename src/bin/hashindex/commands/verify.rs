//! `hashindex verify`: reading and checking everything.

use std::path::PathBuf;

use anyhow::Result;
use hashindex::{Error, HashIndex};

use crate::Outcome;
use crate::output::{Output, printable, say};
use crate::progress::Progress;

pub const EXAMPLES: &str = "\
Exits with 0 if the index is sound, 1 if it is damaged, and 2 if it could not be checked.

Example:
  hashindex verify users.idx || hashindex salvage users.idx rescued.idx";

#[derive(clap::Args)]
pub struct Args {
    /// The index file
    index: PathBuf,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Outcome> {
    let progress = Progress::endless("verifying");
    let verified = HashIndex::open_read_only(&args.index).and_then(|index| index.verify());
    progress.clear();
    match verified {
        Ok(()) => {
            out.line(printable(format_args!("{}: ok", args.index.display())))?;
            return Ok(Outcome::Done);
        }
        Err(Error::Damaged(places)) => out.losses(places),
        Err(error @ Error::Truncated { .. }) => out.losses([error]),
        Err(error) => return Err(error.into()),
    }
    say("hashindex: the index is damaged; `hashindex salvage` copies what is readable");
    Ok(Outcome::Wanting)
}
