//! The rows of the comparison: what each measures, against what, and the ratio to reach.

use clap::ValueEnum;

use crate::data::Shape;
use crate::measure::{Case, Change, Cold, Measure, Mix, Workload};
use crate::stores::{Durability, StoreId};

const SMALL: Workload = Workload { shape: Shape::Small, entries: 10_000_000 };
const LARGE: Workload = Workload { shape: Shape::Large, entries: 3_000_000 };
const MILLION: Workload = Workload { shape: Shape::Small, entries: 1_000_000 };
/// What every row aims at that has no target of its own.
const TWICE: f64 = 2.0;
/// The index that "flat" is judged against.
const TINY: Reference = Reference::Smaller(10_000);
/// A time counts as flat if it is at most twice that of the smaller index.
const FLAT: f64 = 0.5;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Row {
    Build,
    #[value(name = "build-4mib")]
    Build4Mib,
    Hit,
    HitHandle,
    Miss,
    GetMany,
    Commits,
    Size,
    SyncedSingle,
    #[value(name = "synced-16")]
    Synced16,
    Flushed,
    Deferred,
    Scan,
    WorstCommit,
    TwoThreads,
    SizesHit,
    SizesBuild,
    HugeCommits,
    BeyondMemory,
    Churn,
    Open,
    Recovery,
    MultimapBuild,
    MultimapHit,
    BtreeBuild,
    BtreeHit,
    Ycsb,
    Zipf,
    DuringIngest,
    AfterChurn,
    ColdReopen,
    Cycles,
    Copy,
    ValueSizes,
    Interfaces,
    Ingest,
}

/// What a figure of ours is set against.
#[derive(Clone, Copy)]
pub enum Reference {
    BestPeer(Measure),
    Store(StoreId, Measure),
    /// Our own figure on an index of fewer entries.
    Smaller(usize),
    Fixed(f64),
}

#[derive(Clone, Copy)]
pub struct Target {
    pub case: Case,
    pub store: StoreId,
    pub reference: Reference,
    pub ratio: f64,
}

impl Target {
    fn new(workload: Workload, measure: Measure, ratio: f64) -> Self {
        let reference = Reference::BestPeer(measure);
        Self { case: Case { workload, measure }, store: StoreId::Hashindex, reference, ratio }
    }

    fn against(self, reference: Reference) -> Self {
        Self { reference, ..self }
    }

    fn against_store(self, store: StoreId) -> Self {
        self.against(Reference::Store(store, self.case.measure))
    }

    /// The case that gives the reference figure, and its store unless that is the best peer.
    pub fn reference_case(self) -> Option<(Case, Option<StoreId>)> {
        match self.reference {
            Reference::BestPeer(measure) => Some((Case { measure, ..self.case }, None)),
            Reference::Store(store, measure) => Some((Case { measure, ..self.case }, Some(store))),
            Reference::Smaller(entries) => {
                let workload = Workload { entries, ..self.case.workload };
                Some((Case { workload, ..self.case }, Some(self.store)))
            }
            Reference::Fixed(_) => None,
        }
    }
}

impl Row {
    pub const MAIN: &str = "build,build-4mib,hit,hit-handle,miss,get-many,commits,size";

