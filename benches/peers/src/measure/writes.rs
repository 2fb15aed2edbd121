//! Timed writes into a built store. A rate's clock stops only once the buffers are drained.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use harness::in_parallel;

use super::meter::Meter;
use super::reads::{Probes, spot_check};
use super::{Change, MAX_LAID_OUT_BYTES, Measure, Turn};
use crate::data::{Dataset, Entries, Slice};
use crate::stores::Store;

pub const BATCH_LEN: usize = 1000;
/// A batch of long entries has fewer of them.
const MAX_BATCH_BYTES: usize = 8 << 20;
/// Unsynced writes between two looks at the clock.
pub const CLOCK_INTERVAL: usize = 100;
/// How many times longer than other turns those of sustained ingest may last.
const SUSTAINED: u32 = 5;
/// More synced commits than any disk takes in a turn.
const MAX_SYNCED_SINGLES: usize = 500_000;

/// Remembers what has been written to one build.
pub struct Writer<'a> {
    data: &'a Dataset,
    next_number: usize,
    version: u64,
    /// How many entries timed writes have changed.
    pub changes: usize,
    pub buffers_filled: bool,
}

impl<'a> Writer<'a> {
    pub fn new(data: &'a Dataset) -> Self {
        Self { data, next_number: data.len(), version: 0, changes: 0, buffers_filled: false }
    }

    /// Entries whose keys the store has never seen.
    pub fn fresh(&mut self, count: usize) -> Entries {
        self.next_number += count;
        self.data.entries(self.next_number - count..self.next_number, 0)
    }

    /// A quarter of the build: enough to take a store through its cycle of buffering and merging.
    fn quota(&self) -> usize {
        (self.data.len() / 4).max(1)
    }

    fn batch_len(&self) -> usize {
        BATCH_LEN.min(self.data.count_in(MAX_BATCH_BYTES))
    }

    /// Rewrites one entry in a hundred with the value that it has, and drains nothing.
    pub fn fill_buffers(&mut self, store: &impl Store) -> Result<()> {
        if !std::mem::replace(&mut self.buffers_filled, true) {
            let rewritten = self.data.entries((0..self.data.len()).step_by(100), 0);
            rewritten.all().chunks(BATCH_LEN).try_for_each(|batch| store.commit(batch))?;
        }
        Ok(())
    }

    /// Commits batches of new keys, and returns their rate or the seconds of the slowest.
    pub fn batches(&mut self, store: &impl Store, turn: Turn) -> Result<f64> {
        let time = turn.schedule.write_time;
        let (count, time) = match turn.measure {
            Measure::WorstCommit => (self.data.len(), time * SUSTAINED),
            Measure::Growth => (4 * self.data.len(), time * SUSTAINED),
            Measure::Ingest => (self.quota(), turn.schedule.ingest_time),
            _ => (self.quota(), time),
        };
        let (entries, batch_len) = (self.fresh(count), self.batch_len());
        let mut worst = Duration::ZERO;
        let figure = self.checked_rate(store, true, turn.meter, || {
            let done = turn.meter.batches(entries.all(), batch_len, time, |batch| {
                let start = Instant::now();
                store.commit(batch)?;
                worst = worst.max(start.elapsed());
                Ok(())
            })?;
            Ok(vec![entries.all().range(0..done)])
        })?;
        Ok(if turn.measure == Measure::WorstCommit { worst.as_secs_f64() } else { figure })
    }

    /// The rate of lookups while another thread commits batches as fast as the store takes them.
    pub fn reads_beside(&mut self, store: &impl Store, turn: Turn) -> Result<f64> {
        let probes = Probes::new(self.data, turn);
        // A store that gets through them all begins again.
        let entries = self.fresh(4 * self.data.len());
        let batches: Vec<_> = entries.all().chunks(self.batch_len()).collect();
        let reading = AtomicBool::new(true);
        let mut wanted = batches.iter().cycle().take_while(|_| reading.load(Relaxed));
        let figure = turn.meter.rate(|| {
            std::thread::scope(|scope| {
                let writer = scope.spawn(|| wanted.try_for_each(|&batch| store.commit(batch)));
                let start = Instant::now();
                let passes = (0..).take_while(|_| start.elapsed() < turn.schedule.write_time);
                let count = passes.map(|_| probes.look_up(store)).sum();
                reading.store(false, Relaxed);
                writer.join().expect("the writer panicked").and(count)
            })
        })?;
        store.drain()?;
        store.settle()?;
        Ok(figure)
    }

