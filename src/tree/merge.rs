//! Streaming an old tree and sorted edits into a new tree.
//!
//! The merge frees each block that it opens, and keeps every other subtree by pointing to it.

use super::ranked::RankedLeaf;
use super::{Builder, Entry, Node, Tree};
use crate::model::error::Result;
use crate::model::order::{Order, Position, Span, same_bytes};
use crate::pager::{Check, PageReader, PageWriter};

/// Edits in ascending order, at most one for each position.
pub(crate) trait Edits {
    /// Where the next edit applies, or `None` when there are no more for now.
    fn next(&self) -> Option<Position<'_>>;

    /// Pushes what is to stand at that position, if anything, and moves on.
    fn apply(
        &mut self,
        old: Option<Entry<'_>>,
        out: &mut Builder,
        pager: &mut PageWriter,
    ) -> Result<()>;

    #[inline(always)]
    fn has_next_before(&self, end: Option<Position<'_>>) -> bool {
        self.next().is_some_and(|next| next.is_before(end))
    }
}

pub(crate) struct NoEdits;

impl Edits for NoEdits {
    fn next(&self) -> Option<Position<'_>> {
        None
    }

    fn apply(&mut self, _: Option<Entry<'_>>, _: &mut Builder, _: &mut PageWriter) -> Result<()> {
        Ok(())
    }
}

/// What a merge rewrites besides the pages with edits, and the few that fill their gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rewrite {
    Nothing,
    Branches,
    /// Everything, while edits remain. Long writes beat skipping the odd unchanged page.
    AlongEdits,
    Everything,
}

pub(crate) struct Merge<'a> {
    pub(crate) pages: &'a PageReader,
    pub(crate) order: Order<'a>,
    pub(crate) rewrite: Rewrite,
    pub(crate) pager: &'a mut PageWriter,
    pub(crate) out: &'a mut Builder,
}

impl Merge<'_> {
    /// Pushes `tree`, with the edits that lie before the end of its `span`.
    pub(crate) fn tree(
        &mut self,
        tree: Tree,
        span: Span<'_>,
        edits: &mut impl Edits,
    ) -> Result<()> {
        self.out.start_at(span.start);
        if tree.is_empty() {
            return self.entries(std::iter::empty(), span.end, edits);
        }
        let pages = self.pages;
        let block = pages.read(tree.top, Check::Always)?;
        let malformed = || pages.malformed(tree.top);
        let page = Node::parse(&block).ok_or_else(malformed)?;
        self.retire(tree, page);
        if tree.height == 0 {
            let ranked = RankedLeaf::of(page, self.order).ok_or_else(malformed)?;
            return self.leaf(&ranked, span.end, edits);
        }
        if matches!(self.rewrite, Rewrite::AlongEdits | Rewrite::Everything) {
            pages.will_read((0..page.len()).filter_map(|index| page.child_block(index)));
        }
        let mut guide = Vec::new();
        for index in 0..page.len() {
            let (child, span) = page.child(index, tree, span).ok_or_else(malformed)?;
            let is_swept_along = match self.rewrite {
                Rewrite::Nothing => false,
                Rewrite::Branches => child.height > 0,
                Rewrite::AlongEdits => edits.next().is_some(),
                Rewrite::Everything => true,
            };
            let fills_a_gap =
                || self.rewrite == Rewrite::Nothing && self.out.would_leave_a_gap(child.height);
            if is_swept_along || edits.has_next_before(span.end) || fills_a_gap() {
                self.tree(child, span, edits)?;
            } else {
                let is_guided = child.height == 0 && self.order.is_hash();
                (page.copy_guide(index, &block, &mut guide))
                    .filter(|()| guide.is_empty() != is_guided)
                    .ok_or_else(malformed)?;
                self.out.push_subtree(self.pager, span.start, child, &guide)?;
            }
        }
        Ok(())
    }

    /// Frees the nodes of a tree whose entries are pushed by another way.
    pub(crate) fn give_up(&mut self, tree: Tree, span: Span<'_>) -> Result<()> {
        tree.walk(self.pages, span, &mut |node| {
            self.retire(node.tree, node.page?);
            Ok(true)
        })
    }

    fn retire(&mut self, node: Tree, page: Node<'_>) {
        self.pager.free(node.top);
        if node.height == 0 {
            self.out.tally.count(-1, node.top, page.len());
        }
    }

    /// Pushes a leaf's entries, with the edits that lie before `end`. The runs between edits are
    /// copied whole.
    fn leaf(
        &mut self,
        leaf: &RankedLeaf<'_>,
        end: Option<Position<'_>>,
        edits: &mut impl Edits,
    ) -> Result<()> {
        let mut first = 0;
        loop {
            let edited_rank = edits.next().map_or(u64::MAX, |next| next.rank);
            let run = leaf.run_below(first, edited_rank);
            if !run.is_empty() {
                self.out.push_run(self.pager, leaf, run.clone())?;
            }
            let Some((rank, entry)) = leaf.get(run.end) else {
                return self.insert_before(end, edits);
            };
            let at = Position { rank, key: entry.pair.key() };
            first = run.end + 1;
            match edits.next() {
                Some(next) if next.rank == rank && same_bytes(next.key, at.key) => {
                    edits.apply(Some(entry), self.out, self.pager)?;
                }
                Some(next) if next < at => {
                    edits.apply(None, self.out, self.pager)?;
                    // The edit was a new key, so the entry starts the next run.
                    first = run.end;
                }
                _ => self.out.push(self.pager, rank, entry)?,
            }
        }
    }

    /// Pushes sorted entries, with the edits that lie before `end`.
    #[inline]
    pub(crate) fn entries<'e>(
        &mut self,
        entries: impl Iterator<Item = Entry<'e>>,
        end: Option<Position<'_>>,
        edits: &mut impl Edits,
    ) -> Result<()> {
        for entry in entries {
            let at = self.order.position(entry.pair.key());
            self.insert_before(Some(at), edits)?;
            if edits.next() == Some(at) {
                edits.apply(Some(entry), self.out, self.pager)?;
            } else {
                self.out.push(self.pager, at.rank, entry)?;
            }
        }
        self.insert_before(end, edits)
    }

    #[inline]
    fn insert_before(&mut self, end: Option<Position<'_>>, edits: &mut impl Edits) -> Result<()> {
        while edits.has_next_before(end) {
            edits.apply(None, self.out, self.pager)?;
        }
        Ok(())
    }
}
