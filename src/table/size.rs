//! How many pages a table takes, or will take.

use super::directory::SEGMENT_BUCKETS;
use super::{StoredTable, stays_inline};
use crate::model::limits::PAGE_BYTES;
use crate::pager::PageNo;

/// What a record spends on its head, as a rule.
const HEAD_BYTES: u64 = 3;
/// What a leaf spends on its header, and on an entry's slot where sizes differ.
const LEAF_HEADER_BYTES: u64 = 10;
const SLOT_BYTES: u64 = 5;
/// What a branch spends on a leaf, with a share of its own unused end, and on two entries' first tags.
const BRANCH_BYTES_PER_LEAF: u64 = 56;
const BRANCH_BYTES_PER_TWO_ENTRIES: u64 = 3;
/// What stands in a bucket for a set that has moved out.
const LARGE_SET_BYTES: u64 = 21;
/// So many entries count as a page, if that gives more than their leaves do.
const ENTRIES_PER_PAGE_OF_WEIGHT: u64 = 96;

/// A table's entries, and the pages of the leaves that hold them.
#[derive(Clone, Copy, Default)]
pub(crate) struct TableSize {
    pub(crate) entries: u64,
    pub(crate) leaf_pages: u64,
}

impl TableSize {
    /// What records of `bytes` in all will make, in leaves filled to `fill_bytes`. It errs high.
    pub(crate) fn of_records(
        (count, bytes): (u64, u64),
        has_long_values: bool,
        fill_bytes: usize,
    ) -> Self {
        // Entries of one size have no slots, unless they point to their values.
        let slot_bytes =
            if bytes.is_multiple_of(count) && !has_long_values { 1 } else { SLOT_BYTES };
        let bytes = (bytes + (slot_bytes + 1) * count).saturating_sub(HEAD_BYTES * count);
        // The entry that does not fit leaves the end of a page empty, unless leaves are made full.
        let most_lost_bytes = fill_bytes / if fill_bytes == PAGE_BYTES { 25 } else { 4 };
        let fill_bytes = fill_bytes as u64;
        let lost_bytes = (bytes / count.max(1) * 2 / 3).min(most_lost_bytes as u64);
        Self { entries: count, leaf_pages: bytes / (fill_bytes - lost_bytes) * 33 / 32 }
    }

    /// The bytes of one record that stands for a key with `count` values of `bytes` in all. Of those a
    /// map keeps one.
    pub(crate) fn record_bytes(
        key_len: usize,
        (count, bytes): (u64, u64),
        holds_sets: bool,
    ) -> u64 {
        let value_bytes = match holds_sets {
            false => bytes / count,
            true if stays_inline(count as usize, (bytes + count) as usize) => bytes + count,
            true => LARGE_SET_BYTES,
        };
        HEAD_BYTES + key_len as u64 + value_bytes
    }

    /// What a table takes now, in a file that ends at `end`.
    pub(crate) fn of(table: &StoredTable, end: PageNo) -> Self {
        Self::within(table.tally.entries.get(), table.tally.pages.get(), end)
    }

    /// What a table would take with every leaf full.
    pub(crate) fn packed(table: &StoredTable, end: PageNo) -> Self {
        Self::within(table.tally.entries.get(), table.tally.bytes.get() / PAGE_BYTES as u64, end)
    }

    /// A stored count may be any number, but the file bounds the true one.
    pub(super) fn within(entries: u64, leaf_pages: u64, end: PageNo) -> Self {
        Self { entries: entries.min(end.offset() / 2), leaf_pages: leaf_pages.min(end.0.into()) }
    }

    /// The share `part / whole` of this.
    pub(crate) fn scaled(self, part: u64, whole: u64) -> Self {
        let scale = |n: u64| (u128::from(n) * u128::from(part) / u128::from(whole.max(1))) as u64;
        Self { entries: scale(self.entries), leaf_pages: scale(self.leaf_pages) }
    }

    /// What the table counts for when buckets are split, in pages. Small entries count for more than
    /// their leaves, as a branch grows with its entries, and every change to a bucket rewrites it.
    pub(crate) fn weight(self) -> u64 {
        self.leaf_pages.max(self.entries / ENTRIES_PER_PAGE_OF_WEIGHT)
    }

    /// The pages of the leaves, and of the branches over them.
    pub(crate) fn bucket_pages(self) -> u64 {
        let branch_bytes = BRANCH_BYTES_PER_LEAF * self.leaf_pages
            + BRANCH_BYTES_PER_TWO_ENTRIES * self.entries / 2;
        self.leaf_pages + branch_bytes / PAGE_BYTES as u64
    }

    /// The most pages that the directories of `table_count` tables take, if they weigh `weight` in
    /// all and a bucket splits at `bucket_pages`. A table of one bucket needs none.
    pub(crate) fn directory_pages(weight: u64, table_count: u64, bucket_pages: u64) -> u64 {
        let buckets = weight / bucket_pages;
        2 * buckets / u64::from(SEGMENT_BUCKETS) + buckets.min(table_count)
    }

    /// The least that is left of `leaf_bytes` for keys and values, in leaves of this size.
    pub(crate) fn payload_bytes(self, leaf_bytes: u64) -> u64 {
        let overhead_bytes = LEAF_HEADER_BYTES * self.leaf_pages + SLOT_BYTES * self.entries;
        leaf_bytes.saturating_sub(overhead_bytes)
    }
}
