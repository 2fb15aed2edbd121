//! Handing a log's records to the operating system.
//!
//! A write is prepared and finished on the [`Log`], but runs without it. So the lock that guards
//! the log need not be held for a system call. Only one write of a log is under way at a time.

use std::ops::Range;
use std::sync::Arc;

use zerocopy::IntoBytes;

use super::log::continue_crc;
use super::seal::{SEAL_BYTES, Seal};
use super::{END_BYTE, HEADER_BYTES, Log, LogMark, LogView, Records};
use crate::model::error::Result;
use crate::storage::File;

/// A sync is quicker where the file need not grow, which only short writes notice.
const SHORT_WRITE_BYTES: usize = 32 << 10;
/// A long write goes in pieces, so that the disk stores one while the next is copied.
const LONG_PIECE_BYTES: usize = 2 << 20;
/// Zeros are written in pieces this long. Longer ones are cached as large pages, and each later
/// write and sync would walk the whole of one.
const ZEROS_BYTES: usize = 16 << 10;
const MAX_ZEROS_AHEAD_BYTES: u64 = 1 << 20;

/// Sealed records on their way from a log's tail to its file.
pub(crate) struct LogWrite {
    file: Arc<File>,
    start: u32,
    bytes: Bytes,
    /// The log's mark once this is written.
    mark: LogMark,
    /// The part of the file to fill with zeros, so that later short writes need not grow it.
    padding: Range<u64>,
    /// What the system is asked to start storing, so that the next sync finds less to do.
    writeback: Range<u32>,
}

enum Bytes {
    /// A copy, with the end byte, which takes one system call.
    Short(Vec<u8>),
    Long(LogView),
}

impl LogWrite {
    pub(crate) fn mark(&self) -> LogMark {
        self.mark
    }

    pub(crate) fn run(&self) -> Result<()> {
        let (file, start, end) = (&self.file, self.start, self.mark.len.get());
        match &self.bytes {
            Bytes::Short(bytes) => file.write(bytes, start.into())?,
            Bytes::Long(view) => {
                let bytes = &view.bytes_from(start)[..(end - start) as usize];
                file.write(&bytes[1..], u64::from(start) + 1)?;
                file.write(&[END_BYTE], end.into())?;
                write_first_byte(file, bytes[0], start)?;
            }
        }
        let mut offset = self.padding.start;
        while offset < self.padding.end {
            let zeros = &[0; ZEROS_BYTES][offset as usize % ZEROS_BYTES..];
            file.write(zeros, offset)?;
            offset += zeros.len() as u64;
        }
        if !self.writeback.is_empty() {
            file.start_writeback(self.writeback.start.into()..self.writeback.end.into());
        }
        Ok(())
    }
}

/// Completes a long write. Until its first byte covers the old end byte, the log ends cleanly
/// there, so until the seal is written, neither a reader nor a recovery takes it for a lost tail.
fn write_first_byte(file: &File, byte: u8, start: u32) -> Result<()> {
    file.write(&[byte], start.into())
}

/// The most zeros that are written ahead of a log of this length.
pub(crate) fn padding_bytes(log_bytes: u64) -> u64 {
    log_bytes.min(MAX_ZEROS_AHEAD_BYTES) + ZEROS_BYTES as u64
}

impl Log {
    /// Seals what was appended since the last write. The write asks for writeback if that leaves
    /// `writeback_bytes` or more that the system has not been asked to store.
    pub(crate) fn seal(&mut self, writeback_bytes: usize) -> LogWrite {
        debug_assert!(self.sealed == self.mark.len.get() && self.unsealed_bytes() > 0);
        let start = self.sealed;
        let crc = continue_crc(self.mark.crc.get(), self.view().bytes_from(start));
        let (seal, mark) = seal_at(self.view().len(), crc, self.mark, self.synced);
        self.tail.append(seal.as_bytes());
        let end = mark.len.get();
        self.sealed = end;

        let is_short = ((end - start) as usize) < SHORT_WRITE_BYTES;
        let bytes = if is_short {
            let mut copy = std::mem::take(&mut self.scratch);
            copy.clear();
            copy.extend_from_slice(self.view().bytes_from(start));
            copy.push(END_BYTE);
            Bytes::Short(copy)
        } else {
            Bytes::Long(self.view().clone())
        };
        let padding = self.grow_file_to(end, is_short && start > HEADER_BYTES);
        let mut writeback = self.on_its_way.max(self.synced)..end;
        if writeback.len() < writeback_bytes {
            writeback.end = writeback.start;
        }
        self.on_its_way = writeback.end;
        LogWrite { file: self.file.file.clone(), start, bytes, mark, padding, writeback }
    }

    /// Takes note that `write` has run.
    pub(crate) fn finish(&mut self, write: LogWrite) {
        self.mark = write.mark;
        if let Bytes::Short(copy) = write.bytes {
            self.scratch = copy;
        }
    }

    /// Notes that the file will reach past `end`. If it has to grow, returns the padding it is to get.
    fn grow_file_to(&mut self, end: u32, is_padded: bool) -> Range<u64> {
        let needed_bytes = u64::from(end) + 1;
        if needed_bytes <= self.file_bytes {
            return 0..0;
        }
        let padded_bytes = needed_bytes + needed_bytes.min(MAX_ZEROS_AHEAD_BYTES);
        self.file_bytes = if is_padded {
            padded_bytes.next_multiple_of(ZEROS_BYTES as u64)
        } else {
            needed_bytes
        };
        needed_bytes..self.file_bytes
    }

    /// A call that writes `records` without keeping a copy, and gives the mark to pass to
    /// [`Self::finish_unkept`]. Requires that all before them is synced.
    pub(crate) fn write_unkept<'a>(
        &self,
        records: Records<'a>,
    ) -> impl FnOnce() -> Result<LogMark> + use<'a> {
        debug_assert_eq!(self.synced, self.view().len());
        let (file, before, synced) = (self.file.file.clone(), self.mark, self.synced);
        move || {
            let [first, second, third] = records;
            let (start, first_byte) = (before.len.get(), first[0]);
            let (mut end, mut crc) = (start + 1, continue_crc(before.crc.get(), &[first_byte]));
            for piece in
                [&first[1..], second, third].iter().flat_map(|part| part.chunks(LONG_PIECE_BYTES))
            {
                let offset = u64::from(end);
                file.write(piece, offset)?;
                file.start_writeback(offset..offset + piece.len() as u64);
                (end, crc) = (end + piece.len() as u32, continue_crc(crc, piece));
            }
            let (seal, mark) = seal_at(end, crc, before, synced);
            file.write(&[seal.as_bytes(), &[END_BYTE]].concat(), end.into())?;
            write_first_byte(&file, first_byte, start).map(|()| mark)
        }
    }

    /// Moves the end past records that are in the file alone. They are read through the map, and
    /// so may not be shown until they are synced.
    pub(crate) fn finish_unkept(&mut self, mark: LogMark) {
        (self.mark, self.sealed) = (mark, mark.len.get());
        self.grow_file_to(self.sealed, false);
        self.skip_to(self.sealed);
    }
}

/// The seal for `offset`, after bytes whose CRC is `crc`, and the mark of the log that ends with it.
fn seal_at(offset: u32, crc: u32, before: LogMark, synced: u32) -> (Seal, LogMark) {
    let seal = Seal::new(before.id.get(), before.salt.get(), offset, crc, synced);
    let len = offset + SEAL_BYTES as u32;
    (seal, LogMark { len: len.into(), crc: seal.crc_at_end().into(), ..before })
}
