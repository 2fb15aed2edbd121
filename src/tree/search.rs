//! The binary search within a node.
//!
//! No step branches on its comparison, which would be mispredicted half of the time. The processor
//! then cannot run ahead either, so each step fetches the entries that the next may compare.

use std::hint::select_unpredictable;

use super::{Entry, Node, NotFound, Search};
use crate::model::order::{Order, Position, prefix_rank, same_bytes};
use crate::storage::memory::CACHE_LINE_BYTES;

/// The first three steps of a search compare entries at the eighths of the node.
const EIGHTHS: [usize; 7] = [4, 2, 6, 1, 3, 5, 7];

/// A search for the last entry at or before a position, or else the first entry.
#[derive(Clone, Copy)]
pub(super) struct Bisection {
    /// That entry is among the `len` from `first`.
    pub(super) first: usize,
    pub(super) len: usize,
}

impl Bisection {
    #[inline]
    pub(super) fn of(node: &Node<'_>) -> Self {
        Self { first: 0, len: node.len() }
    }

    /// The entry that the next step compares.
    #[inline]
    pub(super) fn middle(self) -> usize {
        self.first + self.len / 2
    }

    /// Keeps the half that has `at`, given the position of the middle entry.
    #[inline(always)]
    pub(super) fn step(&mut self, middle: Position<'_>, at: Position<'_>) {
        let is_reached =
            if middle.rank == at.rank { middle.key <= at.key } else { middle.rank < at.rank };
        self.first = select_unpredictable(is_reached, self.middle(), self.first);
        self.len -= self.len / 2;
    }
}

impl<'a> Node<'a> {
    /// The position of a leaf's entry in byte order.
    #[inline(always)]
    pub(super) fn byte_position(&self, index: usize) -> Option<Position<'a>> {
        const KEPT_BITS: [u64; 9] =
            [0, !0 << 56, !0 << 48, !0 << 40, !0 << 32, !0 << 24, !0 << 16, !0 << 8, !0];
        let (onward, key_len) = self.key_onward(index)?;
        // Masking what follows a short key spares a branch on its length.
        let rank = prefix_rank(onward) & KEPT_BITS[key_len.min(size_of::<u64>())];
        Some(Position { rank, key: onward.get(..key_len)? })
    }

    /// The index of the last entry at or before `at`, or else zero.
    #[inline(always)]
    fn bisect(
        &self,
        at: Position<'_>,
        position: impl Fn(usize) -> Option<Position<'a>>,
    ) -> Option<usize> {
        let mut search = Bisection::of(self);
        while search.len > 1 {
            let quarter = (search.len - search.len / 2) / 2;
            self.prefetch(search.first + quarter);
            self.prefetch(search.middle() + quarter);
            search.step(position(search.middle())?, at);
        }
        Some(search.first)
    }

    /// The index of a branch's child that would hold `at`. The first takes all below the second.
    #[inline]
    pub(super) fn child_index(&self, at: Position<'_>) -> Option<usize> {
        self.bisect(at, |index| self.separator_at(index))
    }

    /// The index of the one entry of a leaf that may be at `at`.
    #[inline]
    fn nearest(&self, order: Order<'_>, at: Position<'_>) -> Option<usize> {
        // Each order has its own loop, so that comparing bytes does not carry the hash's code along.
        match order {
            Order::Bytes => self.bisect(at, |index| self.byte_position(index)),
            Order::Hash(_) => {
                self.bisect(at, |index| Some(order.position(self.entry(index)?.pair.key())))
            }
        }
    }

    /// The index of a leaf's first entry at or after `at`.
    pub(super) fn seek(&self, order: Order<'_>, at: Position<'_>) -> Option<usize> {
        let index = self.nearest(order, at)?;
        Some(index + usize::from(order.position(self.entry(index)?.pair.key()) < at))
    }

    #[inline]
    pub(super) fn find(&self, order: Order<'_>, at: Position<'_>) -> Search<Entry<'a>> {
        self.compare(self.nearest(order, at).ok_or(NotFound::Unknown)?, at.key)
    }

    /// The outcome of a search for `key` that has ended at `index`.
    #[inline]
    pub(super) fn compare(&self, index: usize, key: &[u8]) -> Search<Entry<'a>> {
        match self.entry(index) {
            Some(entry) if same_bytes(key, entry.pair.key()) => Ok(entry),
            Some(_) => Err(NotFound::Absent),
            None => Err(NotFound::Unknown),
        }
    }
}

/// About where the search of a node of `len` bytes reads first: the header, any slots, and the eighths.
#[inline(always)]
pub(super) fn likely_probes(len: usize) -> impl Iterator<Item = usize> {
    let front = [0, 1, 2, 3].map(|line| line * CACHE_LINE_BYTES);
    front.into_iter().chain(EIGHTHS.map(|eighth| len / 8 * eighth))
}
