//! The data that stores are given. It is seeded, and laid out before any clock starts.

mod debian;
mod shape;
mod sort;

use std::ops::Range;

use anyhow::Result;
use fastrand::Rng;
use harness::keys::scramble;

pub use harness::entries::{Entries, Entry, Slice};
pub use shape::{Family, Shape};
pub use sort::Sorted;

/// The entries generated at a time where they are not all laid out.
const PART_LEN: usize = 4096;

/// An endless numbered sequence of entries with distinct keys. Builds load the first `len`.
pub struct Dataset {
    pub shape: Shape,
    len: usize,
    /// The mean length of a key and its value.
    entry_bytes: usize,
    /// The real keys, shuffled; empty for a generated shape.
    text: Entries,
    /// Empty for a streamed shape.
    pub loaded: Entries,
}

impl Dataset {
    /// Keys from this number on are never written.
    pub const FIRST_ABSENT: usize = 1 << 40;

    /// A real source may hold fewer than `len` entries.
    pub fn new(shape: Shape, len: usize) -> Result<Self> {
        let (text, len) = match shape {
            Shape::Words | Shape::Paths => {
                let source = if shape == Shape::Words { debian::words } else { debian::contents };
                let source = source(len)?;
                let mut keys: Vec<_> = source.all().iter().collect();
                keys.dedup_by_key(|entry| entry.0);
                (shuffled(&mut keys), keys.len())
            }
            _ => (Entries::default(), len),
        };
        let mut dataset = Self { shape, len, entry_bytes: 0, text, loaded: Entries::default() };
        let sample = dataset.entries(0..len.min(100), 0);
        dataset.entry_bytes = sample.all().payload_bytes() / sample.all().len();
        if shape.family() != Family::Streamed {
            dataset.loaded = dataset.entries(0..len, 0);
        }
        Ok(dataset)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// About the size of all loaded keys and values.
    pub fn payload_bytes(&self) -> usize {
        self.len * self.entry_bytes
    }

    /// About how many entries make up `bytes`, and at least one.
    pub fn count_in(&self, bytes: usize) -> usize {
        (bytes / self.entry_bytes).max(1)
    }

    /// The numbered entries. Each `version` gives a key another value; builds load version 0.
    pub fn entries(&self, numbers: impl Iterator<Item = usize>, version: u64) -> Entries {
        self.versions(numbers.map(|number| (number, version)))
    }

    /// Entries by number and version.
    pub fn versions(&self, wanted: impl Iterator<Item = (usize, u64)>) -> Entries {
        let (mut entries, mut key, mut value) = (Entries::default(), Vec::new(), Vec::new());
        for (number, version) in wanted {
            key.clear();
            self.write_key(number, &mut key);
            let seed = scramble(number as u64 ^ version << 48);
            value.resize(self.shape.value_len(seed), 0);
            Rng::with_seed(seed).fill(&mut value);
            entries.push((&key, &value));
        }
        entries
    }

    /// Visits entries as a build loads them, holding few at a time.
    pub fn stream(
        &self,
        mut numbers: impl Iterator<Item = usize>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        loop {
            let part = self.entries(numbers.by_ref().take(PART_LEN), 0);
            part.all().iter().try_for_each(|(key, value)| visit(key, value))?;
            if part.all().len() < PART_LEN {
                return Ok(());
            }
        }
    }

    /// The numbers of the loaded entries, in runs of about `bytes`.
    pub fn runs(&self, bytes: usize) -> Vec<Range<usize>> {
        let step = self.count_in(bytes);
        (0..self.len).step_by(step).map(|first| first..self.len.min(first + step)).collect()
    }

    fn write_key(&self, number: usize, key: &mut Vec<u8>) {
        let random = scramble(number as u64);
        let mut word = match self.shape {
            Shape::Words | Shape::Paths => return self.write_text_key(number, key),
            Shape::Sequential => number as u64,
            // One random key from each of `len` equal ranges. Later keys fall anywhere, and one
            // in 2^64 / `len` of them on a loaded key.
            Shape::SmallStreamed | Shape::LargeStreamed if number < self.len => {
                let width = u64::MAX / self.len as u64;
                number as u64 * width + random % width
            }
            _ => random,
        };
        let len = self.shape.key_len(random);
        while key.len() < len {
            key.extend(word.to_be_bytes());
            word = scramble(word);
        }
        key.truncate(len);
    }

    fn write_text_key(&self, number: usize, key: &mut Vec<u8>) {
        let text = self.text.all();
        key.extend(text.get(number % text.len()).0);
        if number >= text.len() {
            key.extend(format!("\t{number}").bytes());
        }
    }
}

/// The pairs of a multimap, shuffled.
pub fn pairs(shape: Shape, line_limit: usize) -> Result<Entries> {
    let contents = debian::contents(line_limit)?;
    let oriented = contents.all().iter().map(|(path, package)| match shape {
        Shape::PackageToPaths => (package, path),
        _ => (path, package),
    });
    Ok(shuffled(&mut oriented.collect::<Vec<_>>()))
}

fn shuffled(entries: &mut [Entry]) -> Entries {
    Rng::with_seed(1).shuffle(entries);
    entries.iter().copied().collect()
}
