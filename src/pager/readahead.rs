//! When to ask the disk for more than the block at hand.
//!
//! The system's own readahead is off, as it would make each lookup beyond memory read hundreds of
//! pages. Scans, merges and groups of lookups name the blocks that they are about to read. A file
//! that fits in memory is streamed in behind its first lookups, at most once.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::PageNo;
use crate::storage::{has_read_from_disk, usable_memory_bytes};

/// How far each read takes the streaming of a file.
const STRIDE_PAGES: u32 = 128;
/// A handle that is opened for a few lookups reads no more than they need.
const FEW_READS: u32 = 32;
/// A file of this size is taken to fit in memory without asking.
const SMALL_FILE_BYTES: u64 = 8 << 20;
/// More than a group of lookups takes in memory, and less than one read from a disk.
const SLOW_GROUP: Duration = Duration::from_micros(25);

/// Shared by all roots of one opening.
pub(super) struct Readahead {
    /// Later pages were written since, which left them in memory.
    opened_end: PageNo,
    /// Counts no further than streaming needs.
    read_count: AtomicU32,
    memory_bytes: OnceLock<u64>,
    was_cold: AtomicBool,
}

impl Readahead {
    pub(super) fn new(opened_end: PageNo) -> Self {
        let (read_count, memory_bytes) = Default::default();
        Self { opened_end, read_count, memory_bytes, was_cold: true.into() }
    }

    /// Whether a file that ends at `end` leaves half of the memory to others. Asking the system
    /// takes as long as opening a file, so a handle that has read little assumes that it does.
    pub(super) fn fits_easily(&self, end: PageNo) -> bool {
        end.offset() <= SMALL_FILE_BYTES
            || self.read_count.load(Relaxed) < FEW_READS
            || end.offset() <= self.memory_bytes.get_or_init(usable_memory_bytes) / 2
    }

    /// Counts the first read of a block, and returns what to stream along with it. That starts
    /// after a read for each stride, when single reads have cost a good part of what it will.
    pub(super) fn next_stride(&self) -> Option<Range<PageNo>> {
        let stride_count = self.opened_end.0.div_ceil(STRIDE_PAGES);
        let patience = stride_count.max(FEW_READS);
        let counted = |count| (count < patience + stride_count).then_some(count + 1);
        let earlier_reads = self.read_count.fetch_update(Relaxed, Relaxed, counted).ok()?;
        let start = PageNo(earlier_reads.checked_sub(patience)? * STRIDE_PAGES);
        let end = start.plus(STRIDE_PAGES).min(self.opened_end);
        self.fits_easily(self.opened_end).then_some(start..end)
    }

    /// Runs a group of lookups, and tells it whether the last group went to the disk. Pages are
    /// evicted without notice, and only a slow group is worth a system call to find out.
    #[inline]
    pub(super) fn paced<T>(&self, lookups: impl FnOnce(bool) -> T) -> T {
        let (was_cold, start) = (self.was_cold.load(Relaxed), Instant::now());
        let done = lookups(was_cold);
        if was_cold || start.elapsed() > SLOW_GROUP {
            self.was_cold.store(has_read_from_disk(), Relaxed);
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: PageNo = PageNo(100 * STRIDE_PAGES + 5);

    fn strides_within(memory_bytes: u64) -> Vec<Option<Range<PageNo>>> {
        let readahead = Readahead { memory_bytes: memory_bytes.into(), ..Readahead::new(END) };
        (0..1000).map(|_| readahead.next_stride()).collect()
    }

    #[test]
    fn a_file_that_fits_is_streamed_once_but_not_for_a_few_reads() {
        let strides = strides_within(2 * END.offset());
        assert!(strides[..100].iter().all(Option::is_none));
        let pages = strides.into_iter().flatten().flat_map(|stride| stride.start.0..stride.end.0);
        assert!(pages.eq(0..END.0));
    }

    #[test]
    fn a_file_that_would_crowd_memory_is_never_streamed() {
        assert!(strides_within(END.offset()).iter().all(Option::is_none));
    }
}
