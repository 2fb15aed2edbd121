//! Giving space back: packing pages, moving them to the front, and cutting the file.
//!
//! All of it goes in slices, beside writers, and as a rule needs room for one slice only. It
//! happens unasked only where much is unused, so the changes that freed the space pay for it.

use super::Engine;
use super::repack::Occasion;
use crate::journal::Credit;
use crate::model::error::{Error, Result};
use crate::pager::{PageNo, Zone};
use crate::store::{Rework, Store, Usage, is_loose};
use crate::table::StoredTable;

/// Moving a block rewrites those above it, which may land high and need another pass.
const MOST_PASSES: usize = 6;
/// Sliding goes through the file in so many stretches. Each takes a pass, and the file may grow by one.
pub(super) const STRETCH_COUNT: u32 = 8;

/// Whether work gives way to a checkpoint that falls due.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    Asked,
    WhileIdle,
}

impl Engine {
    pub(crate) fn compact(&self) -> Result<()> {
        self.checkpoint()?;
        self.remove_spare_logs()?;
        let end = self.usage()?.end;
        self.rework(|_| true, Rework::Pack, Urgency::Asked)?;
        self.repack_values(Occasion::Compacting, Urgency::Asked)?;
        self.shrink(end, Urgency::Asked)
    }

    /// For closing.
    pub(super) fn shrink_if_wasteful(&self) -> Result<()> {
        let is_due = self.with_store(|store| Ok(store.is_tidying_due()))?;
        if is_due {
            self.rework(is_loose, Rework::Pack, Urgency::Asked)?;
        }
        self.repack_values(Occasion::Closing, Urgency::Asked)?;
        let usage = self.usage()?;
        if usage.is_wasteful() || is_due && usage.misses_aim() {
            return self.shrink(usage.end, Urgency::Asked);
        }
        // A crash may have left pages past the end.
        self.with_store(|store| store.truncate())
    }

    /// For an index that stays open. Requires that this thread does not hold the turn.
    pub(super) fn shrink_if_mostly_free(&self) -> Result<()> {
        let usage = self
            .drop_abandoned_tables()
            .and_then(|()| self.repack_values(Occasion::Checkpoint, Urgency::WhileIdle))
            .and_then(|()| self.usage());
        let shrunk = usage.and_then(|usage| match usage.is_mostly_free() {
            true => {
                self.remove_spare_logs().and_then(|()| self.shrink(usage.end, Urgency::WhileIdle))
            }
            false => Ok(()),
        });
        match shrunk {
            // The caller's own work is done, and neither of these stops later writes.
            Err(Error::Closed { .. }) => Ok(()),
            Err(error @ Error::Damaged(_)) => {
                log::warn!("cannot shrink the file: {error}");
                Ok(())
            }
            other => other,
        }
    }

    /// For a volume that is full. It hands back the free pages, unless they are few.
    pub(super) fn shrink_for_room(&self) -> Result<()> {
        self.drop_abandoned_tables()?;
        let usage = self.usage()?;
        if usage.packed_end().plus(usage.end.0 / 256 + 2) < usage.end {
            self.move_end_into_holes(usage.end, Urgency::Asked)?;
        }
        Ok(())
    }

    /// Makes the file as short as is worth the work, and if it can no longer than `longest`.
    fn shrink(&self, longest: PageNo, urgency: Urgency) -> Result<()> {
        let usage = self.move_end_into_holes(longest, urgency)?;
        let can_grow =
            || self.file.available_bytes() > 2 * usage.end.offset() / u64::from(STRETCH_COUNT);
        if urgency == Urgency::Asked && usage.is_fragmented() && can_grow() {
            self.slide_down(usage.end)?;
            self.move_end_into_holes(longest, urgency)?;
        }
        Ok(())
    }

    fn move_end_into_holes(&self, longest: PageNo, urgency: Urgency) -> Result<Usage> {
        let mut usage = self.trim()?;
        for _ in 0..MOST_PASSES {
            let (limit, end_before) = (usage.packed_end().min(longest), usage.end);
            let relocate = Rework::Relocate(Zone::Past(limit));
            if limit >= end_before || !self.rework(|_| true, relocate, urgency)? {
                break;
            }
            usage = self.trim()?;
            if usage.end >= end_before {
                break;
            }
        }
        Ok(usage)
    }

    /// Closes holes that are too short for the blocks. It empties one stretch of the file after
    /// another, each into the room that those before it left. The first may go to the end.
    fn slide_down(&self, end: PageNo) -> Result<()> {
        let stretch_pages = end.0.div_ceil(STRETCH_COUNT);
        for start in (0..end.0).step_by(stretch_pages as usize).map(PageNo) {
            let stretch = Zone::Between(start, start.plus(stretch_pages));
            self.rework(|_| true, Rework::Relocate(stretch), Urgency::Asked)?;
        }
        Ok(())
    }

    pub(super) fn remove_spare_logs(&self) -> Result<()> {
        self.with_store(|store| store.remove_spare_logs(&self.files))
    }

    fn usage(&self) -> Result<Usage> {
        self.with_store(Store::usage)
    }

    /// Cuts off the free pages at the end of the file.
    fn trim(&self) -> Result<Usage> {
        // The free map itself may lie at the end, and is free only after a root without it. But
        // where no page is free, a new map could only go to the end.
        let rounds = if self.usage()?.has_free_pages() { 2 } else { 0 };
        for _ in 0..rounds {
            self.change_store(|store| {
                store.trim();
                Ok(())
            })?;
        }
        self.with_store(|store| store.truncate())?;
        // Cutting the file has ended its reserve, which the next commit renews.
        self.journal.set_credit(Credit::default());
        self.usage()
    }

    /// Makes a pass over the chosen tables, and says whether it came to the end.
    pub(super) fn rework(
        &self,
        choose: impl Fn(&StoredTable) -> bool,
        rework: Rework,
        urgency: Urgency,
    ) -> Result<bool> {
        let mut pass = self.with_store(|store| Ok(store.begin_pass(rework, choose)))?;
        while !pass.is_done() {
            if urgency == Urgency::WhileIdle && self.journal.has_frozen() {
                return Ok(false);
            }
            self.change_store(|store| store.rework_slice(&mut pass))?;
        }
        Ok(true)
    }
}
