//! Scans: of a part of a table, and of one key's set.

use super::lookup::LookupKey;
use super::{Cursor, Purpose, Start, View};
use crate::buffer::{Run, Subjects};
use crate::model::error::Error;
use crate::model::order::Position;
use crate::table::Set;
use crate::tree::Flow;

impl View<'_> {
    /// Visits each key before `end` with its value, or with each of its members.
    #[inline]
    pub(crate) fn scan(
        &self,
        start: Start<'_>,
        end: Option<Position<'_>>,
        visit: &mut impl FnMut(&[u8], &[u8]) -> Flow,
    ) -> Flow {
        Cursor::new(&self.layers()?, (start, end), Purpose::Scan)?.visit(visit)
    }

    /// Where an entry that a scan has given lies.
    pub(crate) fn place_of<'e>(&'e self, key: &'e [u8], value: &'e [u8]) -> Start<'e> {
        let member = if self.table.id.holds_sets() { value } else { &[] };
        Start { at: self.order().position(key), member }
    }

    /// Visits the members of one key's set, from `first` on.
    #[inline]
    pub(crate) fn scan_members(
        &self,
        key: &[u8],
        first: &[u8],
        visit: &mut impl FnMut(&[u8]) -> Flow,
    ) -> Flow {
        let sought = self.sought(key);
        let stored = self.stored(sought.at)?;
        let set = Set::of(&self.base.pages, stored.as_ref())?;
        if !self.may_be_buffered(&sought.probe) {
            return set.scan(&self.base.pages, first, visit);
        }
        self.scan_changed_set(sought, set, first, visit)
    }

    /// Sorts the buffers only for a key that has many records.
    fn scan_changed_set(
        &self,
        LookupKey { at, probe }: LookupKey<'_>,
        set: Set<'_>,
        first: &[u8],
        visit: &mut dyn FnMut(&[u8]) -> Flow,
    ) -> Flow {
        let (start, mut visit) =
            (Start { at, member: first }, |_: &[u8], member: &[u8]| visit(member));
        let mut histories = Vec::new();
        for buffer in self.newest_first().rev().filter(|buffer| buffer.may_hold(&probe)) {
            let Some(items) = buffer.short_history(&probe, at.rank, &self.span)? else {
                let next_key = [at.key, &[0]].concat();
                return self.scan(start, Some(Position { key: &next_key, ..at }), &mut visit);
            };
            histories.push((buffer.log(), items));
        }
        let runs = histories.iter().map(|(log, items)| Run::new(log, self.order(), items, 0..!0));
        Cursor::of_set(self, start, set, Subjects::new(runs.collect())?)?.visit(&mut visit)
    }

    /// For a scan that found itself no further than it started, and so would never end.
    #[cold]
    pub(crate) fn out_of_order(&self) -> Error {
        self.base.pages.damaged(self.base.catalogue.tree.top, "a table's entries are out of order")
    }
}
