//! Reading blocks: through a map, or with positioned reads and a bounded cache.

mod hints;
mod values;

use std::ops::Range;
use std::sync::Arc;

use super::cache::{Cache, CacheBudget, room_for};
use super::mapped::Mapped;
use super::readahead::Readahead;
use super::writer::Sink;
use super::{Block, BlockRef, FIRST_DATA_PAGE, FreeMap, PageNo, ValueRef};
use crate::model::error::{Error, Result};
use crate::storage::{Access, File, Mapping};

/// How far a read trusts an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Check {
    /// For lookups and scans: a mapped or cached block that was checked before is not checked again.
    Once,
    /// For `verify`, and for merges, which must not pass damage on under a fresh checksum.
    Always,
}

/// The pages that one root can reach. The holder pins that root.
#[derive(Clone)]
pub(crate) struct PageReader {
    file: Arc<File>,
    end: PageNo,
    source: Source,
    /// What the cache may take, should positioned reads have to take over.
    cache_budget: CacheBudget,
    readahead: Arc<Readahead>,
}

#[derive(Clone)]
enum Source {
    Mapped(Mapped),
    Cached(Cache),
}

impl Source {
    fn of(
        file: &File,
        end: PageNo,
        min_map_bytes: Option<u64>,
        cache_budget: &CacheBudget,
    ) -> Self {
        match min_map_bytes.and_then(|min_bytes| Mapped::of(file, end, min_bytes)) {
            Some(mapped) => Self::Mapped(mapped),
            None => Self::Cached(Cache::new(cache_budget)),
        }
    }
}

impl PageReader {
    /// Maps the file if `min_map_bytes` is given and the storage can, or else sets up a cache.
    pub(crate) fn open(
        file: Arc<File>,
        end: PageNo,
        min_map_bytes: Option<u64>,
        cache_budget: CacheBudget,
    ) -> Self {
        let readahead = Arc::default();
        let source = Source::of(&file, end, min_map_bytes, &cache_budget);
        Self { file, end, source, cache_budget, readahead }
    }

    /// Follows the file to a new end.
    pub(crate) fn set_end(&mut self, end: PageNo) {
        if let Source::Mapped(mapped) = &mut self.source
            && !mapped.reach(end)
        {
            self.source = Source::of(&self.file, end, Some(0), &self.cache_budget);
        }
        self.end = end;
    }

    #[inline(always)]
    pub(crate) fn mapped(&self) -> Option<&Mapped> {
        match &self.source {
            Source::Mapped(mapped) => Some(mapped),
            Source::Cached(_) => None,
        }
    }

    pub(crate) fn map(&self) -> Option<&Arc<Mapping>> {
        self.mapped().map(|mapped| &mapped.map)
    }

    /// Goes on from a pinned root to a later one that another handle wrote, which has this free map.
    ///
    /// No page of the pinned root has been reused, so its checks hold. But the pages that the later
    /// root calls free may be reused as soon as the earlier is let go, so their checks are forgotten.
    pub(crate) fn forget_free(&mut self, free_map: BlockRef) {
        // Without the free map, which only a writer needs intact, all checks are forgotten.
        let free = self.is_mapped().then(|| self.read_free_map(free_map).ok()).flatten();
        let kept_end = if free.is_some() { self.end } else { PageNo(0) };
        match &mut self.source {
            Source::Mapped(mapped) => mapped.keep_checks(kept_end, &free.unwrap_or_default().pages),
            Source::Cached(cache) => *cache = Cache::new(&self.cache_budget),
        }
    }

    /// Forgets the block that once started at `page`.
    pub(super) fn forget(&self, page: PageNo) {
        match &self.source {
            Source::Mapped(mapped) => mapped.set_checked(page, false),
            Source::Cached(cache) => cache.remove(page.offset()),
        }
    }

    pub(crate) fn file(&self) -> &Arc<File> {
        &self.file
    }

    pub(crate) fn end(&self) -> PageNo {
        self.end
    }

    #[inline(always)]
    pub(crate) fn is_mapped(&self) -> bool {
        matches!(self.source, Source::Mapped(_))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        match &self.source {
            Source::Mapped(mapped) => self.end.0 as usize / 8 + mapped.packed_heap_bytes(),
            Source::Cached(cache) => cache.heap_bytes(),
        }
    }

    /// The heap that the shortcuts to mapped branches may take.
    pub(crate) fn shortcut_bytes(&self) -> u64 {
        self.cache_budget.shortcut_bytes()
    }

    /// The block, if it is mapped and was checked before.
    #[inline(always)]
    pub(crate) fn checked(&self, block: BlockRef) -> Option<&[u8]> {
        self.mapped()?.checked(block)
    }

