//! Copying an index into a new file: backup, and salvage.
//!
//! The copy has the same hash secret, so each table streams into the merge in the order that it
//! is read. Every block is checked as it is read, and no damage gets a fresh checksum.

mod losses;
mod repack;
mod salvage;
mod source;
mod stored;

use std::path::Path;

use losses::Losses;
pub(crate) use repack::{Bookmark, repack};
pub use salvage::Salvage;
pub(crate) use salvage::salvage;
use source::Source;
use stored::StoredChanges;

use crate::config::Config;
use crate::journal::Capture;
use crate::model::error::{Error, Result};
use crate::model::limits::PAGE_BYTES;
use crate::model::order::Position;
use crate::read::{Base, Start, Version, View};
use crate::storage::{IfExists, IndexFiles};
use crate::store::NewFile;
use crate::table::{Splitter, StoredTable};
use crate::wal::Lsn;

pub(crate) fn backup(
    Capture { version, until, logs, .. }: Capture,
    files: &IndexFiles,
    config: &Config,
    path: &Path,
    if_exists: IfExists,
) -> Result<()> {
    let mut copy = version.begin_copy(files, config, path, if_exists)?;
    logs.iter().try_for_each(|(file, mark)| file.check(*mark))?;
    version.copy_tables(until, &mut copy, &mut Losses::Refused)?;
    copy.finish_closed(version.host_position(until)?)
}

impl Version {
    fn begin_copy(
        &self,
        files: &IndexFiles,
        config: &Config,
        path: &Path,
        if_exists: IfExists,
    ) -> Result<NewFile> {
        let target = config.files_at(path)?;
        if files.includes(target.path()) || target.includes(files.path()) {
            let problem = format!("{} belongs to the index itself", target.path().display());
            return Err(Error::InvalidInput { problem: problem + "; copy it to another path" });
        }
        let mut config = config.clone();
        config.hash_secret = Some(self.base.root.hash_secret.get());
        config.geometry.hash_mask = self.base.root.hash_mask.get();
        NewFile::begin_like(Some(files.path()), target.path(), config, if_exists.into())
    }

    /// Returns the number of entries.
    fn copy_tables(&self, until: Lsn, copy: &mut NewFile, losses: &mut Losses) -> Result<u64> {
        let (mut entries, start) = (0, Start { at: Position::START, member: &[] });
        let tables = || self.base.catalogue.tables();
        let logged_pages = self.log_bytes() / PAGE_BYTES as u64;
        let weight: u64 = tables().map(|table| stored_weight(&self.base, table)).sum();
        // Long values and large sets have no weight, but they make a file worth the room.
        let weight = weight.max(self.base.pages.end().0.into()) + logged_pages;
        copy.keep_front_free(weight, tables().count() as u64);
        for table in tables() {
            // A table without a name is abandoned, or a load is still filling it.
            let Some(name) = &table.name else { continue };
            let (types, secret) = (table.types.clone(), Some(table.fingerprint_secret));
            let id = copy.add_table(name, table.id.kind(), types, secret)?.id;
            let view = self.view(table.id, until)?;
            entries += view.with_overlay(|overlay| {
                let weight = least_weight(&view, overlay.most_changes() as u64);
                let stored = StoredChanges::new(&view, start, losses)?;
                copy.fill(id, weight, &mut Source::new(stored, overlay))
            })?;
        }
        Ok(entries)
    }
}

/// What a table weighs even if all its changes are removals. The guess errs low, as splitting the
/// copy's buckets afterwards is cheap, and joining them is not.
fn least_weight(view: &View<'_>, change_count: u64) -> u64 {
    let len = view.table.len();
    let kept = u128::from(len.saturating_sub(change_count));
    (u128::from(stored_weight(view.base, view.table)) * kept / u128::from(len.max(1))) as u64
}

fn stored_weight(base: &Base, table: &StoredTable) -> u64 {
    let (pages, entries) = (table.tally.bytes.get() / PAGE_BYTES as u64, table.tally.entries.get());
    // A stored count may be any number, but the file bounds the true one.
    let file_pages = u64::from(base.pages.end().0);
    Splitter::weigh(pages.min(file_pages), entries.min(file_pages * PAGE_BYTES as u64))
}
