//! Pages that are lent to a log, for the long values that its records point to.
//!
//! A lent page in which no tree has a value is *idle*. It may hold values of the log, so it is not
//! reused until that log is merged. The free map lists it as free and as lent. In the other lent pages,
//! the cells that no tree points to count as dead.
//!
//! A merge takes a value's cells when it stores the pointer, and gives them back when it drops it.
//! So merging a record twice does no harm, and a value that never reaches a tree needs no freeing.

use std::ops::Range;

use super::{Extents, PageNo};

/// The loans of the two live logs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loans {
    /// By the log's generation, modulo 2.
    pub(super) lent: [Extents; 2],
}

impl Loans {
    pub(super) fn of(&mut self, generation: u64) -> &mut Extents {
        &mut self.lent[(generation % 2) as usize]
    }

    pub(super) fn page_count(&self, generation: u64) -> u32 {
        self.lent[(generation % 2) as usize].page_count()
    }

    /// Whether any of `pages` is lent.
    #[inline]
    pub(crate) fn overlaps(&self, pages: &Range<PageNo>) -> bool {
        self.lent.iter().any(|lent| lent.page_count() > 0 && lent.overlaps(pages))
    }

    /// Whether all of `pages` are lent to the log of `generation`.
    pub(crate) fn covers(&self, generation: u64, pages: &Range<PageNo>) -> bool {
        let run = self.lent[(generation % 2) as usize].runs_from(pages.start).next();
        run.is_some_and(|run| run.start <= pages.start && pages.end <= run.end)
    }
}
