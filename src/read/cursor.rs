//! The one cursor over a table: its pages and overflows, under its buffers and a transaction's writes.
//!
//! The newest layer wins. The cursor can start at any key, or at any member of a key's set. Scans have
//! it [visit](Cursor::visit) whole stretches of a leaf, and copies take one entry at a time.

use std::cmp::Ordering;

use super::gaps::Stretch;
use super::{Layers, Start, View};
use crate::buffer::{Gap as KnownGap, Subjects};
use crate::model::error::Result;
use crate::model::mark::Mark;
use crate::model::order::Position;
use crate::model::record::{Change, Op, Record};
use crate::pager::Check;
use crate::table::{Set, SetCursor, TableCursor, makes_sense, read_value};
use crate::tree::{Entry, Flow, Gap};
use crate::wal::Lsn;

/// What a cursor is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    /// It trusts the pages that were checked before, and fails at damage.
    Scan,
    /// It checks all that it reads, and gives each member of a set by itself.
    Copy(OnDamage<'a>),
}

/// The function that lets a copy go on past a block that it cannot read. Without one the copy fails.
pub(crate) type OnDamage<'a> = Option<&'a dyn Fn(Gap) -> Result<()>>;

/// What a cursor has come to.
pub(crate) enum Current<'a> {
    /// An entry of the pages that nothing lies over.
    Stored(Position<'a>, Entry<'a>),
    /// A member of a stored set.
    Member(Start<'a>),
    /// A record that sets a value or adds a member.
    Logged(Change<'a>),
}

/// The layer that has the [`Current`] entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layer {
    Pages,
    Set,
    Logs,
}

pub(crate) struct Cursor<'a> {
    view: &'a View<'a>,
    /// Absent for a cursor over one set, which was given its changes and cannot seek.
    layers: Option<&'a Layers<'a>>,
    purpose: Purpose<'a>,
    end: Option<Position<'a>>,
    stored: TableCursor<'a>,
    /// A set that has been taken out of `stored`, and comes before all that is left there.
    set: SetCursor<'a>,
    is_in_set: bool,
    changes: Subjects<'a>,
    /// Absent at the end.
    first: Option<Layer>,
    stretch: Stretch,
    /// The known gap that the cursor is crossing. Only `changes` has anything there.
    gap: Option<KnownGap>,
}

impl<'a> Cursor<'a> {
    /// Goes through the entries from `start` on, before `end`. It reads no page that lies wholly outside.
    #[inline]
    pub(crate) fn new(
        layers: &'a Layers<'a>,
        (start, end): (Start<'_>, Option<Position<'a>>),
        purpose: Purpose<'a>,
    ) -> Result<Self> {
        let mut cursor = Self::at_end(layers.view, Some(layers), end, purpose);
        cursor.seek(start)?;
        cursor.settle().map(|()| cursor)
    }

    /// Goes through `set` under `changes`, which are all to its key, from `start` on.
    #[inline]
    pub(super) fn of_set(
        view: &'a View<'a>,
        start: Start<'_>,
        set: Set<'_>,
        changes: Subjects<'a>,
    ) -> Result<Self> {
        let mut cursor = Self { changes, ..Self::at_end(view, None, None, Purpose::Scan) };
        if !cursor.changes.enter_set(start.at, start.member)? {
            set.count(&view.base.pages)?;
            cursor.set.enter(start.at, set, start.member);
            cursor.is_in_set = true;
        }
        cursor.settle().map(|()| cursor)
    }

    #[inline(always)]
    fn at_end(
        view: &'a View<'a>,
        layers: Option<&'a Layers<'a>>,
        end: Option<Position<'a>>,
        purpose: Purpose<'a>,
    ) -> Self {
        let check = if let Purpose::Scan = purpose { Check::Once } else { Check::Always };
        let pages = &view.base.pages;
        Self {
            view,
            layers,
            purpose,
            end,
            stored: TableCursor::new((pages, &view.table.directory), view.order(), check, end),
            set: SetCursor::new(pages, check),
            is_in_set: false,
            changes: Subjects::default(),
            first: None,
            stretch: Stretch::default(),
            gap: None,
        }
    }

