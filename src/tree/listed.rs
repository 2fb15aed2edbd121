//! The steps of a lookup in hash order, from a bucket's branch to the entry.
//!
//! Each step has a type, and a way to fetch what the next will read: a [`Place`] in the branch, the
//! leaf that is [`Listed`] there, and the [`Lead`] that its [guide](super::guide) gives. A single lookup
//! takes them in a row, and a group of lookups takes each for all its keys.
//!
//! Every instruction counts here. The processor starts the next lookup while this one waits for
//! memory only if a whole lookup fits in its window of some 250.

use zerocopy::FromBytes;

use super::branch::GuidedChild;
use super::guide::{Candidates, Expect, Sizes};
use super::node::HEADER_BYTES;
use super::{Fraction, Leaf, NotFound, Search, part_at};
use crate::model::order::same_bytes;
use crate::pager::Mapped;
use crate::storage::memory::{CACHE_LINE_BYTES, prefetch};

/// A child of a bucket's branch, not yet read. It is a rank's own, or seldom a later one.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    branch: &'a [u8],
    offset: usize,
}

impl<'a> Place<'a> {
    /// Requires that `branch` has guided children, and one at `index`.
    #[inline]
    pub(super) fn at(branch: &'a [u8], index: usize) -> Self {
        Self { branch, offset: HEADER_BYTES + index * size_of::<GuidedChild>() }
    }

    /// Searches the `children` of `branch` for `rank`, which lies at `fraction` of their ranks.
    #[inline]
    pub(super) fn search(
        branch: &'a [u8],
        children: &[GuidedChild],
        fraction: Fraction,
        rank: u64,
    ) -> Self {
        // Hashes are uniform, so the guess is seldom off by more than two. Counting spares the
        // mispredicted branches.
        let (guess, _) = part_at(fraction, children.len());
        let first = guess.saturating_sub(2).min(children.len().saturating_sub(6));
        if let Some(near) = children.get(first..).and_then(<[_]>::first_chunk::<6>) {
            let count = near.iter().filter(|child| child.rank <= rank).count();
            if (count > 0) & ((count < 6) | (first + 6 == children.len())) {
                return Self::at(branch, first + count - 1);
            }
        }
        Self::at(branch, children.partition_point(|child| child.rank <= rank).saturating_sub(1))
    }

    #[inline(always)]
    pub(crate) fn prefetch(self) {
        let child = self.branch.as_ptr().wrapping_add(self.offset);
        prefetch(child);
        prefetch(child.wrapping_add(size_of::<GuidedChild>() - 1));
    }

    #[inline(always)]
    fn child(self) -> Option<&'a GuidedChild> {
        let bytes = self.branch.get(self.offset..self.offset + size_of::<GuidedChild>())?;
        GuidedChild::ref_from_bytes(bytes).ok()
    }

    /// The leaf of `rank`, if this is the place of it. The caller knows the leaf's `sizes`.
    #[inline(always)]
    pub(crate) fn listed_here(self, rank: u64, sizes: Sizes) -> Option<Listed<'a>> {
        let child = self.child()?;
        if child.rank > rank { None } else { Some(Listed::new(self.branch, child, rank, sizes)) }
    }

    /// The leaf of `rank`. The first takes all ranks below the second.
    #[inline(always)]
    pub(crate) fn listed(mut self, rank: u64) -> Option<Listed<'a>> {
        loop {
            let child = self.child()?;
            if child.rank <= rank || self.offset == HEADER_BYTES {
                return Some(Listed::new(self.branch, child, rank, child.guide.sizes()));
            }
            std::hint::cold_path();
            self.offset -= size_of::<GuidedChild>();
        }
    }
}

/// The leaf of a rank, as its branch lists it.
#[derive(Clone, Copy)]
pub(crate) struct Listed<'a> {
    branch: &'a [u8],
    child: &'a GuidedChild,
    rank: u64,
    sizes: Sizes,
    /// A guess at the rank's entry.
    likely_index: usize,
}

impl<'a> Listed<'a> {
    #[inline(always)]
    fn new(branch: &'a [u8], child: &'a GuidedChild, rank: u64, sizes: Sizes) -> Self {
        Self { branch, child, rank, sizes, likely_index: child.guide.likely_index(rank) }
    }

    /// Fetches what says where the rank's tags lie.
    #[inline(always)]
    pub(crate) fn prefetch_group(self) {
        prefetch(self.branch.as_ptr().wrapping_add(self.child.guide.group_offset(self.rank)));
    }

    /// Fetches a guess at the rank's tags, so that they arrive with what says where they lie.
    #[inline(always)]
    pub(crate) fn prefetch_tags(self) {
        let tag = self.branch.as_ptr().wrapping_add(self.child.guide.tag_offset(self.likely_index));
        prefetch(tag.wrapping_sub(20));
        prefetch(tag.wrapping_add(12));
    }

    /// Fetches the lines around a guess at the entry, so that they arrive with the tags and not
    /// after them. That slows a miss, which reads no leaf.
    #[inline(always)]
    pub(crate) fn prefetch_guess(self, map: &Mapped) {
        let leaf = self.child.block;
        let entry = self.sizes.locate_entry(map, leaf, self.likely_index);
        let around = |line: isize| entry.wrapping_add_signed(line * CACHE_LINE_BYTES as isize);
        map.prefetch(leaf, [0, -1, 1, -2, 2].map(around));
    }

    /// Asks the leaf's guide which entries may have the rank. Gives `None` if the guide is no help.
    #[inline(always)]
    pub(crate) fn lead(self, expect: Expect) -> Option<Lead<'a>> {
        let candidates = self.child.guide.candidates(self.branch, self.rank, expect)?;
        Some(Lead { child: self.child, sizes: self.sizes, candidates })
    }

    /// What [`Self::lead`] gives, for a search that can read the leaf.
    pub(super) fn leaf(self) -> Leaf {
        match self.lead(Expect::Miss) {
            Some(lead) => Leaf::guided(self.child.block, self.sizes, lead.candidates),
            None => Leaf::unguided(self.child.block),
        }
    }
}

/// The entries of a leaf whose tags are a key's. The first is nearly always the key's own.
#[derive(Clone, Copy)]
pub(crate) struct Lead<'a> {
    child: &'a GuidedChild,
    sizes: Sizes,
    candidates: Candidates,
}

impl<'a> Lead<'a> {
    /// Whether the key is known not to be in this tree.
    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.candidates.bits == 0
    }

    #[inline]
    pub(crate) fn has_slots(self) -> bool {
        self.sizes.key_len.is_none()
    }

    /// Fetches the first candidate, and what it takes to find that. Requires that there is one.
    #[inline(always)]
    pub(crate) fn prefetch(self, map: &Mapped) {
        self.sizes.prefetch_entry(map, self.child.block, self.candidates.index());
    }

    /// The value of `key`, if the first candidate has it in a leaf that was checked before.
    #[inline(always)]
    pub(crate) fn follow(self, map: &'a Mapped, key: &[u8]) -> Search<&'a [u8]> {
        if self.is_empty() {
            return Err(NotFound::Absent);
        }
        let leaf = map.checked(self.child.block).ok_or(NotFound::Unknown)?;
        match self.sizes.entry(leaf, self.candidates.index()) {
            Some(entry) if same_bytes(key, entry.pair.key()) => entry.inline_value(),
            _ => Err(NotFound::Unknown),
        }
    }
}
