//! The arithmetic of linear hashing.

use crate::model::order::{Position, Span};
use crate::tree::Fraction;

/// A one, followed by the bits that the bucket's hashes start with. Bucket `n` splits into
/// `2n` and `2n + 1`, and a table of `n` buckets has exactly the buckets `n..2n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bucket(pub(super) u32);

impl Bucket {
    /// The first and the last rank in the bucket.
    #[inline(always)]
    pub(crate) fn ranks(self) -> (u64, u64) {
        let bit_count = self.0.ilog2();
        let first = u64::from(self.0) << (63 - bit_count) << 1;
        (first, first | u64::MAX >> bit_count)
    }

    /// How far `rank`, which is in this bucket, lies through it.
    #[inline]
    pub(crate) fn fraction(self, rank: u64) -> Fraction {
        rank << self.0.ilog2()
    }

    pub(crate) fn span(self) -> Span<'static> {
        let (first, last) = self.ranks();
        Span { start: Position::first_of(first), end: last.checked_add(1).map(Position::first_of) }
    }

    pub(super) fn halves(self) -> [Self; 2] {
        [Self(2 * self.0), Self(2 * self.0 + 1)]
    }
}

/// The number of buckets, which holds both the level and the split pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BucketCount(pub(super) u32);

impl BucketCount {
    pub(crate) const ONE: Self = Self(1);
    pub(super) const MAX: Self = Self(1 << 30);

    pub(crate) fn get(self) -> u32 {
        self.0
    }

    #[inline]
    pub(crate) fn level(self) -> u32 {
        self.0.ilog2()
    }

    pub(crate) fn split_pointer(self) -> u32 {
        self.0 - (1 << self.level())
    }

    pub(super) fn next_to_split(self) -> Bucket {
        Bucket(self.0)
    }

    #[inline(always)]
    pub(crate) fn bucket_of(self, rank: u64) -> Bucket {
        let if_split = ((1 << 63 | rank >> 1) >> (62 - self.level())) as u32;
        Bucket(if_split >> u32::from(if_split >= 2 * self.0))
    }

    /// The buckets in hash order, starting with the one that holds `rank`.
    pub(crate) fn buckets_from(self, rank: u64) -> impl Iterator<Item = Bucket> {
        std::iter::successors(Some(self.bucket_of(rank)), move |bucket| {
            bucket.ranks().1.checked_add(1).map(|rank| self.bucket_of(rank))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_buckets_tile_the_hashes_at_every_size() {
        for count in (1..70).map(BucketCount) {
            let buckets: Vec<_> = count.buckets_from(0).collect();
            assert_eq!(buckets.len(), count.0 as usize);
            assert_eq!(buckets[0].ranks().0, 0);
            assert!(buckets.windows(2).all(|pair| pair[0].ranks().1 + 1 == pair[1].ranks().0));
            assert!(buckets.iter().all(|bucket| count.bucket_of(bucket.ranks().1) == *bucket));
        }
    }

    #[test]
    fn one_more_bucket_changes_only_the_one_at_the_split_pointer() {
        for count in (1..70).map(BucketCount) {
            let mut expected: Vec<_> = count.buckets_from(0).collect();
            let at = 2 * count.split_pointer() as usize;
            assert_eq!(expected[at], count.next_to_split());
            expected.splice(at..=at, count.next_to_split().halves());
            assert_eq!(BucketCount(count.0 + 1).buckets_from(0).collect::<Vec<_>>(), expected);
        }
    }
}