    #[inline(always)]
    pub(crate) fn current(&self) -> Option<Current<'_>> {
        Some(match self.first? {
            Layer::Pages => self.stored.front().map(|(at, entry)| Current::Stored(at, entry))?,
            Layer::Set => Current::Member(Start { at: self.set.key(), member: self.set.front()? }),
            Layer::Logs => Current::Logged(self.changes.current()?),
        })
    }

    #[inline]
    pub(crate) fn advance(&mut self) -> Result<()> {
        match self.first {
            Some(Layer::Pages) => self.stored.pass(),
            Some(Layer::Set) => self.set.pass(),
            Some(Layer::Logs) => self.changes.advance()?,
            None => return Ok(()),
        }
        self.settle()
    }

    /// Visits each key that is left with its value, or with each of its members.
    #[inline]
    pub(crate) fn visit(&mut self, visit: &mut impl FnMut(&[u8], &[u8]) -> Flow) -> Flow {
        let (pages, holds_sets) = (&self.view.base.pages, self.view.table.id.holds_sets());
        while let Some(first) = self.first {
            match (first, self.changes.current()) {
                (Layer::Pages, next) => self.stored.visit_below(
                    next.map(|change| change.rank),
                    #[inline(always)]
                    |entry| {
                        let (key, value) = (entry.pair.key(), entry.pair.value());
                        if holds_sets {
                            let set = Set::read(pages, value, entry.is_external)?;
                            set.scan(pages, &[], &mut |member| visit(key, member))
                        } else if entry.is_external {
                            visit(key, &read_value(pages, entry.into())?)
                        } else {
                            visit(key, value)
                        }
                    },
                )?,
                (Layer::Set, _) => {
                    self.set.visit_before(self.changes.member_of(self.set.key()), visit)?
                }
                (Layer::Logs, change) => {
                    let Record { op, pair, .. } = change.expect("a change is in front").record;
                    let entry = Entry { pair, is_external: op == Op::InsertLong };
                    visit(pair.key(), &read_value(pages, entry.into())?)?;
                    self.changes.advance()?;
                }
            }
            if !self.settle_by_rank() {
                self.settle()?;
            }
        }
        Ok(())
    }

    /// Does what [`Self::settle`] would, if the ranks of two plain entries decide that.
    #[inline(always)]
    fn settle_by_rank(&mut self) -> bool {
        let (Some(stored), Some(change)) = (self.stored.plain_rank(), self.changes.current())
        else {
            return false;
        };
        // A change before a stored entry also lies before the cursor's end.
        let is_decided =
            stored != change.rank && change.record.op == Op::Insert && !self.changes.is_void();
        self.first = Some(if stored < change.rank { Layer::Pages } else { Layer::Logs });
        is_decided
    }

    /// Passes all that gives no entry, and finds the layer that has the next.
    #[inline(never)]
    fn settle(&mut self) -> Result<()> {
        self.first = loop {
            while let Err(gap) = self.load() {
                self.meet(*gap)?;
            }
            let change = self.changes.current().filter(|&change| self.wants(change));
            let order = match (change, self.stored_subject()) {
                (Some(change), Some(stored)) => {
                    (change.position(), change.record.member()).cmp(&stored)
                }
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => match self.leave_gap()? {
                    true => continue,
                    false => break None,
                },
            };
            let first = match change.filter(|_| order.is_le()) {
                Some(change) => self.take_change(change, order.is_eq())?,
                None if self.is_in_set => Some(Layer::Set),
                None => self.take_stored(change)?,
            };
            if first.is_some() {
                break first;
            }
        };
        if self.stretch.has_steps() {
            self.end_stretch();
        }
        Ok(())
    }

    #[inline(always)]
    fn load(&mut self) -> Result<(), Box<Gap>> {
        if self.is_in_set {
            self.set.load()?;
            self.is_in_set = self.set.front().is_some();
        }
        if self.is_in_set { Ok(()) } else { self.stored.load() }
    }

    #[cold]
    fn meet(&self, gap: Gap) -> Result<()> {
        match self.purpose {
            Purpose::Copy(Some(on_damage)) => on_damage(gap),
            _ => Err(gap.cause),
        }
    }

    #[inline(always)]
    fn wants(&self, change: Change<'_>) -> bool {
        change.position().is_before(self.end)
            && self.gap.as_ref().is_none_or(|gap| gap.ends_after(change.place()))
    }

    /// What the pages have next: a key as a whole, or a member of its set.
    #[inline(always)]
    fn stored_subject(&self) -> Option<(Position<'_>, Option<&[u8]>)> {
        match self.is_in_set {
            true => Some((self.set.key(), self.set.front())),
            false => self.stored.front().map(|(at, _)| (at, None)),
        }
    }

    /// Lets `change`, which comes next, hide what the pages have for its subject. Passes it unless it
    /// gives an entry.
    #[inline(always)]
    fn take_change(&mut self, change: Change<'a>, is_stored: bool) -> Result<Option<Layer>> {
        if !self.changes.is_void() {
            match (is_stored, self.is_in_set) {
                (true, true) => self.set.pass(),
                (true, false) => self.stored.pass(),
                (false, _) => {}
            }
            if !matches!(change.record.op, Op::Remove | Op::RemoveMember) {
                return Ok(Some(Layer::Logs));
            }
        }
        self.changes.advance()?;
        if self.stretch.step() {
            self.look_for_gap(change.place().into())?;
        }
        Ok(None)
    }

    /// Passes the stored entry that comes next, unless it can be given as it is.
    #[inline(always)]
    fn take_stored(&mut self, next_change: Option<Change<'_>>) -> Result<Option<Layer>> {
        let (at, entry) = self.stored.front().expect("an entry is in front");
        let (holds_sets, is_copy) =
            (self.view.table.id.holds_sets(), matches!(self.purpose, Purpose::Copy(_)));
        if entry.is_tombstone() {
            let place = self.stretch.step().then(|| Mark::new(at, &[]));
            self.stored.pass();
            place.map_or(Ok(()), |place| self.look_for_gap(place))?;
        } else if holds_sets
            && (is_copy || next_change.is_some_and(|change| change.position() == at))
        {
            self.open_set(&[])?;
        } else if !is_copy || self.check_stored()? {
            return Ok(Some(Layer::Pages));
        }
        Ok(None)
    }

    /// Says whether the stored entry in front makes sense, and passes it if not.
    #[inline]
    fn check_stored(&mut self) -> Result<bool> {
        let (at, entry) = self.stored.front().expect("an entry is in front");
        if makes_sense(entry, self.view.table.id.holds_sets()) {
            return Ok(true);
        }
        let block = self.stored.leaf_block();
        let gap = Gap::at(block, at.rank, self.view.base.pages.malformed(block));
        self.stored.pass();
        self.meet(*gap).map(|()| false)
    }

    /// Goes into the stored set in front, from the member `first` on.
    fn open_set(&mut self, first: &[u8]) -> Result<()> {
        if self.check_stored()?
            && let Some((at, entry)) = self.stored.front()
        {
            self.set.enter(at, Set::new(entry.pair.value(), entry.is_external), first);
            self.is_in_set = true;
            self.stored.pass();
        }
        Ok(())
    }

    /// Has every layer go on from `start`.
    fn seek(&mut self, start: Start<'_>) -> Result<()> {
        let is_removed = self.seek_changes(Lsn::default(), start)?;
        let mut sought = self.stored.seek(start.at);
        if start.member.is_empty() {
            return sought.or_else(|gap| self.meet(*gap));
        }
        while let Err(gap) = sought.and_then(|()| self.stored.load()) {
            sought = self.meet(*gap).map(Ok)?;
        }
        match self.stored.front().filter(|(at, _)| *at == start.at) {
            Some((_, entry)) if is_removed || entry.is_tombstone() => self.stored.pass(),
            Some(_) => self.open_set(start.member)?,
            None => {}
        }
        Ok(())
    }

    /// Leaves the pages, and goes on with the changes from `since` on. Says whether it has passed the
    /// removal of the set that `start` lies in.
    fn seek_changes(&mut self, since: Lsn, start: Start<'_>) -> Result<bool> {
        self.stored.leave();
        self.is_in_set = false;
        self.changes =
            self.layers.expect("a cursor that seeks has layers").changes(since, start.at)?;
        Ok(!start.member.is_empty() && self.changes.enter_set(start.at, start.member)?)
    }

    /// Starts to cross a known gap, if one holds `place`, which gave no entry.
    #[inline(never)]
    fn look_for_gap(&mut self, place: Mark) -> Result<()> {
        let is_free = self.layers.is_some() && self.gap.is_none();
        let known = is_free.then(|| self.stretch.find_gap(self.view, place.start())).flatten();
        if let Some((since, gap)) = known {
            self.seek_changes(since, place.start())?;
            self.gap = Some(gap);
        }
        self.stretch.start_by(place);
        Ok(())
    }

    /// Goes on behind the gap that has been crossed, and says whether there was one.
    #[inline(never)]
    fn leave_gap(&mut self) -> Result<bool> {
        let rest = self.gap.take().and_then(|gap| gap.end);
        let Some(rest) = rest.filter(|rest| rest.start().at.is_before(self.end)) else {
            self.changes = Subjects::default();
            return Ok(false);
        };
        match self.stretch.find_gap(self.view, rest.start()) {
            Some((since, gap)) => {
                self.seek_changes(since, rest.start())?;
                self.gap = Some(gap);
                self.stretch.join(rest);
            }
            None => self.seek(rest.start())?,
        }
        Ok(true)
    }

    /// Ends the stretch without entries before the current one.
    #[inline(never)]
    fn end_stretch(&mut self) {
        let (mut stretch, layers) = (std::mem::take(&mut self.stretch), self.layers);
        let place = match self.current() {
            Some(Current::Stored(at, _)) => Some(at.into()),
            Some(Current::Member(place)) => Some(place),
            Some(Current::Logged(change)) => Some(change.place()),
            None => self.end.map(Start::from),
        };
        stretch.finish(layers.map(|layers| layers.view), place, self.end);
        self.stretch = stretch;
    }
}
