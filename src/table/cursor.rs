//! Reading a bucket entry by entry, at the reader's pace, and past what is damaged.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::Trees;
use super::overflow::KEY_IN_BOTH;
use crate::model::order::{Order, Position, Span};
use crate::pager::{BlockRef, Check, PageReader};
use crate::tree::{Cursor, Entry, Gap};

/// Yields the entries of both trees that readers see.
pub(crate) struct BucketCursor<'a> {
    pages: &'a PageReader,
    shadows: bool,
    main: Cursor<'a>,
    overflow: Cursor<'a>,
    /// The gaps in an overflow that shadows. What the main tree has there may be out of date.
    doubtful: VecDeque<RangeInclusive<u64>>,
}

impl<'a> BucketCursor<'a> {
    /// A cursor at its end.
    pub(crate) fn new(pages: &'a PageReader, order: Order<'a>, check: Check) -> Self {
        let [main, overflow] = [(); 2].map(|()| Cursor::new(pages, order, check));
        Self { pages, shadows: false, main, overflow, doubtful: VecDeque::new() }
    }

    /// Goes on with what is `wanted` of a bucket that covers `span`. Requires that the cursor is at
    /// its end.
    pub(crate) fn enter(&mut self, trees: Trees, span: Span<'_>, wanted: Span<'a>) {
        self.shadows = trees.shadows;
        self.main.enter(trees.main, span, wanted);
        self.overflow.enter(trees.overflow, span, wanted);
    }

    /// The next entry, with its position and its leaf. After a gap, the next call goes on behind it.
    pub(crate) fn next(&mut self) -> Result<Option<(Position<'_>, Entry<'_>, BlockRef)>, Box<Gap>> {
        let cursor = loop {
            self.main.load()?;
            self.overflow.load().inspect_err(|gap| {
                self.doubtful.extend(self.shadows.then(|| gap.ranks.clone()));
            })?;
            let older = self.main.front().map(|(at, _)| at);
            match self.overflow.front_up_to(older) {
                Some((at, _)) if Some(at) == older => self.pass_shadowed(at.rank)?,
                Some((_, newer)) if newer.is_tombstone() => _ = self.overflow.next()?,
                Some(_) => break &mut self.overflow,
                None if older.is_some_and(|at| is_among(&mut self.doubtful, at.rank)) => {
                    self.main.next()?;
                }
                None => break &mut self.main,
            }
        };
        let block = cursor.leaf_block();
        Ok(cursor.next()?.map(|(at, entry)| (at, entry, block)))
    }

    fn pass_shadowed(&mut self, rank: u64) -> Result<(), Box<Gap>> {
        self.main.next()?;
        if self.shadows {
            return Ok(());
        }
        let block = self.overflow.leaf_block();
        let cause = self.pages.damaged(block, KEY_IN_BOTH);
        Err(Gap { block: block.into(), ranks: rank..=rank, cause }.into())
    }
}

/// Whether `rank` lies in one of the ascending `gaps`. Forgets those before it.
fn is_among(gaps: &mut VecDeque<RangeInclusive<u64>>, rank: u64) -> bool {
    while gaps.pop_front_if(|gap| *gap.end() < rank).is_some() {}
    gaps.front().is_some_and(|gap| gap.contains(&rank))
}
