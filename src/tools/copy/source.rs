//! One table as a stream of changes: what its pages hold, under what its logs say.

use super::StoredChanges;
use crate::buffer::Overlay;
use crate::model::error::Result;
use crate::model::order::Position;
use crate::model::record::{Change, Op};
use crate::pager::{PageWriter, ValueRef};
use crate::table::Changes;

/// Removals pass through, and find nothing to remove in the copy.
pub(super) struct Source<'a, 'o> {
    stored: StoredChanges<'a>,
    logged: Overlay<'o>,
    is_logged_next: bool,
    /// Whether the next change points to a damaged value, and so counts as a removal.
    is_lost: bool,
}

impl<'a, 'o> Source<'a, 'o> {
    pub(super) fn new(stored: StoredChanges<'a>, logged: Overlay<'o>) -> Result<Self> {
        let mut source = Self { stored, logged, is_logged_next: false, is_lost: false };
        source.choose().map(|()| source)
    }

    fn choose(&mut self) -> Result<()> {
        self.is_logged_next = self.logged.current().is_some_and(|logged| {
            self.stored.current().is_none_or(|stored| place(logged) <= place(stored))
        });
        self.is_lost = match self.logged_pointer() {
            Some((rank, value)) => self.stored.is_lost(rank, value)?,
            None => false,
        };
        Ok(())
    }

    /// The rank and the value of the next change, if that is logged as a pointer.
    fn logged_pointer(&self) -> Option<(u64, ValueRef)> {
        let Change { rank, record } = self.logged.current().filter(|_| self.is_logged_next)?;
        (record.op == Op::InsertLong).then(|| (rank, ValueRef::parse(record.pair.value())))
    }
}

impl Changes for Source<'_, '_> {
    fn current(&self) -> Option<Change<'_>> {
        let mut change =
            if self.is_logged_next { self.logged.current() } else { self.stored.current() }?;
        if self.is_lost {
            change.record.op = Op::Remove;
        }
        Some(change)
    }

    fn advance(&mut self) -> Result<()> {
        if let Some(logged) = self.logged.current().filter(|_| self.is_logged_next) {
            let is_hidden = |stored: Change<'_>| match logged.record.op {
                Op::Remove => stored.position() == logged.position(),
                _ => place(stored) == place(logged),
            };
            while self.stored.current().is_some_and(is_hidden) {
                self.stored.advance()?;
            }
            self.logged.advance()?;
        } else {
            self.stored.advance()?;
        }
        self.choose()
    }

    fn write_value(&self, pager: &mut PageWriter) -> Result<ValueRef> {
        match self.logged_pointer() {
            Some((_, value)) => pager.copy_value(self.stored.pages(), value),
            None if self.is_logged_next => self.logged.write_value(pager),
            None => self.stored.write_value(pager),
        }
    }
}

fn place(change: Change<'_>) -> (Position<'_>, Option<&[u8]>) {
    (change.position(), change.record.member())
}
