//! The layout of a leaf or a branch, and the search within one.
//!
//! ```text
//! page = header [guide tag*] slot* (key value)*
//! ```
//!
//! Only leaves in hash order have a guide and tags. A page whose entries all have one size has
//! no slots. A page is one block, longer than 4 KiB only where long entries would waste that.

use std::ops::Range;

use zerocopy::little_endian::{U16, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::tags::{self, tag_of};
use crate::order::{Order, Position, same_bytes};
use crate::record::Pair;

pub(super) const GUIDED: u16 = 1;
pub(super) const UNIFORM: u16 = 2;
pub(super) const GROUP_COUNT: usize = 16;
/// In a larger group hashes collide, and binary search beats the tags.
const LARGEST_PROBED_GROUP: usize = 128;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Header {
    pub(super) count: U16,
    pub(super) flags: U16,
    /// These two are zero unless the page is uniform.
    pub(super) key_len: U16,
    pub(super) entry_len: U16,
}

/// Cuts the page's range of hashes into equal groups, and says where each one's entries start.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Guide {
    first_rank: U64,
    scale: U64,
    pub(super) starts: [U16; GROUP_COUNT + 1],
}

// The first cache line tells a lookup where to go.
const _: () = assert!(size_of::<Header>() + size_of::<Guide>() == 58);

impl Guide {
    /// A guide whose `starts` are yet to be set.
    pub(super) fn spanning(first_rank: u64, last_rank: u64) -> Self {
        let group_width = last_rank.wrapping_sub(first_rank) / GROUP_COUNT as u64 + 1;
        let scale = (u64::MAX / group_width).into();
        Self { first_rank: first_rank.into(), scale, starts: Default::default() }
    }

    #[inline(always)]
    pub(super) fn group_of(&self, rank: u64) -> usize {
        let above_first = u128::from(rank.wrapping_sub(self.first_rank.get()));
        (((above_first * u128::from(self.scale.get())) >> 64) as usize).min(GROUP_COUNT - 1)
    }
}

/// Forty bits: where an entry starts among the entries (22), its key's length (17), and whether
/// its value is external (1).
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Slot([u8; 5]);

impl Slot {
    #[inline(always)]
    pub(super) fn new(start: usize, key_len: usize, is_external: bool) -> Self {
        let bits = start as u64 | (key_len as u64) << 22 | u64::from(is_external) << 39;
        let [a, b, c, d, e, ..] = bits.to_le_bytes();
        Self([a, b, c, d, e])
    }

    #[inline(always)]
    fn fields(self) -> (usize, usize, bool) {
        let [a, b, c, d, e] = self.0;
        let bits = u64::from(u32::from_le_bytes([a, b, c, d])) | u64::from(e) << 32;
        (bits as usize & ((1 << 22) - 1), (bits >> 22) as usize & ((1 << 17) - 1), e >= 0x80)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub(crate) pair: Pair<'a>,
    /// The value points to a long value's block, or to a large set's tree.
    pub(crate) is_external: bool,
}

/// Methods return `None` where the bytes make no sense.
#[derive(Clone, Copy)]
pub(crate) struct Page<'a> {
    header: &'a Header,
    guide: Option<&'a Guide>,
    /// Runs on to the page's end, so that a vector load may pass the last tag.
    tags: &'a [u8],
    slots: &'a [Slot],
    body: &'a [u8],
}

