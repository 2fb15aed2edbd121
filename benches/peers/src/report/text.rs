//! Names, figures and table rows as text.

use clap::ValueEnum;

use crate::measure::{Cold, Measure, Unit};

/// The name that the command line knows a value by.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().into()
}

pub fn title(measure: Measure) -> String {
    match measure {
        Measure::Build => "Bulk build".into(),
        Measure::BuildIn4MiB => "Bulk build in 4 MiB".into(),
        Measure::Size => "File size per entry".into(),
        Measure::Hit => "Hit".into(),
        Measure::Miss => "Miss".into(),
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
        Measure::Ingest => "Synced commits of 1,000, sustained".into(),
        Measure::WorstCommit => "Worst commit".into(),
        Measure::SyncedSingles { threads: 1 } => "Synced single commits".into(),
        Measure::SyncedSingles { threads } => format!("Synced single commits, {threads} threads"),
        Measure::Unsynced(durability, change) => {
            format!("{change:?}, one at a time, {durability:?}")
        }
        Measure::ZipfHit => "Hit, Zipf".into(),
        Measure::Copy => "Copy in iteration order".into(),
        Measure::HitAfterReopen => "Hit after a cold reopen".into(),
        Measure::HitFromAnotherProcess => "Hit from another process".into(),
        Measure::Ycsb(mix) => format!("YCSB {mix:?}"),
        Measure::HitDuringIngest => "Hit during ingest".into(),
        Measure::Cycles => "Open, write, close".into(),
        Measure::HitAfterChurn => "Hit after churn".into(),
        Measure::Recovery => "Recovery".into(),
        Measure::SizeAfterChurn => "File size after churn".into(),
    }
}

pub fn figure(unit: Unit, value: f64) -> String {
    match unit {
        Unit::PerSecond => {
            let (number, prefix) = scaled(value);
            let decimals = if number < 10.0 { 2 } else { usize::from(number < 100.0) };
            format!("{number:.decimals$} {prefix}/s")
        }
        Unit::Seconds => format!("{:.2} ms", value * 1e3),
        Unit::Bytes => format!("{value:.1} B"),
        Unit::TimesLiveData => format!("{value:.2} × live data"),
    }
}

pub fn scaled(value: f64) -> (f64, &'static str) {
    match value {
        1e6.. => (value / 1e6, "M"),
        1e3.. => (value / 1e3, "K"),
        _ => (value, ""),
    }
}

pub fn cell(text: Option<String>) -> String {
    text.unwrap_or_else(|| "–".into())
}

pub fn print_header(names: Vec<String>) {
    println!();
    print_row(&names);
    println!("|{}", "---|".repeat(names.len()));
}

pub fn print_row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}
