//! A hash table from what a record is about to where it lies in the log.
//!
//! Open addressing, and slots never move. A slot is a 32-bit code above a *history*: one offset,
//! or a chain of links, newest first. Only the writer stores, and it fills a link before it
//! releases the slot that leads there.
//!
//! A code that the filter has never seen waits in a *lobby* while its slot is fetched, so that a
//! commit of one change does not wait for memory. It leaves the lobby only once it is in its slot,
//! and readers look in that order.
//!
//! Only a few subjects share a code. Any more lie under their *second codes*, which come from
//! another hash function, so keys with equal hashes make no search long.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::links::{History, Links, halves, word};
use super::probe::{GOLDEN_RATIO, Probe};
use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;
use crate::model::record::Record;
use crate::model::work::count_step;
use crate::storage::memory::{prefetch, zeroed};
use crate::wal::LogView;

/// A word and its byte of the filter, in a table that is nine tenths full.
pub(super) const BYTES_PER_ENTRY: usize = 10;
const SLOTS_PER_FILTER_WORD: usize = 8;
const MOST_SUBJECTS_PER_CODE: usize = 4;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) keys: usize,
    pub(super) links: usize,
}

pub(super) struct Found<'a> {
    /// Starts with `offset`.
    pub(super) history: History,
    pub(super) offset: u32,
    pub(super) record: Record<'a>,
}

/// Where a search ended: at the slot that answers it, or else at an empty one.
struct SearchEnd<'s, 'a> {
    code: u32,
    slot: &'s AtomicU64,
    found: Option<Found<'a>>,
}

/// Words like those of the slots. The writer's stores here must not disturb what readers share.
#[derive(Default)]
#[repr(align(64))]
struct PendingSlots([AtomicU64; 4]);

pub(super) struct Slots {
    lobby: PendingSlots,
    slots: Box<[AtomicU64]>,
    pub(super) links: Links,
    /// A Bloom filter with all of a code's bits in one word. It stays in cache when slots do not.
    filter: Box<[AtomicU64]>,
}

impl Slots {
    /// A table is at most three quarters full, which keeps searches short. But where the budget
    /// binds, at `most_keys`, a longer time between checkpoints is worth more.
    pub(super) fn new(key_count: usize, most_keys: usize, links: Links) -> Self {
        let slot_count = key_count + (key_count / 3).min(key_count.max(most_keys) / 9) + 1;
        Self {
            lobby: PendingSlots::default(),
            slots: zeroed(slot_count),
            links,
            filter: zeroed(slot_count.div_ceil(SLOTS_PER_FILTER_WORD)),
        }
    }

    /// Fills `empty`, which has room for them, with these keys, and gives it room for links.
    pub(super) fn copy_into(&self, empty: Self, link_count: usize) -> Self {
        let new = Self { links: self.links.grown(link_count), ..empty };
        let words = self.slots.iter().chain(&self.lobby.0).map(|slot| slot.load(Relaxed));
        for word in words.filter(|&word| word != 0) {
            new.note_in_filter(halves(word).0);
            new.place(word);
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

    #[inline]
    fn after(&self, slot: usize) -> usize {
        if slot + 1 == self.slots.len() { 0 } else { slot + 1 }
    }

    /// The newest record before `end` that answers `probe`. Reads no record past `end`.
    #[inline(always)]
    pub(super) fn find<'a>(
        &self,
        probe: &Probe<'_>,
        log: &'a LogView,
        end: u32,
    ) -> Result<Option<Found<'a>>> {
        for waiting in &self.lobby.0 {
            if let Some(found) = self.follow(waiting.load(Acquire), probe.code, probe, log, end)? {
                return Ok(Some(found));
            }
        }
        Ok(self.find_slot(probe, log, end)?.found)
    }

    #[inline(always)]
    fn find_slot<'a>(
        &self,
        probe: &Probe<'_>,
        log: &'a LogView,
        end: u32,
    ) -> Result<SearchEnd<'_, 'a>> {
        let (mut code, mut room) = (probe.code, Some(MOST_SUBJECTS_PER_CODE));
        let mut index = scale(code, self.slots.len());
        loop {
            count_step();
            let slot = &self.slots[index];
            let word = slot.load(Acquire);
            if word == 0 && room == Some(0) {
                (code, room) = (probe.second_code(), None);
                index = scale(code, self.slots.len());
                continue;
            }
            let found = self.follow(word, code, probe, log, end)?;
            if word == 0 || found.is_some() {
                return Ok(SearchEnd { code, slot, found });
            }
            if halves(word).0 == code {
                room = room.map(|room| room.saturating_sub(1));
            }
            index = self.after(index);
        }
    }

    /// The newest record before `end` in the history of `word`, if that has `code` and answers `probe`.
    #[inline(always)]
    fn follow<'a>(
        &self,
        word: u64,
        code: u32,
        probe: &Probe<'_>,
        log: &'a LogView,
        end: u32,
    ) -> Result<Option<Found<'a>>> {
        // No record lies at offset zero.
        if halves(word).0 != code || word == 0 {
            return Ok(None);
        }
        let Some((offset, history)) = self.links.before(History(halves(word).1), end) else {
            return Ok(None);
        };
        let record = log.record_at(offset)?;
        Ok(probe.matches(record).then_some(Found { history, offset, record }))
    }

    /// Makes the record at `offset` the newest answer to `probe`. Requires room for one more of
    /// each kind than are `used`.
    #[inline(always)]
    pub(super) fn enter(
        &self,
        probe: &Probe<'_>,
        log: &LogView,
        offset: u32,
        used: &mut Counts,
    ) -> Result<()> {
        let code = probe.code;
        if !self.may_hold(code) {
            self.note_in_filter(code);
            prefetch(&self.slots[scale(code, self.slots.len())]);
            self.relieve(&self.lobby.0[used.keys % self.lobby.0.len()], word(code, offset));
            used.keys += 1;
            return Ok(());
        }
        for waiting in self.lobby.0.iter().filter(|waiting| halves(waiting.load(Relaxed)).0 == code)
        {
            self.relieve(waiting, 0);
        }
        let SearchEnd { code, slot, found } = self.find_slot(probe, log, offset)?;
        let history = match found {
            Some(found) => {
                used.links += 1;
                self.links.push(used.links - 1, offset, found.history)
            }
            None => {
                used.keys += 1;
                History(offset)
            }
        };
        slot.store(word(code, history.0), Release);
        Ok(())
    }

    /// Moves the word that is `waiting` to its slot, and leaves `next` there instead.
    #[inline(always)]
    fn relieve(&self, waiting: &AtomicU64, next: u64) {
        let word = waiting.load(Relaxed);
        if word != 0 {
            self.place(word);
        }
        waiting.store(next, Release);
    }

    #[inline(always)]
    fn note_in_filter(&self, code: u32) {
        let (filter, mask) = self.filter_bits(code);
        filter.store(filter.load(Relaxed) | mask, Relaxed);
    }

    /// Requires a spare slot.
    #[inline(always)]
    fn place(&self, word: u64) {
        let mut slot = scale(halves(word).0, self.slots.len());
        while self.slots[slot].load(Relaxed) != 0 {
            slot = self.after(slot);
        }
        self.slots[slot].store(word, Release);
    }
}

/// Maps `code` onto `0..len`, in order.
#[inline(always)]
fn scale(code: u32, len: usize) -> usize {
    ((u64::from(code) * len as u64) >> 32) as usize
}
