//! Finding out how much of a stored log counts.
//!
//! A log counts up to its last intact write. That must be no less than the root, the witness or any
//! later seal says was durable. If it is less, the log is damaged. If not, the rest is a torn tail.

use std::ops::Range;

use memchr::memmem::Finder;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use super::log::continue_crc;
use super::seal::{Marker, SEAL_BYTES, Seal};
use super::{END_BYTE, HEADER_BYTES, Log, LogFile, LogMark, LogView, MAGIC, OFFSET_BITS};
use crate::model::damage::{Damage, Place};
use crate::model::error::{Error, Result};
use crate::model::growth::next_capacity;

const READ_BYTES: usize = 128 << 10;

/// How far past the root's mark to look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Not at all: the log is frozen, or is being checked up to a known end.
    ToMark,
    /// To the end of the file.
    Whole,
    /// To the first end byte, for a reader that keeps up with a live writer.
    Recent,
}

/// What a pass over a log found.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Replay {
    /// The end of the last intact write, and the CRC up to there.
    pub(crate) end: u32,
    crc: u32,
    /// The most that the root, the witness or a seal says was durable.
    vouched: u32,
    /// Whether the log lacks its end byte at `end`, or has writes of its own beyond it.
    pub(crate) has_torn_tail: bool,
}

impl LogFile {
    /// Reads on from `from`, which is the start or the end of an intact write.
    fn scan(&self, from: Replay, mark: LogMark, reach: Reach) -> Result<Replay> {
        let marker = Marker::new(mark.id.get());
        let finder = Finder::new(marker.as_bytes());
        let limit = match reach {
            Reach::ToMark => mark.len.get(),
            Reach::Whole | Reach::Recent => u32::MAX,
        };
        let limit = self.file.size()?.min(limit.into()).min((1 << OFFSET_BITS) - 1) as u32;
        let vouched = from.vouched.max(mark.len.get()).max(HEADER_BYTES);
        let mut found = Replay { vouched, has_torn_tail: false, ..from };
        let (mut summed, mut crc) = (from.end, from.crc);
        let mut buffer = vec![0; READ_BYTES.min(limit.saturating_sub(from.end) as usize)];
        let (mut start, mut ends_cleanly) = (from.end, false);
        while start < limit {
            let wanted = buffer.len().min((limit - start) as usize);
            let len = self.file.read_up_to(&mut buffer[..wanted], start.into())?;
            let piece = &buffer[..len];
            let mut sum_to = |end: u32| {
                crc = continue_crc(crc, &piece[(summed - start) as usize..(end - start) as usize]);
                summed = end;
                crc
            };
            for at in finder.find_iter(piece) {
                let Ok((seal, _)) = Seal::ref_from_prefix(&piece[at..]) else { break };
                found.judge(seal, start + at as u32, sum_to(start + at as u32), mark);
            }
            let after_end = found.end.checked_sub(start).map(|at| piece.get(at as usize));
            if let Some(byte) = after_end {
                ends_cleanly = byte == Some(&END_BYTE);
            }
            let has_met_end = after_end == Some(Some(&END_BYTE)) && found.is_whole();
            if len < READ_BYTES || reach == Reach::Recent && has_met_end {
                break;
            }
            // A seal that the piece cuts off starts the next one.
            let next = start + (len - SEAL_BYTES + 1) as u32;
            sum_to(next);
            start = next;
        }
        found.has_torn_tail |= !ends_cleanly && reach != Reach::ToMark;
        Ok(found)
    }

    /// Scans, and fails if less is intact than was vouched for.
    fn replay(&self, mut from: Replay, mark: LogMark, reach: Reach) -> Result<Replay> {
        loop {
            let found = self.scan(from, mark, reach)?;
            if found.is_whole() {
                return Ok(found);
            }
            // A live writer may have filled the gap since it was read.
            if found.end == from.end && !from.is_whole() {
                let problem = match found.end {
                    0 => "it is not the log that the index expects",
                    _ => "commits that were once durable are unreadable or missing",
                };
                let place = Place::Log { offset: found.end };
                return Err(Error::damaged(self.file.path(), place, problem));
            }
            from = found;
        }
    }

    /// Checks the stored bytes against `mark`.
    pub(crate) fn check(&self, mark: LogMark) -> Result<()> {
        self.replay(Replay::default(), mark, Reach::ToMark).map(drop)
    }

    /// Checks against `mark` the bytes that `view` reads.
    pub(crate) fn check_view(&self, view: &LogView, mark: LogMark) -> Result<()> {
        let front = view.bytes_from(0);
        let parts = [front, view.bytes_from(front.len() as u32)];
        if mark.crc == parts.into_iter().fold(0, continue_crc) {
            return Ok(());
        }
        // The seals tell where the damage is.
        self.check(mark)?;
        Err(self.changed_as_read(0))
    }

    /// The id that the file's header gives. It means nothing if the file is no log.
    pub(crate) fn stored_id(&self) -> Result<u64> {
        let mut header = Seal::new_zeroed();
        self.file.read_up_to(header.as_mut_bytes(), MAGIC.len() as u64)?;
        Ok(header.log_id())
    }

    /// Whether the file holds an intact write of the log with this id, besides its header.
    pub(crate) fn has_commits(&self, id: u64) -> Result<bool> {
        // Under a mark beyond the end, each write counts whose CRC is right.
        let mark = LogMark { id: id.into(), len: u32::MAX.into(), ..LogMark::default() };
        Ok(self.scan(Replay::default(), mark, Reach::ToMark)?.end > HEADER_BYTES)
    }

