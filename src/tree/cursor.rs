//! Reading a tree entry by entry, at the reader's pace, and past what is damaged.

use std::ops::{Range, RangeInclusive};

use super::{Entry, Node, Tree};
use crate::model::error::{Error, Result};
use crate::model::order::{Order, OrderCheck, OwnedPosition, Position, Span};
use crate::model::record::Pair;
use crate::pager::{Block, BlockRef, Check, PageReader, ValueRef};

/// A block or a long value that cannot be read, and the ranks that it puts out of reach.
pub(crate) struct Gap {
    pub(crate) block: ValueRef,
    pub(crate) ranks: RangeInclusive<u64>,
    pub(crate) cause: Error,
}

/// Yields only entries whose page is checked, and in order.
pub(crate) struct Cursor<'a> {
    pages: &'a PageReader,
    order: Order<'a>,
    check: Check,
    /// Entries before it are passed over, and no leaf past it is read.
    wanted: Span<'a>,
    /// The next is last.
    unread: Vec<Subtree>,
    leaf: Block<'a>,
    leaf_block: BlockRef,
    entries: Vec<Parsed>,
    next_index: usize,
}

/// An entry of the cursor's leaf.
struct Parsed {
    rank: u64,
    bytes: Range<usize>,
    key_len: usize,
    is_external: bool,
}

/// A tree with its span, which outlives the branch that it came from.
struct Subtree {
    tree: Tree,
    start: OwnedPosition,
    end: Option<OwnedPosition>,
}

impl Subtree {
    fn new(tree: Tree, span: Span<'_>) -> Self {
        Self { tree, start: span.start.into(), end: span.end.map(Into::into) }
    }

    fn span(&self) -> Span<'_> {
        Span { start: self.start.borrowed(), end: self.end.as_ref().map(OwnedPosition::borrowed) }
    }
}

impl<'a> Cursor<'a> {
    /// A cursor at its end.
    pub(crate) fn new(pages: &'a PageReader, order: Order<'a>, check: Check) -> Self {
        let (unread, leaf_block, entries, next_index) = Default::default();
        let (wanted, leaf) = (Span::ALL, Block::Mapped(&[]));
        Self { pages, order, check, wanted, unread, leaf, leaf_block, entries, next_index }
    }

    /// Where the last entry came from.
    pub(crate) fn leaf_block(&self) -> BlockRef {
        self.leaf_block
    }

    /// Goes on with what is `wanted` of `tree`, which covers `span`. Requires that the cursor is at its end.
    pub(crate) fn enter(&mut self, tree: Tree, span: Span<'_>, wanted: Span<'a>) {
        self.wanted = wanted;
        self.unread.extend((!tree.is_empty()).then(|| Subtree::new(tree, span)));
    }

    /// The next entry with its position. After a gap, the next call goes on behind it.
    pub(crate) fn next(&mut self) -> Result<Option<(Position<'_>, Entry<'_>)>, Box<Gap>> {
        self.load()?;
        let index = self.next_index;
        self.next_index = self.entries.len().min(index + 1);
        Ok(self.entry(index))
    }

    /// The entry that [`Self::next`] would give. Requires [`Self::load`] first.
    #[inline(always)]
    pub(crate) fn front(&self) -> Option<(Position<'_>, Entry<'_>)> {
        self.entry(self.next_index)
    }

    /// The entry in front, unless it lies past `end`.
    #[inline(always)]
    pub(crate) fn front_up_to(
        &self,
        end: Option<Position<'_>>,
    ) -> Option<(Position<'_>, Entry<'_>)> {
        self.entries
            .get(self.next_index)
            .filter(|next| end.is_none_or(|end| next.rank <= end.rank))?;
        self.front().filter(|(at, _)| end.is_none_or(|end| *at <= end))
    }

    /// Puts the entry after it in front. Requires one in front.
    #[inline]
    pub(crate) fn advance(&mut self) -> Result<(), Box<Gap>> {
        self.next_index += 1;
        self.load()
    }

    /// Reads on until an entry is in front, or none is left.
    #[inline]
    pub(crate) fn load(&mut self) -> Result<(), Box<Gap>> {
        while self.next_index == self.entries.len()
            && let Some(subtree) = self.unread.pop()
        {
            let (tree, span) = (subtree.tree, subtree.span());
            self.open(tree, span).map_err(|cause| Gap {
                block: tree.top.into(),
                ranks: span.start.rank..=span.last_rank(),
                cause,
            })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn entry(&self, index: usize) -> Option<(Position<'_>, Entry<'_>)> {
        let Parsed { rank, ref bytes, key_len, is_external } = *self.entries.get(index)?;
        let pair = Pair { bytes: &self.leaf[bytes.clone()], key_len };
        Some((Position { rank, key: pair.key() }, Entry { pair, is_external }))
    }

    fn open(&mut self, tree: Tree, span: Span<'_>) -> Result<()> {
        let block = self.pages.read(tree.top, self.check)?;
        let malformed = || self.pages.malformed(tree.top);
        let page = Node::parse(&block).ok_or_else(malformed)?;
        if tree.height > 0 {
            let child = |index| page.child(index, tree, span).map(|(t, s)| Subtree::new(t, s));
            let mut children: Vec<_> =
                (0..page.len()).map(child).collect::<Option<_>>().ok_or_else(malformed)?;
            children.retain(|child| child.span().overlaps(self.wanted));
            let blocks = children.iter().map(|child| child.tree.top);
            match self.check {
                Check::Once => self.pages.will_read_if_cold(blocks),
                Check::Always => self.pages.will_read(blocks),
            }
            self.unread.extend(children.into_iter().rev());
            return Ok(());
        }
        let (mut entries, mut ascent) = (Vec::with_capacity(page.len()), OrderCheck::within(span));
        for index in 0..page.len() {
            let Entry { pair, is_external } = page.entry(index).ok_or_else(malformed)?;
            let at = self.order.position(pair.key());
            if !ascent.step_to(at) {
                return Err(malformed());
            }
            let start = block.offset_of(pair.bytes);
            let bytes = start..start + pair.bytes.len();
            entries.push(Parsed { rank: at.rank, bytes, key_len: pair.key_len, is_external });
        }
        self.next_index = page.seek(self.order, self.wanted.start).ok_or_else(malformed)?;
        self.entries = entries;
        (self.leaf, self.leaf_block) = (block, tree.top);
        Ok(())
    }
}
