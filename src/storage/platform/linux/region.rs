//! Reading a region of a mapped file into one huge page.

use memmap2::MmapRaw;

use super::HUGE_PAGE_BYTES;
use crate::model::limits::PAGE_BYTES;

/// Reads the huge page's worth at `offset` in `map`, which is a shared map of a file, unless most
/// of it is cached. An older kernel reads small pages, or nothing.
pub(super) fn read_as_huge_page(map: &MmapRaw, offset: usize) {
    assert!(offset + HUGE_PAGE_BYTES <= map.len());
    let start = map.as_mut_ptr().wrapping_add(offset).cast();
    let mut states = [0_u8; HUGE_PAGE_BYTES / PAGE_BYTES];
    // SAFETY: the region is mapped, and `states` has a byte for each page of the smallest size.
    let page_bytes = unsafe {
        libc::mincore(start, HUGE_PAGE_BYTES, states.as_mut_ptr());
        libc::sysconf(libc::_SC_PAGESIZE) as usize
    };
    let cached_bytes = page_bytes * states.iter().filter(|&state| state & 1 == 1).count();
    // SAFETY: the advice only evicts and reads pages of the file, which keep their contents. An old
    // length of zero leaves the map as it is and makes a second one, which nothing else refers to.
    unsafe {
        // A single small page in the cache would keep the whole region from being a huge one.
        if (1..HUGE_PAGE_BYTES / 2).contains(&cached_bytes) {
            libc::madvise(start, HUGE_PAGE_BYTES, libc::MADV_PAGEOUT);
            // This frees the table of small pages, in whose place the huge one is mapped.
            libc::madvise(start, HUGE_PAGE_BYTES, libc::MADV_DONTNEED);
        }
        // The first map must not ask for huge pages, or it would read one at every later fault.
        let second = libc::mremap(start, 0, HUGE_PAGE_BYTES, libc::MREMAP_MAYMOVE);
        if second != libc::MAP_FAILED {
            libc::madvise(second, HUGE_PAGE_BYTES, libc::MADV_HUGEPAGE);
            libc::madvise(second, PAGE_BYTES, libc::MADV_POPULATE_READ);
            libc::munmap(second, HUGE_PAGE_BYTES);
        }
    }
}
