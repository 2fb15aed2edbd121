//! Names and figures as text.

use clap::ValueEnum;
use harness::text::count;

use crate::data::Shape;
use crate::measure::{Cold, Measure, Memory, Unit, Work};

pub fn title(measure: Measure) -> String {
    match measure {
        Measure::Build => "Bulk build".into(),
        Measure::BuildAndLookups => "Bulk build and first lookups".into(),
        Measure::BuildIn4MiB => "Bulk build in 4 MiB".into(),
        Measure::Size => "File size per entry".into(),
        Measure::Hit => "Hit".into(),
        Measure::Miss => "Miss".into(),
        Measure::HitOrMiss => "Hit or miss, at random".into(),
        Measure::WaitingHit => "Hit that waits for the last".into(),
        Measure::GetMany => "`get_many`".into(),
        Measure::HitOnTwoThreads => "Hit on 2 threads".into(),
        Measure::Scan => "Full scan".into(),
        Measure::Open => "Open after a clean close".into(),
        Measure::Cold(Cold::Hit) => "Hit beyond memory".into(),
        Measure::Cold(Cold::BytesPerHit) => "Read per hit beyond memory".into(),
        Measure::Cold(Cold::GetMany) => "`get_many` beyond memory".into(),
        Measure::Cold(Cold::Miss) => "Miss beyond memory".into(),
        Measure::HitThroughHandle => "Hit through the handle, buffers in use".into(),
        Measure::Commits => "Synced commits of 1,000".into(),
        Measure::Growth => "Synced commits of new values, steady".into(),
        Measure::Ingest => "Synced commits of 1,000, sustained".into(),
        Measure::Steady(work, memory) => {
            let work = match work {
                Work::Updates => "updates",
                Work::Churn => "churn",
                Work::ReadModifyWrite => "read-modify-write",
            };
            let memory = match memory {
                Memory::Ample => "",
                Memory::SmallBudget => " in a budget of 32 MiB",
                Memory::Beyond => " beyond memory",
            };
            format!("Steady {work}{memory}")
        }
        Measure::WorstCommit => "Worst commit".into(),
        Measure::SyncedSingles { threads: 1 } => "Synced single commits".into(),
        Measure::SyncedSingles { threads } => format!("Synced single commits, {threads} threads"),
        Measure::Unsynced(durability, change) => {
            format!("{change:?}, one at a time, {durability:?}")
        }
        Measure::HitAfterReopen => "Hit after a cold reopen".into(),
        Measure::Ycsb(mix) => format!("YCSB {mix:?}"),
        Measure::HitDuringIngest => "Hit during ingest".into(),
        Measure::Cycles => "Open, write, close".into(),
        Measure::Recovery => "Recovery".into(),
        Measure::SizeAfterChurn => "File size after churn".into(),
    }
}

/// Each shape needs a label of its own, because figures are stored under it.
pub fn data_label(shape: Shape, entries: usize) -> String {
    let shape = match shape {
        Shape::Small => "(8+8 B)".into(),
        Shape::Large => "(24+150 B)".into(),
        Shape::Bytes490 => "(24+490 B)".into(),
        Shape::Bytes1400 => "(24+1,400 B)".into(),
        Shape::Bytes4100 => "(24+4,100 B)".into(),
        Shape::Bytes12300 => "(24+12,300 B)".into(),
        Shape::SmallStreamed => "(8+8 B, streamed)".into(),
        Shape::LargeStreamed => "(24+150 B, streamed)".into(),
        Shape::KeysOnly => "(8+0 B)".into(),
        Shape::HalfPage => "(24+2,100 B)".into(),
        Shape::Kb3 => "(16+3,000 B)".into(),
        Shape::Kb100 => "(24 B + 100 KB)".into(),
        Shape::Kib64 => "(24 B + 64 KiB)".into(),
        Shape::Mib1 => "(24 B + 1 MiB)".into(),
        other => other.to_possible_value().expect("no shape is hidden").get_name().to_owned(),
    };
    format!("{} × {shape}", count(entries as f64))
}

pub fn figure(unit: Unit, value: f64) -> String {
    match unit {
        Unit::PerSecond => format!("{}/s", count(value)),
        Unit::Seconds => format!("{:.2} ms", value * 1e3),
        Unit::Bytes => format!("{value:.1} B"),
        Unit::TimesLiveData => format!("{value:.2} × live data"),
    }
}
