//! The data that stores are given. It is seeded, and laid out before any clock starts.

mod debian;
mod entries;
mod sort;

use anyhow::Result;
use clap::ValueEnum;
use fastrand::Rng;

pub use entries::{Entries, Entry, Slice};
pub use sort::Sorted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Shape {
    /// Random 8-byte keys, 8-byte values
    Small,
    /// Random 24-byte keys, 150-byte values
    Large,
    /// Big-endian integers that arrive in order, 8-byte values
    Sequential,
    /// English words, 8-byte values
    Words,
    /// Paths from Debian's Contents index, 8-byte values
    Paths,
    /// A multimap from each path to its packages
    PathToPackages,
    /// A multimap from each package to its paths
    PackageToPaths,
}

impl Shape {
    pub fn is_multimap(self) -> bool {
        matches!(self, Self::PathToPackages | Self::PackageToPaths)
    }
}

/// An endless numbered sequence of entries with distinct keys. Builds load the first `len`.
pub struct Dataset {
    shape: Shape,
    /// The real keys, shuffled; empty for a generated shape.
    text: Entries,
    pub loaded: Entries,
}

impl Dataset {
    /// Keys from this number on are never written.
    pub const FIRST_ABSENT: usize = 1 << 40;

    /// A real source may hold fewer than `len` entries.
    pub fn new(shape: Shape, len: usize) -> Result<Self> {
        let (text, len) = match shape {
            Shape::Small | Shape::Large | Shape::Sequential => (Entries::default(), len),
            _ => {
                let source = if shape == Shape::Words { debian::words } else { debian::contents };
                let source = source(len)?;
                let mut keys: Vec<_> = source.all().iter().collect();
                keys.dedup_by_key(|entry| entry.0);
                (shuffled(&mut keys), keys.len())
            }
        };
        let mut dataset = Self { shape, text, loaded: Entries::default() };
        dataset.loaded = dataset.entries(0..len, 0);
        Ok(dataset)
    }

    pub fn len(&self) -> usize {
        self.loaded.all().len()
    }

    /// The numbered entries. Each `version` gives a key another value; builds load version 0.
    pub fn entries(&self, numbers: impl Iterator<Item = usize>, version: u64) -> Entries {
        let mut entries = Entries::default();
        let mut key = Vec::new();
        let mut value = vec![0; if self.shape == Shape::Large { 150 } else { 8 }];
        for number in numbers {
            key.clear();
            self.write_key(number, &mut key);
            Rng::with_seed(scramble(number as u64 ^ version << 48)).fill(&mut value);
            entries.push((&key, &value));
        }
        entries
    }

    fn write_key(&self, number: usize, key: &mut Vec<u8>) {
        let random = std::iter::successors(Some(scramble(number as u64)), |&n| Some(scramble(n)));
        match self.shape {
            Shape::Small => key.extend(random.take(1).flat_map(u64::to_be_bytes)),
            Shape::Large => key.extend(random.take(3).flat_map(u64::to_be_bytes)),
            Shape::Sequential => key.extend((number as u64).to_be_bytes()),
            _ => {
                let text = self.text.all();
                key.extend(text.get(number % text.len()).0);
                if number >= text.len() {
                    key.extend(format!("\t{number}").bytes());
                }
            }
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

/// A bijection (SplitMix64's), so distinct numbers give distinct keys.
fn scramble(number: u64) -> u64 {
    let mut bits = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
