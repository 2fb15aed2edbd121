//! Blocks read through a map, and which of them have been checked.
#![expect(unsafe_code, reason = "lends out the pages that a root pins")]

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::PageNo;
use crate::model::limits::{MAX_INLINE_VALUE_BYTES, PAGE_BYTES};
use crate::storage::memory::zeroed;
use crate::storage::{Access, File, Mapping};

/// No two packed values start within the same stretch of this length.
const PACKED_STRETCH_BYTES: usize = MAX_INLINE_VALUE_BYTES;
/// The bits for packed values take at most 8 MiB, which covers 48 GiB of the file. Those beyond
/// that are checked at every read.
const MOST_PACKED_WORDS: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Mapped {
    pub(super) map: Arc<Mapping>,
    /// A bit for each page that starts a checked block.
    checked: Arc<Box<[AtomicU64]>>,
    /// A bit for each stretch in which a checked packed value starts, once there is such a value.
    checked_packed: Arc<OnceLock<Box<[AtomicU64]>>>,
}

impl Mapped {
    /// Reserves room to grow into. Readers of an outgrown map keep it.
    pub(super) fn of(file: &File, end: PageNo, min_bytes: u64) -> Option<Self> {
        let map = file.map(end.offset() + end.offset() / 16, (2 * end.offset()).max(min_bytes))?;
        map.advise(Access::Random, 0..map.capacity());
        Some(Self::unchecked(Arc::new(map)))
    }

    /// The bytes of a block that the holder's root reaches.
    #[inline(always)]
    pub(super) fn block(&self, bytes: Range<usize>) -> &[u8] {
        // SAFETY: a `PageReader` belongs to a pinned root, or to the writer itself, and is given
        // only pointers that lead from there. No writer reuses or cuts off such a block. Every
        // way in has refused a child of `fork`.
        unsafe { self.map.pinned(bytes) }
    }

    pub(super) fn unchecked(map: Arc<Mapping>) -> Self {
        let checked = Arc::new(zeroed(map.capacity() / PAGE_BYTES / 64 + 1));
        Self { checked, checked_packed: Arc::default(), map }
    }

    #[inline(always)]
    pub(super) fn is_checked(&self, page: PageNo) -> bool {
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
