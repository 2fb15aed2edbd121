//! A buffer's records in table order, for checkpoints and scans.
//!
//! Sorting waits until someone needs it. The result is a few runs, each over a stretch of the
//! log and at most half as long as the one before, so that a scan after every commit sorts
//! only the newest records again.

use std::ops::Range;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::{Buffer, Run};
use crate::error::Result;
use crate::order::{Hasher, Position};
use crate::record::{SortItem, sort_tied};
use crate::table_id::TableId;
use crate::wal::{HEADER_BYTES, LogView};

pub(crate) struct Sorted {
    /// Reaches every record in the runs, which the view of an older reader may not.
    log: LogView,
    runs: Vec<(Range<u32>, SharedItems)>,
}

/// Boxed as well, because making an `Arc<[_]>` would copy the items.
type SharedItems = Arc<Box<[SortItem]>>;

/// Shared by all views of a generation.
#[derive(Default)]
pub(super) struct SortCache {
    pub(super) latest: ArcSwapOption<Sorted>,
    /// Waiting for another reader's sort takes no longer than doing it too, and no memory.
    sorting: Mutex<()>,
}

impl Buffer {
    /// Covers the records before `end`, and perhaps later ones.
    pub(crate) fn sorted(&self, end: u32, hasher: &Hasher) -> Result<Arc<Sorted>> {
        let covering = || self.sorted.latest.load_full().filter(|known| known.end() >= end);
        if let Some(known) = covering() {
            return Ok(known);
        }
        let _sorting = self.sorted.sorting.lock();
        if let Some(known) = covering() {
            return Ok(known);
        }
        // Taken out, so that the runs that are sorted again are freed first.
        let mut runs = self.sorted.latest.swap(None).map_or(Vec::new(), |known| known.runs.clone());
        let mut fresh = end_of(&runs)..end;
        while let Some((stretch, _)) = runs.pop_if(|(stretch, _)| stretch.len() < 2 * fresh.len()) {
            fresh.start = stretch.start;
        }
        runs.push((fresh.clone(), Arc::new(sort(&self.log, fresh, hasher)?)));
        let sorted = Arc::new(Sorted { log: self.log.clone(), runs });
        self.sorted.latest.store(Some(sorted.clone()));
        Ok(sorted)
    }
}

fn end_of(runs: &[(Range<u32>, SharedItems)]) -> u32 {
    runs.last().map_or(HEADER_BYTES, |(stretch, _)| stretch.end)
}

fn sort(log: &LogView, offsets: Range<u32>, hasher: &Hasher) -> Result<Box<[SortItem]>> {
    let mut count = 0;
    log.for_each(offsets.clone(), |_, record| {
        count += usize::from(record.op.changes_table());
        Ok(())
    })?;
    let mut items = Vec::with_capacity(count);
    log.for_each(offsets, |offset, record| {
        if record.op.changes_table() {
            let rank = record.table.order(hasher).rank(record.pair.key());
            items.push(SortItem { table: record.table, rank, offset });
        }
        Ok(())
    })?;
    // One wide number compares without a branch.
    items.sort_unstable_by_key(|item| {
        u128::from(item.table.0) << 96 | u128::from(item.rank) << 32 | u128::from(item.offset)
    });
    for tied in items.chunk_by_mut(|a, b| (a.table, a.rank) == (b.table, b.rank)) {
        if tied.len() > 1 {
            sort_tied(tied, |offset| log.record_at(offset).ok());
        }
    }
    Ok(items.into())
}

impl Sorted {
    fn end(&self) -> u32 {
        end_of(&self.runs)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.runs.iter().map(|(_, items)| size_of_val::<[SortItem]>(items)).sum()
    }

    /// The first table from `first` on that has records.
    pub(crate) fn next_table(&self, first: TableId) -> Option<TableId> {
        let next_in = |items: &[SortItem]| {
            items.get(items.partition_point(|item| item.table < first)).map(|item| item.table)
        };
        self.runs.iter().filter_map(|(_, items)| next_in(items)).min()
    }

    /// The share of the records that come before this rank of this table.
    pub(crate) fn share_before(&self, table: TableId, rank: u64) -> f64 {
        let (before, all) = self.runs.iter().fold((0, 1), |(before, all), (_, items)| {
            (
                before + items.partition_point(|item| (item.table, item.rank) < (table, rank)),
                all + items.len(),
            )
        });
        before as f64 / all as f64
    }

    /// The records of `table` that lie in `offsets`, from `start` on.
    pub(crate) fn runs<'a>(
        &'a self,
        table: TableId,
        start: Position<'a>,
        offsets: Range<u32>,
    ) -> impl Iterator<Item = Run<'a>> {
        let wanted = offsets.clone();
        (self.runs.iter())
            .filter(move |(stretch, _)| stretch.start < wanted.end && wanted.start < stretch.end)
            .map(move |(_, items)| {
                let end = items.partition_point(|item| item.table <= table);
                Run::new(&self.log, &items[..end], offsets.clone()).seek(table, start)
            })
    }
}
