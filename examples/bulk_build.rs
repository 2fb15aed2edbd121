//! Builds an index in bulk, reopens it, checks it, and prints rates and size.
//!
//! ```text
//! cargo run --release --example bulk_build           # ten million generated rows
//! cargo run --release --example bulk_build -- FILE   # each line maps to its number
//! ```
//!
//! Lines are keys byte for byte, but for their line ends and a byte order mark. Empty lines are
//! passed over, and a repeated line keeps its first number. UTF-16 with a byte order mark is read as
//! UTF-8, and refused if it is malformed.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use hashindex::{BulkOptions, Duplicates, HashIndex};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const GENERATED_ROWS: u64 = 10_000_000;

fn main() -> ExitCode {
    let outcome = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => run_on_generated_rows(),
        [file] => run_on_lines(file.as_ref()),
        _ => Err("give one file of lines, or none for generated rows".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run_on_generated_rows() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let keys: Vec<_> = (0..GENERATED_ROWS).map(|_| rng.u64(..).to_be_bytes()).collect();
    run(&keys)
}

fn run_on_lines(path: &Path) -> Result<()> {
    let text = (std::fs::read(path).map_err(Into::into))
        .and_then(decode)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let lines =
        text.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    run(&lines.collect::<Vec<_>>())
}

/// Takes off a byte order mark, and turns UTF-16 into UTF-8.
fn decode(bytes: Vec<u8>) -> Result<Vec<u8>> {
    let (unit_of, rest): (fn([u8; 2]) -> u16, _) = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => (u16::from_le_bytes, rest),
        [0xfe, 0xff, rest @ ..] => (u16::from_be_bytes, rest),
        [0xef, 0xbb, 0xbf, rest @ ..] => return Ok(rest.into()),
        _ => return Ok(bytes),
    };
    let ((units, odd_byte), mut text) = (rest.as_chunks(), String::new());
    let mut characters = char::decode_utf16(units.iter().copied().map(unit_of));
    // A stand-in for a malformed character would make different lines into one key.
    if characters.try_for_each(|next| next.map(|next| text.push(next))).is_err()
        || !odd_byte.is_empty()
    {
        return Err(format!("line {} is not UTF-16", text.matches('\n').count() + 1).into());
    }
    Ok(text.into())
}

/// Maps each key to its number, counted from 1.
fn run(keys: &[impl AsRef<[u8]>]) -> Result<()> {
    let rows = || keys.iter().map(AsRef::as_ref).zip(1_u64..).filter(|(key, _)| !key.is_empty());
    let row_count = rows().count();
    // Not the system's temporary folder, which may be in memory and would flatter the build.
    let folder = tempfile::tempdir_in(".")?;
    let path = folder.path().join("example.idx");

    timed("built", row_count, || {
        let mut loader = BulkOptions::new().duplicates(Duplicates::KeepFirst).create(&path)?;
        for (key, number) in rows() {
            loader
                .add(key, number.to_le_bytes())
                .map_err(|error| format!("line {number}: {error}"))?;
        }
        Ok(loader.finish()?.close()?)
    })?;

    let index = HashIndex::open_read_only(&path)?;
    let snapshot = index.snapshot();
    timed("verified", row_count, || Ok(index.verify()?))?;
    let first_rows = timed("looked up", row_count, || {
        rows()
            .map(|(key, number)| check(keys, number, snapshot.get(key)?.as_deref()))
            .sum::<Result<u64>>()
    })?;
    timed("in batches", row_count, || {
        let mut rows = rows().peekable();
        while rows.peek().is_some() {
            let batch: Vec<_> = rows.by_ref().take(1000).collect();
            for ((_, number), value) in
                batch.iter().zip(snapshot.get_many(batch.iter().map(|(key, _)| key))?)
            {
                check(keys, *number, value.as_deref())?;
            }
        }
        Ok(())
    })?;

    let (stats, file_bytes) = (index.stats()?, std::fs::metadata(&path)?.len());
    if stats.entries != first_rows {
        return Err(format!("{} entries for {first_rows} distinct keys", stats.entries).into());
    }
    println!(
        "{} entries in {} buckets, pages {:.0}% full, {:.1} MB, {:.1} bytes an entry",
        stats.entries,
        stats.buckets,
        stats.fill * 100.0,
        file_bytes as f64 / 1e6,
        file_bytes as f64 / stats.entries.max(1) as f64,
    );
    Ok(())
}

/// Checks what was found for row `number`. Returns 1 if that is its key's first row, or else 0.
fn check(keys: &[impl AsRef<[u8]>], number: u64, value: Option<&[u8]>) -> Result<u64> {
    let key_of = |number: u64| keys[number as usize - 1].as_ref();
    match value.and_then(|value| value.try_into().ok()).map(u64::from_le_bytes) {
        Some(found) if found == number => Ok(1),
        Some(found) if (1..number).contains(&found) && key_of(found) == key_of(number) => Ok(0),
        found => Err(format!("row {number} came back as {found:?}").into()),
    }
}

fn timed<T>(what: &str, row_count: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let done = work()?;
    let seconds = start.elapsed().as_secs_f64();
    println!(
        "{what:<10} {row_count} rows in {seconds:.3} s, {:.1} M/s",
        row_count as f64 / seconds / 1e6
    );
    Ok(done)
}
