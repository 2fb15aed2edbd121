//! The [shortcuts](Shortcut) to a table's buckets, in an array that a hash's high bits index.
//!
//! The array has a *slot* for each bucket of the smallest size, so a bucket that has not split takes
//! two. A slot is filled by the first lookup that comes to it, and is emptied when its bucket
//! changes. Roots share the *chunks* of slots in which nothing has changed.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use super::{Bucket, BucketCount, StoredTable, Trees};
use crate::pager::{Mapped, PageReader};
use crate::tree::{Expect, Fraction, Lead, Listed, Place, Shortcut, Sizes, part_at};

const CHUNK_SLOTS: usize = 16;
/// What the allocator adds to the cells of a slot's two trees.
const ALLOCATOR_BYTES: usize = 32;

/// The shortcuts to a bucket's trees.
#[derive(Clone)]
pub(crate) struct BucketShortcut {
    pub(crate) main: Shortcut,
    overflow: Option<Shortcut>,
    /// The overflow has to be asked first.
    shadows: bool,
    /// The lengths of all keys and values, if the bucket has one tree and no slots. If not, the first
    /// is one that no key has.
    key_len: u32,
    value_len: u16,
}

impl BucketShortcut {
    fn new(pages: &PageReader, trees: Trees) -> Option<Self> {
        let main = Shortcut::new(pages, trees.main)?;
        let overflow = match trees.overflow.is_empty() {
            true => None,
            false => Some(Shortcut::new(pages, trees.overflow)?),
        };
        Some(Self { main, overflow, shadows: trees.shadows, key_len: u32::MAX, value_len: 0 })
    }

    #[inline(always)]
    pub(crate) fn places<'a>(
        &self,
        map: &'a Mapped,
        fraction: Fraction,
        rank: u64,
    ) -> Option<InTrees<Place<'a>>> {
        let main = self.main.place(map, fraction, rank)?;
        let Some(overflow) = &self.overflow else { return Some(main.into()) };
        let overflow = Some(overflow.place(map, fraction, rank)?);
        Some(InTrees { main, overflow, shadows: self.shadows })
    }

    /// The sizes of all leaves, if the bucket has one tree without slots, and keys of `key_len`.
    #[inline(always)]
    pub(crate) fn sizes_for(&self, key_len: usize) -> Option<Sizes> {
        let entry_len = key_len + usize::from(self.value_len);
        (key_len == self.key_len as usize).then_some(Sizes { key_len: Some(key_len), entry_len })
    }

    #[inline]
    pub(crate) fn has_overflow(&self) -> bool {
        self.overflow.is_some()
    }

    fn with_cells(mut self, map: &Mapped, ranks: RangeInclusive<u64>) -> Self {
        for tree in std::iter::once(&mut self.main).chain(&mut self.overflow) {
            tree.add_cells(map, ranks.clone());
        }
        if self.overflow.is_none()
            && let Some(Sizes { key_len: Some(key_len), entry_len }) = self.main.common_sizes(map)
            && let Some(value_len) = entry_len.checked_sub(key_len)
        {
            (self.key_len, self.value_len) = (key_len as u32, value_len as u16);
        }
        self
    }

    fn heap_bytes(&self) -> usize {
        self.main.heap_bytes() + self.overflow.as_ref().map_or(0, Shortcut::heap_bytes)
    }
}

/// How far the search for a key has come in each tree of its bucket. The trees take each step
/// together, so that they wait for memory together.
#[derive(Clone, Copy)]
pub(crate) struct InTrees<T> {
    pub(crate) main: T,
    overflow: Option<T>,
    shadows: bool,
}

impl<T> From<T> for InTrees<T> {
    #[inline]
    fn from(main: T) -> Self {
        Self { main, overflow: None, shadows: false }
    }
}

impl<'a> InTrees<Place<'a>> {
    #[inline(always)]
    pub(crate) fn prefetch(self) {
        self.main.prefetch();
        if let Some(overflow) = self.overflow {
            overflow.prefetch();
        }
    }

    #[inline(always)]
    pub(crate) fn listed(self, rank: u64) -> Option<InTrees<Listed<'a>>> {
        let main = self.main.listed(rank)?;
        let Some(overflow) = self.overflow else { return Some(main.into()) };
        Some(InTrees { main, overflow: Some(overflow.listed(rank)?), shadows: self.shadows })
    }
}

