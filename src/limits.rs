//! The limits of an index, and the sizes that shape it.

use crate::error::{Error, Result};

/// The longest key: 64 KiB.
pub const MAX_KEY_BYTES: usize = 64 << 10;
/// The longest value: 1 GiB.
pub const MAX_VALUE_BYTES: usize = 1 << 30;
/// The longest value in a multimap, where values are sorted like keys: 64 KiB.
pub const MAX_MULTIMAP_VALUE_BYTES: usize = MAX_KEY_BYTES;
/// The largest commit, counting keys, values and a few bytes for each change.
pub const MAX_BATCH_BYTES: usize = 2_000_000_000;
/// The longest table name.
pub const MAX_NAME_BYTES: usize = 255;
/// The smallest memory budget: 4 MiB.
pub const MIN_MEMORY_BYTES: usize = 4 << 20;
/// The memory budget unless one is chosen: 256 MiB.
pub const DEFAULT_MEMORY_BYTES: usize = 256 << 20;

pub(crate) const FORMAT_VERSION: u32 = 1;
pub(crate) const PAGE_BYTES: usize = 4096;
/// A longer value gets pages of its own, and leaves less than a quarter of them unused.
pub(crate) const MAX_INLINE_VALUE_BYTES: usize = 3 * PAGE_BYTES;
/// A set stays in its bucket, where it is searched from the front, while it takes no more than
/// this. So does a set of few members that would otherwise leave most of its own pages unused.
pub(crate) const MAX_INLINE_SET_BYTES: usize = PAGE_BYTES / 2;
pub(crate) const MAX_INLINE_SET_MEMBERS: usize = 256;
/// A log is frozen at this size, however large the index.
pub(crate) const MAX_LOG_BYTES: usize = 1 << 30;

/// Sizes that tests shrink, so that a few keys cause splits, slices, new logs and spills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The mean number of data pages in a bucket above which one splits.
    pub bucket_pages: u64,
    /// The data pages of a table above which its buckets may have overflows.
    pub overflow_above_pages: u64,
    /// The pages that a checkpoint writes before it publishes a root.
    pub slice_pages: u64,
    /// How far the log may grow beside a small index.
    pub min_log_bytes: usize,
    /// How much of the log may wait in memory.
    pub log_tail_bytes: usize,
    /// How often the log is synced before a root records how far it reaches.
    pub syncs_per_root: u32,
    /// The most memory that a bulk load sorts in, whatever its budget.
    pub max_sort_bytes: usize,
    /// The least address space that the map of an index reserves.
    pub min_map_bytes: u64,
    /// The bits of each hash that count. Zero makes all keys collide. Fixed when a file is made.
    pub hash_mask: u64,
}

impl Default for Geometry {
    fn default() -> Self {
        Self {
            // A bucket's last leaf and its branch each leave half a page unused.
            bucket_pages: 128,
            overflow_above_pages: 4096,
            slice_pages: 4096,
            min_log_bytes: 64 << 20,
            log_tail_bytes: 1 << 20,
            syncs_per_root: 256,
            max_sort_bytes: usize::MAX,
            min_map_bytes: 256 << 20,
            hash_mask: u64::MAX,
        }
    }
}

#[cfg(feature = "sim")]
impl Geometry {
    /// Sizes at which a few hundred entries reach every path.
    pub const TINY: Self = Self {
        bucket_pages: 3,
        overflow_above_pages: 0,
        slice_pages: 2,
        min_log_bytes: 8 << 10,
        log_tail_bytes: 1 << 10,
        syncs_per_root: 4,
        max_sort_bytes: 8 << 10,
        min_map_bytes: 64 << 10,
        hash_mask: u64::MAX,
    };
}

#[inline]
pub(crate) fn check_size(what: &'static str, size_bytes: usize, limit_bytes: usize) -> Result<()> {
    if size_bytes > limit_bytes {
        return Err(Error::TooLarge { what, size_bytes, limit_bytes });
    }
    Ok(())
}

pub(crate) fn check_memory(memory_bytes: usize) -> Result<()> {
    if memory_bytes < MIN_MEMORY_BYTES {
        let problem = format!("a memory budget of {memory_bytes} bytes is below the 4 MiB needed");
        return Err(Error::InvalidInput { problem });
    }
    Ok(())
}

/// The size to grow to: `wanted`, kept to `most` if that is enough. No step starts above half of
/// `most`, which bounds what the old and the new memory take together.
pub(crate) fn next_capacity(needed: usize, wanted: usize, most: usize) -> usize {
    match wanted.max(needed) {
        _ if needed > most => needed + needed / 2,
        capacity if capacity > most / 2 => most,
        capacity => capacity,
    }
}
