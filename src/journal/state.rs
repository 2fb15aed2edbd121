//! What writers share, and the lock that guards it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::list::TableList;
use super::pace::Pace;
use super::turn::TurnQueue;
use super::{Credit, Generation, HostPositions, Journal};
use crate::buffer::Load;
use crate::config::Config;
use crate::model::damage::Damage;
use crate::model::error::{Error, Result};
use crate::read::{Base, Version};
use crate::sync::{Condvar, MutexGuard};
use crate::wal::{Log, Lsn};

/// Whether a handle takes writes, and if not, why.
pub(crate) enum Status {
    Writable,
    ReadOnly,
    Stopped(Arc<Error>),
    Closed,
}

/// All that the journal's lock guards.
pub(super) struct State {
    pub(super) status: Status,
    pub(super) is_closing: bool,
    pub(super) turns: TurnQueue,

    pub(super) base: Arc<Base>,
    pub(super) list: TableList,
    /// The version that readers load. Only this version's visible position still advances.
    pub(super) version: Arc<Version>,
    /// The generation that takes commits. There is none after an opening or a full checkpoint.
    pub(super) active: Option<Generation>,
    /// The generation that a checkpoint is to merge.
    pub(super) frozen: Option<Generation>,
    /// The load at which the active generation is full.
    pub(super) limit: Load,
    pub(super) credit: Credit,

    pub(super) durable: Lsn,
    pub(super) visible: Lsn,
    /// The end of the last commit that asked for a sync.
    pub(super) awaited: Lsn,
    /// The end of the last submitted commit that is applied.
    pub(super) submitted: Lsn,
    /// Whether a timer will sync the log.
    pub(super) is_sync_scheduled: bool,
    /// Whether the pool has been asked, in vain, for more memory for the commit that has the turn.
    pub(super) was_refused_memory: bool,
    pub(super) host_positions: HostPositions,
    /// The host's position as of the last write to the log.
    pub(super) written_host_position: Option<u64>,
    /// Whether some thread is writing the log, and whether one is syncing it.
    pub(super) is_writing: bool,
    pub(super) is_syncing: bool,

    pub(super) pace: Pace,
    /// Whether a thread will see the frozen generation through.
    pub(super) is_checkpointing: bool,
    /// Whether the upkeep knows that commits are coming, and so need not be told.
    pub(super) is_watched: bool,
    /// Where the last replay found the log to break off.
    pub(super) dropped_tail: Option<Damage>,
}

impl State {
    pub(super) fn new(status: Status, base: Arc<Base>, config: &Config) -> Self {
        let (now, host_position) =
            (Lsn::new(base.root.next_generation(), 0), base.root.host_position());
        Self {
            status,
            is_closing: false,
            turns: TurnQueue::default(),
            version: Arc::new(Version::new(base.clone(), [None, None], now)),
            active: None,
            frozen: None,
            limit: config.generation_limit(base.pages.end(), base.pages.is_mapped()),
            credit: Credit::default(),
            durable: now,
            visible: now,
            awaited: Lsn::default(),
            submitted: Lsn::default(),
            is_sync_scheduled: false,
            was_refused_memory: false,
            host_positions: HostPositions { applied: host_position, durable: host_position },
            written_host_position: host_position,
            is_writing: false,
            is_syncing: false,
            pace: Pace::new(Instant::now()),
            is_checkpointing: false,
            is_watched: false,
            dropped_tail: None,
            list: TableList::new(&base, Vec::new()),
            base,
        }
    }

    #[inline(always)]
    pub(super) fn applied(&self) -> Lsn {
        self.active.as_ref().map_or(self.visible, |active| active.log.end())
    }

    /// The live generations, oldest first.
    pub(super) fn generations(&self) -> impl Iterator<Item = &Generation> {
        [&self.frozen, &self.active].into_iter().flatten()
    }

    /// Requires an active generation.
    #[inline(always)]
    pub(super) fn active_log(&mut self) -> &mut Log {
        &mut self.active.as_mut().expect("only the active log is written").log
    }

