//! The list of tables as the commits have left it: a root's catalogue, under the changes past its mark.
//!
//! Writers build on all changes that are applied. Readers get each with the rest of its commit, in a
//! version of its own.

use std::sync::Arc;

use super::state::State;
use super::{Commit, Journal};
use crate::model::error::Result;
use crate::model::table_id::{TableId, TableKind};
use crate::read::{Base, Version};
use crate::table::ListChange;
use crate::wal::Lsn;

/// With more changes than this that no root has, a root is due. That bounds their memory.
const MOST_CHANGES: usize = 1024;

pub(super) struct TableList {
    /// The changes that the root lacks, oldest first.
    changes: Vec<ListChange>,
    /// How many of them readers see, and the base that has those.
    shown_count: usize,
    shown: Arc<Base>,
    /// The base that has them all.
    applied: Arc<Base>,
    /// The last serial that this opening gave out, even if its transaction was then aborted.
    last_serial: u32,
}

impl TableList {
    /// `changes` may start before the mark of `base`.
    pub(super) fn new(base: &Arc<Base>, mut changes: Vec<ListChange>) -> Self {
        changes.retain(|change| change.at >= base.root.last_mark());
        let serials = changes.iter().map(|change| change.table.serial());
        let last_serial = serials.fold(base.root.last_table_serial.get(), u32::max);
        let applied = base.with_list_changes(&changes);
        Self { changes, shown_count: 0, shown: base.clone(), applied, last_serial }
    }

    /// Moves on to a later root.
    pub(super) fn rebase(&mut self, base: &Arc<Base>) {
        let later = Self::new(base, std::mem::take(&mut self.changes));
        *self = Self { last_serial: self.last_serial.max(later.last_serial), ..later };
    }

    #[inline]
    pub(super) fn has(&self, table: TableId) -> bool {
        self.applied.catalogue.get(table).is_some()
    }

    /// Whether readers need a new version to see as far as `visible`.
    #[inline(always)]
    pub(super) fn changes_before(&self, visible: Lsn) -> bool {
        self.changes.get(self.shown_count).is_some_and(|change| change.at < visible)
    }

    /// The base for readers that see as far as `visible`.
    pub(super) fn show(&mut self, visible: Lsn) -> Arc<Base> {
        let count = self.changes.partition_point(|change| change.at < visible);
        self.shown = match count == self.changes.len() {
            true => self.applied.clone(),
            false => self.shown.with_list_changes(&self.changes[self.shown_count..count]),
        };
        self.shown_count = count;
        self.shown.clone()
    }

    /// Takes in the changes of a commit whose records start at `start`.
    #[cold]
    pub(super) fn apply(&mut self, commit: &Commit<'_>, start: Lsn) {
        let changes = commit.list_changes(start);
        self.applied = self.applied.with_list_changes(&changes);
        self.changes.extend(changes);
    }
}

impl State {
    /// A version that has all that is applied, for the holder of the turn.
    pub(super) fn applied_version(&self) -> Arc<Version> {
        match Arc::ptr_eq(&self.list.applied, &self.version.base) {
            true => self.version.clone(),
            false => self.version.over(self.list.applied.clone()),
        }
    }
}

impl Journal {
    pub(crate) fn new_table_id(&self, kind: TableKind) -> Result<TableId> {
        let list = &mut self.lock().list;
        let last_listed = list.applied.catalogue.tables().map(|table| table.id);
        let last_listed = last_listed.filter(|id| !id.is_spare()).last().map_or(0, TableId::serial);
        let id = TableId::after(list.last_serial.max(last_listed), kind)?;
        list.last_serial = id.serial();
        Ok(id)
    }

    /// The changes to the list of tables that the newest root lacks.
    pub(crate) fn list_changes(&self) -> Vec<ListChange> {
        self.lock().list.changes.clone()
    }

    /// Whether the changes to the list have left pages to free, or have become many.
    pub(crate) fn is_list_root_due(&self) -> bool {
        let State { list, base, .. } = &*self.lock();
        let has_pages = |table| base.catalogue.get(table).is_some_and(|table| table.has_pages());
        list.changes.len() > MOST_CHANGES
            || list.changes.iter().any(|change| change.discards() && has_pages(change.table))
            || base.catalogue.last_id().is_spare()
    }
}
