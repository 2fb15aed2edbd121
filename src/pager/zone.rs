//! Which blocks a pass of compaction moves.

use super::{PageNo, Space, ValueRef};

#[derive(Clone, Copy)]
pub(crate) enum Zone {
    /// The blocks that reach past this page, as far as holes before them take them.
    Past(PageNo),
    /// All blocks with a page from the first of these up to the second, wherever they land.
    Between(PageNo, PageNo),
}

impl Zone {
    pub(crate) fn moves(self, stored: impl Into<ValueRef>, space: &mut Space) -> bool {
        let stored = stored.into();
        let pages = stored.pages();
        match self {
            Self::Past(limit) => pages.end > limit && space.has_hole_before(stored),
            Self::Between(start, end) => pages.end > start && pages.start < end,
        }
    }
}
