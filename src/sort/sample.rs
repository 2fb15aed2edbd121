//! Guessing how many entries the records will make, when a key may come many times.
//!
//! The sample is the keys of the lowest hashes, each with all its records. It therefore depends
//! neither on the order of the records, nor on how they were shared among producers.

use std::collections::BTreeMap;

use super::long_values::leaf_bytes;
use super::partition::Size;
use super::{Duplicates, Job};
use crate::model::record::Op;

/// Gives a standard error of 6%.
const MOST_KEYS: usize = 256;
/// Even of few keys, no more than one in so many is sampled, as that slows its records.
const LEAST_KEYS_PER_SAMPLE: u64 = 64;

#[derive(Default)]
pub(crate) struct Sample {
    /// The first rank that is not sampled.
    end: u64,
    keys: BTreeMap<u64, Key>,
}

#[derive(Clone, Copy)]
struct Key {
    len: usize,
    values: Size,
}

impl Sample {
    /// Takes nothing if each record makes an entry, or the table has no buckets to prepare.
    pub(super) fn new(job: &Job) -> Self {
        let has_repeats = job.table.holds_sets() || job.duplicates != Duplicates::Fail;
        let is_needed = has_repeats && job.order().is_hash();
        Self {
            end: if is_needed { u64::MAX / LEAST_KEYS_PER_SAMPLE } else { 0 },
            ..Self::default()
        }
    }

    pub(super) fn is_needed(&self) -> bool {
        self.end > 0
    }

    #[inline]
    pub(super) fn wants(&self, rank: u64) -> bool {
        rank < self.end
    }

    #[inline(always)]
    pub(super) fn offer(&mut self, rank: u64, op: Op, key: &[u8], value: &[u8]) {
        if self.wants(rank) {
            let values = Size { record_count: 1, total_bytes: leaf_bytes(op, value) as u64 };
            self.add(rank, Key { len: key.len(), values });
        }
    }

    fn add(&mut self, rank: u64, more: Key) {
        let known = self.keys.entry(rank).or_insert(Key { len: 0, values: Size::default() });
        *known = Key { len: known.len.max(more.len), values: known.values.plus(more.values) };
        if self.keys.len() > MOST_KEYS {
            self.end = self.keys.pop_last().map_or(self.end, |(rank, _)| rank);
        }
    }

    pub(super) fn join(mut self, other: Self) -> Self {
        self.end = self.end.min(other.end);
        self.keys.retain(|&rank, _| rank < self.end);
        for (rank, key) in other.keys {
            if self.wants(rank) {
                self.add(rank, key);
            }
        }
        self
    }

    /// The size of one record for each key, if keys may repeat. `record_bytes` is given a key's
    /// length, and the number and the bytes of its values.
    pub(crate) fn distinct(&self, record_bytes: impl Fn(usize, (u64, u64)) -> u64) -> Option<Size> {
        let scale = u64::MAX.checked_div(self.end)?.min(u32::MAX.into());
        let bytes_of =
            |key: &Key| record_bytes(key.len, (key.values.record_count, key.values.total_bytes));
        let total_bytes = scale * self.keys.values().map(bytes_of).sum::<u64>();
        Some(Size { record_count: scale * self.keys.len() as u64, total_bytes })
    }
}
