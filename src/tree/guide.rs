//! Guides: what a bucket's branch knows of each of its leaves.
//!
//! For each entry of a leaf the branch keeps a *tag*, one byte of the hash. Other bits of the hash
//! cut the entries into *groups* of four to eight. A lookup compares its tag with one group's,
//! and so learns which entry to read, or for 98 in 100 absent keys that there is none. Where
//! entries are long, another byte costs little, and a *second tag* rules out all but one in ten
//! thousand. Second tags lie apart, so that they stay out of the processor's cache.
//!
//! The tags are here and not in the leaf because together they are small: a few million stay in
//! cache, and all stay in memory beside an index that does not. They are the table's filter too.

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::node::{HEADER_BYTES, Slot};
use super::tags::{self, tags_of};
use super::{Entry, Node};
use crate::model::record::Pair;
use crate::pager::{BlockRef, Mapped};
use crate::storage::memory::CACHE_LINE_BYTES;

const FEWEST_ENTRIES_PER_GROUP: usize = 4;
/// Shorter entries would pay too much for a second tag.
const SHORTEST_ENTRY_WITH_TWO_TAGS: usize = 40;
/// The key length of a leaf with slots.
const VARIED: u16 = u16::MAX;

/// Follows the pointer to a leaf. Its *table* lies in the branch's trailer:
///
/// ```text
/// trailer = table* second_tag*
/// table   = start:u16{last_group + 2} tag{entry count} [second_tags_offset:u32]
/// ```
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Guide {
    /// From the start of the branch.
    table_offset: U32,
    key_len: U16,
    /// The mean, in a leaf with slots.
    entry_len: U16,
    /// A rank's group is the low byte of `rank >> shift`, less `first_group`.
    shift: u8,
    first_group: u8,
    last_group: u8,
    /// The mean number of entries in a group, in sixteenths. Only for guessing.
    group_size: u8,
}

/// The entries of a leaf that may have a rank: bit `n` stands for entry `first + n`.
#[derive(Clone, Copy, Default)]
pub(super) struct Candidates {
    pub(super) first: u16,
    pub(super) bits: u32,
}

impl Candidates {
    /// The first of them. Requires that there is one.
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        usize::from(self.first) + self.bits.trailing_zeros() as usize
    }
}

/// What a lookup is likely to come to. Only a miss is worth reading second tags for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expect {
    Hit,
    Miss,
}

/// What [`Guide::put`] gave, in its parts.
pub(super) struct Detached<'a> {
    guide: Guide,
    table: &'a [u8],
    second_tags: &'a [u8],
}

impl<'a> Detached<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (guide, rest) = Guide::read_from_prefix(bytes).ok()?;
        let (starts, _) = guide.table(rest)?;
        let (table, second_tags) =
            rest.split_at_checked(size_of_val(starts) + entry_count(starts))?;
        Some(Self { guide, table, second_tags })
    }

    /// Lays out a trailer that starts at `start` in its branch, and the guides that point to it.
    pub(super) fn attach(all: &[Self], start: usize) -> (Vec<Guide>, Vec<u8>) {
        let table_bytes =
            |one: &Self| one.table.len() + usize::from(one.guide.has_two_tags()) * size_of::<U32>();
        let second_tags_start = start + all.iter().map(table_bytes).sum::<usize>();
        let (mut guides, mut trailer, mut second_tags) = (Vec::new(), Vec::new(), Vec::new());
        for one in all {
            guides.push(Guide {
                table_offset: U32::new((start + trailer.len()) as u32),
                ..one.guide
            });
            trailer.extend_from_slice(one.table);
            if one.guide.has_two_tags() {
                trailer.extend(((second_tags_start + second_tags.len()) as u32).to_le_bytes());
                second_tags.extend_from_slice(one.second_tags);
            }
        }
        trailer.append(&mut second_tags);
        (guides, trailer)
    }
}

#[inline(always)]
fn entry_count(starts: &[U16]) -> usize {
    starts.last().map_or(0, |end| end.get().into())
}

