//! Sharing out the memory and the partitions among sorting threads.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use super::worker::{MAX_PIECE_BYTES, MIN_TASK_BYTES, Size, Spare, Worker};
use super::{Job, PARTITION_COUNT, Producer, Stream};
use crate::error::{Error, Result};

/// Where partitions are cut into runs in any case, a thread is worth this much memory.
const RUN_BYTES: usize = 4 << 20;

pub(crate) struct Sorter {
    job: Arc<Job>,
    memory_bytes: usize,
    producers: Vec<Producer>,
}

impl Sorter {
    pub(crate) fn new(job: Job, memory_bytes: usize) -> Self {
        Self { job: Arc::new(job), memory_bytes, producers: Vec::new() }
    }

    /// Leaves an eighth of the memory, so that a load that just fits need not spill to be sorted.
    pub(crate) fn producers(&self, count: usize) -> impl Iterator<Item = Producer> {
        let share_bytes = (self.memory_bytes / 8 * 7 / count).saturating_sub(32 << 10);
        (0..count as u32).map(move |number| Producer::new(self.job.clone(), number, share_bytes))
    }

    /// Takes the producers back.
    pub(crate) fn of(self, producers: Vec<Producer>) -> Self {
        Self { producers, ..self }
    }

    /// Has `consume` read the records of all producers in order.
    pub(crate) fn run<T>(
        mut self,
        consume: impl FnOnce(&mut Stream<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut producers = std::mem::take(&mut self.producers);
        for producer in &mut producers {
            producer.failure.take().map_or(Ok(()), Err)?;
            self.job.report(producer.unreported, 0)?;
        }
        let sizes: Vec<_> = (0..PARTITION_COUNT).map(|index| Size::of(&producers, index)).collect();
        let (thread_count, piece_bytes) = self.share_out(&mut producers, &sizes)?;
        let spare = Spare::default();
        let worker = Worker {
            job: &self.job,
            producers: &producers,
            sizes: &sizes,
            piece_bytes,
            spare: &spare,
        };
        let tasks = worker.tasks();
        thread::scope(|scope| {
            let mut sources = Vec::new();
            for first in 0..thread_count.min(tasks.len()) {
                let (sender, receiver) = sync_channel(0);
                let tasks = tasks[first..].iter().step_by(thread_count);
                let builder = thread::Builder::new().name("hashindex-sort".into());
                (builder.spawn_scoped(scope, move || worker.run(tasks, &sender))).map_err(
                    |cause| Error::io("start a thread for", self.job.home.path(), cause),
                )?;
                sources.push(receiver);
            }
            let total = sizes.iter().fold(Size::default(), |sum, size| sum.plus(*size));
            consume(&mut Stream::new(&self.job, &producers, sources, tasks.len(), total, &spare)?)
        })
    }

    /// Decides on the number of threads, and the memory of a piece. The stream holds one too.
    fn share_out(&self, producers: &mut [Producer], sizes: &[Size]) -> Result<(usize, usize)> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let largest = sizes.iter().map(|size| size.sorting_bytes()).max().unwrap_or(0);
        let wanted = largest.clamp(MIN_TASK_BYTES, MAX_PIECE_BYTES) / 16 * 17;
        let held: usize = producers.iter().map(|producer| producer.pool.heap_bytes()).sum();
        let mut spare_bytes = self.memory_bytes.saturating_sub(held);
        if spare_bytes < 2 * wanted && spare_bytes < self.memory_bytes / 2 {
            producers.iter_mut().try_for_each(Producer::spill_all)?;
            spare_bytes = self.memory_bytes;
        }
        producers
            .iter_mut()
            .filter_map(|p| p.spill.as_mut())
            .try_for_each(|spill| spill.flush())?;
        let is_cut_anyway = spare_bytes < 2 * wanted;
        let piece_count = spare_bytes / if is_cut_anyway { RUN_BYTES } else { wanted };
        let thread_count = piece_count.saturating_sub(1).clamp(1, cores);
        Ok((thread_count, (spare_bytes / (thread_count + 1)).min(MAX_PIECE_BYTES)))
    }
}
