//! Building a tree from left to right, out of entries and of old subtrees that stay as they are.

use std::ops::Range;

use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::branch::{put_separator, separator};
use super::level::{Level, Role};
use super::ranked::RankedLeaf;
use super::{Entry, Tree};
use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;
use crate::model::order::{Order, Position};
use crate::pager::{BlockRef, PageNo, PageWriter};

/// A level is cut into pages when this much waits, down to the amount that is held back.
const CUT_AT_BYTES: usize = 16 * PAGE_BYTES;
/// Enough to spread evenly, at the end, over pages that are three quarters full.
const HELD_BACK_BYTES: usize = 4 * PAGE_BYTES;

const LONGEST_SOLE_LEAF_BYTES: usize = 8 * PAGE_BYTES;

/// How full leaves are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    /// Up to this many bytes, whatever that leaves for the last.
    To(usize),
    /// Full, but the last few equally so. For rewriting a few pages among many.
    Even,
}

impl Fill {
    pub(crate) const FULL: Self = Self::To(PAGE_BYTES);
}

/// What the leaves of a tree, or of a table's buckets, add up to.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
    Unaligned,
)]
#[repr(C)]
pub(crate) struct Tally {
    pub(crate) entries: U64,
    pub(crate) pages: U64,
    pub(crate) bytes: U64,
}

impl Tally {
    /// Adds the gains and losses that `other` has counted.
    pub(crate) fn add(&mut self, other: Self) {
        for (total, gain) in [
            (&mut self.entries, other.entries),
            (&mut self.pages, other.pages),
            (&mut self.bytes, other.bytes),
        ] {
            total.set(total.get().wrapping_add(gain.get()));
        }
    }

    /// Adds a leaf, or with a `sign` of -1 takes it away. Stored counts may be any number.
    pub(crate) fn count(&mut self, sign: i64, leaf: BlockRef, entry_count: usize) {
        let add =
            |total: &mut U64, n: usize| total.set(total.get().wrapping_add_signed(sign * n as i64));
        add(&mut self.entries, entry_count);
        add(&mut self.pages, leaf.page_count() as usize);
        add(&mut self.bytes, leaf.len());
    }

    /// Adds an entry of `len` bytes, or with a `sign` of -1 takes it away, and leaves its leaf be.
    #[inline]
    pub(crate) fn count_entry(&mut self, sign: i64, len: usize) {
        self.entries.set(self.entries.get().wrapping_add_signed(sign));
        self.bytes.set(self.bytes.get().wrapping_add_signed(sign * len as i64));
    }
}

/// What lies before the first entry that waits in the lowest level.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Left {
    /// A subtree whose last key is unknown.
    Subtree,
    /// `left_bytes` is a separator that will do for the next leaf.
    Separator,
    /// `left_bytes` is the last entry's position.
    Entry,
}

/// Builds one tree after another, and keeps count of their leaves.
pub(crate) struct Builder {
    pub(crate) tally: Tally,
    pub(crate) fill: Fill,
    is_guided: bool,
    leaves: Level,
    /// The children of height `n` wait in `branches[n]`.
    branches: Vec<Level>,
    left: Left,
    left_bytes: Vec<u8>,
    page: Vec<u8>,
}

impl Builder {
    pub(crate) fn new(order: Order<'_>, fill: Fill, tally: Tally) -> Self {
        Self {
            tally,
            fill,
            is_guided: order.is_hash(),
            leaves: Level::new(Role::Leaves),
            branches: Vec::new(),
            left: Left::Subtree,
            left_bytes: Vec::new(),
            page: Vec::new(),
        }
    }

