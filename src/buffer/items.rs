//! What stands for a record while it is sorted, and the sort.

use std::ops::Range;

use crate::model::error::Result;
use crate::model::order::{Hasher, Order};
use crate::model::record::Record;
use crate::model::table_id::TableId;
use crate::sync::{spawn_in, thread};
use crate::wal::LogView;

/// How many records of a tie are fetched ahead.
const LOOKAHEAD: usize = 16;
/// Sorting this many items takes long enough to share it with another thread.
const FEWEST_SHARED_ITEMS: usize = 1 << 17;

/// The upper half of a record's rank, above its offset. Whoever needs the whole rank is reading
/// the record anyway, and works it out again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SortItem(u64);

impl SortItem {
    #[inline(always)]
    pub(super) fn new(rank: u64, offset: u32) -> Self {
        Self(rank >> 32 << 32 | u64::from(offset))
    }

    #[inline]
    pub(super) fn offset(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub(super) fn coarse_rank(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// The records of a stretch of the log, by table, rank, subject and age.
pub(super) struct SortedRun {
    pub(super) offsets: Range<u32>,
    items: Vec<SortItem>,
    /// In order, each with the place of its items.
    tables: Vec<(TableId, Range<usize>)>,
}

impl SortedRun {
    pub(super) fn sort(
        log: &LogView,
        offsets: Range<u32>,
        hasher: &Hasher,
        thread_count: usize,
    ) -> Result<Self> {
        let mut tables: Vec<(TableId, Range<usize>)> = Vec::new();
        for_each_change(log, &offsets, |_, record| {
            match tables.binary_search_by_key(&record.table, |(id, _)| *id) {
                Ok(index) => tables[index].1.end += 1,
                Err(index) => tables.insert(index, (record.table, 0..1)),
            }
        })?;
        let mut count = 0;
        for (_, place) in &mut tables {
            (*place, count) = (count..count, count + place.end);
        }
        let mut items = vec![SortItem(0); count];
        for_each_change(log, &offsets, |offset, record| {
            let index = tables.partition_point(|(id, _)| *id < record.table);
            let (rank, place) =
                (record.table.order(hasher).rank(record.pair.key()), &mut tables[index].1);
            items[place.end] = SortItem::new(rank, offset);
            place.end += 1;
        })?;
        for (table, place) in &tables {
            let items = &mut items[place.clone()];
            sort_in_place(items, thread_count);
            settle_ties(items, log, table.order(hasher))?;
        }
        Ok(Self { offsets, items, tables })
    }

    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.items) + size_of_val(&*self.tables)
    }

    /// The first table from `first` on that has records, and the place of its items.
    fn table_from(&self, first: TableId) -> Option<&(TableId, Range<usize>)> {
        self.tables.get(self.tables.partition_point(|(id, _)| *id < first))
    }

    pub(super) fn next_table(&self, first: TableId) -> Option<TableId> {
        self.table_from(first).map(|(id, _)| *id)
    }

    pub(super) fn items_of(&self, table: TableId) -> &[SortItem] {
        match self.table_from(table) {
            Some((id, place)) if *id == table => &self.items[place.clone()],
            _ => &[],
        }
    }

    /// About how many records come before this rank of this table.
    pub(super) fn count_before(&self, table: TableId, rank: u64) -> usize {
        let first = SortItem::new(rank, 0);
        self.table_from(table).map_or(self.len(), |(_, place)| place.start)
            + self.items_of(table).partition_point(|item| *item < first)
    }
}

#[inline(always)]
fn for_each_change(
    log: &LogView,
    offsets: &Range<u32>,
    mut visit: impl FnMut(u32, Record<'_>),
) -> Result<()> {
    log.for_each(offsets.clone(), |offset, record| {
        if record.op.changes_table() {
            visit(offset, record);
        }
        Ok(())
    })
}

/// The bulk loader's radix sort is faster, but needs room for the items twice.
fn sort_in_place(items: &mut [SortItem], thread_count: usize) {
    if thread_count == 1 || items.len() < FEWEST_SHARED_ITEMS {
        return items.sort_unstable();
    }
    let helpers = thread_count / 2;
    let (lower, _, upper) = items.select_nth_unstable(items.len() / thread_count * helpers);
    let has_help = thread::scope(|scope| {
        let helper = spawn_in(scope, "hashindex-merge", || sort_in_place(lower, helpers));
        sort_in_place(upper, thread_count - helpers);
        helper.is_ok()
    });
    if !has_help {
        lower.sort_unstable();
    }
}

/// Orders the items that agree in the upper halves of their ranks.
fn settle_ties(items: &mut [SortItem], log: &LogView, order: Order<'_>) -> Result<()> {
    for tied in ties(items) {
        // For a moment, the items hold the lower halves of their ranks.
        let upper = tied[0].0;
        tied.iter().take(LOOKAHEAD).for_each(|item| log.prefetch(item.offset()));
        for index in 0..tied.len() {
            if let Some(ahead) = tied.get(index + LOOKAHEAD) {
                log.prefetch(ahead.offset());
            }
            let offset = tied[index].offset();
            let rank = order.rank(log.record_at(offset)?.pair.key());
            tied[index] = SortItem::new(rank << 32, offset);
        }
        tied.sort_unstable();
        ties(tied).for_each(|same_rank| sort_by_subject(same_rank, log));
        tied.iter_mut().for_each(|item| *item = SortItem::new(upper, item.offset()));
    }
    Ok(())
}

fn ties(items: &mut [SortItem]) -> impl Iterator<Item = &mut [SortItem]> {
    items.chunk_by_mut(|a, b| a.coarse_rank() == b.coarse_rank()).filter(|tied| tied.len() > 1)
}

/// Sorts items of one table and rank by subject, then by age.
pub(super) fn sort_by_subject(items: &mut [SortItem], log: &LogView) {
    items.sort_unstable_by_key(|item| {
        (log.record_at(item.offset()).ok().map(Record::subject), item.offset())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_threads_gives_the_same_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        let items = Vec::from_iter((0..3 * FEWEST_SHARED_ITEMS).map(|_| SortItem(rng.u64(..))));
        let mut expected = items.clone();
        expected.sort();
        for thread_count in [2, 3, 8] {
            let mut sorted = items.clone();
            sort_in_place(&mut sorted, thread_count);
            assert!(sorted == expected);
        }
    }
}
