//! An unnamed file that a sort appends to and reads back, with each stretch checksummed.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Job;
use crate::model::error::{Error, Result};
use crate::storage::{BufferedWriter, Caching};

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

    pub(super) fn end(self) -> u64 {
        self.offset.get() + self.len()
    }
}

/// All spills of a sort together may cache one part in so many of the usable memory.
const MEMORY_PARTS: u64 = 8;
/// A spill with shorter writes has stretches too short to be read well without the cache.
const LONGEST_WRITE_BYTES: usize = 1 << 20;

pub(super) struct Spill {
    writer: BufferedWriter,
    /// These are of the stretch being appended. The checksum lacks the staged bytes from `summed` on.
    start: u64,
    crc: crc32fast::Hasher,
    summed: usize,
}

impl Spill {
    /// One of `count` spills, which takes at most `memory_bytes` while it is written.
    pub(super) fn create(job: &Job, memory_bytes: usize, count: usize) -> Result<Self> {
        let write_bytes = 1 << (memory_bytes / 2).clamp(512, LONGEST_WRITE_BYTES).ilog2();
        let mut writer = BufferedWriter::for_scratch(job.files.create_spill()?, write_bytes);
        let caching = Caching::within(job.max_cached_bytes, MEMORY_PARTS * count as u64);
        let has_long_stretches = write_bytes == LONGEST_WRITE_BYTES;
        writer.write_in_bulk(if has_long_stretches { caching.while_faster() } else { caching });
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

    /// The stretch that is named right after `stretch`, by one that holds nothing else.
    pub(super) fn read_link(&self, stretch: Stretch) -> Result<Stretch> {
        let mut link = Link::default();
        self.writer.read(link.as_mut_bytes(), stretch.end())?;
        if link.crc != crc32fast::hash(link.target.as_bytes()) {
            return Err(self.damaged());
        }
        Ok(link.target)
    }

    pub(super) fn append_link(&mut self, target: Stretch) -> Result<()> {
        self.append(Link { target, crc: crc32fast::hash(target.as_bytes()).into() }.as_bytes())?;
        self.end_stretch();
        Ok(())
    }

    pub(super) fn reader(&self, stretch: Stretch) -> Reader<'_> {
        Reader { spill: self, stretch, done: 0, crc: crc32fast::Hasher::new() }
    }

    pub(super) fn damaged(&self) -> Error {
        let cause =
            std::io::Error::new(std::io::ErrorKind::InvalidData, "it is not as it was written");
        Error::io("read", self.writer.file().path(), cause)
    }
}

#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Link {
    target: Stretch,
    crc: U32,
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
