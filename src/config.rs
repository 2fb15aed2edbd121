//! The choices that an index is opened with, and how its memory budget is shared out.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::buffer::{BYTES_PER_ENTRY, Load};
use crate::model::error::{Error, Result};
use crate::model::geometry::Geometry;
use crate::model::limits::{DEFAULT_MEMORY_BYTES, MAX_LOG_BYTES, MIN_MEMORY_BYTES, check_memory};
use crate::pager::{CacheBudget, PageNo, PageReader};
use crate::pool::{Lease, MIN_LEASE_BYTES, Pool};
use crate::storage::{File, FileSystem, IndexFiles, Storage};
use crate::sync::core_count;
use crate::wal::{FRAME_BYTES, TailSize};

/// The most of a mapped log that may be unsynced, and so must be in memory.
const MAX_UNSYNCED_BYTES: usize = 4 << 20;
const BUDGET_PER_UNSYNCED_BYTE: usize = 16;

/// A thread that builds pages takes up to 1.5 MiB, out of the share of the budget that buffers leave.
const BUDGET_PER_MERGE_THREAD: usize = 48 << 20;

/// How far a commit has come when its call returns.
///
/// Whatever the mix, a crash leaves a prefix of the commits, each whole. A commit may go further
/// than it was asked to: the log is synced every few megabytes in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// On the disk: it survives a power cut. Concurrent commits share a sync.
    #[default]
    Synced,
    /// Handed to the operating system: it survives the end of the process.
    Flushed,
    /// In memory, until a later commit or `sync` writes it, or up to a megabyte waits.
    Deferred,
}

impl Durability {
    pub(crate) fn stronger(self, other: Self) -> Self {
        if self == Self::Synced || other == Self::Deferred { self } else { other }
    }
}

/// How pages are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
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
#[non_exhaustive]
pub enum Checkpoints {
    /// Threads that live as long as there is such work, up to one for each core.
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
    /// Whether the storage is known to keep pinned bytes as they are.
    pub(crate) trusts_maps: bool,
    pub(crate) durability: Durability,
    pub(crate) memory_bytes: usize,
    /// If not, a read-only handle takes what its writer's log needs.
    pub(crate) is_budget_chosen: bool,
    pub(crate) pool: Option<Arc<Pool>>,
    /// One writer's part of the pool. It stands in for `memory_bytes` wherever buffers are concerned.
    pub(crate) lease: Option<Arc<Lease>>,
    pub(crate) sync_interval: Option<Duration>,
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
            trusts_maps: true,
            durability: Durability::default(),
            memory_bytes: DEFAULT_MEMORY_BYTES,
            is_budget_chosen: false,
            pool: None,
            lease: None,
            sync_interval: None,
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
    /// The files of the index at `path`. Every opening starts here, so this checks the choices too.
    pub(crate) fn files_at(&self, path: &Path) -> Result<IndexFiles> {
        check_memory(self.memory_bytes)?;
        if let Some(pool) = &self.pool {
            check_memory(pool.memory_bytes)?;
            pool.process.check(path)?;
        }
        IndexFiles::new(self.storage.clone(), path)
    }

    /// The choices for one writer, with a lease of its own if it is in a pool.
    pub(crate) fn for_writer(self) -> Self {
        let most_bytes = if self.is_budget_chosen { self.memory_bytes } else { usize::MAX };
        Self { lease: self.pool.as_ref().map(|pool| pool.lease(most_bytes)), ..self }
    }

    /// The budget as it is now.
    #[inline]
    pub(crate) fn budget_bytes(&self) -> usize {
        self.lease.as_ref().map_or(self.memory_bytes, |lease| lease.bytes().max(MIN_LEASE_BYTES))
    }

    /// How much the copies of submitted batches may take.
    pub(crate) fn submitted_bytes(&self) -> usize {
        (self.memory_bytes / 16).min(MAX_UNSYNCED_BYTES)
    }

    pub(crate) fn uses_maps(&self) -> bool {
        self.trusts_maps && self.read_mode == ReadMode::Mapped
    }

    pub(crate) fn open_pages(&self, file: Arc<File>, end: PageNo) -> PageReader {
        let map = self.uses_maps().then_some(self.geometry.min_map_bytes);
        let of_pool = self.pool.as_ref().map(|pool| pool.cache_budget.clone());
        PageReader::open(
            file,
            end,
            map,
            of_pool.unwrap_or(CacheBudget::each(self.memory_bytes / 2)),
        )
    }

