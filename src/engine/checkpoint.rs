//! Checkpoints: merging the frozen buffer into the pages.
//!
//! Each step merges one *slice* of the hash space and publishes a root, so the file never holds
//! two copies of the index. Only the last root lets go of the frozen log. After a crash the whole
//! log is replayed over the slices that were merged, which does no harm.

use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use crate::buffer::Buffer;
use crate::config::Checkpoints;
use crate::journal::{RootChange, Turn};
use crate::model::error::{Error, Result};
use crate::store::Unmerged;
use crate::wal::{LogFile, LogMark};

impl Engine {
    /// Hands the active generation, if there is one, to the checkpoint. Requires none frozen.
    pub(super) fn freeze(&self, turn: &Turn<'_>) -> Result<()> {
        self.sync_for_root(turn).map(|()| self.journal.freeze(turn))
    }

    /// Merges one slice of the frozen generation, and says whether more remain.
    pub(crate) fn checkpoint_step(&self) -> Result<bool> {
        self.journal.check_caller()?;
        let mut unmerged = self.checkpoint.lock();
        self.journal.check_writable()?;
        let Some(frozen) = self.journal.frozen() else { return Ok(false) };
        let _watch = self.journal.watch_for_panic();
        *unmerged =
            self.merge_slice(frozen, unmerged.take()).map_err(|error| self.journal.stop(error))?;
        Ok(unmerged.is_some())
    }

    /// Merges from `start`, or else from the beginning. Returns where the next slice starts.
    fn merge_slice(
        &self,
        (buffer, file, mark): (Buffer, LogFile, LogMark),
        start: Option<Unmerged>,
    ) -> Result<Option<Unmerged>> {
        if start.is_none() {
            // Damage must not pass into the pages under a fresh checksum.
            file.check_view(buffer.log(), mark)?;
        }
        let sorted =
            buffer.sorted_by(self.config.merge_threads(), buffer.log().len(), &self.hasher)?;
        self.change_store_and_logs(|store| {
            let start = start.unwrap_or_else(Unmerged::all);
            let Some(rest) = store.merge_slice(&buffer, &sorted, start)? else {
                store.retire_log(file);
                return Ok((None, RootChange::Retired));
            };
            let share = rest.merged_share(&sorted);
            Ok((Some(rest), RootChange::Merged(share)))
        })
    }

    fn finish_checkpoint(&self) -> Result<()> {
        while self.checkpoint_step()? {}
        Ok(())
    }

    /// Merges all that is committed, while other threads go on committing.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        self.finish_checkpoint()?;
        let turn = self.journal.take_turn()?;
        self.finish_checkpoint()?;
        self.freeze(&turn)?;
        drop(turn);
        self.finish_checkpoint()?;
        self.shrink_if_mostly_free()
    }

    /// Merges all that is committed, and leaves no log.
    pub(super) fn drain(&self, turn: &Turn<'_>) -> Result<()> {
        self.finish_checkpoint()?;
        self.freeze(turn)?;
        self.finish_checkpoint()
    }

    pub(super) fn start_background_checkpoint(self: &Arc<Self>) {
        if self.config.checkpoints == Checkpoints::Manual || !self.journal.begin_checkpointing() {
            return;
        }
        let engine = self.clone();
        let step = move || engine.checkpoint_in_background().then_some(Duration::ZERO);
        if let Err(error) = self.workers.checkpoint.start(self.owner(), Duration::ZERO, step) {
            self.journal.end_checkpointing(true);
            log::warn!("commits will checkpoint, as no thread starts: {error}");
        }
    }

    /// Does one step, and says whether more are due.
    fn checkpoint_in_background(&self) -> bool {
        let last_step = self.checkpoint_step();
        if !self.journal.end_checkpointing(last_step.is_err()) {
            return true;
        }
        if let Err(error) = last_step.and_then(|_| self.shrink_if_mostly_free())
            && !matches!(error, Error::Closed { .. })
        {
            log::error!("the checkpoint of {} stopped: {error}", self.path().display());
        }
        false
    }
}
