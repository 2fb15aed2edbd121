//! Merging the sorted stream of a bulk load into a table.

use super::Store;
use crate::model::error::{Error, Result};
use crate::model::table_id::TableId;
use crate::sort::{Size, Stream};
use crate::table::{Changes, Plan, Splitter};
use crate::tree::Fill;

/// What a load is told besides its entries.
#[derive(Clone, Copy)]
pub(crate) struct Loading {
    pub(crate) fill_bytes: usize,
    pub(crate) host_position: Option<u64>,
}

impl Loading {
    /// What the stream's entries will weigh as a table.
    fn weight_of(self, stream: &Stream<'_>) -> u64 {
        let most = self.weigh(stream.totals.all);
        stream.totals.distinct.map_or(most, |distinct| self.weigh(distinct).min(most))
    }

    /// In a page, a record loses its head of three bytes or so, but gains a slot of five unless
    /// all are of one size.
    pub(super) fn weigh(self, Size { record_count: count, total_bytes: bytes }: Size) -> u64 {
        let bytes = if bytes.is_multiple_of(count) { bytes - count } else { bytes + 3 * count };
        // The entry that does not fit leaves the end of a page empty, unless leaves are made full.
        let fill_bytes = self.fill_bytes as u64;
        let most_lost_bytes =
            fill_bytes / if Fill::To(self.fill_bytes) == Fill::FULL { 25 } else { 4 };
        let lost_bytes = (bytes / count.max(1) * 2 / 3).min(most_lost_bytes);
        Splitter::weigh(bytes / (fill_bytes - lost_bytes) * 33 / 32, count)
    }
}

/// How much of a stream one call merges.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Portion {
    Slice,
    All,
}

impl Store {
    /// Merges `stream` into a table, and says whether it has ended.
    pub(crate) fn load(
        &mut self,
        id: TableId,
        loading: Loading,
        stream: &mut Stream<'_>,
        portion: Portion,
    ) -> Result<bool> {
        let base = self.published.clone();
        let mut plan = Plan { fill: Fill::To(loading.fill_bytes), ..self.slice_plan(&base.hasher) };
        if portion == Portion::All {
            plan.pause_at_pages = u64::MAX;
        }
        let (table, pager) = self.table_mut(id).ok_or(Error::TableGone)?;
        pager.write_behind();
        if table.tally.pages == 0 {
            // Splitting first spares cutting pages afterwards.
            table.reserve(pager, plan, loading.weight_of(stream))?;
        }
        table.merge(pager, plan, stream, stream.totals.all.record_count)?;
        let has_ended = stream.current().is_none();
        if has_ended {
            table.rebalance(pager, plan)?;
        }
        Ok(has_ended)
    }

    /// Has the host sync up to its position, if there is one, and the next root carry that.
    pub(crate) fn record_host_position(&mut self, host_position: Option<u64>) -> Result<()> {
        self.config.sync_host_log(host_position)?;
        self.root.set_host_position(host_position.or(self.root.host_position()));
        Ok(())
    }
}
