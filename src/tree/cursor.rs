//! Reading a tree entry by entry, at the reader's pace, and past what is damaged.

use std::ops::{Range, RangeInclusive};

use super::{Entry, Flow, Node, Tree};
use crate::model::error::{Error, Result};
use crate::model::order::{Order, OrderCheck, OwnedPosition, Position, Span};
use crate::model::record::Pair;
use crate::pager::{Block, BlockRef, Check, PageReader, ValueRef};

/// A scan that has read this many leaves of a branch is taken to want the rest.
const LEAVES_BEFORE_READAHEAD: usize = 2;

/// A block or a long value that cannot be read, and the ranks that it puts out of reach.
pub(crate) struct Gap {
    pub(crate) block: ValueRef,
    pub(crate) ranks: RangeInclusive<u64>,
    pub(crate) cause: Error,
}

impl Gap {
    #[cold]
    pub(crate) fn of(block: BlockRef, span: Span<'_>, cause: Error) -> Box<Self> {
        Box::new(Self { block: block.into(), ranks: span.start.rank..=span.last_rank(), cause })
    }

    /// A block that puts no more than the keys of one rank out of reach.
    #[cold]
    pub(crate) fn at(block: BlockRef, rank: u64, cause: Error) -> Box<Self> {
        Box::new(Self { block: block.into(), ranks: rank..=rank, cause })
    }
}

/// Goes through a tree's entries in order. With [`Check::Always`] it checks that order too.
pub(crate) struct Cursor<'a> {
    pages: &'a PageReader,
    order: Order<'a>,
    check: Check,
    /// No entry from here on is given, and no leaf past it is read.
    end: Option<Position<'a>>,
    /// The branches that have children left, from the top down.
    path: Vec<Branch<'a>>,
    /// What entering the tree met, which the next [`Self::load`] reports.
    gap: Option<Box<Gap>>,
    leaf: Block<'a>,
    leaf_block: BlockRef,
    /// The highest rank that the leaf may hold.
    last_rank: u64,
    /// The ranks of the leaf's entries, if its order was checked.
    ranks: Vec<u64>,
    /// The leaf's entries that come after the one in front.
    unread: Range<usize>,
    front: Option<Parsed>,
}

/// An entry of the cursor's leaf.
struct Parsed {
    rank: u64,
    bytes: Range<usize>,
    key_len: usize,
    is_external: bool,
}

