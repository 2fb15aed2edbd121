//! Packing a table by merging its own entries into it again.
//!
//! That reaches the pages of large sets too, and can pause anywhere, even within a set or within
//! a B-tree's one bucket. Long values stay where they are.

use std::sync::Arc;

use super::Source;
use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;
use crate::model::mark::Mark;
use crate::model::record::Change;
use crate::model::table_id::TableKind;
use crate::pager::PageWriter;
use crate::read::{Base, View};
use crate::table::{Changes, Plan, StoredTable, TableSize};

/// Packs one slice of `table`, and returns where the next starts, if one is needed. Requires that
/// `published` reaches all the table's pages.
pub(crate) fn pack(
    published: &Arc<Base>,
    table: &mut StoredTable,
    pager: &mut PageWriter,
    plan: Plan<'_>,
    start: Mark,
) -> Result<Option<Mark>> {
    // The table may have been cleared since `published`.
    let old = table.clone();
    let view = View::of_pages(published, &old);
    let layers = view.layers()?;
    let room_pages = plan.pause_at_pages.saturating_sub(pager.written_pages()).max(1);
    let size = TableSize::of(table, published.pages.end());
    table.merge_buckets(pager, plan, (start, size), |job, start| {
        // A map's bucket is small and has no sets, so it need not be read twice.
        if view.table.id.kind() == TableKind::Map {
            return job.rewrite();
        }
        let mut slice = Slice {
            stored: Source::new(&layers, start, None)?,
            room_bytes: room_pages.saturating_mul(PAGE_BYTES as u64),
        };
        Ok(job.merge(&mut slice)?.ending_at(slice.stored.current()))
    })
}

/// Ends early, as the merge itself pauses only between keys.
struct Slice<'a> {
    stored: Source<'a>,
    room_bytes: u64,
}

impl Changes for Slice<'_> {
    fn current(&self) -> Option<Change<'_>> {
        self.stored.current().filter(|_| self.room_bytes > 0)
    }

    fn advance(&mut self) -> Result<()> {
        let value_len = self.current().map_or(0, |change| change.record.pair.value().len());
        self.room_bytes = self.room_bytes.saturating_sub(value_len as u64);
        self.stored.advance()
    }

    fn replaces_old_value(&self) -> Result<bool> {
        Ok(false)
    }
}
