//! Timed lookups and scans. Every answer is compared with the right one.

use anyhow::{Result, ensure};
use fastrand::Rng;
use harness::in_parallel;

use super::meter::Meter;
use super::{Cold, Measure, Turn};
use crate::data::{Dataset, Entries, Slice};
use crate::stores::{Lookup, Store};

/// Lookups between two looks at the clock, and the keys given to one `get_many`.
const CHUNK_LEN: usize = 1000;
const SPOT_CHECKS: usize = 2000;

/// Random keys with their values, in the order that they will be asked for.
pub struct Probes<'a> {
    entries: Entries,
    /// Whether each key is there.
    present: Vec<bool>,
    turn: Turn<'a>,
}

impl<'a> Probes<'a> {
    pub fn new(data: &Dataset, turn: Turn<'a>) -> Self {
        Self::counted(data, turn.probe_count(data), turn)
    }

    pub fn counted(data: &Dataset, count: usize, turn: Turn<'a>) -> Self {
        let mut rng = Rng::with_seed(turn.round);
        let is_present = |_| match turn.measure {
            Measure::Miss | Measure::Cold(Cold::Miss) => false,
            Measure::HitOrMiss => rng.bool(),
            _ => true,
        };
        let present: Vec<_> = (0..count).map(is_present).collect();
        let first = |present| if present { 0 } else { Dataset::FIRST_ABSENT };
        let numbers = present.iter().map(|&present| first(present) + rng.usize(..data.len()));
        let entries = data.entries(numbers, 0);
        Self { entries, present, turn }
    }

    /// Probes for entries that the store holds.
    pub fn of(entries: Entries, turn: Turn<'a>) -> Self {
        Self { present: vec![true; entries.all().len()], entries, turn }
    }

    pub fn rate(&self, store: &impl Store) -> Result<f64> {
        self.turn.meter.rate(|| self.look_up(store))
    }

    pub fn rate_of(&self, holds: impl FnMut(&[u8], Option<&[u8]>) -> Result<bool>) -> Result<f64> {
        self.turn.meter.rate(|| self.singles(self.entries.all(), holds))
    }

    /// Requires all the probes, unless all keys are present or all absent.
    fn singles(&self, probes: Slice, mut holds: impl Lookup) -> Result<usize> {
        let Turn { meter, schedule, measure, .. } = self.turn;
        let (mut present, waits) = (self.present.iter(), measure == Measure::WaitingHit);
        meter.singles(probes, CHUNK_LEN, schedule.read_time, |key, value| {
            if waits {
                finish_earlier_instructions();
            }
            check(holds(key, (present.next() == Some(&true)).then_some(value))?, key)
        })
    }

    /// Returns how many lookups fitted in the turn.
    pub fn look_up(&self, store: &impl Store) -> Result<usize> {
        let Turn { meter, schedule, .. } = self.turn;
        let (probes, time) = (self.entries.all(), schedule.read_time);
        let through_snapshot = |probes| self.singles(probes, store.snapshot()?);
        match self.turn.measure {
            Measure::GetMany | Measure::Cold(Cold::GetMany) => {
                meter.batches(probes, CHUNK_LEN, time, |chunk| {
                    ensure!(store.holds_all(chunk)?, "a batched lookup gave a wrong answer");
                    Ok(())
                })
            }
            Measure::HitThroughHandle | Measure::HitDuringIngest => {
                meter.singles(probes, CHUNK_LEN, time, |key, value| {
                    check(store.holds(key, Some(value))?, key)
                })
            }
            Measure::HitOnTwoThreads => {
                Ok(in_parallel(probes.split(2), through_snapshot)?.iter().sum())
            }
            _ => through_snapshot(probes),
        }
    }
}

/// Keeps the processor from running ahead, as it cannot when a key comes from the last lookup's value.
#[inline]
fn finish_earlier_instructions() {
    // SAFETY: the instructions change no register and no memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("lfence", options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("dsb ld", "isb", options(nostack, preserves_flags));
    }
}

#[inline]
pub fn check(answer_was_right: bool, key: &[u8]) -> Result<()> {
    ensure!(answer_was_right, "wrong answer for {}", key.escape_ascii());
    Ok(())
}

/// Looks up about five keys for each page, so that nearly all pages are mapped and checked. The
/// answers are ignored, as a row may have changed them.
pub fn touch_pages(store: &impl Store, data: &Dataset) -> Result<()> {
    let mut holds = store.snapshot()?;
    let numbers = (0..data.len()).step_by(data.count_in(4096 / 5));
    data.stream(numbers, |key, value| holds(key, Some(value)).map(drop))
}

/// Looks up `count` of the `entries`, drawn at random, and the same ones each time.
pub fn look_up_random(store: &impl Store, entries: Slice, count: usize) -> Result<()> {
    let (mut holds, mut rng) = (store.snapshot()?, Rng::with_seed(0));
    let mut drawn = (0..count).map(|_| entries.get(rng.usize(..entries.len())));
    drawn.try_for_each(|(key, value)| check(holds(key, Some(value))?, key))
}

/// Checks that writes took effect, on an even sample of them.
pub fn spot_check(store: &impl Store, entries: Slice, present: bool) -> Result<()> {
    let mut holds = store.snapshot()?;
    let mut last_of_each = entries.split(SPOT_CHECKS).map(|part| part.get(part.len() - 1));
    last_of_each.try_for_each(|(key, value)| check(holds(key, present.then_some(value))?, key))
}

pub fn scan_rate(store: &impl Store, entries: Slice, meter: &Meter) -> Result<f64> {
    let (mut expected, mut found) = (Digest::default(), Digest::default());
    entries.iter().for_each(|(key, value)| expected.add(key, value));
    let figure = meter.rate(|| {
        store.scan(|key, value| found.add(key, value))?;
        Ok(entries.len())
    })?;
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
