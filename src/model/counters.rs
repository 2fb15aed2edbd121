//! Running totals that any thread may read at any time.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// Requires a lock that all who change this counter hold. That spares an atomic addition.
    #[inline]
    pub(crate) fn set(&self, total: u64) {
        self.0.store(total, Relaxed);
    }
}

/// What all the files of one opening have done.
#[derive(Debug, Default)]
pub(crate) struct IoCounters {
    pub(crate) syncs: Counter,
    pub(crate) written_bytes: Counter,
}

/// What the journal tells those who do not take its lock.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct JournalCounters {
    pub(crate) commits: Counter,
    pub(crate) checkpoints: Counter,
    pub(crate) stalled_nanos: Counter,
    /// The heap besides the buffers, as of the last version.
    pub(crate) other_heap_bytes: Counter,
    /// One while writes are stopped.
    pub(crate) has_stopped: Counter,
    /// One while writes are refused, for that reason or any other.
    pub(crate) refuses_writes: Counter,
}
