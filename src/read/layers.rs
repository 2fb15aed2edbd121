//! A table's sorted records in each buffer, for cursors to start anywhere in.

use std::sync::Arc;

use super::{Start, View};
use crate::buffer::{Buffer, Run, Sorted, Subjects};
use crate::model::error::Result;
use crate::model::mark::Mark;
use crate::model::order::{Order, OwnedPosition, Position, Span};
use crate::table::Set;
use crate::wal::Lsn;

/// One table at one moment, with the buffers over its pages in sorted order.
pub(crate) struct Layers<'a> {
    pub(crate) view: &'a View<'a>,
    /// The buffers that have records which count, oldest first.
    sorted: [Option<(&'a Buffer, Arc<Sorted>)>; 3],
}

impl View<'_> {
    /// Sorts what no reader has sorted yet.
    pub(crate) fn layers(&self) -> Result<Layers<'_>> {
        let mut sorted = [None, None, None];
        for (buffer, sorted) in self.newest_first().rev().zip(&mut sorted) {
            let offsets = buffer.offsets(&self.span);
            if !offsets.is_empty() {
                *sorted = Some((buffer, buffer.sorted(offsets.end, &self.base.hasher)?));
            }
        }
        Ok(Layers { view: self, sorted })
    }
}

impl Layers<'_> {
    /// The records from `since` on, in runs that start at `start`, from the oldest to the newest.
    fn runs(&self, since: Lsn, start: Position<'_>) -> Vec<Run<'_>> {
        let (view, mut runs) = (self.view, Vec::new());
        for (buffer, sorted) in self.sorted.iter().flatten() {
            let offsets = buffer.offsets(&(since.max(view.span.start)..view.span.end));
            if !offsets.is_empty() {
                runs.extend(sorted.runs(view.table.id, start, offsets));
            }
        }
        runs
    }

    /// The changes from `since` on, starting with those to the key at `start`.
    pub(super) fn changes(&self, since: Lsn, start: Position<'_>) -> Result<Subjects<'_>> {
        Subjects::new(self.runs(since, start))
    }

    /// No fewer than the changes that lie over the pages.
    pub(crate) fn most_changes(&self) -> usize {
        self.runs(Lsn::default(), Position::START).iter().map(Run::len).sum()
    }

    /// A place before `end`, from which on no layer has more than `count` entries or changes up to
    /// `end`. A reader goes backward by scanning from there. It is `None` if no place lies before `end`.
    pub(crate) fn step_back(&self, end: Option<Start<'_>>, count: usize) -> Result<Option<Mark>> {
        if end == Some(Position::START.into()) {
            return Ok(None);
        }
        let gap =
            end.and_then(|end| self.view.known_gap(end).filter(|(_, gap)| gap.start.start() < end));
        let (since, mut place) = match gap {
            Some((since, gap)) => (since, gap.start),
            None => (Lsn::default(), self.step_back_in_pages(end, count)?),
        };
        for run in self.runs(since, Position::START) {
            if let Some(changed) =
                run.step_back(end, count)?.filter(|&changed| changed > place.start())
            {
                place = changed.into();
            }
        }
        match end.is_none_or(|end| place.start() < end) {
            true => Ok(Some(place)),
            false => Err(self.view.out_of_order()),
        }
    }

    fn step_back_in_pages(&self, end: Option<Start<'_>>, count: usize) -> Result<Mark> {
        let View { base, table, .. } = self.view;
        if let Some(Start { at, member }) = end.filter(|end| !end.member.is_empty()) {
            return self.step_back_in_set(at, Some(member), count);
        }
        let end = end.map(|end| end.at);
        let bucket =
            table.directory.count().bucket_of(Span { start: Position::START, end }.last_rank());
        // A key may have any number of members, so a table of sets goes back one key at a time.
        let key_count = if table.id.holds_sets() { 1 } else { count };
        let mut last = None::<OwnedPosition>;
        for tree in table.directory.trees(&base.pages, bucket)?.both() {
            let found = tree.step_back(&base.pages, self.view.order(), end, key_count)?;
            last = found.into_iter().chain(last).max_by(|a, b| a.borrowed().cmp(&b.borrowed()));
        }
        match last {
            Some(at) if table.id.holds_sets() => self.step_back_in_set(at.borrowed(), None, count),
            Some(at) => Ok(Mark::new(at.borrowed(), &[])),
            None => Ok(Mark::first_of(bucket.ranks().0)),
        }
    }

    fn step_back_in_set(&self, at: Position<'_>, end: Option<&[u8]>, count: usize) -> Result<Mark> {
        let (pages, end) = (&self.view.base.pages, end.map(|end| Order::Bytes.position(end)));
        let first = match Set::of(pages, self.view.stored(at)?.as_ref())? {
            Set::Large(set) => set.tree.step_back(pages, Order::Bytes, end, count)?,
            Set::Small(_) => None,
        };
        Ok(Mark::new(at, &first.unwrap_or_default().key))
    }
}