impl Guide {
    /// Appends the guide, its table and any second tags, for a leaf with these ranks and `body_len` bytes of
    /// entries. `uniform_key_len` is given if the leaf has no slots.
    pub(super) fn put(
        out: &mut Vec<u8>,
        ranks: impl ExactSizeIterator<Item = u64> + DoubleEndedIterator + Clone,
        body_len: usize,
        uniform_key_len: Option<u16>,
    ) {
        let (count, first, last) = (ranks.len(), ranks.clone().next(), ranks.clone().next_back());
        let (first, last) = (first.unwrap_or(0), last.unwrap_or(0));
        let most_groups = (count / FEWEST_ENTRIES_PER_GROUP).clamp(2, 256) as u64;
        let groups_at = |shift: u32| (last >> shift).wrapping_sub(first >> shift);
        let roughly = (last.wrapping_sub(first) / most_groups).checked_ilog2().unwrap_or(0);
        let shift = (roughly..63).find(|&shift| groups_at(shift) < most_groups).unwrap_or(63);
        let groups_spanned = last.wrapping_sub(first) as f64 / (1_u64 << shift) as f64;
        let guide = Self {
            table_offset: U32::ZERO,
            key_len: uniform_key_len.unwrap_or(VARIED).into(),
            entry_len: ((body_len / count).min(u16::MAX.into()) as u16).into(),
            shift: shift as u8,
            first_group: (first >> shift) as u8,
            last_group: groups_at(shift) as u8,
            group_size: (16.0 * (count - 1) as f64 / groups_spanned).round() as u8,
        };
        out.extend_from_slice(guide.as_bytes());

        let mut ends = [0_u16; 256];
        ranks.clone().zip(1..).for_each(|(rank, end)| ends[guide.group_of(rank)] = end);
        let mut start = 0;
        for &end in [0].iter().chain(&ends[..=guide.last_group.into()]) {
            start = end.max(start);
            out.extend_from_slice(&start.to_le_bytes());
        }
        out.extend(ranks.clone().map(|rank| tags_of(rank)[0]));
        if guide.has_two_tags() {
            out.extend(ranks.map(|rank| tags_of(rank)[1]));
        }
    }

    #[inline(always)]
    pub(super) fn sizes(&self) -> Sizes {
        let key_len = (self.key_len != VARIED).then(|| self.key_len.get().into());
        Sizes { key_len, entry_len: self.entry_len.get().into() }
    }

    #[inline(always)]
    fn has_two_tags(&self) -> bool {
        self.sizes().entry_len >= SHORTEST_ENTRY_WITH_TWO_TAGS
    }

    #[inline(always)]
    fn group_of(&self, rank: u64) -> usize {
        (rank.wrapping_shr(self.shift.into()) as u8).wrapping_sub(self.first_group).into()
    }

