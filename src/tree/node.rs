//! The layout of a leaf or a branch.
//!
//! ```text
//! page = header slot* (key value)* trailer
//! ```
//!
//! A page whose entries all have one size has no slots. Only a branch with [guides](super::guide)
//! has a trailer. A page is one block. A leaf is longer than 4 KiB where long entries would
//! waste that, or where it is all of a set.

use std::ops::Range;

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::model::record::Pair;
use crate::storage::memory::prefetch;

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

    /// The bytes from the start of an entry to the end of the body, and the length of its key.
    #[inline(always)]
    pub(super) fn key_onward(&self, index: usize) -> Option<(&'a [u8], usize)> {
        let (range, key_len, _) = self.place(index)?;
        Some((self.body.get(range.start..)?, key_len))
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, index: usize) {
        if let Some((range, ..)) = self.place(index) {
            // Long keys tend to start alike, so a comparison may well reach the next line.
            prefetch(self.body.as_ptr().wrapping_add(range.start));
            prefetch(self.body.as_ptr().wrapping_add(range.start).wrapping_add(48));
        }
    }
}
