//! A buffer that the disk can read from, or write to, without the system's cache between.

use std::ops::{Deref, DerefMut};

/// A transfer that bypasses the cache has an address, an offset and a length that are multiples
/// of this.
pub(super) const ALIGNMENT_BYTES: usize = 4096;

/// Bytes whose address is a multiple of [`ALIGNMENT_BYTES`].
#[derive(Default)]
pub(super) struct AlignedBytes {
    /// Starts with the padding, and never grows past its capacity, which would move it.
    padded: Vec<u8>,
    padding_bytes: usize,
}

impl AlignedBytes {
    pub(super) fn with_capacity(capacity_bytes: usize) -> Self {
        let mut padded = Vec::<u8>::with_capacity(capacity_bytes + ALIGNMENT_BYTES);
        let padding_bytes = padded.as_ptr().addr().wrapping_neg() % ALIGNMENT_BYTES;
        padded.resize(padding_bytes, 0);
        Self { padded, padding_bytes }
    }

    pub(super) fn zeroed(len: usize) -> Self {
        let mut bytes = Self::with_capacity(len);
        bytes.padded.resize(bytes.padding_bytes + len, 0);
        bytes
    }

    #[inline]
    pub(super) fn extend(&mut self, more: &[u8]) {
        if self.padded.len() + more.len() > self.padded.capacity() {
            let mut larger = Self::with_capacity((self.len() + more.len()).next_power_of_two());
            larger.padded.extend_from_slice(self);
            *self = larger;
        }
        self.padded.extend_from_slice(more);
    }

    pub(super) fn clear(&mut self) {
        self.padded.truncate(self.padding_bytes);
    }
}

impl Deref for AlignedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.padded[self.padding_bytes..]
    }
}

impl DerefMut for AlignedBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.padded[self.padding_bytes..]
    }
}
