//! Folding a bucket's overflow into its main tree.

use std::cmp::Ordering;

use super::Trees;
use crate::model::error::Result;
use crate::model::order::{Position, Span};
use crate::pager::{Check, PageReader, PageWriter};
use crate::tree::{Builder, Cursor, Edits, Entry, Merge, Rewrite};

impl Trees {
    /// Pushes both trees as one, with the edits that lie before the end of `span`.
    pub(crate) fn fold(
        self,
        mut merge: Merge<'_>,
        span: Span<'_>,
        edits: &mut impl Edits,
    ) -> Result<()> {
        if self.overflow.is_empty() {
            return merge.tree(self.main, span, edits);
        }
        merge.give_up(self.overflow, span)?;
        let mut overflow = Cursor::new(merge.pages, merge.order, Check::Always);
        overflow.enter(self.overflow, span, span.start, None);
        overflow.load().map_err(|gap| gap.cause)?;
        let pages = merge.pages;
        let mut folding = Folding { pages, trees: self, overflow, edits, order: Ordering::Equal };
        folding.compare();
        merge.rewrite = Rewrite::Everything;
        merge.tree(self.main, span, &mut folding)
    }
}

/// An overflow's entries under other edits, as edits of the main tree.
struct Folding<'a, E> {
    pages: &'a PageReader,
    trees: Trees,
    overflow: Cursor<'a>,
    edits: &'a mut E,
    /// The overflow's next entry against the next edit, where either's end comes last.
    order: Ordering,
}

impl<E: Edits> Folding<'_, E> {
    #[inline]
    fn compare(&mut self) {
        self.order = match (self.overflow.front(), self.edits.next()) {
            (Some((folded, _)), Some(edited)) => folded.cmp(&edited),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
    }
}

impl<E: Edits> Edits for Folding<'_, E> {
    #[inline]
    fn next(&self) -> Option<Position<'_>> {
        if self.order.is_lt() { self.overflow.front().map(|(at, _)| at) } else { self.edits.next() }
    }

    #[inline]
    fn apply(
        &mut self,
        old: Option<Entry<'_>>,
        out: &mut Builder,
        pager: &mut PageWriter,
    ) -> Result<()> {
        if let Some((at, newer)) = self.overflow.front().filter(|_| self.order.is_le()) {
            self.trees.check_shadowing(self.pages, newer, old.map(|old| old.is_external))?;
            // The merge takes whole leaves off the tally, which has left these out already.
            for hidden in old.into_iter().chain(newer.is_tombstone().then_some(newer)) {
                out.tally.count_entry(1, hidden.pair.bytes.len());
            }
            match Some(newer).filter(|newer| !newer.is_tombstone()) {
                seen if self.order.is_eq() => self.edits.apply(seen, out, pager)?,
                Some(seen) => out.push(pager, at.rank, seen)?,
                None => {}
            }
            self.overflow.advance().map_err(|gap| gap.cause)?;
        } else {
            self.edits.apply(old, out, pager)?;
        }
        self.compare();
        Ok(())
    }
}
