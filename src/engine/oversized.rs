//! Merging a log that is too large for a buffer, a part at a time.
//!
//! Such a log holds one huge commit, or was written under a larger budget. It is durable before
//! the first part is merged, and every root but the last names it. So a crash leaves the whole log
//! over some of its outcomes, as in a checkpoint. So does a damaged page, and the log is then
//! buffered after all.

use std::sync::Arc;

use super::Engine;
use crate::buffer::{Buffer, Sorted};
use crate::journal::{Commit, RootChange, Turn};
use crate::model::error::{Error, Result};
use crate::store::{Store, Unmerged};
use crate::wal::{HEADER_BYTES, Log, Lsn, PartSize, Reach};

impl Engine {
    /// Takes `commit` straight to the pages. Readers keep the old version until all of it is there.
    #[cold]
    pub(super) fn merge_directly(
        self: &Arc<Self>,
        turn: &Turn<'_>,
        commit: &Commit<'_>,
    ) -> Result<()> {
        self.drain(turn)?;
        self.start_generation(turn)?;
        let committed = self.with_store(|store| {
            let mut log = self.journal.take_empty_log(turn);
            let host_position = commit.host_position.or(self.journal.host_positions().applied);
            self.config.sync_host_log(host_position)?;
            let mark = log.write_unkept(commit.records)()?;
            log.finish_unkept(mark);
            self.journal.count_commit(turn);
            log.file().file.sync()?;
            let list_changes = commit.list_changes(Lsn::new(log.generation(), HEADER_BYTES));
            store.record_log_length(log.generation(), mark, host_position, &list_changes);
            if let Err(error) = self.merge_in_parts(store, &log, |_| ()) {
                return self.buffer_if_damaged(store, error);
            }
            self.journal.install(store.base().clone(), RootChange::MergedUnbuffered(log.end()));
            Ok(())
        });
        committed.map_err(|error| self.journal.stop(error))
    }

    /// Ends a recovery that found no room for a log. Requires that nobody reads yet.
    pub(super) fn merge_unbuffered_logs(&self) -> Result<()> {
        let logs = self.journal.take_unbuffered_logs();
        let Some(end) = logs.last().map(Log::end) else { return Ok(()) };
        // Letting go of each root lets the next slice reuse its pages.
        let move_on = |store: &Store| {
            self.journal.install(store.base().clone(), RootChange::MergedUnbuffered(end))
        };
        self.with_store(|store| {
            move_on(store);
            (logs.iter().try_for_each(|log| self.merge_in_parts(store, log, move_on)))
                .or_else(|error| self.buffer_if_damaged(store, error))
        })
    }

    /// Damage stops writes, as in any checkpoint. The logs are durable, so readers must still see
    /// them, and only a buffer beyond the budget can show them.
    fn buffer_if_damaged(&self, store: &Store, error: Error) -> Result<()> {
        let Error::Damaged(_) = error else { return Err(error) };
        log::error!("the checkpoint of {} stopped: {error}", self.path().display());
        self.journal.stop(error);
        self.journal.replay(&self.files, store.base().clone(), Reach::Whole)?;
        self.journal.show_replayed(self.journal.host_positions().applied);
        Ok(())
    }

    /// Merges and retires the root's first log.
    fn merge_in_parts(
        &self,
        store: &mut Store,
        log: &Log,
        after_root: impl Fn(&Store),
    ) -> Result<()> {
        // A part has the memory of both generations, and needs no slots.
        let capacity = self.config.buffer_capacity(log.is_mapped());
        let most =
            PartSize { records: 4 * capacity.entries, bytes: capacity.log_bytes.saturating_mul(2) };
        log.file().for_each_part(0..log.mark().len.get(), most, |view, offsets| {
            let buffer = Buffer::without_slots(log.generation(), view);
            let sorted = Sorted::of(view, offsets, &self.hasher, self.config.merge_threads())?;
            let mut unmerged = Some(Unmerged::all());
            while let Some(start) = unmerged {
                unmerged = store.change(|store| store.merge_slice(&buffer, &sorted, start))?;
                after_root(store);
            }
            Ok(())
        })?;
        store.change(|store| {
            store.retire_log(log.file().clone());
            Ok(())
        })?;
        self.journal.counters().checkpoints.add(1);
        after_root(store);
        Ok(())
    }
}