    /// Takes note that a root or a synced log has made `position` the host's last, and durable.
    pub(super) fn store_host_position(&mut self, position: Option<u64>) {
        self.host_positions = HostPositions { applied: position, durable: position };
        self.written_host_position = position;
    }
}

/// The state, locked. A panic meanwhile stops all later writes.
pub(super) struct Locked<'a> {
    pub(super) journal: &'a Journal,
    guard: MutexGuard<'a, State>,
    was_panicking: bool,
}

impl Journal {
    #[inline(always)]
    pub(super) fn lock(&self) -> Locked<'_> {
        self.locked_by(self.state.lock())
    }

    #[inline(always)]
    pub(super) fn try_lock(&self) -> Option<Locked<'_>> {
        self.state.try_lock().map(|guard| self.locked_by(guard))
    }

    #[inline(always)]
    fn locked_by<'a>(&'a self, guard: MutexGuard<'a, State>) -> Locked<'a> {
        Locked { journal: self, guard, was_panicking: std::thread::panicking() }
    }

    /// Stops all later writes if it is dropped by a panic.
    pub(crate) fn watch_for_panic(&self) -> impl Sized {
        struct Watch<'a>(&'a Journal, bool);
        impl Drop for Watch<'_> {
            fn drop(&mut self) {
                if std::thread::panicking() && !self.1 {
                    self.0.stop(Error::Panicked);
                }
            }
        }
        Watch(self, std::thread::panicking())
    }
}

impl Locked<'_> {
    #[inline(always)]
    pub(super) fn check_writable(&self) -> Result<()> {
        let path = || self.journal.file.path().to_owned();
        match &self.status {
            Status::Writable => Ok(()),
            Status::ReadOnly => Err(Error::ReadOnly { path: path() }),
            Status::Stopped(cause) => {
                Err(Error::WritesStopped { path: path(), cause: cause.clone() })
            }
            Status::Closed => Err(Error::Closed { path: path() }),
        }
    }

    /// Refuses all later writes, and returns `cause`.
    #[cold]
    pub(super) fn stop(&mut self, cause: Error) -> Error {
        if let Status::Writable = self.status {
            self.set_status(Status::Stopped(Arc::new(cause.clone())));
        }
        cause
    }

    /// Wakes all who wait for something that may now never come.
    pub(super) fn set_status(&mut self, status: Status) {
        self.journal.counters.has_stopped.set(matches!(status, Status::Stopped(_)).into());
        self.journal.counters.refuses_writes.set((!matches!(status, Status::Writable)).into());
        self.status = status;
        let Journal { write_ended, sync_ended, checkpoint_advanced, .. } = self.journal;
        for condition in [write_ended, sync_ended, checkpoint_advanced] {
            condition.notify_all();
        }
    }

    #[inline(always)]
    pub(super) fn show(&mut self, visible: Lsn) {
        debug_assert!(self.visible.max(self.durable) <= visible && visible <= self.applied());
        self.visible = visible;
        match self.list.changes_before(visible) {
            true => self.publish_version(),
            false => self.version.show(visible),
        }
    }

    /// Shows readers the present base and buffers.
    pub(super) fn publish_version(&mut self) {
        debug_assert!(self.durable <= self.visible && self.visible <= self.applied());
        let buffers = [&self.active, &self.frozen]
            .map(|known| known.as_ref().map(|known| known.indexer.buffer().clone()));
        let visible = self.visible;
        self.version = Arc::new(Version::new(self.list.show(visible), buffers, visible));
        self.journal.version.store(self.version.clone());
        let other_bytes = self.version.base_heap_bytes() + self.spare_slot_bytes();
        self.journal.counters.other_heap_bytes.set(other_bytes as u64);
    }

    pub(super) fn wait(&mut self, condition: &Condvar) {
        condition.wait(&mut self.guard);
    }

    /// Says whether the time ran out.
    pub(super) fn wait_for(&mut self, condition: &Condvar, time: Duration) -> bool {
        condition.wait_for(&mut self.guard, time).timed_out()
    }

    pub(super) fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        MutexGuard::unlocked(&mut self.guard, work)
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if std::thread::panicking() && !self.was_panicking {
            self.stop(Error::Panicked);
        }
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.guard
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.guard
    }
}
