//! What must hold of the entries of one leaf.

use zerocopy::FromBytes;

use crate::catalogue::Set;
use crate::error::Result;
use crate::order::{Order, Position, Span};
use crate::pager::{BlockRef, Pages};
use crate::tree::{Entry, Node, Page, Tree};

/// What all the blocks of one tree have in common.
#[derive(Clone, Copy)]
pub(super) struct Walk<'a> {
    pub(super) top: Tree,
    pub(super) order: Order<'a>,
    pub(super) holds_sets: bool,
    /// Whether its ranks are the table's, and so tell which keys damage affects.
    pub(super) narrows: bool,
}

type Placed<'a> = (Position<'a>, Entry<'a>);

impl Walk<'_> {
    /// `None` unless all make sense, lie within `span`, and ascend.
    pub(super) fn entries_in_order<'a>(
        self,
        page: Page<'a>,
        span: Span<'_>,
    ) -> Option<Vec<Placed<'a>>> {
        let mut last: Option<Position<'_>> = None;
        let placed = (0..page.len()).map(|index| {
            let entry = page.entry(index)?;
            let at = self.order.position(entry.pair.key());
            let is_in_order =
                span.start <= at && at.is_before(span.end) && last.replace(at) < Some(at);
            (is_in_order && makes_sense(entry, self.holds_sets)).then_some((at, entry))
        });
        placed.collect()
    }

    /// A wrong guide or separator would give a false "not found", which no scan shows.
    pub(super) fn check_lookups(
        self,
        pages: &Pages,
        leaf: &Node<'_>,
        entries: &[Placed<'_>],
    ) -> Result<()> {
        for &(at, entry) in entries {
            let listed = self.top.leaf_for(pages, at, 0)?;
            if !listed.leads_to((leaf.tree.root, leaf.bytes), self.order, at, entry) {
                return Err(pages.damaged(self.top.root, "it leads lookups astray"));
            }
        }
        Ok(())
    }
}

pub(in crate::engine) fn makes_sense(entry: Entry<'_>, holds_sets: bool) -> bool {
    let value = entry.pair.value();
    if !holds_sets {
        return !entry.is_external || BlockRef::read_from_bytes(value).is_ok();
    }
    match Set::new(value, entry.is_external) {
        Set::Large(set) => !set.tree.is_empty(),
        Set::Small(bytes) => {
            let end = Set::small_members(bytes).last().map(|last| last.as_ptr_range().end);
            end == Some(bytes.as_ptr_range().end)
                && Set::small_members(bytes).is_sorted_by(|a, b| a < b)
        }
    }
}
