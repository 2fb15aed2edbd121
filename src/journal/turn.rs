//! The turn: the sole right to apply commits, and the queue for it.
//!
//! Writers that wait get the turn in the order in which they came. A thread takes some
//! microseconds to wake, and a running writer may have the turn meanwhile. Otherwise two busy
//! writers would sleep once for each commit. If that writer proves busy, the first waiter leaves it
//! alone for a moment. After that, a waiter that finds the turn taken is owed the next.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use super::Journal;
use super::state::{Locked, State};
use crate::model::error::{Error, Result};
use crate::read::Version;
use crate::sync::{Condvar, thread};

/// A writer that has taken the turn this often while a waiter woke is busy.
const BUSY_PASSES: u32 = 3;
/// How long a busy writer is left alone. Handing over more often would cost more than it commits.
pub(super) const BUSY_TIME: Duration = Duration::from_micros(200);

/// Who has the turn, and who waits for it.
#[derive(Default)]
pub(super) struct TurnQueue {
    holder: Option<thread::ThreadId>,
    /// Whether the holder is a user's transaction, which may be forgotten and so never end.
    is_with_transaction: bool,
    /// What wakes each waiter, in their order.
    waiters: VecDeque<Arc<Condvar>>,
    /// Whether the turn is kept for the first waiter.
    is_owed: bool,
    /// How often the first waiter has been passed.
    pass_count: u32,
}

impl TurnQueue {
    /// Whether a writer that has just come may go ahead.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.holder.is_none() && !self.is_owed
    }

    fn release(&mut self) {
        (self.holder, self.is_with_transaction) = (None, false);
        if let Some(first) = self.waiters.front() {
            first.notify_one();
        }
    }
}

/// The sole right to apply commits. It stays on its thread, which is how a deadlock is known.
///
/// Dropping it takes the journal's lock.
pub(crate) struct Turn<'a> {
    journal: &'a Journal,
    on_one_thread: PhantomData<*const ()>,
}

impl Turn<'_> {
    pub(super) fn end(self, state: &mut State) {
        state.turns.release();
        std::mem::forget(self);
    }

    /// Ends a turn that wrote nothing. What it read must be visible before its holder acts on that.
    pub(crate) fn abandon(self) -> Result<()> {
        let journal = self.journal;
        journal.file.process().check(journal.file.path())?;
        let mut state = journal.lock();
        self.end(&mut state);
        let end = state.applied();
        state.wait_until_visible(end)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if !self.journal.is_inherited() {
            self.journal.lock().turns.release();
        }
    }
}

impl<'a> Locked<'a> {
    pub(super) fn wait_for_turn(&mut self) -> Result<Turn<'a>> {
        let this_thread = thread::current().id();
        if self.turns.holder == Some(this_thread) {
            return Err(Error::TransactionOpen);
        }
        if self.turns.is_open() {
            self.turns.pass_count += u32::from(!self.turns.waiters.is_empty());
        } else {
            self.queue_for_turn();
        }
        self.turns.holder = Some(this_thread);
        Ok(Turn { journal: self.journal, on_one_thread: PhantomData })
    }

    fn queue_for_turn(&mut self) {
        let wake = Arc::new(Condvar::new());
        self.turns.waiters.push_back(wake.clone());
        self.wait(&wake);
        while !self.turns.waiters.front().is_some_and(|first| Arc::ptr_eq(first, &wake)) {
            self.wait(&wake);
        }
        if self.turns.pass_count >= BUSY_PASSES {
            self.unlocked(|| thread::sleep(BUSY_TIME));
        }
        while self.turns.holder.is_some() {
            self.turns.is_owed = true;
            self.wait(&wake);
        }
        self.turns.waiters.pop_front();
        (self.turns.is_owed, self.turns.pass_count) = (false, 0);
    }
}