impl<'a> Page<'a> {
    #[inline(always)]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = Header::ref_from_prefix(bytes).ok()?;
        let count = usize::from(header.count.get());
        let (guide, tags, rest) = if header.flags.get() & GUIDED != 0 {
            let (guide, tags) = Guide::ref_from_prefix(rest).ok()?;
            (Some(guide), tags, tags.get(count..)?)
        } else {
            (None, rest, rest)
        };
        let slot_count = if header.flags.get() & UNIFORM != 0 { 0 } else { count };
        let (slots, body) = <[Slot]>::ref_from_prefix_with_elems(rest, slot_count).ok()?;
        (count > 0).then_some(Self { header, guide, tags, slots, body })
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.header.count.get().into()
    }

    /// Whether an entry may be external.
    pub(crate) fn has_slots(&self) -> bool {
        !self.slots.is_empty()
    }

    /// The entries, if they all have a key and a length as given.
    #[inline(always)]
    pub(super) fn uniform_body(&self, key_len: usize, entry_len: usize) -> Option<&'a [u8]> {
        let sizes = (self.header.key_len.get().into(), self.header.entry_len.get().into());
        (self.slots.is_empty() && sizes == (key_len, entry_len)).then_some(self.body)
    }

    #[inline(always)]
    fn place(&self, index: usize) -> Option<(Range<usize>, usize, bool)> {
        if self.slots.is_empty() {
            let entry_len = usize::from(self.header.entry_len.get());
            let range = index * entry_len..(index + 1) * entry_len;
            return Some((range, self.header.key_len.get().into(), false));
        }
        let (start, key_len, is_external) = self.slots.get(index)?.fields();
        let end = self.slots.get(index + 1).map_or(self.body.len(), |next| next.fields().0);
        Some((start..end, key_len, is_external))
    }

    #[inline(always)]
    pub(crate) fn entry(&self, index: usize) -> Option<Entry<'a>> {
        let (range, key_len, is_external) = self.place(index)?;
        let bytes = self.body.get(range)?;
        (key_len <= bytes.len()).then_some(Entry { pair: Pair { bytes, key_len }, is_external })
    }

    /// The first index in `range` whose entry is not `is_before`.
    #[inline(always)]
    pub(super) fn partition_point(
        &self,
        mut range: Range<usize>,
        is_before: impl Fn(&'a [u8]) -> Option<bool>,
    ) -> Option<usize> {
        while range.start < range.end {
            let middle = range.start.midpoint(range.end);
            match is_before(self.entry(middle)?.pair.key())? {
                true => range.start = middle + 1,
                false => range.end = middle,
            }
        }
        Some(range.start)
    }

    /// The index of the first entry at or after `at`.
    #[inline]
    pub(super) fn seek(&self, order: Order<'_>, at: Position<'_>) -> Option<usize> {
        self.partition_point(0..self.len(), |key| Some(order.position(key) < at))
    }

    /// The indexes that a key of this rank can have, if they are few.
    #[inline(always)]
    fn group(&self, rank: u64) -> Option<Range<usize>> {
        let guide = self.guide?;
        let group = guide.group_of(rank);
        let range = guide.starts[group].get().into()..guide.starts[group + 1].get().into();
        (range.len() <= LARGEST_PROBED_GROUP).then_some(range)
    }

    /// The entry that [`Self::find`] will look at first.
    #[inline(always)]
    pub(super) fn likely_entry(&self, rank: u64) -> Option<&'a [u8]> {
        let group = self.group(rank)?;
        for first in group.clone().step_by(tags::WINDOW) {
            let bits = tags::matches(self.tags.get(first..)?, group.end - first, tag_of(rank));
            if bits != 0 {
                return self.body.get(self.place(first + bits.trailing_zeros() as usize)?.0);
            }
        }
        None
    }

    /// The outer `None` says that the page is malformed, the inner that the key is absent.
    #[inline(always)]
    pub(crate) fn find(&self, order: Order<'_>, at: Position<'_>) -> Option<Option<Entry<'a>>> {
        let Some(mut group) = self.group(at.rank) else {
            return self.search(order, at);
        };
        while group.start < group.end {
            let tags = self.tags.get(group.start..)?;
            let mut bits = tags::matches(tags, group.end - group.start, tag_of(at.rank));
            while bits != 0 {
                let entry = self.entry(group.start + bits.trailing_zeros() as usize)?;
                if same_bytes(entry.pair.key(), at.key) {
                    return Some(Some(entry));
                }
                bits &= bits - 1;
            }
            group.start += tags::WINDOW;
        }
        Some(None)
    }

    #[inline(never)]
    fn search(self, order: Order<'_>, at: Position<'_>) -> Option<Option<Entry<'a>>> {
        let index = self.seek(order, at)?;
        if index == self.len() {
            return Some(None);
        }
        self.entry(index).map(|entry| same_bytes(entry.pair.key(), at.key).then_some(entry))
    }
}
