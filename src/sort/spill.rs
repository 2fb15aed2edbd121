//! An unnamed file that a sort appends to and reads back, with each stretch checksummed.

use std::io;
use std::path::Path;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Job;
use super::pool::AMPLE_BYTES;
use super::producer::Share;
use crate::model::error::{Error, Result};
use crate::storage::{BufferedWriter, Caching, HUGE_BUFFER_BYTES};

/// Bytes that were appended in one go. The default is empty.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Stretch {
    offset: U64,
    len: U64,
    crc: U32,
}

impl Stretch {
    pub(super) fn len(self) -> u64 {
        self.len.get()
    }
}

/// The spills of all producers together may cache one part in so many of the usable memory.
const MEMORY_PARTS: u64 = 8;

pub(super) struct Spill {
    writer: BufferedWriter,
    /// These are of the stretch being appended. The checksum lacks the staged bytes from `summed` on.
    start: u64,
    crc: crc32fast::Hasher,
    summed: usize,
}

impl Spill {
    /// For a producer's partitions. Long stretches of them are read as well without the cache.
    pub(super) fn of_partitions(job: &Job, share: Share) -> Result<Self> {
        let caching = caching(job, share.producer_count);
        let is_ample = share.memory_bytes >= AMPLE_BYTES;
        Self::create(
            job,
            share.memory_bytes / 16,
            if is_ample { caching.while_faster() } else { caching },
        )
    }

    /// For a producer's long values, which are read one by one.
    pub(super) fn of_values(job: &Job, share: Share) -> Result<Self> {
        Self::create(
            job,
            (share.memory_bytes / 64).min(HUGE_BUFFER_BYTES / 2),
            caching(job, share.producer_count),
        )
    }

    /// For the sorted runs of one partition.
    pub(super) fn of_runs(job: &Job, write_bytes: usize) -> Result<Self> {
        Self::create(job, write_bytes, caching(job, 1))
    }

    /// A spill takes up to twice `write_bytes` while it is written or read.
    fn create(job: &Job, write_bytes: usize, caching: Caching) -> Result<Self> {
        let write_bytes = 1 << write_bytes.clamp(512, HUGE_BUFFER_BYTES).ilog2();
        let mut writer = BufferedWriter::for_scratch(job.files.create_spill()?, write_bytes);
        writer.write_in_bulk(caching);
        Ok(Self { writer, start: 0, crc: crc32fast::Hasher::new(), summed: 0 })
    }

    #[inline]
    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        // Short appends are summed together, just before they are written.
        if bytes.len() < self.writer.room() {
            return self.writer.append(bytes);
        }
        self.sum_staged();
        self.crc.update(bytes);
        let appended = self.writer.append(bytes);
        self.summed = self.writer.staged().len();
        appended
    }

    /// All that was appended since the last call. It is readable after a [`Self::flush`].
    pub(super) fn end_stretch(&mut self) -> Stretch {
        self.sum_staged();
        let end = self.writer.position();
        let start = std::mem::replace(&mut self.start, end);
        let crc = std::mem::take(&mut self.crc).finalize();
        Stretch { offset: start.into(), len: (end - start).into(), crc: crc.into() }
    }

    fn sum_staged(&mut self) {
        self.crc.update(&self.writer.staged()[self.summed..]);
        self.summed = self.writer.staged().len();
    }

    /// Makes all stretches readable, and gives up the staging.
    pub(super) fn flush(&mut self) -> Result<()> {
        self.summed = 0;
        self.writer.flush().map(|()| self.writer.rest())
    }

    /// The most memory that reading the spill takes, as far as it has been written.
    pub(super) fn heap_bytes(&self) -> usize {
        self.writer.read_buffer_bytes()
    }

    /// The stretches that `list` names.
    pub(super) fn read_list(&self, list: Stretch) -> Result<Vec<Stretch>> {
        let mut stretches = vec![Stretch::default(); list.len() as usize / size_of::<Stretch>()];
        self.reader(list).read(stretches.as_mut_bytes()).map(|_| stretches)
    }

    pub(super) fn reader(&self, stretch: Stretch) -> Reader<'_> {
        Reader { spill: self, stretch, done: 0, crc: crc32fast::Hasher::new() }
    }

    pub(super) fn damaged(&self) -> Error {
        damaged(self.writer.file().path())
    }
}

/// The caching of one among `count` spills.
fn caching(job: &Job, count: usize) -> Caching {
    Caching::within(job.max_cached_bytes, MEMORY_PARTS * count as u64)
}

/// The error for a spill at or beside `path` that reads back wrongly.
pub(super) fn damaged(path: &Path) -> Error {
    let cause = io::Error::new(io::ErrorKind::InvalidData, "a spill is not as it was written");
    Error::io("read", path, cause)
}

/// Checks its stretch as it reads the last byte, which is before any load can finish.
pub(crate) struct Reader<'a> {
    spill: &'a Spill,
    stretch: Stretch,
    done: u64,
    crc: crc32fast::Hasher,
}

impl Reader<'_> {
    /// The length of the whole stretch.
    pub(crate) fn len(&self) -> usize {
        self.stretch.len() as usize
    }

    /// Reads as much as there is and as fits, and returns how much.
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let len = (self.stretch.len() - self.done).min(buffer.len() as u64) as usize;
        self.spill.writer.read(&mut buffer[..len], self.stretch.offset.get() + self.done)?;
        self.crc.update(&buffer[..len]);
        self.done += len as u64;
        if self.done == self.stretch.len() && self.stretch.crc != self.crc.clone().finalize() {
            return Err(self.spill.damaged());
        }
        Ok(len)
    }
}
