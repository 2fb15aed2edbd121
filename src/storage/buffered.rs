//! Gathering bytes into long, aligned writes: the pages of an index, and the spills of a sort.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::aligned::{ALIGNMENT_BYTES, AlignedBytes};
use super::behind::{Write, WriteBehind, Written};
use super::caching::Route;
use super::{Caching, File};
use crate::model::error::Result;

/// The disk is set to work whenever this much has been written.
const WRITEBACK_BYTES: u64 = 2 << 20;
/// The buffer of a reader that finds the writer's own in use.
const SPARE_READ_BYTES: usize = 128 << 10;

/// Stages bytes, and writes them at each multiple of the length of a long write.
pub(crate) struct BufferedWriter {
    file: Arc<File>,
    /// The length of a long write, which is a power of two.
    write_bytes: usize,
    staged: AlignedBytes,
    staged_offset: u64,
    behind: Option<WriteBehind>,
    caching: Caching,
    purpose: Purpose,
}

enum Purpose {
    /// A sync will follow.
    Durable(Unsent),
    /// The bytes are read back and dropped.
    Scratch {
        /// The ranges that have bypassed the cache.
        uncached: Vec<Range<u64>>,
        /// For reading those. They take the place of the two buffers that were staged.
        buffers: [Mutex<AlignedBytes>; 2],
    },
}

/// What is in the cache, but not yet sent on its way to the disk.
#[derive(Default)]
struct Unsent {
    bytes: u64,
    around: Range<u64>,
}

impl Unsent {
    /// Returns the range to send, once enough waits.
    fn add(&mut self, written: Range<u64>) -> Option<Range<u64>> {
        self.around = match self.bytes {
            0 => written.clone(),
            _ => self.around.start.min(written.start)..self.around.end.max(written.end),
        };
        self.bytes += written.end - written.start;
        (self.bytes >= WRITEBACK_BYTES).then(|| std::mem::take(self).around)
    }
}

impl BufferedWriter {
    /// For a file that will be synced. No byte may be written twice between two flushes.
    pub(crate) fn new(file: Arc<File>, write_bytes: usize) -> Self {
        debug_assert!(write_bytes.is_power_of_two());
        let (staged, staged_offset, behind) = Default::default();
        let (caching, purpose) = (Caching::ALWAYS, Purpose::Durable(Unsent::default()));
        Self { file, write_bytes, staged, staged_offset, behind, caching, purpose }
    }

    /// For a file that is only appended to and [read back](Self::read).
    pub(crate) fn for_scratch(file: File, write_bytes: usize) -> Self {
        let staged = AlignedBytes::with_capacity(write_bytes);
        let purpose = Purpose::Scratch { uncached: Vec::new(), buffers: Default::default() };
        Self { staged, purpose, ..Self::new(Arc::new(file), write_bytes) }
    }

    /// Follows `caching` until [`Self::rest`], and has another thread do the long writes if they
    /// are long enough. It then stages as much again.
    pub(crate) fn write_in_bulk(&mut self, caching: Caching) {
        self.behind = self.behind.take().or_else(|| WriteBehind::for_writes_of(self.write_bytes));
        self.caching = caching;
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    pub(crate) fn write_bytes(&self) -> usize {
        self.write_bytes
    }

    /// The bytes since the last write.
    pub(crate) fn staged(&self) -> &[u8] {
        &self.staged
    }

    /// Where in the file the next byte goes.
    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.staged_offset + self.staged.len() as u64
    }

    /// The number of bytes that bring on the next write.
    #[inline]
    pub(crate) fn room(&self) -> usize {
        self.write_bytes - (self.position() as usize & (self.write_bytes - 1))
    }

    pub(crate) fn seek(&mut self, offset: u64) -> Result<()> {
        if offset != self.position() {
            self.write_staged()?;
            self.staged_offset = offset;
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(filling) = bytes.split_off(..self.room()) {
            self.staged.extend(filling);
            self.write_staged()?;
        }
        self.staged.extend(bytes);
        Ok(())
    }

    /// Hands all bytes to the operating system.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.write_staged()?;
        self.behind.as_mut().map_or(Ok(()), WriteBehind::finish)
    }

    /// Drops what is staged, with its memory.
    pub(crate) fn rest(&mut self) {
        (self.staged, self.behind, self.caching) = (AlignedBytes::default(), None, Caching::ALWAYS);
        if let Purpose::Durable(unsent) = &mut self.purpose {
            *unsent = Unsent::default();
        }
    }

    /// The memory that [`Self::read`] will come to keep.
    pub(crate) fn read_buffer_bytes(&self) -> usize {
        match &self.purpose {
            Purpose::Scratch { uncached, .. } if !uncached.is_empty() => 2 * self.write_bytes,
            _ => 0,
        }
    }

    /// Reads flushed bytes back by the route that they took.
    pub(crate) fn read(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let Purpose::Scratch { uncached, buffers } = &self.purpose else {
            return self.file.read(buffer, offset);
        };
        let around = uncached.get(uncached.partition_point(|range| range.end <= offset));
        let end = offset + buffer.len() as u64;
        if !around.is_some_and(|range| range.start <= offset && end <= range.end) {
            return self.file.read(buffer, offset);
        }
        let (mut own, mut spare) =
            (buffers.iter().find_map(Mutex::try_lock), AlignedBytes::default());
        let len =
            if own.is_some() { self.write_bytes } else { self.write_bytes.min(SPARE_READ_BYTES) };
        let aligned = own.as_deref_mut().unwrap_or(&mut spare);
        aligned.reset(len.max(ALIGNMENT_BYTES));
        self.file.read_uncached(buffer, offset, aligned)
    }

    fn write_staged(&mut self) -> Result<()> {
        if self.staged.is_empty() {
            return Ok(());
        }
        let (range, len) = (self.staged_offset..self.position(), self.staged.len());
        // A short write is made here and now, and may overtake a long one.
        let mut behind = self.behind.as_mut().filter(|_| len == self.write_bytes);
        let last = behind.as_mut().map(|behind| behind.wait()).transpose()?.flatten();
        let spare = last.map(|Written { bytes, route, time }| {
            self.caching.note(route, time);
            bytes
        });
        let route = match self.file.may_bypass_cache(&range) {
            true => self.caching.choose(len, behind.is_some()),
            false => Route::Cached,
        };
        self.staged_offset = range.end;
        let (bytes, offset) = (std::mem::take(&mut self.staged), range.start);
        let write = Write { bytes, offset, route, writeback: self.purpose.note(route, range) };
        self.staged = match behind {
            Some(behind) => {
                behind.start(&self.file, write)?;
                spare.unwrap_or_else(|| AlignedBytes::with_capacity(len))
            }
            None => write.apply(&self.file)?.bytes,
        };
        Ok(())
    }
}

impl Purpose {
    /// Notes a write, and returns what to send on its way to the disk after it.
    fn note(&mut self, route: Route, written: Range<u64>) -> Option<Range<u64>> {
        match (self, route) {
            (Self::Durable(unsent), Route::Cached) => return unsent.add(written),
            (Self::Scratch { uncached, .. }, Route::Uncached) => match uncached.last_mut() {
                Some(last) if last.end == written.start => last.end = written.end,
                _ => uncached.push(written),
            },
            _ => {}
        }
        None
    }
}
