//! Copying an index into a new file: backup, and salvage.
//!
//! The copy has the same hash secret, so each table streams into the merge in the order that it
//! is read. Every block is checked as it is read, and no damage gets a fresh checksum.

mod losses;
mod pack;
mod salvage;
mod source;

use std::path::Path;

use losses::Losses;
pub(crate) use pack::pack;
pub use salvage::Salvage;
pub(crate) use salvage::salvage;
use source::Source;

use crate::config::Config;
use crate::journal::Capture;
use crate::model::error::{Error, Result};
use crate::model::limits::PAGE_BYTES;
use crate::model::mark::Mark;
use crate::model::table_id::TableId;
use crate::read::{Layers, OnDamage, Version};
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
    version.copy_tables(until, &mut copy, None)?;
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
    fn copy_tables(&self, until: Lsn, copy: &mut NewFile, losses: Option<&Losses>) -> Result<u64> {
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
            let note = losses.map(|losses| move |gap| losses.note(name, gap));
            entries +=
                copy_table(&view.layers()?, (copy, id), note.as_ref().map(|note| note as _))?;
        }
        Ok(entries)
    }
}

/// Fills the table `id` of `copy` with what `layers` have. Returns its length.
fn copy_table(
    layers: &Layers<'_>,
    (copy, id): (&mut NewFile, TableId),
    on_damage: OnDamage<'_>,
) -> Result<u64> {
    let view = layers.view;
    let (first, size) = (Mark::first_of(0), TableSize::packed(view.table, view.base.pages.end()));
    // The weight errs low, as splitting the copy's buckets afterwards is cheap, and joining them is not.
    let kept_len = view.table.len().saturating_sub(layers.most_changes() as u64);
    copy.fill(id, size.scaled(kept_len, view.table.len()).weight(), |table, pager, plan| {
        if on_damage.is_some() {
            // One reader meets each loss once, and in order.
            let mut source = Source::new(layers, first.start(), on_damage)?;
            return table.merge(pager, plan, &mut source, u64::MAX);
        }
        let copied = table.merge_buckets(pager, plan, (first, size), |job, start| {
            job.merge(&mut Source::new(layers, start, None)?)
        });
        copied.map(drop)
    })
}
