//! Sparing scans the changes that leave no entry: removals, and records that a snapshot cannot see.
//!
//! A scan that has stepped over many of them in a row notes the stretch as a *gap*. A later scan
//! that comes into the gap reads there only the records that were logged since, and no pages. So
//! each such change is stepped over about as often as it is sorted.

use super::{Start, View};
use crate::buffer::{Buffer, Gap};
use crate::model::mark::Mark;
use crate::model::order::Position;
use crate::model::record::Op;
use crate::pager::ValueRef;
use crate::tree::{Flow, Stop};

/// After each so many steps without an entry, a scan looks for a known gap. Most scans never do.
const STEPS_PER_LOOK: usize = 16;
/// A stretch is noted if it took this many steps, even with the gaps that were known.
const LEAST_STEPS_PER_GAP: usize = 2 * STEPS_PER_LOOK;

/// Passes a scan's entries on to `visit`, and keeps track of the stretch since the last one.
pub(super) struct GapTracker<'a, V> {
    stretch: Stretch<'a>,
    visit: &'a mut V,
}

/// The part of a scan since its last entry.
struct Stretch<'a> {
    view: &'a View<'a>,
    /// Where the scan ends.
    end: Option<Position<'a>>,
    step_count: usize,
    /// The place of the first look for a gap.
    start: Option<Mark>,
    /// The rest of a known gap that the scan has stopped in, with the buffer that knows it.
    entered: Option<(&'a Buffer, Gap)>,
    is_in_gap: bool,
}

impl<'a, V: FnMut(&[u8], &[u8]) -> Flow> GapTracker<'a, V> {
    /// Visits the entries from `start` to `end`. Outside the known gaps they come from `weave`,
    /// which scans from where it is told and reports each step to the tracker.
    pub(super) fn scan(
        view: &'a View<'a>,
        (start, end): (Start<'_>, Option<Position<'a>>),
        visit: &'a mut V,
        mut weave: impl FnMut(Start<'_>, &mut Self) -> Flow,
    ) -> Flow {
        let stretch =
            Stretch { view, end, step_count: 0, start: None, entered: None, is_in_gap: false };
        let mut tracker = Self { stretch, visit };
        let mut flow = weave(start, &mut tracker);
        while let Some((buffer, gap)) = tracker.stretch.entered.take() {
            tracker.cross(buffer, &gap)?;
            flow = match gap.end.as_ref().map(Mark::start).filter(|rest| rest.at.is_before(end)) {
                Some(rest) if tracker.stretch.enter_gap(rest) => {
                    // Gaps that touch are worth joining.
                    tracker.stretch.step_count += STEPS_PER_LOOK;
                    Ok(())
                }
                Some(rest) => weave(rest, &mut tracker),
                None => Ok(()),
            };
        }
        flow.map(|()| tracker.stretch.finish(end.map(Start::from)))
    }

    /// Visits what has been put into `gap` since it was found empty.
    #[inline(never)]
    fn cross(&mut self, buffer: &Buffer, gap: &Gap) -> Flow {
        let (Stretch { view, end, .. }, start) = (&self.stretch, gap.start.start());
        let (view, end) = (*view, *end);
        let since = buffer.lsn(gap.offset).max(view.span.start)..view.span.end;
        self.stretch.is_in_gap = true;
        view.with_subjects(&since, start.at, |mut changes| {
            if !start.member.is_empty() {
                changes.enter_set(start.at, start.member)?;
            }
            while let Some(change) = changes.current() {
                let member = change.record.member().unwrap_or_default();
                let place = Start { at: change.position(), member };
                match changes.effect() {
                    _ if !gap.ends_after(place) || !place.at.is_before(end) => break,
                    Some(Op::Insert | Op::AddMember) => {
                        self.entry(place.at.key, change.record.pair.value())?
                    }
                    Some(Op::InsertLong) => {
                        let value = ValueRef::parse(change.record.pair.value());
                        self.entry(place.at.key, &view.base.pages.read_long(value)?)?
                    }
                    _ => self.no_entry(place)?,
                }
                changes.advance()?;
            }
            self.stretch.is_in_gap = false;
            Ok(())
        })
    }

    #[inline(always)]
    pub(super) fn entry(&mut self, key: &[u8], value: &[u8]) -> Flow {
        if self.stretch.step_count > 0 {
            self.stretch.finish_at_entry(key, value);
        }
        (self.visit)(key, value)
    }

    /// Reports a change that gives no entry. All entries before `place` must have been reported.
    /// Stops the scan if it has come into a known gap.
    #[inline]
    pub(super) fn no_entry(&mut self, place: Start<'_>) -> Flow {
        let stretch = &mut self.stretch;
        stretch.step_count += 1;
        if stretch.step_count.is_multiple_of(STEPS_PER_LOOK) {
            stretch.start.get_or_insert_with(|| place.into());
            if !stretch.is_in_gap && stretch.enter_gap(place) {
                return Err(Stop::Satisfied);
            }
        }
        Ok(())
    }
}

impl Stretch<'_> {
    /// Says whether a known gap holds `place`.
    fn enter_gap(&mut self, place: Start<'_>) -> bool {
        let view = self.view;
        self.entered = view.newest_first().find_map(|buffer| {
            let gap = buffer.gap_around(view.table.id, buffer.offsets(&view.span).end, place)?;
            self.start.get_or_insert_with(|| place.into());
            Some((buffer, Gap { start: place.into(), ..gap }))
        });
        self.entered.is_some()
    }

    #[inline(never)]
    fn finish_at_entry(&mut self, key: &[u8], value: &[u8]) {
        match self.start {
            Some(_) => self.finish(Some(self.view.place_of(key, value))),
            None => self.step_count = 0,
        }
    }

    /// Ends the stretch before `end`, and notes it as a gap if that is worth while.
    fn finish(&mut self, end: Option<Start<'_>>) {
        let (view, step_count) = (self.view, std::mem::take(&mut self.step_count));
        let Some(start) = self.start.take() else { return };
        if step_count < LEAST_STEPS_PER_GAP || end.is_some_and(|end| end <= start.start()) {
            return;
        }
        if let [Some(_), ..] = view.buffers {
            // A transaction's gaps end with it. A scan without its writes notes those that last,
            // and may cost as much as this stretch did. Its errors are for whoever reads there.
            let mut entries = 0..step_count;
            let _ = view.clone().with_own(None).scan(start.start(), self.end, &mut |_, _| {
                entries.next().map(drop).ok_or(Stop::Satisfied)
            });
        }
        let mut offsets = view.newest_first().map(|buffer| (buffer, buffer.offsets(&view.span)));
        if let Some((buffer, offsets)) = offsets.find(|(_, offsets)| !offsets.is_empty()) {
            let gap = Gap { start, end: end.map(Mark::from), offset: offsets.end };
            buffer.note_gap(view.table.id, gap);
        }
    }
}
