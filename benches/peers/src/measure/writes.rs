//! Timed writes into a built store. A rate's clock stops only once the buffers are drained.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::reads::{for_a_while, spot_check};
use super::{Change, Measure, Turn, rate};
use crate::data::{Dataset, Entries, Slice};
use crate::stores::{Store, in_parallel};

pub const BATCH_LEN: usize = 1000;
/// How many times longer than other turns those of sustained ingest may last.
const SUSTAINED: u32 = 5;
/// More synced commits than any disk takes in a turn.
const MAX_SYNCED_SINGLES: usize = 500_000;

/// Remembers what has been written to one build.
pub struct Writer<'a> {
    data: &'a Dataset,
    next_number: usize,
    version: u64,
    buffers_filled: bool,
}

impl<'a> Writer<'a> {
    pub fn new(data: &'a Dataset) -> Self {
        Self { data, next_number: data.len(), version: 0, buffers_filled: false }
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
        let time = turn.limits.write_time;
        let (count, time) = match turn.measure {
            Measure::WorstCommit => (self.data.len(), time * SUSTAINED),
            Measure::LongCommits => (self.quota(), time * SUSTAINED),
            _ => (self.quota(), time),
        };
        let entries = self.fresh(count);
        let mut worst = Duration::ZERO;
        let figure = drained_rate(store, true, || {
            let done = for_a_while(entries.all(), BATCH_LEN, time, |batch| {
                let start = Instant::now();
                store.commit(batch)?;
                worst = worst.max(start.elapsed());
                Ok(())
            })?;
            Ok(vec![entries.all().range(0..done)])
        })?;
        Ok(if turn.measure == Measure::WorstCommit { worst.as_secs_f64() } else { figure })
    }

    pub fn synced_singles(
        &mut self,
        store: &impl Store,
        threads: usize,
        time: Duration,
    ) -> Result<f64> {
        let entries = self.fresh(MAX_SYNCED_SINGLES);
        drained_rate(store, true, || {
            in_parallel(entries.all().split(threads), |part| singles(store, part, true, 1, time))
        })
    }

    pub fn unsynced_singles(
        &mut self,
        store: &impl Store,
        change: Change,
        time: Duration,
    ) -> Result<f64> {
        self.version += 1;
        let entries = match change {
            Change::Insert => self.fresh(self.quota()),
            Change::Update | Change::Remove => self.data.entries(0..self.quota(), self.version),
        };
        let present = change != Change::Remove;
        let mut changed = entries.all();
        let figure = drained_rate(store, present, || {
            changed = singles(store, changed, present, 100, time)?;
            Ok(vec![changed])
        })?;
        if !present {
            // The next round must find something to remove.
            singles(store, changed, true, BATCH_LEN, Duration::MAX)?;
            store.drain()?;
            store.settle()?;
        }
        Ok(figure)
    }

    /// Updates every entry twice, doubles the entries, then removes three in four of them.
    /// Returns the bytes of the keys and values that are left.
    pub fn churn(&mut self, store: &impl Store) -> Result<usize> {
        let len = self.data.len();
        for (count, version) in [(len, 1), (2 * len, 2)] {
            let entries = self.data.entries(0..count, version);
            entries.all().chunks(10 * BATCH_LEN).try_for_each(|batch| store.commit(batch))?;
            store.drain()?;
        }
        let removed = self.data.entries((0..2 * len).filter(|number| number % 4 != 0), 2);
        let live = self.data.entries((0..2 * len).step_by(4), 2);
        drained_rate(store, false, || {
            Ok(vec![singles(store, removed.all(), false, BATCH_LEN, Duration::MAX)?])
        })?;
        spot_check(store, live.all(), true)?;
        Ok(live.all().payload_bytes())
    }
}

/// Commits entries, or their removal, one at a time, and returns those that fitted in the time.
fn singles<'a>(
    store: &impl Store,
    entries: Slice<'a>,
    present: bool,
    clock_interval: usize,
    time: Duration,
) -> Result<Slice<'a>> {
    let done = for_a_while(entries, clock_interval, time, |chunk| {
        chunk.iter().try_for_each(|(key, value)| store.write(key, present.then_some(value)))
    })?;
    Ok(entries.range(0..done))
}

/// Times `write` from empty buffers to empty buffers, and checks the entries that it returns.
fn drained_rate<'a>(
    store: &impl Store,
    present: bool,
    write: impl FnOnce() -> Result<Vec<Slice<'a>>>,
) -> Result<f64> {
    store.drain()?;
    let start = Instant::now();
    let written = write()?;
    store.drain()?;
    let figure = rate(written.iter().map(|part| part.len()).sum(), start);
    written.into_iter().try_for_each(|part| spot_check(store, part, present))?;
    store.settle()?;
    Ok(figure)
}
