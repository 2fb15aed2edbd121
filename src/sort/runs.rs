//! Sorting a partition that does not fit in memory: sorted runs on disk, then merged.

use std::cmp::Ordering;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::ops::Range;

use super::Job;
use super::piece::Piece;
use super::spill::{Reader, Spill, Stretch};
use crate::model::error::Result;
use crate::model::record::{Record, Subject};

const MIN_READ_BYTES: usize = 8 << 10;
const MAX_READ_BYTES: usize = 128 << 10;

/// Runs of one partition, oldest first.
pub(super) struct Runs {
    spill: Spill,
    stretches: Vec<Stretch>,
    longest_record: usize,
    memory_bytes: usize,
}

impl Runs {
    pub(super) fn new(job: &Job, memory_bytes: usize) -> Result<Self> {
        let spill = Spill::of_runs(job, (memory_bytes / 16).min(MAX_READ_BYTES))?;
        Ok(Self { spill, stretches: Vec::new(), longest_record: 0, memory_bytes })
    }

    pub(super) fn add(&mut self, piece: &Piece) -> Result<()> {
        for encoded in piece.items.iter().map(|&item| piece.encoded(item)) {
            self.longest_record = self.longest_record.max(encoded.len());
            self.spill.append(encoded)?;
        }
        self.stretches.push(self.spill.end_stretch());
        Ok(())
    }

    /// Visits all records in order, each with its rank. Equal ones come oldest first.
    pub(super) fn merge(
        mut self,
        job: &Job,
        visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.spill.flush()?;
        let fan_in = (self.memory_bytes / (MIN_READ_BYTES + self.longest_record)).max(2);
        while self.stretches.len() > fan_in {
            let mut longer =
                Self { longest_record: self.longest_record, ..Self::new(job, self.memory_bytes)? };
            for group in self.stretches.chunks(fan_in) {
                self.merge_group(job, group, |_, encoded| longer.spill.append(encoded))?;
                longer.stretches.push(longer.spill.end_stretch());
            }
            longer.spill.flush()?;
            self = longer;
        }
        self.merge_group(job, &self.stretches, visit)
    }

    fn merge_group(
        &self,
        job: &Job,
        group: &[Stretch],
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let buffer_bytes =
            (self.memory_bytes / group.len()).min(MAX_READ_BYTES).max(self.longest_record);
        let mut heap = BinaryHeap::new();
        for (age, &stretch) in group.iter().enumerate() {
            let mut front = Box::new(Front::new(self.spill.reader(stretch), buffer_bytes, age));
            if front.advance(job, &self.spill)? {
                heap.push(front);
            }
        }
        while let Some(mut front) = heap.peek_mut() {
            visit(front.rank, &front.buffer[front.record.clone()])?;
            if !front.advance(job, &self.spill)? {
                PeekMut::pop(front);
            }
        }
        Ok(())
    }
}

/// The next record of one run. The one that comes first is the greatest, for the heap.
struct Front<'a> {
    rank: u64,
    record: Range<usize>,
    buffer: Vec<u8>,
    filled: usize,
    reader: Reader<'a>,
    age: usize,
}

impl<'a> Front<'a> {
    fn new(reader: Reader<'a>, buffer_bytes: usize, age: usize) -> Self {
        Self { rank: 0, record: 0..0, buffer: vec![0; buffer_bytes], filled: 0, reader, age }
    }

    /// Returns `false` at the end of the run.
    #[inline]
    fn advance(&mut self, job: &Job, spill: &Spill) -> Result<bool> {
        loop {
            let mut rest = &self.buffer[self.record.end..self.filled];
            if let Some(record) = Record::take(&mut rest) {
                self.rank = job.order().rank(record.pair.key());
                self.record = self.record.end..self.filled - rest.len();
                return Ok(true);
            }
            self.buffer.copy_within(self.record.end..self.filled, 0);
            (self.filled, self.record) = (self.filled - self.record.end, 0..0);
            match self.reader.read(&mut self.buffer[self.filled..])? {
                0 if self.filled > 0 => return Err(spill.damaged()),
                0 => return Ok(false),
                len => self.filled += len,
            }
        }
    }

    fn subject(&self) -> Option<Subject<'_>> {
        Record::at(&self.buffer[self.record.clone()]).map(Record::subject)
    }
}

impl Ord for Front<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (other.rank.cmp(&self.rank))
            .then_with(|| (other.subject(), other.age).cmp(&(self.subject(), self.age)))
    }
}

impl PartialOrd for Front<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Front<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Front<'_> {}
