//! Copying an index into a new file: backup, and salvage.
//!
//! The copy has the same hash secret, so each table streams into the merge in the order that it
//! is read. Every block is checked as it is read, and no damage gets a fresh checksum.

mod losses;
mod pack;
mod salvage;
mod source;
mod stored;

use std::path::Path;

use losses::Losses;
pub(crate) use pack::pack;
pub use salvage::Salvage;
pub(crate) use salvage::salvage;
use source::Source;
use stored::StoredChanges;

use crate::buffer::{Overlay, Run};
use crate::config::Config;
use crate::journal::Capture;
use crate::model::error::{Error, Result};
use crate::model::limits::PAGE_BYTES;
use crate::model::mark::Mark;
use crate::model::table_id::TableId;
use crate::read::{Version, View};
use crate::storage::{IfExists, IndexFiles};
use crate::store::NewFile;
use crate::table::TableSize;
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
        let (mut entries, end) = (0, self.base.pages.end());
        let tables = || self.base.catalogue.tables();
        let logged_pages = self.log_bytes() / PAGE_BYTES as u64;
        let weight: u64 = tables().map(|table| TableSize::packed(table, end).weight()).sum();
        // Long values and large sets have no weight, but they make a file worth the room.
        let weight = weight.max(end.0.into()) + logged_pages;
        copy.keep_front_free(weight, tables().count() as u64);
        for table in tables() {
            // A table without a name is abandoned, or a load is still filling it.
            let Some(name) = &table.name else { continue };
            let (types, secret) = (table.types.clone(), Some(table.fingerprint_secret));
            let id = copy.add_table(name, table.id.kind(), types, secret)?.id;
            let view = self.view(table.id, until)?;
            entries += view.with_all_runs(|runs| copy_table(&view, &runs, (copy, id), losses))?;
        }
        Ok(entries)
    }
}

/// Fills the table `id` of `copy` with what `view` has in its pages and in `runs`. Returns its length.
fn copy_table(
    view: &View<'_>,
    runs: &[Run<'_>],
    (copy, id): (&mut NewFile, TableId),
    losses: &mut Losses,
) -> Result<u64> {
    let (first, size) = (Mark::first_of(0), TableSize::packed(view.table, view.base.pages.end()));
    // The weight errs low, as splitting the copy's buckets afterwards is cheap, and joining them is not.
    let change_count = Overlay::new(runs.to_vec())?.most_changes() as u64;
    let kept = size.scaled(view.table.len().saturating_sub(change_count), view.table.len());
    copy.fill(id, kept.weight(), |table, pager, plan| {
        if let Losses::Listed(_) = losses {
            // One reader meets each loss once, and in order.
            let stored = StoredChanges::new(view, first.start(), losses)?;
            let mut source = Source::new(stored, Overlay::new(runs.to_vec())?)?;
            return table.merge(pager, plan, &mut source, u64::MAX);
        }
        let copied = table.merge_buckets(pager, plan, (first, size), |job, start| {
            let mut losses = Losses::Refused;
            let stored = StoredChanges::new(view, start, &mut losses)?;
            let logged = runs.iter().map(|run| run.clone().seek(start.at)).collect();
            job.merge(&mut Source::new(stored, Overlay::new(logged)?)?)
        });
        copied.map(drop)
    })
}
