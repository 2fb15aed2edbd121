//! Taking records in: one thread's partitions, and when they spill.

use std::sync::Arc;

use super::long_values::{LongValues, MOST_CARRIED_BYTES, is_long};
use super::partition::{Part, Partition, Size};
use super::pool::Pool;
use super::sample::Sample;
use super::spill::Spill;
use super::{Job, PARTITION_BITS, PARTITION_COUNT};
use crate::model::error::{Error, Result};
use crate::model::record::{Head, Op, Record, put_record};
use crate::model::table_id::TableId;

const RECORDS_PER_REPORT: u64 = 1 << 14;
/// Up to this size, a load gains less from partitions and threads than it takes to set them up.
const MOST_UNDEALT_BYTES: usize = 768 << 10;

/// What each producer of a sort is given.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub(super) memory_bytes: usize,
    pub(super) producer_count: usize,
}

pub(crate) struct Producer {
    job: Arc<Job>,
    number: u32,
    share: Share,
    /// The first records, for as long as there are no partitions.
    undealt: Vec<u8>,
    pub(super) undealt_size: Size,
    pub(super) partitions: Box<[Partition]>,
    /// Of the records that have left `undealt`.
    pub(super) sample: Sample,
    pub(super) pool: Pool,
    pub(super) spill: Option<Spill>,
    pub(super) long_values: LongValues,
    /// Partitions spill in turn, so each has grown for a whole round when it does.
    next_to_spill: usize,
    /// The last key, for as long as the keys of an ordered table have come in order, each once.
    pub(super) last_in_order: Option<Vec<u8>>,
    pub(super) unreported: u64,
    /// A load that lost a record must not finish.
    pub(super) failure: Option<Error>,
}

impl Producer {
    pub(super) fn new(job: Arc<Job>, number: u32, share: Share) -> Self {
        Self {
            sample: Sample::new(&job),
            last_in_order: (!job.order().is_hash()).then(Vec::new),
            job,
            number,
            share,
            undealt: Vec::with_capacity(MOST_UNDEALT_BYTES.min(share.memory_bytes / 16)),
            undealt_size: Size::default(),
            partitions: Box::default(),
            pool: Pool::new(share.memory_bytes),
            spill: None,
            long_values: LongValues::default(),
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
        match &mut self.last_in_order {
            Some(last) if key > &last[..] => key.clone_into(last),
            Some(_) => self.last_in_order = None,
            None => {}
        }
        // A failure leaves no partitions.
        if self.unreported < RECORDS_PER_REPORT
            && !self.partitions.is_empty()
            && !is_long(op, value)
        {
            let rank = self.job.order().rank(key);
            let head = Head::new(op, TableId::DEFAULT, key.len(), value.len());
            let partition = &mut self.partitions[partition_of(rank)];
            if !self.sample.wants(rank) && partition.add_if_room(&mut self.pool, head, key, value) {
                return Ok(());
            }
        }
        self.add_slowly(op, key, value)
    }

    #[inline(never)]
    fn add_slowly(&mut self, op: Op, key: &[u8], value: &[u8]) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.try_add(op, key, value).inspect_err(|error| {
            (self.failure, self.partitions) = (Some(error.clone()), Box::default());
        })
    }

    #[inline(always)]
    fn try_add(&mut self, op: Op, key: &[u8], value: &[u8]) -> Result<()> {
        if value.len() > MOST_CARRIED_BYTES || self.unreported >= RECORDS_PER_REPORT {
            self.job.report(std::mem::take(&mut self.unreported), 0)?;
        }
        if is_long(op, value)
            && let Some((op, stand_in)) =
                self.long_values.put_away((&self.job, self.number, self.share), value)?
        {
            return self.keep(op, key, &stand_in);
        }
        self.keep(op, key, value)
    }

    #[inline(always)]
    fn keep(&mut self, op: Op, key: &[u8], value: &[u8]) -> Result<()> {
        let len = self.undealt.len();
        if len + Head::MAX_BYTES + key.len() + value.len() <= self.undealt.capacity() {
            put_record(&mut self.undealt, op, TableId::DEFAULT, key, value);
            self.undealt_size.count(self.undealt.len() - len);
            return Ok(());
        }
        self.start_dealing()?;
        self.deal(op, key, value)
    }

    /// Hands over the records of a load that never needed partitions.
    pub(super) fn take_undealt(&mut self) -> Vec<u8> {
        let mut rest = if self.sample.is_needed() { &self.undealt[..] } else { &[] };
        while let Some(Record { op, pair, .. }) = Record::take(&mut rest) {
            self.sample.offer(self.job.order().rank(pair.key()), op, pair.key(), pair.value());
        }
        std::mem::take(&mut self.undealt)
    }

    /// Makes the partitions if there are none yet, and moves the first records into them.
    pub(super) fn start_dealing(&mut self) -> Result<()> {
        if self.partitions.is_empty() {
            self.partitions = (0..PARTITION_COUNT).map(|_| Partition::default()).collect();
            let undealt = std::mem::take(&mut self.undealt);
            let mut rest = &undealt[..];
            while let Some(Record { op, pair, .. }) = Record::take(&mut rest) {
                self.deal(op, pair.key(), pair.value())?;
            }
        }
        Ok(())
    }

    fn deal(&mut self, op: Op, key: &[u8], value: &[u8]) -> Result<()> {
        let rank = self.job.order().rank(key);
        self.sample.offer(rank, op, key, value);
        let index = partition_of(rank);
        let head = Head::new(op, TableId::DEFAULT, key.len(), value.len());
        if self.partitions[index].add_if_room(&mut self.pool, head, key, value) {
            return Ok(());
        }
        let parts = [&head.padded()[..head.len()], key, value];
        let len = head.len() + key.len() + value.len();
        self.partitions[index].size.count(len);
        if len > self.pool.capacity() {
            return self.spill_partition(index, &parts);
        }
        while self.partitions[index].room + self.pool.room() < len {
            if !self.pool.grow() {
                self.next_to_spill = (self.next_to_spill + 1) % PARTITION_COUNT;
                self.spill_partition(self.next_to_spill, &[])?;
            }
        }
        parts.into_iter().for_each(|part| self.partitions[index].append(&mut self.pool, part));
        Ok(())
    }

    fn spill_partition(&mut self, index: usize, more: &[&[u8]]) -> Result<()> {
        if !self.partitions[index].is_in_memory() && more.is_empty() {
            return Ok(());
        }
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::of_partitions(&self.job, self.share)?),
        };
        self.partitions[index].spill(&mut self.pool, spill, more)
    }

    /// The memory that the producer holds while its records are sorted.
    pub(super) fn heap_bytes(&self) -> usize {
        let spills = self.spill.iter().chain(&self.long_values.spill);
        self.pool.heap_bytes() + spills.map(Spill::heap_bytes).sum::<usize>()
    }

    /// Leaves the memory to the sort.
    pub(super) fn spill_all(&mut self) -> Result<()> {
        (0..PARTITION_COUNT).try_for_each(|index| self.spill_partition(index, &[]))?;
        self.pool = Pool::new(0);
        Ok(())
    }

    /// Requires a flushed spill.
    pub(super) fn parts(&self, index: usize) -> Result<impl Iterator<Item = Part<'_>>> {
        self.partitions[index].parts(&self.pool, self.spill.as_ref())
    }
}

#[inline]
fn partition_of(rank: u64) -> usize {
    (rank >> (u64::BITS - PARTITION_BITS)) as usize
}
