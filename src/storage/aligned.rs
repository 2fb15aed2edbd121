//! A buffer that the disk can read from, or write to, without the system's cache between.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use super::platform::prefer_huge_pages;

/// A transfer that bypasses the cache has an address, an offset and a length that are multiples
/// of this.
pub(super) const ALIGNMENT_BYTES: usize = 4096;
/// A disk takes a huge page in one piece, and up to four times as fast as its small pages.
pub(crate) const HUGE_BUFFER_BYTES: usize = 2 << 20;

/// Bytes whose address is a multiple of [`ALIGNMENT_BYTES`].
#[derive(Default)]
pub(super) struct AlignedBytes {
    /// The bytes lie in `huge` if there is one, or else in `small`, and start after the padding.
    huge: Option<MmapMut>,
    small: Vec<u8>,
    padding_bytes: usize,
    capacity_bytes: usize,
    len: usize,
}

impl AlignedBytes {
    pub(super) fn with_capacity(capacity_bytes: usize) -> Self {
        // Only the aligned half of the map is ever touched, and so takes memory.
        let map = || MmapMut::map_anon(2 * HUGE_BUFFER_BYTES).ok();
        if let Some(huge) = (capacity_bytes == HUGE_BUFFER_BYTES).then(map).flatten() {
            prefer_huge_pages(&huge);
            let padding_bytes = huge.as_ptr().addr().wrapping_neg() % HUGE_BUFFER_BYTES;
            return Self { huge: Some(huge), padding_bytes, capacity_bytes, ..Self::default() };
        }
        let small = vec![0; capacity_bytes + ALIGNMENT_BYTES];
        let padding_bytes = small.as_ptr().addr().wrapping_neg() % ALIGNMENT_BYTES;
        Self { small, padding_bytes, capacity_bytes, ..Self::default() }
    }

    /// Makes the length `len`, with any bytes. Those there are stay only if the capacity is enough.
    pub(super) fn reset(&mut self, len: usize) {
        if len > self.capacity_bytes {
            *self = Self::with_capacity(len);
        }
        self.len = len;
    }

    #[inline]
    pub(super) fn extend(&mut self, more: &[u8]) {
        let (start, end) = (self.len, self.len + more.len());
        if end > self.capacity_bytes {
            self.grow(end);
        }
        self.len = end;
        self[start..].copy_from_slice(more);
    }

    #[cold]
    fn grow(&mut self, capacity_bytes: usize) {
        let mut larger = Self::with_capacity(capacity_bytes.next_power_of_two());
        larger.extend(self);
        *self = larger;
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.huge.as_deref().unwrap_or(&self.small)[self.padding_bytes..][..self.len]
    }
}

impl DerefMut for AlignedBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.huge.as_deref_mut().unwrap_or(&mut self.small)[self.padding_bytes..][..self.len]
    }
}
