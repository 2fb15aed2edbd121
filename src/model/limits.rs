//! The limits of an index.

use crate::model::error::{Error, Result};
#[cfg(feature = "sim")]
pub use crate::model::geometry::Geometry;

/// The longest key: 64 KiB.
pub const MAX_KEY_BYTES: usize = 64 << 10;
/// The longest value: 1 GiB.
pub const MAX_VALUE_BYTES: usize = 1 << 30;
/// The longest value in a multimap, where values are sorted like keys: 64 KiB.
pub const MAX_MULTIMAP_VALUE_BYTES: usize = MAX_KEY_BYTES;
/// The largest commit, counting keys, values and a few bytes for each change.
pub const MAX_BATCH_BYTES: usize = 2_000_000_000;
/// The longest name of a table, or of a type.
pub const MAX_NAME_BYTES: usize = 255;
/// The smallest memory budget: 4 MiB.
pub const MIN_MEMORY_BYTES: usize = 4 << 20;
/// The memory budget unless one is chosen: 256 MiB.
pub const DEFAULT_MEMORY_BYTES: usize = 256 << 20;

/// The version that is written. Each is a superset of the one before it.
pub(crate) const FORMAT_VERSION: u32 = 2;
pub(crate) const PAGE_BYTES: usize = 4096;
/// A longer value is a *long value*, and lies outside its leaf. Five entries of this size fit in a
/// page, so a leaf of a few pages can always be filled well.
pub(crate) const MAX_INLINE_VALUE_BYTES: usize = 768;
/// The most that a leaf holds of a set or of a table's descriptor, which are never packed.
pub(crate) const MAX_INLINE_BLOCK_BYTES: usize = 3 * PAGE_BYTES;
/// A set stays in its bucket, where it is searched from the front, while it takes no more than
/// this. So does a set of few members that would otherwise leave most of its own pages unused.
pub(crate) const MAX_INLINE_SET_BYTES: usize = PAGE_BYTES / 2;
pub(crate) const MAX_INLINE_SET_MEMBERS: usize = 256;
/// A log is frozen at this size, however large the index.
pub(crate) const MAX_LOG_BYTES: usize = 1 << 30;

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
