//! Reading blocks: through a map, or with positioned reads and a bounded cache.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use quick_cache::Weighter;

use super::writer::Sink;
use super::{Block, BlockRef, Extents, FIRST_DATA_PAGE, PageNo, Space};
use crate::error::{Error, Result};
use crate::limits::PAGE_BYTES;
use crate::storage::memory::zeroed;
use crate::storage::{Access, File, Mapping};

/// More than a group of lookups takes in memory, even with its requests to read ahead.
const COLD_GROUP_TIME: Duration = Duration::from_micros(100);
/// What the cache spends on a block besides its bytes.
const CACHE_OVERHEAD_BYTES: usize = 160;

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
pub(crate) struct Pages {
    file: Arc<File>,
    end: PageNo,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Mapped(Arc<Mapped>),
    Cached(Arc<Cache>),
}

struct Mapped {
    map: Arc<Mapping>,
    /// A bit for each page that starts a checked block.
    checked: Box<[AtomicU64]>,
    is_cold: AtomicBool,
}

type Cache = quick_cache::sync::Cache<PageNo, (BlockRef, Arc<Vec<u8>>), ByBytes>;

#[derive(Clone)]
struct ByBytes;

impl Weighter<PageNo, (BlockRef, Arc<Vec<u8>>)> for ByBytes {
    fn weight(&self, _: &PageNo, (_, bytes): &(BlockRef, Arc<Vec<u8>>)) -> u64 {
        (bytes.capacity() + CACHE_OVERHEAD_BYTES) as u64
    }
}

impl Mapped {
    fn new(map: Arc<Mapping>) -> Self {
        Self { checked: zeroed(map.capacity() / PAGE_BYTES / 64 + 1), map, is_cold: true.into() }
    }

    /// Reserves room to grow into. Readers of an outgrown map keep it.
    fn of(file: &File, end: PageNo, min_bytes: u64) -> Result<Option<Self>> {
        let Some(map) = file.map((end.offset() * 4).max(min_bytes))? else {
            return Ok(None);
        };
        map.advise(Access::Random, 0..map.capacity());
        Ok(Some(Self::new(Arc::new(map))))
    }

    #[inline(always)]
    fn checked_bit(&self, page: PageNo) -> Option<(&AtomicU64, u64)> {
        Some((self.checked.get(page.0 as usize / 64)?, 1 << (page.0 % 64)))
    }

    fn set_checked(&self, page: PageNo, is_checked: bool) {
        match self.checked_bit(page) {
            Some((word, bit)) if is_checked => word.fetch_or(bit, Relaxed),
            Some((word, bit)) => word.fetch_and(!bit, Relaxed),
            None => 0,
        };
    }
}

impl Source {
    fn cached(cache_bytes: u64) -> Self {
        // The estimate only sizes the cache's first tables and its list of recent evictions.
        let block_count = (cache_bytes as usize / PAGE_BYTES).clamp(1, 1 << 20);
        Self::Cached(Arc::new(Cache::with_weighter(block_count, cache_bytes, ByBytes)))
    }
}

impl Pages {
    /// Maps the file if `min_map_bytes` is given and the storage can, or else sets up a cache.
    pub(crate) fn open(
        file: Arc<File>,
        end: PageNo,
        min_map_bytes: Option<u64>,
        cache_bytes: usize,
    ) -> Result<Self> {
        let source = match min_map_bytes.map_or(Ok(None), |min| Mapped::of(&file, end, min))? {
            Some(mapped) => Source::Mapped(Arc::new(mapped)),
            None => Source::cached(cache_bytes as u64),
        };
        Ok(Self { file, end, source })
    }

    /// Follows the file to a new end.
    pub(crate) fn set_end(&mut self, end: PageNo) -> Result<()> {
        if let Source::Mapped(old) = &self.source
            && end.offset() > old.map.capacity() as u64
        {
            let unmappable =
                || Error::io("map", self.file.path(), std::io::ErrorKind::Unsupported.into());
            self.source =
                Source::Mapped(Arc::new(Mapped::of(&self.file, end, 0)?.ok_or_else(unmappable)?));
        }
        self.end = end;
        Ok(())
    }

    /// Forgets what was checked or cached, because another handle may have reused any page.
    pub(crate) fn forget_all(&mut self) {
        self.source = match &self.source {
            Source::Mapped(old) => Source::Mapped(Arc::new(Mapped::new(old.map.clone()))),
            Source::Cached(old) => Source::cached(old.capacity()),
        };
    }

    /// Forgets the block that once started at `page`.
    pub(super) fn forget(&self, page: PageNo) {
        match &self.source {
            Source::Mapped(mapped) => mapped.set_checked(page, false),
            Source::Cached(cache) => drop(cache.remove(&page)),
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
            Source::Mapped(_) => self.end.0 as usize / 8,
            Source::Cached(cache) => cache.weight() as usize,
        }
    }

    /// The block, if it is mapped and was checked before.
    #[inline(always)]
    pub(crate) fn checked(&self, block: BlockRef) -> Option<&[u8]> {
        let Source::Mapped(mapped) = &self.source else { return None };
        let start = block.first_page().offset() as usize;
        let (word, bit) = mapped.checked_bit(block.first_page())?;
        let is_checked =
            start + block.len() <= self.end.offset() as usize && word.load(Relaxed) & bit != 0;
        is_checked.then(|| mapped.map.pinned(start..start + block.len()))
    }