    /// The table's starts, and its tags with all that follows them.
    #[inline(always)]
    fn table<'a>(&self, branch: &'a [u8]) -> Option<(&'a [U16], &'a [u8])> {
        let table = branch.get(self.table_offset.get() as usize..)?;
        <[U16]>::ref_from_prefix_with_elems(table, usize::from(self.last_group) + 2).ok()
    }

    /// Where the table's tags start in it.
    #[inline(always)]
    fn tags_offset(&self) -> usize {
        (usize::from(self.last_group) + 2) * size_of::<U16>()
    }

    /// About which entry has `rank`.
    #[inline(always)]
    pub(super) fn likely_index(&self, rank: u64) -> usize {
        self.group_of(rank) * usize::from(self.group_size) / 16
    }

    /// Where in the branch the table says which entries are in the group of `rank`.
    #[inline(always)]
    pub(super) fn group_offset(&self, rank: u64) -> usize {
        (self.table_offset.get() as usize).wrapping_add(self.group_of(rank) * size_of::<U16>())
    }

    /// Where in the branch the tag of entry `index` lies.
    #[inline(always)]
    pub(super) fn tag_offset(&self, index: usize) -> usize {
        (self.table_offset.get() as usize).wrapping_add(self.tags_offset() + index)
    }

    /// Where the leaf's second tags start in the branch. Requires that it has some.
    fn second_tags_offset(&self, branch: &[u8]) -> Option<usize> {
        let (starts, tags) = self.table(branch)?;
        let (offset, _) = U32::read_from_prefix(tags.get(entry_count(starts)..)?).ok()?;
        Some(offset.get() as usize)
    }

    /// Appends what [`Self::put`] gave.
    pub(super) fn detach(self, branch: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let (starts, tags) = self.table(branch)?;
        out.extend_from_slice(Self { table_offset: U32::ZERO, ..self }.as_bytes());
        out.extend_from_slice(starts.as_bytes());
        out.extend_from_slice(tags.get(..entry_count(starts))?);
        if self.has_two_tags() {
            let second_tags = branch.get(self.second_tags_offset(branch)?..)?;
            out.extend_from_slice(second_tags.get(..entry_count(starts))?);
        }
        Some(())
    }

    /// Returns `None` for a group too large for one probe, which the leaf must be searched for.
    #[inline(always)]
    pub(super) fn candidates(
        &self,
        branch: &[u8],
        rank: u64,
        expect: Expect,
    ) -> Option<Candidates> {
        if self.group_of(rank) > self.last_group.into() {
            return Some(Candidates::default());
        }
        let starts = self.group_offset(rank);
        let both = u32::from_le_bytes(branch.get(starts..starts.checked_add(4)?)?.try_into().ok()?);
        let (first, end) = (both as u16, (both >> 16) as usize);
        let ([tag, second_tag], count) = (tags_of(rank), end.wrapping_sub(first.into()));
        let mut bits = tags::matches(branch, self.tag_offset(end), count, tag)?;
        if expect == Expect::Miss && bits != 0 && self.has_two_tags() {
            let end = self.second_tags_offset(branch)?.checked_add(end)?;
            bits &= tags::matches(branch, end, count, second_tag)?;
        }
        Some(Candidates { first, bits })
    }
}

/// What a guide repeats of its leaf's header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sizes {
    /// The length of every key, if the leaf has no slots.
    pub(crate) key_len: Option<usize>,
    /// The mean, in a leaf with slots.
    pub(crate) entry_len: usize,
}

impl Sizes {
    /// Where an entry starts in `leaf`. If that has slots this is a guess, and the slot is fetched.
    #[inline(always)]
    pub(super) fn locate_entry(self, map: &Mapped, leaf: BlockRef, index: usize) -> usize {
        let start = index.wrapping_mul(self.entry_len).wrapping_add(HEADER_BYTES);
        if self.key_len.is_some() {
            return start;
        }
        map.prefetch(leaf, [0, HEADER_BYTES + index * size_of::<Slot>()]);
        let entry_count = leaf.len() as u32 / (self.entry_len + size_of::<Slot>()) as u32;
        start.wrapping_add(entry_count as usize * size_of::<Slot>())
    }

    /// Fetches an entry of `leaf`, and what it takes to find that.
    #[inline(always)]
    pub(super) fn prefetch_entry(self, map: &Mapped, leaf: BlockRef, index: usize) {
        const LINE: usize = CACHE_LINE_BYTES;
        let (start, len) = (self.locate_entry(map, leaf, index), self.entry_len);
        let from_start = |offset: usize| start.wrapping_add(offset);
        if len > LINE {
            map.prefetch(leaf, [0, LINE, 2 * LINE, len.min(3 * LINE)].map(from_start));
        } else {
            map.prefetch(leaf, [0, len.wrapping_sub(1)].map(from_start));
        }
        if self.key_len.is_none() {
            map.prefetch(leaf, [start.wrapping_sub(LINE), from_start(len + LINE)]);
        }
    }

    /// An entry of `leaf`.
    #[inline(always)]
    pub(super) fn entry<'a>(self, leaf: &'a [u8], index: usize) -> Option<Entry<'a>> {
        let Some(key_len) = self.key_len else { return Node::parse(leaf)?.entry(index) };
        // The guide says all that the header would, which spares its cache line.
        // Only a forged guide can make this wrap, and it then names other bytes of the leaf or none.
        let start = index.wrapping_mul(self.entry_len).wrapping_add(HEADER_BYTES);
        let bytes = leaf.get(start..start.wrapping_add(self.entry_len))?;
        (key_len <= bytes.len())
            .then_some(Entry { pair: Pair { bytes, key_len }, is_external: false })
    }
}
