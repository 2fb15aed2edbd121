//! The rows of the comparison: the data, the work and the stores of each.

use crate::data::Shape;
use crate::measure::Change::{Insert, Remove, Update};
use crate::measure::Measure::*;
use crate::measure::Memory::{Ample, Beyond, SmallBudget};
use crate::measure::Work::{Churn, ReadModifyWrite, Updates};
use crate::measure::{self, Measure, Mix, Workload};
use crate::stores::Durability::{Deferred, Flushed};
use crate::stores::StoreId::{self, *};

/// Each of the stores takes each measure on each workload. Rows may share a name.
pub type Row = (&'static str, &'static [Workload], &'static [Measure], &'static [StoreId]);

pub const DEFAULT_ROWS: &str = "build,build-4mib,hit,hit-handle,miss,get-many,commits,size";

pub const ROWS: &[Row] = &[
    ("build", BOTH, &[Build, BuildAndLookups], ALL),
    ("build-long-values", LONG_VALUES, &[Build, BuildAndLookups], ALL),
    ("build-4mib", BOTH, &[BuildIn4MiB], ALL),
    ("hit", BOTH, &[Hit], ALL),
    ("hit-handle", BOTH, &[HitThroughHandle], ALL),
    ("miss", BOTH, &[Miss], ALL),
    ("hit-or-miss", BOTH, &[HitOrMiss], ALL),
    ("hit-waiting", BOTH, &[WaitingHit], ALL),
    ("ceilings", BOTH, &[Hit, Miss], &[Tinycdb, Ptrhash]),
    ("get-many", BOTH, &[GetMany], ALL),
    ("commits", BOTH, &[Commits], ALL),
    ("size", BOTH, &[Size], ALL),
    ("synced-single", &[SMALL], &[SyncedSingles { threads: 1 }], ALL),
    ("synced-single", &[SMALL], &[SyncedSingles { threads: 1 }], &[Bare]),
    ("synced-16", &[SMALL], &[SyncedSingles { threads: 16 }], ALL),
    ("flushed", &[SMALL], FLUSHED, ALL),
    ("deferred", &[SMALL], DEFERRED, ALL),
    ("scan", BOTH, &[Scan], ALL),
    ("worst-commit", &[SMALL], &[WorstCommit], &[Hashindex, Fjall]),
    ("two-threads", BOTH, &[Hit, HitOnTwoThreads], OURS),
    ("two-threads", &[of(30_000, Shape::Small)], &[Hit, HitOnTwoThreads], &[Hashindex, Positioned]),
    ("sizes-hit", &sizes(Shape::Sequential), &[Hit], ALL),
    ("sizes-hit", &sizes(Shape::Words), &[Hit], ALL),
    ("sizes-hit", &sizes(Shape::Paths), &[Hit], ALL),
    ("sizes-build", &sizes(Shape::Sequential), &[Build], ALL),
    ("sizes-build", &sizes(Shape::Words), &[Build], ALL),
    ("sizes-build", &sizes(Shape::Paths), &[Build], ALL),
    ("huge-commits", &[STREAMED[2], STREAMED[6]], &[Ingest], STREAMING),
    ("ingest", STREAMED, &[Ingest], STREAMING),
    ("ingest", STREAMED, &[Build, Hit, Miss], OURS),
    ("steady-updates", &[STREAMED[2], STREAMED[6]], &[Steady(Updates, Ample)], STREAMING),
    ("steady-churn", &[STREAMED[2], STREAMED[6]], &[Steady(Churn, Ample)], STREAMING),
    ("steady-rmw", &[STREAMED[2], STREAMED[6]], &[Steady(ReadModifyWrite, Ample)], STREAMING),
    ("steady-huge", &[of(700_000_000, Shape::SmallStreamed)], &[Steady(Updates, Ample)], OURS),
    ("steady-budget", &[of(20_000_000, Shape::SmallStreamed)], &[Steady(Churn, SmallBudget)], OURS),
    ("steady-beyond", &[STREAMED[6]], STEADY_BEYOND, STREAMING),
    ("beyond-memory", &[LARGE], COLD, ALL),
    ("beyond-memory", &[LARGE], &[Cold(measure::Cold::BytesPerHit)], OURS),
    ("churn", &[of(200_000, Shape::Small), of(200_000, Shape::Large)], &[SizeAfterChurn], OURS),
    ("open", &[of(10_000, Shape::Small), SMALL], &[Open], OURS),
    ("recovery", &[of(10_000, Shape::Small), SMALL], &[Recovery], OURS),
    ("multimap-build", MULTIMAPS, &[Build], &[Hashindex, Lmdb]),
    ("multimap-hit", MULTIMAPS, &[Hit], &[Hashindex, Lmdb]),
    ("btree-build", BOTH, &[Build], &[Hashindex, Btree, Lmdb]),
    ("btree-hit", BOTH, &[Hit], &[Hashindex, Btree, Lmdb]),
    ("btree-text", &sizes(Shape::Words), &[Hit], &[Btree, Lmdb]),
    ("btree-text", &sizes(Shape::Paths), &[Hit], &[Btree, Lmdb]),
    ("ycsb", &[of(1_000_000, Shape::Large)], YCSB, ALL),
    ("during-ingest", &[MILLION], &[HitDuringIngest], ALL),
    ("cold-reopen", &[MILLION], &[HitAfterReopen], ALL),
    ("cycles", &[MILLION], &[Cycles], ALL),
    ("value-sizes", VALUE_SIZES, &[Build, Hit, Commits, Size], ALL),
    ("awkward-sizes", AWKWARD_SIZES, &[Size], WITH_BLOBS),
    ("long-commits", LONG_COMMITS, &[Growth], WITH_BLOBS),
    ("interfaces", &[MILLION], &[Hit, HitThroughHandle, Commits, FLUSHED[0]], ALL),
    ("interfaces", &[MILLION], &[Hit, HitThroughHandle], &[Positioned]),
];

