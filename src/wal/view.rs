//! A log as its readers see it: a mapped front, and a tail in memory.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::HEADER_BYTES;
use crate::damage::Place;
use crate::error::{Error, Result};
use crate::record::Record;
use crate::storage::memory::{Appender, Arena, prefetch};
use crate::storage::{File, Mapping};

/// Sees the log up to the end of its tail, and what is added to that tail later.
#[derive(Clone)]
pub(crate) struct LogView {
    /// Absent for a transaction's own writes.
    file: Option<Arc<File>>,
    /// Absent when the tail is the whole log, or all of it that can be trusted.
    map: Option<Arc<Mapping>>,
    tail: Arc<Arena>,
    tail_start: u32,
}

impl LogView {
    #[inline(always)]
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
            (None, Some(map)) => map.pinned(offset as usize..self.tail_start as usize),
            (None, None) => &[],
        }
    }

    #[inline(always)]
    pub(crate) fn record_at(&self, offset: u32) -> Result<Record<'_>> {
        Record::at(self.bytes_from(offset)).ok_or_else(|| self.malformed(offset))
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
        let problem = match self.map.is_none() && offset < self.tail_start {
            true => "it cannot be trusted since a sync failed; reopen the index",
            false => "the record makes no sense",
        };
        Error::damaged(path, Place::Log { offset }, problem)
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

    #[inline(always)]
    pub(crate) fn view(&self) -> &LogView {
        &self.view
    }

    #[inline(always)]
    pub(crate) fn room(&self) -> usize {
        self.appender.room()
    }

    /// Requires room.
    #[inline(always)]
    pub(crate) fn append(&mut self, bytes: &[u8]) {
        self.appender.append(bytes);
    }

    /// Moves to a copy with room for `len` more bytes. Earlier views see no later bytes.
    pub(crate) fn grow(&mut self, len: usize) {
        let old = self.view.tail.clone();
        let mut appender = Appender::with_capacity(old.bytes().len() + len.max(old.capacity() / 2));
        appender.append(old.bytes());
        self.replace(appender);
    }

    /// Starts an empty tail at `offset`. Requires that the map holds all before it.
    pub(super) fn restart(&mut self, offset: u32, capacity_bytes: usize) {
        self.view.tail_start = offset;
        self.replace(Appender::with_capacity(capacity_bytes));
    }

    /// Moves the mapped bytes from `offset` on into the tail, or gives up the map if that would
    /// take more than `most_bytes`.
    pub(super) fn detach_from(&mut self, offset: u32, most_bytes: usize) {
        if offset >= self.view.tail_start {
            return;
        }
        let old = self.view.clone();
        let parts = [old.bytes_from(offset), old.tail.bytes()];
        if parts[0].len() > most_bytes {
            self.view.map = None;
            return;
        }
        self.restart(offset, parts[0].len() + parts[1].len());
        parts.into_iter().for_each(|part| self.append(part));
    }

    fn replace(&mut self, appender: Appender) {
        self.view.tail = appender.arena().clone();
        self.appender = appender;
    }
}
