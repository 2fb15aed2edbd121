//! `hashindex backup`: a copy of one moment, made beside any writer.

use std::path::PathBuf;

use anyhow::Result;
use hashindex::IfExists;

use crate::Outcome;
use crate::interrupt::tidy_options;
use crate::output::{file_size, say};
use crate::progress::Progress;
use crate::replace::{Replace, open_handle};

pub const EXAMPLES: &str = "\
The copy is one packed file, and appears whole or not at all.

Example:
  hashindex backup users.idx /backups/users.idx --force";

#[derive(clap::Args)]
pub struct Args {
    /// The index file
    pub(super) index: PathBuf,
    /// The file to make
    pub(super) copy: PathBuf,
    /// Replace an index of that name
    #[arg(short, long)]
    force: bool,
}

impl Args {
    pub(super) fn check_copy(&self) -> Result<IfExists> {
        Replace::None.or_any_if(self.force).check(&self.copy, &open_handle(&self.index)?)
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let progress = Progress::endless("copying");
    let index = tidy_options(&progress)?.open_read_only(&args.index)?;
    index.backup(&args.copy, args.check_copy()?)?;
    progress.clear();
    let size = file_size(&args.copy)?;
    say(format_args!("Copied {} to {}, {size}", args.index.display(), args.copy.display()));
    Ok(Outcome::Done)
}
