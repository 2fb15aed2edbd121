//! Giving space back: packing pages, moving them to the front, and cutting the file.
//!
//! All of it goes in slices, beside writers, and needs room for one slice only.

use super::Engine;
use crate::catalogue::Rework;
use crate::error::Result;
use crate::pager::PageNo;
use crate::table_id::TableId;

/// Moving a block rewrites those above it, which may land high and need another pass.
const MOST_PASSES: usize = 6;
/// Closing leaves this much unused space alone in a file of any size.
const TOLERATED_PAGES: u32 = 16;

impl Engine {
    pub(crate) fn compact(&self) -> Result<()> {
        self.checkpoint()?;
        self.drop_abandoned_tables()?;
        self.rework_all(Rework::Pack)?;
        self.shrink()
    }

    /// Shrinks a file that is over an eighth unused, so the work is paid for by what freed it.
    pub(super) fn shrink_if_wasteful(&self) -> Result<()> {
        let (end, free_pages) = self.measure_space()?;
        if free_pages > (end.0 / 8).max(TOLERATED_PAGES) {
            return self.shrink();
        }
        // A crash may have left pages past the end.
        self.with_store(|store| store.truncate())
    }

    fn shrink(&self) -> Result<()> {
        self.trim()?;
        for _ in 0..MOST_PASSES {
            let (end, free_pages) = self.measure_space()?;
            // Leaves a little room for the blocks that lead to the moved ones.
            let limit = PageNo(end.0 - free_pages + end.0 / 256 + 2);
            if limit >= end {
                break;
            }
            self.rework_all(Rework::Relocate(limit))?;
            self.trim()?;
            if self.measure_space()?.0 >= end {
                break;
            }
        }
        Ok(())
    }

    fn measure_space(&self) -> Result<(PageNo, u32)> {
        self.with_store(|store| {
            store.reclaim()?;
            Ok((store.pager.space.end(), store.pager.space.free_pages()))
        })
    }

    /// Cuts off the free pages at the end of the file.
    fn trim(&self) -> Result<()> {
        // The free map itself may lie at the end, and is free only after a root without it.
        for _ in 0..2 {
            self.change_store(|store| {
                store.pager.space.pack_tightly();
                store.pager.space.trim();
                store.pager.free(std::mem::take(&mut store.root.free_map));
                Ok(())
            })?;
        }
        self.with_store(|store| store.truncate())
    }

    fn rework_all(&self, rework: Rework) -> Result<()> {
        let mut next = Some((TableId::DEFAULT, 0));
        while let Some((first_table, first_rank)) = next {
            next = self.change_store(|store| {
                store.pager.space.pack_tightly();
                let plan = store.slice_plan(&self.hasher, &self.config);
                let ids: Vec<_> = store.catalogue.tables().map(|table| table.id).collect();
                for id in ids.into_iter().filter(|&id| id >= first_table) {
                    let rank = if id == first_table { first_rank } else { 0 };
                    let Some(table) = store.catalogue.get_mut(id) else { continue };
                    if store.pager.written_pages() >= plan.pause_at_pages {
                        return Ok(Some((id, rank)));
                    }
                    if let Some(rank) = table.rework(&mut store.pager, plan, rework, rank)? {
                        return Ok(Some((id, rank)));
                    }
                    table.rebalance(&mut store.pager, plan)?;
                }
                if let Rework::Relocate(limit) = rework {
                    store.catalogue.relocate(&mut store.pager, limit)?;
                }
                Ok(None)
            })?;
        }
        Ok(())
    }
}
