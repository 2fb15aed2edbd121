//! What a transaction has done so far, over the version that it began with, and undoing some of that.

use std::sync::Arc;

use crate::api::iter::Source;
use crate::buffer::Buffer;
use crate::engine::Engine;
use crate::journal::{OwnWrites, WritesMark};
use crate::model::record::{Op, Record};
use crate::model::table_id::TableId;
use crate::read::{Version, View};
use crate::table::{ListChange, ListEdit};
use crate::wal::Lsn;
use crate::{Result, Value};

pub(crate) struct Work<'a> {
    pub(super) engine: &'a Arc<Engine>,
    /// Its list of tables has the transaction's own changes.
    pub(crate) version: Arc<Version>,
    pub(super) own: OwnWrites,
}

/// A state that the work can return to.
pub(super) struct Undo {
    version: Arc<Version>,
    writes: WritesMark,
}

impl<'a> Work<'a> {
    pub(super) fn new(engine: &'a Arc<Engine>, version: Arc<Version>) -> Self {
        Self { engine, version, own: OwnWrites::default() }
    }

    #[inline]
    pub(crate) fn view(&self, table: TableId) -> Result<View<'_>> {
        Ok(self.version.view(table, Lsn::MAX)?.with_own(self.own.buffer(&self.engine.hasher)))
    }

    /// The table as of now. That may outlive the turn, so it must not see the commits that follow.
    pub(super) fn source(&self, table: TableId) -> Source {
        let buffers =
            self.version.buffers.each_ref().map(|buffer| buffer.as_ref().map(Buffer::as_of_now));
        let (base, until) = (self.version.base.clone(), self.own.end());
        let own = self.own.buffer(&self.engine.hasher).cloned().map(Box::new);
        Source { version: Arc::new(Version::new(base, buffers, until)), until, own, table }
    }

    pub(crate) fn push(&mut self, op: Op, table: TableId, key: &[u8], value: &[u8]) -> Result<()> {
        self.own.push(op, table, key, value, &self.engine.hasher)
    }

    /// Makes all of the edits, or none.
    pub(super) fn edit_list(
        &mut self,
        edits: impl IntoIterator<Item = (TableId, ListEdit)>,
    ) -> Result<()> {
        let mut changes = Vec::new();
        self.all_or_none(|work| {
            edits.into_iter().try_for_each(|(table, edit)| {
                let change = changes.push_mut(ListChange { at: work.own.end(), table, edit });
                change.edit.encode(|op, key, value| work.push(op, table, key, value))
            })
        })?;
        self.version = self.version.over(self.version.base.with_list_changes(&changes));
        Ok(())
    }

    pub(super) fn all_or_none<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let before = self.undo_point();
        work(self).inspect_err(|_| self.undo(&before))
    }

    pub(super) fn undo_point(&self) -> Undo {
        Undo { version: self.version.clone(), writes: self.own.mark() }
    }

    /// Cutting records off costs a new buffer for all that stay. So where those are many, the few that
    /// are to go stay too, and further records bring back what they replaced.
    pub(super) fn undo(&mut self, to: &Undo) {
        let reversals = self.reversals(to);
        let reverse =
            |(op, table, key, value): (_, _, Value, Value)| self.push(op, table, &key, &value);
        if reversals.is_none_or(|records| records.into_iter().try_for_each(reverse).is_err()) {
            self.own.truncate(to.writes);
            self.version = to.version.clone();
        } else {
            self.own.note_reversed(to.writes);
        }
    }

    /// The records that reverse those since `to`, if such are to be had for less than a new buffer.
    fn reversals(&self, to: &Undo) -> Option<Vec<(Op, TableId, Value, Value)>> {
        let (mut undone, mut room_bytes) = self.own.buffered_since(to.writes)?;
        let mut reversals = Vec::new();
        while let Some(record @ Record { op, table, pair }) = Record::take(&mut undone) {
            let before = self.view(table).ok()?.as_of(to.writes.end());
            let (op, value) = match record.member() {
                Some(member) if before.contains_pair(pair.key(), member).ok()? => {
                    (Op::AddMember, member.into())
                }
                Some(member) => (Op::RemoveMember, member.into()),
                None if table.holds_sets() || !op.changes_table() => return None,
                None => match before.get(pair.key()).ok()? {
                    Some(value) => (Op::Insert, Value::from(value)),
                    None => (Op::Remove, Value::empty()),
                },
            };
            let bytes = size_of::<Record<'_>>() + pair.bytes.len() + pair.key_len + value.len();
            room_bytes = room_bytes.checked_sub(bytes)?;
            reversals.push((op, table, pair.key().into(), value));
        }
        Some(reversals)
    }
}
