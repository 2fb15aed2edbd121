//! The write buffer: a log's records, found by key or read in order.
//!
//! The buffer holds log offsets and no keys or values, so a change costs the same memory whatever
//! its size. One writer adds to it while readers search it without locks. Nothing is ever taken
//! out: a reader ignores the records past the offset that it may see.
//!
//! What readers work out from the records is kept beside them, so that it is worked out once: their
//! order, the counts of entries, and the gaps that removals leave.

mod counts;
mod gaps;
mod indexer;
mod items;
mod links;
mod overlay;
mod probe;
mod slots;
mod sorted;
mod spare;
#[cfg(test)]
mod tests;

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use counts::KnownCounts;
pub(crate) use gaps::Gap;
use gaps::KnownGaps;
pub(crate) use indexer::{Indexer, Load};
use items::{SortItem, sort_by_subject};
pub(crate) use overlay::{Overlay, Run, Subjects};
pub(crate) use probe::Probe;
use slots::Slots;
use sorted::SortCache;
pub(crate) use sorted::Sorted;
pub(crate) use spare::SpareSlots;

use crate::model::error::Result;
use crate::model::mark::Start;
use crate::model::record::Record;
use crate::model::table_id::TableId;
use crate::wal::{LogView, Lsn};

/// The most heap that an entry of a buffer takes: in the slots, and sorted.
pub(crate) const BYTES_PER_ENTRY: usize = slots::BYTES_PER_ENTRY + size_of::<SortItem>();
/// A key with more buffered changes than this is read from the sorted buffer.
const LONGEST_HISTORY: usize = 64;
/// The gaps may take a sixteenth of what the slots do, within these bounds. That comes from the part
/// of the budget that is not for entries.
const GAP_BYTES: RangeInclusive<usize> = 64 << 10..=2 << 20;

/// The readers' side of one generation's buffer.
#[derive(Clone)]
pub(crate) struct Buffer {
    generation: u64,
    log: LogView,
    /// No record from this offset on counts, however far a reader sees.
    end: u32,
    slots: Arc<Slots>,
    known: Arc<Known>,
}

/// What readers have worked out. All views of a generation share it.
#[derive(Default)]
struct Known {
    sorted: SortCache,
    counts: KnownCounts,
    gaps: KnownGaps,
}

impl Buffer {
    /// Finds nothing by key, but its records can be sorted.
    pub(crate) fn without_slots(generation: u64, log: &LogView) -> Self {
        let slots = Arc::new(Slots::new(0, 0, links::Links::default()));
        Self { generation, log: log.clone(), end: u32::MAX, slots, known: Arc::default() }
    }

    /// A copy that ignores the records which are yet to come.
    pub(crate) fn as_of_now(&self) -> Self {
        Self { end: self.log.len(), ..self.clone() }
    }

    pub(crate) fn log(&self) -> &LogView {
        &self.log
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let Known { sorted, counts, gaps } = &*self.known;
        let known_bytes = sorted.heap_bytes() + counts.heap_bytes() + gaps.heap_bytes();
        self.log.heap_bytes() + self.slots.heap_bytes() + known_bytes
    }

    #[inline(always)]
    pub(crate) fn lsn(&self, offset: u32) -> Lsn {
        Lsn::new(self.generation, offset)
    }

    pub(crate) fn counts(&self) -> &KnownCounts {
        &self.known.counts
    }

    /// A known gap that holds `place`, as of `offset` or earlier.
    pub(crate) fn gap_around(&self, table: TableId, offset: u32, place: Start<'_>) -> Option<Gap> {
        self.known.gaps.around(table, offset, place)
    }

    pub(crate) fn note_gap(&self, table: TableId, gap: Gap) {
        let most_bytes = (self.slots.heap_bytes() / 16).clamp(*GAP_BYTES.start(), *GAP_BYTES.end());
        self.known.gaps.add(table, gap, most_bytes);
    }

    /// The offsets of the records that lie in `span`.
    #[inline(always)]
    pub(crate) fn offsets(&self, span: &Range<Lsn>) -> Range<u32> {
        let end = span.end.offset_in(self.generation).min(self.log.len()).min(self.end);
        span.start.offset_in(self.generation).max(crate::wal::HEADER_BYTES)..end
    }

    /// A quick test that says no to most of what is not here.
    #[inline(always)]
    pub(crate) fn may_hold(&self, probe: &Probe<'_>) -> bool {
        self.slots.may_hold(probe.code)
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, probe: &Probe<'_>) {
        self.slots.prefetch_filter(probe.code);
    }

    /// The newest record in `span` that `probe` asks for, and its offset.
    pub(crate) fn newest(
        &self,
        probe: &Probe<'_>,
        span: &Range<Lsn>,
    ) -> Result<Option<(u32, Record<'_>)>> {
        let offsets = self.offsets(span);
        if offsets.is_empty() {
            return Ok(None);
        }
        let found = self.slots.find(probe, &self.log, offsets.end)?;
        Ok(found.map(|found| (found.offset, found.record)).filter(|(at, _)| *at >= offsets.start))
    }

    /// The offsets of the records in `span` that `probe` asks for, newest first.
    pub(crate) fn history<'a>(
        &'a self,
        probe: &Probe<'_>,
        span: &Range<Lsn>,
    ) -> Result<impl Iterator<Item = u32> + Clone + use<'a>> {
        let Range { start, end } = self.offsets(span);
        let history = self.slots.find(probe, &self.log, end)?.map(|found| found.history);
        Ok(self.slots.links.offsets(history).take_while(move |offset| *offset >= start))
    }

    /// The records in `offsets` whose key has an earlier record here, in order, each with the last
    /// such record's offset. A multimap's record may come a second time, for its member.
    pub(crate) fn repeats(&self, offsets: Range<u32>) -> impl Iterator<Item = (u32, u32)> {
        self.slots.links.within(offsets)
    }

    /// The records in `span` about the key of `probe`, sorted, or `None` if they are many.
    pub(crate) fn short_history(
        &self,
        probe: &Probe<'_>,
        rank: u64,
        span: &Range<Lsn>,
    ) -> Result<Option<Vec<SortItem>>> {
        let mut items: Vec<_> = (self.history(probe, span)?)
            .take(LONGEST_HISTORY + 1)
            .map(|offset| SortItem::new(rank, offset))
            .collect();
        if items.len() > LONGEST_HISTORY {
            return Ok(None);
        }
        sort_by_subject(&mut items, &self.log);
        Ok(Some(items))
    }
}
