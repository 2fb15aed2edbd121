//! The last step of a lookup: from a leaf, and what its branch knows of it, to the entry.

use std::borrow::Cow;

use super::guide::{Candidates, Guide};
use super::node::{HEADER_BYTES, Slot, prefetch_pivots};
use super::{Entry, Node};
use crate::model::error::Result;
use crate::model::order::{Order, Position, same_bytes};
use crate::model::record::Pair;
use crate::pager::{BlockRef, Check, PageReader};
use crate::storage::memory::CACHE_LINE_BYTES;

/// The leaf that would hold a key, not yet read. The default holds nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Leaf {
    block: BlockRef,
    guide: Guide,
    candidates: Candidates,
    /// There is no guide, or it was no help.
    must_search: bool,
}

/// The outcome of a search that reads only mapped blocks which were checked before.
pub(crate) enum Quick<'a> {
    Found(Entry<'a>),
    Absent,
    /// The answer takes a search that can read, check and fail.
    Unchecked,
}

impl<'a> Quick<'a> {
    /// Runs `search` on a leaf. One that is malformed is left to the search that can report it.
    #[inline(always)]
    pub(super) fn in_leaf(
        pages: &'a PageReader,
        block: BlockRef,
        search: impl FnOnce(&'a [u8]) -> Option<Option<Entry<'a>>>,
    ) -> Self {
        match pages.checked(block).and_then(search) {
            Some(Some(entry)) => Self::Found(entry),
            Some(None) => Self::Absent,
            None => Self::Unchecked,
        }
    }
}

/// An entry's value as its leaf holds it.
pub(crate) struct Stored<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    pub(crate) is_external: bool,
}

impl Stored<'_> {
    pub(crate) fn is_tombstone(&self) -> bool {
        self.is_external && self.bytes.is_empty()
    }
}

impl<'a> From<Entry<'a>> for Stored<'a> {
    #[inline(always)]
    fn from(entry: Entry<'a>) -> Self {
        Self { bytes: Cow::Borrowed(entry.pair.value()), is_external: entry.is_external }
    }
}

impl Leaf {
    /// Without `candidates`, the guide is no help.
    #[inline(always)]
    pub(super) fn guided(block: BlockRef, guide: Guide, candidates: Option<Candidates>) -> Self {
        let must_search = candidates.is_none();
        Self { block, guide, candidates: candidates.unwrap_or_default(), must_search }
    }

    /// A leaf that has to be searched, or none.
    #[inline(always)]
    pub(super) fn unguided(block: BlockRef) -> Self {
        Self { block, must_search: !block.is_none(), ..Self::default() }
    }

    /// A leaf in which only the entry at `index` can be the key's.
    #[inline(always)]
    pub(super) fn at_entry(block: BlockRef, index: usize) -> Self {
        let candidates = Candidates { first: index as u16, bits: 1 };
        Self { block, guide: Guide::of_any_leaf(), candidates, must_search: false }
    }

    /// The leaf, if finding the key takes reading it.
    #[inline(always)]
    pub(crate) fn needed_block(&self) -> Option<BlockRef> {
        (self.must_search || self.candidates.bits != 0).then_some(self.block)
    }

    /// Fetches the first candidate, and what it takes to find that.
    #[inline(always)]
    pub(crate) fn prefetch(&self, pages: &PageReader) {
        if self.candidates.bits != 0 {
            prefetch_entry(pages, self.block, &self.guide, self.candidates);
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
            return Node::parse(leaf)?.find(order, at);
        }
        find_among(leaf, &self.guide, self.candidates, at.key)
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

    /// Does what [`Self::find`] does, unless that would have to read or to fail.
    #[inline(always)]
    pub(crate) fn quick_find<'a>(
        &self,
        pages: &'a PageReader,
        order: Order<'_>,
        at: Position<'_>,
    ) -> Quick<'a> {
        let Some(block) = self.needed_block() else { return Quick::Absent };
        Quick::in_leaf(
            pages,
            block,
            #[inline(always)]
            |leaf| self.find_in(leaf, order, at),
        )
    }

    pub(crate) fn find<'a>(
        &self,
        pages: &'a PageReader,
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

/// Fetches the first of the candidates, and what it takes to find that.
#[inline(always)]
pub(super) fn prefetch_entry(
    pages: &PageReader,
    block: BlockRef,
    guide: &Guide,
    candidates: Candidates,
) {
    let index = usize::from(candidates.first) + candidates.bits.trailing_zeros() as usize;
    let start = guide.entry_offset(block.len(), index);
    let last = guide.entry_len().saturating_sub(1);
    pages.prefetch(block, [start, start + last.min(3 * CACHE_LINE_BYTES)]);
    if last >= CACHE_LINE_BYTES {
        pages.prefetch(block, [start + CACHE_LINE_BYTES, start + 2 * CACHE_LINE_BYTES]);
    }
    if guide.uniform_key_len().is_none() {
        let (slot, spread) = (HEADER_BYTES + index * size_of::<Slot>(), CACHE_LINE_BYTES);
        pages.prefetch(block, [0, slot, start.saturating_sub(spread), start + last + spread]);
    }
}

/// The outer `None` says that the leaf is malformed, the inner that the key is absent.
#[inline(always)]
pub(super) fn find_among<'a>(
    leaf: &'a [u8],
    guide: &Guide,
    candidates: Candidates,
    key: &[u8],
) -> Option<Option<Entry<'a>>> {
    let Candidates { first, mut bits } = candidates;
    while bits != 0 {
        let index = usize::from(first) + bits.trailing_zeros() as usize;
        let entry = match guide.uniform_key_len() {
            // The guide says all that the header would, which spares its cache line.
            Some(key_len) => {
                let entry_len = guide.entry_len();
                let bytes = leaf.get(HEADER_BYTES + index * entry_len..)?.get(..entry_len)?;
                Entry {
                    pair: (key_len <= entry_len).then_some(Pair { bytes, key_len })?,
                    is_external: false,
                }
            }
            None => Node::parse(leaf)?.entry(index)?,
        };
        if same_bytes(entry.pair.key(), key) {
            return Some(Some(entry));
        }
        bits &= bits - 1;
    }
    Some(None)
}
