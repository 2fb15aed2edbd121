//! Background threads that live only while they have work, and that several indexes may share.
//!
//! A job runs a step at a time, and goes to the back of the queue after each. So a few threads
//! serve any number of indexes in turn. Each kind of job has threads of its own, because a job of
//! one kind may wait for a job of another.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::sync::{Condvar, Mutex, MutexGuard, core_count, thread};

/// A thread waits this long for another job before it ends. Under shuttle that time would never pass.
const LINGER: Duration = Duration::from_millis(if cfg!(hashindex_shuttle) { 0 } else { 20 });
/// The threads that wait for the disk more than they compute.
const MOST_SYNCING_THREADS: usize = 16;

/// The background threads of one index, or of all in a pool.
pub(crate) struct Workers {
    pub(crate) checkpoint: Arc<Queue>,
    pub(crate) upkeep: Arc<Queue>,
    pub(crate) submit: Arc<Queue>,
    pub(crate) sync: Arc<Queue>,
}

impl Workers {
    pub(crate) fn for_one_index() -> Arc<Self> {
        Self::new(1, 1)
    }

    pub(super) fn for_pool() -> Arc<Self> {
        Self::new(core_count().max(2), MOST_SYNCING_THREADS)
    }

    fn new(computing_count: usize, syncing_count: usize) -> Arc<Self> {
        Arc::new(Self {
            checkpoint: Queue::new("hashindex-checkpoint", computing_count),
            upkeep: Queue::new("hashindex-upkeep", computing_count),
            submit: Queue::new("hashindex-submit", syncing_count),
            sync: Queue::new("hashindex-sync", syncing_count),
        })
    }
}

/// Tells the jobs of one index from all others. No two of them run at once in one queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Owner(pub(crate) usize);

/// Does some work, and says after what pause it is to be called again, if at all.
type Step = Box<dyn FnMut() -> Option<Duration> + Send>;

struct Job {
    owner: Owner,
    /// Absent for a job that may run at once.
    due: Option<Instant>,
    step: Step,
}

/// The jobs of one kind, and their threads.
pub(crate) struct Queue {
    name: &'static str,
    most_threads: usize,
    state: Mutex<State>,
    job_came: Condvar,
    step_ended: Condvar,
}

struct Running {
    owner: Owner,
    thread: thread::ThreadId,
    is_cancelled: bool,
}

#[derive(Default)]
struct State {
    waiting: Vec<Job>,
    running: Vec<Running>,
    thread_count: usize,
}

impl Queue {
    fn new(name: &'static str, most_threads: usize) -> Arc<Self> {
        let (job_came, step_ended) = (Condvar::new(), Condvar::new());
        Arc::new(Self {
            name,
            most_threads,
            state: Mutex::new(State::default()),
            job_came,
            step_ended,
        })
    }

    /// Has a thread call `step` after `pause`, and again for as long as it returns a pause.
    pub(crate) fn start(
        self: &Arc<Self>,
        owner: Owner,
        pause: Duration,
        step: impl FnMut() -> Option<Duration> + Send + 'static,
    ) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.thread_count < self.most_threads.min(state.running.len() + state.waiting.len() + 1)
        {
            let queue = self.clone();
            match thread::Builder::new().name(self.name.into()).spawn(move || queue.work()) {
                Ok(_) => state.thread_count += 1,
                Err(error) if state.thread_count == 0 => return Err(error),
                Err(_) => {}
            }
        }
        state.waiting.push(Job { owner, due: due_after(pause), step: Box::new(step) });
        self.job_came.notify_one();
        Ok(())
    }

    /// Drops the jobs of `owner`, once a step that is under way has ended.
    pub(crate) fn cancel(&self, owner: Owner) {
        let mut state = self.state.lock();
        state.waiting.retain(|job| job.owner != owner);
        state.running.iter_mut().for_each(|step| step.is_cancelled |= step.owner == owner);
        drop(state);
        self.finish(owner);
    }

    /// Waits until `owner` has no job left, unless the caller is a step of this queue.
    pub(crate) fn finish(&self, owner: Owner) {
        let (mut state, this_thread) = (self.state.lock(), thread::current().id());
        while state.running.iter().all(|step| step.thread != this_thread)
            && (state.running.iter().any(|step| step.owner == owner)
                || state.waiting.iter().any(|job| job.owner == owner))
        {
            self.step_ended.wait(&mut state);
        }
        // The threads that have nothing left to do end now.
        self.job_came.notify_all();
    }

    fn work(&self) {
        let (mut state, this_thread) = (self.state.lock(), thread::current().id());
        let mut may_linger = !LINGER.is_zero();
        loop {
            let Some(index) = state.next_job() else {
                if !std::mem::take(&mut may_linger) {
                    break;
                }
                self.job_came.wait_for(&mut state, LINGER);
                continue;
            };
            let pause =
                state.waiting[index].due.and_then(|due| due.checked_duration_since(Instant::now()));
            if let Some(pause) = pause {
                self.job_came.wait_for(&mut state, pause);
                may_linger = false;
                continue;
            }
            let job = state.waiting.remove(index);
            state.running.push(Running {
                owner: job.owner,
                thread: this_thread,
                is_cancelled: false,
            });
            let next = MutexGuard::unlocked(&mut state, || job.run());
            let ended = state.running.extract_if(.., |step| step.thread == this_thread).next();
            state.waiting.extend(next.filter(|_| ended.is_some_and(|step| !step.is_cancelled)));
            self.step_ended.notify_all();
            may_linger = !LINGER.is_zero();
        }
        state.thread_count -= 1;
    }
}

impl State {
    /// The job that is due first, of those whose owner has none running.
    fn next_job(&self) -> Option<usize> {
        let is_free = |job: &Job| self.running.iter().all(|step| step.owner != job.owner);
        let free = self.waiting.iter().enumerate().filter(|(_, job)| is_free(job));
        free.min_by_key(|(_, job)| job.due).map(|(index, _)| index)
    }
}

impl Job {
    /// A panic within a write has already stopped the writes, which reports it.
    fn run(mut self) -> Option<Self> {
        let pause = catch_unwind(AssertUnwindSafe(&mut self.step)).ok()??;
        Some(Self { due: due_after(pause), ..self })
    }
}

fn due_after(pause: Duration) -> Option<Instant> {
    (!pause.is_zero()).then(|| Instant::now() + pause)
}