    #[inline]
    pub(crate) fn read(&self, block: BlockRef, check: Check) -> Result<Block<'_>> {
        match self.checked(block).filter(|_| check == Check::Once) {
            Some(bytes) => Ok(Block::Mapped(bytes)),
            None => self.read_and_check(block, check),
        }
    }

    #[inline(never)]
    fn read_and_check(&self, block: BlockRef, check: Check) -> Result<Block<'_>> {
        let pages = self.pages_of(block)?;
        let check_crc = |bytes: &[u8]| self.check_crc(block, crc32fast::hash(bytes));
        match &self.source {
            Source::Mapped(mapped) => {
                if block.page_count() > 1 && check == Check::Once {
                    self.advise(Access::Soon, pages.clone());
                }
                let bytes = mapped.map.pinned(byte_range(&pages));
                let outcome = check_crc(bytes);
                mapped.set_checked(pages.start, outcome.is_ok());
                outcome?;
                Ok(Block::Mapped(&bytes[..block.len()]))
            }
            Source::Cached(cache) => {
                if check == Check::Once
                    && let Some((cached, bytes)) = cache.get(&pages.start)
                    && cached == block
                {
                    return Ok(Block::Read(bytes));
                }
                let mut bytes = vec![0; block.page_count() as usize * PAGE_BYTES];
                self.file.read(&mut bytes, pages.start.offset())?;
                check_crc(&bytes)?;
                bytes.truncate(block.len());
                let bytes = Arc::new(bytes);
                if check == Check::Once {
                    cache.insert(pages.start, (block, bytes.clone()));
                }
                Ok(Block::Read(bytes))
            }
        }
    }

    /// Reads a block of any length in little memory. The pieces count only if this succeeds.
    pub(crate) fn read_pieces(&self, block: BlockRef, sink: &mut Sink<'_>) -> Result<()> {
        let range = byte_range(&self.pages_of(block)?);
        let mut crc = crc32fast::Hasher::new();
        let mut left = block.len();
        self.file.read_pieces(range.start as u64..range.end as u64, |_, piece| {
            crc.update(piece);
            let used = &piece[..left.min(piece.len())];
            left -= used.len();
            sink(used)
        })?;
        self.check_crc(block, crc.finalize())
    }

    fn pages_of(&self, block: BlockRef) -> Result<Range<PageNo>> {
        let pages = block.pages();
        if block.is_none() || pages.start < FIRST_DATA_PAGE || pages.end > self.end {
            return Err(self.damaged(block, "a pointer leads outside the file"));
        }
        Ok(pages)
    }

    fn check_crc(&self, block: BlockRef, crc: u32) -> Result<()> {
        if crc != block.crc() {
            return Err(self.damaged(block, "the checksum does not match"));
        }
        Ok(())
    }

    /// The pages that the free map in `block` lists.
    pub(crate) fn read_free_map(&self, block: BlockRef) -> Result<Extents> {
        if block.is_none() {
            return Ok(Extents::default());
        }
        Space::decode_map(&self.read(block, Check::Always)?, self.end)
            .ok_or_else(|| self.malformed(block))
    }

    /// Starts to load the cache lines at these offsets in `block`.
    #[inline(always)]
    pub(crate) fn prefetch(&self, block: BlockRef, offsets: impl IntoIterator<Item = usize>) {
        if let Source::Mapped(mapped) = &self.source {
            let start = block.first_page().offset() as usize;
            offsets.into_iter().for_each(|offset| mapped.map.prefetch(start + offset));
        }
    }

    /// Runs a group of lookups, and tells it whether the last group had to wait for the disk.
    /// Only the time taken shows that, as a mapped page is evicted without notice.
    #[inline]
    pub(crate) fn paced<T>(&self, lookups: impl FnOnce(bool) -> T) -> T {
        let Source::Mapped(mapped) = &self.source else { return lookups(false) };
        let (was_cold, start) = (mapped.is_cold.load(Relaxed), Instant::now());
        let done = lookups(was_cold);
        if (start.elapsed() > COLD_GROUP_TIME) != was_cold {
            mapped.is_cold.store(!was_cold, Relaxed);
        }
        done
    }

    /// Starts to read `blocks` from the disk, in long requests where they adjoin.
    pub(crate) fn will_read(&self, blocks: impl Iterator<Item = BlockRef>) {
        let mut run = PageNo(0)..PageNo(0);
        for pages in blocks.map(BlockRef::pages) {
            if pages.start != run.end {
                self.advise(Access::Soon, std::mem::replace(&mut run, pages.clone()));
            }
            run.end = pages.end;
        }
        self.advise(Access::Soon, run);
    }

    /// As [`Self::will_read`], for those of `blocks` that were never read, and so may be cold.
    pub(crate) fn will_read_unchecked(&self, blocks: impl IntoIterator<Item = BlockRef>) {
        self.will_read(blocks.into_iter().filter(|&block| self.checked(block).is_none()));
    }

    pub(crate) fn warm(&self) {
        self.advise(Access::Whole, PageNo(0)..self.end);
    }

    fn advise(&self, access: Access, pages: Range<PageNo>) {
        if let Source::Mapped(mapped) = &self.source {
            mapped.map.advise(access, byte_range(&pages));
        }
    }

    #[cold]
    pub(crate) fn damaged(&self, block: BlockRef, problem: &'static str) -> Error {
        Error::damaged(self.file.path(), block.place(), problem)
    }

    #[cold]
    pub(crate) fn malformed(&self, block: BlockRef) -> Error {
        self.damaged(block, "the contents make no sense")
    }
}

fn byte_range(pages: &Range<PageNo>) -> Range<usize> {
    pages.start.offset() as usize..pages.end.offset() as usize
}
