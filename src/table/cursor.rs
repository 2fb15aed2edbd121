//! Reading a stored table entry by entry, at the reader's pace, and past what is damaged.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use super::overflow::KEY_IN_BOTH;
use super::{Directory, Set, take_member};
use crate::model::order::{Order, Position, Span};
use crate::pager::{BlockRef, Check, PageReader};
use crate::tree::{Cursor, Entry, Flow, Gap};

/// Goes through the buckets, and in each through both trees. It gives the overflow's tombstones, and
/// not the entries that the overflow shadows.
pub(crate) struct TableCursor<'a> {
    pages: &'a PageReader,
    directory: &'a Directory,
    end: Option<Position<'a>>,
    /// The first rank of the next bucket.
    next_bucket: Option<u64>,
    shadows: bool,
    main: Cursor<'a>,
    overflow: Cursor<'a>,
    /// Whether the overflow has no entry left in this bucket, and else whether its entry is in front.
    is_overflow_done: bool,
    is_overflow_first: bool,
    /// The gaps in an overflow that shadows. What the main tree has there may be out of date.
    doubtful: VecDeque<RangeInclusive<u64>>,
}

impl<'a> TableCursor<'a> {
    /// A cursor at its end, which will give no entry from `end` on.
    #[inline]
    pub(crate) fn new(
        (pages, directory): (&'a PageReader, &'a Directory),
        order: Order<'a>,
        check: Check,
        end: Option<Position<'a>>,
    ) -> Self {
        Self {
            pages,
            directory,
            end,
            next_bucket: None,
            shadows: false,
            main: Cursor::new(pages, order, check),
            overflow: Cursor::new(pages, order, check),
            is_overflow_done: true,
            is_overflow_first: false,
            doubtful: VecDeque::new(),
        }
    }

    /// Moves the cursor to its end.
    pub(crate) fn leave(&mut self) {
        self.main.leave();
        self.overflow.leave();
        (self.next_bucket, self.is_overflow_done, self.is_overflow_first) = (None, true, false);
    }

    /// Goes on from `start`.
    pub(crate) fn seek(&mut self, start: Position<'_>) -> Result<(), Box<Gap>> {
        let (pages, directory) = (self.pages, self.directory);
        let bucket = directory.count().bucket_of(start.rank);
        let span = bucket.span();
        self.leave();
        self.next_bucket = span.end.filter(|next| next.is_before(self.end)).map(|next| next.rank);
        let trees = directory.trees(pages, bucket).map_err(|cause| {
            let block = directory.blocks().find(|&block| pages.read(block, Check::Always).is_err());
            Gap::of(block.unwrap_or_default(), span, cause)
        })?;
        (self.shadows, self.is_overflow_done) = (trees.shadows, trees.overflow.is_empty());
        self.main.enter(trees.main, span, start, self.end);
        self.overflow.enter(trees.overflow, span, start, self.end);
        Ok(())
    }

    /// Reads on until an entry is in front, or none is left. After a gap, the next call goes on behind it.
    #[inline(always)]
    pub(crate) fn load(&mut self) -> Result<(), Box<Gap>> {
        let is_loaded = self.is_overflow_done && self.main.front_rank().is_some();
        if is_loaded { Ok(()) } else { self.load_both() }
    }

    fn load_both(&mut self) -> Result<(), Box<Gap>> {
        loop {
            self.main.load()?;
            self.overflow.load().inspect_err(|gap| {
                self.doubtful.extend(self.shadows.then(|| gap.ranks.clone()));
            })?;
            let (older, newer) = (self.main.front_rank(), self.overflow.front_rank());
            self.is_overflow_done = newer.is_none() && self.doubtful.is_empty();
            let order = match (older, newer, self.next_bucket) {
                (None, None, Some(rank)) => {
                    self.seek(Position::first_of(rank))?;
                    continue;
                }
                (Some(older), Some(newer), _) => newer.cmp(&older).then_with(|| {
                    let [older, newer] =
                        [&self.main, &self.overflow].map(|tree| tree.front().map(|(at, _)| at));
                    newer.cmp(&older)
                }),
                (_, None, _) => Ordering::Greater,
                (None, _, _) => Ordering::Less,
            };
            self.is_overflow_first = order.is_le();
            match (order, older) {
                (Ordering::Equal, Some(rank)) => self.pass_shadowed(rank)?,
                (Ordering::Greater, Some(rank)) if is_among(&mut self.doubtful, rank) => {
                    self.main.pass()
                }
                _ => return Ok(()),
            }
        }
    }

    fn pass_shadowed(&mut self, rank: u64) -> Result<(), Box<Gap>> {
        self.main.pass();
        if self.shadows {
            return Ok(());
        }
        let block = self.overflow.leaf_block();
        Err(Gap::at(block, rank, self.pages.damaged(block, KEY_IN_BOTH)))
    }

