//! Hints on Linux.
#![expect(unsafe_code, reason = "system calls that std and rustix lack")]

mod locks;
mod memory_limit;
mod region;

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use libc::c_int;
pub(super) use locks::scheme_for;
use memmap2::{Advice, MmapRaw};
pub(crate) use memory_limit::usable_memory_bytes;

use super::Access;

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Linux cuts a request to read ahead down to a size that depends on the disk, by default this.
const LONGEST_REQUEST_BYTES: u64 = 128 << 10;
/// Not every C library names it.
const MADV_COLLAPSE: c_int = 25;

/// What `statfs` calls ext4, XFS, Btrfs, F2FS and overlayfs. These keep the cache in step with
/// direct writes, and a sync through one descriptor covers what another has written.
const DIRECT_TYPES: [u32; 5] = [0xEF53, 0x5846_5342, 0x9123_683E, 0xF2F5_2010, 0x794C_7630];

/// Opens `file` once more, for direct transfers. It need not have a name.
pub(in crate::storage) fn reopen_uncached(file: &File, is_writable: bool) -> io::Result<File> {
    if !DIRECT_TYPES.contains(&(rustix::fs::fstatfs(file)?.f_type as u32)) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let path = format!("/proc/thread-self/fd/{}", file.as_raw_fd());
    File::options().read(true).write(is_writable).custom_flags(libc::O_DIRECT).open(path)
}

/// Does not wait, and so leaves any write error for the sync to report.
pub(crate) fn start_writeback(file: &File, range: Range<u64>) {
    let (start, len) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: the descriptor is open, and the call touches no memory.
    unsafe { libc::sync_file_range(file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Cuts `range` into requests, each with its start and its length.
fn requests(range: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    let starts = range.clone().step_by(LONGEST_REQUEST_BYTES as usize);
    starts.map(move |start| (start, LONGEST_REQUEST_BYTES.min(range.end - start)))
}

pub(crate) fn will_read(file: &File, range: Range<u64>) {
    for (start, len) in requests(range) {
        let _ =
            rustix::fs::fadvise(file, start, NonZeroU64::new(len), rustix::fs::Advice::WillNeed);
    }
}

/// Requires that `range` lies in the map.
pub(crate) fn advise(map: &MmapRaw, access: Access, range: Range<usize>) {
    // An older kernel refuses some hints, and works without them.
    let hint = |advice, part: Range<usize>| drop(map.advise_range(advice, part.start, part.len()));
    match access {
        Access::Random => hint(Advice::Random, range),
        Access::Soon => requests(range.start as u64..range.end as u64).for_each(|(start, len)| {
            hint(Advice::WillNeed, start as usize..(start + len) as usize)
        }),
        Access::Region => {
            if range.len() == HUGE_PAGE_BYTES {
                region::read_as_huge_page(map, range.start);
            }
            advise(map, Access::Soon, range);
        }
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
    let usage = super::unix::resource_usage(libc::RUSAGE_THREAD);
    SECTORS_READ.replace(usage.ru_inblock) != usage.ru_inblock
}

/// Backs the memory at `addresses`, from its end down, so as to meet its user coming up only once.
pub(crate) fn populate(addresses: Range<usize>) {
    let first = addresses.start.next_multiple_of(HUGE_PAGE_BYTES);
    for start in
        (first..addresses.end.saturating_sub(HUGE_PAGE_BYTES - 1)).step_by(HUGE_PAGE_BYTES).rev()
    {
        let start = std::ptr::without_provenance_mut(start);
        // SAFETY: this advice changes no byte, whatever lies at the address.
        unsafe { libc::madvise(start, HUGE_PAGE_BYTES, libc::MADV_POPULATE_WRITE) };
    }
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
