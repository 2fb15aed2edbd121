//! A leaf whose entries are all known to make sense, with their ranks.

use std::ops::Range;

use super::{Entry, Node};
use crate::model::order::Order;

/// Hashing all keys in one short loop lets the processor overlap them.
pub(super) struct RankedLeaf<'a> {
    node: Node<'a>,
    ranks: Vec<u64>,
}

impl<'a> RankedLeaf<'a> {
    /// Returns `None` if an entry is malformed.
    pub(super) fn of(node: Node<'a>, order: Order<'_>) -> Option<Self> {
        let mut ranks = vec![0; node.len()];
        for (index, rank) in ranks.iter_mut().enumerate() {
            *rank = order.rank(node.entry(index)?.pair.key());
        }
        Some(Self { node, ranks })
    }

    /// An entry with its rank, or `None` past the last.
    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<(u64, Entry<'a>)> {
        Some((*self.ranks.get(index)?, self.node.entry(index)?))
    }

    /// The entries from `first` on whose ranks lie below `rank`.
    #[inline]
    pub(super) fn run_below(&self, first: usize, rank: u64) -> Range<usize> {
        first..first + self.ranks[first..].iter().take_while(|&&other| other < rank).count()
    }

    pub(super) fn node(&self) -> Node<'a> {
        self.node
    }

    pub(super) fn ranks(&self) -> &[u64] {
        &self.ranks
    }
}
