//! The sorted records, as the merge reads them.

use std::sync::mpsc::Receiver;

use zerocopy::FromBytes;

use super::partition::Size;
use super::piece::Piece;
use super::producer::SpilledValue;
use super::worker::Spare;
use super::{Job, Producer};
use crate::model::error::{Error, Result};
use crate::model::record::Change;
use crate::pager::{PageWriter, ValueRef};
use crate::storage::memory::prefetch;
use crate::table::Changes;

/// A piece was sorted on another core, and its order jumps about in it.
const PREFETCH_DISTANCE: usize = 24;
const COPY_BYTES: usize = 64 << 10;

pub(super) struct Delivery {
    pub(super) piece: Piece,
    /// The next piece comes from the next thread.
    pub(super) ends_task: bool,
    /// Counts the duplicates that were dropped too.
    pub(super) record_count: u64,
}

pub(crate) struct Stream<'a> {
    job: &'a Job,
    producers: &'a [Producer],
    /// The threads take the tasks in turn.
    sources: Vec<Receiver<Result<Delivery>>>,
    tasks: std::ops::Range<usize>,
    spare: &'a Spare,
    piece: Piece,
    index: usize,
    received: u64,
    pub(crate) totals: Totals,
}

/// How much a stream holds.
#[derive(Clone, Copy)]
pub(crate) struct Totals {
    /// Of all records, duplicates included.
    pub(crate) all: Size,
    /// A guess at the entries that they make, if keys may repeat.
    pub(crate) distinct: Option<Size>,
}

impl<'a> Stream<'a> {
    pub(super) fn new(
        job: &'a Job,
        producers: &'a [Producer],
        sources: Vec<Receiver<Result<Delivery>>>,
        task_count: usize,
        totals: Totals,
        spare: &'a Spare,
    ) -> Result<Self> {
        let (tasks, piece) = (0..task_count, Piece::default());
        let mut stream =
            Self { job, producers, sources, tasks, spare, piece, index: 0, received: 0, totals };
        stream.receive()?;
        Ok(stream)
    }

    /// A stream of records that are all sorted already.
    pub(super) fn of_piece(
        job: &'a Job,
        producers: &'a [Producer],
        piece: Piece,
        totals: Totals,
        spare: &'a Spare,
    ) -> Self {
        let (sources, tasks, received) = (Vec::new(), 0..0, totals.all.record_count);
        Self { job, producers, sources, tasks, spare, piece, index: 0, received, totals }
    }

    #[inline(never)]
    fn receive(&mut self) -> Result<()> {
        self.job.report(0, self.received)?;
        self.index = 0;
        self.spare.put(std::mem::take(&mut self.piece));
        if !self.tasks.is_empty() {
            let source = &self.sources[self.tasks.start % self.sources.len()];
            let delivery = source.recv().map_err(|_| Error::Panicked)??;
            self.tasks.start += usize::from(delivery.ends_task);
            self.received += delivery.record_count;
            self.piece = delivery.piece;
        }
        Ok(())
    }
}

impl Changes for Stream<'_> {
    #[inline(always)]
    fn current(&self) -> Option<Change<'_>> {
        self.piece.change(self.index)
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<()> {
        self.index += 1;
        if let Some(&ahead) = self.piece.items.get(self.index + PREFETCH_DISTANCE) {
            let encoded = self.piece.encoded(ahead);
            prefetch(encoded.as_ptr());
            prefetch(encoded.as_ptr_range().end.wrapping_sub(1));
            if encoded.len() > 64 {
                encoded.chunks(64).take(4).skip(1).for_each(|line| prefetch(line.as_ptr()));
            }
        }
        if self.index < self.piece.items.len() { Ok(()) } else { self.receive() }
    }

    fn write_value(&self, pager: &mut PageWriter) -> Result<ValueRef> {
        let pointer = self.current().map_or(&[][..], |change| change.record.pair.value());
        let value = SpilledValue::read_from_bytes(pointer).unwrap_or_default();
        let producer = self.producers.get(value.producer.get() as usize);
        let spill = producer.and_then(|producer| producer.spill.as_ref()).ok_or(Error::Panicked)?;
        let (mut reader, len) = (spill.reader(value.stretch), value.stretch.len() as usize);
        let mut buffer = vec![0; len.min(COPY_BYTES)];
        pager.write_value_pieces(len, |sink| {
            while let read @ 1.. = reader.read(&mut buffer)? {
                sink(&buffer[..read])?;
            }
            Ok(())
        })
    }

    fn replaces_old_value(&self) -> Result<bool> {
        self.job.keeps_later(self.current().map_or(&[], |change| change.record.pair.key()))
    }
}
