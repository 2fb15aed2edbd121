//! The net effect of sorted runs of records, as one stream.

use std::ops::Range;

use super::items::SortItem;
use crate::model::error::Result;
use crate::model::mark::Start;
use crate::model::order::{Order, Position};
use crate::model::record::{Change, Op};
use crate::model::work::count_step;
use crate::wal::LogView;

/// How far ahead records are fetched: sorted order jumps about in the log.
const PREFETCH_DISTANCE: usize = 12;
/// A run passes this many records that do not count, and then stops at one. A reader so learns
/// where it is, and never pays for what lies beyond the end of its read.
const MOST_PASSED: usize = 32;

/// Sorted records of one table.
#[derive(Clone)]
pub(crate) struct Run<'a> {
    log: &'a LogView,
    order: Order<'a>,
    items: &'a [SortItem],
    /// The records that count.
    offsets: Range<u32>,
    front: Option<(Change<'a>, u32)>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        log: &'a LogView,
        order: Order<'a>,
        items: &'a [SortItem],
        offsets: Range<u32>,
    ) -> Self {
        Self { log, order, items, offsets, front: None }
    }

    #[inline(always)]
    fn change(&self, item: SortItem) -> Result<Change<'a>> {
        let record = self.log.record_at(item.offset())?;
        Ok(Change { rank: self.order.rank(record.pair.key()), record })
    }

    pub(super) fn seek(mut self, start: Position<'_>) -> Self {
        let coarse_rank = SortItem::new(start.rank, 0).coarse_rank();
        let first = self.items.partition_point(|&item| match item.coarse_rank() {
            rank if rank != coarse_rank => rank < coarse_rank,
            _ => self.change(item).is_ok_and(|change| change.position() < start),
        });
        self.items = &self.items[first..];
        self
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    /// The place of the record that lies `count` before `end`, or else of the first if that lies before.
    pub(crate) fn step_back(
        &self,
        end: Option<Start<'_>>,
        count: usize,
    ) -> Result<Option<Start<'a>>> {
        let is_before = |&item: &SortItem| {
            end.is_none_or(|end| self.change(item).is_ok_and(|change| change.place() < end))
        };
        let before = &self.items[..self.items.partition_point(is_before)];
        let item = before.get(before.len().saturating_sub(count));
        item.map(|&item| self.change(item).map(Change::place)).transpose()
    }

    /// Passes over the front key's members below `member`.
    fn seek_member(&mut self, key: Position<'_>, member: &[u8]) -> Result<()> {
        let is_below =
            |change: Change<'_>| change.position() == key && change.record.member() < Some(member);
        if self.front.is_some_and(|(change, _)| is_below(change)) {
            let first = self.items.partition_point(|&item| self.change(item).is_ok_and(is_below));
            self.items = &self.items[first..];
            self.advance()?;
        }
        Ok(())
    }

    /// Moves on among the front subject's records: to the last before the end of `offsets`, or
    /// from beyond that end to the last of all. The cost is the logarithm of the distance.
    fn skip_superseded(&mut self) -> Result<()> {
        let Some((front, offset)) = self.front else { return Ok(()) };
        let (coarse_rank, end) = (SortItem::new(front.rank, 0).coarse_rank(), self.offsets.end);
        let is_alike = |item: &SortItem| {
            item.coarse_rank() == coarse_rank
                && (item.offset() < end) == (offset < end)
                && (self.log.record_at(item.offset()))
                    .is_ok_and(|record| record.subject() == front.record.subject())
        };
        let mut reach = 1;
        while self.items.get(reach - 1).is_some_and(is_alike) {
            reach *= 2;
        }
        if reach > 1 {
            let in_doubt = &self.items[reach / 2..(reach - 1).min(self.items.len())];
            let last = reach / 2 + in_doubt.partition_point(is_alike) - 1;
            let item = self.items[last];
            // These would have been fetched, had the run come here step by step.
            let ahead = self.items.iter().take(last + 2 + PREFETCH_DISTANCE);
            (ahead.skip((last + 1).max(PREFETCH_DISTANCE + 1)))
                .for_each(|ahead| self.log.prefetch(ahead.offset()));
            self.front = Some((self.change(item)?, item.offset()));
            self.items = &self.items[last + 1..];
        }
        Ok(())
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<()> {
        self.front = None;
        let mut passed = 0;
        while let Some(&item) = self.items.split_off_first() {
            count_step();
            if let Some(ahead) = self.items.get(PREFETCH_DISTANCE) {
                self.log.prefetch(ahead.offset());
            }
            if self.offsets.contains(&item.offset()) || passed == MOST_PASSED {
                self.front = Some((self.change(item)?, item.offset()));
                break;
            }
            passed += 1;
        }
        Ok(())
    }
}

/// Says which of two records is the later: by run, then by offset.
type Age = (usize, u32);

/// Yields the last change to each key. For a multimap's key it yields the removal of the whole
/// set, if any, and then the last change to each member since that removal, in order.
#[derive(Clone)]
pub(crate) struct Overlay<'a>(Subjects<'a>);

impl<'a> Overlay<'a> {
    /// Takes runs from the oldest to the newest.
    pub(crate) fn new(runs: Vec<Run<'a>>) -> Result<Self> {
        let mut overlay = Self(Subjects::new(runs)?);
        if overlay.0.is_void {
            overlay.advance()?;
        }
        Ok(overlay)
    }

