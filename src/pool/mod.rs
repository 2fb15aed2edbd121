//! One memory budget, and one set of threads, for many indexes.
//!
//! An index in a pool has a *lease*, which takes the place of a budget of its own. One without a log
//! needs none. A lease starts small and doubles as the buffers fill, for as long as the pool has room
//! or can get it. It gets room by having another index merge its log, which ends that one's lease.

mod workers;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

pub(crate) use workers::{Owner, Workers};

use crate::pager::CacheBudget;
use crate::storage::Process;
use crate::sync::Mutex;

/// The least that an index with a log holds.
pub(crate) const MIN_LEASE_BYTES: usize = 64 << 10;
/// One part in so many of a pool is for what reads keep.
const READ_SHARE: usize = 4;
/// An index that has been seen to commit nothing for this long gives up its lease to any other.
const IDLE_TIME: Duration = Duration::from_millis(100);

/// An index, as the pool sees it.
pub(crate) trait Member: Send + Sync {
    fn commit_count(&self) -> u64;

    /// Merges the logs and [ends the lease](Lease::set), unless that would wait for another writer.
    fn give_up_lease(&self);
}

pub(crate) struct Pool {
    pub(crate) memory_bytes: usize,
    pub(crate) cache_budget: CacheBudget,
    pub(crate) workers: Arc<Workers>,
    /// The threads and the lock stay with this process.
    pub(crate) process: Process,
    leased_bytes: AtomicUsize,
    /// The writers that may have a lease.
    holders: Mutex<Vec<Holder>>,
}

#[derive(Clone)]
struct Holder {
    member: Weak<dyn Member>,
    lease: Weak<Lease>,
}

/// One opening's part of a pool.
pub(crate) struct Lease {
    pub(crate) pool: Arc<Pool>,
    bytes: AtomicUsize,
    most_bytes: usize,
    /// The index's count of commits, and when that was first seen.
    last_seen: Mutex<(u64, Instant)>,
}

impl Pool {
    pub(crate) fn new(memory_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            memory_bytes,
            cache_budget: CacheBudget::shared(memory_bytes / READ_SHARE),
            workers: Workers::for_pool(),
            process: Process::current(),
            leased_bytes: 0.into(),
            holders: Mutex::new(Vec::new()),
        })
    }

    pub(crate) fn leased_bytes(&self) -> usize {
        self.leased_bytes.load(Relaxed)
    }

    /// What is left for leases. Building pages takes more than a small lease has, so some is kept for that.
    fn leasable_bytes(&self) -> usize {
        let kept_bytes = self.memory_bytes / READ_SHARE + (self.memory_bytes / 16).max(2 << 20);
        self.memory_bytes.saturating_sub(kept_bytes)
    }

    fn free_bytes(&self) -> usize {
        self.leasable_bytes().saturating_sub(self.leased_bytes())
    }

    /// A lease of no bytes, which may grow to `most_bytes`. Even a lone index leaves room for others to start.
    pub(crate) fn lease(self: &Arc<Self>, most_bytes: usize) -> Arc<Lease> {
        Arc::new(Lease {
            pool: self.clone(),
            bytes: 0.into(),
            most_bytes: most_bytes.min(self.leasable_bytes() / 8 * 7),
            last_seen: Mutex::new((0, Instant::now())),
        })
    }

    /// The other writers that have a lease: the idle ones first, and then the largest.
    fn rivals_of(&self, asking: &Lease) -> Vec<Rival> {
        let holders = self.holders.lock().clone();
        let now = Instant::now();
        let rivals = holders.into_iter().filter_map(|Holder { member, lease }| {
            let lease = lease.upgrade().filter(|lease| !std::ptr::eq(&**lease, asking))?;
            let (bytes, member) = (lease.bytes(), member.upgrade()?);
            (bytes > 0).then(|| Rival {
                is_idle: lease.is_idle(member.commit_count(), now),
                bytes,
                member,
            })
        });
        let mut rivals = Vec::from_iter(rivals);
        rivals.sort_by_key(|rival| std::cmp::Reverse((rival.is_idle, rival.bytes)));
        rivals
    }
}

struct Rival {
    is_idle: bool,
    bytes: usize,
    member: Arc<dyn Member>,
}

impl Lease {
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Lets the pool take this lease back from `member`.
    pub(crate) fn held_by(self: &Arc<Self>, member: Weak<dyn Member>) {
        let mut holders = self.pool.holders.lock();
        holders.retain(|holder| holder.member.strong_count() > 0);
        holders.push(Holder { member, lease: Arc::downgrade(self) });
    }

    /// Takes `bytes`, whether or not the pool has them.
    pub(crate) fn set(&self, bytes: usize) {
        let before = self.bytes.swap(bytes, Relaxed);
        self.pool.leased_bytes.fetch_add(bytes.wrapping_sub(before), Relaxed);
    }

    /// Grows toward `wanted_bytes`, and says whether it did. A lease of no bytes always does.
    ///
    /// It may merge other indexes' logs, so the caller holds no lock but its own index's turn.
    pub(crate) fn grow(&self, wanted_bytes: usize) -> bool {
        let (pool, bytes) = (&self.pool, self.bytes());
        let wanted_bytes = wanted_bytes.max(2 * bytes).min(self.most_bytes).max(MIN_LEASE_BYTES);
        let lacks = |target_bytes| bytes + pool.free_bytes() < target_bytes;
        if lacks(wanted_bytes) {
            for rival in pool.rivals_of(self) {
                // A busy index yields only to one that will still have far less, or two would take turns.
                if lacks(wanted_bytes) && (rival.is_idle || rival.bytes > 2 * wanted_bytes)
                    || lacks(MIN_LEASE_BYTES)
                {
                    rival.member.give_up_lease();
                }
            }
        }
        // The lock keeps two leases from taking the same room.
        let _alone = pool.holders.lock();
        let granted_bytes = wanted_bytes.min(bytes + pool.free_bytes()).max(MIN_LEASE_BYTES);
        // A smaller step would not be worth a copy of the buffer.
        let grows = granted_bytes > bytes + bytes / 4;
        if grows {
            self.set(granted_bytes);
        }
        grows
    }

    fn is_idle(&self, commit_count: u64, now: Instant) -> bool {
        let mut last_seen = self.last_seen.lock();
        if last_seen.0 != commit_count {
            *last_seen = (commit_count, now);
        }
        now.saturating_duration_since(last_seen.1) >= IDLE_TIME
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.set(0);
    }
}
