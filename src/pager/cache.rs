//! The bounded cache of checked blocks that positioned reads go through.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use quick_cache::{DefaultHashBuilder, Lifecycle, Weighter};

use super::{BlockRef, ValueRef};
use crate::model::limits::PAGE_BYTES;

/// What the cache spends on a block besides its bytes.
const OVERHEAD_BYTES: usize = 160;

thread_local! {
    /// The page that this thread evicted last, for its next read. Freeing one page and allocating
    /// another would wait for memory several times.
    static SPARE_PAGE: Cell<Option<Arc<[u8]>>> = const { Cell::new(None) };
}

/// The number of a [`Cache`], and the offset of a block or a packed value in its file.
type Key = (u64, u64);
type Blocks = quick_cache::sync::Cache<Key, Cached, ByBytes, DefaultHashBuilder, KeepOne>;

/// The memory that reads may keep.
#[derive(Clone)]
pub(crate) struct CacheBudget {
    pub(super) bytes: u64,
    /// The blocks of all the caches that share this budget, made when the first is.
    shared: Option<Arc<OnceLock<Arc<Blocks>>>>,
}

impl CacheBudget {
    /// Each cache that is made with this gets `bytes`.
    pub(crate) fn each(bytes: usize) -> Self {
        Self { bytes: bytes as u64, shared: None }
    }

    /// The caches that are made with this, or with its clones, get `bytes` together.
    pub(crate) fn shared(bytes: usize) -> Self {
        Self { bytes: bytes as u64, shared: Some(Arc::default()) }
    }

    /// What an index may spend on shortcuts where a map makes its cache needless. One that shares its
    /// budget leaves as much for fifteen others.
    pub(super) fn shortcut_bytes(&self) -> u64 {
        self.bytes / 16 / if self.shared.is_some() { 16 } else { 1 }
    }
}

#[derive(Clone)]
pub(super) struct Cache {
    blocks: Arc<Blocks>,
    /// Tells this cache's blocks from those of the others that share its budget. Zero if none does.
    number: u64,
}

#[derive(Clone)]
struct Cached {
    block: ValueRef,
    pages: Arc<[u8]>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Cached> for ByBytes {
    fn weight(&self, _: &Key, cached: &Cached) -> u64 {
        (cached.pages.len() + OVERHEAD_BYTES) as u64
    }
}

/// Hands an evicted block to the thread that made room.
#[derive(Clone)]
struct KeepOne;

impl Lifecycle<Key, Cached> for KeepOne {
    type RequestState = Option<Arc<[u8]>>;

    fn on_evict(&self, evicted: &mut Self::RequestState, _: Key, cached: Cached) {
        *evicted = Some(cached.pages);
    }
}

/// Memory to read the block's pages into, with any contents.
pub(super) fn room_for(block: BlockRef) -> Arc<[u8]> {
    let spare = (block.page_count() == 1).then(|| SPARE_PAGE.try_with(Cell::take).ok()?).flatten();
    spare.unwrap_or_else(|| {
        std::iter::repeat_n(0, block.page_count() as usize * PAGE_BYTES).collect()
    })
}

impl Cache {
    pub(super) fn new(budget: &CacheBudget) -> Self {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
        // The estimate only sizes the cache's first tables and its list of recent evictions.
        let block_count = (budget.bytes as usize / PAGE_BYTES).clamp(1, 1 << 20);
        let hasher = DefaultHashBuilder::default();
        let make = || Arc::new(Blocks::with(block_count, budget.bytes, ByBytes, hasher, KeepOne));
        match &budget.shared {
            Some(shared) => Self {
                blocks: shared.get_or_init(make).clone(),
                number: NEXT_NUMBER.fetch_add(1, Relaxed),
            },
            None => Self { blocks: make(), number: 0 },
        }
    }

    /// Shared blocks count for no one cache.
    pub(super) fn heap_bytes(&self) -> usize {
        if self.number == 0 { self.blocks.weight() as usize } else { 0 }
    }

    /// The block's pages, with the zeros that fill the last.
    #[inline]
    pub(super) fn get(&self, block: ValueRef) -> Option<Arc<[u8]>> {
        let cached = self.blocks.get(&(self.number, block.bytes().start))?;
        (cached.block == block).then_some(cached.pages)
    }

    pub(super) fn contains(&self, block: BlockRef) -> bool {
        self.blocks.contains_key(&(self.number, block.first_page().offset()))
    }

    pub(super) fn admits(&self, block: ValueRef) -> bool {
        (block.len() as u64) < self.blocks.shard_capacity()
    }

    pub(super) fn insert(&self, block: ValueRef, pages: Arc<[u8]>) {
        let mut evicted = None;
        let key = (self.number, block.bytes().start);
        self.blocks.insert_with_lifecycle(key, Cached { block, pages }, &mut evicted);
        if evicted.as_ref().is_some_and(|pages| pages.len() == PAGE_BYTES) {
            // A thread that is ending has no use for it.
            let _ = SPARE_PAGE.try_with(|spare| spare.set(evicted));
        }
    }

    pub(super) fn remove(&self, start: u64) {
        self.blocks.remove(&(self.number, start));
    }
}
