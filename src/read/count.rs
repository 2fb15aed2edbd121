//! Counting. Only merges keep counts, so each logged record is compared here with what its key had
//! before. The results stay with the buffer, and the next count starts from the nearest.

use std::ops::Range;

use super::{Version, View};
use crate::buffer::Buffer;
use crate::model::error::Result;
use crate::model::order::Position;
use crate::model::record::{Op, Record};
use crate::table::Set;
use crate::tree::{Stop, finished};
use crate::wal::Lsn;

/// After this much of the log, a count of tables notes its results and looks for those of others.
const STEP_BYTES: u32 = 16 << 10;
/// So many steps take a few milliseconds.
const STEPS_AHEAD: usize = 8;
/// A set's size is noted once for this many of its records.
const RECORDS_PER_SET_SIZE: usize = 16;

impl Version {
    /// Counts a little more of what is visible, for every table, so that a later `len` need not. It
    /// goes on from the last count, and says whether it has come to the end.
    pub(crate) fn count_ahead(&self) -> Result<bool> {
        let until = self.visible();
        // A table without a name is being loaded, so its pages change with no record of it.
        let named = self.base.catalogue.tables().filter(|table| table.name.is_some());
        let counters = named.map(|table| self.view(table.id, until).map(Counter::new));
        count_tables(&mut counters.collect::<Result<Vec<_>>>()?, STEPS_AHEAD)
    }
}

impl View<'_> {
    /// The keys, or for a table of sets the pairs.
    pub(crate) fn len(&self) -> Result<u64> {
        let mut counters = [Counter::new(self.clone())];
        count_tables(&mut counters, usize::MAX)?;
        Ok(counters[0].len)
    }

    pub(crate) fn is_empty(&self) -> Result<bool> {
        let mut is_empty = true;
        finished(self.scan(Position::START.into(), None, &mut |_, _| {
            is_empty = false;
            Err(Stop::Satisfied)
        }))?;
        Ok(is_empty)
    }

    /// The number of members that `key` has. It goes back through the key's records until it
    /// comes to a size that is known.
    pub(crate) fn count(&self, key: &[u8]) -> Result<u64> {
        let (sought, pages) = (self.sought(key), &self.base.pages);
        // Each is a record whose size may be noted, with the records and the growth that follow it.
        let mut stops = Vec::new();
        let (mut record_count, mut growth) = (0, 0_u64);
        let oldest_size = 'found: {
            for buffer in self.newest_first().filter(|buffer| buffer.may_hold(&sought.probe)) {
                let history = buffer.history(&sought.probe, &self.span)?;
                let is_long = history.clone().nth(RECORDS_PER_SET_SIZE).is_some();
                let mut next_change = buffer.offsets(&self.span).end;
                for (index, offset) in history.enumerate() {
                    if is_long && buffer.lsn(next_change) >= self.base.merged_until.get() {
                        if let Some(size) = buffer.counts().set_size_after(offset) {
                            break 'found size;
                        }
                        if index % RECORDS_PER_SET_SIZE == 0 {
                            stops.push((buffer, offset, record_count, growth));
                        }
                    }
                    let record = buffer.log().record_at(offset)?;
                    if record.op == Op::Remove {
                        break 'found 0;
                    }
                    growth = growth.wrapping_add(self.as_of(buffer.lsn(offset)).growth_by(record)?);
                    (record_count, next_change) = (record_count + 1, offset);
                }
            }
            Set::of(pages, self.stored(sought.at)?.as_ref())?.count(pages)?
        };
        let size = oldest_size.wrapping_add(growth);
        for (buffer, offset, later_records, later_growth) in stops {
            if record_count - later_records >= RECORDS_PER_SET_SIZE {
                buffer.counts().note_set_size(offset, size.wrapping_sub(later_growth));
            }
        }
        Ok(size)
    }

    /// What `record` would add to this view's length. A loss wraps around.
    fn growth_by(&self, Record { op, table, pair }: Record<'_>) -> Result<u64> {
        let was_there = match op {
            Op::AddMember | Op::RemoveMember => self.contains_pair(pair.key(), pair.value())?,
            _ if table.holds_sets() => return Ok(self.count(pair.key())?.wrapping_neg()),
            _ => self.contains_key(pair.key())?,
        };
        Ok(growth(op, was_there))
    }
}

