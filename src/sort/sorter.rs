//! Sharing out the memory and the partitions among sorting threads.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use super::partition::Size;
use super::piece::Piece;
use super::producer::Share;
use super::radix::Radix;
use super::sample::Sample;
use super::spill::Spill;
use super::stream::Supply;
use super::worker::{MAX_PIECE_BYTES, MIN_TASK_BYTES, Spare, Worker};
use super::{Job, PARTITION_COUNT, Producer, Stream};
use crate::model::error::{Error, Result};

/// Where partitions are cut into runs in any case, a thread is worth this much memory.
const RUN_BYTES: usize = 4 << 20;

/// With so many sorted pieces waiting, neither side has to sleep at each.
const LONGEST_QUEUE: usize = 2;
/// A bucket of the smallest records spans about so many of the smallest pieces.
const WINDOW_PIECES_PER_CORE: usize = 8;

/// The sorting threads, and the pieces that wait for the stream's readers.
struct SortPlan {
    thread_count: usize,
    queue_len: usize,
    window_len: usize,
    piece_bytes: usize,
}

pub(crate) struct Sorter {
    job: Arc<Job>,
    memory_bytes: usize,
    producers: Vec<Producer>,
}

impl Sorter {
    /// Lends out the producers, which [`Self::take_back`] gets when they are done. They leave an
    /// eighth of the memory, so that a load that just fits need not spill to be sorted.
    pub(crate) fn new(
        job: Job,
        memory_bytes: usize,
        producer_count: usize,
    ) -> (Self, Vec<Producer>) {
        let share_bytes = memory_bytes / 8 * 7 / producer_count;
        let share = Share {
            memory_bytes: share_bytes.saturating_sub(128 * PARTITION_COUNT),
            producer_count,
        };
        let job = Arc::new(job);
        let producers = (0..producer_count as u32)
            .map(|number| Producer::new(job.clone(), number, share))
            .collect();
        (Self { job, memory_bytes, producers: Vec::new() }, producers)
    }

    pub(crate) fn take_back(&mut self, producer: Producer) {
        self.producers.push(producer);
    }

    /// Has `consume` read the records of all producers in order.
    pub(crate) fn run<T>(mut self, consume: impl FnOnce(&Stream<'_>) -> Result<T>) -> Result<T> {
        for producer in &mut self.producers {
            producer.failure.take().map_or(Ok(()), Err)?;
            self.job.report(producer.unreported, 0)?;
        }
        if self.producers.iter().all(|producer| producer.partitions.is_empty()) {
            self.run_here(consume)
        } else {
            self.run_on_threads(consume)
        }
    }

    fn run_here<T>(mut self, consume: impl FnOnce(&Stream<'_>) -> Result<T>) -> Result<T> {
        self.flush_spills()?;
        let (mut piece, mut total) = (Piece::default(), Size::default());
        for producer in &mut self.producers {
            let undealt = producer.take_undealt();
            if piece.bytes.is_empty() {
                piece.bytes = undealt
            } else {
                piece.bytes.extend(undealt)
            }
            total = total.plus(producer.undealt_size);
        }
        piece.sort(
            &self.job,
            &(0..=u64::MAX),
            total.record_count as usize,
            &mut Radix::default(),
        )?;
        let (totals, spare) = ((total, self.take_sample()), Spare::default());
        let shared = (&*self.job, &self.producers[..], &spare);
        consume(&Stream::new(shared, totals, Some(piece), Supply::default()))
    }

    fn run_on_threads<T>(mut self, consume: impl FnOnce(&Stream<'_>) -> Result<T>) -> Result<T> {
        self.producers.iter_mut().try_for_each(Producer::start_dealing)?;
        let size_of = |index: usize| {
            let sizes = self.producers.iter().map(|producer| producer.partitions[index].size);
            sizes.fold(Size::default(), Size::plus)
        };
        let sizes: Vec<_> = (0..PARTITION_COUNT).map(size_of).collect();
        let SortPlan { thread_count, queue_len, window_len, piece_bytes } =
            self.share_out(&sizes)?;
        self.flush_spills()?;
        let totals = (sizes.iter().copied().fold(Size::default(), Size::plus), self.take_sample());
        let spare = Spare::keeping(thread_count * queue_len + window_len);
        let worker = Worker {
            job: &self.job,
            producers: &self.producers,
            sizes: &sizes,
            piece_bytes,
            is_sorted: self.is_sorted(),
            spare: &spare,
        };
        let tasks = worker.tasks();
        thread::scope(|scope| {
            let mut sources = Vec::new();
            for first in 0..thread_count.min(tasks.len()) {
                let (sender, receiver) = sync_channel(queue_len);
                let tasks = tasks[first..].iter().step_by(thread_count);
                let builder = thread::Builder::new().name("hashindex-sort".into());
                (builder.spawn_scoped(scope, move || worker.run(tasks, &sender))).map_err(
                    |cause| Error::io("start a thread for", self.job.files.path(), cause),
                )?;
                sources.push(receiver);
            }
            let supply = Supply { sources, tasks: 0..tasks.len(), window_len };
            consume(&Stream::new((&self.job, &self.producers, &spare), totals, None, supply))
        })
    }

    /// Whether all records came from one producer, and in order.
    fn is_sorted(&self) -> bool {
        let mut busy =
            self.producers.iter().filter(|producer| producer.last_in_order != Some(Vec::new()));
        busy.next().is_some_and(|first| first.last_in_order.is_some()) && busy.next().is_none()
    }

    fn take_sample(&mut self) -> Sample {
        let samples =
            self.producers.iter_mut().map(|producer| std::mem::take(&mut producer.sample));
        samples.reduce(Sample::join).unwrap_or_default()
    }

    fn flush_spills(&mut self) -> Result<()> {
        let spills =
            self.producers.iter_mut().flat_map(|p| [&mut p.spill, &mut p.long_values.spill]);
        spills.flatten().try_for_each(Spill::flush)
    }

    /// Shares the memory among pieces: one for each thread, those in its queue, and the window's.
    fn share_out(&mut self, sizes: &[Size]) -> Result<SortPlan> {
        let most_bytes = if self.is_sorted() { MIN_TASK_BYTES } else { MAX_PIECE_BYTES };
        let producers = &mut self.producers;
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let largest = sizes.iter().map(|size| size.sorting_bytes()).max().unwrap_or(0);
        let wanted = largest.clamp(MIN_TASK_BYTES, most_bytes) / 16 * 17;
        let spare_beside = |producers: &[Producer]| {
            self.memory_bytes.saturating_sub(producers.iter().map(Producer::heap_bytes).sum())
        };
        if spare_beside(producers) < (2 * wanted).min(self.memory_bytes / 2) {
            producers.iter_mut().try_for_each(Producer::spill_all)?;
        }
        let spare_bytes = spare_beside(producers).max(self.memory_bytes / 16);
        let is_cut_anyway = spare_bytes < 2 * wanted;
        let piece_count = spare_bytes / if is_cut_anyway { RUN_BYTES } else { wanted };
        let thread_count = piece_count.saturating_sub(1).clamp(1, cores);
        let waiting_count = (spare_bytes / wanted).saturating_sub(thread_count).max(1);
        let queue_len = (waiting_count / 3 / thread_count).min(LONGEST_QUEUE);
        let window_len =
            (waiting_count - thread_count * queue_len).min(WINDOW_PIECES_PER_CORE * cores);
        let piece_bytes =
            (spare_bytes / (thread_count * (1 + queue_len) + window_len)).min(most_bytes);
        Ok(SortPlan { thread_count, queue_len, window_len, piece_bytes })
    }
}