    pub fn targets(self) -> Vec<Target> {
        let own = |measure| Reference::Store(StoreId::Hashindex, measure);
        let each = |targets: Vec<Target>, reference| {
            targets.into_iter().map(|target| target.against(reference)).collect()
        };
        match self {
            Self::Build => both(Measure::Build, 5.0, 2.0),
            Self::Build4Mib => {
                each(both(Measure::BuildIn4MiB, 3.0, 1.0), Reference::BestPeer(Measure::Build))
            }
            Self::Hit => both(Measure::Hit, 3.0, 2.5),
            Self::HitHandle => both(Measure::HitThroughHandle, 2.5, 2.0),
            Self::Miss => both(Measure::Miss, 2.5, 1.5),
            Self::GetMany => {
                each(both(Measure::GetMany, 10.0, 4.0), Reference::BestPeer(Measure::Hit))
            }
            Self::Commits => both(Measure::Commits, 8.0, 3.0),
            Self::Size => both(Measure::Size, 1.0, 1.0),
            Self::SyncedSingle => {
                let target = Target::new(SMALL, Measure::SyncedSingles { threads: 1 }, 1.0);
                vec![target, Target { ratio: 0.9, ..target.against_store(StoreId::Bare) }]
            }
            Self::Synced16 => vec![Target::new(SMALL, Measure::SyncedSingles { threads: 16 }, 2.0)],
            Self::Flushed => unsynced(Durability::Flushed),
            Self::Deferred => unsynced(Durability::Deferred),
            Self::Scan => both(Measure::Scan, 2.0, 2.0),
            Self::WorstCommit => {
                vec![Target::new(SMALL, Measure::WorstCommit, 5.0).against_store(StoreId::Fjall)]
            }
            Self::TwoThreads => each(both(Measure::HitOnTwoThreads, 1.9, 1.9), own(Measure::Hit)),
            Self::SizesHit => sizes(Measure::Hit),
            Self::SizesBuild => sizes(Measure::Build),
            Self::HugeCommits => {
                vec![ingest(Shape::SmallStreamed, 100), ingest(Shape::LargeStreamed, 25)]
            }
            Self::BeyondMemory => beyond_memory(),
            Self::Churn => [SMALL, LARGE]
                .map(|workload| Workload { entries: 200_000, ..workload })
                .map(|workload| Target::new(workload, Measure::SizeAfterChurn, 1.0))
                .map(|target| target.against(Reference::Fixed(1.5)))
                .into(),
            Self::Open => vec![Target::new(SMALL, Measure::Open, FLAT).against(TINY)],
            Self::Recovery => vec![
                Target::new(SMALL, Measure::Recovery, 1.0).against(Reference::Fixed(5e6)),
                Target::new(SMALL, Measure::Recovery, FLAT).against(TINY),
            ],
            Self::MultimapBuild => multimaps(Measure::Build),
            Self::MultimapHit => multimaps(Measure::Hit),
            Self::BtreeBuild => btree(Measure::Build, 1.0),
            Self::BtreeHit => btree(Measure::Hit, 2.0),
            Self::Ycsb => twice(
                Workload { shape: Shape::Large, ..MILLION },
                &[Mix::A, Mix::B, Mix::C, Mix::D, Mix::F].map(Measure::Ycsb),
            ),
            Self::Zipf => twice(MILLION, &[Measure::Hit, Measure::ZipfHit]),
            Self::DuringIngest => twice(MILLION, &[Measure::HitDuringIngest]),
            Self::AfterChurn => {
                twice(Workload { entries: 200_000, ..SMALL }, &[Measure::HitAfterChurn])
            }
            Self::ColdReopen => twice(MILLION, &[Measure::HitAfterReopen]),
            Self::Cycles => twice(MILLION, &[Measure::Cycles]),
            Self::Copy => twice(MILLION, &[Measure::Copy]),
            Self::ValueSizes => value_sizes(),
            Self::Interfaces => interfaces(),
            Self::Ingest => ingest_curves(),
        }
    }
}

fn both(measure: Measure, small_ratio: f64, large_ratio: f64) -> Vec<Target> {
    vec![Target::new(SMALL, measure, small_ratio), Target::new(LARGE, measure, large_ratio)]
}

fn twice(workload: Workload, measures: &[Measure]) -> Vec<Target> {
    measures.iter().map(|&measure| Target::new(workload, measure, TWICE)).collect()
}

