//! Waiting without the interpreter's lock, in such a way that Ctrl-C ends the wait.

use std::panic::resume_unwind;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::error::OrRaise;

/// How long a wait goes without a look at the signals.
pub const PATIENCE: Duration = Duration::from_millis(50);

/// Repeats `attempt`, which waits for at most [`PATIENCE`], until it succeeds or a signal's
/// handler raises.
pub fn retry<T: Send>(
    py: Python<'_>,
    mut attempt: impl FnMut() -> Option<T> + Send,
) -> PyResult<T> {
    loop {
        match py.detach(&mut attempt) {
            Some(outcome) => return Ok(outcome),
            None => py.check_signals()?,
        }
    }
}

/// Work on a thread of its own, which goes on if the wait for it is interrupted.
pub struct Task<T> {
    thread: thread::JoinHandle<hashindex::Result<T>>,
    /// Disconnects when the thread ends.
    ended: Mutex<std::sync::mpsc::Receiver<()>>,
}

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl FnOnce() -> hashindex::Result<T> + Send + 'static) -> PyResult<Self> {
        let (alive, ended) = channel();
        let thread = thread::Builder::new().name("hashindex".into()).spawn(move || {
            let _alive = alive;
            work()
        })?;
        Ok(Self { thread, ended: Mutex::new(ended) })
    }

    pub fn wait(&self, py: Python<'_>) -> PyResult<()> {
        let has_ended =
            || self.ended.lock().recv_timeout(PATIENCE) != Err(RecvTimeoutError::Timeout);
        retry(py, || has_ended().then_some(()))
    }

    /// The outcome, once [`Self::wait`] has succeeded.
    pub fn outcome(self) -> PyResult<T> {
        self.thread.join().unwrap_or_else(|panic| resume_unwind(panic)).or_raise()
    }
}

/// Runs `work` as a [`Task`]. The index is crash-safe, so the process may exit in the middle of it.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> hashindex::Result<T> + Send + 'static,
) -> PyResult<T> {
    let task = Task::start(work)?;
    task.wait(py)?;
    task.outcome()
}
