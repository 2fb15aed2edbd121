//! A hash table from what a record is about to where it lies in the log.
//!
//! Open addressing, and slots never move. A slot is a 32-bit code above a *history*: one offset,
//! or a chain of links, newest first. Only the writer stores, and it fills a link before it
//! releases the slot that leads there.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::links::{Link, Links, halves, word};
use crate::error::Result;
use crate::limits::PAGE_BYTES;
use crate::order::{Hasher, same_bytes};
use crate::record::Record;
use crate::storage::memory::{prefetch, zeroed};
use crate::table_id::TableId;
use crate::wal::{LogView, OFFSET_BITS};

/// Marks a history that is a link's number rather than an offset.
const LINKED: u32 = 1 << OFFSET_BITS;
/// The bits by which the codes of a set's removals, and of its members, differ from their key's.
const REMOVALS: u32 = 1;
const MEMBER: u32 = 2;
/// A word and its byte of the filter, in a table that is three quarters full.
pub(super) const BYTES_PER_ENTRY: usize = 12;
const SLOTS_PER_FILTER_WORD: usize = 8;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// A question that a slot answers. The three kinds never share a code for one key.
#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    pub(super) code: u32,
    table: TableId,
    key: &'a [u8],
    member: Option<&'a [u8]>,
}

impl<'a> Probe<'a> {
    /// Asks for every record about `key`, whose hash is `hash`.
    #[inline(always)]
    pub(crate) fn key(table: TableId, key: &'a [u8], hash: u64) -> Self {
        // Neither one key in many tables, nor keys that come in hash order, may crowd one place.
        let mixed = hash ^ u64::from(table.0).wrapping_mul(GOLDEN_RATIO);
        Self::coded(table, key, mixed as u32)
    }

    #[inline(always)]
    pub(super) fn coded(table: TableId, key: &'a [u8], code: u32) -> Self {
        Self { code, table, key, member: None }
    }

    /// Asks for the removals of this multimap key's whole set.
    #[inline]
    pub(crate) fn removals(self) -> Self {
        Self { code: self.code ^ REMOVALS, ..self }
    }

    /// Asks for the records about one member of this multimap key.
    #[inline]
    pub(crate) fn member(self, member: &'a [u8], hasher: &Hasher) -> Self {
        // The key gave its low bits. A member equal to it must not cancel them.
        let code = self.code ^ ((hasher.hash(member) >> 32) as u32 | MEMBER);
        Self { code, member: Some(member), ..self }
    }

    #[inline(always)]
    fn matches(&self, record: Record<'_>) -> bool {
        record.table == self.table
            && same_bytes(record.pair.key(), self.key)
            && self.member.is_none_or(|member| member == record.pair.value())
    }
}

pub(super) struct Found<'a> {
    slot: usize,
    /// Starts with `offset`.
    pub(super) history: u32,
    pub(super) offset: u32,
    pub(super) record: Record<'a>,
}

pub(super) struct Slots {
    slots: Box<[AtomicU64]>,
    links: Links,
    /// A Bloom filter with all of a code's bits in one word. It stays in cache when slots do not.
    filter: Box<[AtomicU64]>,
}

impl Slots {
    pub(super) fn new(key_count: usize, links: Links) -> Self {
        let slot_count = key_count + key_count / 3 + 1;
        Self {
            slots: zeroed(slot_count),
            links,
            filter: zeroed(slot_count.div_ceil(SLOTS_PER_FILTER_WORD)),
        }
    }

    /// A copy with room for this many keys and links, which are no fewer than it has.
    pub(super) fn grown(&self, key_count: usize, link_count: usize) -> Self {
        let new = Self::new(key_count, self.links.grown(link_count));
        for (code, history) in self.slots.iter().map(|slot| halves(slot.load(Relaxed))) {
            if history != 0 {
                new.occupy(code, history);
            }
        }
        new
    }