    /// Says that what follows `offset` does not count.
    pub(crate) fn dropped_tail(&self, offset: u32) -> Damage {
        let problem = "the log breaks off here: a crash tore a write, or commits have been lost";
        Damage {
            path: self.file.path().into(),
            place: Place::Log { offset },
            problem,
            affects: None,
        }
    }

    fn changed_as_read(&self, offset: u32) -> Error {
        Error::damaged(self.file.path(), Place::Log { offset }, "it changed as it was read")
    }
}

impl Replay {
    /// How much of the log is not known to be durable.
    pub(crate) fn unsynced_bytes(self) -> usize {
        self.end.saturating_sub(self.vouched) as usize
    }

    fn is_whole(self) -> bool {
        self.end >= self.vouched
    }

    /// Takes in a seal that lies at `offset`, after bytes whose CRC is `crc`.
    fn judge(&mut self, seal: &Seal, offset: u32, crc: u32, mark: LogMark) {
        let end = offset + SEAL_BYTES as u32;
        let crc_at_end = || continue_crc(crc, seal.as_bytes());
        let counts = match end.cmp(&mark.len.get()) {
            // These may carry an earlier salt, and the mark's CRC covers them.
            std::cmp::Ordering::Less => true,
            std::cmp::Ordering::Equal => mark.crc == crc_at_end(),
            std::cmp::Ordering::Greater if seal.is_genuine(mark.salt.get(), offset) => {
                self.vouched = self.vouched.max(seal.synced.get());
                self.has_torn_tail = true;
                self.end >= mark.len.get()
            }
            std::cmp::Ordering::Greater => false,
        };
        if counts && seal.crc == crc {
            (self.end, self.crc) = (end, crc_at_end());
            self.has_torn_tail = false;
        }
    }
}

impl Log {
    /// Finds the intact writes past the present end. `mark` is the newest root's, and the log must
    /// reach as far as is `witnessed`.
    pub(crate) fn look_ahead(
        &mut self,
        mark: LogMark,
        witnessed: u32,
        reach: Reach,
    ) -> Result<Replay> {
        let (end, crc) = (self.mark.len.get(), self.mark.crc.get());
        let vouched = self.synced.max(witnessed);
        let found =
            self.file.replay(Replay { end, crc, vouched, has_torn_tail: false }, mark, reach)?;
        self.map_up_to(found.end.into());
        Ok(found)
    }

    /// Whether the file still breaks off at the present end. A live writer completes its write.
    pub(crate) fn still_breaks_off(&mut self) -> Result<bool> {
        let found = self.look_ahead(self.mark, 0, Reach::Whole)?;
        Ok(found.has_torn_tail && found.end == self.mark.len.get())
    }

    /// Moves the end to what was `found`. `most_bytes` is as in [`TailSize`](super::TailSize).
    pub(crate) fn take_in(
        &mut self,
        found: Replay,
        mark: LogMark,
        most_bytes: usize,
    ) -> Result<()> {
        let (fresh, unsynced) = (self.mark.len.get()..found.end, found.vouched..found.end);
        if self.is_mapped() && self.tail.room() < fresh.len() {
            self.skip_to(found.end);
            if unsynced.len() <= most_bytes {
                let capacity = next_capacity(unsynced.len(), 2 * unsynced.len(), most_bytes);
                self.tail.keep_from(unsynced.start, capacity);
            }
        } else if let Err(error) = self.copy_to_memory(fresh, found.crc, most_bytes) {
            self.tail.cut_at(self.mark.len.get());
            return Err(error);
        }
        self.accept(found, mark);
        Ok(())
    }

    /// Moves the end to what was `found`, and leaves the records unread.
    pub(crate) fn pass_over(&mut self, found: Replay, mark: LogMark) {
        self.skip_to(found.end);
        self.accept(found, mark);
    }

    fn accept(&mut self, found: Replay, mark: LogMark) {
        self.mark = LogMark { len: found.end.into(), crc: found.crc.into(), ..mark };
        self.sealed = found.end;
        (self.synced, self.has_torn_tail) = (found.vouched, found.has_torn_tail);
    }

    fn copy_to_memory(&mut self, fresh: Range<u32>, end_crc: u32, most_bytes: usize) -> Result<()> {
        if self.tail.room() < fresh.len() {
            self.tail.grow(fresh.len(), most_bytes);
        }
        let mut crc = self.mark.crc.get();
        self.tail.read(&self.file.file, fresh.clone(), |piece| crc = continue_crc(crc, piece))?;
        if crc == end_crc { Ok(()) } else { Err(self.file.changed_as_read(fresh.start)) }
    }

    /// Makes a recovered log durable, and ready for writes once a root has its new mark.
    pub(crate) fn settle(&mut self, new_salt: u64) -> Result<()> {
        if std::mem::take(&mut self.has_torn_tail) {
            // Spares the next recovery a report of the same loss. Nothing rests on this byte.
            self.file.file.write(&[END_BYTE], self.mark.len.get().into())?;
        }
        let unsynced = u64::from(self.synced)..self.mark.len.get().into();
        if !unsynced.is_empty() {
            // After a failed sync, the cache holds as clean what the disk lacks. Only writing
            // the bytes again makes a sync store them.
            let file = &self.file.file;
            file.read_pieces(unsynced, |offset, piece| file.write(piece, offset))?;
            file.sync()?;
            self.file.check(self.mark)?;
        }
        self.synced = self.mark.len.get();
        self.mark.salt = new_salt.into();
        Ok(())
    }
}
