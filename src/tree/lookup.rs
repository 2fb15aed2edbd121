//! Finding one key.
//!
//! Hashes are uniform, so a rank's place among a bucket's leaves can be guessed. The leaf's
//! [guide](super::guide) then names the entry, and reading that is the one trip to memory.
//!
//! Each step is written over plain bytes. It runs inline on a mapped block that was checked
//! before, and otherwise behind a call that reads the block.

use std::borrow::Cow;

use super::branch::{GuidedChild, PlainChild};
use super::guide::{Candidates, Guide};
use super::page::{FAN_OUT, HEADER_BYTES, Slot};
use super::{Entry, Page, Tree};
use crate::error::Result;
use crate::order::{Order, Position, same_bytes};
use crate::pager::{BlockRef, Check, Pages};
use crate::record::Pair;
use crate::storage::memory::{CACHE_LINE_BYTES, prefetch};

/// How far a rank lies through its bucket, in 65,536ths.
pub(crate) type Fraction = u16;

/// The leaf that would hold a key, not yet read. The default holds nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Leaf {
    block: BlockRef,
    guide: Guide,
    candidates: Candidates,
    /// There is no guide, or it was no help.
    must_search: bool,
}

/// An entry's value as its leaf holds it.
pub(crate) struct Stored<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    pub(crate) is_external: bool,
}

impl<'a> From<Entry<'a>> for Stored<'a> {
    #[inline(always)]
    fn from(entry: Entry<'a>) -> Self {
        Self { bytes: Cow::Borrowed(entry.pair.value()), is_external: entry.is_external }
    }
}

/// A bucket's branch, and a guess at the child that a rank falls in.
#[derive(Clone, Copy)]
pub(crate) struct GuidedBranch<'a> {
    branch: &'a [u8],
    children: &'a [GuidedChild],
    guess: usize,
}

impl<'a> GuidedBranch<'a> {
    #[inline(always)]
    fn new(branch: &'a [u8], fraction: Fraction) -> Option<Self> {
        let children = Page::guided_children(branch)?;
        Some(Self { branch, children, guess: (usize::from(fraction) * children.len()) >> 16 })
    }

    #[inline(always)]
    pub(crate) fn prefetch_children(self) {
        let guessed = self.children.as_ptr().wrapping_add(self.guess);
        [-2, 0, 2, 3].into_iter().for_each(|distance| prefetch(guessed.wrapping_offset(distance)));
    }

    /// Finds the child, and fetches its tags.
    #[inline(always)]
    pub(crate) fn listed(self, rank: u64) -> Option<Listed<'a>> {
        let child = self.children.get(child_near(self.children, self.guess, rank))?;
        // Fetching a guess at the entry as well gained hits 4%, and cost misses more.
        for offset in child.guide.likely_offsets(rank) {
            prefetch(self.branch.as_ptr().wrapping_add(offset));
        }
        Some(Listed { branch: self.branch, child })
    }
}

/// A leaf as its branch lists it.
#[derive(Clone, Copy)]
pub(crate) struct Listed<'a> {
    branch: &'a [u8],
    child: &'a GuidedChild,
}

impl Listed<'_> {
    #[inline(always)]
    pub(crate) fn leaf(self, rank: u64) -> Leaf {
        let GuidedChild { block, guide, .. } = *self.child;
        let candidates = guide.candidates(self.branch, rank);
        Leaf {
            block,
            guide,
            candidates: candidates.unwrap_or_default(),
            must_search: candidates.is_none(),
        }
    }
}