    #[inline(always)]
    fn first(&self) -> &Cursor<'a> {
        if self.is_overflow_first { &self.overflow } else { &self.main }
    }

    /// Requires [`Self::load`] first.
    #[inline(always)]
    pub(crate) fn front(&self) -> Option<(Position<'_>, Entry<'_>)> {
        self.first().front()
    }

    /// The rank of the entry in front, if that is known without [`Self::load`], and is no tombstone.
    #[inline(always)]
    pub(crate) fn plain_rank(&self) -> Option<u64> {
        self.main.front_rank().filter(|_| self.is_overflow_done)
    }

    /// Where the entry in front lies.
    pub(crate) fn leaf_block(&self) -> BlockRef {
        self.first().leaf_block()
    }

    /// Passes the entry in front, and reads nothing.
    #[inline(always)]
    pub(crate) fn pass(&mut self) {
        if self.is_overflow_first { self.overflow.pass() } else { self.main.pass() }
    }

    /// Visits and passes the entry in front, and perhaps some after it whose ranks are below `bound`.
    /// Requires that no gap was passed, and that the entry is no tombstone.
    #[inline(always)]
    pub(crate) fn visit_below(
        &mut self,
        bound: Option<u64>,
        visit: impl FnMut(Entry<'_>) -> Flow,
    ) -> Flow {
        let (tree, bound) = match (bound, self.overflow.front_rank()) {
            // The next entry there may be a tombstone.
            _ if self.is_overflow_first => (&mut self.overflow, Some(0)),
            (Some(bound), Some(newer)) => (&mut self.main, Some(bound.min(newer))),
            (bound, newer) => (&mut self.main, bound.or(newer)),
        };
        tree.visit_below(bound, visit)
    }
}

/// Whether `rank` lies in one of the ascending `gaps`. Forgets those before it.
fn is_among(gaps: &mut VecDeque<RangeInclusive<u64>>, rank: u64) -> bool {
    while gaps.pop_front_if(|gap| *gap.end() < rank).is_some() {}
    gaps.front().is_some_and(|gap| gap.contains(&rank))
}

/// Goes through the members of one stored set.
pub(crate) struct SetCursor<'a> {
    rank: u64,
    /// The key, and then the members if the set is small.
    bytes: Vec<u8>,
    key_len: usize,
    /// The member of a small set that is in front.
    small_front: Option<Range<usize>>,
    large: Cursor<'a>,
}

impl<'a> SetCursor<'a> {
    /// A cursor at its end.
    pub(crate) fn new(pages: &'a PageReader, check: Check) -> Self {
        let large = Cursor::new(pages, Order::Bytes, check);
        Self { rank: 0, bytes: Vec::new(), key_len: 0, small_front: None, large }
    }

    /// Goes on with the members from `first` on of the set that the key at `at` has. A small set
    /// ends early at a malformed member, so it must have been counted or checked.
    pub(crate) fn enter(&mut self, at: Position<'_>, set: Set<'_>, first: &[u8]) {
        (self.rank, self.key_len, self.small_front) = (at.rank, at.key.len(), None);
        at.key.clone_into(&mut self.bytes);
        match set {
            Set::Large(set) => {
                self.large.enter(set.tree, Span::ALL, Order::Bytes.position(first), None)
            }
            Set::Small(members) => {
                self.large.leave();
                self.bytes.extend_from_slice(members);
                self.small_front = Some(0..self.key_len);
                self.pass();
                while self.front().is_some_and(|member| member < first) {
                    self.pass();
                }
            }
        }
    }

    #[inline(always)]
    pub(crate) fn key(&self) -> Position<'_> {
        Position { rank: self.rank, key: &self.bytes[..self.key_len] }
    }

    /// Reads on until a member is in front, or none is left. After a gap, the next call goes on behind it.
    #[inline(always)]
    pub(crate) fn load(&mut self) -> Result<(), Box<Gap>> {
        self.large.load().map_err(|gap| Box::new(Gap { ranks: self.rank..=self.rank, ..*gap }))
    }

    /// Requires [`Self::load`] first.
    #[inline(always)]
    pub(crate) fn front(&self) -> Option<&[u8]> {
        match self.small_front.clone() {
            Some(member) => Some(&self.bytes[member]),
            None => self.large.front().map(|(at, _)| at.key),
        }
    }

    /// Passes the member in front, and reads nothing.
    #[inline(always)]
    pub(crate) fn pass(&mut self) {
        let Some(Range { end, .. }) = self.small_front else { return self.large.pass() };
        let mut rest = &self.bytes[end..];
        self.small_front = take_member(&mut rest).map(|member| {
            let end = self.bytes.len() - rest.len();
            end - member.len()..end
        });
    }

    /// Visits and passes the member in front, and perhaps some after it that lie before `end`.
    #[inline(always)]
    pub(crate) fn visit_before(
        &mut self,
        end: Option<&[u8]>,
        visit: &mut impl FnMut(&[u8], &[u8]) -> Flow,
    ) -> Flow {
        if self.small_front.is_none() {
            let (key, bound) = (&self.bytes[..self.key_len], end.map(|end| Order::Bytes.rank(end)));
            return self.large.visit_below(bound, |member| visit(key, member.pair.key()));
        }
        while let Some(member) = self.front().filter(|&member| end.is_none_or(|end| member < end)) {
            visit(self.key().key, member)?;
            self.pass();
        }
        Ok(())
    }
}
