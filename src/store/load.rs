//! Merging the sorted stream of a bulk load into a table.

use super::Store;
use crate::model::error::{Error, Result};
use crate::model::mark::Mark;
use crate::model::record::{Change, Op};
use crate::model::table_id::TableId;
use crate::pager::{PageNo, PageWriter, ValueRef};
use crate::sort::{Cursor, Size, Stream};
use crate::storage::Caching;
use crate::table::{Changes, Plan, TableSize};
use crate::tree::Fill;

/// A load into an open index may cache one part in so many of the usable memory.
const MEMORY_PARTS: u64 = 2;
/// A spilled value is copied in pieces of this size.
const COPY_BYTES: usize = 256 << 10;

/// What a load is told besides its entries.
#[derive(Clone, Copy)]
pub(crate) struct Loading {
    pub(crate) fill_bytes: usize,
    pub(crate) host_position: Option<u64>,
    /// The most threads that may build pages.
    pub(crate) most_threads: usize,
}

impl Loading {
    /// What the stream's records would make if no key came twice.
    pub(super) fn size_of_all(self, stream: &Stream<'_>) -> TableSize {
        self.size_of(stream.size, stream)
    }

    fn size_of(self, records: Size, stream: &Stream<'_>) -> TableSize {
        let records = (records.record_count, records.total_bytes);
        TableSize::of_records(records, stream.has_long_values, self.fill_bytes)
    }

    /// What the stream will weigh as a table. A guess from the sample errs high by a quarter, as a
    /// table is rewritten if it has too few buckets or twice too many.
    fn weight_of(self, stream: &Stream<'_>, holds_sets: bool) -> u64 {
        let record_bytes = |key_len, values| TableSize::record_bytes(key_len, values, holds_sets);
        let distinct = stream.sample.distinct(record_bytes);
        let guess =
            distinct.map_or(u64::MAX, |size| self.size_of(size, stream).scaled(5, 4).weight());
        guess.min(self.size_of_all(stream).weight())
    }
}

impl Store {
    /// Merges one slice of `stream` into a new table, and returns where the next starts, if one is
    /// needed.
    pub(crate) fn load_slice(
        &mut self,
        id: TableId,
        (loading, stream): (Loading, &Stream<'_>),
        start: Mark,
    ) -> Result<Option<Mark>> {
        let table = self.catalogue.get(id).ok_or(Error::TableGone)?;
        let loaded_bytes = PageNo(TableSize::of(table, self.end()).leaf_pages as u32).offset();
        self.pager.write_in_bulk(self.caching(MEMORY_PARTS).after(loaded_bytes));
        let base = self.published.clone();
        let plan = self.slice_plan(&base.hasher);
        self.merge_stream(id, plan, (loading, stream), start)
    }

    /// Merges all of `stream` into a table that is in use.
    pub(crate) fn load_whole(&mut self, id: TableId, load: (Loading, &Stream<'_>)) -> Result<()> {
        self.pager.write_in_bulk(self.caching(MEMORY_PARTS));
        self.merge_whole_stream(id, load)
    }

    pub(super) fn merge_whole_stream(
        &mut self,
        id: TableId,
        load: (Loading, &Stream<'_>),
    ) -> Result<()> {
        let base = self.published.clone();
        let plan = Plan { pause_at_pages: u64::MAX, ..self.slice_plan(&base.hasher) };
        self.merge_stream(id, plan, load, Mark::first_of(0)).map(drop)
    }

    fn merge_stream(
        &mut self,
        id: TableId,
        plan: Plan<'_>,
        (loading, stream): (Loading, &Stream<'_>),
        start: Mark,
    ) -> Result<Option<Mark>> {
        let plan =
            Plan { fill: Fill::To(loading.fill_bytes), most_threads: loading.most_threads, ..plan };
        let (table, pager) = self.table_mut(id).ok_or(Error::TableGone)?;
        if table.tally.pages == 0 {
            // Splitting first spares cutting pages afterwards.
            table.reserve(pager, plan, loading.weight_of(stream, id.holds_sets()))?;
        }
        let size = loading.size_of_all(stream);
        let rest = table.merge_buckets(pager, plan, (start, size), |job, start| {
            let range = (start.at, job.last_rank());
            let mut cursor = stream.cursor(range, || job.wait_until_foremost())?;
            let outcome = job.merge(&mut cursor)?;
            drop(cursor);
            job.wait_until_foremost()?;
            if outcome.is_complete() {
                stream.release_through(job.last_rank());
            }
            stream.report().map(|()| outcome)
        })?;
        stream.report()?;
        if rest.is_none() {
            table.rebalance(pager, plan)?;
        }
        Ok(rest)
    }

    /// For a load or a copy that may cache one part in `memory_parts` of the usable memory.
    pub(super) fn caching(&self, memory_parts: u64) -> Caching {
        Caching::within(self.config.geometry.max_cached_bytes, memory_parts)
    }

    /// Has the host sync up to its position, if there is one, and the next root carry that.
    pub(crate) fn record_host_position(&mut self, host_position: Option<u64>) -> Result<()> {
        self.config.sync_host_log(host_position)?;
        self.root.set_host_position(host_position.or(self.root.host_position()));
        Ok(())
    }
}

impl Changes for Cursor<'_> {
    #[inline(always)]
    fn current(&self) -> Option<Change<'_>> {
        Cursor::current(self)
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<()> {
        Cursor::advance(self)
    }

    fn write_value(&self, pager: &mut PageWriter) -> Result<ValueRef> {
        match self.current().map(|change| (change.record.op, change.record.pair.value())) {
            // Only a new file has such values, and it has lent no pages.
            Some((Op::InsertLong, pointer)) => return Ok(ValueRef::parse(pointer)),
            Some((Op::Insert, value)) => return pager.write_value(value),
            _ => {}
        }
        let mut value = self.spilled_value()?;
        let mut buffer = vec![0; value.len().min(COPY_BYTES)];
        pager.write_value_pieces(value.len(), |sink| {
            while let read @ 1.. = value.read(&mut buffer)? {
                sink(&buffer[..read])?;
            }
            Ok(())
        })
    }

    fn replaces_old_value(&self) -> Result<bool> {
        Cursor::replaces_old_value(self)
    }
}
