//! The witness: a note in the index file of how far the active log is synced.
//!
//! A log that has lost its end looks like one that never was longer, so something outside it must
//! know. Roots do, but only now and then. The witness is written after every sync of the log, and is
//! never synced itself. So it is never ahead of the log, and after a kill it is not behind either.
//! One that is torn, stale or absent says nothing.

use xxhash_rust::xxh3::xxh3_64_with_seed;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, Unaligned};

use super::LogMark;
use crate::model::error::{Error, Result};
use crate::storage::File;
use crate::sync::Mutex;

#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
struct Note {
    log_id: U64,
    synced: U32,
    /// Covers the two fields above, and the log's salt.
    check: U64,
}

impl Note {
    fn of(mark: LogMark) -> Self {
        let note = Self { log_id: mark.id, synced: mark.len, check: U64::ZERO };
        let checked = &note.as_bytes()[..std::mem::offset_of!(Self, check)];
        Self { check: xxh3_64_with_seed(checked, mark.salt.get()).into(), ..note }
    }
}

/// The writer's side. Its lock is held across each write, so none lands where the witness has left.
pub(crate) struct Witness(Mutex<Place>);

struct Place {
    /// Where in the index file the published root says that the witness is.
    offset: Option<u64>,
    last: Option<Note>,
}

impl Witness {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Place { offset: None, last: None }))
    }

    /// How far the witness at `offset` says that the log of `mark` is synced, or else zero.
    pub(crate) fn read(index: &File, offset: u64, mark: LogMark) -> u32 {
        let mut note = Note::new_zeroed();
        index.read_up_to(note.as_mut_bytes(), offset).map(drop).unwrap_or_else(Error::warn);
        if note == Note::of(LogMark { len: note.synced, ..mark }) { note.synced.get() } else { 0 }
    }

    /// Requires that the log is durable up to `mark`.
    pub(crate) fn write(&self, index: &File, mark: LogMark) -> Result<()> {
        let mut place = self.0.lock();
        place.last = Some(Note::of(mark));
        place.write(index)
    }

    /// Goes on at `offset`, with what it last said.
    pub(crate) fn move_to(&self, index: &File, offset: u64) -> Result<()> {
        let mut place = self.0.lock();
        if place.offset.replace(offset) == Some(offset) { Ok(()) } else { place.write(index) }
    }

    /// Writes nothing more until it is moved.
    pub(crate) fn pause(&self) {
        self.0.lock().offset = None;
    }

    /// Pauses, with nothing to say, as no log is left.
    pub(crate) fn end(&self) {
        *self.0.lock() = Place { offset: None, last: None };
    }
}

impl Place {
    fn write(&self, index: &File) -> Result<()> {
        self.offset.zip(self.last).map_or(Ok(()), |(at, note)| index.write(note.as_bytes(), at))
    }
}
