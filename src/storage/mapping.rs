//! Read-only maps of files.
#![expect(unsafe_code, reason = "lends out parts of a map")]

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};

use super::platform::{self, Access};

/// A read-only view of a file's bytes, made by [`StorageFile::map`](super::StorageFile::map).
#[derive(Debug)]
pub struct Mapping(MmapRaw);

impl Mapping {
    pub(super) fn of_file(file: &File, capacity_bytes: u64) -> io::Result<Self> {
        let capacity = usize::try_from(capacity_bytes).map_err(io::Error::other)?;
        Ok(Self(MmapOptions::new().len(capacity).map_raw_read_only(file)?))
    }

    pub(crate) fn capacity(&self) -> usize {
        self.0.len()
    }

    /// The bytes of `range`, which the caller pins: the file holds them, and no writer reuses
    /// or truncates them while the slice lives.
    #[inline]
    pub(crate) fn pinned(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.0.len());
        // SAFETY: the range lies in the map, which outlives the slice. Pinned pages and log
        // records are never written, and the slice covers nothing else.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().add(range.start), range.len()) }
    }

    /// Starts to load the cache line at `offset`, which may lie anywhere.
    #[inline(always)]
    pub(crate) fn prefetch(&self, offset: usize) {
        super::memory::prefetch(self.0.as_ptr().wrapping_add(offset));
    }

    pub(crate) fn advise(&self, access: Access, range: Range<usize>) {
        if range.start < range.end && range.end <= self.0.len() {
            platform::advise(&self.0, access, range);
        }
    }
}
