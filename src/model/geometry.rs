//! The inner sizes of an index.

/// Sizes that tests shrink, so that a few keys cause splits, slices, new logs and spills.
///
/// A later release may add fields, so start from `TINY` or the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The mean number of data pages in a bucket above which one splits.
    pub bucket_pages: u64,
    /// The data pages of a table above which its buckets may have overflows.
    pub overflow_above_pages: u64,
    /// The size of a table, in full checkpoints, from which overflows take updates and removals too.
    pub shadow_above_checkpoints: u64,
    /// The pages that a checkpoint writes before it publishes a root.
    pub slice_pages: u64,
    /// How far the log may grow beside a small index.
    pub min_log_bytes: usize,
    /// How much of the log may wait in memory.
    pub log_tail_bytes: usize,
    /// The bytes of long values from which a synced commit writes them straight to their pages.
    pub direct_value_bytes: usize,
    /// How often the log is synced before a root records how far it reaches.
    pub syncs_per_root: u32,
    /// The most memory that a bulk load sorts in, whatever its budget.
    pub max_sort_bytes: usize,
    /// The most that a load or a copy leaves in the system's cache, whatever the memory.
    pub max_cached_bytes: u64,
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
            shadow_above_checkpoints: 8,
            slice_pages: 4096,
            min_log_bytes: 64 << 20,
            log_tail_bytes: 1 << 20,
            // With less, the second sync takes longer than the checkpoint's copy.
            direct_value_bytes: 384 << 10,
            syncs_per_root: 256,
            max_sort_bytes: usize::MAX,
            max_cached_bytes: u64::MAX,
            min_map_bytes: 16 << 20,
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
        shadow_above_checkpoints: 0,
        slice_pages: 2,
        min_log_bytes: 8 << 10,
        log_tail_bytes: 1 << 10,
        direct_value_bytes: 1200,
        syncs_per_root: 4,
        max_sort_bytes: 8 << 10,
        max_cached_bytes: 8 << 10,
        min_map_bytes: 64 << 10,
        hash_mask: u64::MAX,
    };
}
