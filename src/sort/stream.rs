//! The sorted records, which several threads read at once, each in its own range of ranks.
//!
//! The stream holds a *window* of sorted pieces, and takes more from the sorting threads as its
//! readers need them. Only the *foremost* reader, before which all records are done with, lets go
//! of pieces. So a range can be read again for as long as an earlier one is unfinished.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread::{self, ThreadId};

use parking_lot::Mutex;
use zerocopy::FromBytes;

use super::long_values::SpilledValue;
use super::partition::Size;
use super::piece::Piece;
use super::sample::Sample;
use super::spill::Reader;
use super::worker::Spare;
use super::{Job, Producer};
use crate::model::error::{Error, Result};
use crate::model::order::Position;
use crate::model::record::Change;
use crate::storage::memory::prefetch;

/// A piece was sorted on another core, and its order jumps about in it.
const PREFETCH_DISTANCE: usize = 24;

/// A piece, as a sorting thread hands it over.
pub(super) struct Delivery {
    pub(super) piece: Piece,
    /// The next piece comes from the next thread.
    pub(super) ends_task: bool,
    /// Counts the duplicates that were dropped too.
    pub(super) record_count: u64,
}

/// Where a stream's pieces come from.
#[derive(Default)]
pub(super) struct Supply {
    /// The threads take the tasks in turn.
    pub(super) sources: Vec<Receiver<Result<Delivery>>>,
    pub(super) tasks: std::ops::Range<usize>,
    /// The most pieces that the window holds.
    pub(super) window_len: usize,
}

pub(crate) struct Stream<'a> {
    job: &'a Job,
    producers: &'a [Producer],
    spare: &'a Spare,
    window: Mutex<Window>,
    /// The thread that finishes the load, which alone may call the host back.
    reporter: ThreadId,
    /// Of all records, duplicates included, with a pointer for each long value.
    pub(crate) size: Size,
    pub(crate) has_long_values: bool,
    pub(crate) sample: Sample,
}

#[derive(Default)]
struct Window {
    supply: Supply,
    /// No piece is empty. Each comes with the number of records up to its end.
    pieces: VecDeque<(Arc<Piece>, u64)>,
    released_count: usize,
    received_records: u64,
    /// The records up to the end of each piece that was released, but not yet reported.
    unreported: Vec<u64>,
    /// Every reader that needs a further piece meets it.
    failure: Option<Error>,
}

impl Window {
    /// Waits for one more piece, and says whether there was one.
    fn receive(&mut self) -> Result<bool> {
        while self.failure.is_none() && !self.supply.tasks.is_empty() {
            let Supply { sources, tasks, .. } = &mut self.supply;
            match sources[tasks.start % sources.len()].recv().unwrap_or(Err(Error::Panicked)) {
                Ok(delivery) => {
                    tasks.start += usize::from(delivery.ends_task);
                    if self.add(delivery) {
                        return Ok(true);
                    }
                }
                Err(error) => self.failure = Some(error),
            }
        }
        self.failure.clone().map_or(Ok(false), Err)
    }

    /// Says whether the piece had any record.
    fn add(&mut self, Delivery { piece, record_count, .. }: Delivery) -> bool {
        self.received_records += record_count;
        let has_records = !piece.items.is_empty();
        self.pieces.extend(has_records.then(|| (Arc::new(piece), self.received_records)));
        has_records
    }

    /// Takes in all records up to `last_rank` and the one after them, if there is room for that.
    fn reach_past(&mut self, last_rank: u64) -> Result<bool> {
        while self.pieces.back().is_none_or(|(piece, _)| piece.last().rank <= last_rank) {
            if self.pieces.len() >= self.supply.window_len && !self.supply.tasks.is_empty() {
                return Ok(false);
            }
            if !self.receive()? {
                break;
            }
        }
        Ok(true)
    }

    fn release_first(&mut self, spare: &Spare) {
        let Some((piece, record_count)) = self.pieces.pop_front() else { return };
        self.released_count += 1;
        self.unreported.push(record_count);
        Arc::into_inner(piece).into_iter().for_each(|piece| spare.put(piece));
    }

    /// Lets go of the pieces that end before `start`.
    fn release_before(&mut self, start: Position<'_>, spare: &Spare) {
        while self.pieces.front().is_some_and(|(piece, _)| piece.last() < start) {
            self.release_first(spare);
        }
    }
}

