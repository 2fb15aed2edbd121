//! Times work. A watching meter also reads the clock after every operation and follows memory
//! and writes, which slows short operations: so costs come from a turn of their own.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;

use super::{files, process};
use crate::data::Slice;

const HEAP_SAMPLING: Duration = Duration::from_millis(5);

/// What a turn took besides its time.
#[derive(Clone, Copy, Default)]
pub struct Costs {
    /// The entries read or written.
    pub entries: u64,
    /// The median, 99.9th percentile and worst of single operations; zero if there were none.
    pub latency_nanos: [u64; 3],
    pub heap_bytes: u64,
    pub written_bytes: u64,
    pub file_bytes: u64,
}

struct Tally {
    costs: Costs,
    latencies: Histogram<u64>,
}

pub struct Meter(Option<Mutex<Tally>>);

/// A meter that only keeps time.
pub static PLAIN: Meter = Meter(None);

impl Meter {
    pub fn watching() -> Self {
        let hour_nanos = 3_600_000_000_000;
        let latencies = Histogram::new_with_max(hour_nanos, 2).expect("the bounds are valid");
        Self(Some(Mutex::new(Tally { costs: Costs::default(), latencies })))
    }

    pub fn is_watching(&self) -> bool {
        self.0.is_some()
    }

    fn tally(&self) -> Option<MutexGuard<'_, Tally>> {
        self.0.as_ref().map(|tally| tally.lock().expect("a worker panicked"))
    }

    pub fn costs(&self) -> Costs {
        self.tally().map(|tally| tally.costs).unwrap_or_default()
    }

    pub fn note(&self, change: impl FnOnce(&mut Costs)) {
        if let Some(mut tally) = self.tally() {
            change(&mut tally.costs);
        }
    }

    pub fn note_files(&self, folder: &Path) -> Result<()> {
        if let Some(mut tally) = self.tally() {
            tally.costs.file_bytes = files::disk_bytes(folder)?;
        }
        Ok(())
    }

    /// Adds the peak by which `work` grows the heap to the costs.
    pub fn follow_heap<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.is_watching() {
            return work();
        }
        process::trim_heap();
        let before = process::heap_bytes()?;
        let (running, stopped) = mpsc::channel::<()>();
        let sampler = std::thread::spawn(move || {
            let mut peak = before;
            loop {
                let wait = stopped.recv_timeout(HEAP_SAMPLING);
                peak = peak.max(process::heap_bytes()?);
                if wait == Err(mpsc::RecvTimeoutError::Disconnected) {
                    return anyhow::Ok(peak);
                }
            }
        });
        let outcome = work();
        drop(running);
        let peak = sampler.join().expect("the sampler panicked")?;
        self.note(|costs| costs.heap_bytes += peak - before);
        outcome
    }

    /// The entries a second of `work`, which says how many it did.
    pub fn rate(&self, work: impl FnOnce() -> Result<usize>) -> Result<f64> {
        self.follow_heap(|| {
            let (written_before, start) = (process::bytes_written()?, Instant::now());
            let count = work()?;
            let seconds = start.elapsed().as_secs_f64();
            let written = process::bytes_written()? - written_before;
            self.note(|costs| (costs.entries, costs.written_bytes) = (count as u64, written));
            Ok(count as f64 / seconds)
        })
    }

    pub fn laps(&self) -> Laps<'_> {
        let latencies = self.tally().map(|tally| Histogram::new_from(&tally.latencies));
        let start = Instant::now();
        Laps { meter: self, latencies, start, last: start }
    }

    /// Works through batches, each one operation, until they or the time run out. Returns how
    /// many entries were done.
    pub fn batches(
        &self,
        entries: Slice,
        batch_len: usize,
        time: Duration,
        mut work: impl FnMut(Slice) -> Result<()>,
    ) -> Result<usize> {
        let (mut laps, mut done) = (self.laps(), 0);
        for batch in entries.chunks(batch_len) {
            work(batch)?;
            done += batch.len();
            if laps.lap() >= time {
                break;
            }
        }
        Ok(done)
    }

    /// The same where each entry is an operation. Unwatched, `clock_interval` of them go by
    /// between two looks at the clock.
    pub fn singles(
        &self,
        entries: Slice,
        clock_interval: usize,
        time: Duration,
        mut work: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<usize> {
        let len = if self.is_watching() { 1 } else { clock_interval };
        self.batches(entries, len, time, |run| {
            run.iter().try_for_each(|(key, value)| work(key, value))
        })
    }
}

/// One thread's operations, back to back. They join the meter's latencies when this is dropped.
pub struct Laps<'a> {
    meter: &'a Meter,
    latencies: Option<Histogram<u64>>,
    start: Instant,
    last: Instant,
}

impl Laps<'_> {
    /// Ends an operation, and returns the time since the first began.
    pub fn lap(&mut self) -> Duration {
        let now = Instant::now();
        if let Some(latencies) = &mut self.latencies {
            latencies.saturating_record((now - self.last).as_nanos() as u64);
        }
        self.last = now;
        now - self.start
    }
}

impl Drop for Laps<'_> {
    fn drop(&mut self) {
        if let (Some(mut tally), Some(latencies)) = (self.meter.tally(), &self.latencies) {
            tally.latencies += latencies;
            tally.costs.latency_nanos =
                [0.5, 0.999, 1.0].map(|share| tally.latencies.value_at_quantile(share));
        }
    }
}
