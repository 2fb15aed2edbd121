//! A hash table from what a record is about to where it lies in the log.
//!
//! Open addressing, and slots never move. A slot is a 32-bit code above a *history*: one offset,
//! or a chain of links, newest first. Only the writer stores, and it fills a link before it
//! releases the slot that leads there.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::error::Result;
use crate::order::{Hasher, same_bytes};
use crate::record::Record;
use crate::storage::memory::{prefetch, zeroed};
use crate::table_id::TableId;
use crate::wal::{LogView, OFFSET_BITS};

/// Marks a history that is a link's number rather than an offset.
const LINKED: u32 = 1 << OFFSET_BITS;
const SLOTS_PER_FILTER_WORD: usize = 8;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// A question that a slot answers. The code's two low bits tell the three kinds apart.
#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    pub(super) code: u32,
    pub(super) table: TableId,
    key: &'a [u8],
    member: Option<&'a [u8]>,
}

impl<'a> Probe<'a> {
    /// Asks for every record about `key`, whose hash is `hash`.
    #[inline(always)]
    pub(crate) fn key(table: TableId, key: &'a [u8], hash: u64) -> Self {
        // Neither one key in many tables, nor keys that come in hash order, may crowd one place.
        let mixed = hash ^ u64::from(table.0).wrapping_mul(GOLDEN_RATIO);
        Self::coded(table, key, mixed as u32 & !3)
    }

    #[inline(always)]
    pub(super) fn coded(table: TableId, key: &'a [u8], code: u32) -> Self {
        Self { code, table, key, member: None }
    }

    /// Asks for the removals of this multimap key's whole set.
    #[inline]
    pub(crate) fn removals(self) -> Self {
        Self { code: self.code | 1, ..self }
    }

    /// Asks for the records about one member of this multimap key.
    #[inline]
    pub(crate) fn member(self, member: &'a [u8], hasher: &Hasher) -> Self {
        // The key gave its low bits. A member equal to it must not cancel them.
        let code = (self.code ^ (hasher.hash(member) >> 32) as u32) & !3 | 2;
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
    /// An offset above the history that came before it.
    links: Box<[AtomicU64]>,
    /// A Bloom filter with all of a code's bits in one word. It stays in cache when slots do not.
    filter: Box<[AtomicU64]>,
}

impl Slots {
    /// Makes room for `key_count` slots in use, at a load of two thirds.
    pub(super) fn new(key_count: usize, link_count: usize) -> Self {
        let slot_count = key_count + key_count / 2 + 1;
        Self {
            slots: zeroed(slot_count),
            links: zeroed(link_count),
            filter: zeroed(slot_count.div_ceil(SLOTS_PER_FILTER_WORD)),
        }
    }

    /// Requires that this is new, and no smaller than `old`.
    pub(super) fn copy_from(&self, old: &Self, links_used: usize) {
        for (link, old_link) in self.links.iter().zip(&old.links[..links_used]) {
            link.store(old_link.load(Relaxed), Relaxed);
        }
        for slot in old.slots.iter().map(|slot| slot.load(Relaxed)).filter(|&slot| slot != 0) {
            self.occupy((slot >> 32) as u32, slot as u32);
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.slots) + size_of_val(&*self.links) + size_of_val(&*self.filter)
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
        let link = self.links[(history & !LINKED) as usize].load(Relaxed);
        ((link >> 32) as u32, Some(link as u32))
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
            let word = self.slots[slot].load(Acquire);
            if word == 0 {
                return Ok(None);
            }
            let mut rest = ((word >> 32) as u32 == probe.code).then_some(word as u32);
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
        let (word, mask) = self.filter_bits(code);
        word.store(word.load(Relaxed) | mask, Relaxed);
        let mut slot = scale(code, self.slots.len());
        while self.slots[slot].load(Relaxed) != 0 {
            slot = self.after(slot);
        }
        self.slots[slot].store(u64::from(code) << 32 | u64::from(history), Release);
    }

    /// Puts `offset` in front of a whole history, through the unused link numbered `link`.
    #[inline(always)]
    pub(super) fn extend(&self, found: &Found<'_>, code: u32, offset: u32, link: usize) {
        self.links[link].store(u64::from(offset) << 32 | u64::from(found.history), Relaxed);
        self.slots[found.slot]
            .store(u64::from(code) << 32 | u64::from(LINKED | link as u32), Release);
    }
}

/// Maps `code` onto `0..len`, in order.
#[inline(always)]
fn scale(code: u32, len: usize) -> usize {
    ((u64::from(code) * len as u64) >> 32) as usize
}
