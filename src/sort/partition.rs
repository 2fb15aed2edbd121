//! One producer's records whose ranks start alike: in chunks of memory, and spilled.

use std::time::Instant;

use zerocopy::IntoBytes;

use super::pool::Pool;
use super::spill::{Reader, Spill, Stretch};
use crate::model::error::Result;
use crate::model::record::Head;
use crate::storage::memory::{CACHE_LINE_BYTES, prefetch};

/// A partition remembers one stretch for each so many bytes of a chunk.
const CHUNK_BYTES_PER_STRETCH: usize = 256;

/// A number of records, and the bytes that they take.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub(crate) record_count: u64,
    pub(crate) total_bytes: u64,
}

impl Size {
    #[inline(always)]
    pub(super) fn plus(self, other: Self) -> Self {
        let record_count = self.record_count + other.record_count;
        Self { record_count, total_bytes: self.total_bytes + other.total_bytes }
    }

    #[inline]
    pub(super) fn count(&mut self, record_bytes: usize) {
        *self = self.plus(Self { record_count: 1, total_bytes: record_bytes as u64 });
    }

    pub(super) fn sorting_bytes(self) -> usize {
        let overhead_bytes = self.record_count * super::piece::OVERHEAD_BYTES as u64;
        (self.total_bytes + overhead_bytes).try_into().unwrap_or(usize::MAX)
    }
}

#[derive(Default)]
pub(super) struct Partition {
    /// The free part of the last chunk.
    address: usize,
    pub(super) room: usize,
    pub(super) size: Size,
    /// Records run on from one chunk into the next.
    chunks: Vec<usize>,
    /// The latest spilled stretches. When they grow many, their list is spilled in turn, with the
    /// list before it at its end.
    spilled: Vec<Stretch>,
    last_list: Stretch,
}

impl Partition {
    /// Adds a record if the last chunk has room for it, and says whether it did.
    #[inline(always)]
    pub(super) fn add_if_room(
        &mut self,
        pool: &mut Pool,
        head: Head,
        key: &[u8],
        value: &[u8],
    ) -> bool {
        let len = head.len() + key.len() + value.len();
        if len + Head::MAX_BYTES > self.room {
            return false;
        }
        let target = pool.bytes_mut(self.address, len + Head::MAX_BYTES);
        // The partition's next record will be about as long.
        let next = target.as_ptr().wrapping_add(len + CACHE_LINE_BYTES);
        prefetch(next);
        if len > CACHE_LINE_BYTES {
            (1..=2).for_each(|line| prefetch(next.wrapping_add(line * CACHE_LINE_BYTES)));
        }
        target[..Head::MAX_BYTES].copy_from_slice(&head.padded());
        copy(&mut target[head.len()..][..key.len()], key);
        copy(&mut target[head.len() + key.len()..len], value);
        (self.address, self.room) = (self.address + len, self.room - len);
        self.size.count(len);
        true
    }

    /// Requires room in the pool.
    #[inline]
    pub(super) fn append(&mut self, pool: &mut Pool, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.room == 0 {
                (self.address, self.room) = (pool.take(), pool.chunk_bytes());
                self.chunks.push(self.address);
            }
            let (now, later) = bytes.split_at(self.room.min(bytes.len()));
            pool.bytes_mut(self.address, now.len()).copy_from_slice(now);
            (self.address, self.room, bytes) =
                (self.address + now.len(), self.room - now.len(), later);
        }
    }

    pub(super) fn is_in_memory(&self) -> bool {
        !self.chunks.is_empty()
    }

    /// Moves the chunks to the spill file, followed by `more`.
    pub(super) fn spill(
        &mut self,
        pool: &mut Pool,
        spill: &mut Spill,
        more: &[&[u8]],
    ) -> Result<()> {
        let start = Instant::now();
        for bytes in self.in_memory(pool).chain(more.iter().copied()) {
            spill.append(bytes)?;
        }
        self.spilled.push(spill.end_stretch());
        if self.spilled.len() >= (pool.chunk_bytes() / CHUNK_BYTES_PER_STRETCH).max(2) {
            spill.append(self.spilled.as_bytes())?;
            spill.append(self.last_list.as_bytes())?;
            self.last_list = spill.end_stretch();
            self.spilled.clear();
        }
        pool.give_back(std::mem::take(&mut self.chunks), start.elapsed());
        self.room = 0;
        Ok(())
    }

    /// All the bytes, in the order that they were added. Requires a flushed spill.
    pub(super) fn parts<'a>(
        &'a self,
        pool: &'a Pool,
        spill: Option<&'a Spill>,
    ) -> Result<impl Iterator<Item = Part<'a>>> {
        let (mut lists, mut list) = (vec![self.spilled.clone()], self.last_list);
        while let Some(spill) = spill.filter(|_| list.len() > 0) {
            list = lists.push_mut(spill.read_list(list)?).pop().unwrap_or_default();
        }
        let stretches = lists.into_iter().rev().flatten();
        let spilled =
            stretches.filter_map(move |stretch| Some(Part::Spilled(spill?.reader(stretch))));
        Ok(spilled.chain(self.in_memory(pool).map(Part::InMemory)))
    }

    fn in_memory<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a [u8]> {
        self.chunks.iter().enumerate().map(move |(number, &address)| {
            let unused = if number + 1 == self.chunks.len() { self.room } else { 0 };
            pool.bytes(address, pool.chunk_bytes() - unused)
        })
    }
}

/// Spares the call to `memcpy` on the commonest lengths.
#[inline(always)]
fn copy(to: &mut [u8], from: &[u8]) {
    match from.len() {
        4..=8 => copy_ends::<4>(to, from),
        9..=16 => copy_ends::<8>(to, from),
        17..=32 => copy_ends::<16>(to, from),
        _ => to.copy_from_slice(from),
    }
}

#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
    let last = from.len() - N;
    to[..N].copy_from_slice(&from[..N]);
    to[last..][..N].copy_from_slice(&from[last..]);
}

/// Some of the bytes of a sequence of records.
pub(super) enum Part<'a> {
    InMemory(&'a [u8]),
    Spilled(Reader<'a>),
}

impl Part<'_> {
    /// Reads as much as there is and as fits, and returns how much.
    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        match self {
            Self::Spilled(reader) => reader.read(buffer),
            Self::InMemory(bytes) => {
                let (now, later) = bytes.split_at(bytes.len().min(buffer.len()));
                buffer[..now.len()].copy_from_slice(now);
                *bytes = later;
                Ok(now.len())
            }
        }
    }
}