fn growth(op: Op, was_there: bool) -> u64 {
    u64::from(op.sets_value() || op == Op::AddMember).wrapping_sub(was_there.into())
}

/// One table's length as of `at`, on its way to the end of the view.
struct Counter<'a> {
    view: View<'a>,
    at: Lsn,
    len: u64,
    /// The table's records that the step under way has counted.
    record_count: usize,
}

impl<'a> Counter<'a> {
    fn new(view: View<'a>) -> Self {
        Self { at: view.span.start, len: view.table.len(), record_count: 0, view }
    }

    /// Moves to the latest length that a reader has noted, if that is ahead and of use.
    fn recall(&mut self) {
        let view = &self.view;
        let latest = view.newest_first().find_map(|buffer| {
            let (offset, len) =
                buffer.counts().len(view.table.id, buffer.offsets(&view.span).end)?;
            Some((buffer.lsn(offset), len))
        });
        if let Some((at, len)) = latest
            && at > self.at
            && at >= view.base.merged_until.get()
        {
            (self.at, self.len) = (at, len);
        }
    }

    /// Counts the record at `offset`. `earlier` is the last one about its key in this buffer.
    fn count(
        &mut self,
        buffer: &Buffer,
        offset: u32,
        record: Record<'_>,
        earlier: Option<u32>,
    ) -> Result<()> {
        let view = &self.view;
        let gain = match earlier.filter(|&earlier| buffer.lsn(earlier) >= view.span.start) {
            _ if record.table.holds_sets() => view.as_of(buffer.lsn(offset)).growth_by(record)?,
            Some(earlier) => growth(record.op, buffer.log().record_at(earlier)?.op.sets_value()),
            None => view.as_of(buffer.lsn(0)).growth_by(record)?,
        };
        self.len = self.len.wrapping_add(gain);
        self.record_count += 1;
        Ok(())
    }

    /// Moves to `offset`, before which all records are counted, and notes the length there.
    fn reach(&mut self, buffer: &Buffer, offset: u32) {
        self.at = buffer.lsn(offset);
        let record_count = std::mem::take(&mut self.record_count);
        if self.at >= self.view.base.merged_until.get() {
            buffer.counts().note_len(self.view.table.id, offset, self.len, record_count);
        }
    }
}

/// Brings the counters to the end of their views in one pass over the logs. The views must be of
/// one moment, and in the order of their tables. Says whether they came there within `most_steps`.
fn count_tables(counters: &mut [Counter<'_>], mut most_steps: usize) -> Result<bool> {
    let Some(view) = counters.first().map(|counter| counter.view.clone()) else { return Ok(true) };
    for buffer in view.newest_first().rev() {
        loop {
            counters.iter_mut().for_each(Counter::recall);
            let at = counters.iter().map(|counter| counter.at).min().unwrap_or(Lsn::MAX);
            let Range { start, end } = buffer.offsets(&(at..view.span.end));
            if start >= end {
                break;
            }
            // Earlier results cannot be noted, so stopping there would lose them.
            if at >= view.base.merged_until.get() {
                let Some(steps_left) = most_steps.checked_sub(1) else { return Ok(false) };
                most_steps = steps_left;
            }
            count_records(counters, buffer, start..end.min(start + STEP_BYTES))?;
        }
    }
    Ok(true)
}

/// Counts the records that start within `offsets`.
fn count_records(counters: &mut [Counter<'_>], buffer: &Buffer, offsets: Range<u32>) -> Result<()> {
    let (mut repeats, mut last) = (buffer.repeats(offsets.clone()).peekable(), offsets.start);
    buffer.log().for_each(offsets, |offset, record| {
        last = offset;
        let mut earlier = None;
        while let Some((_, before)) = repeats.next_if(|&(repeat, _)| repeat == offset) {
            earlier = earlier.or(Some(before));
        }
        match counters.binary_search_by_key(&record.table, |counter| counter.view.table.id) {
            Ok(index) if record.op.changes_table() && counters[index].at <= buffer.lsn(offset) => {
                counters[index].count(buffer, offset, record, earlier)
            }
            _ => Ok(()),
        }
    })?;
    let end = buffer.log().end_of(last)?;
    let behind = counters.iter_mut().filter(|counter| counter.at < buffer.lsn(end));
    behind.for_each(|counter| counter.reach(buffer, end));
    Ok(())
}
