//! Packing tables and moving their blocks, a slice at a time, and cutting off the file's free end.

use super::{Store, Usage};
use crate::model::error::Result;
use crate::model::mark::Mark;
use crate::model::table_id::TableId;
use crate::pager::Zone;
use crate::table::{Plan, StoredTable};
use crate::tools::pack;

/// Closing goes over at most so many pages, for a small gain, for each page or root written.
const TIDIED_PAGES_PER_WRITTEN: u64 = 32;

/// What a pass does to a table, none of whose entries it changes.
#[derive(Clone, Copy)]
pub(crate) enum Rework {
    /// Fills every leaf.
    Pack,
    /// Moves blocks toward the front.
    Relocate(Zone),
}

/// One pass over some of the tables.
pub(crate) struct Pass {
    rework: Rework,
    /// The tables that remain, each with the place to go on from. The next is last.
    to_do: Vec<(TableId, Mark)>,
}

impl Pass {
    pub(crate) fn is_done(&self) -> bool {
        self.to_do.is_empty()
    }
}

impl Store {
    pub(crate) fn usage(&mut self) -> Result<Usage> {
        self.reclaim()?;
        Ok(Usage::of(&self.pager.space, &self.catalogue))
    }

    /// Starts a pass over the tables that `choose` picks.
    pub(crate) fn begin_pass(&self, rework: Rework, choose: impl Fn(&StoredTable) -> bool) -> Pass {
        let chosen = self.catalogue.tables().filter(|table| choose(table));
        let mut to_do: Vec<_> = chosen.map(|table| (table.id, Mark::first_of(0))).collect();
        to_do.reverse();
        Pass { rework, to_do }
    }

    /// Takes `pass` on by one slice.
    pub(crate) fn rework_slice(&mut self, pass: &mut Pass) -> Result<()> {
        self.pager.space.pack_tightly();
        let base = self.published.clone();
        let plan = self.slice_plan(&base.hasher);
        while self.pager.written_pages() < plan.pause_at_pages
            && let Some((id, from)) = pass.to_do.pop()
        {
            let rework = |store: &mut Self| store.rework_table(id, plan, pass.rework, from);
            let rest = if let Rework::Pack = pass.rework {
                self.undo_unless_smaller(rework)
            } else {
                rework(self)
            };
            if let Some(rest) = rest? {
                pass.to_do.push((id, rest));
                return Ok(());
            }
        }
        match pass.rework {
            Rework::Relocate(zone) if pass.is_done() => {
                self.catalogue.relocate(&mut self.pager, zone)
            }
            _ => Ok(()),
        }
    }

    /// Returns where the table's next slice starts, if one is needed.
    fn rework_table(
        &mut self,
        id: TableId,
        plan: Plan<'_>,
        rework: Rework,
        from: Mark,
    ) -> Result<Option<Mark>> {
        let (Some(table), pager) = (self.catalogue.get_mut(id), &mut self.pager) else {
            return Ok(None);
        };
        let rest = match rework {
            Rework::Pack => pack(&self.published, table, pager, plan, from)?,
            Rework::Relocate(zone) => {
                table.relocate(pager, plan, zone, from.at.rank)?.map(Mark::first_of)
            }
        };
        if rest.is_none() {
            table.rebalance(pager, plan)?;
        }
        Ok(rest)
    }

    /// Keeps what `pack` does only if that saves a page. Moving pages that were packed already could
    /// only lengthen the file.
    fn undo_unless_smaller<T>(&mut self, pack: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.save_point();
        let (written_pages, freed_pages) =
            (self.pager.written_pages(), self.pager.space.freed_pages());
        let packed = pack(self)?;
        // A directory's old pages count as freed, so its new ones must count as written.
        self.catalogue.save_directories(&mut self.pager)?;
        self.pager.flush()?;
        let freed_pages = u64::from(self.pager.space.freed_pages() - freed_pages);
        if freed_pages <= self.pager.written_pages() - written_pages {
            self.roll_back(before);
        }
        Ok(packed)
    }

    /// Has the next root give up the free pages at the end, and put the free map as low as it goes.
    pub(crate) fn trim(&mut self) {
        self.pager.space.pack_tightly();
        self.withdraw_witness();
        self.pager.space.trim();
        self.pager.free(std::mem::take(&mut self.root.free_map));
    }

    /// Whether this closing may go over the whole file for a small gain, which some tables always
    /// seem to offer. With `n` a 32nd of the file's pages, it may if this opening has written `n`
    /// pages, or has published one of every `n` roots.
    pub(crate) fn is_tidying_due(&self) -> bool {
        let period = u64::from(self.root.end().0).div_ceil(TIDIED_PAGES_PER_WRITTEN);
        let is_paid_for = self.pager.written_pages() >= period
            || self.root.sequence.get() / period > self.opened_sequence / period;
        // An opening that has merged nothing must not pack away the fill factor of a bulk load.
        self.has_merged_a_log && is_paid_for
    }
}
