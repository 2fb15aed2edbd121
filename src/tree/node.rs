//! The layout of a leaf or a branch, and the search within one.
//!
//! ```text
//! page = header slot* (key value)* trailer
//! ```
//!
//! A page whose entries all have one size has no slots. Only a branch with [guides](super::guide)
//! has a trailer. A page is one block. A leaf is longer than 4 KiB where long entries would
//! waste that, or where it is all of a set.

use std::hint::select_unpredictable;
use std::ops::Range;

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::model::order::{Order, Position, same_bytes};
use crate::model::record::Pair;
use crate::storage::memory::{CACHE_LINE_BYTES, prefetch};

/// The parts that a search cuts its range into at a time.
const FAN_OUT: usize = 8;
pub(super) const HEADER_BYTES: usize = size_of::<NodeHeader>();

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct NodeHeader {
    pub(super) count: U16,
    /// These two are zero in a page with slots.
    pub(super) key_len: U16,
    pub(super) entry_len: U16,
    pub(super) trailer_len: U32,
}

const _: () = assert!(HEADER_BYTES == 10);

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

impl<'a> Entry<'a> {
    /// The entry that says, in an overflow, that `key` is removed. It is external and has no value.
    pub(crate) fn tombstone(key: &'a [u8]) -> Self {
        Self { pair: Pair { bytes: key, key_len: key.len() }, is_external: true }
    }

    #[inline]
    pub(crate) fn is_tombstone(self) -> bool {
        self.is_external && self.pair.value().is_empty()
    }
}

/// Methods return `None` where the bytes make no sense.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    header: &'a NodeHeader,
    slots: &'a [Slot],
    body: &'a [u8],
}

impl<'a> Node<'a> {
    #[inline(always)]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = NodeHeader::ref_from_prefix(bytes).ok()?;
        let count = usize::from(header.count.get());
        let rest = &rest[..rest.len().checked_sub(header.trailer_len.get() as usize)?];
        let slot_count = if header.entry_len == 0 { count } else { 0 };
        let (slots, body) = <[Slot]>::ref_from_prefix_with_elems(rest, slot_count).ok()?;
        (count > 0).then_some(Self { header, slots, body })
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.header.count.get().into()
    }

    /// Whether an entry may be external.
    pub(crate) fn has_slots(&self) -> bool {
        !self.slots.is_empty()
    }

    /// The entries of the page in `bytes`, if each is a `T` that starts with a key of `key_len`.
    #[inline(always)]
    pub(super) fn uniform_entries<T: FromBytes + Immutable>(
        bytes: &[u8],
        key_len: usize,
    ) -> Option<&[T]> {
        let (header, body) = NodeHeader::ref_from_prefix(bytes).ok()?;
        let sizes = (header.key_len.get().into(), header.entry_len.get().into());
        let (entries, _) =
            <[T]>::ref_from_prefix_with_elems(body, header.count.get().into()).ok()?;
        (sizes == (key_len, size_of::<T>())).then_some(entries)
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

    /// In a node without slots: the bytes of these entries, and the length of each key and entry.
    #[inline]
    pub(super) fn uniform_run(&self, run: Range<usize>) -> Option<(&'a [u8], usize, usize)> {
        let NodeHeader { key_len, entry_len, .. } = *self.header;
        let (key_len, entry_len) = (usize::from(key_len.get()), usize::from(entry_len.get()));
        let bytes = self.body.get(run.start * entry_len..run.end * entry_len)?;
        self.slots.is_empty().then_some((bytes, key_len, entry_len))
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
            let is_before = is_before(self.entry(middle)?.pair.key())?;
            range = select_unpredictable(is_before, middle + 1..range.end, range.start..middle);
        }
        Some(range.start)
    }

    /// The index of the first entry at or after `at`.
    #[inline]
    pub(super) fn seek(&self, order: Order<'_>, at: Position<'_>) -> Option<usize> {
        self.partition_point(0..self.len(), |key| Some(order.position(key) < at))
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, index: usize) {
        if let Some((range, ..)) = self.place(index) {
            prefetch(self.body.as_ptr().wrapping_add(range.start));
        }
    }

    #[inline(always)]
    fn search(&self, is_before: impl Fn(&'a [u8]) -> Option<bool> + Copy) -> Option<usize> {
        let mut range = 0..self.len();
        while range.len() >= FAN_OUT {
            range = self.narrow(range, is_before)?;
        }
        range.clone().for_each(|index| self.prefetch(index));
        self.partition_point(range, is_before)
    }

    /// Does three steps of [`Self::partition_point`] in one trip to memory, by fetching all the
    /// entries that they might look at.
    #[inline(always)]
    fn narrow(
        &self,
        range: Range<usize>,
        is_before: impl Fn(&'a [u8]) -> Option<bool>,
    ) -> Option<Range<usize>> {
        let pivot = |part: usize| range.start + part * range.len() / FAN_OUT;
        (1..FAN_OUT).for_each(|part| self.prefetch(pivot(part)));
        let mut part = 0;
        for step in [4, 2, 1] {
            part += step * usize::from(is_before(self.entry(pivot(part + step))?.pair.key())?);
        }
        Some(pivot(part) + usize::from(part > 0)..pivot(part + 1))
    }

    /// The one entry that may have `rank`, in a page without slots whose keys are their ranks.
    #[inline(always)]
    fn search_integers(&self, rank: u64) -> Option<usize> {
        let entry_len = usize::from(self.header.entry_len.get());
        let (mut first, mut len) = (0, self.len());
        while len > 1 {
            let half = len / 2;
            for next in [first + half / 2, first + half + half / 2] {
                prefetch(self.body.as_ptr().wrapping_add(next * entry_len));
            }
            let key = self.body.get((first + half) * entry_len..)?.first_chunk()?;
            first = select_unpredictable(u64::from_be_bytes(*key) <= rank, first + half, first);
            len -= half;
        }
        Some(first)
    }

    /// The outer `None` says that the page is malformed, the inner that the key is absent.
    #[inline(never)]
    pub(crate) fn find(self, order: Order<'_>, at: Position<'_>) -> Option<Option<Entry<'a>>> {
        // Apart, so that the comparison of bytes does not carry the hash's code along.
        let index = match order {
            Order::Bytes if usize::from(self.header.key_len.get()) == size_of::<u64>() => {
                self.search_integers(at.rank)?
            }
            Order::Bytes => self.search(|key| Some(Order::Bytes.position(key) < at))?,
            Order::Hash(_) => self.seek(order, at)?,
        };
        if index == self.len() {
            return Some(None);
        }
        self.entry(index).map(|entry| same_bytes(entry.pair.key(), at.key).then_some(entry))
    }
}

/// Fetches what a search of this page reads first: the header, any slots, and the first pivots.
#[inline(always)]
pub(super) fn prefetch_pivots(page: &[u8]) {
    let (front, pivots) = (
        (0..4).map(|line| line * CACHE_LINE_BYTES),
        (1..FAN_OUT).map(|part| part * page.len() / FAN_OUT),
    );
    front.chain(pivots).for_each(|offset| prefetch(page.as_ptr().wrapping_add(offset)));
}
