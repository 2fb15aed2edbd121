//! Writing applied commits to the log, syncing them, and showing them to readers.
//!
//! A committer that finds no write under way becomes the *leader*: it writes all that is applied,
//! for all who wait. Syncs are shared in the same way. A leader does its work, and calls the host,
//! without the lock, so other commits are applied meanwhile and share the next write and sync.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::state::Locked;
use super::{Journal, Status};
use crate::model::error::Result;
use crate::read::Base;
use crate::storage::File;
use crate::wal::{LogMark, Lsn};

/// How far the active log is synced, for a root to record.
///
/// A power cut may take the witness. Only a root can then tell a log that has lost its end from one
/// that never was longer.
#[derive(Clone, Copy)]
pub(crate) struct SyncedLog {
    pub(crate) generation: u64,
    pub(crate) mark: LogMark,
    pub(crate) host_position: Option<u64>,
    /// The syncs since a root last recorded the log's length, and the bytes that they stored.
    pub(super) sync_count: u32,
    pub(super) synced_bytes: u32,
}

/// A sync of the active log, which runs without the lock.
struct LogSync {
    file: Arc<File>,
    /// Absent while the index is being closed, which needs no names.
    base: Option<Arc<Base>>,
    frozen: Option<Arc<File>>,
}

impl LogSync {
    /// Syncs, if the next opening will find the files: it goes by their names. Then has the witness say
    /// that the log reaches `mark`. Returns the frozen log if only that has lost its name.
    fn run(self, journal: &Journal, mark: LogMark) -> Result<Option<Arc<File>>> {
        let mut lost = None;
        if let Some(base) = self.base {
            // These calls come before the sync, so that they overlap the disk's work on the write.
            journal.file.check_name()?;
            self.file.check_name()?;
            base.check_not_overwritten()?;
            if let Some(frozen) = self.frozen
                && frozen.is_replaced()?
            {
                lost = Some(frozen);
            }
        }
        self.file.sync()?;
        journal.witness.write(&journal.file, mark).map(|()| lost)
    }
}

impl Journal {
    /// Makes all that is applied durable.
    pub(crate) fn sync(&self) -> Result<()> {
        self.check_caller()?;
        let mut state = self.lock();
        state.check_writable()?;
        let end = state.applied();
        state.sync_to(end)
    }

    /// As [`Self::sync`], for the timer. The next unsynced commit will schedule another.
    pub(crate) fn sync_as_scheduled(&self) -> Result<()> {
        self.lock().is_sync_scheduled = false;
        self.sync()
    }

    /// What the next root is to say of the active log, if that has been synced since the last.
    pub(crate) fn take_synced_log(&self) -> Option<SyncedLog> {
        self.lock().active.as_mut()?.unrecorded.take()
    }
}

