//! Writing blocks: allocation, checksums, and gathering neighbours into long writes.

use super::relay::Job;
use super::value::{CELL_BYTES, is_packed};
use super::{BlockRef, FreeMap, PageNo, PageReader, Space, ValueRef};
use crate::model::error::{Error, Result};
use crate::model::limits::{MIN_MEMORY_BYTES, PAGE_BYTES};
use crate::storage::{BufferedWriter, Caching, HUGE_BUFFER_BYTES};

/// Aligned writes of this size are mapped as huge pages, which lookups gain from.
const LONGEST_WRITE_BYTES: usize = HUGE_BUFFER_BYTES;

/// Takes the bytes of a block, piece by piece.
pub(crate) type Sink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

/// Gives blocks their pages, and writes them.
pub(crate) struct PageWriter {
    pub(crate) space: Space,
    pages: PageReader,
    pub(super) out: BufferedWriter,
    pub(super) job: Job,
    /// What is left of the page in which the last packed value ends, while the next may follow it.
    run_room_bytes: usize,
    written_pages: u64,
}

impl PageWriter {
    pub(crate) fn new(pages: PageReader, space: Space, memory_bytes: usize) -> Self {
        Self {
            space,
            out: BufferedWriter::new(pages.file().clone(), write_bytes_within(memory_bytes)),
            pages,
            job: Job::default(),
            run_room_bytes: 0,
            written_pages: 0,
        }
    }

    /// A writer of the same file that owns none of its space, for [a job](Self::run_jobs).
    pub(super) fn stand_in(&self) -> Self {
        let space = Space::new(self.pages.end(), FreeMap::default(), 0);
        Self {
            out: BufferedWriter::new(self.pages.file().clone(), self.out.write_bytes()),
            ..Self::new(self.pages.clone(), space, MIN_MEMORY_BYTES)
        }
    }

    /// Requires that nothing is staged.
    pub(crate) fn limit_memory(&mut self, memory_bytes: usize) {
        self.out = BufferedWriter::new(self.pages.file().clone(), write_bytes_within(memory_bytes));
    }

    /// Readies the writer for a load or a copy, until [`Self::rest`]. It stages twice as much.
    pub(crate) fn write_in_bulk(&mut self, caching: Caching) {
        self.out.write_in_bulk(caching);
    }

    /// Reaches all that was written before the last [`Self::flush`].
    pub(crate) fn pages(&self) -> &PageReader {
        &self.pages
    }

