//! The commits that were submitted and are not applied yet.
//!
//! Submitting takes only this queue's lock, which is never held across a call to the disk. Every
//! other way to write first waits until the earlier submissions are applied, so calls keep their order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};

use super::{Journal, Writes};
use crate::config::Durability;
use crate::model::error::{Error, Result};
use crate::sync::{Condvar, Mutex, thread};

/// What a submission takes besides its records.
const OVERHEAD_BYTES: usize = 256;

pub(crate) struct Submission {
    pub(crate) writes: Writes,
    pub(crate) durability: Durability,
    pub(crate) outcome: Arc<Promise>,
}

impl Submission {
    fn heap_bytes(writes: &Writes) -> usize {
        writes.as_commit().logged_bytes() + OVERHEAD_BYTES
    }
}

pub(super) struct Submissions {
    /// Whether any is not applied yet. It spares other commits the lock.
    are_pending: AtomicBool,
    queue: Mutex<Queue>,
    /// Signalled when some have been applied.
    applied: Condvar,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Submission>,
    /// Of the waiting ones, and of those that are being applied.
    heap_bytes: usize,
    submitted_count: u64,
    applied_count: u64,
    /// Whether a job will see to the waiting ones, and the thread of its step if one is under way.
    has_job: bool,
    worker: Option<thread::ThreadId>,
}

impl Submissions {
    pub(super) fn new() -> Self {
        let queue = Mutex::new(Queue::default());
        Self { are_pending: false.into(), queue, applied: Condvar::new() }
    }

    #[inline]
    pub(super) fn are_pending(&self) -> bool {
        self.are_pending.load(Relaxed)
    }
}

impl Journal {
    /// Queues a copy of `writes`. Unless a job is seeing to the queue, `start_job` is to start one.
    pub(crate) fn submit(
        &self,
        writes: &Writes,
        durability: Durability,
        start_job: impl FnOnce() -> Result<()>,
    ) -> Result<Arc<Promise>> {
        self.check_caller()?;
        if self.counters.refuses_writes.get() != 0 {
            self.check_writable()?;
        }
        let (outcome, bytes) = (Arc::new(Promise::new()), Submission::heap_bytes(writes));
        let submission =
            Submission { writes: writes.clone(), durability, outcome: outcome.clone() };
        let mut queue = self.submissions.queue.lock();
        if queue.heap_bytes > 0 && queue.heap_bytes + bytes > self.config.submitted_bytes() {
            return Err(Error::QueueFull);
        }
        if !queue.has_job {
            start_job()?;
        }
        queue.waiting.push(submission);
        (queue.has_job, queue.heap_bytes) = (true, queue.heap_bytes + bytes);
        queue.submitted_count += 1;
        self.submissions.are_pending.store(true, Relaxed);
        Ok(outcome)
    }

    /// Passes the waiting submissions to `apply`, oldest first, and returns how many there were.
    pub(crate) fn apply_submissions(&self, apply: impl FnMut(Submission)) -> usize {
        let Submissions { are_pending, queue, applied } = &self.submissions;
        let taken = {
            let mut queue = queue.lock();
            queue.worker = Some(thread::current().id());
            std::mem::take(&mut queue.waiting)
        };
        let count = taken.len();
        let bytes: usize = taken.iter().map(|taken| Submission::heap_bytes(&taken.writes)).sum();
        taken.into_iter().for_each(apply);
        let mut queue = queue.lock();
        queue.heap_bytes -= bytes;
        queue.applied_count += count as u64;
        are_pending.store(queue.applied_count < queue.submitted_count, Relaxed);
        applied.notify_all();
        count
    }

    /// Ends a step of the job, and says whether it has more to do.
    pub(crate) fn has_more_submissions(&self) -> bool {
        let mut queue = self.submissions.queue.lock();
        (queue.has_job, queue.worker) = (!queue.waiting.is_empty(), None);
        queue.has_job
    }

    /// Waits until all that has been submitted so far is applied.
    #[inline(always)]
    pub(crate) fn follow_submissions(&self) -> Result<()> {
        if self.submissions.are_pending() { self.wait_for_submissions() } else { Ok(()) }
    }

    #[cold]
    fn wait_for_submissions(&self) -> Result<()> {
        self.check_caller()?;
        self.check_no_turn_is_held()?;
        let mut queue = self.submissions.queue.lock();
        let submitted_count = queue.submitted_count;
        // A waker may run its task at once, on the thread that the others are waiting for.
        while queue.applied_count < submitted_count && queue.worker != Some(thread::current().id())
        {
            self.submissions.applied.wait(&mut queue);
        }
        Ok(())
    }

    /// Waits for the outcome of a submission, unless this thread is what that is waiting for.
    pub(crate) fn wait_for(&self, outcome: &Promise) -> Result<()> {
        self.check_caller()?;
        if outcome.state.lock().result.is_none() {
            self.check_no_turn_is_held()?;
            if self.submissions.queue.lock().worker == Some(thread::current().id()) {
                return Err(Error::InCallback);
            }
        }
        outcome.wait()
    }
}

/// The outcome of a submission, once it has one.
pub(crate) struct Promise {
    state: Mutex<PromiseState>,
    kept: Condvar,
}

#[derive(Default)]
struct PromiseState {
    result: Option<Result<()>>,
    waker: Option<Waker>,
}

impl Promise {
    fn new() -> Self {
        Self { state: Mutex::new(PromiseState::default()), kept: Condvar::new() }
    }

    /// Returns the waker, which is the user's code, to be called once no lock is held.
    pub(crate) fn keep(&self, result: Result<()>) -> Option<Waker> {
        let mut state = self.state.lock();
        state.result = Some(result);
        self.kept.notify_one();
        state.waker.take()
    }

    pub(crate) fn poll(&self, waker: &Waker) -> Poll<Result<()>> {
        let waker = waker.clone();
        let mut state = self.state.lock();
        let Some(result) = state.result.clone() else {
            let earlier = state.waker.replace(waker);
            drop((state, earlier));
            return Poll::Pending;
        };
        Poll::Ready(result)
    }

    fn wait(&self) -> Result<()> {
        let mut state = self.state.lock();
        loop {
            match state.result.take() {
                Some(result) => return result,
                None => self.kept.wait(&mut state),
            }
        }
    }
}
