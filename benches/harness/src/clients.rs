//! Drives concurrent clients against the clock.

use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;

/// Has each of `clients` threads repeat `work` for `duration`, and returns the transactions a
/// second. `work` says how many it did.
pub fn throughput(
    clients: usize,
    duration: Duration,
    rng: &mut Rng,
    work: impl Fn(&mut Rng) -> Result<u64> + Sync,
) -> Result<f64> {
    let ready = Barrier::new(clients);
    let start = OnceLock::new();
    let client = |mut rng: Rng| -> Result<(u64, Duration)> {
        ready.wait();
        // One clock for all: with more clients than cores, some begin late.
        let start = start.get_or_init(Instant::now);
        let mut done = 0;
        loop {
            done += work(&mut rng)?;
            let elapsed = start.elapsed();
            if elapsed >= duration {
                return Ok((done, elapsed));
            }
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> =
            (0..clients).map(|_| rng.fork()).map(|rng| scope.spawn(|| client(rng))).collect();
        let (mut total, mut longest) = (0, duration);
        for thread in threads {
            let (done, elapsed) = thread.join().expect("a client panicked")?;
            (total, longest) = (total + done, longest.max(elapsed));
        }
        Ok(total as f64 / longest.as_secs_f64())
    })
}