impl<'a> InTrees<Listed<'a>> {
    #[inline(always)]
    pub(crate) fn prefetch_groups(self) {
        self.main.prefetch_group();
        if let Some(overflow) = self.overflow {
            overflow.prefetch_group();
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch_tags(self) {
        self.main.prefetch_tags();
        if let Some(overflow) = self.overflow {
            overflow.prefetch_tags();
        }
    }

    /// The candidates in the overflow, if it has any and may have the key's newest entry, or else
    /// those in the main tree. Gives `None` if a guide is no help.
    #[inline(always)]
    pub(crate) fn lead(self, expect: Expect) -> Option<Lead<'a>> {
        let in_main = self.main.lead(expect)?;
        if let Some(overflow) = self.overflow.filter(|_| self.shadows || in_main.is_empty())
            && let in_overflow = overflow.lead(expect)?
            && !in_overflow.is_empty()
        {
            return Some(in_overflow);
        }
        Some(in_main)
    }
}

/// One line of the processor's cache.
#[derive(Clone, Default)]
#[repr(align(64))]
struct Slot(OnceLock<BucketShortcut>);

const _: () = assert!(size_of::<Slot>() == 64);

#[derive(Clone)]
pub(crate) struct Shortcuts {
    /// A power of two.
    slot_count: usize,
    chunks: Box<[OnceLock<Arc<[Slot; CHUNK_SLOTS]>>]>,
}

impl Shortcuts {
    pub(super) fn new(buckets: BucketCount) -> Self {
        let slot_count = buckets.get().next_power_of_two() as usize;
        let chunks = vec![OnceLock::new(); slot_count.div_ceil(CHUNK_SLOTS)];
        Self { slot_count, chunks: chunks.into() }
    }

    /// The slot of `rank`, and how far the rank lies through it.
    #[inline(always)]
    fn locate(&self, rank: u64) -> (usize, Fraction) {
        part_at(rank, self.slot_count)
    }

    /// The shortcut for `rank` if a lookup has left one, and the fraction to enter it with.
    #[inline(always)]
    pub(crate) fn get(&self, rank: u64) -> Option<(&BucketShortcut, Fraction)> {
        let (slot, fraction) = self.locate(rank);
        let chunk = self.chunks.get(slot / CHUNK_SLOTS)?.get()?;
        Some((chunk[slot % CHUNK_SLOTS].0.get()?, fraction))
    }

    /// Fills the slot of `rank`, unless another thread has just done so.
    fn keep(&self, rank: u64, map: &Mapped, shortcut: BucketShortcut) -> &BucketShortcut {
        let (slot, low_bits) = (self.locate(rank).0, u64::MAX >> self.slot_count.ilog2());
        let shortcut = shortcut.with_cells(map, rank & !low_bits..=rank | low_bits);
        let chunk = self.chunks[slot / CHUNK_SLOTS].get_or_init(Arc::default);
        chunk[slot % CHUNK_SLOTS].0.get_or_init(|| shortcut)
    }

    /// Empties the slots of a bucket that changes.
    pub(super) fn forget(&mut self, bucket: Bucket) {
        let (first, last) = bucket.ranks();
        for slot in self.locate(first).0..=self.locate(last).0 {
            // An empty slot must not stay shared either, as a reader of an earlier root may fill it.
            if let Some(chunk) = self.chunks[slot / CHUNK_SLOTS].get_mut() {
                Arc::make_mut(chunk)[slot % CHUNK_SLOTS].0.take();
            }
        }
    }

    /// Follows the table to another number of buckets.
    pub(super) fn resize(&mut self, buckets: BucketCount) {
        if buckets.get().next_power_of_two() as usize != self.slot_count {
            *self = Self::new(buckets);
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let slots = self.chunks.iter().filter_map(OnceLock::get).flat_map(|chunk| chunk.iter());
        let slot_bytes =
            |slot: &Slot| size_of::<Slot>() + slot.0.get().map_or(0, BucketShortcut::heap_bytes);
        size_of_val(&*self.chunks) + slots.map(slot_bytes).sum::<usize>()
    }
}

impl StoredTable {
    /// Makes the shortcut that [`Shortcuts::get`] lacks, and keeps it if the budget allows. An
    /// error in reading the bucket is left for the lookup to meet again and report.
    #[inline(never)]
    pub(crate) fn make_shortcut(
        &self,
        pages: &PageReader,
        rank: u64,
    ) -> Option<(Cow<'_, BucketShortcut>, Fraction)> {
        let shortcuts = self.directory.shortcuts();
        let bucket = self.directory.count().bucket_of(rank);
        let made = BucketShortcut::new(pages, self.directory.trees(pages, bucket).ok()?)?;
        Some(match self.has_room_for_shortcut(pages, rank) {
            true => (
                Cow::Borrowed(shortcuts.keep(rank, pages.mapped()?, made)),
                shortcuts.locate(rank).1,
            ),
            false => (Cow::Owned(made), bucket.fraction(rank)),
        })
    }

    /// The tables share the memory for shortcuts by their sizes, and each fills its part from the first
    /// slot on. The first chunk, like the table's descriptor, is always allowed.
    fn has_room_for_shortcut(&self, pages: &PageReader, rank: u64) -> bool {
        let (shortcuts, leaf_pages) = (self.directory.shortcuts(), self.tally.pages.get() as f32);
        let room_bytes = pages.shortcut_bytes() as f32 * leaf_pages / pages.end().0 as f32;
        let cell_bytes = Shortcut::BYTES_PER_LEAF as f32 * leaf_pages / shortcuts.slot_count as f32;
        let slot_bytes = (size_of::<Slot>() + ALLOCATOR_BYTES) as f32 + cell_bytes;
        let earlier_slots = shortcuts.locate(rank).0 / CHUNK_SLOTS * CHUNK_SLOTS;
        earlier_slots as f32 * slot_bytes <= room_bytes
    }
}