    #[inline]
    pub(crate) fn read(&self, block: BlockRef, check: Check) -> Result<Block<'_>> {
        match self.checked(block).filter(|_| check == Check::Once) {
            Some(bytes) => Ok(Block::Mapped(bytes)),
            None => self.read_and_check(block, check),
        }
    }

    /// Reads a block that lookups will need far more often than a leaf.
    #[inline]
    pub(crate) fn read_branch(&self, block: BlockRef) -> Result<Block<'_>> {
        if let Some(bytes) = self.checked(block) {
            return Ok(Block::Mapped(bytes));
        }
        let branch = self.read_and_check(block, Check::Once)?;
        if let Source::Mapped(mapped) = &self.source
            && !self.readahead.fits_easily(self.end)
        {
            mapped.map.advise(Access::Often, byte_range(&block.pages()));
        }
        Ok(branch)
    }

    #[inline(never)]
    fn read_and_check(&self, block: BlockRef, check: Check) -> Result<Block<'_>> {
        let stored = ValueRef::from(block);
        if stored.block().is_none() {
            return Err(self.damaged(stored, "a pointer to a packed value stands for a block"));
        }
        let pages = self.pages_of(stored)?;
        Ok(match &self.source {
            Source::Mapped(mapped) => {
                self.read_around(pages.start, check);
                if block.page_count() > 1 {
                    self.will_read_pages(pages.clone());
                }
                let bytes = mapped.within_root(stored.bytes());
                let outcome = self.check_crc(stored, crc32fast::hash(bytes));
                mapped.set_checked(pages.start, outcome.is_ok());
                outcome.map(|()| Block::Mapped(&bytes[..block.len()]))?
            }
            Source::Cached(cache) => {
                let cache = (check == Check::Once).then_some(cache);
                if let Some(pages) = cache.and_then(|cache| cache.get(stored)) {
                    return Ok(Block::Read { pages, len: block.len() });
                }
                self.read_around(pages.start, check);
                let mut pages = room_for(block);
                self.read_into(stored, Arc::make_mut(&mut pages))?;
                cache.inspect(|cache| cache.insert(stored, pages.clone()));
                Block::Read { pages, len: block.len() }
            }
        })
    }

    fn read_into(&self, stored: ValueRef, padded: &mut [u8]) -> Result<()> {
        self.file.read(padded, stored.bytes().start)?;
        self.check_crc(stored, crc32fast::hash(padded))
    }

    /// Reads a block or a long value in little memory. The pieces count only if this succeeds.
    pub(crate) fn read_pieces(
        &self,
        stored: impl Into<ValueRef>,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let stored = stored.into();
        // Long values lie in any order, so a pass over them all would seek for each.
        self.read_around(self.pages_of(stored)?.start, Check::Once);
        let mut crc = crc32fast::Hasher::new();
        let mut left = stored.len();
        self.file.read_pieces(stored.bytes(), |_, piece| {
            crc.update(piece);
            let used = &piece[..left.min(piece.len())];
            left -= used.len();
            sink(used)
        })?;
        self.check_crc(stored, crc.finalize())
    }

    #[inline]
    fn pages_of(&self, stored: ValueRef) -> Result<Range<PageNo>> {
        let pages = stored.pages();
        if stored.len() == 0 || pages.start < FIRST_DATA_PAGE || pages.end > self.end {
            return Err(self.damaged(stored, "a pointer leads outside the file"));
        }
        Ok(pages)
    }

    fn check_crc(&self, stored: ValueRef, crc: u32) -> Result<()> {
        if crc != stored.crc() {
            return Err(self.damaged(stored, "the checksum does not match"));
        }
        Ok(())
    }

    /// Reads the free map in `block`.
    pub(crate) fn read_free_map(&self, block: BlockRef) -> Result<FreeMap> {
        if block.is_none() {
            return Ok(FreeMap::default());
        }
        let map = FreeMap::decode(&self.read(block, Check::Always)?, self.end);
        // A reader keeps its checks from root to root, and would not notice that this page is reused.
        self.forget(block.first_page());
        map.ok_or_else(|| self.malformed(block))
    }

    #[cold]
    pub(crate) fn damaged(&self, stored: impl Into<ValueRef>, problem: &'static str) -> Error {
        Error::damaged(self.file.path(), stored.into().place(), problem)
    }

    #[cold]
    pub(crate) fn malformed(&self, block: BlockRef) -> Error {
        Error::damaged(self.file.path(), block.place(), "the contents make no sense")
    }
}

fn byte_range(pages: &Range<PageNo>) -> Range<usize> {
    pages.start.offset() as usize..pages.end.offset() as usize
}
