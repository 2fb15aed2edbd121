//! An index in a pool: asking for memory, and giving it back.

use std::sync::Arc;

use super::Engine;
use crate::journal::Turn;
use crate::model::error::Result;
use crate::pool::Member;

impl Engine {
    /// Asks the pool for a budget of `wanted_bytes`, and lets the active generation use what it gets.
    #[cold]
    pub(super) fn grow_lease(&self, turn: &Turn<'_>, wanted_bytes: usize) {
        if self.config.lease.as_ref().is_some_and(|lease| lease.grow(wanted_bytes)) {
            self.journal.follow_budget(turn);
        }
    }

    /// A read-only handle cannot merge its log, so the pool has to spare what that takes.
    pub(super) fn charge_replayed_logs(&self) {
        if let Some(lease) = &self.reader_lease {
            let version = self.journal.version();
            lease.set(version.heap_bytes() - version.base_heap_bytes());
        }
    }

    pub(super) fn end_lease(&self) {
        self.config.lease.iter().chain(&self.reader_lease).for_each(|lease| lease.set(0));
    }

    fn merge_logs_for_pool(&self) -> Result<()> {
        // Whoever asks holds the turn of another index, so waiting for this one's could deadlock.
        let Ok(Some(turn)) = self.journal.try_take_turn() else { return Ok(()) };
        // So could waiting for a load, whose callback may write to that other index. And a checkpoint
        // that fills the volume would stop the writes that could free it.
        if Arc::strong_count(&self.loads) == 1 && self.can_merge_logs() {
            *self.value_writer.lock() = Default::default();
            self.drain(&turn)?;
            self.end_lease();
        }
        Ok(())
    }
}

impl Member for Engine {
    fn commit_count(&self) -> u64 {
        self.journal.counters().commits.get()
    }

    fn give_up_lease(&self) {
        if let Err(error) = self.merge_logs_for_pool() {
            log::error!("the checkpoint of {} stopped: {error}", self.path().display());
        }
    }
}
