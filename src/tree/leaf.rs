//! The last step of a lookup: from a leaf, and what its branch knows of it, to the entry.

use std::borrow::Cow;

use super::guide::{Candidates, Sizes};
use super::{Entry, Node};
use crate::model::error::Result;
use crate::model::order::{Order, Position, same_bytes};
use crate::pager::{BlockRef, Check, PageReader};

/// The leaf that would hold a key, not yet read. The default holds nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Leaf {
    block: BlockRef,
    /// Absent if there is no guide, or it was no help.
    guided: Option<(Sizes, Candidates)>,
}

/// What a search of the bytes at hand came to.
pub(crate) type Search<T> = Result<T, NotFound>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NotFound {
    Absent,
    /// The answer takes a block that has yet to be read and checked, or whose bytes make no sense.
    Unknown,
}

impl NotFound {
    /// The answer of a lookup whose quick stage came to this.
    #[inline(always)]
    pub(crate) fn settle<T>(
        self,
        in_full: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        #[cold]
        #[inline(never)]
        fn apart<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        if self == Self::Absent { Ok(None) } else { apart(in_full) }
    }
}

impl<'a> Entry<'a> {
    /// The value, unless it is external. A tombstone is, and so is left to the full lookup too.
    #[inline(always)]
    pub(super) fn inline_value(self) -> Search<&'a [u8]> {
        if self.is_external { Err(NotFound::Unknown) } else { Ok(self.pair.value()) }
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
    pub(super) fn guided(block: BlockRef, sizes: Sizes, candidates: Candidates) -> Self {
        Self { block, guided: Some((sizes, candidates)) }
    }

    /// A leaf that has to be searched, or none.
    pub(super) fn unguided(block: BlockRef) -> Self {
        Self { block, guided: None }
    }

    /// The leaf, if finding the key takes reading it.
    #[inline]
    pub(crate) fn needed_block(&self) -> Option<BlockRef> {
        let is_needed = self.guided.map_or(!self.block.is_none(), |(_, found)| found.bits != 0);
        is_needed.then_some(self.block)
    }

    /// Fetches the first candidate, and what it takes to find that.
    #[inline]
    pub(crate) fn prefetch(&self, pages: &PageReader) {
        if let (Some((sizes, candidates)), Some(map)) = (self.guided, pages.mapped())
            && candidates.bits != 0
        {
            sizes.prefetch_entry(map, self.block, candidates.index());
        }
    }

    #[inline]
    fn find_in<'b>(&self, leaf: &'b [u8], order: Order<'_>, at: Position<'_>) -> Search<Entry<'b>> {
        let Some((sizes, mut candidates)) = self.guided else {
            return Node::parse(leaf).ok_or(NotFound::Unknown)?.find(order, at);
        };
        while candidates.bits != 0 {
            match sizes.entry(leaf, candidates.index()) {
                Some(entry) if same_bytes(at.key, entry.pair.key()) => return Ok(entry),
                Some(_) => candidates.bits &= candidates.bits - 1,
                None => return Err(NotFound::Unknown),
            }
        }
        Err(NotFound::Absent)
    }

    /// Whether a lookup of `at` comes to `entry`, which lies in `block`, whose bytes are `leaf`.
    pub(crate) fn leads_to(
        &self,
        (block, leaf): (BlockRef, &[u8]),
        order: Order<'_>,
        at: Position<'_>,
        entry: Entry<'_>,
    ) -> bool {
        let Ok(found) = self.find_in(leaf, order, at) else { return false };
        self.needed_block() == Some(block)
            && std::ptr::eq(found.pair.bytes, entry.pair.bytes)
            && found.is_external == entry.is_external
    }

    pub(crate) fn find<'a>(
        &self,
        pages: &'a PageReader,
        order: Order<'_>,
        at: Position<'_>,
    ) -> Result<Option<Stored<'a>>> {
        let Some(block) = self.needed_block() else { return Ok(None) };
        let leaf = pages.read(block, Check::Once)?;
        match self.find_in(&leaf, order, at) {
            Ok(Entry { pair, is_external }) => {
                Ok(Some(Stored { bytes: leaf.part(pair.value()), is_external }))
            }
            Err(NotFound::Absent) => Ok(None),
            Err(NotFound::Unknown) => Err(pages.malformed(block)),
        }
    }
}