impl Journal {
    /// Waits for the turn, whether or not the index takes writes.
    pub(crate) fn wait_for_turn(&self) -> Result<Turn<'_>> {
        self.check_caller()?;
        self.follow_submissions()?;
        self.lock().wait_for_turn()
    }

    /// Waits for the turn to write.
    pub(crate) fn take_turn(&self) -> Result<Turn<'_>> {
        let turn = self.wait_for_turn()?;
        self.check_writable().map(|()| turn)
    }

    /// As [`Self::take_turn`], but gives `None` where that would wait.
    pub(crate) fn try_take_turn(&self) -> Result<Option<Turn<'_>>> {
        self.lock_if_turn_is_free()?.map(|mut state| state.wait_for_turn()).transpose()
    }

    /// Waits for the turn to write, and returns it with a version that holds all that is applied.
    pub(crate) fn begin_transaction(&self) -> Result<(Turn<'_>, Arc<Version>)> {
        self.check_caller()?;
        self.follow_submissions()?;
        self.begin_locked(self.lock())
    }

    /// As [`Self::begin_transaction`], but gives `None` where that would wait.
    pub(crate) fn try_begin_transaction(&self) -> Result<Option<(Turn<'_>, Arc<Version>)>> {
        self.lock_if_turn_is_free()?.map(|state| self.begin_locked(state)).transpose()
    }

    fn lock_if_turn_is_free(&self) -> Result<Option<Locked<'_>>> {
        self.check_caller()?;
        let state = self.lock();
        state.check_writable()?;
        Ok((state.turns.is_open() && !self.submissions.are_pending()).then_some(state))
    }

    fn begin_locked<'a>(&self, mut state: Locked<'a>) -> Result<(Turn<'a>, Arc<Version>)> {
        let turn = state.wait_for_turn()?;
        state.turns.is_with_transaction = true;
        let version = state.check_writable().map(|()| state.applied_version());
        drop(state);
        Ok((turn, version?))
    }

    /// Fails if this thread holds the turn, and so must not wait for another commit.
    pub(super) fn check_no_turn_is_held(&self) -> Result<()> {
        let is_held = self.lock().turns.holder == Some(thread::current().id());
        if is_held { Err(Error::TransactionOpen) } else { Ok(()) }
    }

    /// Takes the turn from a transaction that has it. Requires that no transaction is in use.
    pub(crate) fn free_forgotten_turn(&self) {
        let turns = &mut self.lock().turns;
        if turns.is_with_transaction {
            turns.release();
        }
    }
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use std::sync::Mutex;
    use std::thread;

    use super::TurnQueue;
    use crate::storage::sim::SimDisk;
    use crate::{Durability, HashIndex};

    fn open() -> HashIndex {
        let options =
            HashIndex::options().storage(SimDisk::new(0)).durability(Durability::Deferred);
        options.open_or_create("/index").unwrap()
    }

    fn wait_until(index: &HashIndex, holds: impl Fn(&TurnQueue) -> bool) {
        while !holds(&index.engine().journal().lock().turns) {
            thread::yield_now();
        }
    }

    #[test]
    fn waiters_get_the_turn_in_the_order_that_they_came_in() {
        let (index, order) = (&open(), &Mutex::new(Vec::new()));
        thread::scope(|scope| {
            let _first = index.transaction().unwrap();
            for number in 1..=8 {
                scope.spawn(move || {
                    let _transaction = index.transaction().unwrap();
                    order.lock().unwrap().push(number);
                });
                wait_until(index, |turns| turns.waiters.len() == number);
            }
        });
        assert_eq!(*order.lock().unwrap(), Vec::from_iter(1..=8));
    }

    #[test]
    fn only_a_transaction_is_taken_to_have_forgotten_the_turn() {
        let index = open();
        let journal = index.engine().journal();
        let turn = journal.take_turn().unwrap();
        journal.free_forgotten_turn();
        assert!(!journal.lock().turns.is_open());
        drop(turn);
        std::mem::forget(index.transaction().unwrap());
        journal.free_forgotten_turn();
        assert!(journal.lock().turns.is_open());
    }

    #[test]
    fn a_waiter_that_has_woken_in_vain_is_not_passed_again() {
        let index = &open();
        thread::scope(|scope| {
            let first = index.transaction().unwrap();
            scope.spawn(|| index.insert("waiter", "").unwrap());
            wait_until(index, |turns| !turns.waiters.is_empty());
            drop(first);
            let second = index.transaction().unwrap();
            wait_until(index, |turns| turns.is_owed || turns.waiters.is_empty());
            drop(second);
            assert!(index.transaction().unwrap().contains_key("waiter").unwrap());
        });
    }
}
