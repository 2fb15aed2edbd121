//! Reading a table in order: its stored entries, with the buffers' changes woven in.

use std::ops::Range;

use super::gaps::GapTracker;
use super::lookup::LookupKey;
use super::{Start, View};
use crate::buffer::{Run, Subjects};
use crate::model::error::{Error, Result};
use crate::model::order::{Position, Span};
use crate::model::record::{Change, Op};
use crate::pager::ValueRef;
use crate::table::{Set, read_value};
use crate::tree::{Entry, Flow, Stop, Stored};
use crate::wal::Lsn;

impl View<'_> {
    /// Lends out the table's sorted records in `span`, from `start` on.
    fn with_runs<T, E: From<Error>>(
        &self,
        span: &Range<Lsn>,
        start: Position<'_>,
        work: impl FnOnce(Vec<Run<'_>>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut sorted = Vec::new();
        for buffer in self.newest_first().rev() {
            let offsets = buffer.offsets(span);
            if !offsets.is_empty() {
                sorted.push((buffer.sorted(offsets.end, &self.base.hasher)?, offsets));
            }
        }
        let runs = sorted
            .iter()
            .flat_map(|(sorted, offsets)| sorted.runs(self.table.id, start, offsets.clone()));
        work(runs.collect())
    }

    /// Lends out all of the table's sorted records, from the oldest run to the newest.
    pub(crate) fn with_all_runs<T>(
        &self,
        work: impl FnOnce(Vec<Run<'_>>) -> Result<T>,
    ) -> Result<T> {
        self.with_runs(&self.span, Position::START, work)
    }

    /// Lends out the changes in `span`, from `start` on.
    pub(super) fn with_subjects(
        &self,
        span: &Range<Lsn>,
        start: Position<'_>,
        work: impl FnOnce(Subjects<'_>) -> Flow,
    ) -> Flow {
        self.with_runs(span, start, |runs| work(Subjects::new(runs)?))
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
        let start = Start { at, member: first };
        let mut histories = Vec::new();
        for buffer in self.newest_first().rev().filter(|buffer| buffer.may_hold(&probe)) {
            match buffer.short_history(&probe, at.rank, &self.span)? {
                Some(items) => histories.push((buffer.log(), items)),
                None => return self.scan_much_changed_set(start, set, visit),
            }
        }
        let runs = histories.iter().map(|(log, items)| Run::new(log, self.order(), items, 0..!0));
        self.weave_set(&mut Subjects::new(runs.collect())?, start, set, |member, is_there| {
            if is_there { visit(member) } else { Ok(()) }
        })
    }

    fn scan_much_changed_set(
        &self,
        start: Start<'_>,
        set: Set<'_>,
        visit: &mut dyn FnMut(&[u8]) -> Flow,
    ) -> Flow {
        let next_key = [start.at.key, &[0]].concat();
        let end = Some(Position { key: &next_key, ..start.at });
        GapTracker::scan(self, (start, end), &mut |_, member| visit(member), |start, tracker| {
            self.with_subjects(&self.span, start.at, |mut changes| {
                self.weave_tracked_set(&mut changes, start, set, tracker)
            })
        })
    }

    /// For a scan that found itself no further than it started, and so would never end.
    #[cold]
    pub(crate) fn out_of_order(&self) -> Error {
        self.base.pages.damaged(self.base.catalogue.tree.top, "a table's entries are out of order")
    }

    /// Visits each key before `end` with its value, or with each of its members. Reads no page
    /// that lies wholly outside.
    pub(crate) fn scan(
        &self,
        start: Start<'_>,
        end: Option<Position<'_>>,
        visit: &mut impl FnMut(&[u8], &[u8]) -> Flow,
    ) -> Flow {
        self.with_subjects(&self.span, start.at, |changes| {
            // The entries before the first change need not be hashed to be compared with it.
            let changed = changes.current().map(Change::position).filter(|at| at.is_before(end));
            if changed != Some(start.at) {
                self.scan_unchanged(start, changed.or(end), visit)?;
            }
            let Some(start) = changed.map(|at| start.max(at.into())) else { return Ok(()) };
            let mut first_changes = Some(changes);
            GapTracker::scan(self, (start, end), visit, |start, tracker| {
                let mut weave = |changes: Subjects<'_>| {
                    Weave { view: self, changes, start, tracker }.until(end)
                };
                match first_changes.take() {
                    Some(changes) => weave(changes),
                    None => self.with_subjects(&self.span, start.at, weave),
                }
            })
        })
    }

    /// Scans a part of the table that no buffer has a change to.
    fn scan_unchanged(
        &self,
        start: Start<'_>,
        end: Option<Position<'_>>,
        visit: &mut impl FnMut(&[u8], &[u8]) -> Flow,
    ) -> Flow {
        let (pages, holds_sets) = (&self.base.pages, self.table.id.holds_sets());
        self.scan_pages(
            Span { start: start.at, end },
            #[inline(always)]
            |entry| {
                let (key, value) = (entry.pair.key(), entry.pair.value());
                if holds_sets {
                    let is_resumed = !start.member.is_empty() && key == start.at.key;
                    let first = if is_resumed { start.member } else { &[] };
                    let set = Set::read(pages, value, entry.is_external)?;
                    set.scan(pages, first, &mut |member| visit(key, member))
                } else if entry.is_external {
                    visit(key, &read_value(pages, entry.into())?)
                } else {
                    visit(key, value)
                }
            },
        )
    }

    #[inline(always)]
    #[expect(clippy::redundant_closure, reason = "a borrowed closure is not inlined")]
    fn scan_pages(&self, wanted: Span<'_>, mut visit: impl FnMut(Entry<'_>) -> Flow) -> Flow {
        let (pages, directory) = (&self.base.pages, &self.table.directory);
        let buckets = directory.count().buckets_from(wanted.start.rank);
        for bucket in buckets.take_while(|bucket| bucket.span().start.is_before(wanted.end)) {
            let trees = directory.trees(pages, bucket)?;
            trees.scan(
                pages,
                self.order(),
                bucket.span(),
                wanted,
                #[inline(always)]
                |entry| visit(entry),
            )?;
        }
        Ok(())
    }

    /// Consumes the changes to the key at `start`. Calls `step` with each member that they leave
    /// `set` with, and with each change that leaves none, and tells it which is which.
    fn weave_set(
        &self,
        changes: &mut Subjects<'_>,
        Start { at, member: first }: Start<'_>,
        mut set: Set<'_>,
        mut step: impl FnMut(&[u8], bool) -> Flow,
    ) -> Flow {
        if changes.enter_set(at, first)? {
            set = Set::EMPTY;
            step(first, false)?;
        }
        // Takes in the changes up to a stored member, and then that member unless one was to it.
        let mut catch_up = |stored: Option<&[u8]>| {
            while let Some(member) = changes.member_of(at)
                && stored.is_none_or(|stored| member <= stored)
            {
                let effect = changes.effect();
                changes.advance()?;
                step(member, effect == Some(Op::AddMember))?;
                if effect.is_some() && stored == Some(member) {
                    return Ok(());
                }
            }
            stored.map_or(Ok(()), |member| step(member, true))
        };
        set.scan(&self.base.pages, first, &mut |member| catch_up(Some(member)))?;
        catch_up(None)
    }

    fn weave_tracked_set(
        &self,
        changes: &mut Subjects<'_>,
        start: Start<'_>,
        set: Set<'_>,
        tracker: &mut GapTracker<'_, impl FnMut(&[u8], &[u8]) -> Flow>,
    ) -> Flow {
        self.weave_set(changes, start, set, |member, is_there| match is_there {
            true => tracker.entry(start.at.key, member),
            false => tracker.no_entry(Start { member, ..start }),
        })
    }
}

