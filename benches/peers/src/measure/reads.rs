//! Timed lookups and scans. Every answer is compared with the right one.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::{Cold, Measure, Turn, rate};
use crate::data::{Dataset, Entries, Slice};
use crate::stores::{Lookup, Store, in_parallel};

/// Lookups between two looks at the clock, and the keys given to one `get_many`.
const CHUNK_LEN: usize = 1000;
const SPOT_CHECKS: usize = 2000;

/// Random keys with their values, in the order that they will be asked for.
pub struct Probes {
    entries: Entries,
    present: bool,
    turn: Turn,
}

impl Probes {
    pub fn new(data: &Dataset, turn: Turn) -> Self {
        let present = !matches!(turn.measure, Measure::Miss | Measure::Cold(Cold::Miss));
        let first = if present { 0 } else { Dataset::FIRST_ABSENT };
        let mut rng = Rng::with_seed(turn.round);
        let numbers = (0..turn.limits.probes).map(|_| first + rng.usize(..data.len()));
        Self { entries: data.entries(numbers, 0), present, turn }
    }

    pub fn rate(&self, store: &impl Store) -> Result<f64> {
        let start = Instant::now();
        Ok(rate(self.look_up(store)?, start))
    }

    /// Returns how many lookups fitted in the turn.
    pub fn look_up(&self, store: &impl Store) -> Result<usize> {
        let (probes, time) = (self.entries.all(), self.turn.limits.read_time);
        let through_snapshot = |probes| {
            let mut lookup = store.snapshot()?;
            for_a_while(probes, CHUNK_LEN, time, |chunk| check(chunk, self.present, &mut lookup))
        };
        match self.turn.measure {
            Measure::GetMany | Measure::Cold(Cold::GetMany) => {
                for_a_while(probes, CHUNK_LEN, time, |chunk| {
                    ensure!(store.holds_all(chunk)?, "a batched lookup gave a wrong answer");
                    Ok(())
                })
            }
            Measure::HitThroughHandle => for_a_while(probes, CHUNK_LEN, time, |chunk| {
                check(chunk, true, &mut |key: &[u8], value: Option<&[u8]>| store.holds(key, value))
            }),
            Measure::HitOnTwoThreads => {
                Ok(in_parallel(probes.split(2), through_snapshot)?.iter().sum())
            }
            _ => through_snapshot(probes),
        }
    }
}

/// Works through chunks until they or the time run out, and returns how many entries were done.
pub fn for_a_while(
    entries: Slice,
    chunk_len: usize,
    time: Duration,
    mut work: impl FnMut(Slice) -> Result<()>,
) -> Result<usize> {
    let (start, mut done) = (Instant::now(), 0);
    for chunk in entries.chunks(chunk_len) {
        work(chunk)?;
        done += chunk.len();
        if start.elapsed() >= time {
            break;
        }
    }
    Ok(done)
}

#[inline]
fn check(probes: Slice, present: bool, lookup: &mut impl Lookup) -> Result<()> {
    for (key, value) in probes.iter() {
        ensure!(lookup(key, present.then_some(value))?, "wrong answer for {}", key.escape_ascii());
    }
    Ok(())
}

/// Checks that writes took effect, on an even sample of them.
pub fn spot_check(store: &impl Store, entries: Slice, present: bool) -> Result<()> {
    let mut lookup = store.snapshot()?;
    let mut last_of_each =
        entries.split(SPOT_CHECKS).map(|part| part.range(part.len() - 1..part.len()));
    last_of_each.try_for_each(|probe| check(probe, present, &mut lookup))
}

pub fn scan_rate(store: &impl Store, entries: Slice) -> Result<f64> {
    let (mut expected, mut found) = (Digest::default(), Digest::default());
    entries.iter().for_each(|(key, value)| expected.add(key, value));
    let start = Instant::now();
    store.scan(|key, value| found.add(key, value))?;
    let figure = rate(entries.len(), start);
    ensure!(found == expected, "a scan gave {found:?}, not {expected:?}");
    Ok(figure)
}

/// A summary of entries in any order: their number, lengths, and first and last bytes.
#[derive(Debug, Default, PartialEq)]
struct Digest {
    count: usize,
    sum: u64,
}

impl Digest {
    #[inline]
    fn add(&mut self, key: &[u8], value: &[u8]) {
        let ends = |bytes: &[u8]| match (bytes.first_chunk(), bytes.last_chunk()) {
            (Some(&first), Some(&last)) => {
                u64::from_le_bytes(first) ^ u64::from_le_bytes(last) << 1 ^ bytes.len() as u64
            }
            _ => bytes.iter().fold(1, |sum, &byte| sum << 8 | u64::from(byte)),
        };
        self.count += 1;
        self.sum = self.sum.wrapping_add(ends(key).wrapping_mul(ends(value) | 1));
    }
}
