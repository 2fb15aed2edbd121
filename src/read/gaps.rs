//! Sparing scans what leaves no entry: removals, tombstones, and records that a snapshot cannot see.
//!
//! A cursor that has stepped over many of them in a row notes the stretch as a *gap*. A later one
//! that comes into the gap reads there only the records that were logged since, and no pages. So
//! each such change is stepped over about as often as it is sorted.

use super::{Start, View};
use crate::buffer::Gap;
use crate::model::mark::Mark;
use crate::model::order::Position;
use crate::tree::Stop;
use crate::wal::Lsn;

/// After each so many steps without an entry, a cursor looks for a known gap. Most never do.
const STEPS_PER_LOOK: usize = 16;
/// A stretch is noted if it took this many steps, even with the gaps that were known.
const LEAST_STEPS_PER_GAP: usize = 2 * STEPS_PER_LOOK;

impl View<'_> {
    /// A known gap that holds `place`, and the point in the logs up to which it is empty.
    pub(super) fn known_gap(&self, place: Start<'_>) -> Option<(Lsn, Gap)> {
        self.newest_first().find_map(|buffer| {
            let gap = buffer.gap_around(self.table.id, buffer.offsets(&self.span).end, place)?;
            Some((buffer.lsn(gap.offset), gap))
        })
    }
}

/// The part of a cursor's way since its last entry.
#[derive(Default)]
pub(super) struct Stretch {
    step_count: usize,
    /// The place of the first look for a gap.
    start: Option<Mark>,
    /// Where the last gap that the cursor found ends.
    crossed: Option<Mark>,
}

impl Stretch {
    #[inline(always)]
    pub(super) fn has_steps(&self) -> bool {
        self.step_count > 0
    }

    /// Counts a step that gave no entry, and says whether to look for a gap there.
    #[inline(always)]
    pub(super) fn step(&mut self) -> bool {
        self.step_count += 1;
        self.step_count.is_multiple_of(STEPS_PER_LOOK)
    }

    /// Has the stretch start at `place`, unless it starts earlier.
    pub(super) fn start_by(&mut self, place: Mark) {
        self.start.get_or_insert(place);
    }

    /// Takes note that one gap follows another at `place`. Such are worth joining.
    pub(super) fn join(&mut self, place: Mark) {
        self.step_count += STEPS_PER_LOOK;
        self.start_by(place);
    }

    /// The known gap that holds `place`. Entries that are out of order cannot lead back into an earlier one.
    pub(super) fn find_gap(&mut self, view: &View<'_>, place: Start<'_>) -> Option<(Lsn, Gap)> {
        let is_ahead = self.crossed.as_ref().is_none_or(|crossed| crossed.start() <= place);
        let (since, gap) = view.known_gap(place).filter(|_| is_ahead)?;
        self.crossed.clone_from(&gap.end);
        Some((since, gap))
    }

    /// Ends the stretch before `end`, and notes it as a gap of `view` if that is worth while.
    pub(super) fn finish(
        &mut self,
        view: Option<&View<'_>>,
        end: Option<Start<'_>>,
        cursor_end: Option<Position<'_>>,
    ) {
        let step_count = std::mem::take(&mut self.step_count);
        let (Some(start), Some(view)) = (self.start.take(), view) else { return };
        if step_count < LEAST_STEPS_PER_GAP || end.is_some_and(|end| end <= start.start()) {
            return;
        }
        if let [Some(_), ..] = view.buffers {
            // A transaction's gaps end with it. A scan without its writes notes those that last,
            // and may cost as much as this stretch did. Its errors are for whoever reads there.
            let mut entries = 0..step_count;
            let _ = view.clone().with_own(None).scan(start.start(), cursor_end, &mut |_, _| {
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
