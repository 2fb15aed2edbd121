//! When to ask the disk for more than the block at hand.
//!
//! The system's own readahead is off, as it would make each lookup beyond memory read hundreds of
//! pages. Scans, merges and groups of lookups name the blocks that they are about to read. Once
//! a file that fits in memory has had some lookups, each further one brings in the whole *region*
//! around its block. No region is read twice.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::PageNo;
use crate::storage::{has_read_from_disk, usable_memory_bytes};

/// A region can be mapped as one huge page.
const REGION_PAGES: u32 = 512;
/// Reading regions starts after so many single reads for each, which by then have cost a good part
/// of what it will.
const READS_PER_REGION: u32 = 2;
/// A handle that is opened for a few lookups reads no more than they need.
const FEW_READS: u32 = 32;
/// A file of this size is taken to fit in memory without asking.
const SMALL_FILE_BYTES: u64 = 8 << 20;
/// More than a group of lookups takes in memory, and less than one read from a disk.
const SLOW_GROUP: Duration = Duration::from_micros(25);

/// Shared by all roots of one opening.
#[derive(Default)]
pub(super) struct Readahead {
    /// Counts until regions are read.
    read_count: AtomicU32,
    /// Whether each region has been read. Pages past these were written since, and are in memory.
    regions: OnceLock<Box<[AtomicBool]>>,
    memory_bytes: OnceLock<u64>,
    was_warm: AtomicBool,
}

impl Readahead {
    /// Whether a file that ends at `end` leaves half of the memory to others. Asking the system
    /// takes as long as opening a file, so a handle that has read little assumes that it does.
    pub(super) fn fits_easily(&self, end: PageNo) -> bool {
        end.offset() <= SMALL_FILE_BYTES
            || self.read_count.load(Relaxed) < FEW_READS
            || end.offset() <= self.memory_bytes.get_or_init(usable_memory_bytes) / 2
    }

    /// Counts the first read of a block at `page`, and returns what to read along with it.
    pub(super) fn region_around(&self, page: PageNo, end: PageNo) -> Option<Range<PageNo>> {
        let region_count = end.0.div_ceil(REGION_PAGES);
        let patience = (READS_PER_REGION * region_count).max(FEW_READS);
        if self.regions.get().is_none() && self.read_count.fetch_add(1, Relaxed) < patience {
            return None;
        }
        let regions = self.regions.get_or_init(|| {
            let count = if self.fits_easily(end) { region_count } else { 0 };
            (0..count).map(|_| AtomicBool::default()).collect()
        });
        let is_read = regions.get((page.0 / REGION_PAGES) as usize)?;
        let start = PageNo(page.0 - page.0 % REGION_PAGES);
        (!is_read.load(Relaxed) && !is_read.swap(true, Relaxed))
            .then(|| start..start.plus(REGION_PAGES).min(end))
    }

    /// Runs a group of lookups, and tells it whether the last group went to the disk. Pages are
    /// evicted without notice, and only a slow group is worth a system call to find out.
    #[inline]
    pub(super) fn paced<T>(&self, lookups: impl FnOnce(bool) -> T) -> T {
        let (was_cold, start) = (!self.was_warm.load(Relaxed), Instant::now());
        let done = lookups(was_cold);
        if was_cold || start.elapsed() > SLOW_GROUP {
            self.was_warm.store(!has_read_from_disk(), Relaxed);
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: PageNo = PageNo(100 * REGION_PAGES + 5);

    /// What each of many scattered reads brings in.
    fn regions_within(memory_bytes: u64) -> Vec<Option<Range<PageNo>>> {
        let readahead = Readahead { memory_bytes: memory_bytes.into(), ..Readahead::default() };
        let read = |page| {
            readahead.region_around(page, END).inspect(|region| assert!(region.contains(&page)))
        };
        (0..2 * END.0).map(|number| read(PageNo(number * 7919 % END.0))).collect()
    }

    #[test]
    fn a_file_that_fits_is_streamed_once_but_not_for_a_few_reads() {
        let mut regions = regions_within(2 * END.offset());
        assert!(regions[..100].iter().all(Option::is_none));
        regions.sort_by_key(|region| region.as_ref().map(|region| region.start));
        let pages = regions.into_iter().flatten().flat_map(|region| region.start.0..region.end.0);
        assert!(pages.eq(0..END.0));
    }

    #[test]
    fn a_file_that_would_crowd_memory_is_never_streamed() {
        assert!(regions_within(END.offset()).iter().all(Option::is_none));
    }
}
