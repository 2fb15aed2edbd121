//! The choices that an index is opened with, and how its memory budget is shared out.

use std::io;
use std::sync::Arc;

use crate::buffer::Load;
use crate::error::{Error, Result};
use crate::limits::{DEFAULT_MEMORY_BYTES, Geometry, MAX_LOG_BYTES};
use crate::pager::{PageNo, Pages};
use crate::storage::{File, FileSystem, Storage};

/// The most that one buffered change takes, in the active and in the frozen buffer: slots, filter
/// and links (21 bytes), and an item in the sort for a scan or the checkpoint (16).
const BYTES_PER_BUFFER_ENTRY: usize = 2 * (21 + 16);

/// How far a commit has come when its call returns.
///
/// Whatever the mix, a crash leaves a prefix of the commits, each whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// On the disk: it survives a power cut. Concurrent commits share a sync.
    #[default]
    Synced,
    /// Handed to the operating system: it survives the end of the process.
    Flushed,
    /// In memory, until a later commit or `sync` writes it, or up to a megabyte waits.
    Deferred,
}

/// How pages are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReadMode {
    /// Through a read-only map, with no copy. A lookup checks a page the first time it meets
    /// it, and a read that the disk fails is `SIGBUS`. Where there are no maps: `Positioned`.
    #[default]
    Mapped,
    /// With read calls, into a cache of half the memory budget. Every page that comes from the
    /// file is checked, and a failed read is an error.
    Positioned,
}

/// Who moves the log's changes into the pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checkpoints {
    /// A thread that lives as long as there is such work.
    #[default]
    Background,
    /// The host, through [`checkpoint_step`](crate::HashIndex::checkpoint_step). A commit that
    /// finds the host behind does steps itself.
    Manual,
}

pub(crate) type SyncHostLog = Arc<dyn Fn(u64) -> io::Result<()> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) durability: Durability,
    pub(crate) memory_bytes: usize,
    pub(crate) read_mode: ReadMode,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) keep_log: bool,
    pub(crate) sync_host_log: Option<SyncHostLog>,
    /// For a new file. Random if absent.
    pub(crate) hash_secret: Option<u128>,
    pub(crate) geometry: Geometry,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            storage: Arc::new(FileSystem),
            durability: Durability::default(),
            memory_bytes: DEFAULT_MEMORY_BYTES,
            read_mode: ReadMode::default(),
            checkpoints: Checkpoints::default(),
            keep_log: false,
            sync_host_log: None,
            hash_secret: None,
            geometry: Geometry::default(),
        }
    }
}

impl Config {
    pub(super) fn open_pages(&self, file: Arc<File>, end: PageNo) -> Result<Pages> {
        let map = (self.read_mode == ReadMode::Mapped).then_some(self.geometry.min_map_bytes);
        Pages::open(file, end, map, self.memory_bytes / 2)
    }

    /// Lets the host sync its log up to `position`, before anything that rests on that is stored.
    pub(super) fn sync_host_log(&self, position: Option<u64>) -> Result<()> {
        match self.sync_host_log.as_ref().zip(position) {
            Some((sync, position)) => {
                sync(position).map_err(|cause| Error::HostLog { cause: cause.into() })
            }
            None => Ok(()),
        }
    }

    #[inline]
    pub(super) fn tail_bytes(&self) -> usize {
        self.geometry.log_tail_bytes.min(self.memory_bytes / 32)
    }

    /// How much a generation may take before it is frozen. A log of a quarter of the index
    /// keeps the cost of a checkpoint at five times the log, until the budget or the cap binds.
    pub(super) fn generation_limit(&self, pages: &Pages) -> Load {
        let quarter = usize::try_from(pages.end().offset() / 4).unwrap_or(usize::MAX);
        let log_bytes = quarter.max(self.geometry.min_log_bytes).min(MAX_LOG_BYTES);
        // For the logs' tails, the staging of writes, and the directory.
        let usable = self.memory_bytes - (self.memory_bytes / 4).min(12 << 20);
        let (log_bytes, buffer_bytes) = match pages.is_mapped() {
            true => (log_bytes, usable),
            // Half is cache. Two logs are in memory, and one is there twice while it grows.
            false => (log_bytes.min(self.memory_bytes / 32), usable - self.memory_bytes / 8 * 5),
        };
        Load { log_bytes, entries: buffer_bytes / BYTES_PER_BUFFER_ENTRY }
    }
}
