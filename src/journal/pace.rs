//! How fast writers may fill the active generation while the frozen one is merged.
//!
//! A full generation would stop them until the checkpoint ends. So its room is given out along the
//! way: with each slice that is merged, and between slices by the clock.

use std::time::{Duration, Instant};

/// The share of a generation that writers may fill before the checkpoint has made any progress.
const HEAD_START: f64 = 0.25;
/// How long the first checkpoint after an opening is expected to take.
const FIRST_GUESS: Duration = Duration::from_secs(1);

pub(super) struct Pace {
    /// The share of the active generation that writers may fill.
    granted: f64,
    /// The share of the frozen generation that the pages hold.
    merged: f64,
    started_at: Instant,
    /// When the last slice ended, and what was granted then.
    last_slice: (Instant, f64),
    /// How long the checkpoint was expected to go on after that slice.
    time_left: Duration,
    /// How long the last checkpoint took.
    last_duration: Duration,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self::after(FIRST_GUESS, now)
    }

    fn after(last_duration: Duration, now: Instant) -> Self {
        Self {
            granted: HEAD_START,
            merged: 0.0,
            started_at: now,
            last_slice: (now, HEAD_START),
            time_left: last_duration,
            last_duration,
        }
    }

    #[inline]
    pub(super) fn granted(&self) -> f64 {
        self.granted
    }

    pub(super) fn start_checkpoint(&mut self, now: Instant) {
        *self = Self::after(self.last_duration, now);
    }

    /// Takes note that the pages hold this share of the frozen generation.
    pub(super) fn end_slice(&mut self, merged: f64, now: Instant) {
        self.granted = self.granted.max(HEAD_START + (1.0 - HEAD_START) * merged);
        // Buckets that fold take longer than others, so the slower of two speeds counts.
        let of_all = (now - self.started_at).as_secs_f64() / merged;
        let of_this = (now - self.last_slice.0).as_secs_f64() / (merged - self.merged);
        let expected = Duration::try_from_secs_f64((1.0 - merged) * of_all.max(of_this));
        self.time_left = expected.unwrap_or(self.time_left);
        (self.merged, self.last_slice) = (merged, (now, self.granted));
    }

    pub(super) fn end_checkpoint(&mut self, now: Instant) {
        self.last_duration = now - self.started_at;
    }

    /// Starts from the share that is `used`, if that is more than was granted: a log that was
    /// replayed, or a first commit, takes its room without asking.
    pub(super) fn allow_for(&mut self, used: f64, now: Instant) {
        if used > self.granted {
            (self.granted, self.last_slice) = (used, (now, used));
        }
    }

    /// Grants what the time since the last slice has earned. At first that is the rate at which the
    /// room would just last. The rate then falls, so the room never runs out, however late the slice.
    pub(super) fn catch_up(&mut self, now: Instant) {
        let (ended_at, granted) = self.last_slice;
        let waited = now - ended_at;
        // Of two empty durations there is no ratio, and `max` passes over that.
        let earned = waited.div_duration_f64(waited + self.time_left);
        self.granted = self.granted.max(granted + (1.0 - granted) * earned);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The longest that a writer waits for a 5,000th of a generation, if slices take these times.
    fn longest_wait_ms(slice_ms: &[u64]) -> u64 {
        let start = Instant::now();
        let (mut pace, mut used) = (Pace::new(start), HEAD_START);
        let (mut clock_ms, mut served_ms, mut longest_ms) = (0, 0, 0);
        for (number, &duration_ms) in slice_ms.iter().enumerate() {
            for _ in 0..duration_ms {
                clock_ms += 1;
                pace.catch_up(start + Duration::from_millis(clock_ms));
                assert!(pace.granted() < 1.0);
                while used + 0.0002 <= pace.granted() {
                    (used, served_ms) = (used + 0.0002, clock_ms);
                }
                longest_ms = longest_ms.max(clock_ms - served_ms);
            }
            let merged = (number + 1) as f64 / slice_ms.len() as f64;
            pace.end_slice(merged, start + Duration::from_millis(clock_ms));
        }
        longest_ms
    }

    #[test]
    fn no_writer_waits_for_as_long_as_a_slice() {
        let after_a_long_sort = [&[2000][..], &[100; 100]].concat();
        let slowing_down = [[20; 50], [300; 50]].concat();
        for slice_ms in [&[500; 40][..], &after_a_long_sort, &slowing_down] {
            let longest_ms = longest_wait_ms(slice_ms);
            assert!(longest_ms < slice_ms.iter().max().unwrap() / 2, "{longest_ms} ms");
        }
    }

    #[test]
    fn a_generation_that_is_ahead_gets_more_room_at_once() {
        let start = Instant::now();
        let mut pace = Pace::new(start);
        pace.allow_for(0.9, start);
        pace.catch_up(start + Duration::from_millis(10));
        assert!(pace.granted() > 0.9005);
    }

    #[test]
    fn without_the_clock_only_slices_grant_room() {
        let (start, hour) = (Instant::now(), Duration::from_secs(3600));
        let mut pace = Pace::new(start);
        pace.end_slice(0.0, start + hour);
        assert_eq!(pace.granted(), HEAD_START);
        pace.end_slice(0.5, start + 2 * hour);
        assert_eq!(pace.granted(), 0.625);
    }
}
