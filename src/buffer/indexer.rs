//! The writer's side of a buffer: entering new log records into the slots.

use std::ops::Range;
use std::sync::Arc;

use super::slots::Counts;
use super::{Buffer, Probe, SpareSlots};
use crate::model::error::Result;
use crate::model::growth::next_capacity;
use crate::model::order::Hasher;
use crate::model::record::{Op, Record};
use crate::model::table_id::TableId;
use crate::wal::LogView;

/// How many records have their slots fetched ahead.
const LOOKAHEAD: usize = 16;
const FIRST_CAPACITY: usize = 16;
/// Room for links costs next to nothing, and with this much they never cause a large table's copy.
const LINKS_PER_KEY: usize = 4;

/// A table for fewer keys than this grows within a commit, unnoticed.
const MANY_KEYS: usize = 256 << 10;

/// How much of a buffer some records take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub(crate) log_bytes: usize,
    /// Each is a slot or a link. Once entered, a link counts twice: the slots are paid for in
    /// advance, and it takes as much again as its place in the sort.
    pub(crate) entries: usize,
}

impl Load {
    /// What records that are not entered yet come to if all become links.
    #[inline]
    pub(crate) fn at_worst(self) -> Self {
        Self { entries: 2 * self.entries, ..self }
    }

    /// How much of `limit` this takes, by the measure that is the fuller.
    pub(crate) fn share_of(self, limit: Self) -> f64 {
        let share = |part: usize, whole: usize| part as f64 / whole as f64;
        share(self.log_bytes, limit.log_bytes).max(share(self.entries, limit.entries))
    }

    pub(crate) fn fits_in(self, room: Self) -> bool {
        self.log_bytes <= room.log_bytes && self.entries <= room.entries
    }

    /// A multimap's record is entered under its key, and once more under its member or as a removal.
    #[inline(always)]
    pub(crate) fn entries_of(op: Op, table: TableId) -> usize {
        usize::from(op.changes_table()) << u8::from(table.holds_sets())
    }
}

pub(crate) struct Indexer {
    buffer: Buffer,
    used: Counts,
    capacity: Counts,
    /// Growth stops here, unless more is really needed.
    most_entries: usize,
    /// What a large table is about to grow into.
    larger: Option<SpareSlots>,
}

impl Indexer {
    pub(crate) fn new(generation: u64, log: &LogView, most_entries: usize) -> Self {
        let buffer = Buffer::without_slots(generation, log);
        Self {
            buffer,
            used: Counts::default(),
            capacity: Counts::default(),
            most_entries,
            larger: None,
        }
    }

    /// Lets the buffer grow further.
    pub(crate) fn raise_limit(&mut self, most_entries: usize) {
        (self.most_entries, self.larger) = (most_entries, None);
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    #[inline]
    pub(crate) fn entries(&self) -> usize {
        self.used.keys + 2 * self.used.links
    }

    #[inline(always)]
    pub(crate) fn has_room(&self, entries: usize) -> bool {
        self.used.keys + entries <= self.capacity.keys
            && self.used.links + entries <= self.capacity.links
    }

    pub(crate) fn keys(&self) -> usize {
        self.used.keys
    }

    /// Follows the log to its present tail, and grows if need be. Earlier copies of the buffer
    /// may see no later records.
    pub(crate) fn make_room(&mut self, log: &LogView, entries: usize) {
        self.buffer.log = log.clone();
        if self.has_room(entries) {
            return;
        }
        let keys = self.used.keys + entries;
        let spare = match self.larger.take_if(|_| keys > self.capacity.keys) {
            Some(larger) if larger.key_capacity >= keys => larger,
            _ if keys > self.capacity.keys => {
                let wanted = (4 * self.used.keys).max(entries + entries / 2).max(FIRST_CAPACITY);
                SpareSlots::new(next_capacity(keys, wanted, self.most_entries), self.most_entries)
            }
            _ => SpareSlots::new(self.capacity.keys, self.most_entries),
        };
        self.move_into(spare, self.used.links + entries);
    }

    /// Readies a little more of the next table, if this one is large and nearly full.
    pub(crate) fn prepare_growth(&mut self) {
        let keys = self.capacity.keys;
        if (MANY_KEYS..self.most_entries).contains(&keys) && 10 * self.used.keys >= 7 * keys {
            let most = self.most_entries;
            let larger = || SpareSlots::new(next_capacity(keys, 4 * keys, most), most);
            self.larger.get_or_insert_with(larger).touch_more();
        }
    }

    pub(crate) fn larger(&self) -> Option<&SpareSlots> {
        self.larger.as_ref()
    }

    /// Follows the log for the last time.
    pub(crate) fn freeze(&mut self, log: &LogView) {
        (self.buffer.log, self.larger) = (log.clone(), None);
    }

    fn move_into(&mut self, spare: SpareSlots, links: usize) {
        let keys = spare.key_capacity;
        self.capacity = Counts { keys, links: LINKS_PER_KEY * links.max(keys) };
        self.buffer.slots = Arc::new(self.buffer.slots.copy_into(spare.slots, self.capacity.links));
    }

    /// Requires that there are no entries yet.
    pub(crate) fn start_with(&mut self, spare: SpareSlots) {
        self.move_into(spare, 0);
    }

    /// Starts to fetch what [`Self::enter_one`] needs.
    #[inline(always)]
    pub(crate) fn prefetch(&self, probe: &Probe<'_>) {
        self.buffer.slots.prefetch(probe.code);
    }

    /// Enters the record at `offset`, which is about the key of `probe` and no set. Requires room for it.
    #[inline(always)]
    pub(crate) fn enter_one(&mut self, probe: &Probe<'_>, offset: u32) -> Result<()> {
        self.buffer.slots.enter(probe, &self.buffer.log, offset, &mut self.used)
    }

    /// Enters the records in `offsets`. Requires room for them.
    #[inline]
    pub(crate) fn enter(&mut self, offsets: Range<u32>, hasher: &Hasher) -> Result<()> {
        let Self { buffer: Buffer { log, slots, .. }, used, .. } = self;
        let mut enter = |probe: Probe<'_>, offset: u32| slots.enter(&probe, log, offset, used);
        let mut enter_record = |(offset, code): (u32, u32)| {
            let record = log.record_at(offset)?;
            let probe = Probe::coded(record.table, record.pair.key(), code);
            enter(probe, offset)?;
            match record.member() {
                Some(member) => enter(probe.member(member, hasher), offset),
                None if record.table.holds_sets() => enter(probe.removals(), offset),
                None => Ok(()),
            }
        };

        let mut waiting = [(0, 0); LOOKAHEAD];
        let mut count = 0;
        log.for_each(offsets, |offset, Record { op, table, pair }| {
            if op.changes_table() {
                let code = Probe::key(table, pair.key(), hasher.hash(pair.key())).code;
                slots.prefetch(code);
                let oldest = std::mem::replace(&mut waiting[count % LOOKAHEAD], (offset, code));
                count += 1;
                if count > LOOKAHEAD {
                    enter_record(oldest)?;
                }
            }
            Ok(())
        })?;
        (count.saturating_sub(LOOKAHEAD)..count)
            .try_for_each(|n| enter_record(waiting[n % LOOKAHEAD]))
    }
}
