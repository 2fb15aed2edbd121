//! Takes measurements: what can be measured, and the rounds in which stores take turns.

mod bare;
mod contender;
mod files;
mod memory_cap;
mod multimap;
mod reads;
mod rounds;
mod writes;

use std::time::Duration;

pub use rounds::run;

use crate::data::Shape;
use crate::stores::{Durability, StoreId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Insert,
    Update,
    Remove,
}

/// In the order taken: those that leave a build as it is come before those that change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    BuildIn4MiB,
    Build,
    Size,
    Hit,
    Miss,
    GetMany,
    HitOnTwoThreads,
    Scan,
    Open,
    Cold(Cold),
    HitThroughHandle,
    Commits,
    LongCommits,
    WorstCommit,
    SyncedSingles { threads: usize },
    Unsynced(Durability, Change),
    Recovery,
    SizeAfterChurn,
}

/// What is measured with four times as much data as memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cold {
    Hit,
    BytesPerHit,
    GetMany,
    Miss,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    PerSecond,
    Seconds,
    Bytes,
    TimesLiveData,
}

impl Unit {
    /// How many times better `figure` is than `other`.
    pub fn advantage(self, figure: f64, other: f64) -> f64 {
        if self == Self::PerSecond { figure / other } else { other / figure }
    }
}

impl Measure {
    pub fn unit(self) -> Unit {
        match self {
            Self::Size | Self::Cold(Cold::BytesPerHit) => Unit::Bytes,
            Self::Open | Self::WorstCommit => Unit::Seconds,
            Self::SizeAfterChurn => Unit::TimesLiveData,
            _ => Unit::PerSecond,
        }
    }

    fn changes_entries(self) -> bool {
        self >= Self::Commits
    }

    /// Whether the figure is the same each time, so that one round is enough.
    fn is_exact(self) -> bool {
        matches!(self, Self::Size | Self::SizeAfterChurn)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    pub shape: Shape,
    pub entries: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Case {
    pub workload: Workload,
    pub measure: Measure,
}

impl Case {
    /// Whether the store can do this work on equal terms.
    pub fn suits(self, store: StoreId) -> bool {
        match store {
            _ if self.workload.shape.is_multimap() => {
                matches!(store, StoreId::Hashindex | StoreId::Lmdb | StoreId::Redb)
            }
            // Its commits are either synced or in process memory.
            StoreId::Redb => !matches!(self.measure, Measure::Unsynced(Durability::Flushed, _)),
            // It would take minutes to load.
            StoreId::Candystore => self.workload.entries <= 10_000_000,
            _ => true,
        }
    }
}

/// The bounds of one store's turn.
#[derive(Clone, Copy)]
pub struct Limits {
    pub probes: usize,
    pub read_time: Duration,
    pub write_time: Duration,
}

/// One store's turn at a measure.
#[derive(Clone, Copy)]
struct Turn {
    measure: Measure,
    /// Seeds the probes, which so differ between rounds and not between stores.
    round: u64,
    limits: Limits,
}

trait Contender {
    fn take(&mut self, turn: Turn) -> anyhow::Result<f64>;
}

fn rate(count: usize, start: std::time::Instant) -> f64 {
    count as f64 / start.elapsed().as_secs_f64()
}
