//! Going down a tree to the leaf of one key.

use super::search::likely_probes;
use super::{Leaf, Node, NotFound, Place, Search, Stored, Tree};
use crate::model::error::Result;
use crate::model::order::{Order, Position};
use crate::pager::{BlockRef, Mapped, PageReader};
use crate::storage::memory::CACHE_LINE_BYTES;

/// How far a rank lies through a stretch of ranks, such as its bucket, in units of 2⁻⁶⁴.
pub(crate) type Fraction = u64;

/// Which of `count` equal parts lies at `fraction`, and how far through that part it lies.
#[inline(always)]
pub(crate) fn part_at(fraction: Fraction, count: usize) -> (usize, Fraction) {
    let product = u128::from(fraction) * count as u128;
    ((product >> Fraction::BITS) as usize, product as Fraction)
}

impl Tree {
    /// Reads the branches on the way. `fraction` is of the tree's ranks, and only steers a guess.
    #[inline(never)]
    pub(crate) fn leaf_for(
        mut self,
        pages: &PageReader,
        at: Position<'_>,
        fraction: Fraction,
    ) -> Result<Leaf> {
        let ahead = self.map_to_prefetch(pages.mapped());
        while self.height > 0 {
            let branch = pages.read_branch(self.top)?;
            if self.height == 1
                && let Some(children @ [_, ..]) = Node::guided_children(&branch)
                && let place = Place::search(&branch, children, fraction, at.rank)
                && let Some(listed) = place.listed(at.rank)
            {
                listed.prefetch_tags();
                return Ok(listed.leaf());
            }
            self = self.step_down(&branch, at, ahead).ok_or_else(|| pages.malformed(self.top))?;
        }
        Ok(Leaf::unguided(self.top))
    }

    pub(crate) fn find<'a>(
        self,
        pages: &'a PageReader,
        order: Order<'_>,
        key: &[u8],
    ) -> Result<Option<Stored<'a>>> {
        let at = order.position(key);
        self.leaf_for(pages, at, 0)?.find(pages, order, at)
    }

    /// The value at `at`, as far as mapped blocks that were checked before show it. It uses no guide.
    #[inline(always)]
    pub(crate) fn quick_find<'a>(
        mut self,
        map: &'a Mapped,
        order: Order<'_>,
        at: Position<'_>,
    ) -> Search<&'a [u8]> {
        if self.is_empty() {
            return Err(NotFound::Absent);
        }
        let ahead = self.map_to_prefetch(Some(map));
        loop {
            let top = map.checked(self.top).ok_or(NotFound::Unknown)?;
            if self.height == 0 {
                return Node::parse(top).ok_or(NotFound::Unknown)?.find(order, at)?.inline_value();
            }
            self = self.step_down(top, at, ahead).ok_or(NotFound::Unknown)?;
        }
    }

    /// A tree of one plain branch fits in the processor's cache, and needs no prefetching.
    #[inline]
    fn map_to_prefetch(self, map: Option<&Mapped>) -> Option<&Mapped> {
        map.filter(|_| self.height > 1)
    }

    /// The subtree that would hold `at`, given this tree's top. It is fetched through `ahead`.
    #[inline]
    fn step_down(self, top: &[u8], at: Position<'_>, ahead: Option<&Mapped>) -> Option<Self> {
        let branch = Node::parse(top)?;
        let index = branch.child_index(at)?;
        let child = branch.child_block(index)?;
        if let Some(map) = ahead {
            map.prefetch(child, likely_probes(child.len()));
            if self.height == 1
                && !branch.has_slots()
                && let Some(ranks) = branch.child_ranks(index)
            {
                prefetch_guess(map, child, ranks, at.rank);
            }
        }
        Some(Self { top: child, height: self.height - 1 })
    }
}

/// Fetches the part of a B-tree's leaf that would hold `rank` if its keys were spread evenly.
#[inline]
fn prefetch_guess(map: &Mapped, leaf: BlockRef, [start, end]: [u64; 2], rank: u64) {
    let per_byte = end.wrapping_sub(start) / leaf.len().max(1) as u64;
    if let Some(guess) = rank.wrapping_sub(start).checked_div(per_byte) {
        let first = (guess as usize).min(leaf.len()).saturating_sub(6 * CACHE_LINE_BYTES);
        map.prefetch(leaf, (0..13).map(|line| first + line * CACHE_LINE_BYTES));
    }
}
