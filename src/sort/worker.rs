//! One sorting thread: it turns partitions into sorted pieces, and hands them to the stream.

use std::ops::{Range, RangeInclusive};
use std::sync::mpsc::SyncSender;

use parking_lot::Mutex;

use super::partition::{Part, Size};
use super::piece::{OVERHEAD_BYTES, Piece};
use super::radix::Radix;
use super::runs::Runs;
use super::spill::damaged;
use super::stream::Delivery;
use super::{Job, PARTITION_BITS, Producer};
use crate::model::error::{Error, Result};
use crate::model::record::Record;

/// Offsets in a piece have 32 bits, and larger pieces would gain nothing.
pub(super) const MAX_PIECE_BYTES: usize = 1 << 30;
/// Partitions are sorted together until they take this much, to spare wake-ups.
pub(super) const MIN_TASK_BYTES: usize = 256 << 10;
/// What a merge hands over at a time, so that it stays in cache.
const MERGED_PIECE_BYTES: usize = 256 << 10;

/// Pieces that the stream is done with, whose memory is already backed.
#[derive(Default)]
pub(super) struct Spare {
    pieces: Mutex<Vec<Piece>>,
    /// A merge takes none, and they must not add up.
    most: usize,
}

impl Spare {
    pub(super) fn keeping(most: usize) -> Self {
        Self { most, ..Self::default() }
    }

    pub(super) fn put(&self, piece: Piece) {
        let mut pieces = self.pieces.lock();
        pieces.truncate(self.most.saturating_sub(1));
        pieces.push(piece);
    }

    fn take(&self) -> Piece {
        self.pieces.lock().pop().unwrap_or_default()
    }
}

/// Neighbouring partitions that are sorted as one, and their size.
pub(super) type Task = (Range<usize>, Size);

#[derive(Clone, Copy)]
pub(super) struct Worker<'a> {
    pub(super) job: &'a Job,
    pub(super) producers: &'a [Producer],
    pub(super) sizes: &'a [Size],
    pub(super) piece_bytes: usize,
    /// Whether each partition is in order already, so that a large one need only be cut.
    pub(super) is_sorted: bool,
    pub(super) spare: &'a Spare,
}

