//! Records that fit in memory together, and the radix sort that orders them.

use std::ops::Range;

use super::{Job, PARTITION_BITS, ties};
use crate::error::Result;
use crate::record::{Change, Record, Subject};

/// What sorting takes for each record besides its bytes: an item, and its share of the bins.
pub(super) const OVERHEAD_BYTES: usize = size_of::<Item>() + size_of::<u32>();
/// Larger bins come from skew, and are left to a general sort.
const LARGEST_INSERTION_SORT: usize = 24;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Item {
    pub(super) rank: u64,
    pub(super) offset: u32,
    len: u32,
}

impl Item {
    /// `bytes` are those of the item's piece.
    #[inline(always)]
    pub(super) fn subject(self, bytes: &[u8]) -> Subject<'_> {
        Record::at(&bytes[self.offset as usize..]).map(Record::subject).unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Piece {
    pub(super) bytes: Vec<u8>,
    pub(super) items: Vec<Item>,
}

impl Piece {
    #[inline(always)]
    pub(super) fn encoded(&self, item: Item) -> &[u8] {
        &self.bytes[item.offset as usize..][..item.len as usize]
    }

    #[inline(always)]
    pub(super) fn change(&self, index: usize) -> Option<Change<'_>> {
        let item = *self.items.get(index)?;
        Some(Change { rank: item.rank, record: Record::at(self.encoded(item))? })
    }

    /// Adds a record that sorts after all others.
    #[inline]
    pub(super) fn push(&mut self, rank: u64, encoded: &[u8]) {
        self.items.push(Item { rank, offset: self.bytes.len() as u32, len: encoded.len() as u32 });
        self.bytes.extend_from_slice(encoded);
    }

    pub(super) fn pop(&mut self) {
        if let Some(item) = self.items.pop() {
            self.bytes.truncate(item.offset as usize);
        }
    }

    /// Makes room for records of this size, and holds no more than about `most_bytes`.
    pub(super) fn fit(&mut self, len: usize, count: usize, most_bytes: usize) {
        let held_bytes = self.bytes.capacity() + self.items.capacity() * OVERHEAD_BYTES;
        if self.bytes.capacity() < len || self.items.capacity() < count || held_bytes > most_bytes {
            // Partitions differ a little, and this room spares the next from starting afresh.
            *self = Self::default();
            self.bytes.reserve_exact(len + len / 32);
            self.items.reserve_exact(count + count / 32);
        }
    }

    /// Makes items for up to `most` of the whole records in `bytes`, sorted and without
    /// duplicates, and returns the bytes that those records take.
    pub(super) fn sort(
        &mut self,
        job: &Job,
        partitions: &Range<usize>,
        most: usize,
        bins: &mut Vec<u32>,
    ) -> Result<usize> {
        let used = if job.order().is_hash() {
            self.radix_sort(job, partitions, most, bins)
        } else {
            self.items.clear();
            let used = for_each_item(&self.bytes, job, most, |item| self.items.push(item));
            self.items.sort_unstable_by_key(|item| item.rank);
            used
        };
        self.settle_ties(job)?;
        Ok(used)
    }

    /// Deals the items into about as many bins, which cut the partitions' hashes evenly. Hashing each
    /// key twice costs less than a second array would.
    fn radix_sort(
        &mut self,
        job: &Job,
        partitions: &Range<usize>,
        most: usize,
        bins: &mut Vec<u32>,
    ) -> usize {
        let bin_count = most.max(1);
        let first_rank = (partitions.start as u64) << (64 - PARTITION_BITS);
        let scale = ((bin_count as u64) << PARTITION_BITS) / partitions.len() as u64;
        let bin_of = |item: Item| {
            let bin = (u128::from(item.rank.wrapping_sub(first_rank)) * u128::from(scale)) >> 64;
            (bin as usize).min(bin_count - 1)
        };
        bins.clear();
        bins.reserve_exact(bin_count);
        bins.resize(bin_count, 0);
        let used = for_each_item(&self.bytes, job, most, |item| bins[bin_of(item)] += 1);
        let (mut total, mut largest) = (0, 0);
        for bin in bins.iter_mut() {
            largest = largest.max(*bin);
            total += std::mem::replace(bin, total);
        }
        self.items.resize(total as usize, Item::default());
        for_each_item(&self.bytes, job, most, |item| {
            let next = &mut bins[bin_of(item)];
            self.items[*next as usize] = item;
            *next += 1;
        });
        if largest as usize <= LARGEST_INSERTION_SORT {
            insertion_sort(&mut self.items);
        } else {
            self.items
                .chunk_by_mut(|a, b| bin_of(*a) == bin_of(*b))
                .for_each(<[Item]>::sort_unstable);
        }
        used
    }

    /// Orders the records of each rank, and keeps one for each subject.
    fn settle_ties(&mut self, job: &Job) -> Result<()> {
        let Self { bytes, items } = self;
        let mut has_duplicates = false;
        for tied in items.chunk_by_mut(|a, b| a.rank == b.rank).filter(|tied| tied.len() > 1) {
            has_duplicates |= ties::sort(tied, bytes);
        }
        if !has_duplicates {
            return Ok(());
        }
        let mut failure = Ok(());
        items.dedup_by(|later, earlier| {
            let is_duplicate =
                later.rank == earlier.rank && later.subject(bytes) == earlier.subject(bytes);
            if is_duplicate && failure.is_ok() {
                match job.keeps_later(later.subject(bytes).0) {
                    Ok(true) => *earlier = *later,
                    kept => failure = kept.map(drop),
                }
            }
            is_duplicate
        });
        failure
    }
}

#[inline(always)]
fn for_each_item(bytes: &[u8], job: &Job, most: usize, mut visit: impl FnMut(Item)) -> usize {
    let (mut rest, mut offset, order) = (bytes, 0, job.order());
    for _ in 0..most {
        let Some(record) = Record::take(&mut rest) else { break };
        let end = (bytes.len() - rest.len()) as u32;
        visit(Item { rank: order.rank(record.pair.key()), offset, len: end - offset });
        offset = end;
    }
    offset as usize
}

/// For items that are nearly in place.
fn insertion_sort(items: &mut [Item]) {
    for index in 1..items.len() {
        let (item, mut place) = (items[index], index);
        while place > 0 && items[place - 1].rank > item.rank {
            items[place] = items[place - 1];
            place -= 1;
        }
        items[place] = item;
    }
}
