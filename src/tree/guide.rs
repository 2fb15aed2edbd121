//! Guides: what a bucket's branch knows of each of its leaves.
//!
//! For each entry of a leaf the branch keeps a *tag*, one byte of the hash. Other bits of the hash
//! cut the entries into *groups* of four to eight. A lookup compares its tag with one group's,
//! and so learns which entry to read, or for 98 in 100 absent keys that there is none. Where entries
//! are long, another byte costs little, and a second tag rules out all but one in ten thousand.
//!
//! The tags are here and not in the leaf because together they are small: a few million stay in
//! cache, and all stay in memory beside an index that does not. They are the table's filter too.

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::page::{HEADER_BYTES, Slot};
use super::tags::{self, tags_of};

const FEWEST_ENTRIES_PER_GROUP: usize = 4;
/// Shorter entries would pay too much for a second tag, in size and in cache.
const SHORTEST_ENTRY_WITH_TWO_TAGS: usize = 40;
/// The key length of a leaf with slots.
const VARIED: u16 = u16::MAX;

/// Follows the pointer to a leaf. Its *table* lies in the branch's trailer:
///
/// ```text
/// table = start:u16{last_group + 2} group*
/// group = tag{its entries} [second_tag{its entries}]
/// ```
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Guide {
    /// From the start of the branch.
    pub(super) table_offset: U32,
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
    pub(super) bits: u16,
}

impl Guide {
    /// Knows nothing, and so leaves the places of entries to the leaf's header.
    #[inline(always)]
    pub(super) fn of_any_leaf() -> Self {
        Self { key_len: VARIED.into(), ..Self::default() }
    }

    /// Appends the guide and its table, for a leaf with these ranks and `body_len` bytes of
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
        let guide = Self {
            table_offset: U32::ZERO,
            key_len: uniform_key_len.unwrap_or(VARIED).into(),
            entry_len: ((body_len / count).min(u16::MAX.into()) as u16).into(),
            shift: shift as u8,
            first_group: (first >> shift) as u8,
            last_group: groups_at(shift) as u8,
            group_size: (16 * count as u64 / groups_at(shift).max(1)).min(255) as u8,
        };
        out.extend_from_slice(guide.as_bytes());

        let mut ends = [0_u16; 256];
        ranks.clone().zip(1..).for_each(|(rank, end)| ends[guide.group_of(rank)] = end);
        let mut start = 0;
        for &end in [0].iter().chain(&ends[..=guide.last_group.into()]) {
            start = end.max(start);
            out.extend_from_slice(&start.to_le_bytes());
        }
        if !guide.has_two_tags() {
            return out.extend(ranks.map(|rank| tags_of(rank)[0]));
        }
        let ranks: Vec<_> = ranks.collect();
        for group in ranks.chunk_by(|a, b| guide.group_of(*a) == guide.group_of(*b)) {
            out.extend(
                [0, 1].iter().flat_map(|&n| group.iter().map(move |&rank| tags_of(rank)[n])),
            );
        }
    }

    #[inline(always)]
    fn has_two_tags(&self) -> bool {
        self.entry_len() >= SHORTEST_ENTRY_WITH_TWO_TAGS
    }

    /// What the tags of so many entries take.
    #[inline(always)]
    fn tag_bytes(&self, entry_count: usize) -> usize {
        entry_count << u8::from(self.has_two_tags())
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

    /// Where in the branch a rank's group starts, and about where its tags do and end. The one
    /// leads to the other, but with this they can be fetched together.
    #[inline(always)]
    pub(super) fn likely_offsets(&self, rank: u64) -> [usize; 3] {
        let (group, table) = (self.group_of(rank), self.table_offset.get() as usize);
        let tags = table
            + 2 * (usize::from(self.last_group) + 2)
            + self.tag_bytes(group * usize::from(self.group_size) / 16);
        [table + 2 * group, tags.wrapping_sub(12), tags + 24]
    }

    /// What [`Self::put`] gave, in two parts.
    pub(super) fn detach(self, branch: &[u8]) -> Option<(Self, &[u8])> {
        let (starts, _) = self.table(branch)?;
        let len = size_of_val(starts) + self.tag_bytes(starts.last()?.get().into());
        let table = branch[self.table_offset.get() as usize..].get(..len)?;
        Some((Self { table_offset: U32::ZERO, ..self }, table))
    }

    /// Returns `None` for a group too large for one probe, which the leaf must be searched for.
    #[inline(always)]
    pub(super) fn candidates(&self, branch: &[u8], rank: u64) -> Option<Candidates> {
        let (starts, all_tags) = self.table(branch)?;
        let group = self.group_of(rank);
        let Some([first, end]) = starts.get(group..).and_then(<[_]>::first_chunk) else {
            return Some(Candidates::default());
        };
        let count = usize::from(end.get().wrapping_sub(first.get()));
        let group_tags = all_tags.get(self.tag_bytes(first.get().into())..)?;
        let [tag, second_tag] = tags_of(rank);
        let mut bits = tags::matches(group_tags, count, tag);
        if self.has_two_tags() {
            bits &= tags::matches(group_tags.get(count..)?, count, second_tag);
        }
        (count <= tags::WINDOW).then_some(Candidates { first: first.get(), bits })
    }

    #[inline(always)]
    pub(super) fn entry_len(&self) -> usize {
        self.entry_len.get().into()
    }

    /// Where an entry starts in a leaf of `leaf_len` bytes: exactly if it has no slots.
    #[inline(always)]
    pub(super) fn entry_offset(&self, leaf_len: usize, index: usize) -> usize {
        let slot_bytes = match self.uniform_key_len() {
            Some(_) => 0,
            None => leaf_len * size_of::<Slot>() / (self.entry_len() + size_of::<Slot>()),
        };
        HEADER_BYTES + slot_bytes + index * self.entry_len()
    }

    /// The length of every key, if the leaf has no slots.
    #[inline(always)]
    pub(super) fn uniform_key_len(&self) -> Option<usize> {
        (self.key_len != VARIED).then(|| self.key_len.get().into())
    }
}
