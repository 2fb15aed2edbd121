//! Telling the processor and the system what is about to be read. No hint changes a result.

use std::ops::Range;

use super::{Check, PageReader, Source, byte_range};
use crate::pager::{BlockRef, PageNo};
use crate::storage::{Access, usable_memory_bytes};

impl PageReader {
    /// Runs a group of lookups, and tells it whether the last group went to the disk.
    #[inline]
    pub(crate) fn paced<T>(&self, lookups: impl FnOnce(bool) -> T) -> T {
        self.readahead.paced(lookups)
    }

    /// Starts to read `blocks` from the disk, in long requests where they adjoin.
    pub(crate) fn will_read(&self, blocks: impl Iterator<Item = BlockRef>) {
        let is_cached =
            |block| matches!(&self.source, Source::Cached(cache) if cache.contains(block));
        let mut run = PageNo(0)..PageNo(0);
        for pages in blocks.filter(|&block| !is_cached(block)).map(BlockRef::pages) {
            if pages.start != run.end {
                self.will_read_pages(std::mem::replace(&mut run, pages.clone()));
            }
            run.end = pages.end;
        }
        self.will_read_pages(run);
    }

    /// As [`Self::will_read`], but spares the system calls for blocks that are likely in memory.
    pub(crate) fn will_read_if_cold(&self, blocks: impl IntoIterator<Item = BlockRef>) {
        let is_warm = |block| self.checked(block).is_some() && self.readahead.fits_easily(self.end);
        self.will_read(blocks.into_iter().filter(|&block| !is_warm(block)));
    }

    pub(super) fn will_read_pages(&self, pages: Range<PageNo>) {
        let pages = pages.start..pages.end.min(self.end);
        match &self.source {
            Source::Mapped(mapped) => mapped.map.advise(Access::Soon, byte_range(&pages)),
            Source::Cached(_) => self.file.will_read(pages.start.offset()..pages.end.offset()),
        }
    }

    /// Reads the region around a block that a lookup or a scan meets for the first time, if that is due.
    pub(super) fn read_around(&self, page: PageNo, check: Check) {
        let region = (check == Check::Once).then(|| self.readahead.region_around(page, self.end));
        match (region.flatten(), self.map()) {
            (Some(region), Some(map)) => map.advise(Access::Region, byte_range(&region)),
            (Some(region), None) => self.will_read_pages(region),
            (None, _) => {}
        }
    }

    pub(crate) fn fits_in_memory(&self) -> bool {
        self.end.offset() <= usable_memory_bytes()
    }

    /// Reads the whole file into the system's cache.
    pub(crate) fn warm(&self) {
        let all = PageNo(0)..self.end;
        // A map of its own, because one that has asked for huge pages reads 2 MiB at every fault.
        if self.is_mapped()
            && let Some(map) = self.file.map(self.end.offset(), 0)
        {
            map.advise(Access::Whole, byte_range(&all));
        }
        self.will_read_pages(all);
    }
}
