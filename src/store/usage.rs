//! Judging whether a file, or a table, is worth making smaller.
//!
//! The aim is a closed file within 1.5 times its keys and values. The counts at hand give those
//! only roughly, so they are guessed low.

use crate::model::limits::PAGE_BYTES;
use crate::pager::{PageNo, Space};
use crate::table::{Catalogue, StoredTable, TableSize};

/// Leaves room, below 1.5, for the waste that is too small to be worth the work.
const TOLERATED_RATIO: f64 = 1.42;
/// A pass that gains a smaller share than this is not made.
const SMALLEST_GAIN: f64 = 1.0 / 64.0;
/// This much unused space is left alone in a file of any size.
const TOLERATED_PAGES: u32 = 16;
const TOLERATED_PAGES_WHILE_OPEN: u32 = 256;
/// Shorter entries cannot meet the aim, and are allowed as much room as these.
const SHORT_ENTRY_BYTES: u64 = 16;

/// The disk space that waits for reuse, or for readers to let go of it.
#[derive(Default)]
pub(crate) struct UnusedSpace {
    pub(crate) free_pages: u64,
    pub(crate) pinned_pages: u64,
    pub(crate) pinned_log_bytes: u64,
}

/// How a file's pages are used.
pub(crate) struct Usage {
    pub(crate) end: PageNo,
    free_pages: u32,
    held_pages: u32,
    /// What the keys and values would take with nothing between them.
    live_pages: f64,
}

impl Usage {
    pub(crate) fn of(space: &Space, catalogue: &Catalogue) -> Self {
        let (end, free_pages, held_pages) = (space.end(), space.free_pages(), space.held_pages());
        // Long values and large sets fill at least three quarters of their pages.
        let others = external_pages(end.0 - free_pages, catalogue) * 0.75;
        let live_pages = catalogue.tables().map(live_pages).sum::<f64>() + others;
        Self { end, free_pages, held_pages, live_pages }
    }

    /// Where the file could end, with a little room for the blocks that lead to moved ones.
    pub(crate) fn packed_end(&self) -> PageNo {
        PageNo(self.end.0 - self.free_pages).plus(self.end.0 / 256 + 2)
    }

    pub(crate) fn has_free_pages(&self) -> bool {
        self.free_pages > 0
    }

    pub(crate) fn is_wasteful(&self) -> bool {
        self.free_pages > (self.end.0 / 8).max(TOLERATED_PAGES)
    }

    /// Whether the file is too large, and its free pages have a part in that.
    pub(crate) fn misses_aim(&self) -> bool {
        let end = f64::from(self.end.0);
        end > TOLERATED_RATIO * self.live_pages && is_worth_a_pass(self.free_pages.into(), end)
    }

    /// Whether holes, and not readers of older roots, are what keeps the file long.
    pub(crate) fn is_fragmented(&self) -> bool {
        (self.is_wasteful() || self.misses_aim())
            && self.held_pages <= TOLERATED_PAGES + self.end.0 / 256
    }

    /// A checkpoint of a small index leaves half the file free, and the next one needs that half.
    pub(crate) fn is_mostly_free(&self) -> bool {
        self.free_pages > (self.end.0 / 3 * 2).max(TOLERATED_PAGES_WHILE_OPEN)
    }
}

/// The pages, of `used_pages`, that lie outside the buckets: mostly long values and large sets.
pub(crate) fn external_pages(used_pages: u32, catalogue: &Catalogue) -> f64 {
    (f64::from(used_pages) - catalogue.tables().map(bucket_pages).sum::<f64>()).max(0.0)
}

/// Whether sparse changes have left the table's pages so empty that it misses the aim.
pub(crate) fn is_loose(table: &StoredTable) -> bool {
    let pages = size_of(table).leaf_pages as f64;
    // However it is packed, each bucket ends in a page that is not full.
    let packed_pages = TableSize::packed(table, PageNo(u32::MAX)).leaf_pages as f64
        + f64::from(table.directory.count().get());
    bucket_pages(table) > TOLERATED_RATIO * live_pages(table)
        && is_worth_a_pass(pages - packed_pages, pages)
}

fn is_worth_a_pass(gained_pages: f64, pages: f64) -> bool {
    gained_pages > (SMALLEST_GAIN * pages).max(TOLERATED_PAGES.into())
}

fn size_of(table: &StoredTable) -> TableSize {
    TableSize::of(table, PageNo(u32::MAX))
}

fn bucket_pages(table: &StoredTable) -> f64 {
    size_of(table).bucket_pages() as f64
}

fn live_pages(table: &StoredTable) -> f64 {
    let size = size_of(table);
    let live_bytes = size.payload_bytes(table.tally.bytes.get());
    live_bytes.max(SHORT_ENTRY_BYTES * size.entries) as f64 / PAGE_BYTES as f64
}