    /// Says that `start` lies above all that was added and at or below all to come. Required
    /// before the first entry of a tree, and the first after a subtree.
    pub(crate) fn start_at(&mut self, start: Position<'_>) {
        if self.left == Left::Subtree {
            put_separator(&mut self.left_bytes, start);
            self.left = Left::Separator;
        }
    }

    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        pager: &mut PageWriter,
        rank: u64,
        entry: Entry<'_>,
    ) -> Result<()> {
        self.leaves.push(rank, &[entry.pair.bytes], entry.pair.key_len, entry.is_external);
        self.cut_if_due(pager)
    }

    /// Pushes some of a leaf's entries as they are.
    #[inline]
    pub(super) fn push_run(
        &mut self,
        pager: &mut PageWriter,
        leaf: &RankedLeaf<'_>,
        run: Range<usize>,
    ) -> Result<()> {
        match leaf.node().uniform_run(run.clone()) {
            Some((bytes, key_len, entry_len)) => {
                self.leaves.push_uniform(&leaf.ranks()[run], bytes, key_len, entry_len);
                self.cut_if_due(pager)
            }
            None => (run.map_while(|index| leaf.get(index)))
                .try_for_each(|(rank, entry)| self.push(pager, rank, entry)),
        }
    }

    /// As [`Self::push`], for a key and a value that lie apart.
    pub(crate) fn push_apart(
        &mut self,
        pager: &mut PageWriter,
        at: Position<'_>,
        value: &[u8],
        is_external: bool,
    ) -> Result<()> {
        self.leaves.push(at.rank, &[at.key, value], at.key.len(), is_external);
        self.cut_if_due(pager)
    }

    #[inline(always)]
    fn cut_if_due(&mut self, pager: &mut PageWriter) -> Result<()> {
        if self.leaves.weight() < CUT_AT_BYTES {
            Ok(())
        } else {
            self.cut(pager, 0, HELD_BACK_BYTES)
        }
    }

    pub(super) fn push_subtree(
        &mut self,
        pager: &mut PageWriter,
        start: Position<'_>,
        tree: Tree,
        guide: &[u8],
    ) -> Result<()> {
        let height = usize::from(tree.height);
        (0..=height).try_for_each(|height| self.cut(pager, height, 0))?;
        put_separator(&mut self.left_bytes, start);
        self.left = Left::Subtree;
        self.push_child(pager, height, &self.left_bytes.clone(), tree.top, guide)
    }

    /// Whether a subtree of this height, if pushed now, would close a page that is too empty.
    pub(super) fn would_leave_a_gap(&self, height: u8) -> bool {
        (0..=usize::from(height)).filter_map(|height| self.level(height)).any(|level| {
            level.len() > 0
                && level.weight() < HELD_BACK_BYTES
                && 4 * level.even_page_bytes(0) < 3 * level.page_bytes()
        })
    }

    /// If the whole tree still waits and `is_small`, given its entries' count and weight, hands
    /// over the entries instead of writing them.
    pub(crate) fn take_if_small(
        &mut self,
        is_small: impl FnOnce(usize, usize) -> bool,
        visit: impl FnMut(Entry<'_>),
    ) -> bool {
        let is_small = is_small(self.leaves.len(), self.leaves.weight()) && !self.has_written();
        if is_small {
            (0..self.leaves.len()).map(|index| self.leaves.entry(index)).for_each(visit);
            self.discard();
        }
        is_small
    }

    /// As [`Self::finish`], but a tree of a few pages becomes one long leaf, since a branch and
    /// a part-filled page would be much of it.
    pub(crate) fn finish_compactly(&mut self, pager: &mut PageWriter) -> Result<Tree> {
        if !(1..=LONGEST_SOLE_LEAF_BYTES).contains(&self.leaves.weight()) || self.has_written() {
            return self.finish(pager);
        }
        self.leaves.encode(&self.leaves.cut_all(), &mut self.page);
        let top = pager.write(&self.page)?;
        self.tally.count(1, top, self.leaves.len());
        self.discard();
        Ok(Tree { top, height: 0 })
    }

    fn has_written(&self) -> bool {
        self.branches.iter().any(|level| level.len() > 0)
    }

    fn discard(&mut self) {
        self.leaves.drop_front(self.leaves.len());
        self.left = Left::Subtree;
    }

    /// Writes all that waits, and is then ready for another tree.
    pub(crate) fn finish(&mut self, pager: &mut PageWriter) -> Result<Tree> {
        self.finish_at_least(pager, 0)
    }

    /// As [`Self::finish`], but even a sole leaf gets a branch, and so a guide.
    pub(crate) fn finish_with_branch(&mut self, pager: &mut PageWriter) -> Result<Tree> {
        self.finish_at_least(pager, 1)
    }

    fn finish_at_least(&mut self, pager: &mut PageWriter, least_height: usize) -> Result<Tree> {
        (0..=least_height).try_for_each(|height| self.cut(pager, height, 0))?;
        self.place_leaves(pager)?;
        self.left = Left::Subtree;
        for height in least_height.. {
            match self.branches.get_mut(height..).unwrap_or_default() {
                [highest, above @ ..]
                    if highest.len() == 1 && above.iter().all(|level| level.len() == 0) =>
                {
                    let top = BlockRef::read_from_prefix(highest.entry(0).pair.value());
                    let (top, _) = top.expect("a branch entry's value starts with a pointer");
                    highest.drop_front(1);
                    return Ok(Tree { top, height: height as u8 });
                }
                [] => break,
                _ => self.cut(pager, height + 1, 0)?,
            }
        }
        Ok(Tree::default())
    }

    /// The entries of the pages of this height.
    fn level(&self, height: usize) -> Option<&Level> {
        if height == 0 { Some(&self.leaves) } else { self.branches.get(height - 1) }
    }

    fn push_child(
        &mut self,
        pager: &mut PageWriter,
        height: usize,
        key: &[u8],
        child: BlockRef,
        guide: &[u8],
    ) -> Result<()> {
        while self.branches.len() <= height {
            let is_guided = self.is_guided && self.branches.is_empty();
            self.branches.push(Level::new(if is_guided {
                Role::GuidedBranches
            } else {
                Role::Branches
            }));
        }
        let level = &mut self.branches[height];
        level.push(0, &[key, child.as_bytes(), guide], key.len(), false);
        let held_back_bytes = HELD_BACK_BYTES.max(level.page_bytes());
        if level.weight() >= CUT_AT_BYTES + held_back_bytes {
            self.cut(pager, height + 1, held_back_bytes)?;
        }
        Ok(())
    }

    /// Writes pages of this height until no more than `held_back_bytes` wait.
    #[inline(never)]
    fn cut(&mut self, pager: &mut PageWriter, height: usize, held_back_bytes: usize) -> Result<()> {
        let (mut first, mut key, mut guide) = (0, Vec::new(), Vec::new());
        let mut page = std::mem::take(&mut self.page);
        if height == 1 {
            self.place_leaves(pager)?;
        }
        while let Some(level) = self.level(height)
            && level.weight_from(first) > held_back_bytes
            && (held_back_bytes == 0 || level.len() - first >= level.fewest_entries())
        {
            let goal_bytes = match self.fill {
                Fill::To(bytes) if height == 0 => bytes,
                Fill::Even if held_back_bytes == 0 => level.even_page_bytes(first),
                Fill::To(_) | Fill::Even => level.page_bytes(),
            };
            let cut = match (height, self.fill) {
                (0, Fill::FULL) => level.cut_full(first),
                _ => level.cut(first, goal_bytes),
            };
            let block = if height == 0 {
                level.encode_front(&cut, 0, &mut page);
                let leaf = [&page, level.body(&cut)];
                if self.is_guided { pager.write_leaf(leaf)? } else { pager.write_parts(leaf)? }
            } else {
                level.encode(&cut, &mut page);
                pager.write(&page)?
            };
            if height == 0 {
                guide.clear();
                if self.is_guided {
                    level.put_guide(&cut, &mut guide);
                }
                self.separate_leaf(first, cut.items.end - 1, &mut key);
                self.tally.count(1, block, cut.items.len());
            } else {
                level.entry(first).pair.key().clone_into(&mut key);
            }
            self.push_child(pager, height, &key, block, &guide)?;
            first = cut.items.end;
        }
        self.page = page;
        match height {
            _ if first == 0 => {}
            0 => self.leaves.drop_front(first),
            _ => self.branches[height - 1].drop_front(first),
        }
        Ok(())
    }

    /// Completes the pointers to leaves that were written without a page number. Only a tree in hash
    /// order has such leaves, so the builder of a large set within it leaves them alone.
    fn place_leaves(&mut self, pager: &mut PageWriter) -> Result<()> {
        let Some(children) = self.branches.first_mut().filter(|_| self.is_guided) else {
            return Ok(());
        };
        let mut pages = pager.place_leaves()?.into_iter();
        for index in 0..children.len() {
            let child = children.child_mut(index);
            if child.first_page() == PageNo::UNPLACED
                && let Some(page) = pages.next()
            {
                *child = child.placed_at(page);
            }
        }
        Ok(())
    }

    /// Finds the shortest separator for the leaf of the entries `first..=last`.
    fn separate_leaf(&mut self, first: usize, last: usize, out: &mut Vec<u8>) {
        let left = separator(&self.left_bytes).expect("a tree starts at a position");
        let next = self.leaves.position(first);
        let shortest = match self.left {
            Left::Entry if left.rank == next.rank => {
                let shared = left.key.iter().zip(next.key).take_while(|(a, b)| a == b).count();
                Position { key: next.key.get(..=shared).unwrap_or(next.key), ..next }
            }
            Left::Entry => Position::first_of(next.rank),
            Left::Separator | Left::Subtree => left,
        };
        put_separator(out, shortest);
        put_separator(&mut self.left_bytes, self.leaves.position(last));
        self.left = Left::Entry;
    }
}
