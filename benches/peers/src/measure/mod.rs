//! Takes measurements: what can be measured, and the rounds in which stores take turns.

mod bare;
mod contender;
mod files;
mod memory_cap;
mod meter;
mod multimap;
mod process;
mod reader;
mod reads;
mod rounds;
mod streamed;
mod writes;
mod ycsb;

use std::time::Duration;

pub use meter::Costs;
pub use reader::Reader;
pub use rounds::{Schedule, run};
pub use ycsb::Mix;

use crate::data::{Dataset, Family, Shape};
use crate::stores::{Durability, StoreId};

/// The most that one turn's probes or single writes may take up.
const MAX_LAID_OUT_BYTES: usize = 256 << 20;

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
    ZipfHit,
    Miss,
    GetMany,
    HitOnTwoThreads,
    Scan,
    Copy,
    Open,
    HitAfterReopen,
    Cold(Cold),
    HitThroughHandle,
    HitFromAnotherProcess,
    Ycsb(Mix),
    HitDuringIngest,
    Cycles,
    SyncedSingles { threads: usize },
    Commits,
    Ingest,
    WorstCommit,
    Unsynced(Durability, Change),
    Recovery,
    HitAfterChurn,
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

    fn uses_disk(self) -> bool {
        !matches!(
            self,
            Self::Hit | Self::ZipfHit | Self::Miss | Self::Scan | Self::HitThroughHandle
        )
    }

    fn changes_entries(self) -> bool {
        self > Self::HitFromAnotherProcess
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
    /// Whether one turn must do: the figure is the same each time, or the turn is very long.
    fn is_taken_once(self) -> bool {
        match self.measure {
            Measure::Size | Measure::SizeAfterChurn | Measure::Ingest => true,
            Measure::Build => self.workload.shape.family() == Family::Streamed,
            _ => false,
        }
    }

    /// Whether the store can do this work on equal terms.
    pub fn suits(self, store: StoreId) -> bool {
        let Workload { shape, entries } = self.workload;
        match store {
            StoreId::Hashindex => true,
            _ if shape.family() == Family::Multimap => {
                matches!(store, StoreId::Lmdb | StoreId::Redb)
            }
            _ if shape.family() == Family::Streamed => {
                matches!(store, StoreId::Fjall | StoreId::Rocksdb)
            }
            // Its commits are either synced or in process memory.
            StoreId::Redb => !matches!(
                self.measure,
                Measure::Unsynced(Durability::Flushed, _)
                    | Measure::Ycsb(Mix::A | Mix::B | Mix::D | Mix::F)
            ),
            // It would take minutes to load more, and its values are under 64 KiB.
            StoreId::Candystore => {
                entries <= 10_000_000 && !matches!(shape, Shape::Kib64 | Shape::Mib1)
            }
            _ => true,
        }
    }
}

/// The bounds of one store's turn.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub probes: usize,
    pub read_time: Duration,
    pub write_time: Duration,
    pub ingest_time: Duration,
}

/// One store's turn at a measure.
#[derive(Clone, Copy)]
struct Turn<'a> {
    measure: Measure,
    /// Seeds the probes, which so differ between rounds and not between stores.
    round: u64,
    limits: Limits,
    meter: &'a meter::Meter,
}

impl Turn<'_> {
    fn probe_count(self, data: &Dataset) -> usize {
        self.limits.probes.min(data.count_in(MAX_LAID_OUT_BYTES))
    }
}

trait Contender {
    fn take(&mut self, turn: Turn) -> anyhow::Result<f64>;
}
