//! Closing: merge the log, give back space, remove the logs, and let the next writer in.

use super::Engine;
use crate::journal::Turn;
use crate::model::error::{Error, Result};
use crate::store::Store;

impl Engine {
    /// Whatever it returns, the engine is closed afterwards, unless this thread holds the turn.
    pub(crate) fn close(&self) -> Result<()> {
        let turn = self.journal.wait_for_turn()?;
        self.journal.begin_closing(&turn);
        let mut finished = self.finish_writing(&turn);
        // A sync and a checkpoint that began earlier may each yet stop writes for a lost name.
        for _ in 0..2 {
            if finished.is_err() && self.journal.begin_closing(&turn) {
                finished = self.finish_writing(&turn);
            }
        }
        *self.value_writer.lock() = Default::default();
        // A step under way ends first, and the next one finds the engine closed.
        let step = self.checkpoint.lock();
        let mut store = self.store.lock();
        self.journal.close(&turn);
        let released = store.take();
        drop((store, step));
        self.workers.checkpoint.cancel(self.owner());
        self.end_lease();
        let released = released.map_or(Ok(()), Store::release);
        // The upkeep and the submissions may be waiting for the turn.
        drop(turn);
        self.workers.upkeep.cancel(self.owner());
        self.workers.sync.cancel(self.owner());
        self.workers.submit.finish(self.owner());
        finished.and(released)
    }

    /// For the last handle. No transaction can be borrowing it, but a forgotten one may have the turn.
    pub(crate) fn close_last_handle(&self) -> Result<()> {
        self.journal.free_forgotten_turn();
        self.close()
    }

    fn finish_writing(&self, turn: &Turn<'_>) -> Result<()> {
        match self.journal.check_writable() {
            Err(Error::ReadOnly { .. } | Error::Closed { .. }) => return Ok(()),
            writable => writable?,
        }
        if self.config.keep_log && self.has_its_names()? {
            if self.journal.log_usage().log_bytes > 0 {
                self.sync_for_root(turn)?;
                self.change_store(|_| Ok(()))?;
            }
        } else {
            if self.journal.counters().commits.get() == 1 {
                self.with_store(|store| {
                    store.note_single_commit();
                    Ok(())
                })?;
            }
            self.drain(turn)?;
            self.drop_abandoned_tables()?;
            self.shrink_if_wasteful()?;
            self.remove_spare_logs()?;
        }
        self.settle_reserve(turn)
    }

    fn has_its_names(&self) -> Result<bool> {
        let logs = self.journal.capture()?.logs;
        let mut files = logs.iter().map(|(log, _)| &log.file).chain([&self.file]);
        files.try_fold(true, |so_far, file| Ok(so_far && !file.is_replaced()?))
    }
}
