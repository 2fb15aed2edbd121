//! Pins and hints on Linux.
//!
//! A pin is a shared lock on the byte whose offset is the root's number. It is an
//! open-file-description lock: a classic one would end when any handle in the process closed.
//! It does not meet the writer's lock, which is `flock`.
#![expect(unsafe_code, reason = "system calls that std and rustix lack")]

mod memory_limit;

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{c_int, c_short};
use memmap2::{Advice, MmapRaw};
pub(crate) use memory_limit::usable_memory_bytes;

use super::Access;

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Linux cuts a request to read ahead down to a size that depends on the disk, by default this.
const LONGEST_REQUEST_BYTES: usize = 128 << 10;
/// Not every C library names it.
const MADV_COLLAPSE: c_int = 25;

pub(crate) fn pin(file: &File, sequence: u64) -> io::Result<()> {
    lock_call(file, libc::F_OFD_SETLK, libc::F_RDLCK, sequence, 1).map(drop)
}

pub(crate) fn unpin(file: &File, sequence: u64) -> io::Result<()> {
    lock_call(file, libc::F_OFD_SETLK, libc::F_UNLCK, sequence, 1).map(drop)
}

pub(crate) fn is_pinned(file: &File, sequences: Range<u64>) -> io::Result<bool> {
    // A length of zero would mean the rest of the file.
    let (start, len) = (sequences.start, sequences.end.saturating_sub(sequences.start));
    Ok(len > 0 && lock_call(file, libc::F_OFD_GETLK, libc::F_WRLCK, start, len)? != libc::F_UNLCK)
}

/// Returns the kind of lock that the call leaves in its argument.
fn lock_call(file: &File, call: c_int, kind: c_int, start: u64, len: u64) -> io::Result<c_int> {
    let mut lock = libc::flock {
        l_type: kind as c_short,
        l_whence: libc::SEEK_SET as c_short,
        l_start: start.try_into().map_err(io::Error::other)?,
        l_len: len.try_into().map_err(io::Error::other)?,
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and both calls take a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), call, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type.into()),
    }
}

/// Does not wait, and so leaves any write error for the sync to report.
pub(crate) fn start_writeback(file: &File, range: Range<u64>) {
    let (start, len) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: the descriptor is open, and the call touches no memory.
    unsafe { libc::sync_file_range(file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE) };
}

fn requests(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let starts = range.clone().step_by(LONGEST_REQUEST_BYTES);
    starts.map(move |start| start..range.end.min(start + LONGEST_REQUEST_BYTES))
}

pub(crate) fn will_read(file: &File, range: Range<u64>) {
    for request in requests(range.start as usize..range.end as usize) {
        let (start, len) = (request.start as i64, request.len() as i64);
        // SAFETY: the descriptor is open, and the call touches no memory.
        unsafe { libc::posix_fadvise(file.as_raw_fd(), start, len, libc::POSIX_FADV_WILLNEED) };
    }
}

/// Requires that `range` lies in the map.
pub(crate) fn advise(map: &MmapRaw, access: Access, range: Range<usize>) {
    // An older kernel refuses some hints, and works without them.
    let hint = |advice, part: Range<usize>| drop(map.advise_range(advice, part.start, part.len()));
    match access {
        Access::Random => hint(Advice::Random, range),
        Access::Soon => requests(range).for_each(|request| hint(Advice::WillNeed, request)),
        // Linux ignores loads from a random map when it chooses what to evict. But it counts
        // these calls as uses, and a second use puts a page on its active list.
        Access::Often => (0..2).for_each(|_| hint(Advice::PopulateRead, range.clone())),
        Access::Whole => {
            hint(Advice::HugePage, range.clone());
            hint(Advice::PopulateRead, range.clone());
            let start = map.as_mut_ptr().wrapping_add(range.start);
            // SAFETY: this advice gathers cached pages into huge ones, with the same contents.
            unsafe { libc::madvise(start.cast(), range.len(), MADV_COLLAPSE) };
        }
    }
}

/// Whether this thread has had the disk read since it last asked.
pub(crate) fn has_read_from_disk() -> bool {
    thread_local!(static SECTORS_READ: Cell<libc::c_long> = const { Cell::new(0) });
    // SAFETY: zeros are a valid `rusage`, and the call takes a pointer to one.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &raw mut usage);
        usage
    };
    SECTORS_READ.replace(usage.ru_inblock) != usage.ru_inblock
}

pub(crate) fn prefer_huge_pages<T>(memory: &[T]) {
    let skipped = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if len > 0 {
        let start = memory.as_ptr().cast::<u8>().wrapping_add(skipped);
        // SAFETY: the range lies within `memory`, and this advice leaves its contents alone.
        unsafe { libc::madvise(start.cast_mut().cast(), len, libc::MADV_HUGEPAGE) };
    }
}