impl Worker<'_> {
    pub(super) fn tasks(self) -> Vec<Task> {
        let mut tasks: Vec<Task> = Vec::new();
        for (index, &size) in
            self.sizes.iter().enumerate().filter(|(_, size)| size.record_count > 0)
        {
            match tasks.last_mut() {
                Some((range, sum))
                    if sum.plus(size).sorting_bytes() <= MIN_TASK_BYTES.min(self.piece_bytes) =>
                {
                    (range.end, *sum) = (index + 1, sum.plus(size));
                }
                _ => tasks.push((index..index + 1, size)),
            }
        }
        tasks
    }

    pub(super) fn run<'t>(
        self,
        mut tasks: impl Iterator<Item = &'t Task>,
        sender: &SyncSender<Result<Delivery>>,
    ) {
        // The stream hangs up when the load fails for another reason.
        let send = |delivery| sender.send(Ok(delivery)).map_err(|_| Error::Cancelled);
        let mut radix = Radix::default();
        if let Err(error) = tasks.try_for_each(|task| self.sort(task, &mut radix, &send)) {
            let _ = sender.send(Err(error));
        }
    }

    fn sort(
        self,
        (partitions, size): &Task,
        radix: &mut Radix,
        send: &impl Fn(Delivery) -> Result<()>,
    ) -> Result<()> {
        let parts =
            partitions.clone().flat_map(|index| self.producers.iter().map(move |p| p.parts(index)));
        let mut input =
            Input { parts: parts.collect::<Result<Vec<_>>>()?.into_iter().flatten(), part: None };
        let mut piece = self.spare.take();
        if size.sorting_bytes() <= self.piece_bytes {
            let (len, count) = (size.total_bytes as usize, size.record_count as usize);
            piece.fit(len, count, self.piece_bytes);
            input.fill(&mut piece.bytes, 0, len)?;
            piece.sort(self.job, &ranks_of(partitions), count, radix)?;
            return send(Delivery { piece, ends_task: true, record_count: size.record_count });
        }
        let (task, radix) = ((partitions, size), &mut std::mem::take(radix));
        if self.is_sorted {
            self.cut(task, input, piece, radix, |piece, used| {
                let mut next = self.spare.take();
                piece.bytes[used..].clone_into(&mut next.bytes);
                let (record_count, piece) =
                    (piece.items.len() as u64, std::mem::replace(piece, next));
                send(Delivery { piece, ends_task: false, record_count })
            })?;
            return send(Delivery { piece: Piece::default(), ends_task: true, record_count: 0 });
        }
        let mut runs = Runs::new(self.job, self.piece_bytes / 2)?;
        self.cut(task, input, piece, radix, |piece, used| {
            runs.add(piece).map(|()| drop(piece.bytes.drain(..used)))
        })?;
        *radix = Radix::default();
        self.merge(runs, size.record_count, send)
    }

    /// Sorts a task's records a piece at a time. `take` is given each piece with the bytes that its
    /// items cover, and leaves the bytes after those in it.
    fn cut<'p>(
        self,
        (partitions, size): (&Range<usize>, &Size),
        mut input: Input<'p, impl Iterator<Item = Part<'p>>>,
        mut piece: Piece,
        radix: &mut Radix,
        mut take: impl FnMut(&mut Piece, usize) -> Result<()>,
    ) -> Result<()> {
        let scale = |total: u64| {
            (u128::from(total) * self.piece_bytes as u128 / 8 * 7 / size.sorting_bytes() as u128)
                as usize
        };
        let (mut len, count) = (scale(size.total_bytes).max(1), scale(size.record_count).max(1));
        piece.fit(len, count, self.piece_bytes);
        piece.bytes.clear();
        loop {
            let kept = piece.bytes.len();
            input.fill(&mut piece.bytes, kept, len)?;
            match piece.sort(self.job, &ranks_of(partitions), count, radix)? {
                0 if piece.bytes.is_empty() => return Ok(()),
                0 if piece.bytes.len() == len && len < MAX_PIECE_BYTES => len *= 2,
                0 => return Err(damaged(self.job.files.path())),
                used => take(&mut piece, used)?,
            }
        }
    }

    /// Streams the runs out in small pieces, with one record for each subject.
    fn merge(
        self,
        runs: Runs,
        record_count: u64,
        send: &impl Fn(Delivery) -> Result<()>,
    ) -> Result<()> {
        let (mut piece, mut sent) = (Piece::default(), 0);
        let most_bytes = MERGED_PIECE_BYTES.min(self.piece_bytes / 4);
        runs.merge(self.job, |rank, encoded| {
            let last =
                piece.change(piece.items.len().wrapping_sub(1)).filter(|last| last.rank == rank);
            if let Some(last) = last.filter(|last| {
                Some(last.record.subject()) == Record::at(encoded).map(Record::subject)
            }) {
                if !self.job.keeps_later(last.record.pair.key())? {
                    return Ok(());
                }
                piece.pop();
            } else if piece.bytes.len() + piece.items.len() * OVERHEAD_BYTES >= most_bytes {
                let record_count = piece.items.len() as u64;
                sent += record_count;
                send(Delivery {
                    piece: std::mem::take(&mut piece),
                    ends_task: false,
                    record_count,
                })?;
            }
            piece.push(rank, encoded);
            Ok(())
        })?;
        send(Delivery { piece, ends_task: true, record_count: record_count.saturating_sub(sent) })
    }
}

fn ranks_of(partitions: &Range<usize>) -> RangeInclusive<u64> {
    let first_rank = |index: usize| (index as u64) << (u64::BITS - PARTITION_BITS);
    first_rank(partitions.start)..=first_rank(partitions.end).wrapping_sub(1)
}

/// The bytes of a task's records.
struct Input<'a, I> {
    parts: I,
    part: Option<Part<'a>>,
}

impl<'a, I: Iterator<Item = Part<'a>>> Input<'a, I> {
    /// Keeps the first `kept` bytes of `buffer`, and reads on until it has `len` or the input ends.
    fn fill(&mut self, buffer: &mut Vec<u8>, mut kept: usize, len: usize) -> Result<()> {
        buffer.reserve_exact(len.saturating_sub(buffer.len()));
        buffer.resize(len, 0);
        while kept < len {
            let read = self.part.as_mut().map_or(Ok(0), |part| part.read(&mut buffer[kept..]))?;
            kept += read;
            if kept < len {
                self.part = self.parts.next();
                if self.part.is_none() {
                    break;
                }
            }
        }
        buffer.truncate(kept);
        Ok(())
    }
}
