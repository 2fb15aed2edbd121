//! The flags that say how long a store's turn may last, and what it measures.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;

#[derive(Clone, Copy, clap::Args)]
pub struct Schedule {
    /// Also measure latency, heap, bytes written and file size, in one more turn
    #[arg(long)]
    pub costs: bool,
    /// The most lookups in one turn
    #[arg(long, value_parser = parse_count, default_value = "1m")]
    pub probes: usize,
    /// How long a new process rests, with its data laid out, before its build
    #[arg(long = "pause-seconds", value_parser = parse_seconds, value_name = "SECONDS", default_value = "3")]
    pub pause: Duration,
    /// The longest turn of lookups
    #[arg(long = "read-seconds", value_parser = parse_seconds, value_name = "SECONDS", default_value = "0.5")]
    pub read_time: Duration,
    /// The longest turn of writes, before draining
    #[arg(long = "write-seconds", value_parser = parse_seconds, value_name = "SECONDS", default_value = "2")]
    pub write_time: Duration,
    /// Our longest turn in the ingest and steady rows, before draining
    #[arg(long = "ingest-seconds", value_parser = parse_seconds, value_name = "SECONDS", default_value = "90")]
    pub ingest_time: Duration,
    /// The same for peers, which a short turn favours
    #[arg(long = "peer-ingest-seconds", value_parser = parse_seconds, value_name = "SECONDS", default_value = "15")]
    pub peer_ingest_time: Duration,
}

/// Parses a count such as `5000`, `30k` or `2m`.
pub fn parse_count(text: &str) -> Result<usize> {
    let digits = text.to_lowercase().replace('k', "000").replace('m', "000000");
    Ok(digits.parse::<NonZeroUsize>()?.get())
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}