/// A branch that the cursor is in, with its span.
struct Branch<'a> {
    block: Block<'a>,
    tree: Tree,
    start: OwnedPosition,
    end: Option<OwnedPosition>,
    /// The children that are wanted, and the next of those.
    wanted: Range<usize>,
    next: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor at its end.
    #[inline]
    pub(crate) fn new(pages: &'a PageReader, order: Order<'a>, check: Check) -> Self {
        let (end, path, gap, leaf_block, last_rank, ranks, unread, front) = Default::default();
        let leaf = Block::Mapped(&[]);
        Self {
            pages,
            order,
            check,
            end,
            path,
            gap,
            leaf,
            leaf_block,
            last_rank,
            ranks,
            unread,
            front,
        }
    }

    /// Where the entry in front lies.
    pub(crate) fn leaf_block(&self) -> BlockRef {
        self.leaf_block
    }

    /// Moves the cursor to its end.
    #[inline]
    pub(crate) fn leave(&mut self) {
        self.path.clear();
        (self.gap, self.unread, self.front) = (None, 0..0, None);
    }

    /// Goes on from `start` up to `end` in `tree`, which covers `span`.
    #[inline]
    pub(crate) fn enter(
        &mut self,
        tree: Tree,
        span: Span<'_>,
        start: Position<'_>,
        end: Option<Position<'a>>,
    ) {
        self.leave();
        self.end = end;
        if !tree.is_empty() && start.is_before(end) {
            self.gap = self.open(tree, span, start).err();
        }
    }

    /// Reads on until an entry is in front, or none is left. After a gap, the next call goes on behind it.
    #[inline(always)]
    pub(crate) fn load(&mut self) -> Result<(), Box<Gap>> {
        if self.front.is_some() { Ok(()) } else { self.load_next() }
    }

    /// Requires [`Self::load`] first.
    #[inline(always)]
    pub(crate) fn front(&self) -> Option<(Position<'_>, Entry<'_>)> {
        let Parsed { rank, ref bytes, key_len, is_external } = *self.front.as_ref()?;
        let pair = Pair { bytes: &self.leaf[bytes.clone()], key_len };
        Some((Position { rank, key: pair.key() }, Entry { pair, is_external }))
    }

    #[inline(always)]
    pub(crate) fn front_rank(&self) -> Option<u64> {
        self.front.as_ref().map(|front| front.rank)
    }

    /// Passes the entry in front, and reads nothing.
    #[inline(always)]
    pub(crate) fn pass(&mut self) {
        self.front = None;
    }

    /// Puts the next entry in front.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<(), Box<Gap>> {
        self.pass();
        self.load()
    }

    /// Visits and passes the entry in front, and those after it in its leaf whose ranks are below
    /// `bound`. Where that is sure to be all of them, it works out no rank.
    #[inline(always)]
    pub(crate) fn visit_below(
        &mut self,
        bound: Option<u64>,
        mut visit: impl FnMut(Entry<'_>) -> Flow,
    ) -> Flow {
        let malformed = || self.pages.malformed(self.leaf_block);
        let leaf = Node::parse(&self.leaf).ok_or_else(malformed)?;
        self.front.take().expect("an entry is in front");
        let (bound, Range { start, end }) =
            (bound.filter(|&bound| bound <= self.last_rank), self.unread.clone());
        let mut entries = (start - 1..end).map(|index| leaf.entry(index).ok_or_else(malformed));
        self.unread.start = end;
        let Some(bound) = bound else { return entries.try_for_each(|entry| visit(entry?)) };
        for (entry, index) in entries.zip(start - 1..) {
            let entry = entry?;
            if index >= start
                && let rank = self.order.rank(entry.pair.key())
                && rank >= bound
            {
                (self.front, self.unread.start) = (Some(self.parsed(rank, entry)), index + 1);
                break;
            }
            visit(entry)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn parsed(&self, rank: u64, Entry { pair, is_external }: Entry<'_>) -> Parsed {
        let start = self.leaf.offset_of(pair.bytes);
        Parsed { rank, bytes: start..start + pair.bytes.len(), key_len: pair.key_len, is_external }
    }

    #[inline]
    fn load_next(&mut self) -> Result<(), Box<Gap>> {
        while self.unread.is_empty() {
            self.gap.take().map_or(Ok(()), Err)?;
            let Some(branch) = self.path.pop() else { return Ok(()) };
            self.open_child(branch, Position::START)?;
        }
        let index = self.unread.start;
        self.unread.start += 1;
        let Some(entry) = Node::parse(&self.leaf).and_then(|leaf| leaf.entry(index)) else {
            return Err(Gap::of(self.leaf_block, Span::ALL, self.pages.malformed(self.leaf_block)));
        };
        let rank =
            self.ranks.get(index).copied().unwrap_or_else(|| self.order.rank(entry.pair.key()));
        self.front = Some(self.parsed(rank, entry));
        Ok(())
    }

    /// Goes down to the leaf that would hold `start`.
    fn open(&mut self, tree: Tree, span: Span<'_>, start: Position<'_>) -> Result<(), Box<Gap>> {
        let gap = |cause| Gap::of(tree.top, span, cause);
        let block = self.pages.read(tree.top, self.check).map_err(gap)?;
        let wanted = self.wanted_in(&block, tree, span, start);
        let wanted = wanted.ok_or_else(|| gap(self.pages.malformed(tree.top)))?;
        if tree.height == 0 {
            (self.leaf, self.leaf_block, self.unread) = (block, tree.top, wanted);
            self.last_rank = span.last_rank();
            return Ok(());
        }
        let (next, end) = (wanted.start, span.end.map(Into::into));
        self.open_child(Branch { block, tree, start: span.start.into(), end, wanted, next }, start)
    }

    /// The entries or the children of a node that lie between `start` and the cursor's end.
    fn wanted_in(
        &mut self,
        block: &[u8],
        tree: Tree,
        span: Span<'_>,
        start: Position<'_>,
    ) -> Option<Range<usize>> {
        let node = Node::parse(block)?;
        if self.check == Check::Always {
            self.check_order(node, tree, span)?;
        }
        let first = match tree.height {
            _ if start <= span.start => 0,
            0 => node.seek(self.order, start)?,
            _ => node.child_index(start)?,
        };
        let end = match self.end.filter(|end| end.is_before(span.end)) {
            Some(end) => node.count_before(tree, self.order, end)?,
            None => node.len(),
        };
        Some(first..end)
    }

    fn check_order(&mut self, node: Node<'_>, tree: Tree, span: Span<'_>) -> Option<()> {
        let mut ascent = OrderCheck::within(span);
        self.ranks.clear();
        (0..node.len()).try_for_each(|index| {
            if tree.height > 0 {
                return node.child(index, tree, span).map(drop);
            }
            let at = self.order.position(node.entry(index)?.pair.key());
            self.ranks.push(at.rank);
            ascent.step_to(at).then_some(())
        })
    }

    /// Opens the next child of `branch`, and puts that back on the path if it has more.
    #[inline(never)]
    fn open_child(&mut self, mut branch: Branch<'a>, start: Position<'_>) -> Result<(), Box<Gap>> {
        let (&Branch { tree, next, ref wanted, .. }, depth) = (&branch, self.path.len());
        let end = branch.end.as_ref().map(OwnedPosition::borrowed);
        let span = Span { start: branch.start.borrowed(), end };
        let malformed = || Gap::of(tree.top, span, self.pages.malformed(tree.top));
        let node = Node::parse(&branch.block).ok_or_else(malformed)?;
        let (child, span) = node.child(next, tree, span).ok_or_else(malformed)?;
        let rest = (next..wanted.end).filter_map(|index| node.child_block(index));
        match (self.check, next - wanted.start) {
            (Check::Always, 0) => self.pages.will_read(rest),
            (Check::Once, LEAVES_BEFORE_READAHEAD) if child.height == 0 => {
                self.pages.will_read_if_cold(rest)
            }
            _ => {}
        }
        let opened = self.open(child, span, start);
        branch.next += 1;
        if branch.next < branch.wanted.end {
            self.path.insert(depth, branch);
        }
        opened
    }
}

impl Tree {
    /// Visits the entries from `start` on. The tree covers `span`.
    #[inline]
    pub(crate) fn scan(
        self,
        pages: &PageReader,
        order: Order<'_>,
        (span, start): (Span<'_>, Position<'_>),
        visit: &mut impl FnMut(Entry<'_>) -> Flow,
    ) -> Flow {
        let mut cursor = Cursor::new(pages, order, Check::Once);
        cursor.enter(self, span, start, None);
        while cursor.load().map(|()| cursor.front.is_some()).map_err(|gap| gap.cause)? {
            cursor.visit_below(None, &mut *visit)?;
        }
        Ok(())
    }

    /// The place of the entry that lies `count` before `end`, or fewer if a leaf starts there. It is
    /// `None` if no entry lies before `end`.
    pub(crate) fn step_back(
        self,
        pages: &PageReader,
        order: Order<'_>,
        end: Option<Position<'_>>,
        count: usize,
    ) -> Result<Option<OwnedPosition>> {
        if self.is_empty() {
            return Ok(None);
        }
        let (block, malformed) = (pages.read(self.top, Check::Once)?, || pages.malformed(self.top));
        let node = Node::parse(&block).ok_or_else(malformed)?;
        let before = end.map_or(Some(node.len()), |end| node.count_before(self, order, end));
        let before = before.ok_or_else(malformed)?;
        if self.height == 0 {
            let entry = node.entry(before.saturating_sub(count)).ok_or_else(malformed)?;
            return Ok((before > 0).then(|| order.position(entry.pair.key()).into()));
        }
        let child = |index| {
            let top = node.child_block(index).ok_or_else(malformed)?;
            Ok::<_, Error>(Self { top, height: self.height - 1 })
        };
        // The last of these children may start before `end`, and yet have no entry there.
        match child(before - 1)?.step_back(pages, order, end, count)? {
            None if before > 1 => child(before - 2)?.step_back(pages, order, None, count),
            found => Ok(found),
        }
    }
}

impl Node<'_> {
    /// How many of this node's entries lie before `end`, or of its children start there. The first
    /// child always counts.
    fn count_before(&self, tree: Tree, order: Order<'_>, end: Position<'_>) -> Option<usize> {
        match tree.height {
            0 => self.seek(order, end),
            _ => {
                let index = self.child_index(end)?;
                Some(index + usize::from(index == 0 || self.separator_at(index)? < end))
            }
        }
    }
}
