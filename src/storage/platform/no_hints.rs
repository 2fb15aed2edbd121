//! Stand-ins for the hints that only Linux and macOS are given.

use std::fs::File;
use std::ops::Range;

use memmap2::MmapRaw;

use super::Access;

pub(crate) fn start_writeback(_file: &File, _range: Range<u64>) {}

pub(crate) fn will_read(_file: &File, _range: Range<u64>) {}

pub(crate) fn has_read_from_disk() -> bool {
    false
}

pub(crate) fn usable_memory_bytes() -> u64 {
    u64::MAX
}

pub(crate) fn advise(_map: &MmapRaw, _access: Access, _range: Range<usize>) {}

pub(crate) fn populate(_addresses: Range<usize>) {}

pub(crate) fn prefer_huge_pages<T>(_memory: &[T]) {}
