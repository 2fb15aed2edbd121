//! Blocks, and the pointers to them.

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::Arc;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::ValueRef;
use crate::model::damage::Place;
use crate::model::limits::PAGE_BYTES;

/// Pages 0 and 1 are the root's copies.
pub(crate) const FIRST_DATA_PAGE: PageNo = PageNo(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PageNo(pub(crate) u32);

impl PageNo {
    /// Stands in the pointer to a block that has no page yet. No block lies there.
    pub(crate) const UNPLACED: Self = Self(0);

    /// The page that holds this offset of the file.
    #[inline(always)]
    pub(crate) fn at(offset: u64) -> Self {
        Self((offset / PAGE_BYTES as u64).try_into().unwrap_or(u32::MAX))
    }

    #[inline(always)]
    pub(crate) fn offset(self) -> u64 {
        u64::from(self.0) * PAGE_BYTES as u64
    }

    #[inline]
    pub(crate) fn plus(self, page_count: u32) -> Self {
        Self(self.0.saturating_add(page_count))
    }
}

/// Points to a block. The default, of length zero, points to nothing.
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
pub(crate) struct BlockRef {
    first_page: U32,
    len: U32,
    /// Covers the zeros that fill the last page too.
    crc: U32,
}

const _: () = assert!(size_of::<BlockRef>() == 12);

impl BlockRef {
    pub(super) fn new(first_page: PageNo, len: usize, crc: u32) -> Self {
        Self { first_page: first_page.0.into(), len: (len as u32).into(), crc: crc.into() }
    }

    #[inline]
    pub(crate) fn is_none(self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        self.len.get() as usize
    }

    #[inline]
    pub(crate) fn first_page(self) -> PageNo {
        PageNo(self.first_page.get())
    }

    #[inline]
    pub(crate) fn page_count(self) -> u32 {
        self.len.get().div_ceil(PAGE_BYTES as u32)
    }

    #[inline]
    pub(crate) fn pages(self) -> Range<PageNo> {
        self.first_page()..self.first_page().plus(self.page_count())
    }

    /// The same block, at `first_page`.
    pub(crate) fn placed_at(self, first_page: PageNo) -> Self {
        Self { first_page: first_page.0.into(), ..self }
    }

    pub(crate) fn place(self) -> Place {
        ValueRef::from(self).place()
    }
}

/// A block's bytes, checked.
#[derive(Clone, Debug)]
pub(crate) enum Block<'a> {
    Mapped(&'a [u8]),
    Read { pages: Arc<[u8]>, len: usize },
}

impl<'a> Block<'a> {
    /// Keeps `part`, a slice of this block, without a copy if the block is mapped.
    #[inline(always)]
    pub(crate) fn part(&self, part: &[u8]) -> Cow<'a, [u8]> {
        match self {
            Self::Mapped(bytes) => Cow::Borrowed(&bytes[self.offset_of(part)..][..part.len()]),
            Self::Read { .. } => Cow::Owned(part.to_vec()),
        }
    }

    /// Where `part`, a slice of this block, starts.
    #[inline]
    pub(crate) fn offset_of(&self, part: &[u8]) -> usize {
        part.as_ptr().addr() - self.as_ptr().addr()
    }
}

impl Deref for Block<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Read { pages, len } => &pages[..*len],
        }
    }
}
