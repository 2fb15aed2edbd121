//! The checks on the entries of one leaf.

use crate::model::error::Result;
use crate::model::order::{Order, OrderCheck, Position, Span};
use crate::pager::PageReader;
use crate::table::makes_sense;
use crate::tree::{Entry, Node, Tree, Visited};

/// An entry with its position in the order of its tree.
type Placed<'a> = (Position<'a>, Entry<'a>);

/// The entries of `leaf`, or `None` unless they are well formed, lie within `span`, and ascend.
pub(super) fn entries_in_order<'a>(
    leaf: Node<'a>,
    span: Span<'_>,
    order: Order<'_>,
    holds_sets: bool,
    is_overflow: bool,
) -> Option<Vec<Placed<'a>>> {
    let mut order_check = OrderCheck::within(span);
    let placed = (0..leaf.len()).map(|index| {
        let entry = leaf.entry(index)?;
        let at = order.position(entry.pair.key());
        let is_sound = makes_sense(entry, holds_sets) || is_overflow && entry.is_tombstone();
        (order_check.step_to(at) && is_sound).then_some((at, entry))
    });
    placed.collect()
}

/// Checks that a lookup in `tree` finds each entry of `leaf`. A wrong guide or separator would
/// give a false "not found", which no scan shows.
pub(super) fn check_lookups(
    pages: &PageReader,
    tree: Tree,
    order: Order<'_>,
    leaf: &Visited<'_>,
    entries: &[Placed<'_>],
) -> Result<()> {
    for &(at, entry) in entries {
        let listed = tree.leaf_for(pages, at, 0)?;
        if !listed.leads_to((leaf.tree.top, leaf.bytes), order, at, entry) {
            return Err(pages.damaged(tree.top, "it leads lookups astray"));
        }
    }
    Ok(())
}
