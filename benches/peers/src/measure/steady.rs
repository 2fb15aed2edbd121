//! Changes all over a large store, timed once its buffers, overflows or levels have filled.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::meter::{Meter, PLAIN};
use super::reads::{Probes, check};
use super::writes::BATCH_LEN;
use super::{Measure, Turn};
use crate::data::{Dataset, Entries};
use crate::stores::Streamed;

/// The changes that are generated at a time.
const PART_LEN: usize = 10 * BATCH_LEN;
/// The timed changes are no fewer than this, which is several of our checkpoints.
const FEWEST_TIMED: usize = 20_000_000;
const SPOT_CHECKS: usize = 2000;
/// A prime above any number of entries, so that its multiples visit each of them once.
const STRIDE: u128 = 0x9e37_79b9_7f4a_7c55;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Updates,
    /// Each change removes the oldest key and inserts a new one.
    Churn,
    /// Each batch of updates first reads its keys.
    ReadModifyWrite,
}

/// The memory that a store has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Memory {
    Ample,
    /// The files are cached, but hashindex has a budget of 32 MiB.
    SmallBudget,
    /// A quarter of the data.
    Beyond,
}

/// An endless series of changes, numbered from 0.
pub struct Series<'a> {
    data: &'a Dataset,
    work: Work,
    done: usize,
}

impl<'a> Series<'a> {
    pub fn new(data: &'a Dataset, work: Work) -> Self {
        Self { data, work, done: 0 }
    }

    /// The rate of changes after a run-in. The meter also gets the rate of the hits that follow.
    pub fn rate(&mut self, store: &impl Streamed, turn: Turn) -> Result<f64> {
        let (len, time) = (self.data.len(), turn.schedule.ingest_time);
        self.run(store, len / 4, time, &PLAIN)?;
        let timed = (len / 8).max(FEWEST_TIMED.min(2 * len));
        let figure = turn.meter.rate(|| self.run(store, timed, time, turn.meter))?;

        let mut rng = Rng::with_seed(turn.round);
        let live = (0..turn.probe_count(self.data)).map(|_| self.done + rng.usize(..len));
        let hits = Turn { measure: Measure::Hit, meter: &PLAIN, ..turn };
        turn.meter.note_hits(Probes::of(self.before(live), hits).rate(store)?);
        if self.work == Work::Churn {
            for (key, _) in
                self.before(self.done.saturating_sub(SPOT_CHECKS)..self.done).all().iter()
            {
                check(store.holds(key, None)?, key)?;
            }
        }
        Ok(figure)
    }

    /// Makes `count` changes, or as many as `time` allows, and returns how many.
    fn run(
        &mut self,
        store: &impl Streamed,
        count: usize,
        time: Duration,
        meter: &Meter,
    ) -> Result<usize> {
        let (start, first) = (Instant::now(), self.done);
        let part_len = PART_LEN.min(self.data.len());
        while self.done < first + count && start.elapsed() < time {
            let changes = self.done..self.done + part_len;
            let new = self.before(changes.clone().map(|change| change + self.data.len()));
            let old =
                if self.work == Work::Updates { Entries::default() } else { self.before(changes) };
            let mut old = old.all().chunks(BATCH_LEN);
            self.done +=
                meter.batches(new.all(), BATCH_LEN, Duration::MAX, |new| match old.next() {
                    Some(old) if self.work == Work::Churn => store.replace(old, new),
                    Some(old) => {
                        ensure!(store.holds_all(old)?, "a batched lookup gave a wrong answer");
                        store.commit(new)
                    }
                    None => store.commit(new),
                })?;
        }
        Ok(self.done - first)
    }

    /// The entry that each of the changes replaces. Change `n` writes what change `n + len` replaces.
    fn before(&self, changes: impl Iterator<Item = usize>) -> Entries {
        let len = self.data.len();
        self.data.versions(changes.map(|change| match self.work {
            Work::Churn if change >= len => (change, 0),
            _ => ((change as u128 * STRIDE % len as u128) as usize, (change / len) as u64),
        }))
    }
}
