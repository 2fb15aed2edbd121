//! Getting back the dead cells of shared pages, by moving the long values that are left in them.
//!
//! A page is freed only with the last of its values, and those lie anywhere in the order of their
//! table. So a whole stretch of the file is emptied at a time, in one pass over the leaves.

use super::Engine;
use super::compact::{STRETCH_COUNT, Urgency};
use crate::model::error::Result;
use crate::pager::{PageNo, Zone};
use crate::store::Rework;

/// When values are repacked, which decides how much is worth the work.
#[derive(Clone, Copy)]
pub(super) enum Occasion {
    Checkpoint,
    Closing,
    Compacting,
}

impl Occasion {
    /// The wasted pages that are left alone in a stretch of `page_count`.
    fn tolerated_pages(self, page_count: u32) -> u32 {
        match self {
            // Each wasted byte then pays for moving at most one and a half.
            Self::Checkpoint => (page_count / 5 * 2).max(32),
            Self::Closing => (page_count / 5).max(2),
            Self::Compacting => (page_count / 64).max(1),
        }
    }
}

impl Engine {
    /// Empties the stretches of the file in which too much is wasted, as far as the volume has room.
    pub(super) fn repack_values(&self, occasion: Occasion, urgency: Urgency) -> Result<()> {
        let end = self.with_store(|store| Ok(store.end()))?;
        let page_count = end.0.div_ceil(STRETCH_COUNT);
        for start in (0..end.0).step_by(page_count as usize).map(PageNo) {
            let stretch = start..start.plus(page_count);
            let wasted_pages = self.with_store(|store| Ok(store.wasted_pages(stretch.clone())))?;
            if wasted_pages > occasion.tolerated_pages(page_count)
                && self.file.available_bytes() > 2 * PageNo(page_count).offset()
            {
                let zone = Zone::Between(stretch.start, stretch.end);
                self.rework(|_| true, Rework::Relocate(zone), urgency)?;
            }
        }
        Ok(())
    }
}
