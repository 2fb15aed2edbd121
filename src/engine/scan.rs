//! Reading a table in order: its stored entries, with the buffers' changes woven in.

use std::ops::Range;

use super::View;
use super::lookup::Sought;
use crate::buffer::{Overlay, Run};
use crate::catalogue::{Set, read_value};
use crate::error::{Error, Result};
use crate::order::{Position, Span};
use crate::record::{Change, Op};
use crate::tree::{Entry, Flow, Stored, finished};
use crate::wal::Lsn;

/// Where a scan starts, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Start<'a> {
    pub(crate) at: Position<'a>,
    /// Within the set of the key at `at`.
    pub(crate) member: &'a [u8],
}

impl View<'_> {
    /// Lends out the net changes in `span`, from `start` on.
    pub(super) fn with_overlay<T, E: From<Error>>(
        &self,
        span: &Range<Lsn>,
        start: Position<'_>,
        work: impl FnOnce(Overlay<'_>) -> Result<T, E>,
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
        work(Overlay::new(runs.collect())?)
    }

    /// Lends out net changes that start with those to one key. Sorts the buffers only for a
    /// key that has many.
    pub(super) fn with_overlay_of<T, E: From<Error>>(
        &self,
        Sought { at, probe }: Sought<'_>,
        work: impl FnOnce(Overlay<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut histories = Vec::new();
        for buffer in self.newest_first().rev().filter(|buffer| buffer.may_hold(&probe)) {
            match buffer.short_history(&probe, at.rank, &self.span)? {
                Some(items) => histories.push((buffer.log(), items)),
                None => return self.with_overlay(&self.span, at, work),
            }
        }
        work(Overlay::new(
            histories.iter().map(|(log, items)| Run::new(log, items, 0..u32::MAX)).collect(),
        )?)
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
        let set = Set::of(stored.as_ref());
        if !self.may_be_buffered(&sought.probe) {
            return set.scan(&self.base.pages, first, visit);
        }
        self.with_overlay_of(sought, |mut overlay| {
            self.weave_set(&mut overlay, sought.at, set, first, visit)
        })
    }

    #[inline]
    pub(crate) fn for_each_member(&self, key: &[u8], mut visit: impl FnMut(&[u8])) -> Result<()> {
        finished(self.scan_members(key, &[], &mut |member| {
            visit(member);
            Ok(())
        }))
    }

    /// For a scan that found itself no further than it started, and so would never end.
    #[cold]
    pub(crate) fn out_of_order(&self) -> Error {
        self.base.pages.damaged(self.base.catalogue.tree.root, "a table's entries are out of order")
    }

    /// Visits each key before `end` with its value, or with each of its members. Reads no page
    /// that lies wholly outside.
    pub(crate) fn scan(
        &self,
        start: Start<'_>,
        end: Option<Position<'_>>,
        visit: &mut impl FnMut(&[u8], &[u8]) -> Flow,
    ) -> Flow {
        let (pages, order, directory) = (&self.base.pages, self.order(), &self.table.directory);
        self.with_overlay(&self.span, start.at, |overlay| {
            let mut scan = Scan { view: self, overlay, start, visit };
            let buckets = directory.count().buckets_from(start.at.rank);
            for bucket in buckets.take_while(|bucket| bucket.span().start.is_before(end)) {
                let (tree, wanted) =
                    (directory.tree(pages, bucket)?, Span { start: start.at, end });
                tree.scan(pages, order, bucket.span(), wanted, &mut |entry| scan.stored(entry))?;
            }
            scan.buffered_before(end)
        })
    }

    /// Visits the members of `set` as the overlay's changes at `at` leave them, and consumes those.
    fn weave_set(
        &self,
        overlay: &mut Overlay<'_>,
        at: Position<'_>,
        mut set: Set<'_>,
        first: &[u8],
        visit: &mut impl FnMut(&[u8]) -> Flow,
    ) -> Flow {
        if overlay.take_removal(at)? {
            set = Set::EMPTY;
        }
        overlay.seek_member(at, first)?;
        // Takes in the changes up to a stored member, and says whether one of them was to it.
        let mut catch_up = |stored: Option<&[u8]>, visit: &mut dyn FnMut(&[u8]) -> Flow| {
            while let Some((op, member)) = overlay.member_change(at)
                && stored.is_none_or(|stored| member <= stored)
            {
                overlay.advance()?;
                if op == Op::AddMember {
                    visit(member)?;
                }
                if stored == Some(member) {
                    return Ok(());
                }
            }
            stored.map_or(Ok(()), visit)
        };
        set.scan(&self.base.pages, first, &mut |member| catch_up(Some(member), visit))?;
        catch_up(None, visit)
    }
}

struct Scan<'a, 'o, V> {
    view: &'a View<'a>,
    overlay: Overlay<'o>,
    start: Start<'a>,
    visit: &'a mut V,
}

impl<V: FnMut(&[u8], &[u8]) -> Flow> Scan<'_, '_, V> {
    #[inline(always)]
    fn stored(&mut self, entry: Entry<'_>) -> Flow {
        if self.overlay.current().is_none()
            && !entry.is_external
            && !self.view.table.id.holds_sets()
        {
            return (self.visit)(entry.pair.key(), entry.pair.value());
        }
        let at = self.view.order().position(entry.pair.key());
        self.buffered_before(Some(at))?;
        self.key(at, Some(entry))
    }

    fn buffered_before(&mut self, end: Option<Position<'_>>) -> Flow {
        while let Some(at) =
            self.overlay.current().map(Change::position).filter(|at| at.is_before(end))
        {
            self.key(at, None)?;
        }
        Ok(())
    }

    /// Visits what the key at `at` has, given what is stored for it.
    fn key(&mut self, at: Position<'_>, stored: Option<Entry<'_>>) -> Flow {
        let stored = stored.map(Stored::from);
        if self.view.table.id.holds_sets() {
            let first = if at == self.start.at { self.start.member } else { &[] };
            let visit = &mut |member: &[u8]| (self.visit)(at.key, member);
            return self.view.weave_set(
                &mut self.overlay,
                at,
                Set::of(stored.as_ref()),
                first,
                visit,
            );
        }
        match (self.overlay.current().filter(|change| change.position() == at), stored) {
            (Some(Change { record, .. }), _) => {
                self.overlay.advance()?;
                if record.op == Op::Insert {
                    (self.visit)(at.key, record.pair.value())
                } else {
                    Ok(())
                }
            }
            (None, Some(stored)) => {
                (self.visit)(at.key, &read_value(&self.view.base.pages, stored)?)
            }
            (None, None) => Ok(()),
        }
    }
}