impl Tree {
    /// For a bucket with one branch that was checked before.
    #[inline(always)]
    pub(crate) fn quick_branch(
        self,
        pages: &Pages,
        fraction: Fraction,
    ) -> Option<GuidedBranch<'_>> {
        GuidedBranch::new(pages.checked(self.root).filter(|_| self.height == 1)?, fraction)
    }

    /// Goes down through the branches.
    #[inline(always)]
    pub(crate) fn leaf_for(
        self,
        pages: &Pages,
        at: Position<'_>,
        fraction: Fraction,
    ) -> Result<Leaf> {
        match self.quick_branch(pages, fraction).and_then(|branch| branch.listed(at.rank)) {
            Some(listed) => Ok(listed.leaf(at.rank)),
            None => self.descend(pages, at, fraction),
        }
    }

    #[inline(never)]
    fn descend(mut self, pages: &Pages, at: Position<'_>, fraction: Fraction) -> Result<Leaf> {
        while self.height > 0 {
            let block = pages.read(self.root, Check::Once)?;
            if self.height == 1
                && let Some(listed) =
                    GuidedBranch::new(&block, fraction).and_then(|branch| branch.listed(at.rank))
            {
                return Ok(listed.leaf(at.rank));
            }
            prefetch_pivots(&block);
            let child = match Page::plain_children(&block) {
                Some(children @ [_, others @ ..]) => {
                    let index = others.partition_point(|child: &PlainChild| child.rank <= at.rank);
                    if let Some(next) = others.get(index).filter(|_| self.height == 1) {
                        prefetch_guess(pages, &children[index], next, at.rank);
                    }
                    Some(children[index].block)
                }
                _ => Page::parse(&block).and_then(|page| page.child_block(page.child_index(at)?)),
            };
            let root = child.filter(|c| !c.is_none()).ok_or_else(|| pages.malformed(self.root))?;
            self = Self { root, height: self.height - 1 };
        }
        Ok(Leaf { block: self.root, must_search: !self.is_empty(), ..Leaf::default() })
    }

    pub(crate) fn find<'a>(
        self,
        pages: &'a Pages,
        order: Order<'_>,
        key: &[u8],
    ) -> Result<Option<Stored<'a>>> {
        let at = order.position(key);
        self.descend(pages, at, 0)?.find(pages, order, at)
    }
}

/// Fetches what a search of this page reads first: the header, any slots, and the first pivots.
#[inline(always)]
fn prefetch_pivots(page: &[u8]) {
    let (front, pivots) = (
        (0..4).map(|line| line * CACHE_LINE_BYTES),
        (1..FAN_OUT).map(|part| part * page.len() / FAN_OUT),
    );
    front.chain(pivots).for_each(|offset| prefetch(page.as_ptr().wrapping_add(offset)));
}

/// Fetches the part of a B-tree's leaf that would hold `rank` if the keys were spread evenly.
#[inline(always)]
fn prefetch_guess(pages: &Pages, leaf: &PlainChild, next: &PlainChild, rank: u64) {
    let per_byte = next.rank.get().wrapping_sub(leaf.rank.get()) / leaf.block.len().max(1) as u64;
    if let Some(guess) = rank.wrapping_sub(leaf.rank.get()).checked_div(per_byte) {
        let first = (guess as usize).min(leaf.block.len()).saturating_sub(6 * CACHE_LINE_BYTES);
        pages.prefetch(leaf.block, (0..=12).map(|line| first + line * CACHE_LINE_BYTES));
    }
}

/// The last child whose rank is at most `rank`, or the first.
#[inline(always)]
fn child_near(children: &[GuidedChild], guess: usize, rank: u64) -> usize {
    // The guess is seldom off by more than two. Counting spares the mispredicted branches.
    let first = guess.saturating_sub(2).min(children.len().saturating_sub(6));
    if let Some(near) = children.get(first..).and_then(<[_]>::first_chunk::<6>) {
        let count = near.iter().filter(|child| child.rank <= rank).count();
        if (count > 0) & ((count < 6) | (first + 6 == children.len())) {
            return first + count - 1;
        }
    }
    children.partition_point(|child| child.rank <= rank).saturating_sub(1)
}

impl Leaf {
    /// The leaf, if finding the key takes reading it.
    #[inline(always)]
    pub(crate) fn needed_block(&self) -> Option<BlockRef> {
        (self.must_search || self.candidates.bits != 0).then_some(self.block)
    }

