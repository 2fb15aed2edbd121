//! Building pages on several threads, with the same bytes as on one.
//!
//! A leaf's bytes and checksum do not depend on its page number. So each thread works on a job with
//! a *stand-in* for the writer, which keeps the job's leaves in memory. The one real writer goes from
//! job to job in their order. A job waits for it only when it needs a page number: as a rule at its
//! end, for its branch. Pages are thus numbered as if the jobs had run one after another.

use std::sync::Arc;

use super::{BlockRef, PageNo, PageWriter, ValueRef};
use crate::model::error::{Error, Result};
use crate::model::limits::PAGE_BYTES;
use crate::sync::{Condvar, Mutex, thread};

/// The most that a stand-in keeps, which is what the largest bucket of short entries takes.
pub(crate) const MOST_KEPT_PAGES: u64 = 256;
const MOST_KEPT_BYTES: usize = MOST_KEPT_PAGES as usize * PAGE_BYTES;

/// Hands the real writer from one job to the next.
struct Relay {
    state: Mutex<RelayState>,
    passed: Condvar,
}

struct RelayState {
    /// Absent while a job has it.
    writer: Option<PageWriter>,
    /// The number of the job that is to have the writer next. There is none once the work has ended.
    next_job: Option<usize>,
}

/// What a writer knows of the job that it serves.
#[derive(Default)]
pub(super) struct Job {
    /// The relay and the job's number, for as long as the writer is a stand-in.
    awaits: Option<(Arc<Relay>, usize)>,
    /// The kept leaves in whole pages, and pointers to them that lack a page number.
    bytes: Vec<u8>,
    leaves: Vec<BlockRef>,
    /// Where the kept leaves have been written.
    placed: Vec<PageNo>,
    freed: Vec<ValueRef>,
}

impl PageWriter {
    /// Writes a leaf, which is two parts joined. A stand-in returns a pointer without a page number, which the caller is to
    /// complete from [`Self::place_leaves`].
    pub(crate) fn write_leaf(&mut self, leaf: [&[u8]; 2]) -> Result<BlockRef> {
        let len = leaf[0].len() + leaf[1].len();
        let (most_bytes, job) = (self.out.write_bytes().min(MOST_KEPT_BYTES), &mut self.job);
        let (start, end) = (job.bytes.len(), job.bytes.len() + len.next_multiple_of(PAGE_BYTES));
        if job.awaits.is_none() || end > most_bytes {
            return self.write_parts(leaf);
        }
        job.bytes.reserve_exact(end.next_power_of_two() - start);
        leaf.iter().for_each(|part| job.bytes.extend_from_slice(part));
        job.bytes.resize(end, 0);
        let block = BlockRef::new(PageNo::UNPLACED, len, crc32fast::hash(&job.bytes[start..]));
        Ok(*job.leaves.push_mut(block))
    }

    /// The pages of the leaves that lacked a number, in the order that they were given.
    pub(crate) fn place_leaves(&mut self) -> Result<Vec<PageNo>> {
        self.take_over().map(|()| std::mem::take(&mut self.job.placed))
    }

    /// Frees a block or a long value.
    pub(crate) fn free(&mut self, stored: impl Into<ValueRef>) {
        let stored = stored.into();
        match (&self.job.awaits, stored.block()) {
            (Some(_), _) => self.job.freed.push(stored),
            (None, Some(block)) => self.space.free(block.pages()),
            (None, None) => self.space.free_cells(stored.bytes()),
        }
    }

    /// Has a stand-in wait for the real writer, become it, and catch up with what it has kept.
    pub(crate) fn take_over(&mut self) -> Result<()> {
        let Some((relay, number)) = &self.job.awaits else { return Ok(()) };
        // Nobody is told of this error: a job that comes after the end counts for nothing.
        let real = relay.wait_for_writer(*number).ok_or(Error::Cancelled)?;
        let mut job = Job { awaits: None, ..std::mem::replace(self, real).job };
        job.freed.drain(..).for_each(|block| self.free(block));
        let mut bytes = &job.bytes[..];
        for leaf in job.leaves.drain(..) {
            let pages = bytes.split_off(..leaf.page_count() as usize * PAGE_BYTES);
            job.placed.push(self.write_pages(pages.expect("each leaf was kept"))?);
        }
        job.bytes.clear();
        self.job = job;
        Ok(())
    }