impl Locked<'_> {
    #[inline]
    pub(super) fn wait_until_visible(&mut self, end: Lsn) -> Result<()> {
        while self.visible < end {
            self.check_writable()?;
            let (awaited, applied) = (self.awaited, self.applied());
            if awaited <= self.durable {
                self.show(applied);
            } else if self.is_syncing {
                self.wait(&self.journal.sync_ended);
            } else {
                // The thread that applied a submitted commit may be held up before it syncs.
                self.sync_to(awaited)?;
            }
        }
        Ok(())
    }

    /// Returns once the operating system has the log up to `end`. A write that this call leads
    /// starts writeback if `writeback_bytes` or more wait for that.
    pub(super) fn write_to(&mut self, end: Lsn, writeback_bytes: usize) -> Result<()> {
        // A log stops being active only once it is durable.
        while self.durable < end
            && self.active.as_ref().is_none_or(|active| active.log.written_end() < end)
        {
            self.check_writable()?;
            if self.is_writing {
                self.follow_write();
            } else {
                self.gather_followers()?;
                let (write, host_position) =
                    (self.active_log().seal(writeback_bytes), self.host_positions.applied);
                self.lead_write(host_position, || write.run())?;
                self.active_log().finish(write);
            }
        }
        Ok(())
    }

    /// Has the host sync up to `host_position`, and then runs `write`, both without the lock.
    pub(super) fn lead_write<T>(
        &mut self,
        host_position: Option<u64>,
        write: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        debug_assert!(!self.is_writing);
        let journal = self.journal;
        self.is_writing = true;
        // Closing waits for the flag, so even a panic has to clear it.
        let written = self.unlocked(|| {
            catch_unwind(AssertUnwindSafe(|| {
                let _calling_back = journal.calling_back();
                let written = journal.config.sync_host_log(host_position).and_then(|()| write());
                journal.spin_for_lock();
                written
            }))
        });
        self.end_write();
        let written = written.unwrap_or_else(|panic| resume_unwind(panic));
        let written = written.map_err(|error| self.stop(error))?;
        self.written_host_position = host_position;
        Ok(written)
    }

    /// Returns once the log is durable up to `end`.
    pub(super) fn sync_to(&mut self, end: Lsn) -> Result<()> {
        while self.durable < end {
            self.check_writable()?;
            if self.is_syncing {
                self.wait(&self.journal.sync_ended);
            } else {
                self.is_syncing = true;
                let synced = self.lead_sync();
                self.is_syncing = false;
                synced.map_err(|error| self.stop(error))?;
                self.journal.sync_ended.notify_all();
            }
        }
        Ok(())
    }

    fn prepare_sync(&mut self) -> LogSync {
        LogSync {
            file: self.active_log().file().file.clone(),
            base: (!self.is_closing).then(|| self.base.clone()),
            frozen: self.frozen.as_ref().map(|frozen| frozen.log.file().file.clone()),
        }
    }

    /// Requires an active generation with something unsynced.
    fn lead_sync(&mut self) -> Result<()> {
        // Behind a synced commit everyone waits for the sync in any case. The leader then writes
        // and syncs in one go, because taking the lock in between would hold up them all.
        let writes_too = self.awaited > self.durable
            && !self.is_writing
            && self.active_log().unsealed_bytes() > 0;
        if !writes_too {
            self.write_to(self.applied(), usize::MAX)?;
        }
        let (journal, sync) = (self.journal, self.prepare_sync());
        let (synced, mark, host_position) = if writes_too {
            let (write, host_position) = (self.active_log().seal(0), self.host_positions.applied);
            let synced = self.lead_write(host_position, || {
                write.run().map(|()| sync.run(journal, write.mark()))
            })?;
            self.active_log().finish(write);
            (synced, self.active_log().mark(), host_position)
        } else {
            let (mark, host_position) = (self.active_log().mark(), self.written_host_position);
            (self.unlocked(|| sync.run(journal, mark)), mark, host_position)
        };
        // A log that has been merged meanwhile needs no name.
        if let Some(lost) = synced?.filter(|_| self.frozen.is_some()) {
            return Err(lost.replaced());
        }
        let durable = self.durable;
        let Some(active) = &mut self.active else { return self.check_writable() };
        let generation = active.log.generation();
        let end = Lsn::new(generation, mark.len.get());
        active.log.synced_to(end);
        let earlier = active.unrecorded.map_or((0, 0), |log| (log.sync_count, log.synced_bytes));
        let (sync_count, synced_bytes) = (earlier.0 + 1, earlier.1 + (end.0 - durable.0) as u32);
        active.unrecorded =
            Some(SyncedLog { generation, mark, host_position, sync_count, synced_bytes });
        (self.durable, self.host_positions.durable) = (end, host_position);
        let nobody_awaits_more = self.awaited <= end && matches!(self.status, Status::Writable);
        let visible = if nobody_awaits_more { self.applied() } else { end.max(self.visible) };
        self.show(visible);
        Ok(())
    }
}
