//! The bounded cache of checked blocks that positioned reads go through.

use std::sync::Arc;

use quick_cache::Weighter;

use super::{BlockRef, PageNo};
use crate::limits::PAGE_BYTES;

/// What the cache spends on a block besides its bytes.
const OVERHEAD_BYTES: usize = 160;

#[derive(Clone)]
pub(super) struct Cache(Arc<quick_cache::sync::Cache<PageNo, Cached, ByBytes>>);

#[derive(Clone)]
struct Cached {
    block: BlockRef,
    pages: Arc<[u8]>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<PageNo, Cached> for ByBytes {
    fn weight(&self, _: &PageNo, cached: &Cached) -> u64 {
        (cached.pages.len() + OVERHEAD_BYTES) as u64
    }
}

impl Cache {
    pub(super) fn new(capacity_bytes: u64) -> Self {
        // The estimate only sizes the cache's first tables and its list of recent evictions.
        let block_count = (capacity_bytes as usize / PAGE_BYTES).clamp(1, 1 << 20);
        Self(Arc::new(quick_cache::sync::Cache::with_weighter(
            block_count,
            capacity_bytes,
            ByBytes,
        )))
    }

    pub(super) fn capacity_bytes(&self) -> u64 {
        self.0.capacity()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.weight() as usize
    }

    /// The block's pages, with the zeros that fill the last.
    #[inline]
    pub(super) fn get(&self, block: BlockRef) -> Option<Arc<[u8]>> {
        let cached = self.0.get(&block.first_page())?;
        (cached.block == block).then_some(cached.pages)
    }

    pub(super) fn contains(&self, block: BlockRef) -> bool {
        self.0.contains_key(&block.first_page())
    }

    pub(super) fn has_room_for(&self, block: BlockRef) -> bool {
        (block.len() as u64) < self.0.shard_capacity()
    }

    pub(super) fn insert(&self, block: BlockRef, pages: Arc<[u8]>) {
        self.0.insert(block.first_page(), Cached { block, pages });
    }

    pub(super) fn remove(&self, first_page: PageNo) {
        self.0.remove(&first_page);
    }
}
