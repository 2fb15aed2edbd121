//! How to open an index.

use std::any::TypeId;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::config::Config;
use crate::engine::Engine;
use crate::storage::{FileSystem, Storage};
use crate::{Checkpoints, Durability, HashIndex, MemoryPool, ReadMode, Result};

/// The choices for one opening of an index. Only the hash secret is stored in the file.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("cache.idx");
/// use hashindex::{Durability, HashIndex};
///
/// let index = HashIndex::options()
///     .durability(Durability::Deferred)
///     .memory_bytes(64 << 20)
///     .open_or_create(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Options(pub(crate) Config);

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The durability of commits that do not choose their own. The default is synced.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.0.durability = durability;
        self
    }

    /// The most heap to use: 256 MiB by default, and at least 4 MiB. A small index uses far less.
    ///
    /// Outside the budget are the operating system's cache, what old snapshots hold, the values
    /// that calls return, and the caller's batches.
    ///
    /// A writer merges a commit or a recovered log that is too large for its budget a part at a
    /// time. A read-only handle cannot: with a chosen budget it gets
    /// [`OverBudget`](crate::Error::OverBudget), and otherwise it takes what the log needs.
    pub fn memory_bytes(mut self, memory_bytes: usize) -> Self {
        (self.0.memory_bytes, self.0.is_budget_chosen) = (memory_bytes, true);
        self
    }

    /// Has the index take its memory and its threads from `pool`. A budget that is
    /// [chosen](Self::memory_bytes) as well is then the most that it takes.
    pub fn memory_pool(mut self, pool: &MemoryPool) -> Self {
        self.0.pool = Some(pool.0.clone());
        self
    }

    /// Has a thread sync the log at most `interval` after a commit that was not synced, which bounds
    /// what a crash can lose. By default no timer does. If that sync fails, writes stop.
    pub fn sync_every(mut self, interval: Duration) -> Self {
        // A longer time could not be added to the clock's.
        self.0.sync_interval = Some(interval.min(Duration::from_secs(u32::MAX.into())));
        self
    }

    /// How pages are read. The default is through a map.
    pub fn read_mode(mut self, read_mode: ReadMode) -> Self {
        self.0.read_mode = read_mode;
        self
    }

    /// Who runs checkpoints. The default is a background thread.
    pub fn checkpoints(mut self, checkpoints: Checkpoints) -> Self {
        self.0.checkpoints = checkpoints;
        self
    }

    /// Has closing sync the log and leave it, for the next opening to replay. That is quicker
    /// than merging it, but the index is then more than one file.
    pub fn keep_log(mut self, keep_log: bool) -> Self {
        self.0.keep_log = keep_log;
        self
    }

    /// Calls `sync` with the host's latest position before each write to the index's log, so
    /// that the index is never ahead of the host's own log. If `sync` fails, writes stop.
    ///
    /// It runs on whichever thread writes the log, and holds up the commits that wait for that write. It may
    /// look up and scan; other calls on the index get [`InCallback`](crate::Error::InCallback).
    pub fn sync_host_log(
        mut self,
        sync: impl Fn(u64) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.0.sync_host_log = Some(Arc::new(sync));
        self
    }

    /// Fixes the secret of a new file's hash, which is random by default. Bulk builds of the
    /// same entries then give the same bytes. Whoever knows it can choose keys that are slow.
    pub fn hash_secret(mut self, secret: u128) -> Self {
        self.0.hash_secret = Some(secret);
        self
    }

    /// Where files are kept. The default is the [`FileSystem`].
    ///
    /// Any other storage is [read by position](ReadMode::Positioned), because a mistake in it could
    /// change mapped bytes that a snapshot has lent out. [`Self::mapped_storage`] lifts that.
    pub fn storage<S: Storage + 'static>(mut self, storage: S) -> Self {
        self.0.storage = Arc::new(storage);
        self.0.trusts_maps = TypeId::of::<S>() == TypeId::of::<FileSystem>();
        self
    }

    /// Keeps files in `storage`, and reads them through its maps.
    ///
    /// # Safety
    /// The storage does what [`Storage`] and [`StorageFile`](crate::storage::StorageFile) say: a map
    /// shows its own file, a write changes only its range, and locks and pins work. While bytes of
    /// the index are borrowed, or a call on it is under way, only this crate writes its files.
    #[expect(unsafe_code, reason = "the caller answers for the storage")]
    pub unsafe fn mapped_storage(self, storage: impl Storage + 'static) -> Self {
        Self(Config { trusts_maps: true, ..self.storage(storage).0 })
    }

    /// Shrinks the index's inner sizes, so that a test reaches every path with few entries.
    #[cfg(feature = "sim")]
    pub fn geometry(mut self, geometry: crate::limits::Geometry) -> Self {
        self.0.geometry = geometry;
        self
    }

    /// As [`HashIndex::open`].
    ///
    /// # Errors
    /// As there, and [`InvalidInput`](crate::Error::InvalidInput) for too small a budget.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<HashIndex> {
        Engine::open(path.as_ref(), self.0.clone()).map(HashIndex::new)
    }

    /// As [`HashIndex::open_or_create`].
    ///
    /// # Errors
    /// As for [`Self::open`].
    pub fn open_or_create(&self, path: impl AsRef<Path>) -> Result<HashIndex> {
        Engine::open_or_create(path.as_ref(), self.0.clone()).map(HashIndex::new)
    }

    /// As [`HashIndex::open_read_only`].
    ///
    /// # Errors
    /// As for [`Self::open`], and [`OverBudget`](crate::Error::OverBudget) if a writer's log needs
    /// more memory than was chosen.
    pub fn open_read_only(&self, path: impl AsRef<Path>) -> Result<HashIndex> {
        Engine::open_read_only(path.as_ref(), self.0.clone()).map(HashIndex::new)
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("durability", &self.0.durability)
            .field("memory_bytes", &self.0.memory_bytes)
            .field("memory_pool", &self.0.pool.clone().map(MemoryPool))
            .field("sync_every", &self.0.sync_interval)
            .field("read_mode", &self.0.read_mode)
            .field("checkpoints", &self.0.checkpoints)
            .field("keep_log", &self.0.keep_log)
            .finish_non_exhaustive()
    }
}
