//! What the comparison asks of a store, and one adapter per store.

pub mod candystore;
pub mod fjall;
pub mod hashindex;
pub mod lmdb;
pub mod ptrhash;
pub mod redb;
pub mod rocksdb;
pub mod tinycdb;
pub mod tkrzw;

use std::fmt;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use crate::data::{Dataset, Slice};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum StoreId {
    Hashindex,
    /// The B-tree bundled with hashindex
    Btree,
    /// hashindex with positioned reads
    Positioned,
    Lmdb,
    Redb,
    Fjall,
    Rocksdb,
    /// fjall with its values apart from its tree
    FjallBlobs,
    /// RocksDB with its values in blob files
    RocksdbBlobs,
    Tkrzw,
    Candystore,
    /// No store: one write and one sync of a file written ahead
    Bare,
    /// No peer: a hash file that cannot change
    Tinycdb,
    /// No peer: a perfect hash function over an array in memory
    Ptrhash,
}

impl StoreId {
    pub fn is_peer(self) -> bool {
        (Self::Lmdb..=Self::Candystore).contains(&self)
    }
}

impl fmt::Display for StoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no store is hidden").get_name())
    }
}

/// How far a commit must have travelled when it returns. A store may go further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// To the disk.
    Synced,
    /// To the operating system.
    Flushed,
    /// To the process's memory.
    Deferred,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Setup {
    /// For stores that are sized in advance.
    pub expected_entries: usize,
    pub durability: Durability,
    /// The memory allowed, where that is scarce.
    pub memory_bytes: Option<usize>,
    /// The budget of hashindex, where it is not the default.
    pub budget_bytes: Option<usize>,
    /// Whether closing should leave the log for the next open to replay.
    pub keep_log: bool,
}

impl Setup {
    pub fn new(expected_entries: usize) -> Self {
        Self {
            expected_entries,
            durability: Durability::Synced,
            memory_bytes: None,
            budget_bytes: None,
            keep_log: false,
        }
    }

    /// Room for all the data, or else half of the memory allowed.
    fn cache_bytes(self) -> usize {
        self.memory_bytes.map_or(8 << 30, |bytes| bytes / 2)
    }
}

/// Looks a key up, and says whether the answer was the expected one.
pub trait Lookup: FnMut(&[u8], Option<&[u8]>) -> Result<bool> {}

impl<F: FnMut(&[u8], Option<&[u8]>) -> Result<bool>> Lookup for F {}

/// A map from keys to values, which keeps its files in the folder that it is given.
pub trait Store: Sized + Sync {
    /// Whether reads go through a cache of the store's own, which a scan must fill first.
    const HAS_OWN_CACHE: bool = false;

    /// Loads unsorted entries into an empty folder, durably.
    fn build(folder: &Path, setup: Setup, entries: Slice) -> Result<Self>;

    fn open(folder: &Path, setup: Setup) -> Result<Self>;

    fn close(self) -> Result<()> {
        Ok(())
    }

    /// A [`Lookup`] in the latest state.
    fn holds(&self, key: &[u8], expected: Option<&[u8]>) -> Result<bool>;

    /// The fastest way to make many lookups in a state that does not change.
    fn snapshot(&self) -> Result<impl Lookup> {
        Ok(|key: &[u8], expected: Option<&[u8]>| self.holds(key, expected))
    }

    /// Looks the keys up together, and says whether all had their values.
    fn holds_all(&self, entries: Slice) -> Result<bool> {
        let mut holds = self.snapshot()?;
        entries.iter().try_fold(true, |all, (key, value)| Ok(all & holds(key, Some(value))?))
    }

    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()>;

    /// Inserts the entries as one commit.
    fn commit(&self, entries: Slice) -> Result<()>;

    /// Commits one insertion, or with no value, one removal.
    fn write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()>;

    /// Moves every buffered write to its lasting place on the disk.
    fn drain(&self) -> Result<()>;

    /// Brings the log, off the clock, into the state that it has in a store that has run for long.
    fn prepare_log(&self) -> Result<()> {
        Ok(())
    }

    /// Waits, off the clock, for background work that would slow the next store's turn.
    fn settle(&self) -> Result<()> {
        Ok(())
    }
}

/// A store that can load more entries than fit in memory.
pub trait Streamed: Store {
    /// Loads a data set whose keys ascend with their numbers into an empty folder, durably.
    fn build_streamed(folder: &Path, setup: Setup, data: &Dataset) -> Result<Self>;

    /// Removes the keys of `old` and inserts `new`, as one commit.
    fn replace(&self, old: Slice, new: Slice) -> Result<()>;
}

/// A map that is built once, and can then only be read.
pub trait Static: Sized {
    fn build(folder: &Path, entries: Slice) -> Result<Self>;

    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>>;
}

/// A map from keys to sets of values.
pub trait Multimap: Sized {
    /// Loads unsorted pairs into an empty folder, durably.
    fn build(folder: &Path, pairs: Slice) -> Result<Self>;

    /// Like [`Store::snapshot`]: given all the pairs of one key, in order, the function says
    /// whether the key has exactly those values.
    fn snapshot(&self) -> Result<impl FnMut(Slice) -> Result<bool>>;
}

/// Compares a key's values, as they arrive, with those expected.
struct ValueCheck<'a> {
    expected: Slice<'a>,
    seen: usize,
    equal: bool,
}

impl<'a> ValueCheck<'a> {
    fn new(expected: Slice<'a>) -> Self {
        Self { expected, seen: 0, equal: true }
    }

    fn key(&self) -> &'a [u8] {
        self.expected.get(0).0
    }

    #[inline]
    fn see(&mut self, value: &[u8]) {
        self.equal &= self.seen < self.expected.len() && self.expected.get(self.seen).1 == value;
        self.seen += 1;
    }

    fn passed(&self) -> bool {
        self.equal && self.seen == self.expected.len()
    }
}

/// How many threads are worth starting to load this many entries.
fn loader_count(entries: Slice) -> usize {
    let (key, value) = entries.get(0);
    (entries.len() * (100 + key.len() + value.len()) / 5_000_000)
        .clamp(1, rayon::current_num_threads())
}

/// Polls until `busy` has been false for a little while.
fn wait_while(busy: impl Fn() -> Result<bool>) -> Result<()> {
    let mut idle_polls = 0;
    while idle_polls < 3 {
        std::thread::sleep(std::time::Duration::from_millis(5));
        idle_polls = if busy()? { 0 } else { idle_polls + 1 };
    }
    Ok(())
}
