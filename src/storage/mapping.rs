//! Read-only maps of files.
#![expect(unsafe_code, reason = "lends out parts of a map")]

use std::fs::File;
use std::io;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};

use super::platform::{self, Access};

/// A read-only view of a file's bytes, made by [`StorageFile::map`](super::StorageFile::map).
#[derive(Debug)]
pub struct Mapping {
    /// Stands first, so that the disk stops writing before the memory is unmapped.
    #[cfg(feature = "sim")]
    lease: Option<simulated::Lease>,
    map: MmapRaw,
}

impl Mapping {
    pub(super) fn of_file(file: &File, capacity_bytes: u64) -> io::Result<Self> {
        let capacity = usize::try_from(capacity_bytes).map_err(io::Error::other)?;
        Ok(Self {
            #[cfg(feature = "sim")]
            lease: None,
            map: MmapOptions::new().len(capacity).map_raw_read_only(file)?,
        })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.map.len()
    }

    /// The bytes of `range`, which the caller pins: the file holds them, and no writer reuses
    /// or truncates them while the slice lives.
    #[inline]
    pub(crate) fn pinned(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.map.len());
        // SAFETY: the range lies in the map, which outlives the slice. Pinned pages and log
        // records are never written, and the slice covers nothing else.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().add(range.start), range.len()) }
    }

    /// Starts to load the cache line at `offset`, which may lie anywhere.
    #[inline(always)]
    pub(crate) fn prefetch(&self, offset: usize) {
        super::memory::prefetch(self.map.as_ptr().wrapping_add(offset));
    }

    pub(crate) fn advise(&self, access: Access, range: Range<usize>) {
        #[cfg(feature = "sim")]
        if self.lease.is_some() {
            return;
        }
        if range.start < range.end && range.end <= self.map.len() {
            platform::advise(&self.map, access, range);
        }
    }
}

/// Anonymous memory that stands in for the map of a simulated file.
#[cfg(feature = "sim")]
pub(super) mod simulated {
    use std::fmt::Debug;
    use std::io;
    use std::sync::Arc;

    use memmap2::{MmapOptions, MmapRaw};
    use parking_lot::Mutex;

    use super::Mapping;

    /// The disk's side of a simulated [`Mapping`].
    #[derive(Clone, Debug)]
    pub(crate) struct Mirror {
        /// Where the memory starts, for as long as it is mapped.
        address: Arc<Mutex<Option<usize>>>,
        capacity: usize,
    }

    impl Mirror {
        /// Reserves zeroed memory. The mapping keeps `handle` until it is dropped.
        pub(crate) fn new(
            capacity_bytes: u64,
            handle: Arc<dyn Debug + Send + Sync>,
        ) -> io::Result<(Self, Mapping)> {
            let capacity = usize::try_from(capacity_bytes).map_err(io::Error::other)?;
            let map = MmapRaw::from(MmapOptions::new().len(capacity).no_reserve_swap().map_anon()?);
            // Zeroing a huge page would cost more than all else that a small file needs.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::NoHugePage);
            let address = Arc::new(Mutex::new(Some(map.as_mut_ptr().expose_provenance())));
            let mirror = Self { address, capacity };
            let lease = Some(Lease { mirror: mirror.clone(), _handle: handle });
            Ok((mirror, Mapping { lease, map }))
        }

        pub(crate) fn is_mapped(&self) -> bool {
            self.address.lock().is_some()
        }

        /// Shows as much of `bytes` as the mapping reaches. Like a write to a mapped file, it
        /// must not touch bytes that are pinned.
        pub(crate) fn write(&self, bytes: &[u8], offset: usize) {
            let len = bytes.len().min(self.capacity.saturating_sub(offset));
            let address = self.address.lock();
            if let Some(start) = address.filter(|_| len > 0) {
                let target = std::ptr::with_exposed_provenance_mut(start + offset);
                // SAFETY: the range lies in the writable map, which stays while `address` is
                // locked. No slice covers it, as `Mapping::pinned` requires.
                unsafe { std::ptr::copy(bytes.as_ptr(), target, len) };
            }
        }
    }

    /// Ends the mirror's right to write when it is dropped.
    #[derive(Debug)]
    pub(super) struct Lease {
        mirror: Mirror,
        _handle: Arc<dyn Debug + Send + Sync>,
    }

    impl Drop for Lease {
        fn drop(&mut self) {
            *self.mirror.address.lock() = None;
        }
    }
}