    /// No fewer than the changes to come.
    pub(crate) fn most_changes(&self) -> usize {
        self.0.runs.iter().map(|run| run.items.len() + 2).sum()
    }

    #[inline]
    pub(crate) fn current(&self) -> Option<Change<'a>> {
        self.0.current
    }

    #[inline]
    pub(crate) fn advance(&mut self) -> Result<()> {
        loop {
            self.0.step()?;
            if !self.0.is_void {
                return Ok(());
            }
        }
    }
}

/// Yields what an [`Overlay`] does, and among that some *void* changes, which have no effect: they
/// lie outside the offsets that count, or a later removal of their set has undone them. In return
/// no step takes long.
#[derive(Clone, Default)]
pub(crate) struct Subjects<'a> {
    /// Oldest first.
    runs: Vec<Run<'a>>,
    /// The run whose front comes next.
    first_run: Option<usize>,
    current: Option<Change<'a>>,
    /// Whether there is a current change, and it is void.
    is_void: bool,
    last_removal: Option<(Position<'a>, Age)>,
}

impl<'a> Subjects<'a> {
    /// Takes runs from the oldest to the newest.
    pub(crate) fn new(mut runs: Vec<Run<'a>>) -> Result<Self> {
        runs.iter_mut().try_for_each(Run::advance)?;
        let mut subjects =
            Self { runs, first_run: None, current: None, is_void: false, last_removal: None };
        subjects.first_run = subjects.find_first_run();
        subjects.advance()?;
        Ok(subjects)
    }

    #[inline]
    pub(crate) fn current(&self) -> Option<Change<'a>> {
        self.current
    }

    /// Whether there is a current change, and it has no effect.
    #[inline(always)]
    pub(crate) fn is_void(&self) -> bool {
        self.is_void
    }

    /// The member of `key` that the current change is to, if it is to one.
    #[inline]
    pub(crate) fn member_of(&self, key: Position<'_>) -> Option<&'a [u8]> {
        self.current.filter(|change| change.position() == key)?.record.member()
    }

    /// Passes what comes before the member `first` of `key`, given that no earlier key's change
    /// is left. Says whether the whole set was removed.
    pub(crate) fn enter_set(&mut self, key: Position<'_>, first: &[u8]) -> Result<bool> {
        let mut is_removed = false;
        if self.current.is_some_and(|at| at.record.op == Op::Remove && at.position() == key) {
            is_removed = !self.is_void;
            self.advance()?;
        }
        if !first.is_empty() && self.member_of(key).is_some_and(|member| member < first) {
            self.runs.iter_mut().try_for_each(|run| run.seek_member(key, first))?;
            self.first_run = self.find_first_run();
            self.advance()?;
        }
        Ok(is_removed)
    }

    #[inline]
    pub(crate) fn advance(&mut self) -> Result<()> {
        self.step()
    }

    /// A checkpoint's overlay has a copy of its own, which spares it a call for each change.
    #[inline(always)]
    fn step(&mut self) -> Result<()> {
        let Some((mut change, mut age)) = self.upcoming() else {
            (self.current, self.is_void) = (None, false);
            return Ok(());
        };
        self.is_void = !self.take_front(age)?;
        while let Some((next, (run, _))) = self.upcoming()
            && next.rank == change.rank
            && next.record.subject() == change.record.subject()
        {
            if let Some(later) = self.take_later(run)? {
                ((change, age), self.is_void) = (later, false);
            }
        }
        self.current = Some(change);
        if change.record.op.is_for_member() {
            self.is_void |= (self.last_removal)
                .is_some_and(|(key, removal)| age < removal && key == change.position());
        } else if change.record.op == Op::Remove && !self.is_void {
            self.last_removal = Some((change.position(), age));
        }
        Ok(())
    }

    /// Passes the upcoming record, which has this age, and says whether it counts.
    #[inline(always)]
    fn take_front(&mut self, (run, offset): Age) -> Result<bool> {
        let run = &mut self.runs[run];
        let counts = run.offsets.contains(&offset);
        run.advance()?;
        self.first_run = self.find_first_run();
        Ok(counts)
    }

    /// Passes more records of a subject, which `run` has next. Returns the last if it counts.
    #[inline(never)]
    fn take_later(&mut self, run: usize) -> Result<Option<(Change<'a>, Age)>> {
        self.runs[run].skip_superseded()?;
        let Some((change, age)) = self.upcoming() else { return Ok(None) };
        Ok(self.take_front(age)?.then_some((change, age)))
    }

    #[inline(always)]
    fn upcoming(&self) -> Option<(Change<'a>, Age)> {
        let run = self.first_run?;
        self.runs[run].front.map(|(change, offset)| (change, (run, offset)))
    }

    #[inline(always)]
    fn find_first_run(&self) -> Option<usize> {
        if self.runs.len() == 1 {
            return Some(0);
        }
        let fronts = self.runs.iter().enumerate().filter_map(|(n, run)| Some((n, run.front?.0)));
        fronts.min_by_key(|(_, change)| (change.position(), change.record.member())).map(|(n, _)| n)
    }
}
