//! The bounded cache of checked blocks that positioned reads go through.

use std::cell::Cell;
use std::sync::Arc;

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

/// Blocks and packed values, by their offsets in the file.
type Blocks = quick_cache::sync::Cache<u64, Cached, ByBytes, DefaultHashBuilder, KeepOne>;

#[derive(Clone)]
pub(super) struct Cache(Arc<Blocks>);

#[derive(Clone)]
struct Cached {
    block: ValueRef,
    pages: Arc<[u8]>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<u64, Cached> for ByBytes {
    fn weight(&self, _: &u64, cached: &Cached) -> u64 {
        (cached.pages.len() + OVERHEAD_BYTES) as u64
    }
}

/// Hands an evicted block to the thread that made room.
#[derive(Clone)]
struct KeepOne;

impl Lifecycle<u64, Cached> for KeepOne {
    type RequestState = Option<Arc<[u8]>>;

    fn on_evict(&self, evicted: &mut Self::RequestState, _: u64, cached: Cached) {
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
    pub(super) fn new(capacity_bytes: u64) -> Self {
        // The estimate only sizes the cache's first tables and its list of recent evictions.
        let block_count = (capacity_bytes as usize / PAGE_BYTES).clamp(1, 1 << 20);
        let hasher = DefaultHashBuilder::default();
        Self(Arc::new(Blocks::with(block_count, capacity_bytes, ByBytes, hasher, KeepOne)))
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.weight() as usize
    }

    /// The block's pages, with the zeros that fill the last.
    #[inline]
    pub(super) fn get(&self, block: ValueRef) -> Option<Arc<[u8]>> {
        let cached = self.0.get(&block.bytes().start)?;
        (cached.block == block).then_some(cached.pages)
    }

    pub(super) fn contains(&self, block: BlockRef) -> bool {
        self.0.contains_key(&block.first_page().offset())
    }

    pub(super) fn admits(&self, block: ValueRef) -> bool {
        (block.len() as u64) < self.0.shard_capacity()
    }

    pub(super) fn insert(&self, block: ValueRef, pages: Arc<[u8]>) {
        let mut evicted = None;
        self.0.insert_with_lifecycle(block.bytes().start, Cached { block, pages }, &mut evicted);
        if evicted.as_ref().is_some_and(|pages| pages.len() == PAGE_BYTES) {
            // A thread that is ending has no use for it.
            let _ = SPARE_PAGE.try_with(|spare| spare.set(evicted));
        }
    }

    pub(super) fn remove(&self, start: u64) {
        self.0.remove(&start);
    }
}
