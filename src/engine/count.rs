//! Counting. Only merges keep counts, so buffered changes are resolved against the pages here,
//! starting from the last count that was made.

use std::collections::HashMap;

use super::{Start, View};
use crate::buffer::Overlay;
use crate::catalogue::Set;
use crate::error::Result;
use crate::order::Position;
use crate::record::Op;
use crate::table_id::TableId;
use crate::tree::{Stop, finished};
use crate::wal::Lsn;

/// A key's count is worth remembering if it took this many changes to work out.
const MANY_CHANGES: usize = 32;
const MOST_REMEMBERED: usize = 256;

/// A table, or one of its keys.
type Counted = (TableId, Option<Box<[u8]>>);

/// Counts, each as of some point in the log. Nobody waits for them.
#[derive(Default)]
pub(super) struct KnownCounts(parking_lot::Mutex<HashMap<Counted, (Lsn, u64)>>);

impl View<'_> {
    /// The keys, or for a table of sets the pairs.
    pub(crate) fn len(&self) -> Result<u64> {
        let (before, mut len) =
            self.recall(None).unwrap_or((self.as_of(self.span.start), self.table.len()));
        self.with_overlay(&(before.span.end..self.span.end), Position::START, |mut overlay| {
            while let Some(change) = overlay.current() {
                len = len.wrapping_add(before.growth(change.position(), &mut overlay)?);
            }
            Ok(())
        })?;
        self.remember(None, len);
        Ok(len)
    }

    pub(crate) fn is_empty(&self) -> Result<bool> {
        let mut is_empty = true;
        finished(self.scan(Start { at: Position::START, member: &[] }, None, &mut |_, _| {
            is_empty = false;
            Err(Stop::Satisfied)
        }))?;
        Ok(is_empty)
    }

    /// The number of members that `key` has.
    pub(crate) fn count(&self, key: &[u8]) -> Result<u64> {
        let sought = self.sought(key);
        let stored = Set::of(self.stored(sought.at)?.as_ref()).count();
        if self.span.is_empty() || !self.may_be_buffered(&sought.probe) {
            return Ok(stored);
        }
        let (before, count) =
            self.recall(Some(key)).unwrap_or((self.as_of(self.span.start), stored));
        self.with_overlay_of(&(before.span.end..self.span.end), sought, |mut overlay| {
            let is_worth_remembering = overlay.most_changes() >= MANY_CHANGES;
            let count = count.wrapping_add(before.growth(sought.at, &mut overlay)?);
            if is_worth_remembering {
                self.remember(Some(key), count);
            }
            Ok(count)
        })
    }

    /// Consumes the overlay's changes at `at`, and returns what they add to this view's count.
    /// A loss wraps around.
    fn growth(&self, at: Position<'_>, overlay: &mut Overlay<'_>) -> Result<u64> {
        let difference =
            |is_there: bool, was_there: bool| u64::from(is_there).wrapping_sub(was_there.into());
        if !self.table.id.holds_sets() {
            let is_there = overlay.current().is_some_and(|change| change.record.op == Op::Insert);
            overlay.advance()?;
            return Ok(difference(is_there, self.contains_key(at.key)?));
        }
        let is_emptied = overlay.take_removal(at)?;
        let mut growth = if is_emptied { self.count(at.key)?.wrapping_neg() } else { 0 };
        while let Some((op, member)) = overlay.member_change(at) {
            let was_there = !is_emptied && self.contains_pair(at.key, member)?;
            growth = growth.wrapping_add(difference(op == Op::AddMember, was_there));
            overlay.advance()?;
        }
        Ok(growth)
    }

    fn as_of(&self, end: Lsn) -> Self {
        Self { span: self.span.start..end, ..self.clone() }
    }

    /// An earlier view, and the count in it.
    fn recall(&self, key: Option<&[u8]>) -> Option<(Self, u64)> {
        let (at, count) =
            *self.base.counts.0.try_lock()?.get(&(self.table.id, key.map(Box::from)))?;
        (at <= self.span.end).then(|| (self.as_of(at), count))
    }

    fn remember(&self, key: Option<&[u8]>, count: u64) {
        // A transaction's view has no end, and its count is nobody else's.
        if let Some(mut counts) =
            self.base.counts.0.try_lock().filter(|_| self.span.end != Lsn::MAX)
        {
            if counts.len() >= MOST_REMEMBERED {
                counts.clear();
            }
            counts.insert(
                (self.table.id, key.map(Box::from)),
                (self.span.end.max(self.span.start), count),
            );
        }
    }
}