    /// Runs `work` on each of the `jobs`, on up to `thread_count` threads, until they end or this
    /// writer has written `pause_at_pages`. Returns the results in order, of one job at least.
    pub(crate) fn run_jobs<J, T: Send>(
        &mut self,
        jobs: impl Iterator<Item = J> + Send,
        (thread_count, pause_at_pages): (usize, u64),
        work: impl Fn(&mut Self, J) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let model = self.stand_in();
        let writer = Some(std::mem::replace(self, model.stand_in()));
        let state = Mutex::new(RelayState { writer, next_job: Some(0) });
        let relay = Arc::new(Relay { state, passed: Condvar::new() });
        let (jobs, results) = (Mutex::new(jobs.enumerate()), Mutex::new(Vec::new()));
        let run_thread = || {
            let mut runner =
                Runner { relay: &relay, writer: model.stand_in(), has_ended_well: false };
            let next_job = || jobs.lock().next();
            while let Some((number, job)) = next_job()
                && let Some(result) = runner.run(number, |writer| work(writer, job))
            {
                let goes_on = result.is_ok() && runner.writer.written_pages() < pause_at_pages;
                results.lock().push(result);
                let mut real = std::mem::replace(&mut runner.writer, model.stand_in());
                runner.writer.job = std::mem::take(&mut real.job);
                relay.pass(real, goes_on.then_some(number + 1));
            }
            runner.has_ended_well = true;
        };
        if thread_count == 1 {
            run_thread();
        } else {
            thread::scope(|scope| {
                // The jobs get done however few of the threads start.
                (1..thread_count).for_each(|_| {
                    drop(crate::sync::spawn_in(scope, "hashindex-merge", run_thread))
                });
                run_thread();
            });
        }
        *self = relay.state.lock().writer.take().expect("the last job has handed the writer back");
        std::mem::take(&mut *results.lock()).into_iter().collect()
    }
}

impl Relay {
    /// Returns `None` if the work ends before the job's turn.
    fn wait_for_writer(&self, job: usize) -> Option<PageWriter> {
        let mut state = self.state.lock();
        while state.next_job? != job {
            self.passed.wait(&mut state);
        }
        state.writer.take()
    }

    /// Hands the writer on to `next_job`, or ends the work.
    fn pass(&self, writer: PageWriter, next_job: Option<usize>) {
        let mut state = self.state.lock();
        *state = RelayState { writer: Some(writer), next_job: state.next_job.and(next_job) };
        self.passed.notify_all();
    }
}

/// One thread's writer. If the thread panics, the others stop waiting for it.
struct Runner<'a> {
    relay: &'a Arc<Relay>,
    writer: PageWriter,
    has_ended_well: bool,
}

impl Runner<'_> {
    /// Runs a job, and ends with the real writer. With `None`, the work had ended before this job.
    fn run<T>(
        &mut self,
        number: usize,
        work: impl FnOnce(&mut PageWriter) -> Result<T>,
    ) -> Option<Result<T>> {
        self.relay.state.lock().next_job?;
        self.writer.job.awaits = Some((self.relay.clone(), number));
        let result = work(&mut self.writer);
        // Even a failure waits its turn, as an earlier job may yet end the work.
        let caught_up = self.writer.take_over();
        self.writer.job.awaits.is_none().then(|| result.and_then(|done| caught_up.map(|()| done)))
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        if !self.has_ended_well {
            self.relay.state.lock().next_job = None;
            self.relay.passed.notify_all();
        }
    }
}