    /// A count that only grows.
    #[inline]
    pub(crate) fn written_pages(&self) -> u64 {
        self.written_pages
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<BlockRef> {
        self.write_pieces(bytes.len(), |sink| sink(bytes))
    }

    /// Writes a block that is two parts joined.
    pub(crate) fn write_parts(&mut self, parts: [&[u8]; 2]) -> Result<BlockRef> {
        self.write_pieces(parts[0].len() + parts[1].len(), |sink| {
            parts.into_iter().try_for_each(sink)
        })
    }

    /// Writes a block of `len` bytes that need not be in memory at once.
    pub(crate) fn write_pieces(
        &mut self,
        len: usize,
        produce: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<BlockRef> {
        let first_page = self.allocate(len)?;
        self.fill(first_page, len, produce)
    }

    /// Writes a long value, right behind the last one if no block has come between.
    pub(crate) fn write_value(&mut self, value: &[u8]) -> Result<ValueRef> {
        self.write_value_pieces(value.len(), |sink| sink(value))
    }

    /// As [`Self::write_value`], for `len` bytes that need not be in memory at once.
    pub(crate) fn write_value_pieces(
        &mut self,
        len: usize,
        produce: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<ValueRef> {
        if !is_packed(len) {
            return self.write_pieces(len, produce).map(ValueRef::from);
        }
        self.take_over()?;
        let padded_len = len.next_multiple_of(CELL_BYTES);
        let more_pages = padded_len.saturating_sub(self.run_room_bytes).div_ceil(PAGE_BYTES);
        if self.is_packing() && self.space.extend_run(more_pages as u32, len) {
            self.written_pages += more_pages as u64;
        } else {
            self.end_run()?;
            let first_page = self.space.start_run(len).ok_or_else(|| self.too_large(len))?;
            self.start_block(first_page, len)?;
        }
        let start = self.out.position();
        self.pages.forget_packed(start);
        let crc = self.stage_padded(len, padded_len, produce)?;
        let end = self.out.position();
        self.run_room_bytes = (end.next_multiple_of(PAGE_BYTES as u64) - end) as usize;
        Ok(ValueRef::packed(start, len, crc))
    }

    /// Notes that a tree is to point to a value that is in the file already.
    pub(crate) fn keep_value(&mut self, value: ValueRef) -> Result<ValueRef> {
        self.take_over()?;
        self.space.take_lent(value);
        Ok(value)
    }

    /// Whether a long value of `len` bytes can be written without growing the file.
    pub(crate) fn has_room_for(&mut self, len: usize) -> bool {
        self.space.has_hole_for(len)
    }

    pub(crate) fn copy_value(&mut self, from: &PageReader, value: ValueRef) -> Result<ValueRef> {
        self.write_value_pieces(value.len(), |sink| from.read_pieces(value, sink))
    }

    /// Whether the last packed value has left room in its page for the next.
    pub(crate) fn is_packing(&self) -> bool {
        self.run_room_bytes > 0
    }

    /// Fills the page in which the last packed value ends with dead cells.
    fn end_run(&mut self) -> Result<()> {
        let (start, len) = (self.out.position(), std::mem::take(&mut self.run_room_bytes));
        if len > 0 {
            self.space.free_cells(start..start + len as u64);
        }
        self.out.append(&[0; PAGE_BYTES][..len])
    }

    pub(crate) fn write_free_map(&mut self) -> Result<BlockRef> {
        self.end_run()?;
        let len = self.space.free_map().len();
        if len == 0 {
            return Ok(BlockRef::default());
        }
        let first_page = self.allocate(len)?;
        let map = self.space.free_map().encode(len);
        self.fill(first_page, len, |sink| sink(&map))
    }

    /// Writes a block that is padded to whole pages already, and returns where.
    pub(super) fn write_pages(&mut self, pages: &[u8]) -> Result<PageNo> {
        let first_page = self.allocate(pages.len())?;
        self.start_block(first_page, pages.len())?;
        self.out.append(pages).map(|()| first_page)
    }

    /// Hands all blocks to the operating system, and makes them readable.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.end_run()?;
        self.out.flush()?;
        self.pages.set_end(self.space.end());
        Ok(())
    }

    /// Drops what is staged, with its memory.
    pub(crate) fn rest(&mut self) {
        self.out.rest();
        self.run_room_bytes = 0;
    }

    fn allocate(&mut self, len: usize) -> Result<PageNo> {
        self.take_over()?;
        self.end_run()?;
        self.space.allocate(len.div_ceil(PAGE_BYTES) as u32).ok_or_else(|| self.too_large(len))
    }

    pub(crate) fn too_large(&self, len: usize) -> Error {
        Error::TooLarge {
            what: "index file",
            size_bytes: (self.space.end().offset() as usize).saturating_add(len),
            limit_bytes: PageNo(u32::MAX - 1).offset() as usize,
        }
    }

    fn fill(
        &mut self,
        first_page: PageNo,
        len: usize,
        produce: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<BlockRef> {
        self.start_block(first_page, len)?;
        let crc = self.stage_padded(len, len.next_multiple_of(PAGE_BYTES), produce)?;
        Ok(BlockRef::new(first_page, len, crc))
    }

    /// Stages the `len` bytes that `produce` gives, then zeros, and returns the checksum of both.
    fn stage_padded(
        &mut self,
        len: usize,
        padded_len: usize,
        produce: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<u32> {
        let mut crc = crc32fast::Hasher::new();
        let mut sink = |piece: &[u8]| {
            crc.update(piece);
            self.out.append(piece)
        };
        produce(&mut sink)?;
        sink(&[0; PAGE_BYTES][..padded_len - len])?;
        Ok(crc.finalize())
    }

    fn start_block(&mut self, first_page: PageNo, len: usize) -> Result<()> {
        self.pages.forget(first_page);
        self.written_pages += len.div_ceil(PAGE_BYTES) as u64;
        self.out.seek(first_page.offset())
    }
}

fn write_bytes_within(memory_bytes: usize) -> usize {
    (1 << (memory_bytes / 16).ilog2()).min(LONGEST_WRITE_BYTES)
}