fn value_sizes() -> Vec<Target> {
    let sizes = [
        (Shape::KeysOnly, 1_000_000),
        (Shape::HalfPage, 100_000),
        (Shape::Kib64, 3000),
        (Shape::Mib1, 200),
        (Shape::Mixed, 500_000),
    ];
    let targets = |(shape, entries)| {
        let workload = Workload { shape, entries };
        let rates = twice(workload, &[Measure::Build, Measure::Hit, Measure::Commits]);
        rates.into_iter().chain([Target::new(workload, Measure::Size, 1.0)])
    };
    sizes.into_iter().flat_map(targets).collect()
}

fn interfaces() -> Vec<Target> {
    use StoreId::{Hashindex, Multimap, NamedTable, Positioned, Transaction};
    let insert = Measure::Unsynced(Durability::Flushed, Change::Insert);
    let plain =
        twice(MILLION, &[Measure::Hit, Measure::HitThroughHandle, Measure::Commits, insert]);
    let through = |target| {
        [Hashindex, Transaction, NamedTable, Multimap, Positioned]
            .map(|store| Target { store, ..target })
    };
    let reader = Target::new(MILLION, Measure::HitFromAnotherProcess, TWICE)
        .against(Reference::BestPeer(Measure::HitThroughHandle));
    plain.into_iter().flat_map(through).chain([reader]).collect()
}

fn ingest(shape: Shape, millions: usize) -> Target {
    let ratio = if shape == Shape::SmallStreamed { 3.0 } else { 2.0 };
    Target::new(Workload { shape, entries: millions * 1_000_000 }, Measure::Ingest, ratio)
}

/// Ingest at each size, and our builds and lookups against those at about a tenth of the size.
fn ingest_curves() -> Vec<Target> {
    let small = [10, 30, 100, 300].map(|millions| ingest(Shape::SmallStreamed, millions));
    let large = [3, 10, 25].map(|millions| ingest(Shape::LargeStreamed, millions));
    let flat = |(smaller, larger): (Target, Target)| {
        let reference = Reference::Smaller(smaller.case.workload.entries);
        [Measure::Build, Measure::Hit, Measure::Miss]
            .map(|measure| Target::new(larger.case.workload, measure, FLAT).against(reference))
    };
    let tenfold = [(small[0], small[2]), (small[1], small[3]), (large[0], large[2])];
    small.into_iter().chain(large).chain(tenfold.into_iter().flat_map(flat)).collect()
}

fn unsynced(durability: Durability) -> Vec<Target> {
    [Change::Insert, Change::Update, Change::Remove]
        .map(|change| Target::new(SMALL, Measure::Unsynced(durability, change), 2.0))
        .into()
}

fn sizes(measure: Measure) -> Vec<Target> {
    let shapes = [Shape::Sequential, Shape::Words, Shape::Paths];
    let at_each_size = |shape| {
        [1000, 30_000, 1_000_000]
            .map(|entries| Target::new(Workload { shape, entries }, measure, 2.0))
    };
    shapes.into_iter().flat_map(at_each_size).collect()
}

fn beyond_memory() -> Vec<Target> {
    let target = |cold, ratio| Target::new(LARGE, Measure::Cold(cold), ratio);
    vec![
        target(Cold::Hit, 1.0),
        target(Cold::BytesPerHit, 1.0).against(Reference::Fixed(8192.0)),
        target(Cold::GetMany, 3.0).against(Reference::BestPeer(Measure::Cold(Cold::Hit))),
        target(Cold::Miss, 1.5),
    ]
}

fn multimaps(measure: Measure) -> Vec<Target> {
    [Shape::PathToPackages, Shape::PackageToPaths]
        .map(|shape| Target::new(Workload { shape, entries: usize::MAX }, measure, 2.0))
        .into()
}

/// The B-tree against LMDB, then the hash table against the B-tree.
fn btree(measure: Measure, hash_ratio: f64) -> Vec<Target> {
    let pair = |hash: Target| {
        let btree = Target { store: StoreId::Btree, ratio: 1.0, ..hash };
        [btree.against_store(StoreId::Lmdb), hash.against_store(StoreId::Btree)]
    };
    both(measure, hash_ratio, hash_ratio).into_iter().flat_map(pair).collect()
}
