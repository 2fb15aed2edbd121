//! Records that fit in memory together, and their order.

use std::ops::RangeInclusive;

use super::radix::Radix;
use super::{Job, ties};
use crate::model::error::Result;
use crate::model::order::Position;
use crate::model::record::{Change, Record, Subject};

/// What sorting takes for each record besides its bytes: an item, and a place to move it to.
pub(super) const OVERHEAD_BYTES: usize = 2 * size_of::<Item>();

#[derive(Clone, Copy, Default)]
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
    #[inline]
    pub(super) fn encoded(&self, item: Item) -> &[u8] {
        &self.bytes[item.offset as usize..][..item.len as usize]
    }

    #[inline(always)]
    pub(super) fn change(&self, index: usize) -> Option<Change<'_>> {
        let item = *self.items.get(index)?;
        Some(Change { rank: item.rank, record: Record::at(self.encoded(item))? })
    }

    fn position(&self, item: Item) -> Position<'_> {
        Position { rank: item.rank, key: item.subject(&self.bytes).0 }
    }

    /// The position of the last record. Requires one.
    pub(super) fn last(&self) -> Position<'_> {
        self.position(self.items[self.items.len() - 1])
    }

    /// The index of the first record at or after `start`.
    pub(super) fn seek(&self, start: Position<'_>) -> usize {
        self.items.partition_point(|&item| {
            item.rank < start.rank || item.rank == start.rank && self.position(item) < start
        })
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
        ranks: &RangeInclusive<u64>,
        most: usize,
        radix: &mut Radix,
    ) -> Result<usize> {
        let (mut rest, mut offset, order) = (&self.bytes[..], 0, job.order());
        self.items.clear();
        self.items.reserve_exact(most);
        for _ in 0..most {
            let Some(record) = Record::take(&mut rest) else { break };
            let end = (self.bytes.len() - rest.len()) as u32;
            self.items.push(Item {
                rank: order.rank(record.pair.key()),
                offset,
                len: end - offset,
            });
            offset = end;
        }
        if order.is_hash() {
            radix.sort(&mut self.items, ranks);
        } else {
            self.items.sort_unstable_by_key(|item| item.rank);
        }
        self.settle_ties(job)?;
        Ok(offset as usize)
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
