//! `hashindex backup`: a copy of one moment, made beside any writer.

use std::path::PathBuf;

use anyhow::Result;
use hashindex::{HashIndex, IfExists};

use crate::Outcome;
use crate::draft::{Draft, Replace, open_handle};
use crate::output::{file_size, say};
use crate::progress::Progress;

pub const EXAMPLES: &str = "\
The copy is one packed file, and appears whole or not at all.

Example:
  hashindex backup users.idx /backups/users.idx --force";

#[derive(clap::Args)]
pub struct Args {
    /// The index file
    pub(super) index: PathBuf,
    /// The file to make
    copy: PathBuf,
    /// Replace an index of that name
    #[arg(short, long)]
    force: bool,
}

impl Args {
    pub(super) fn begin_copy(&self, progress: &Progress) -> Result<Draft> {
        let replace = Replace::None.or_any_if(self.force);
        Draft::begin(&self.copy, &open_handle(&self.index)?, replace, progress)
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let index = HashIndex::open_read_only(&args.index)?;
    let progress = Progress::endless("copying");
    let draft = args.begin_copy(&progress)?;
    index.backup(draft.path(), IfExists::Fail)?;
    draft.publish()?;
    progress.clear();
    let size = file_size(&args.copy)?;
    say(format_args!("Copied {} to {}, {size}", args.index.display(), args.copy.display()));
    Ok(Outcome::Done)
}
