//! The entries that an iterator has scanned and not yet given, as their stored bytes.

use std::borrow::Cow;
use std::collections::VecDeque;

use crate::api::iter::Mark;
use crate::model::error::Result;
use crate::read::{Start, View};
use crate::tree::{Flow, Stop, finished};

/// A chunk takes no further entry once it has this many bytes.
pub(super) const CHUNK_BYTES: usize = 256 << 10;
/// A longer value is copied only once, into memory that the caller then owns.
const MOST_SHARED_BYTES: usize = 512;
/// A guess at an entry's size, by which a new chunk's memory is sized.
const USUAL_ENTRY_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Chunk {
    /// The keys, each followed by its value unless that is long.
    bytes: Vec<u8>,
    entries: VecDeque<Kept>,
    /// The size of all entries since the chunk was filled.
    pub(super) size_bytes: usize,
}

struct Kept {
    start: u32,
    value_start: u32,
    end: u32,
    long_value: Option<Box<[u8]>>,
}

/// The part of a table that a chunk is filled from.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    /// All up to this place, or to the table's end.
    Before(Option<Start<'a>>),
    /// The rest of the start's set. Its key is not kept.
    Set,
}

impl Chunk {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.bytes.clear();
        self.size_bytes = 0;
    }

    /// Takes the entries from `start` on in place of its own, until it has `count` of them or
    /// `most_bytes`. Returns the place of the first that it had no room for.
    pub(super) fn fill(
        &mut self,
        view: &View<'_>,
        (start, part): (Start<'_>, Part<'_>),
        (count, most_bytes): (usize, usize),
    ) -> Result<Option<Mark>> {
        self.clear();
        if self.bytes.capacity() == 0 {
            self.entries.reserve(count.min(32));
            self.bytes.reserve(count.min(32) * USUAL_ENTRY_BYTES);
        }
        let mut rest = None;
        let mut offer = |key: &[u8], kept_key: &[u8], value: &[u8]| {
            if self.entries.len() >= count || self.size_bytes >= most_bytes {
                rest = Some(Mark::of_entry(view, key, value));
                return Err(Stop::Satisfied);
            }
            self.push(kept_key, value);
            Ok(())
        };
        let key = start.at.key;
        finished(match part {
            Part::Before(end) => {
                scan_between(view, start, end, |key, value| offer(key, key, value))
            }
            Part::Set => view.scan_members(key, start.member, &mut |value| offer(key, &[], value)),
        })?;
        Ok(rest)
    }

    #[inline(always)]
    fn push(&mut self, key: &[u8], value: &[u8]) {
        let (start, is_long) = (self.bytes.len() as u32, value.len() > MOST_SHARED_BYTES);
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(if is_long { &[] } else { value });
        let (value_start, end) = (start + key.len() as u32, self.bytes.len() as u32);
        self.entries.push_back(Kept {
            start,
            value_start,
            end,
            long_value: is_long.then(|| value.into()),
        });
        self.size_bytes += key.len() + value.len();
    }

    #[inline(always)]
    pub(super) fn pop_front(&mut self) -> Option<(&[u8], Cow<'_, [u8]>)> {
        self.entries.pop_front().map(|kept| kept.read(&self.bytes))
    }

    #[inline(always)]
    pub(super) fn pop_back(&mut self) -> Option<(&[u8], Cow<'_, [u8]>)> {
        self.entries.pop_back().map(|kept| kept.read(&self.bytes))
    }

    pub(super) fn visit(mut self, visit: &mut impl FnMut(&[u8], &[u8]) -> Flow) -> Flow {
        while let Some((key, value)) = self.pop_front() {
            visit(key, &value)?;
        }
        Ok(())
    }
}

impl Kept {
    #[inline(always)]
    fn read(self, bytes: &[u8]) -> (&[u8], Cow<'_, [u8]>) {
        let [start, value_start, end] =
            [self.start, self.value_start, self.end].map(|at| at as usize);
        let value = match self.long_value {
            Some(value) => Cow::Owned(value.into()),
            None => Cow::Borrowed(&bytes[value_start..end]),
        };
        (&bytes[start..value_start], value)
    }
}

/// Visits the entries from `start` up to `end`. Only an iterator that has gone backward ends within a set.
#[inline(always)]
pub(super) fn scan_between(
    view: &View<'_>,
    start: Start<'_>,
    end: Option<Start<'_>>,
    mut visit: impl FnMut(&[u8], &[u8]) -> Flow,
) -> Flow {
    let in_set = end.filter(|end| !end.member.is_empty());
    if in_set.is_none_or(|end| start.at < end.at) {
        view.scan(start, end.map(|end| end.at), &mut visit)?;
    }
    let Some(Start { at, member: end }) = in_set else { return Ok(()) };
    let first = if start.at == at { start.member } else { &[] };
    let mut has_ended = false;
    let flow = view.scan_members(at.key, first, &mut |member| {
        has_ended = member >= end;
        if has_ended { Err(Stop::Satisfied) } else { visit(at.key, member) }
    });
    if has_ended { Ok(()) } else { flow }
}
