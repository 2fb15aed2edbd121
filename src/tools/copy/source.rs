//! One table, as the changes that would make it again.

use crate::model::error::Result;
use crate::model::record::{Change, Op, Pair, Record};
use crate::pager::{PageWriter, ValueRef};
use crate::read::{Current, Cursor, Layers, OnDamage, Purpose, Start, View};
use crate::table::Changes;
use crate::tree::Gap;

/// A long value stays where it is until it is written.
pub(super) struct Source<'a> {
    view: &'a View<'a>,
    cursor: Cursor<'a>,
    on_damage: OnDamage<'a>,
    /// The key and the member, if the cursor is in a stored set. A record has them side by side.
    pair: Vec<u8>,
}

impl<'a> Source<'a> {
    pub(super) fn new(
        layers: &'a Layers<'a>,
        start: Start<'_>,
        on_damage: OnDamage<'a>,
    ) -> Result<Self> {
        let cursor = Cursor::new(layers, (start, None), Purpose::Copy(on_damage))?;
        let mut source = Self { view: layers.view, cursor, on_damage, pair: Vec::new() };
        source.prepare().map(|()| source)
    }

    /// Readies the cursor's entry to be given, or passes it if it is lost.
    #[inline]
    fn prepare(&mut self) -> Result<()> {
        if let Some(Current::Member(Start { at, member })) = self.cursor.current() {
            at.key.clone_into(&mut self.pair);
            self.pair.extend_from_slice(member);
        }
        // Once its writing has begun, a long value can no longer be left out.
        while let Some(on_damage) = self.on_damage
            && let Some(Change { rank, record }) = self.current()
            && record.op == Op::InsertSpilled
            && let block = ValueRef::parse(record.pair.value())
            && let Err(cause) = self.view.base.pages.read_pieces(block, &mut |_| Ok(()))
        {
            on_damage(Gap { block, ranks: rank..=rank, cause })?;
            self.cursor.advance()?;
        }
        Ok(())
    }
}

impl Changes for Source<'_> {
    #[inline]
    fn current(&self) -> Option<Change<'_>> {
        let (rank, op, pair) = match self.cursor.current()? {
            Current::Logged(Change { rank, record }) if record.op == Op::InsertLong => {
                (rank, Op::InsertSpilled, record.pair)
            }
            Current::Logged(change) => return Some(change),
            Current::Stored(at, entry) if entry.is_external => {
                (at.rank, Op::InsertSpilled, entry.pair)
            }
            Current::Stored(at, entry) => (at.rank, Op::Insert, entry.pair),
            Current::Member(Start { at, .. }) => {
                (at.rank, Op::AddMember, Pair { bytes: &self.pair, key_len: at.key.len() })
            }
        };
        Some(Change { rank, record: Record { op, table: self.view.table.id, pair } })
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        self.cursor.advance()?;
        self.prepare()
    }

    fn write_value(&self, pager: &mut PageWriter) -> Result<ValueRef> {
        let Record { op, pair, .. } = self.current().expect("a change is being applied").record;
        match op {
            Op::InsertSpilled => {
                pager.copy_value(&self.view.base.pages, ValueRef::parse(pair.value()))
            }
            _ => pager.write_value(pair.value()),
        }
    }
}
