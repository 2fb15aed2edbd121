//! Counters for monitoring.

use std::time::Duration;

use crate::HashIndex;

/// What one opening of an index has done so far, and what it holds now.
///
/// The fields are read one after another, so they need not be of one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// The commits that changed something. One counts once it is applied, before any sync.
    pub commits: u64,
    /// The syncs of the index, its logs and its directory.
    pub syncs: u64,
    /// The bytes written to the index and the files beside it.
    pub bytes_written: u64,
    /// The logs that have been merged into the pages.
    pub checkpoints: u64,
    /// How long commits have been held back for a checkpoint to make room.
    pub time_stalled: Duration,
    /// The heap in use, like [`Stats::memory_bytes`](crate::Stats::memory_bytes). The parts that
    /// only a lock could tell are as of the last write that made room, or the last root.
    pub memory_bytes: usize,
    /// The bytes of log that are not merged yet.
    pub log_bytes: u64,
    /// Whether writes fail with [`WritesStopped`](crate::Error::WritesStopped).
    pub has_stopped_writes: bool,
}

impl HashIndex {
    /// Counters for monitoring. Unlike [`stats`](Self::stats), this never waits and reads no page.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let index = hashindex::HashIndex::open_or_create(folder.path().join("test.idx"))?;
    /// index.insert("ada", "1815")?;
    /// let metrics = index.metrics();
    /// assert!(metrics.commits == 1 && metrics.syncs > 0 && !metrics.has_stopped_writes);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn metrics(&self) -> Metrics {
        let (io, journal) = (self.engine().files.counters(), self.engine().journal());
        let (counters, version) = (journal.counters(), journal.version());
        let buffer_bytes: usize = version.buffers.iter().flatten().map(|b| b.heap_bytes()).sum();
        Metrics {
            commits: counters.commits.get(),
            syncs: io.syncs.get(),
            bytes_written: io.written_bytes.get(),
            checkpoints: counters.checkpoints.get(),
            time_stalled: Duration::from_nanos(counters.stalled_nanos.get()),
            memory_bytes: buffer_bytes + counters.other_heap_bytes.get() as usize,
            log_bytes: version.log_bytes(),
            has_stopped_writes: counters.has_stopped.get() != 0,
        }
    }
}
