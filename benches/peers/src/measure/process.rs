//! What Linux counts for this process.

use anyhow::{Context, Result};

/// The bytes that have been read from the disk.
pub fn bytes_read() -> Result<u64> {
    counter("io", "read_bytes:")
}

/// The bytes of page cache that have been dirtied, through calls or maps.
pub fn bytes_written() -> Result<u64> {
    counter("io", "write_bytes:")
}

/// The resident memory that no file backs: the heaps of Rust and of C alike.
pub fn heap_bytes() -> Result<u64> {
    Ok(counter("status", "RssAnon:")? << 10)
}

/// Returns freed memory to the kernel, so that using it again shows in [`heap_bytes`].
pub fn trim_heap() {
    // SAFETY: the call has no preconditions.
    unsafe { libc::malloc_trim(0) };
}

fn counter(file: &str, label: &str) -> Result<u64> {
    let text = std::fs::read_to_string(format!("/proc/self/{file}"))?;
    let number = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(number.with_context(|| format!("/proc/self/{file} lacks {label}"))?.parse()?)
}