impl<'a> Stream<'a> {
    /// Starts with `first`, which is sorted already, and goes on with `supply`.
    pub(super) fn new(
        (job, producers, spare): (&'a Job, &'a [Producer], &'a Spare),
        (size, sample): (Size, Sample),
        first: Option<Piece>,
        supply: Supply,
    ) -> Self {
        let mut window = Window { supply, ..Window::default() };
        if let Some(piece) = first {
            window.add(Delivery { piece, ends_task: true, record_count: size.record_count });
        }
        let (window, reporter) = (Mutex::new(window), thread::current().id());
        let long_values = || producers.iter().map(|producer| &producer.long_values);
        let excess_bytes: u64 = long_values().map(|values| values.excess_bytes).sum();
        let size = Size { total_bytes: size.total_bytes - excess_bytes, ..size };
        let has_long_values = long_values().any(|values| values.count > 0);
        Self { job, producers, spare, window, reporter, size, has_long_values, sample }
    }

    /// A reader for the records from `start` up to `last_rank`, and the one after them. If the window
    /// has no room for those, this first calls `wait_until_foremost`.
    pub(crate) fn cursor(
        &self,
        (start, last_rank): (Position<'_>, u64),
        wait_until_foremost: impl FnOnce() -> Result<()>,
    ) -> Result<Cursor<'_>> {
        let mut window = self.window.lock();
        let is_foremost = !window.reach_past(last_rank)?;
        if is_foremost {
            parking_lot::MutexGuard::unlocked(&mut window, wait_until_foremost)?;
            window.release_before(start, self.spare);
            while window.pieces.is_empty() && window.receive()? {
                window.release_before(start, self.spare);
            }
        }
        let place = window.pieces.partition_point(|(piece, _)| piece.last() < start);
        let piece = window.pieces.get(place).map(|(piece, _)| piece.clone()).unwrap_or_default();
        let number = window.released_count + place;
        drop(window);
        Ok(Cursor { stream: self, index: piece.seek(start), piece, number, is_foremost })
    }

    /// Says that all records up to `last_rank` are done with, and that no cursor is on them.
    pub(crate) fn release_through(&self, last_rank: u64) {
        let mut window = self.window.lock();
        while window.pieces.front().is_some_and(|(piece, _)| piece.last().rank <= last_rank) {
            window.release_first(self.spare);
        }
    }

    /// Tells the host of each piece that has been released, unless this thread only helps.
    pub(crate) fn report(&self) -> Result<()> {
        if thread::current().id() != self.reporter {
            return Ok(());
        }
        let unreported = std::mem::take(&mut self.window.lock().unreported);
        unreported.into_iter().try_for_each(|written| self.job.report(0, written))
    }
}

/// One thread's place in a [`Stream`].
pub(crate) struct Cursor<'a> {
    stream: &'a Stream<'a>,
    /// Empty at the end of the stream.
    piece: Arc<Piece>,
    /// How many pieces came before `piece`.
    number: usize,
    index: usize,
    is_foremost: bool,
}

impl Cursor<'_> {
    #[inline(always)]
    pub(crate) fn current(&self) -> Option<Change<'_>> {
        self.piece.change(self.index)
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self) -> Result<()> {
        self.index += 1;
        if let Some(&ahead) = self.piece.items.get(self.index + PREFETCH_DISTANCE) {
            let encoded = self.piece.encoded(ahead);
            prefetch(encoded.as_ptr());
            prefetch(encoded.as_ptr_range().end.wrapping_sub(1));
            if encoded.len() > 64 {
                encoded.chunks(64).take(4).skip(1).for_each(|line| prefetch(line.as_ptr()));
            }
        }
        if self.index < self.piece.items.len() { Ok(()) } else { self.enter_next_piece() }
    }

    #[inline(never)]
    fn enter_next_piece(&mut self) -> Result<()> {
        (self.piece, self.number, self.index) = (Arc::default(), self.number + 1, 0);
        let mut window = self.stream.window.lock();
        if self.is_foremost {
            window.release_first(self.stream.spare);
            if window.pieces.is_empty() {
                window.receive()?;
            }
        }
        if let Some((next, _)) = window.pieces.get(self.number - window.released_count) {
            self.piece = next.clone();
        }
        drop(window);
        // The error of a reader that is not the foremost may yet be dropped.
        if self.is_foremost { self.stream.report() } else { Ok(()) }
    }

    /// The long value that the current record stands for, which is an [`InsertSpilled`].
    ///
    /// [`InsertSpilled`]: crate::model::record::Op::InsertSpilled
    pub(crate) fn spilled_value(&self) -> Result<Reader<'_>> {
        let pointer = self.current().map_or(&[][..], |change| change.record.pair.value());
        let value = SpilledValue::read_from_bytes(pointer).unwrap_or_default();
        let producer = self.stream.producers.get(value.producer.get() as usize);
        producer.ok_or(Error::Panicked)?.long_values.reader(value)
    }

    /// Whether the current record wins over a value that its key has in the table.
    pub(crate) fn replaces_old_value(&self) -> Result<bool> {
        self.stream.job.keeps_later(self.current().map_or(&[], |change| change.record.pair.key()))
    }
}
