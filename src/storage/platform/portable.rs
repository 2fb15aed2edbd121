//! Stand-ins for what only Linux offers.
//!
//! A pin is the file's shared lock, held until the handle closes. Readers and the writer thus
//! shut each other out, and a writer never meets a pin. Hints are dropped.

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::MmapRaw;

use super::Access;

pub(crate) fn pin(file: &File, _sequence: u64) -> io::Result<()> {
    Ok(file.try_lock_shared()?)
}

pub(crate) fn unpin(_file: &File, _sequence: u64) -> io::Result<()> {
    Ok(())
}

pub(crate) fn is_pinned(_file: &File, _sequences: Range<u64>) -> io::Result<bool> {
    Ok(false)
}

pub(crate) fn start_writeback(_file: &File, _range: Range<u64>) {}

pub(crate) fn will_read(_file: &File, _range: Range<u64>) {}

pub(crate) fn has_read_from_disk() -> bool {
    false
}

pub(crate) fn usable_memory_bytes() -> u64 {
    u64::MAX
}

pub(crate) fn advise(_map: &MmapRaw, _access: Access, _range: Range<usize>) {}

pub(crate) fn prefer_huge_pages<T>(_memory: &[T]) {}
