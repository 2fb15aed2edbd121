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
}

impl<'a, 'o> Source<'a, 'o> {
    pub(super) fn new(stored: StoredChanges<'a>, logged: Overlay<'o>) -> Self {
        let mut source = Self { stored, logged, is_logged_next: false };
        source.choose();
        source
    }

    fn choose(&mut self) {
        self.is_logged_next = self.logged.current().is_some_and(|logged| {
            self.stored.current().is_none_or(|stored| place(logged) <= place(stored))
        });
    }
}

impl Changes for Source<'_, '_> {
    fn current(&self) -> Option<Change<'_>> {
        if self.is_logged_next { self.logged.current() } else { self.stored.current() }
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
        self.choose();
        Ok(())
    }

    fn write_value(&self, pager: &mut PageWriter) -> Result<ValueRef> {
        match self.is_logged_next {
            true => self.logged.write_value(pager),
            false => self.stored.write_value(pager),
        }
    }
}

fn place(change: Change<'_>) -> (Position<'_>, Option<&[u8]>) {
    (change.position(), change.record.member())
}
