//! Taking records in: one thread's partitions, in memory and spilled.

use std::sync::Arc;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::pool::Pool;
use super::spill::{Reader, Spill, Stretch};
use super::{Job, PARTITION_BITS, PARTITION_COUNT};
use crate::error::{Error, Result};
use crate::limits::MAX_INLINE_VALUE_BYTES;
use crate::record::{Head, Op};
use crate::storage::memory::prefetch;
use crate::table_id::TableId;

const RECORDS_PER_REPORT: u64 = 1 << 14;

/// The value of an [`Op::InsertSpilled`].
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct SpilledValue {
    pub(super) producer: U32,
    pub(super) stretch: Stretch,
}

#[derive(Default)]
pub(super) struct Partition {
    /// The free part of the last chunk.
    address: usize,
    room: usize,
    pub(super) record_count: u64,
    pub(super) total_bytes: u64,
    /// Records run on from one chunk into the next.
    chunks: Vec<usize>,
    /// Each spilled stretch is followed by a link to the one before, which takes no memory.
    last_spilled: Stretch,
}

pub(crate) struct Producer {
    job: Arc<Job>,
    number: u32,
    pub(super) partitions: Box<[Partition; PARTITION_COUNT]>,
    pub(super) pool: Pool,
    pub(super) spill: Option<Spill>,
    /// Partitions spill in turn, so each has grown for a whole round when it does.
    next_to_spill: usize,
    pub(super) unreported: u64,
    /// A load that lost a record must not finish.
    pub(super) failure: Option<Error>,
}

impl Producer {
    pub(super) fn new(job: Arc<Job>, number: u32, memory_bytes: usize) -> Self {
        Self {
            job,
            number,
            partitions: Box::new(std::array::from_fn(|_| Partition::default())),
            pool: Pool::new(memory_bytes),
            spill: None,
            next_to_spill: 0,
            unreported: 0,
            failure: None,
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let op = Op::insert_into(self.job.table);
        op.check_sizes(key.len(), value.len())?;
        self.unreported += 1;
        let index = (self.job.order().rank(key) >> (64 - PARTITION_BITS)) as usize;
        let head = Head::new(op, TableId::DEFAULT, key.len(), value.len());
        let len = head.len() + key.len() + value.len();
        let partition = &mut self.partitions[index];
        // A chunk is shorter than any long value, and a failure leaves no room anywhere.
        if len + Head::MAX_BYTES > partition.room || self.unreported >= RECORDS_PER_REPORT {
            return self.add_slowly(index, op, key, value);
        }
        let target = self.pool.bytes_mut(partition.address, len + Head::MAX_BYTES);
        prefetch(target.as_ptr().wrapping_add(len + 128));
        target[..Head::MAX_BYTES].copy_from_slice(&head.padded());
        target[head.len()..][..key.len()].copy_from_slice(key);
        target[head.len() + key.len()..len].copy_from_slice(value);
        partition.address += len;
        partition.room -= len;
        partition.record_count += 1;
        partition.total_bytes += len as u64;
        Ok(())
    }

    #[inline(never)]
    fn add_slowly(&mut self, index: usize, op: Op, key: &[u8], value: &[u8]) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.try_add(index, op, key, value).inspect_err(|error| {
            self.failure = Some(error.clone());
            self.partitions.iter_mut().for_each(|partition| partition.room = 0);
        })
    }

    fn try_add(&mut self, index: usize, op: Op, key: &[u8], value: &[u8]) -> Result<()> {
        if self.unreported >= RECORDS_PER_REPORT {
            self.job.report(std::mem::take(&mut self.unreported), 0)?;
        }
        if op == Op::Insert && value.len() > MAX_INLINE_VALUE_BYTES {
            self.job.report(std::mem::take(&mut self.unreported), 0)?;
            let producer = self.number.into();
            let spill = open_spill(&mut self.spill, &self.job, &self.pool)?;
            spill.append(value)?;
            let spilled = SpilledValue { producer, stretch: spill.end_stretch() };
            return self.try_add(index, Op::InsertSpilled, key, spilled.as_bytes());
        }
        let head = Head::new(op, TableId::DEFAULT, key.len(), value.len());
        let parts = [&head.padded()[..head.len()], key, value];
        let len = head.len() + key.len() + value.len();
        self.partitions[index].record_count += 1;
        self.partitions[index].total_bytes += len as u64;
        if len > self.pool.capacity() {
            return self.spill_partition(index, &parts);
        }
        while self.partitions[index].room + self.pool.room() < len {
            self.next_to_spill = (self.next_to_spill + 1) % PARTITION_COUNT;
            self.spill_partition(self.next_to_spill, &[])?;
        }
        parts.into_iter().for_each(|part| self.partitions[index].append(&mut self.pool, part));
        Ok(())
    }

    /// Moves a partition's chunks to the spill file, followed by `more`.
    fn spill_partition(&mut self, index: usize, more: &[&[u8]]) -> Result<()> {
        let partition = &mut self.partitions[index];
        if partition.chunks.is_empty() && more.is_empty() {
            return Ok(());
        }
        let spill = open_spill(&mut self.spill, &self.job, &self.pool)?;
        for bytes in partition.in_memory(&self.pool).chain(more.iter().copied()) {
            spill.append(bytes)?;
        }
        let earlier = std::mem::replace(&mut partition.last_spilled, spill.end_stretch());
        self.pool.give_back(std::mem::take(&mut partition.chunks));
        partition.room = 0;
        spill.append_link(earlier)
    }

    /// Leaves the memory to the sort.
    pub(super) fn spill_all(&mut self) -> Result<()> {
        (0..PARTITION_COUNT).try_for_each(|index| self.spill_partition(index, &[]))?;
        self.pool = Pool::new(0);
        Ok(())
    }

    /// The parts of a partition, in the order that they were added. Requires a flushed spill.
    pub(super) fn parts(&self, index: usize) -> Result<impl Iterator<Item = Part<'_>>> {
        let partition = &self.partitions[index];
        let mut stretches = Vec::new();
        let mut stretch = partition.last_spilled;
        while let Some(spill) = self.spill.as_ref().filter(|_| stretch.len() > 0) {
            stretches.push((spill, stretch));
            stretch = spill.read_link(stretch)?;
        }
        let spilled = stretches
            .into_iter()
            .rev()
            .map(|(spill, stretch)| Part::Spilled(spill.reader(stretch)));
        Ok(spilled.chain(partition.in_memory(&self.pool).map(Part::InMemory)))
    }
}

fn open_spill<'a>(spill: &'a mut Option<Spill>, job: &Job, pool: &Pool) -> Result<&'a mut Spill> {
    let staging_bytes = (pool.capacity() / 16).clamp(512, 256 << 10).next_power_of_two();
    Ok(match spill {
        Some(spill) => spill,
        None => spill.insert(Spill::create(&job.home, staging_bytes)?),
    })
}

impl Partition {
    /// Requires room in the pool.
    fn append(&mut self, pool: &mut Pool, mut bytes: &[u8]) {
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

    fn in_memory<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a [u8]> {
        self.chunks.iter().enumerate().map(move |(number, &address)| {
            let unused = if number + 1 == self.chunks.len() { self.room } else { 0 };
            pool.bytes(address, pool.chunk_bytes() - unused)
        })
    }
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
