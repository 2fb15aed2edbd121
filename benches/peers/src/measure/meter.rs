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
const MIB: f64 = (1 << 20) as f64;

/// The name of the cost that the ingest row plots.
pub const WRITTEN: &str = "Written, B each";

/// What a turn took besides its time.
struct Tally {
    /// The entries read or written.
    entries: u64,
    latency_nanos: Histogram<u64>,
    heap_bytes: u64,
    written_bytes: u64,
    file_bytes: u64,
    /// The rate of lookups after the turn, if it measured that.
    hits_per_second: Option<f64>,
}

pub struct Meter(Option<Mutex<Tally>>);

/// A meter that only keeps time.
pub static PLAIN: Meter = Meter(None);

impl Meter {
    pub fn watching() -> Self {
        let hour_nanos = 3_600_000_000_000;
        let latency_nanos = Histogram::new_with_max(hour_nanos, 2).expect("the bounds are valid");
        let tally = Tally {
            entries: 0,
            latency_nanos,
            heap_bytes: 0,
            written_bytes: 0,
            file_bytes: 0,
            hits_per_second: None,
        };
        Self(Some(Mutex::new(tally)))
    }

    pub fn is_watching(&self) -> bool {
        self.0.is_some()
    }

    fn tally(&self) -> Option<MutexGuard<'_, Tally>> {
        self.0.as_ref().map(|tally| tally.lock().expect("a worker panicked"))
    }

    /// Returns the named costs of the turn that this meter has watched.
    pub fn costs(&self) -> Vec<(&'static str, f64)> {
        let tally = self.tally().expect("only a watching meter has costs");
        let micros = |share| tally.latency_nanos.value_at_quantile(share) as f64 / 1e3;
        let mut costs = vec![
            ("Done", tally.entries as f64),
            ("p50, µs", micros(0.5)),
            ("p99.9, µs", micros(0.999)),
            ("Worst, µs", micros(1.0)),
            ("Heap, MiB", (tally.heap_bytes as f64 / MIB).round()),
            (WRITTEN, (tally.written_bytes / tally.entries.max(1)) as f64),
            ("Files, MiB", (tally.file_bytes as f64 / MIB).round()),
        ];
        costs.extend(tally.hits_per_second.map(|rate| ("Hits after, a second", rate)));
        costs
    }

    pub fn note_hits(&self, per_second: f64) {
        self.note(|tally| tally.hits_per_second = Some(per_second));
    }

    fn note(&self, change: impl FnOnce(&mut Tally)) {
        if let Some(mut tally) = self.tally() {
            change(&mut tally);
        }
    }

    pub fn note_files(&self, folder: &Path) -> Result<()> {
        if let Some(mut tally) = self.tally() {
            tally.file_bytes = files::disk_bytes(folder)?;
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
        self.note(|tally| tally.heap_bytes += peak - before);
        outcome
    }

    /// The entries a second of `work`, which says how many it did.
    pub fn rate(&self, work: impl FnOnce() -> Result<usize>) -> Result<f64> {
        self.follow_heap(|| {
            let (written_before, start) = (process::bytes_written()?, Instant::now());
            let count = work()?;
            let seconds = start.elapsed().as_secs_f64();
            let written = process::bytes_written()? - written_before;
            self.note(|tally| (tally.entries, tally.written_bytes) = (count as u64, written));
            Ok(count as f64 / seconds)
        })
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
        // Each thread has its own latencies, so that it takes no lock between two operations.
        let mut latencies = self.tally().map(|tally| Histogram::new_from(&tally.latency_nanos));
        let (start, mut before, mut done) = (Instant::now(), Duration::ZERO, 0);
        for batch in entries.chunks(batch_len) {
            work(batch)?;
            done += batch.len();
            let elapsed = start.elapsed();
            if let Some(latencies) = &mut latencies {
                latencies.saturating_record((elapsed - before).as_nanos() as u64);
            }
            before = elapsed;
            if elapsed >= time {
                break;
            }
        }
        if let Some(latencies) = latencies {
            self.note(|tally| tally.latency_nanos += latencies);
        }
        Ok(done)
    }

    /// Works through entries, each one operation. Unwatched, `clock_interval` of them go by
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
