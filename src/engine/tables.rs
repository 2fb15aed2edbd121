//! Commits that may change the list of tables, and freeing the pages that those leave.

use std::sync::Arc;

use super::Engine;
use crate::config::Durability;
use crate::journal::{Commit, Turn};
use crate::model::error::{Error, Result};
use crate::store::Store;

impl Engine {
    /// Commits a batch or a transaction, and gives back the pages of the tables that it discards.
    #[inline]
    pub(crate) fn commit_writes<'a>(
        self: &'a Arc<Self>,
        turn: Option<Turn<'a>>,
        commit: &Commit<'_>,
        durability: Durability,
    ) -> Result<()> {
        self.commit(turn, commit, durability)?;
        if commit.changes_list { self.store_list_if_due() } else { Ok(()) }
    }

    #[cold]
    fn store_list_if_due(&self) -> Result<()> {
        if !self.journal.is_list_root_due() {
            return Ok(());
        }
        let stored = self.journal.sync();
        let stored = stored.and_then(|()| self.change_store(Store::free_abandoned_tables));
        match stored.and_then(|()| self.shrink_if_mostly_free()) {
            // The caller's commit is stored, whatever has become of the index since.
            Err(Error::Closed { .. } | Error::WritesStopped { .. }) => Ok(()),
            stored => stored,
        }
    }

    /// Frees the pages of cleared and dropped tables, and of loads that came to nothing.
    pub(super) fn drop_abandoned_tables(&self) -> Result<()> {
        match self.with_store(|store| Ok(store.has_abandoned_tables()))? {
            true => self.change_store(Store::free_abandoned_tables),
            false => Ok(()),
        }
    }
}
