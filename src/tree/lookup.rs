//! Finding one key.
//!
//! Hashes are uniform, so a rank's place among a branch's children, and among a leaf's entries,
//! can be guessed from the separators. The guessed entry is fetched together with the tags,
//! which makes most lookups cost one trip to memory.

use std::borrow::Cow;

use super::branch::PlainChild;
use super::page::{Guide, Header};
use super::{Entry, Page, Tree};
use crate::error::Result;
use crate::order::{Order, Position};
use crate::pager::{BlockRef, Check, Pages};
use crate::storage::memory::{CACHE_LINE_BYTES, prefetch};

/// The most lines that a page's tags take, at about 16 bytes an entry.
const TAG_LINES: usize = 5;
/// How many lines on each side of the guessed entry are fetched.
const GUESS_LINES: usize = 4;

/// The ranks that a subtree can hold: the first and the last.
pub(crate) type Ranks = (u64, u64);

/// How far `rank` lies through `ranks`, in 65,536ths.
#[inline(always)]
fn fraction(rank: u64, (first, last): Ranks) -> usize {
    (rank.wrapping_sub(first) / ((last.wrapping_sub(first) >> 16) + 1)).min(0xffff) as usize
}

/// The leaf that would hold a key, not yet read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Leaf {
    pub(crate) block: BlockRef,
    ranks: Ranks,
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

impl Tree {
    /// Where in the root's block the child for `rank` is likely to be listed.
    #[inline(always)]
    fn guess_child(self, rank: u64, ranks: Ranks) -> usize {
        (fraction(rank, ranks) * (self.root.len() / size_of::<PlainChild>())) >> 16
    }

    #[inline(always)]
    pub(crate) fn prefetch_branch(self, pages: &Pages, rank: u64, ranks: Ranks) {
        if let Some(map) = pages.map() {
            let start = self.root.first_page().offset() as usize;
            let guess = start + self.guess_child(rank, ranks) * size_of::<PlainChild>();
            [start, guess, guess + 48].into_iter().for_each(|offset| map.prefetch(offset));
        }
    }

    /// Goes down through the branches. `ranks` only guides the guesses.
    #[inline(always)]
    pub(crate) fn leaf_for(
        mut self,
        pages: &Pages,
        order: Order<'_>,
        at: Position<'_>,
        mut ranks: Ranks,
    ) -> Result<Leaf> {
        while self.height > 0 {
            let block = pages.read(self.root, Check::Once)?;
            let child = Page::parse(&block).and_then(|page| match page.plain_children() {
                Some(children) => {
                    let index = match order {
                        Order::Hash(_) => {
                            walk_from(children, self.guess_child(at.rank, ranks), at.rank)
                        }
                        Order::Bytes => {
                            children[1..].partition_point(|child| child.rank <= at.rank)
                        }
                    };
                    let last = children.get(index + 1).map_or(ranks.1, |next| next.rank.get());
                    ranks = (children[index].rank.get(), last);
                    Some(children[index].block)
                }
                None => page.child_block(page.child_index(at)?),
            });
            let root = child.filter(|c| !c.is_none()).ok_or_else(|| pages.malformed(self.root))?;
            self = Self { root, height: self.height - 1 };
        }
        Ok(Leaf { block: self.root, ranks })
    }

    pub(crate) fn find<'a>(
        self,
        pages: &'a Pages,
        order: Order<'_>,
        key: &[u8],
    ) -> Result<Option<Stored<'a>>> {
        let at = order.position(key);
        self.leaf_for(pages, order, at, (0, u64::MAX))?.find(pages, order, at)
    }
}

/// The last child whose rank is at most `rank`, or the first.
#[inline(always)]
fn walk_from(children: &[PlainChild], guess: usize, rank: u64) -> usize {
    let mut index = guess.min(children.len() - 1);
    // The guess is seldom off by more than two. Counting spares the mispredicted branches.
    if let Some(near) = children.get(index.max(2) - 1..).and_then(<[_]>::first_chunk::<4>) {
        index = index.max(2) - 2 + near.iter().filter(|child| child.rank <= rank).count();
    }
    while index > 0 && children[index].rank > rank {
        index -= 1;
    }
    while children.get(index + 1).is_some_and(|next| next.rank <= rank) {
        index += 1;
    }
    index
}

impl Leaf {
    /// Fetches the header and the tags.
    #[inline(always)]
    pub(crate) fn prefetch_tags(self, pages: &Pages) {
        if let Some(map) = pages.map() {
            let start = self.block.first_page().offset() as usize;
            (0..TAG_LINES).for_each(|line| map.prefetch(start + line * CACHE_LINE_BYTES));
        }
    }

    /// Fetches the lines around the entry's likely place, before the tags tell the true one.
    #[inline(always)]
    pub(crate) fn prefetch_guess(self, pages: &Pages, rank: u64) {
        if let Some(map) = pages.map() {
            let front = size_of::<Header>() + size_of::<Guide>() + 2 * CACHE_LINE_BYTES;
            let body = self.block.len().saturating_sub(front);
            let guess = front + ((fraction(rank, self.ranks) * body) >> 16);
            let first = self.block.first_page().offset() as usize
                + guess.saturating_sub(GUESS_LINES * CACHE_LINE_BYTES);
            (0..=2 * GUESS_LINES).for_each(|line| map.prefetch(first + line * CACHE_LINE_BYTES));
        }
    }

    /// Fetches the very entry, once the tags have arrived. Errors wait for [`Self::find`].
    #[inline(always)]
    pub(crate) fn prefetch_entry(self, pages: &Pages, rank: u64) {
        if !self.block.is_none()
            && pages.is_mapped()
            && let Ok(block) = pages.read(self.block, Check::Once)
            && let Some(entry) = Page::parse(&block).and_then(|page| page.likely_entry(rank))
        {
            prefetch(entry.as_ptr());
            prefetch(
                entry.as_ptr().wrapping_add(entry.len().saturating_sub(1).min(CACHE_LINE_BYTES)),
            );
        }
    }

    #[inline(always)]
    pub(crate) fn find<'a>(
        self,
        pages: &'a Pages,
        order: Order<'_>,
        at: Position<'_>,
    ) -> Result<Option<Stored<'a>>> {
        if self.block.is_none() {
            return Ok(None);
        }
        let block = pages.read(self.block, Check::Once)?;
        match Page::parse(&block).and_then(|page| page.find(order, at)) {
            Some(found) => Ok(found.map(|entry| Stored {
                bytes: block.part(entry.pair.value()),
                is_external: entry.is_external,
            })),
            None => Err(pages.malformed(self.block)),
        }
    }
}
