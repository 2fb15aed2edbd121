//! Writing from a second thread, so that the first can fill the next buffer meanwhile.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::aligned::AlignedBytes;
use super::caching::Route;
use super::{File, Process};
use crate::model::error::{Error, Result};

const SHORTEST_WRITE_BYTES: usize = 512 << 10;

/// Bytes, and where in a file they go.
pub(super) struct Write {
    pub(super) bytes: AlignedBytes,
    pub(super) offset: u64,
    pub(super) route: Route,
    /// What to send on its way to the disk afterwards.
    pub(super) writeback: Option<Range<u64>>,
}

/// A write that has been made.
pub(super) struct Written {
    /// Its buffer, emptied.
    pub(super) bytes: AlignedBytes,
    pub(super) route: Route,
    pub(super) time: Duration,
}

impl Write {
    pub(super) fn apply(self, file: &File) -> Result<Written> {
        let (Self { mut bytes, offset, route, writeback }, start) = (self, Instant::now());
        match route {
            Route::Cached => file.write(&bytes, offset)?,
            Route::Uncached => file.write_uncached(&bytes, offset)?,
        }
        let time = start.elapsed();
        writeback.into_iter().for_each(|range| file.start_writeback(range));
        bytes.reset(0);
        Ok(Written { bytes, route, time })
    }
}

/// Has at most one write under way, and none once it is dropped.
pub(super) struct WriteBehind {
    /// The lock is never taken. It lets the owner be shared among threads.
    thread: Mutex<Option<WritingThread>>,
}

struct WritingThread {
    writes: SyncSender<Write>,
    outcomes: Receiver<Result<Written>>,
    is_busy: bool,
    handle: JoinHandle<()>,
    process: Process,
}

impl WriteBehind {
    /// Returns `None` if waking a thread would cost about as much as such a write.
    pub(super) fn for_writes_of(bytes: usize) -> Option<Self> {
        (bytes >= SHORTEST_WRITE_BYTES).then(|| Self { thread: Mutex::new(None) })
    }

    /// Starts a write. Requires the same file each time, and that the last write was waited for.
    pub(super) fn start(&mut self, file: &Arc<File>, write: Write) -> Result<()> {
        let thread = self.thread.get_mut();
        *thread = thread.take().or_else(|| WritingThread::spawn(file));
        let Some(thread) = thread else { return write.apply(file).map(drop) };
        debug_assert!(!thread.is_busy);
        thread.is_busy = true;
        thread.writes.send(write).map_err(|_| Error::Panicked)
    }

    /// Waits for the write that is under way, if one is.
    pub(super) fn wait(&mut self) -> Result<Option<Written>> {
        let thread = self.thread.get_mut();
        // A child of `fork` has no such thread, and would wait for it for ever.
        std::mem::forget(thread.take_if(|thread| !thread.process.is_current()));
        let Some(thread) = thread.as_mut().filter(|thread| thread.is_busy) else { return Ok(None) };
        thread.is_busy = false;
        thread.outcomes.recv().map_err(|_| Error::Panicked)?.map(Some)
    }

    /// Waits for the last write, and ends the thread.
    pub(super) fn finish(&mut self) -> Result<()> {
        let outcome = self.wait().map(drop);
        let Some(thread) = self.thread.get_mut().take() else { return outcome };
        drop(thread.writes);
        thread.handle.join().map_err(|_| Error::Panicked).and(outcome)
    }
}

impl Drop for WriteBehind {
    fn drop(&mut self) {
        // Only work that has failed already leaves a write unfinished.
        let _ = self.finish();
    }
}

impl WritingThread {
    /// Returns `None` if the system has no thread to spare.
    fn spawn(file: &Arc<File>) -> Option<Self> {
        let ((writes, requests), (replies, outcomes)) = (sync_channel(1), sync_channel(1));
        // The thread's share in the file must not keep it open, nor its lock held.
        let shared = Arc::downgrade(file);
        let work = move || {
            for write in requests {
                let outcome = shared.upgrade().map(|file| Write::apply(write, &file));
                let _ = replies.send(outcome.unwrap_or(Err(Error::Cancelled)));
            }
        };
        let handle = thread::Builder::new().name("hashindex-write".into()).spawn(work).ok()?;
        Some(Self { writes, outcomes, is_busy: false, handle, process: Process::current() })
    }
}
