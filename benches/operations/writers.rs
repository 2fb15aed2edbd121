//! Commits of one change each, from several threads or tasks at once.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use anyhow::{Result, ensure};
use harness::in_parallel;
use hashindex::{Batch, Durability, HashIndex, Ticket};

use crate::fixture::Scratch;
use crate::suite::{Case, Suite, timed};

const TASK_COUNT: u64 = 256;

pub fn run(suite: &mut Suite) {
    for (name, durability, count) in
        [("deferred", Durability::Deferred, 1_000_000), ("flushed", Durability::Flushed, 64_000)]
    {
        let case = Case::new("writers", name, suite.size(count).next_multiple_of(8));
        for (variant, thread_count) in [("1 thread", 1), ("2 threads", 2), ("8 threads", 8)] {
            let write = |index: &HashIndex| on_threads(index, thread_count, case.elements);
            suite.time_part(&case, variant, || time(durability, case.elements, write));
        }
    }
    let count = suite.size(25_600).next_multiple_of(TASK_COUNT);
    let case = Case::new("writers", "256 synced", count);
    let write = |index: &HashIndex| on_threads(index, TASK_COUNT, count);
    suite.time_part(&case, "a thread each", || time(Durability::Synced, count, write));
    let write = |index: &HashIndex| as_tasks(index, count);
    suite.time_part(&case, "a task each", || time(Durability::Synced, count, write));
}

fn time(
    durability: Durability,
    count: u64,
    write: impl Fn(&HashIndex) -> Result<()>,
) -> Result<Duration> {
    let scratch = Scratch::new()?;
    let options = HashIndex::options().durability(durability).keep_log(true);
    let index = options.open_or_create(scratch.path())?;
    // The first commit makes the log, which should not be on the clock.
    index.insert("log", "made")?;
    let time = timed(|| write(&index))?;
    ensure!(index.len()? == count + 1, "a commit was lost");
    Ok(time)
}

fn on_threads(index: &HashIndex, thread_count: u64, count: u64) -> Result<()> {
    let write = |first| {
        let mut keys = (first..count).step_by(thread_count as usize).map(u64::to_be_bytes);
        Ok(keys.try_for_each(|key| index.insert(key, key))?)
    };
    in_parallel(0..thread_count, write).map(drop)
}

/// Puts its task's number into the queue of the tasks that are ready.
struct Task(usize, Sender<usize>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        // The queue is gone if another task has failed.
        let _ = self.1.send(self.0);
    }
}

/// Runs the tasks on this thread. Each awaits one commit before it submits the next.
fn as_tasks(index: &HashIndex, count: u64) -> Result<()> {
    let (sender, ready) = channel();
    let task = |number| (Waker::from(Arc::new(Task(number, sender.clone()))), None::<Ticket>);
    let mut tasks = Vec::from_iter((0..TASK_COUNT as usize).map(task));
    tasks.iter().for_each(|(waker, _)| waker.wake_by_ref());
    let (mut keys, mut ended_count) = ((0..count).map(u64::to_be_bytes), 0);
    while ended_count < TASK_COUNT {
        let (waker, ticket) = &mut tasks[ready.recv()?];
        let mut context = Context::from_waker(waker);
        while let Poll::Ready(stored) = ticket
            .as_mut()
            .map_or(Poll::Ready(Ok(())), |ticket| Pin::new(ticket).poll(&mut context))
        {
            stored?;
            let Some(key) = keys.next() else {
                ended_count += 1;
                break;
            };
            let mut batch = Batch::new();
            batch.insert(key, key);
            *ticket = Some(index.submit(&batch)?);
        }
    }
    Ok(())
}
