//! Read-only maps of files.
#![expect(unsafe_code, reason = "lends out parts of a map")]

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use memmap2::{MmapOptions, MmapRaw};

use super::fork::{Process, without_forks};
use super::platform::{self, Access};

/// The mark in the private copy of the first page, and its place. A root has zeros there, and no
/// node's header competes for that part of the processor's cache.
pub(super) const CANARY: u32 = u32::MAX;
const CANARY_OFFSET: usize = 2048 + 64;

/// A read-only view of a file's bytes, made by [`StorageFile::map`](super::StorageFile::map).
#[derive(Debug)]
pub struct Mapping {
    /// Stands first, so that the disk stops writing before the memory is unmapped.
    #[cfg(feature = "sim")]
    lease: Option<simulated::Lease>,
    map: Region,
    /// A private map of the first page. Linux drops even a changed copy of a page when the file
    /// is truncated, so a mark written there tells whether that has happened.
    canary: Option<Region>,
    is_watched: AtomicBool,
}

/// Mapped memory that a child of `fork` neither has nor unmaps. On Linux, an inherited map would
/// keep the parent's lock and pins alive.
#[derive(Debug)]
struct Region {
    raw: ManuallyDrop<MmapRaw>,
    process: Process,
}

impl Region {
    fn new(map: impl FnOnce() -> io::Result<MmapRaw>) -> io::Result<Self> {
        let raw = without_forks(|| {
            let raw = map()?;
            #[cfg(target_os = "linux")]
            raw.advise(memmap2::Advice::DontFork)?;
            io::Result::Ok(raw)
        })?;
        Ok(Self { raw: ManuallyDrop::new(raw), process: Process::current() })
    }

    /// Requires that the file holds these four bytes, and that `offset` is a multiple of four.
    fn word(&self, offset: usize) -> &AtomicU32 {
        assert!(offset.is_multiple_of(4) && offset + 4 <= self.raw.len());
        // SAFETY: the word is aligned and lies in the map. It is only accessed atomically, and a
        // relaxed load of this size is allowed on read-only memory.
        unsafe { AtomicU32::from_ptr(self.raw.as_mut_ptr().add(offset).cast()) }
    }
}

impl std::ops::Deref for Region {
    type Target = MmapRaw;

    #[inline]
    fn deref(&self) -> &MmapRaw {
        &self.raw
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // In a child, the same addresses may by now belong to something else.
        if self.process.is_current() {
            // SAFETY: nothing uses the map after this.
            unsafe { ManuallyDrop::drop(&mut self.raw) };
        }
    }
}

impl Mapping {
    pub(super) fn of_file(file: &File, capacity_bytes: u64) -> io::Result<Self> {
        let capacity = usize::try_from(capacity_bytes).map_err(io::Error::other)?;
        let private = || {
            // SAFETY: the map is turned into a raw one at once, so no reference to its bytes exists.
            unsafe { MmapOptions::new().len(CANARY_OFFSET + 4).map_copy(file) }.map(MmapRaw::from)
        };
        Ok(Self {
            #[cfg(feature = "sim")]
            lease: None,
            map: Region::new(|| MmapOptions::new().len(capacity).map_raw_read_only(file))?,
            canary: cfg!(target_os = "linux").then(|| Region::new(private)).transpose()?,
            is_watched: false.into(),
        })
    }

    /// Four bytes that a writer may be changing meanwhile. Requires that the file holds them, and
    /// that `offset` is a multiple of four.
    pub(crate) fn live_word(&self, offset: usize) -> u32 {
        u32::from_le(self.word(offset).load(Relaxed))
    }

    pub(super) fn word(&self, offset: usize) -> &AtomicU32 {
        self.map.word(offset)
    }

    /// A word that holds [`CANARY`] from the first call until the file is cut to nothing, if the
    /// system offers one. Requires that the file has a whole page.
    pub(super) fn canary(&self) -> Option<&AtomicU32> {
        let canary = self.canary.as_ref()?;
        if !self.is_watched.swap(true, Relaxed) {
            platform::advise(canary, Access::Random, 0..canary.len());
            canary.word(CANARY_OFFSET).store(CANARY, Relaxed);
        }
        Some(canary.word(CANARY_OFFSET))
    }

    pub(crate) fn capacity(&self) -> usize {
        self.map.len()
    }

    /// The bytes of `range`.
    ///
    /// # Safety
    /// The caller has them pinned: the file holds them, and no writer reuses or truncates them
    /// while the slice lives. The process is the one that made the map.
    #[inline]
    pub(crate) unsafe fn pinned(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.map.len());
        // SAFETY: the range lies in the map, which outlives the slice, and the caller pins it.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().add(range.start), range.len()) }
    }

    /// The address of the first byte. Reading there has the requirements of [`Self::pinned`].
    pub(crate) fn start(&self) -> NonNull<u8> {
        NonNull::new(self.map.as_mut_ptr()).expect("no map lies at address zero")
    }

    pub(crate) fn advise(&self, access: Access, range: Range<usize>) {
        #[cfg(feature = "sim")]
        if self.lease.is_some() {
            return;
        }
        if range.start < range.end && range.end <= self.map.len() && self.map.process.is_current() {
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

    use super::{Mapping, Region};

    /// The disk's side of a simulated [`Mapping`].
    #[derive(Clone, Debug)]
    pub(crate) struct Mirror {
        /// Where the memory starts, for as long as it is mapped.
        address: Arc<Mutex<Option<usize>>>,
        capacity: usize,
        process: super::Process,
    }

    impl Mirror {
        /// Reserves zeroed memory. The mapping keeps `handle` until it is dropped.
        pub(crate) fn new(
            capacity_bytes: u64,
            handle: Arc<dyn Debug + Send + Sync>,
        ) -> io::Result<(Self, Mapping)> {
            let capacity = usize::try_from(capacity_bytes).map_err(io::Error::other)?;
            let anonymous = || MmapOptions::new().len(capacity).no_reserve_swap().map_anon();
            let map = Region::new(|| anonymous().map(MmapRaw::from))?;
            // Zeroing a huge page would cost more than all else that a small file needs.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::NoHugePage);
            let address = Arc::new(Mutex::new(Some(map.as_mut_ptr().expose_provenance())));
            let mirror = Self { address, capacity, process: map.process };
            let lease = Some(Lease { mirror: mirror.clone(), _handle: handle });
            Ok((mirror, Mapping { lease, map, canary: None, is_watched: false.into() }))
        }

        pub(crate) fn is_mapped(&self) -> bool {
            self.address.lock().is_some()
        }

        /// Shows as much of `bytes` as the mapping reaches. Like a write to a mapped file, it
        /// must not touch bytes that are pinned.
        pub(crate) fn write(&self, bytes: &[u8], offset: usize) {
            let len = bytes.len().min(self.capacity.saturating_sub(offset));
            let address = self.address.lock();
            if let Some(start) = address.filter(|_| len > 0 && self.process.is_current()) {
                let target = std::ptr::with_exposed_provenance_mut(start + offset);
                // SAFETY: the range lies in the writable map, which stays while `address` is
                // locked. No slice covers it: whoever has an index map this disk promises that.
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