    pub fn synced_singles(
        &mut self,
        store: &impl Store,
        threads: usize,
        turn: Turn,
    ) -> Result<f64> {
        let entries = self.fresh(MAX_SYNCED_SINGLES.min(self.data.count_in(MAX_LAID_OUT_BYTES)));
        store.prepare_log()?;
        self.checked_rate(store, true, turn.meter, || {
            in_parallel(entries.all().split(threads), |part| {
                let done =
                    turn.meter.singles(part, 1, turn.schedule.write_time, |key, value| {
                        store.write(key, Some(value))
                    })?;
                Ok(part.range(0..done))
            })
        })
    }

    pub fn unsynced_singles(
        &mut self,
        store: &impl Store,
        change: Change,
        turn: Turn,
    ) -> Result<f64> {
        self.version += 1;
        let entries = match change {
            Change::Insert => self.fresh(self.quota()),
            Change::Update | Change::Remove => self.data.entries(0..self.quota(), self.version),
        };
        let present = change != Change::Remove;
        let mut changed = entries.all();
        let figure = self.checked_rate(store, present, turn.meter, || {
            let write = |key: &[u8], value: &[u8]| store.write(key, present.then_some(value));
            let done =
                turn.meter.singles(changed, CLOCK_INTERVAL, turn.schedule.write_time, write)?;
            changed = changed.range(0..done);
            Ok(vec![changed])
        })?;
        if !present {
            // The next round must find something to remove.
            changed.chunks(10 * BATCH_LEN).try_for_each(|batch| store.commit(batch))?;
            store.drain()?;
            store.settle()?;
        }
        Ok(figure)
    }

    /// A [`drained_rate`] that then checks the entries which `write` returns.
    fn checked_rate<'e>(
        &mut self,
        store: &impl Store,
        present: bool,
        meter: &Meter,
        write: impl FnOnce() -> Result<Vec<Slice<'e>>>,
    ) -> Result<f64> {
        let mut written = Vec::new();
        let figure = drained_rate(store, meter, || {
            written = write()?;
            let count = written.iter().map(|part| part.len()).sum();
            self.changes += count;
            Ok(count)
        })?;
        written.into_iter().try_for_each(|part| spot_check(store, part, present))?;
        Ok(figure)
    }
}

/// Times `work` from empty buffers to empty buffers.
pub fn drained_rate(
    store: &impl Store,
    meter: &Meter,
    work: impl FnOnce() -> Result<usize>,
) -> Result<f64> {
    store.drain()?;
    let figure = meter.rate(|| {
        let count = work()?;
        store.drain()?;
        Ok(count)
    })?;
    store.settle()?;
    Ok(figure)
}

/// Updates every entry twice, doubles the entries, then removes three in four of them. Returns
/// the bytes of the keys and values that are left.
pub fn churn(store: &impl Store, data: &Dataset) -> Result<usize> {
    let len = data.len();
    for (count, version) in [(len, 1), (2 * len, 2)] {
        let entries = data.entries(0..count, version);
        entries.all().chunks(10 * BATCH_LEN).try_for_each(|batch| store.commit(batch))?;
        store.drain()?;
    }
    let removed = data.entries((0..2 * len).filter(|number| number % 4 != 0), 2);
    let live = data.entries((0..2 * len).step_by(4), 2);
    removed.all().iter().try_for_each(|(key, _)| store.write(key, None))?;
    store.drain()?;
    store.settle()?;
    spot_check(store, removed.all(), false)?;
    spot_check(store, live.all(), true)?;
    Ok(live.all().payload_bytes())
}