    /// Has the system back a stretch of the memory. Requires that there are no entries.
    pub(super) fn touch(&self, start_bytes: usize, len_bytes: usize) {
        let words_per_page = PAGE_BYTES / size_of::<AtomicU64>();
        let pages = [&self.filter, &self.slots].map(|words| words.iter().step_by(words_per_page));
        (pages.into_iter().flatten().skip(start_bytes / PAGE_BYTES).take(len_bytes / PAGE_BYTES))
            .for_each(|word| word.store(0, Relaxed));
    }

    pub(super) fn with_room_for_links(self, link_count: usize) -> Self {
        Self { links: self.links.grown(link_count), ..self }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.slots) + self.links.heap_bytes() + size_of_val(&*self.filter)
    }

    #[inline(always)]
    fn filter_bits(&self, code: u32) -> (&AtomicU64, u64) {
        let bits = code.wrapping_mul(GOLDEN_RATIO as u32);
        let mask = 1 << (bits >> 26) | 1 << (bits >> 20 & 63) | 1 << (bits >> 14 & 63);
        (&self.filter[scale(code, self.filter.len())], mask)
    }

    #[inline(always)]
    pub(super) fn may_hold(&self, code: u32) -> bool {
        let (word, mask) = self.filter_bits(code);
        word.load(Relaxed) & mask == mask
    }

    #[inline(always)]
    pub(super) fn prefetch_filter(&self, code: u32) {
        prefetch(self.filter_bits(code).0);
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, code: u32) {
        self.prefetch_filter(code);
        prefetch(&self.slots[scale(code, self.slots.len())]);
    }

    #[inline(always)]
    fn after(&self, slot: usize) -> usize {
        if slot + 1 == self.slots.len() { 0 } else { slot + 1 }
    }

    /// A history's newest offset, and the rest of it.
    #[inline(always)]
    fn split(&self, history: u32) -> (u32, Option<u32>) {
        if history & LINKED == 0 {
            return (history, None);
        }
        let Link { offset, rest } = self.links.get((history & !LINKED) as usize);
        (offset, Some(rest))
    }

    pub(super) fn history(&self, history: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(self.split(history)), |(_, rest)| Some(self.split((*rest)?)))
            .map(|(offset, _)| offset)
    }

    /// The newest record before `end` that answers `probe`. Reads no record past `end`.
    #[inline(always)]
    pub(super) fn find<'a>(
        &self,
        probe: &Probe<'_>,
        log: &'a LogView,
        end: u32,
    ) -> Result<Option<Found<'a>>> {
        let mut slot = scale(probe.code, self.slots.len());
        loop {
            let (code, history) = halves(self.slots[slot].load(Acquire));
            // No record lies at offset zero.
            if history == 0 {
                return Ok(None);
            }
            let mut rest = (code == probe.code).then_some(history);
            while let Some(history) = rest {
                let offset;
                (offset, rest) = self.split(history);
                if offset < end {
                    let record = log.record_at(offset)?;
                    if probe.matches(record) {
                        return Ok(Some(Found { slot, history, offset, record }));
                    }
                    break;
                }
            }
            slot = self.after(slot);
        }
    }

    /// Requires a spare slot.
    #[inline(always)]
    pub(super) fn occupy(&self, code: u32, history: u32) {
        let (filter, mask) = self.filter_bits(code);
        filter.store(filter.load(Relaxed) | mask, Relaxed);
        let mut slot = scale(code, self.slots.len());
        while self.slots[slot].load(Relaxed) != 0 {
            slot = self.after(slot);
        }
        self.slots[slot].store(word(code, history), Release);
    }

    /// Puts `offset` in front of a whole history, through the unused link numbered `link`.
    #[inline(always)]
    pub(super) fn extend(&self, found: &Found<'_>, code: u32, offset: u32, link: usize) {
        self.links.set(link, Link { offset, rest: found.history });
        self.slots[found.slot].store(word(code, LINKED | link as u32), Release);
    }
}

/// Maps `code` onto `0..len`, in order.
#[inline(always)]
fn scale(code: u32, len: usize) -> usize {
    ((u64::from(code) * len as u64) >> 32) as usize
}
