//! What a commit does when it meets another. None of this decides what is stored, only when.
//!
//! A short commit takes less time than its cache lines need to move to another core. So a deferred
//! commit leaves a busy writer alone for a moment, and each writer gets a run of commits in turn.
//!
//! A flushed commit spends most of its time in a system call that can carry any number of commits.
//! So its leader waits briefly for those who followed the last write, and they do not go to sleep.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use super::Journal;
use super::state::Locked;
use super::turn::BUSY_TIME;
use crate::config::Durability;
use crate::model::error::Result;
use crate::sync::{Mutex, MutexGuard, spin_until, thread};

/// Moving the journal to another core takes about this long. A writer that commits faster is busy.
const HANDOVER_TIME: Duration = Duration::from_nanos(250);
/// A writer is watched for this many times as long.
const WATCHED_HANDOVERS: u32 = 10;
/// After a writer that was not busy, so many commits that find the lock taken just wait for it.
const UNWATCHED_COLLISIONS: u32 = 32;
/// Waiting longer than this for the lock, or for followers, would cost more than a write of one's own.
const SHORT_WAIT: Duration = Duration::from_micros(3);
/// A follower sleeps once a write has taken this long, which is about what waking it costs.
const LONGEST_SPIN: Duration = Duration::from_micros(20);

/// What writers know of each other without the journal's lock.
#[repr(align(64))]
pub(super) struct Contention {
    /// The writers that give way wait here in order. The first holds it while it sleeps.
    line: Mutex<()>,
    /// Whether a writer has given way since the log was last synced for that reason.
    has_given_way: AtomicBool,
    unwatched_collisions: AtomicU32,
    ended_writes: AtomicU32,
    /// How many wait for the present write, and how many waited for the last.
    followers: AtomicU32,
    last_followers: AtomicU32,
}

impl Contention {
    pub(super) fn new() -> Self {
        Self {
            line: Mutex::new(()),
            has_given_way: false.into(),
            unwatched_collisions: 0.into(),
            ended_writes: 0.into(),
            followers: 0.into(),
            last_followers: 0.into(),
        }
    }

    /// Whether another writer would commit while this one syncs. Each answer of yes is given once.
    pub(super) fn take_waiting_writer(&self) -> bool {
        self.has_given_way.swap(false, Relaxed)
    }
}

impl Journal {
    #[inline(always)]
    pub(super) fn lock_for_commit(&self, durability: Durability, has_turn: bool) -> Locked<'_> {
        self.try_lock().unwrap_or_else(|| self.lock_contended(durability, has_turn))
    }

    #[cold]
    fn lock_contended(&self, durability: Durability, has_turn: bool) -> Locked<'_> {
        if durability == Durability::Deferred && !has_turn && self.has_busy_writer() {
            let first_in_line = self.contention.line.lock();
            if self.has_busy_writer() {
                self.contention.has_given_way.store(true, Relaxed);
                thread::sleep(BUSY_TIME);
            }
            MutexGuard::unlock_fair(first_in_line);
        }
        self.spin_for_lock();
        self.lock()
    }

    /// Watches the count of commits, unless that has lately been done in vain.
    fn has_busy_writer(&self) -> bool {
        let unwatched = &self.contention.unwatched_collisions;
        if let Some(left) = unwatched.load(Relaxed).checked_sub(1) {
            unwatched.store(left, Relaxed);
            return false;
        }
        // The other writer is slow until it has its cache lines back.
        spin_until(SHORT_WAIT / 2, || false);
        let before = self.counters.commits.get();
        spin_until(WATCHED_HANDOVERS * HANDOVER_TIME, || false);
        let is_busy = self.counters.commits.get() - before >= WATCHED_HANDOVERS.into();
        unwatched.store(if is_busy { 0 } else { UNWATCHED_COLLISIONS }, Relaxed);
        is_busy
    }

    /// The mutex itself soon yields the core, and a short commit is over before that returns.
    pub(super) fn spin_for_lock(&self) {
        if self.state.is_locked() {
            spin_until(SHORT_WAIT, || !self.state.is_locked());
        }
    }
}

impl Locked<'_> {
    /// Gives those who followed the last write the time to join the one that the caller is to lead.
    #[inline(always)]
    pub(super) fn gather_followers(&mut self) -> Result<()> {
        let (journal, contention) = (self.journal, &self.journal.contention);
        let expected = contention.last_followers.load(Relaxed);
        if expected > 0 {
            self.is_writing = true;
            self.unlocked(|| {
                spin_until(SHORT_WAIT, || contention.followers.load(Relaxed) >= expected);
                journal.spin_for_lock();
            });
            self.is_writing = false;
            self.check_writable().inspect_err(|_| self.end_write())?;
        }
        Ok(())
    }

    /// Waits until the write under way has ended, or writes have stopped.
    pub(super) fn follow_write(&mut self) {
        let (journal, contention) = (self.journal, &self.journal.contention);
        let seen = contention.ended_writes.load(Relaxed);
        let has_ended = || contention.ended_writes.load(Relaxed) != seen;
        contention.followers.fetch_add(1, Relaxed);
        self.unlocked(|| {
            spin_until(LONGEST_SPIN, has_ended);
            journal.spin_for_lock();
        });
        if !has_ended() {
            // One who sleeps will not be back in time for the next write.
            contention.followers.fetch_sub(1, Relaxed);
            self.wait(&journal.write_ended);
        }
    }

    /// Lets the followers of a write go on.
    #[inline(always)]
    pub(super) fn end_write(&mut self) {
        let Contention { ended_writes, followers, last_followers, .. } = &self.journal.contention;
        self.is_writing = false;
        // All of these change only under the journal's lock.
        last_followers.store(followers.load(Relaxed), Relaxed);
        followers.store(0, Relaxed);
        ended_writes.store(ended_writes.load(Relaxed).wrapping_add(1), Relaxed);
        self.journal.write_ended.notify_all();
    }
}
