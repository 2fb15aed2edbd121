//! Hints on macOS, and its choice of locks.
#![expect(unsafe_code, reason = "system calls that std and rustix lack")]

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::{Advice, MmapRaw};

use super::Access;
use super::locks::Scheme;
use super::unix::{ByteRanges, WholeFile, is_unsupported};

/// `F_RDADVISE` takes its length as an `int`.
const LONGEST_REQUEST_BYTES: u64 = 1 << 30;

/// Here `flock` meets locks on ranges, so a handle uses one kind or the other. SMB has only
/// `flock`, and on any network volume a client's cache may show a reader stale pages.
pub(super) fn scheme_for(file: &File) -> io::Result<&'static dyn Scheme> {
    if rustix::fs::fstatfs(file)?.f_flags & libc::MNT_LOCAL as u32 == 0 {
        return Ok(&WholeFile);
    }
    match ByteRanges.is_pinned(file, 0..1) {
        Ok(_) => Ok(&ByteRanges),
        Err(error) if is_unsupported(&error) => Ok(&WholeFile),
        Err(error) => Err(error),
    }
}

pub(crate) fn start_writeback(_file: &File, _range: Range<u64>) {}

pub(crate) fn will_read(file: &File, range: Range<u64>) {
    for start in range.clone().step_by(LONGEST_REQUEST_BYTES as usize) {
        let len = (range.end - start).min(LONGEST_REQUEST_BYTES);
        let _ = rustix::fs::fcntl_rdadvise(file, start, len);
    }
}

/// Requires that `range` lies in the map.
pub(crate) fn advise(map: &MmapRaw, access: Access, range: Range<usize>) {
    let advice = match access {
        Access::Random => Advice::Random,
        Access::Soon | Access::Region | Access::Whole => Advice::WillNeed,
        Access::Often => return,
    };
    let _ = map.advise_range(advice, range.start, range.len());
}

/// Whether the process has had the disk read since this thread last asked.
pub(crate) fn has_read_from_disk() -> bool {
    thread_local!(static READ_COUNT: Cell<libc::c_long> = const { Cell::new(0) });
    let usage = super::unix::resource_usage(libc::RUSAGE_SELF);
    let read_count = usage.ru_majflt.wrapping_add(usage.ru_inblock);
    READ_COUNT.replace(read_count) != read_count
}

/// The machine's memory.
pub(crate) fn usable_memory_bytes() -> u64 {
    // SAFETY: the call touches no memory.
    let ask = |name| u64::try_from(unsafe { libc::sysconf(name) }).unwrap_or(u64::MAX);
    ask(libc::_SC_PHYS_PAGES).saturating_mul(ask(libc::_SC_PAGESIZE))
}

pub(crate) fn populate(_addresses: Range<usize>) {}

pub(crate) fn prefer_huge_pages<T>(_memory: &[T]) {}
