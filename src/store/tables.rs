//! The list of tables, as the next root will have it.
//!
//! Clearing or dropping a table reads none of its pages. They pass to a table without a name, like
//! that of a load which failed, and such *abandoned* tables are freed in a step of their own.

use std::sync::Arc;

use super::Store;
use crate::model::error::{Error, Result};
use crate::model::table_id::{TableId, TableTypes};
use crate::table::{ListChange, StoredTable};
use crate::wal::Lsn;

impl Store {
    /// Adds a table that has no name yet, for a load to fill.
    pub(crate) fn add_table(&mut self, id: TableId, fingerprint_secret: u128) {
        self.note_serial(id);
        self.catalogue.add(StoredTable::new(id, None, fingerprint_secret));
    }

    fn note_serial(&mut self, id: TableId) {
        self.root.last_table_serial = self.root.last_table_serial.get().max(id.serial()).into();
    }

    pub(crate) fn name_table(
        &mut self,
        id: TableId,
        name: &str,
        types: Option<Arc<TableTypes>>,
    ) -> Result<()> {
        if id != TableId::DEFAULT {
            self.catalogue.check_name_is_free(name)?;
        }
        let table = self.catalogue.get_mut(id).ok_or(Error::TableGone)?;
        (table.name, table.types) = (Some(name.into()), types);
        Ok(())
    }

    /// Applies those of `changes` that lie between the root's last mark and `end`, where that mark
    /// is about to move.
    pub(super) fn apply_list_changes(&mut self, changes: &[ListChange], end: Lsn) {
        let unapplied = self.root.last_mark()..end;
        for change in changes.iter().filter(|change| unapplied.contains(&change.at)) {
            self.note_serial(change.table);
            if let Some(discarded) = self.catalogue.apply(change) {
                let id = self.catalogue.last_id().next_spare(discarded.id.kind());
                self.catalogue.add(StoredTable { id, name: None, types: None, ..discarded });
                self.abandon_table(id);
            }
        }
    }

    pub(crate) fn abandon_table(&mut self, id: TableId) {
        self.abandoned.push(id);
    }

    pub(crate) fn has_abandoned_tables(&self) -> bool {
        !self.abandoned.is_empty()
    }

    /// A table with a damaged page stays, so that `verify` goes on naming the damage.
    pub(crate) fn free_abandoned_tables(&mut self) -> Result<()> {
        for id in std::mem::take(&mut self.abandoned) {
            let before = self.save_point();
            match self.catalogue.remove(id).map(|table| table.free_pages(&mut self.pager)) {
                Some(Err(error @ Error::Damaged(_))) => {
                    log::warn!("cannot free the pages of a table that is gone: {error}");
                    self.roll_back(before);
                }
                freed => freed.unwrap_or(Ok(()))?,
            }
        }
        Ok(())
    }
}
