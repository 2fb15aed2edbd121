//! One budget for many indexes.

use std::fmt;
use std::sync::Arc;

use crate::pool::Pool;

/// A memory budget, and background threads, that any number of indexes share.
///
/// Each index starts with almost nothing, and takes more as its log grows. When the pool runs out,
/// the commit that needs room merges the log of an index that is idle or holds far more, which frees
/// all that one took. So a busy index gets most of the pool, and idle ones cost next to nothing.
///
/// Clones are the same pool.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// use hashindex::{HashIndex, MemoryPool};
///
/// let pool = MemoryPool::new(2 << 30);
/// let options = HashIndex::options().memory_pool(&pool);
/// let tenants = ["ada", "alan"].map(|name| options.open_or_create(folder.path().join(name)));
/// for tenant in tenants {
///     tenant?.insert("plan", "free")?;
/// }
/// assert!(pool.leased_bytes() < 1 << 20);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct MemoryPool(pub(crate) Arc<Pool>);

impl MemoryPool {
    /// A pool of `memory_bytes`. Opening an index in one of less than 4 MiB fails.
    pub fn new(memory_bytes: usize) -> Self {
        Self(Pool::new(memory_bytes))
    }

    /// The size of the pool.
    pub fn memory_bytes(&self) -> usize {
        self.0.memory_bytes
    }

    /// What the indexes may use for their logs now. They take it as they need it.
    pub fn leased_bytes(&self) -> usize {
        self.0.leased_bytes()
    }
}

impl fmt::Debug for MemoryPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryPool")
            .field("memory_bytes", &self.memory_bytes())
            .field("leased_bytes", &self.leased_bytes())
            .finish()
    }
}
