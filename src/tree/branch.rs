//! A page read as a branch.
//!
//! An entry's key is a separator: a big-endian rank, then as much of a key as it takes to tell
//! equal ranks apart, which for hashes is nearly always none. Its value points to the child.
//! Where the child is a leaf in hash order, its [guide](super::guide) follows the pointer.

use zerocopy::big_endian::U64;
use zerocopy::{FromBytes, Immutable, KnownLayout, Unaligned};

use super::guide::Guide;
use super::{Node, Tree};
use crate::model::order::{Position, Span};
use crate::pager::BlockRef;

const RANK_BYTES: usize = size_of::<u64>();

/// The entry of a leaf in hash order, whose separator is a rank alone.
#[derive(FromBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct GuidedChild {
    pub(super) rank: U64,
    pub(super) block: BlockRef,
    pub(super) guide: Guide,
}

const _: () = assert!(size_of::<GuidedChild>() == 32);

pub(super) fn put_separator(out: &mut Vec<u8>, separator: Position<'_>) {
    out.clear();
    out.extend_from_slice(&separator.rank.to_be_bytes());
    out.extend_from_slice(separator.key);
}

#[inline(always)]
pub(super) fn separator(bytes: &[u8]) -> Option<Position<'_>> {
    let (rank, key) = bytes.split_first_chunk()?;
    Some(Position { rank: u64::from_be_bytes(*rank), key })
}

impl<'a> Node<'a> {
    #[inline(always)]
    pub(super) fn guided_children(branch: &[u8]) -> Option<&[GuidedChild]> {
        Self::uniform_entries(branch, RANK_BYTES)
    }

    /// The ranks at which a child and the next one start.
    pub(super) fn child_ranks(&self, index: usize) -> Option<[u64; 2]> {
        let rank = |index| Some(self.separator_at(index)?.rank);
        (index + 1 < self.len()).then(|| Some([rank(index)?, rank(index + 1)?]))?
    }

    #[inline(always)]
    pub(super) fn separator_at(&self, index: usize) -> Option<Position<'a>> {
        let (onward, key_len) = self.key_onward(index)?;
        separator(onward.get(..key_len)?)
    }

    #[inline]
    pub(crate) fn child_block(&self, index: usize) -> Option<BlockRef> {
        let (block, _) = BlockRef::read_from_prefix(self.entry(index)?.pair.value()).ok()?;
        (!block.is_none()).then_some(block)
    }

    /// A child that is a leaf with a guide, and about how many entries it has.
    pub(super) fn guided_leaf(&self, index: usize) -> Option<(BlockRef, usize)> {
        let (block, guide) = BlockRef::read_from_prefix(self.entry(index)?.pair.value()).ok()?;
        Some((block, block.len() / Guide::ref_from_bytes(guide).ok()?.sizes().entry_len.max(1)))
    }

    /// Puts in `out` a child's guide, if it has one, as [`Guide::put`] gave it. `branch` is this
    /// page's bytes.
    pub(super) fn copy_guide(&self, index: usize, branch: &[u8], out: &mut Vec<u8>) -> Option<()> {
        out.clear();
        let stored = self.entry(index)?.pair.value().get(size_of::<BlockRef>()..)?;
        if !stored.is_empty() {
            Guide::read_from_bytes(stored).ok()?.detach(branch, out)?;
        }
        Some(())
    }

    /// A child of `parent`, and its part of the parent's span. Parts must be in order and not
    /// empty, so that no file can send a scan through one branch twice.
    pub(super) fn child(
        &self,
        index: usize,
        parent: Tree,
        span: Span<'a>,
    ) -> Option<(Tree, Span<'a>)> {
        let start = if index == 0 { span.start } else { self.separator_at(index)? };
        let is_last = index + 1 == self.len();
        let end = if is_last { span.end } else { Some(self.separator_at(index + 1)?) };
        let is_within = span.start <= start && (is_last || end?.is_before(span.end));
        let child = Tree { top: self.child_block(index)?, height: parent.height - 1 };
        (is_within && start.is_before(end)).then_some((child, Span { start, end }))
    }
}
