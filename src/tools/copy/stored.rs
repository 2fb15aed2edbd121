//! What a table's pages hold, as the changes that would make it again.

use super::Losses;
use crate::model::error::Result;
use crate::model::order::{Order, Span};
use crate::model::record::{Change, Op, Pair, Record};
use crate::pager::{Check, PageReader, PageWriter, ValueRef};
use crate::read::{Start, View};
use crate::table::{BucketCursor, Changes, Set, makes_sense, take_member};
use crate::tree::{Cursor, Gap};

/// Holds one page of the table and one of a set. A long value stays where it is until written.
pub(super) struct StoredChanges<'a> {
    view: &'a View<'a>,
    start: Start<'a>,
    losses: &'a mut Losses,
    /// The first rank of the next bucket.
    next_bucket: Option<u64>,
    entries: BucketCursor<'a>,
    /// The members of the current key that are yet to come, in whichever of these it has.
    large_set: Cursor<'a>,
    small_set: (Vec<u8>, usize),
    /// The current change, which is absent at the end.
    op: Option<Op>,
    rank: u64,
    pair: Vec<u8>,
    key_len: usize,
}

impl<'a> StoredChanges<'a> {
    pub(super) fn new(
        view: &'a View<'a>,
        start: Start<'a>,
        losses: &'a mut Losses,
    ) -> Result<Self> {
        let mut changes = Self {
            view,
            start,
            losses,
            next_bucket: Some(start.at.rank),
            entries: BucketCursor::new(&view.base.pages, view.order(), Check::Always),
            large_set: Cursor::new(&view.base.pages, Order::Bytes, Check::Always),
            small_set: (Vec::new(), 0),
            op: None,
            rank: 0,
            pair: Vec::new(),
            key_len: 0,
        };
        changes.advance()?;
        // A small set is read from its front.
        while changes.current().is_some_and(|change| {
            change.position() == start.at
                && change.record.member().is_some_and(|member| member < start.member)
        }) {
            changes.advance()?;
        }
        Ok(changes)
    }

    /// Whether a long value that a log points to is lost, which is then noted.
    pub(super) fn is_lost(&mut self, rank: u64, value: ValueRef) -> Result<bool> {
        let Err(gap) = self.losses.check_ahead(self.pages(), rank, value) else { return Ok(false) };
        self.losses.note(self.view.table.name.as_deref().unwrap_or_default(), *gap).map(|()| true)
    }

    pub(super) fn pages(&self) -> &'a PageReader {
        &self.view.base.pages
    }

    /// Takes up the current key's next member, if it has one.
    fn next_member(&mut self) -> Result<(), Box<Gap>> {
        let (small_set, read_bytes) = &mut self.small_set;
        let mut rest = &small_set[*read_bytes..];
        let member = match take_member(&mut rest) {
            Some(member) => Some(member),
            None => {
                let of_key = |gap: Box<Gap>| Gap { ranks: self.rank..=self.rank, ..*gap };
                self.large_set.next().map_err(of_key)?.map(|(_, member)| member.pair.key())
            }
        };
        *read_bytes = small_set.len() - rest.len();
        if let Some(member) = member {
            self.pair.truncate(self.key_len);
            self.pair.extend_from_slice(member);
            self.op = Some(Op::AddMember);
        }
        Ok(())
    }

    /// Takes up the next entry, or opens the next bucket. Says whether there was either.
    fn next_entry(&mut self) -> Result<bool, Box<Gap>> {
        let (pages, holds_sets) = (&self.view.base.pages, self.view.table.id.holds_sets());
        let Some((at, entry, block)) = self.entries.next()? else { return self.open_next_bucket() };
        let rank = at.rank;
        if !makes_sense(entry, holds_sets) {
            return Err(Gap {
                block: block.into(),
                ranks: rank..=rank,
                cause: pages.malformed(block),
            }
            .into());
        }
        (self.rank, self.key_len) = (rank, entry.pair.key_len);
        entry.pair.bytes.clone_into(&mut self.pair);
        let value = entry.pair.value();
        match Set::new(value, entry.is_external) {
            Set::Large(set) if holds_sets => {
                let is_first = self.start.at == at;
                let first = if is_first { self.start.member } else { &[] };
                self.large_set.enter(
                    set.tree,
                    Span::ALL,
                    Span::onward(Order::Bytes.position(first)),
                );
            }
            Set::Small(_) if holds_sets => self.small_set = (value.to_vec(), 0),
            _ if !entry.is_external => self.op = Some(Op::Insert),
            _ => {
                self.losses.check_ahead(pages, rank, ValueRef::parse(value))?;
                self.op = Some(Op::InsertSpilled);
            }
        }
        Ok(true)
    }

    fn open_next_bucket(&mut self) -> Result<bool, Box<Gap>> {
        let (pages, directory) = (&self.view.base.pages, &self.view.table.directory);
        let Some(rank) = self.next_bucket else { return Ok(false) };
        let bucket = directory.count().bucket_of(rank);
        let (first, last) = bucket.ranks();
        self.next_bucket = last.checked_add(1);
        let trees = directory.trees(pages, bucket).map_err(|cause| {
            let block = directory.blocks().find(|&b| pages.read(b, Check::Always).is_err());
            Gap { block: block.unwrap_or_default().into(), ranks: first..=last, cause }
        })?;
        self.entries.enter(trees, bucket.span(), Span::onward(self.start.at));
        Ok(true)
    }

    /// Moves toward the next change, and says whether there may be one.
    fn step(&mut self) -> Result<bool, Box<Gap>> {
        self.next_member()?;
        Ok(self.op.is_some() || self.next_entry()?)
    }
}

impl Changes for StoredChanges<'_> {
    fn current(&self) -> Option<Change<'_>> {
        let pair = Pair { bytes: &self.pair, key_len: self.key_len };
        let record = Record { op: self.op?, table: self.view.table.id, pair };
        Some(Change { rank: self.rank, record })
    }

    fn advance(&mut self) -> Result<()> {
        self.op = None;
        while self.op.is_none() {
            match self.step() {
                Ok(true) => {}
                Ok(false) => break,
                Err(gap) => {
                    self.losses.note(self.view.table.name.as_deref().unwrap_or_default(), *gap)?
                }
            }
        }
        Ok(())
    }

    fn write_value(&self, pager: &mut PageWriter) -> Result<ValueRef> {
        let value = &self.pair[self.key_len..];
        match self.op {
            Some(Op::InsertSpilled) => {
                pager.copy_value(&self.view.base.pages, ValueRef::parse(value))
            }
            _ => pager.write_value(value),
        }
    }
}