const ALL: &[StoreId] = &[Hashindex, Lmdb, Redb, Fjall, Rocksdb, Tkrzw, Candystore];
const WITH_BLOBS: &[StoreId] =
    &[Hashindex, Lmdb, Redb, Fjall, Rocksdb, FjallBlobs, RocksdbBlobs, Tkrzw, Candystore];
const OURS: &[StoreId] = &[Hashindex];
const STREAMING: &[StoreId] = &[Hashindex, Fjall, Rocksdb];

const FLUSHED: &[Measure] =
    &[Unsynced(Flushed, Insert), Unsynced(Flushed, Update), Unsynced(Flushed, Remove)];
const DEFERRED: &[Measure] =
    &[Unsynced(Deferred, Insert), Unsynced(Deferred, Update), Unsynced(Deferred, Remove)];
const COLD: &[Measure] =
    &[Cold(measure::Cold::Hit), Cold(measure::Cold::GetMany), Cold(measure::Cold::Miss)];
const STEADY_BEYOND: &[Measure] =
    &[Steady(Updates, Beyond), Steady(Churn, Beyond), Steady(ReadModifyWrite, Beyond)];
const YCSB: &[Measure] = &[Ycsb(Mix::A), Ycsb(Mix::B), Ycsb(Mix::C), Ycsb(Mix::D), Ycsb(Mix::F)];

const SMALL: Workload = of(10_000_000, Shape::Small);
const LARGE: Workload = of(3_000_000, Shape::Large);
const MILLION: Workload = of(1_000_000, Shape::Small);
const BOTH: &[Workload] = &[SMALL, LARGE];
const LONG_VALUES: &[Workload] = &[of(200_000, Shape::Kb3), of(4000, Shape::Kb100)];
const MULTIMAPS: &[Workload] =
    &[of(usize::MAX, Shape::PathToPackages), of(usize::MAX, Shape::PackageToPaths)];
const STREAMED: &[Workload] = &[
    of(10_000_000, Shape::SmallStreamed),
    of(30_000_000, Shape::SmallStreamed),
    of(100_000_000, Shape::SmallStreamed),
    of(300_000_000, Shape::SmallStreamed),
    of(3_000_000, Shape::LargeStreamed),
    of(10_000_000, Shape::LargeStreamed),
    of(25_000_000, Shape::LargeStreamed),
];
const VALUE_SIZES: &[Workload] = &[
    of(1_000_000, Shape::KeysOnly),
    of(100_000, Shape::HalfPage),
    of(3000, Shape::Kib64),
    of(200, Shape::Mib1),
    of(500_000, Shape::Mixed),
];

const AWKWARD_SIZES: &[Workload] = &[
    of(200_000, Shape::Bytes490),
    of(70_000, Shape::Bytes1400),
    of(25_000, Shape::Bytes4100),
    of(8000, Shape::Bytes12300),
];
/// Each is 100 MB, so that its turn of 400 MB takes several checkpoints, flushes or compactions.
const LONG_COMMITS: &[Workload] = &[
    of(48_000, Shape::HalfPage),
    of(8000, Shape::Bytes12300),
    of(1500, Shape::Kib64),
    of(100, Shape::Mib1),
];

const fn of(entries: usize, shape: Shape) -> Workload {
    Workload { shape, entries }
}

const fn sizes(shape: Shape) -> [Workload; 3] {
    [of(1000, shape), of(30_000, shape), of(1_000_000, shape)]
}
