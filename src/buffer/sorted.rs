//! A buffer's records in table order, for checkpoints and scans.
//!
//! Sorting waits until someone needs it. The result is a few runs, each over a stretch of the
//! log and at most half as long as the one before, so that a scan after every commit sorts
//! only the newest records again.

use std::ops::Range;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::items::SortedRun;
use super::{Buffer, Run};
use crate::model::error::Result;
use crate::model::order::{Hasher, Position};
use crate::model::table_id::TableId;
use crate::wal::{HEADER_BYTES, LogView};

pub(crate) struct Sorted {
    /// Reaches every record in the runs, which the view of an older reader may not.
    log: LogView,
    hasher: Hasher,
    runs: Vec<Arc<SortedRun>>,
}

#[derive(Default)]
pub(super) struct SortCache {
    latest: ArcSwapOption<Sorted>,
    /// Waiting for another reader's sort takes no longer than doing it too, and no memory.
    sorting: Mutex<()>,
}

impl SortCache {
    pub(super) fn heap_bytes(&self) -> usize {
        let latest = self.latest.load();
        latest.iter().flat_map(|sorted| &sorted.runs).map(|run| run.heap_bytes()).sum()
    }
}

impl Buffer {
    /// Covers the records before `end`, and perhaps later ones.
    pub(crate) fn sorted(&self, end: u32, hasher: &Hasher) -> Result<Arc<Sorted>> {
        self.sorted_by(1, end, hasher)
    }

    /// As [`Self::sorted`], with this many threads for what has yet to be sorted.
    pub(crate) fn sorted_by(
        &self,
        thread_count: usize,
        end: u32,
        hasher: &Hasher,
    ) -> Result<Arc<Sorted>> {
        let SortCache { latest, sorting } = &self.known.sorted;
        let covering = || latest.load_full().filter(|known| known.end() >= end);
        if let Some(known) = covering() {
            return Ok(known);
        }
        let _sorting = sorting.lock();
        if let Some(known) = covering() {
            return Ok(known);
        }
        // Taken out, so that the runs that are sorted again are freed first.
        let mut runs = latest.swap(None).map_or(Vec::new(), |known| known.runs.clone());
        let mut fresh = end_of(&runs)..end;
        while let Some(run) = runs.pop_if(|run| run.offsets.len() < 2 * fresh.len()) {
            fresh.start = run.offsets.start;
        }
        let mut sorted = Sorted::of(&self.log, fresh, hasher, thread_count)?;
        sorted.runs.splice(..0, runs);
        let sorted = Arc::new(sorted);
        latest.store(Some(sorted.clone()));
        Ok(sorted)
    }
}

fn end_of(runs: &[Arc<SortedRun>]) -> u32 {
    runs.last().map_or(HEADER_BYTES, |run| run.offsets.end)
}

impl Sorted {
    /// Covers only the records in `offsets`.
    pub(crate) fn of(
        log: &LogView,
        offsets: Range<u32>,
        hasher: &Hasher,
        thread_count: usize,
    ) -> Result<Self> {
        let runs = vec![Arc::new(SortedRun::sort(log, offsets, hasher, thread_count)?)];
        Ok(Self { log: log.clone(), hasher: hasher.clone(), runs })
    }

    fn end(&self) -> u32 {
        end_of(&self.runs)
    }

    /// The first table from `first` on that has records.
    pub(crate) fn next_table(&self, first: TableId) -> Option<TableId> {
        self.runs.iter().filter_map(|run| run.next_table(first)).min()
    }

    /// The share of the records that come before this rank of this table.
    pub(crate) fn share_before(&self, table: TableId, rank: u64) -> f64 {
        let before: usize = self.runs.iter().map(|run| run.count_before(table, rank)).sum();
        before as f64 / (1 + self.runs.iter().map(|run| run.len()).sum::<usize>()) as f64
    }

    /// The records of `table` that lie in `offsets`, from `start` on.
    pub(crate) fn runs<'a>(
        &'a self,
        table: TableId,
        start: Position<'_>,
        offsets: Range<u32>,
    ) -> impl Iterator<Item = Run<'a>> {
        let (wanted, order) = (offsets.clone(), table.order(&self.hasher));
        (self.runs.iter())
            .filter(move |run| run.offsets.start < wanted.end && wanted.start < run.offsets.end)
            .map(move |run| {
                Run::new(&self.log, order, run.items_of(table), offsets.clone()).seek(start)
            })
    }
}
