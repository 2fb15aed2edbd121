//! A log as its readers see it: a mapped front, and a tail in memory.
//!
//! The tail holds all that is visible and not yet synced. Should the system fail to store such
//! bytes, it may drop them from its cache, and the map would show what the file held before.
#![expect(unsafe_code, reason = "lends out the front of a log")]

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::{HEADER_BYTES, Records};
use crate::model::damage::Place;
use crate::model::error::{Error, Result};
use crate::model::growth::next_capacity;
use crate::model::record::Record;
use crate::model::work::count_step;
use crate::storage::memory::{Appender, Arena, prefetch};
use crate::storage::{File, Mapping};

/// Sees the log up to the end of its tail, and what is added to that tail later.
#[derive(Clone)]
pub(crate) struct LogView {
    /// Absent for a transaction's own writes.
    file: Option<Arc<File>>,
    /// Absent when the tail is all that may be read.
    map: Option<Arc<Mapping>>,
    tail: Arc<Arena>,
    tail_start: u32,
}

impl LogView {
    #[inline]
    pub(crate) fn len(&self) -> u32 {
        self.tail_start + self.tail.bytes().len() as u32
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.tail.capacity()
    }

    /// The bytes from `offset` to the end of the front or the tail. No record straddles them.
    #[inline(always)]
    pub(super) fn bytes_from(&self, offset: u32) -> &[u8] {
        match (offset.checked_sub(self.tail_start), &self.map) {
            (Some(in_tail), _) => self.tail.bytes().get(in_tail as usize..).unwrap_or_default(),
            // SAFETY: the front is in the file, and is never written again while a root that names
            // this log is read. Whoever holds a view holds such a root, in the process that mapped it.
            (None, Some(map)) => unsafe { map.pinned(offset as usize..self.tail_start as usize) },
            (None, None) => &[],
        }
    }

    #[inline(always)]
    pub(crate) fn record_at(&self, offset: u32) -> Result<Record<'_>> {
        count_step();
        Record::at(self.bytes_from(offset)).ok_or_else(|| self.malformed(offset))
    }

    /// Where the record at `offset` ends.
    pub(crate) fn end_of(&self, offset: u32) -> Result<u32> {
        let mut rest = self.bytes_from(offset);
        let before = rest.len();
        Record::take(&mut rest).ok_or_else(|| self.malformed(offset))?;
        Ok(offset + (before - rest.len()) as u32)
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, offset: u32) {
        let start = self.bytes_from(offset).as_ptr();
        prefetch(start);
        prefetch(start.wrapping_add(32));
    }

    /// Visits the records in `range`, each with its offset.
    #[inline]
    pub(crate) fn for_each<'a>(
        &'a self,
        range: Range<u32>,
        mut visit: impl FnMut(u32, Record<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut offset = range.start.max(HEADER_BYTES);
        let mut rest: &[u8] = &[];
        while offset < range.end {
            if rest.is_empty() {
                rest = self.bytes_from(offset);
            }
            count_step();
            let before = rest.len();
            let record = Record::take(&mut rest).ok_or_else(|| self.malformed(offset))?;
            visit(offset, record)?;
            offset += (before - rest.len()) as u32;
        }
        Ok(())
    }

    #[cold]
    pub(crate) fn malformed(&self, offset: u32) -> Error {
        let path = self.file.as_deref().map_or(Path::new(""), File::path);
        Error::damaged(path, Place::Log { offset }, "the record makes no sense")
    }
}

/// The writing end of a [`LogView`].
pub(crate) struct Tail {
    appender: Appender,
    view: LogView,
}

impl Tail {
    pub(super) fn new(file: Option<Arc<File>>, map: Option<Arc<Mapping>>) -> Self {
        let appender = Appender::with_capacity(0);
        let view = LogView { file, map, tail: appender.arena().clone(), tail_start: 0 };
        Self { appender, view }
    }

    /// A log with no file, for a transaction's own writes.
    pub(crate) fn in_memory() -> Self {
        let mut tail = Self::new(None, None);
        tail.view.tail_start = HEADER_BYTES;
        tail
    }

    #[inline]
    pub(crate) fn view(&self) -> &LogView {
        &self.view
    }

    #[inline(always)]
    pub(crate) fn room(&self) -> usize {
        self.appender.room()
    }

    pub(super) fn start(&self) -> u32 {
        self.view.tail_start
    }

    /// Requires room.
    #[inline(always)]
    pub(crate) fn append(&mut self, bytes: &[u8]) {
        self.appender.append(bytes);
    }

    /// Requires room.
    #[inline(always)]
    pub(crate) fn append_records(&mut self, records: Records<'_>) {
        self.appender.append_all(records);
    }

    /// Moves to a copy with room for `len` more bytes, within `most_bytes` if that is enough.
    pub(crate) fn grow(&mut self, len: usize, most_bytes: usize) {
        let needed = self.view.tail.bytes().len() + len;
        self.keep_from(self.start(), next_capacity(needed, 2 * needed, most_bytes));
    }

    /// Moves to a tail that starts at `offset`, with a copy of what the log has from there on.
    /// Earlier views see no later bytes.
    pub(super) fn keep_from(&mut self, offset: u32, capacity_bytes: usize) {
        let mut appender = Appender::with_capacity(capacity_bytes);
        if offset < self.start() {
            appender.append(self.view.bytes_from(offset));
        }
        appender.append(self.view.bytes_from(offset.max(self.start())));
        (self.view.tail, self.view.tail_start) = (appender.arena().clone(), offset);
        self.appender = appender;
    }

    /// Has later views read the front through `map`.
    pub(super) fn set_map(&mut self, map: Option<Arc<Mapping>>) {
        self.view.map = map;
    }

    /// Moves to a copy without the bytes from `offset` on, which lies in the tail.
    pub(super) fn cut_at(&mut self, offset: u32) {
        let (old, len) = (self.view.tail.clone(), (offset - self.start()) as usize);
        self.appender = Appender::with_capacity(len);
        self.appender.append(&old.bytes()[..len]);
        self.view.tail = self.appender.arena().clone();
    }

    /// Appends the bytes of `file` in `range`, and shows `visit` each piece. Requires room.
    pub(super) fn read(
        &mut self,
        file: &File,
        range: Range<u32>,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        file.read_pieces(range.start.into()..range.end.into(), |_, piece| {
            visit(piece);
            self.append(piece);
            Ok(())
        })
    }
}