/// A scan of the pages and the buffers together.
struct Weave<'a, 'c, 't, V> {
    view: &'a View<'a>,
    changes: Subjects<'c>,
    start: Start<'a>,
    tracker: &'a mut GapTracker<'t, V>,
}

impl<V: FnMut(&[u8], &[u8]) -> Flow> Weave<'_, '_, '_, V> {
    fn until(&mut self, end: Option<Position<'_>>) -> Flow {
        self.view.scan_pages(
            Span { start: self.start.at, end },
            #[inline(always)]
            |entry| self.stored(entry),
        )?;
        self.buffered_before(end)
    }

    #[inline(always)]
    fn stored(&mut self, entry: Entry<'_>) -> Flow {
        let (key, value) = (entry.pair.key(), entry.pair.value());
        let is_plain = !entry.is_external && !self.view.table.id.holds_sets();
        let next_rank = self.changes.current().map(|change| change.rank);
        if is_plain && next_rank.is_none() {
            return self.tracker.entry(key, value);
        }
        let at = self.view.order().position(key);
        if is_plain && Some(at.rank) < next_rank {
            return self.tracker.entry(key, value);
        }
        self.buffered_before(Some(at))?;
        self.key(at, Some(entry))
    }

    fn buffered_before(&mut self, end: Option<Position<'_>>) -> Flow {
        while let Some(change) = self.changes.current().filter(|at| at.position().is_before(end)) {
            if self.view.table.id.holds_sets() {
                self.key(change.position(), None)?;
            } else {
                self.take_value(change)?;
            }
        }
        Ok(())
    }

    /// Passes the current change to a single value, and says whether it hides the stored one.
    #[inline(always)]
    fn take_value(&mut self, change: Change<'_>) -> Result<bool, Stop> {
        let effect = self.changes.effect();
        self.changes.advance()?;
        match effect {
            Some(Op::Insert) => {
                self.tracker.entry(change.record.pair.key(), change.record.pair.value())?
            }
            Some(Op::InsertLong) => {
                let value = ValueRef::parse(change.record.pair.value());
                let value = self.view.base.pages.read_long(value)?;
                self.tracker.entry(change.record.pair.key(), &value)?
            }
            _ => self.tracker.no_entry(change.position().into())?,
        }
        Ok(effect.is_some())
    }

    /// Visits what the key at `at` has, given what is stored for it.
    fn key(&mut self, at: Position<'_>, stored: Option<Entry<'_>>) -> Flow {
        let (pages, stored) = (&self.view.base.pages, stored.map(Stored::from));
        if self.view.table.id.holds_sets() {
            let start = if at == self.start.at { self.start } else { at.into() };
            if stored.is_none() && self.changes.effect().is_none() {
                self.tracker.no_entry(start)?;
            }
            let set = Set::of(pages, stored.as_ref())?;
            return self.view.weave_tracked_set(&mut self.changes, start, set, self.tracker);
        }
        if let Some(change) = self.changes.current().filter(|change| change.position() == at)
            && self.take_value(change)?
        {
            return Ok(());
        }
        stored.map_or(Ok(()), |stored| self.tracker.entry(at.key, &read_value(pages, stored)?))
    }
}
