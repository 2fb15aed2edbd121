//! Pointers to long values.
//!
//! A long value is either a block of its own or *packed*: it follows the value before it in the same
//! page, and may run on into the next pages. Packed values take whole *cells* of 16 bytes.

use std::ops::Range;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{BlockRef, PageNo};
use crate::model::damage::Place;
use crate::model::limits::{MAX_INLINE_VALUE_BYTES, PAGE_BYTES};
use crate::model::record::POINTER_BYTES;

pub(super) const CELL_BYTES: usize = 16;
/// A value of this length or more is a block, whose padding is under a hundredth of it.
const PACKED_BELOW_BYTES: usize = 512 << 10;

/// No block is long enough to have this bit in its length.
const IS_PACKED: u32 = 1 << 31;
const PACKED_LEN_BITS: u32 = 23;

/// Whether a value of this length is written packed.
pub(super) fn is_packed(len: usize) -> bool {
    (MAX_INLINE_VALUE_BYTES + 1..PACKED_BELOW_BYTES).contains(&len)
}

/// Points to a long value. The pointer to a block is a valid one, with the same bytes.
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
pub(crate) struct ValueRef {
    first_page: U32,
    /// A block's length. For a packed value, [`IS_PACKED`], its first cell in the page, and its length.
    extent: U32,
    /// Covers the zeros that fill the last cell, or the last page of a block.
    crc: U32,
}

const _: () = assert!(size_of::<ValueRef>() == POINTER_BYTES);

impl From<BlockRef> for ValueRef {
    #[inline(always)]
    fn from(block: BlockRef) -> Self {
        zerocopy::transmute!(block)
    }
}

impl ValueRef {
    /// Requires that `start` is the offset of a cell in the file.
    pub(super) fn packed(start: u64, len: usize, crc: u32) -> Self {
        debug_assert!(start.is_multiple_of(CELL_BYTES as u64) && len < 1 << PACKED_LEN_BITS);
        let cell = (start % PAGE_BYTES as u64) as u32 / CELL_BYTES as u32;
        let extent = IS_PACKED | cell << PACKED_LEN_BITS | len as u32;
        Self { first_page: PageNo::at(start).0.into(), extent: extent.into(), crc: crc.into() }
    }

    /// Reads a pointer. One of the wrong size points to nothing, which fails when it is followed.
    #[inline(always)]
    pub(crate) fn parse(pointer: &[u8]) -> Self {
        Self::read_from_bytes(pointer).unwrap_or_default()
    }

    /// The value's block, unless it is packed.
    #[inline(always)]
    pub(crate) fn block(self) -> Option<BlockRef> {
        (self.extent.get() & IS_PACKED == 0).then(|| zerocopy::transmute!(self))
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.block().map_or(self.extent.get() as usize % (1 << PACKED_LEN_BITS), BlockRef::len)
    }

    /// The bytes of the file that the value takes, with its padding.
    #[inline(always)]
    pub(crate) fn bytes(self) -> Range<u64> {
        let (cell, unit_bytes) = match self.block() {
            Some(_) => (0, PAGE_BYTES),
            None => ((self.extent.get() >> PACKED_LEN_BITS) as u8, CELL_BYTES),
        };
        let start = PageNo(self.first_page.get()).offset() + u64::from(cell) * CELL_BYTES as u64;
        start..start + self.len().next_multiple_of(unit_bytes) as u64
    }

    /// The pages that hold any part of the value.
    #[inline(always)]
    pub(crate) fn pages(self) -> Range<PageNo> {
        PageNo(self.first_page.get())..PageNo::at(self.bytes().end + PAGE_BYTES as u64 - 1)
    }

    pub(super) fn crc(self) -> u32 {
        self.crc.get()
    }

    pub(crate) fn place(self) -> Place {
        let Range { start, end } = self.pages();
        Place::Pages { first: start.0, count: end.0 - start.0 }
    }
}
