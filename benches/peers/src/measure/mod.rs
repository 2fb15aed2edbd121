//! Takes measurements: what can be measured, and the rounds in which stores take turns.

mod bare;
mod ceiling;
mod contender;
mod files;
mod first_build;
mod memory_cap;
mod meter;
mod multimap;
mod process;
mod reads;
mod rounds;
mod schedule;
mod steady;
mod streamed;
mod workload;
mod writes;
mod ycsb;

pub use first_build::FirstBuild;
pub use meter::WRITTEN;
pub use rounds::{Plan, run};
pub use schedule::{Schedule, parse_count};
pub use steady::{Memory, Work};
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

/// Measures are taken in this order: those that leave a build as it is come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    BuildIn4MiB,
    Build,
    BuildAndLookups,
    Size,
    Hit,
    Miss,
    /// Each key is present or absent at random.
    HitOrMiss,
    /// No lookup starts before the last has ended.
    WaitingHit,
    GetMany,
    HitOnTwoThreads,
    Scan,
    Open,
    HitAfterReopen,
    Cold(Cold),
    HitThroughHandle,
    Ycsb(Mix),
    HitDuringIngest,
    Cycles,
    SyncedSingles {
        threads: usize,
    },
    Commits,
    /// Commits that make a new build five times as large.
    Growth,
    Ingest,
    Steady(Work, Memory),
    WorstCommit,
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

    /// Returns the peers' part in this measure. They answer a batch with single lookups, and they
    /// build with all the memory that they want.
    pub fn for_peers(self) -> Self {
        match self {
            Self::BuildIn4MiB => Self::Build,
            Self::GetMany => Self::Hit,
            Self::Cold(Cold::GetMany) => Self::Cold(Cold::Hit),
            _ => self,
        }
    }

    /// The measures that `store` takes for this one. RocksDB is the one peer with a batched lookup.
    pub fn taken_by(self, store: StoreId) -> Vec<Self> {
        match self {
            _ if !store.is_peer() => vec![self],
            Self::GetMany | Self::Cold(Cold::GetMany) if store == StoreId::Rocksdb => {
                vec![self, self.for_peers()]
            }
            _ => vec![self.for_peers()],
        }
    }

    fn uses_disk(self) -> bool {
        use Measure::{Hit, HitOrMiss, HitThroughHandle, Miss, Scan, WaitingHit};
        !matches!(self, Hit | Miss | HitOrMiss | WaitingHit | Scan | HitThroughHandle)
    }

    fn changes_entries(self) -> bool {
        self > Self::HitThroughHandle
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
            Measure::Size | Measure::SizeAfterChurn | Measure::Ingest | Measure::Steady(..) => true,
            Measure::Build => self.workload.shape.family() == Family::Streamed,
            _ => false,
        }
    }

    /// Whether each turn runs in a process of its own.
    fn is_first_build(self) -> bool {
        matches!(self.measure, Measure::Build | Measure::BuildIn4MiB | Measure::BuildAndLookups)
            && self.workload.shape.family() != Family::Streamed
    }

    /// Whether the store can do this work on equal terms.
    pub fn suits(self, store: StoreId) -> bool {
        let Workload { shape, entries } = self.workload;
        match store {
            // Its commits are either synced or in process memory.
            StoreId::Redb => !matches!(
                self.measure,
                Measure::Unsynced(Durability::Flushed, _)
                    | Measure::Ycsb(Mix::A | Mix::B | Mix::D | Mix::F)
            ),
            // It would take minutes to load more, and its values are under 64 KiB.
            StoreId::Candystore => {
                entries <= 10_000_000 && !matches!(shape, Shape::Kib64 | Shape::Kb100 | Shape::Mib1)
            }
            // Its array has no room for lengths.
            StoreId::Ptrhash => !matches!(shape, Shape::Mixed | Shape::Words | Shape::Paths),
            _ => true,
        }
    }
}

/// One store's turn at a measure.
#[derive(Clone, Copy)]
struct Turn<'a> {
    measure: Measure,
    /// Seeds the probes, which so differ between rounds and not between stores.
    round: u64,
    schedule: Schedule,
    meter: &'a meter::Meter,
}

impl Turn<'_> {
    fn probe_count(self, data: &Dataset) -> usize {
        self.schedule.probes.min(data.count_in(MAX_LAID_OUT_BYTES))
    }
}

trait Contender {
    fn take(&mut self, turn: Turn) -> anyhow::Result<f64>;

    /// Takes the turn of a build. A contender that makes no lookups after it has no rate for those.
    fn first_build(&mut self, turn: Turn) -> anyhow::Result<first_build::Rates> {
        Ok(first_build::Rates { alone: self.take(turn)?, with_lookups: f64::NAN })
    }
}
