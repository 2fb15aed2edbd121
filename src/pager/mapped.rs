//! Blocks read through a map, and which of them have been checked.
#![expect(unsafe_code, reason = "lends out the pages that a root pins")]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::{BlockRef, Extents, PageNo};
use crate::model::limits::{MAX_INLINE_VALUE_BYTES, PAGE_BYTES};
use crate::storage::memory::{prefetch, zeroed};
use crate::storage::{Access, File, Mapping};

/// No two packed values start within the same stretch of this length.
const PACKED_STRETCH_BYTES: usize = MAX_INLINE_VALUE_BYTES;
/// The bits for packed values take at most 8 MiB, which covers 48 GiB of the file. Those beyond
/// that are checked at every read.
const MOST_PACKED_WORDS: usize = 1 << 20;

/// The pages of one root, in a map.
#[derive(Clone)]
pub(crate) struct Mapped {
    pub(super) map: Arc<Mapping>,
    /// Where the map starts, which spares each lookup several detours through `map`.
    start: Address,
    /// Where the root's pages end, which is within the map.
    end_bytes: u64,
    /// A bit for each page that starts a checked block.
    checked: Arc<[AtomicU64]>,
    /// A bit for each stretch in which a checked packed value starts, once there is such a value.
    checked_packed: Arc<OnceLock<Box<[AtomicU64]>>>,
}

#[derive(Clone, Copy)]
struct Address(NonNull<u8>);

// SAFETY: the address is of a map that any thread may read, and that none writes through it.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl Mapped {
    /// Reserves room to grow into. Readers of an outgrown map keep it.
    pub(super) fn of(file: &File, end: PageNo, min_bytes: u64) -> Option<Self> {
        let map = file.map(end.offset() + end.offset() / 16, (2 * end.offset()).max(min_bytes))?;
        map.advise(Access::Random, 0..map.capacity());
        let (start, checked) = (Address(map.start()), none_checked(&map));
        let mut mapped = Self {
            map: Arc::new(map),
            start,
            end_bytes: 0,
            checked,
            checked_packed: Arc::default(),
        };
        mapped.reach(end).then_some(mapped)
    }

    /// Follows the file to a new end, and says whether the map reaches that far.
    pub(super) fn reach(&mut self, end: PageNo) -> bool {
        self.end_bytes = end.offset().min(self.map.capacity() as u64);
        self.end_bytes == end.offset()
    }

    /// The `len` bytes from `page` on, checked or not, unless they pass the root's end. Requires that
    /// they are a block which the root reaches.
    #[inline(always)]
    pub(crate) fn bytes(&self, page: PageNo, len: usize) -> Option<&[u8]> {
        self.bytes_at(page.offset(), len)
    }

    /// As [`Self::bytes`], from any offset.
    #[inline(always)]
    fn bytes_at(&self, offset: u64, len: usize) -> Option<&[u8]> {
        if offset.checked_add(len as u64)? > self.end_bytes {
            return None;
        }
        // SAFETY: the bytes lie in the map. A `PageReader` belongs to a pinned root, or to the writer
        // itself, and is given only pointers that lead from there. No writer reuses or cuts off such
        // a block. Every way in has refused a child of `fork`.
        Some(unsafe {
            NonNull::slice_from_raw_parts(self.start.0.add(offset as usize), len).as_ref()
        })
    }

    /// Requires that the bytes lie before the root's end.
    #[inline]
    pub(super) fn within_root(&self, Range { start, end }: Range<u64>) -> &[u8] {
        self.bytes_at(start, (end - start) as usize).expect("the map reaches the root's end")
    }

    /// The block, if it was checked before.
    #[inline(always)]
    pub(crate) fn checked(&self, block: BlockRef) -> Option<&[u8]> {
        if self.is_checked(block.first_page()) {
            self.bytes(block.first_page(), block.len())
        } else {
            None
        }
    }

    /// Starts to load the cache lines at these offsets in `block`, which may lie anywhere.
    #[inline(always)]
    pub(crate) fn prefetch(&self, block: BlockRef, offsets: impl IntoIterator<Item = usize>) {
        let start = self.start.0.as_ptr().wrapping_add(block.first_page().offset() as usize);
        for offset in offsets {
            prefetch(start.wrapping_add(offset));
        }
    }

    /// Takes a record of checks of its own, with those of the blocks before `end` that are not `free`.
    /// It starts without any of packed values.
    pub(super) fn keep_checks(&mut self, end: PageNo, free: &Extents) {
        let earlier = std::mem::replace(&mut self.checked, none_checked(&self.map));
        self.checked_packed = Arc::default();
        let word_count = end.0.div_ceil(64);
        for (word, earlier) in self.checked.iter().zip(&*earlier).take(word_count as usize) {
            word.store(earlier.load(Relaxed), Relaxed);
        }
        for pages in free.runs().chain([end..end.plus(64)]) {
            (pages.start.0..pages.end.0).for_each(|page| self.set_checked(PageNo(page), false));
        }
    }

    #[inline(always)]
    fn is_checked(&self, page: PageNo) -> bool {
        is_set(&self.checked, page.0 as usize)
    }

    pub(super) fn set_checked(&self, page: PageNo, is_checked: bool) {
        set(&self.checked, page.0 as usize, is_checked);
    }

    /// Whether the packed value that starts at this offset of the file has been checked.
    #[inline(always)]
    pub(super) fn is_packed_checked(&self, start: u64) -> bool {
        let bits = self.checked_packed.get();
        bits.is_some_and(|bits| is_set(bits, start as usize / PACKED_STRETCH_BYTES))
    }

    pub(super) fn set_packed_checked(&self, start: u64, is_checked: bool) {
        if is_checked || self.checked_packed.get().is_some() {
            let word_count = self.map.capacity() / PACKED_STRETCH_BYTES / 64 + 1;
            let bits =
                self.checked_packed.get_or_init(|| zeroed(word_count.min(MOST_PACKED_WORDS)));
            set(bits, start as usize / PACKED_STRETCH_BYTES, is_checked);
        }
    }

    /// The heap that the bits for packed values take.
    pub(super) fn packed_heap_bytes(&self) -> usize {
        self.checked_packed.get().map_or(0, |bits| size_of_val(&**bits))
    }
}

#[inline(always)]
fn is_set(bits: &[AtomicU64], index: usize) -> bool {
    bits.get(index / 64).is_some_and(|word| word.load(Relaxed) & 1 << (index % 64) != 0)
}

/// Sets or clears a bit, if `bits` reaches that far.
fn set(bits: &[AtomicU64], index: usize, value: bool) {
    match bits.get(index / 64) {
        Some(word) if value => word.fetch_or(1 << (index % 64), Relaxed),
        Some(word) => word.fetch_and(!(1 << (index % 64)), Relaxed),
        None => 0,
    };
}

fn none_checked(map: &Mapping) -> Arc<[AtomicU64]> {
    // SAFETY: zeros are a valid `AtomicU64`.
    unsafe { Arc::new_zeroed_slice(map.capacity() / PAGE_BYTES / 64 + 1).assume_init() }
}