    /// Fetches the first candidate, and what it takes to find that.
    #[inline(always)]
    pub(crate) fn prefetch(&self, pages: &Pages) {
        if self.candidates.bits == 0 {
            return;
        }
        let index =
            usize::from(self.candidates.first) + self.candidates.bits.trailing_zeros() as usize;
        let start = self.guide.entry_offset(self.block.len(), index);
        let last = self.guide.entry_len().saturating_sub(1);
        pages.prefetch(self.block, [start, start + last.min(3 * CACHE_LINE_BYTES)]);
        if last >= CACHE_LINE_BYTES {
            pages.prefetch(self.block, [start + CACHE_LINE_BYTES, start + 2 * CACHE_LINE_BYTES]);
        }
        if self.guide.uniform_key_len().is_none() {
            let (slot, spread) = (HEADER_BYTES + index * size_of::<Slot>(), CACHE_LINE_BYTES);
            pages.prefetch(
                self.block,
                [0, slot, start.saturating_sub(spread), start + last + spread],
            );
        }
    }

    /// The outer `None` says that the leaf is malformed, the inner that the key is absent.
    #[inline(always)]
    fn find_in<'b>(
        &self,
        leaf: &'b [u8],
        order: Order<'_>,
        at: Position<'_>,
    ) -> Option<Option<Entry<'b>>> {
        if self.must_search {
            prefetch_pivots(leaf);
            return Page::parse(leaf)?.find(order, at);
        }
        let Candidates { first, mut bits } = self.candidates;
        while bits != 0 {
            let index = usize::from(first) + bits.trailing_zeros() as usize;
            let entry = match self.guide.uniform_key_len() {
                // The guide says all that the header would, which spares its cache line.
                Some(key_len) => {
                    let entry_len = self.guide.entry_len();
                    let bytes = leaf.get(HEADER_BYTES + index * entry_len..)?.get(..entry_len)?;
                    Entry {
                        pair: (key_len <= entry_len).then_some(Pair { bytes, key_len })?,
                        is_external: false,
                    }
                }
                None => Page::parse(leaf)?.entry(index)?,
            };
            if same_bytes(entry.pair.key(), at.key) {
                return Some(Some(entry));
            }
            bits &= bits - 1;
        }
        Some(None)
    }

    /// Whether a lookup of `at` comes to `entry`, which lies in `block`, whose bytes are `leaf`.
    pub(crate) fn leads_to(
        &self,
        (block, leaf): (BlockRef, &[u8]),
        order: Order<'_>,
        at: Position<'_>,
        entry: Entry<'_>,
    ) -> bool {
        let found = self.find_in(leaf, order, at).flatten();
        self.needed_block() == Some(block)
            && found.is_some_and(|found| {
                std::ptr::eq(found.pair.bytes, entry.pair.bytes)
                    && found.is_external == entry.is_external
            })
    }

    /// As [`Self::find`], or `None` where that would have to read or to fail.
    #[inline(always)]
    pub(crate) fn quick_find<'a>(
        &self,
        pages: &'a Pages,
        order: Order<'_>,
        at: Position<'_>,
    ) -> Option<Option<Entry<'a>>> {
        match self.needed_block() {
            Some(block) => self.find_in(pages.checked(block)?, order, at),
            None => Some(None),
        }
    }

    pub(crate) fn find<'a>(
        &self,
        pages: &'a Pages,
        order: Order<'_>,
        at: Position<'_>,
    ) -> Result<Option<Stored<'a>>> {
        let Some(block) = self.needed_block() else { return Ok(None) };
        let leaf = pages.read(block, Check::Once)?;
        let found = self.find_in(&leaf, order, at).ok_or_else(|| pages.malformed(block))?;
        Ok(found.map(|entry| Stored {
            bytes: leaf.part(entry.pair.value()),
            is_external: entry.is_external,
        }))
    }
}
