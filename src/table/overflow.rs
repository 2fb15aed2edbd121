//! A bucket's two trees.
//!
//! Once a table has far outgrown the log, each checkpoint has a few changes for every leaf, and
//! would rewrite the whole table for them. They go to a small *overflow* tree instead, which is
//! [folded](super::fold) into the main one when it has grown.
//!
//! The overflow is the newer. Where both trees have a key, the overflow's entry *shadows* the main
//! tree's, and a *tombstone* does so for a removed key. Two rules keep that cheap:
//!
//! - A table's tally leaves out shadowed entries and tombstones, so its counts are exact.
//! - An external entry is never shadowed, so a shadowed entry owns no pages.

use super::Set;
use crate::model::error::Result;
use crate::model::order::{Order, Span};
use crate::pager::PageReader;
use crate::tree::{Entry, Stored, Tally, Tree, finished};

pub(super) const KEY_IN_BOTH: &str = "a key is stored twice";

/// The default is an empty bucket.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Trees {
    pub(crate) main: Tree,
    pub(crate) overflow: Tree,
    /// Whether the overflow may shadow any entry. If not, no key is in both trees.
    pub(crate) shadows: bool,
}

impl From<Tree> for Trees {
    fn from(main: Tree) -> Self {
        Self { main, ..Self::default() }
    }
}

/// What the leaves of a bucket hold that no reader sees.
#[derive(Default)]
pub(crate) struct Hidden {
    pub(crate) tally: Tally,
    pub(crate) member_count: u64,
}

impl Trees {
    pub(crate) fn both(self) -> [Tree; 2] {
        [self.main, self.overflow]
    }

    /// The tree that a lookup asks first: the larger, unless the overflow may shadow it.
    #[inline]
    pub(crate) fn first(&self) -> &Tree {
        if self.shadows { &self.overflow } else { &self.main }
    }

    /// The tree that a lookup asks once `tree`, which is one of these, has lacked its key.
    #[inline(always)]
    pub(crate) fn after(&self, tree: &Tree) -> Option<&Tree> {
        let second = if self.shadows { &self.main } else { &self.overflow };
        (!second.is_empty() && !std::ptr::eq(tree, second)).then_some(second)
    }

    /// Adds up the shadowed entries and the tombstones. Fails if any breaks the rules.
    pub(crate) fn hidden(
        self,
        pages: &PageReader,
        order: Order<'_>,
        span: Span<'_>,
        holds_sets: bool,
    ) -> Result<Hidden> {
        let mut hidden = Hidden::default();
        finished(self.overflow.scan(pages, order, (span, span.start), &mut |newer| {
            let key = newer.pair.key();
            let older = self.main.find(pages, order, key)?;
            self.check_shadowing(pages, newer, older.as_ref().map(|older| older.is_external))?;
            if let Some(Stored { bytes, .. }) = older {
                hidden.tally.count_entry(1, key.len() + bytes.len());
                if holds_sets {
                    hidden.member_count += Set::Small(&bytes).count(pages)?;
                }
            }
            if newer.is_tombstone() {
                hidden.tally.count_entry(1, key.len());
            }
            Ok(())
        }))?;
        Ok(hidden)
    }

    /// Checks an entry of the overflow, given whether the main tree has its key in an external entry.
    #[inline]
    pub(super) fn check_shadowing(
        &self,
        pages: &PageReader,
        newer: Entry<'_>,
        is_older_external: Option<bool>,
    ) -> Result<()> {
        let problem = match is_older_external {
            None if newer.is_tombstone() => "a tombstone stands for no key",
            Some(is_external) if is_external || !self.shadows => KEY_IN_BOTH,
            _ => return Ok(()),
        };
        Err(pages.damaged(self.overflow.top, problem))
    }
}
