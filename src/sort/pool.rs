//! A producer's memory: equal chunks, cut from a few large slabs.
//!
//! The pool grows by *strides*, each backed by another thread while the one before it fills. As a rule
//! it grows to its limit before anything spills. But a virtual machine can be slower to find fresh
//! memory than its disk is to take and return the bytes, and a larger budget would then only slow a
//! load. So there the pool stays small for as long as spilling is the faster way.

use std::time::Duration;

use crate::storage::memory::zeroed;
use crate::storage::{HUGE_BUFFER_BYTES, Prefault};

/// Large enough that the system backs a slab only as it is touched.
const SLAB_BYTES: usize = 64 << 20;
const STRIDE_BYTES: usize = 8 << 20;
/// A pool of this size spills in stretches that are read well without the system's cache.
pub(super) const AMPLE_BYTES: usize = 32 << 20;
/// Memory is dear if backing a stride takes longer. Zeroing it takes a quarter of this.
const DEAR_STRIDE_TIME: Duration = Duration::from_millis(4);
/// The pool grows to one part in so many of what has spilled, so that long loads have long stretches.
const SPILLED_PARTS: u64 = 16;

#[derive(Default)]
pub(super) struct Pool {
    /// Stands first, so that it ends before the slabs are freed.
    prefault: Prefault,
    slabs: Vec<Box<[u8]>>,
    chunk_bytes: usize,
    /// Chunks are named by the address of their first byte, counted across the slabs.
    free: Vec<usize>,
    used_bytes: usize,
    /// Where the strides so far end.
    grown_bytes: usize,
    limit_bytes: usize,
    /// How long backing each of the last two strides took.
    stride_times: [Duration; 2],
    spilled_bytes: u64,
    /// The time of all spilling but the first `AMPLE_BYTES`, in which the spill finds its route.
    spilling_time: Duration,
}

impl Pool {
    pub(super) fn new(memory_bytes: usize) -> Self {
        // Each partition has one chunk partly filled. Together they waste an eighth or so.
        let chunk_bytes = 1 << (memory_bytes / super::PARTITION_COUNT / 4).clamp(64, 8192).ilog2();
        // A chunk's name takes room too, in lists that grow by doubling.
        let limit_bytes = (memory_bytes / (chunk_bytes + 32)).max(1) * chunk_bytes;
        Self { chunk_bytes, limit_bytes, ..Self::default() }
    }

    pub(super) fn chunk_bytes(&self) -> usize {
        self.chunk_bytes
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.slabs.iter().map(|slab| slab.len() + slab.len() / self.chunk_bytes * 32).sum()
    }

    pub(super) fn capacity(&self) -> usize {
        self.limit_bytes
    }

    /// The bytes that can be taken without growing.
    pub(super) fn room(&self) -> usize {
        self.grown_bytes - self.used_bytes + self.free.len() * self.chunk_bytes
    }

    /// Adds a stride, unless the pool is at its limit or spilling is faster. Says whether it did.
    pub(super) fn grow(&mut self) -> bool {
        if self.grown_bytes == self.limit_bytes || self.is_spilling_faster() {
            return false;
        }
        self.grown_bytes = self.limit_bytes.min(self.grown_bytes + STRIDE_BYTES);
        let (next, allocated_bytes) = (self.grown_bytes, self.slabs.len() * SLAB_BYTES);
        if allocated_bytes <= next && allocated_bytes < self.limit_bytes {
            self.slabs.push(zeroed(SLAB_BYTES.min(self.limit_bytes - allocated_bytes)));
        }
        self.stride_times = [self.stride_times[1], self.prefault.finish()];
        // A load that ends within its first stride backs no more than it uses.
        if next > STRIDE_BYTES && next < self.limit_bytes {
            let ahead = &self.slabs[next / SLAB_BYTES][next % SLAB_BYTES..];
            // A huge page that lies across the end of a stride is backed with that stride.
            self.prefault =
                Prefault::start(&ahead[..ahead.len().min(STRIDE_BYTES + HUGE_BUFFER_BYTES - 1)]);
        }
        true
    }

    fn is_spilling_faster(&self) -> bool {
        let timed_strides =
            self.spilled_bytes.saturating_sub(AMPLE_BYTES as u64) / STRIDE_BYTES as u64;
        let spill_time = self.spilling_time.checked_div(timed_strides as u32).unwrap_or_default();
        // What is spilled must also be read back.
        self.stride_times.iter().all(|&time| time > DEAR_STRIDE_TIME.max(2 * spill_time))
            && self.grown_bytes as u64
                >= (self.spilled_bytes / SPILLED_PARTS).max(AMPLE_BYTES as u64)
    }

    /// Requires room.
    pub(super) fn take(&mut self) -> usize {
        self.free.pop().unwrap_or_else(|| {
            debug_assert!(self.used_bytes < self.grown_bytes);
            self.used_bytes += self.chunk_bytes;
            self.used_bytes - self.chunk_bytes
        })
    }

    /// Takes back chunks whose spilling took `time`.
    pub(super) fn give_back(&mut self, chunks: Vec<usize>, time: Duration) {
        if self.spilled_bytes >= AMPLE_BYTES as u64 {
            self.spilling_time += time;
        }
        self.spilled_bytes += (chunks.len() * self.chunk_bytes) as u64;
        self.free.extend(chunks);
    }

    #[inline]
    pub(super) fn bytes(&self, address: usize, len: usize) -> &[u8] {
        &self.slabs[address / SLAB_BYTES][address % SLAB_BYTES..][..len]
    }

    #[inline]
    pub(super) fn bytes_mut(&mut self, address: usize, len: usize) -> &mut [u8] {
        &mut self.slabs[address / SLAB_BYTES][address % SLAB_BYTES..][..len]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mebibytes that a pool of 200 has grown to once 640 have passed through it.
    fn grown_mib(stride_millis: u64, spill_millis: u64) -> usize {
        let mut pool = Pool::new(200 << 20);
        for _ in 0..80 {
            pool.stride_times = [Duration::from_millis(stride_millis); 2];
            if !pool.grow() {
                let chunks = vec![0; STRIDE_BYTES / pool.chunk_bytes];
                pool.give_back(chunks, Duration::from_millis(spill_millis));
            }
        }
        pool.grown_bytes >> 20
    }

    #[test]
    fn a_pool_stays_small_only_where_memory_is_dear_and_spilling_is_cheap() {
        assert_eq!([grown_mib(1, 0), grown_mib(10, 60), grown_mib(10, 3)], [199, 199, 40]);
    }
}