    /// Lets the host sync its log up to `position`, before anything that rests on that is stored.
    pub(crate) fn sync_host_log(&self, position: Option<u64>) -> Result<()> {
        match self.sync_host_log.as_ref().zip(position) {
            Some((sync, position)) => {
                sync(position).map_err(|cause| Error::HostLog { cause: cause.into() })
            }
            None => Ok(()),
        }
    }

    /// The most threads that may build pages: one for each core, as far as the budget has room.
    pub(crate) fn merge_threads(&self) -> usize {
        self.threads_up_to(1 + self.budget_bytes() / BUDGET_PER_MERGE_THREAD)
    }

    /// The most threads that may build pages, where there is memory for `count`.
    pub(crate) fn threads_up_to(&self, count: usize) -> usize {
        match self.checkpoints {
            Checkpoints::Background => count.min(core_count()),
            Checkpoints::Manual => 1,
        }
    }

    /// How much of the log may wait to be written.
    #[inline]
    pub(crate) fn tail_bytes(&self) -> usize {
        self.geometry.log_tail_bytes.min(self.budget_bytes() / 32)
    }

    #[inline]
    pub(crate) fn tail_size(&self, is_mapped: bool) -> TailSize {
        let most_bytes = match is_mapped {
            true => (self.budget_bytes() / BUDGET_PER_UNSYNCED_BYTE).min(MAX_UNSYNCED_BYTES),
            false => self.buffer_capacity(false).log_bytes + FRAME_BYTES,
        };
        TailSize { usual_bytes: self.tail_bytes(), most_bytes }
    }

    /// How much the budget lets each of the two generations hold.
    pub(crate) fn buffer_capacity(&self, is_mapped: bool) -> Load {
        capacity_within(self.budget_bytes(), is_mapped)
    }

    /// The lease that a generation needs for `load`, of which `unsynced_bytes` are to stay in memory.
    /// It is `None` outside a pool, and where the present lease will do.
    pub(crate) fn lease_for(
        &self,
        load: Load,
        unsynced_bytes: usize,
        is_mapped: bool,
    ) -> Option<usize> {
        let lease = self.lease.as_ref()?;
        let for_tail = BUDGET_PER_UNSYNCED_BYTE * unsynced_bytes.min(MAX_UNSYNCED_BYTES);
        let doubling = std::iter::successors(Some(MIN_LEASE_BYTES), |bytes| bytes.checked_mul(2));
        let has_room =
            |&bytes: &usize| bytes >= for_tail && load.fits_in(capacity_within(bytes, is_mapped));
        let will_do = lease.bytes() > 0 && has_room(&lease.bytes());
        (!will_do).then(|| { doubling }.find(has_room).unwrap_or(usize::MAX))
    }

    /// How much a generation may take before it is frozen. A log of a quarter of the index
    /// keeps the cost of a checkpoint at five times the log, until the budget or the cap binds.
    pub(crate) fn generation_limit(&self, end: PageNo, is_mapped: bool) -> Load {
        let quarter = usize::try_from(end.offset() / 4).unwrap_or(usize::MAX);
        let log_bytes = quarter.max(self.geometry.min_log_bytes).min(MAX_LOG_BYTES);
        let capacity = self.buffer_capacity(is_mapped);
        Load { log_bytes: log_bytes.min(capacity.log_bytes), ..capacity }
    }
}

fn capacity_within(memory_bytes: usize, is_mapped: bool) -> Load {
    // The rest is for the log's tail, the building and staging of pages, and the directory.
    let usable = memory_bytes - (memory_bytes / 4).min(16 << 20).max(memory_bytes / 16);
    if is_mapped {
        // The shortcuts to branches take up to a thirty-second.
        let usable = usable - memory_bytes / 32;
        return Load { log_bytes: usize::MAX, entries: usable / (2 * BYTES_PER_ENTRY) };
    }
    // Half of the budget is cache. Two logs are in memory, and half of one more while it grows.
    let usable = usable - memory_bytes / 2;
    Load { log_bytes: usable / 4, entries: usable / 8 * 3 / (2 * BYTES_PER_ENTRY) }
}

/// A budget, in whole mebibytes, that has room for `load` and little more.
pub(crate) fn budget_for(load: Load, is_mapped: bool) -> usize {
    let mut memory_bytes = MIN_MEMORY_BYTES;
    while !load.fits_in(capacity_within(memory_bytes, is_mapped)) {
        memory_bytes = (memory_bytes + memory_bytes / 8).next_multiple_of(1 << 20);
    }
    memory_bytes
}
