//! The order of things between the [`Journal`], which has the commits, and the [`Store`], which
//! has the pages. This is the only code that holds the locks of both.
//!
//! ```text
//! commit ──► log ──► buffer ──► checkpoint ──► merge ──► pages ──► root
//! ```
//!
//! Readers load the current version and take no lock. Writers take what they need of these, in this
//! order: the journal's [`Turn`], `value_writer`, `checkpoint`, `store`, and the journal's own lock.

mod checkpoint;
mod close;
mod commit;
mod compact;
mod first_commit;
mod follow;
mod inspect;
mod lease;
mod load;
mod long_values;
mod open;
mod oversized;
mod repack;
mod space;
mod submit;
mod tables;
mod upkeep;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use crate::config::Config;
use crate::journal::{Journal, Recovery, RootChange, SyncedLog, Turn};
use crate::model::error::{Error, Result};
use crate::model::order::Hasher;
use crate::pool::{Lease, Member, Owner, Workers};
use crate::storage::{File, IndexFiles};
use crate::store::{Store, Unmerged};
use crate::sync::{Mutex, MutexGuard};

/// One opening of an index.
pub(crate) struct Engine {
    pub(crate) config: Config,
    pub(crate) files: IndexFiles,
    pub(crate) hasher: Hasher,
    pub(crate) recovery: Option<Recovery>,
    file: Arc<File>,
    journal: Journal,
    /// Where the checkpoint under way goes on. It is locked for each step.
    checkpoint: Mutex<Option<Unmerged>>,
    /// Absent when the handle only reads, or is closed.
    store: Mutex<Option<Store>>,
    /// Whether the last writer closed after a single commit, and this one has made none yet.
    may_skip_log: AtomicBool,
    value_writer: Mutex<long_values::ValueWriter>,
    /// Each load that works without the turn holds a clone.
    loads: Arc<()>,
    workers: Arc<Workers>,
    /// What a read-only handle has taken from its pool. A writer's lease is in its choices.
    reader_lease: Option<Arc<Lease>>,
    upkeep: upkeep::Upkeep,
}

impl Engine {
    fn new(
        config: Config,
        files: IndexFiles,
        journal: Journal,
        store: Option<Store>,
        recovery: Option<Recovery>,
    ) -> Arc<Self> {
        if recovery.is_some_and(|recovery| recovery.dropped_torn_tail) {
            log::warn!("dropped a torn write at the end of the log of {}", files.path().display());
        }
        let base = journal.base();
        let pool = config.pool.as_ref();
        let engine = Arc::new(Self {
            workers: pool.map_or_else(Workers::for_one_index, |pool| pool.workers.clone()),
            reader_lease: pool.filter(|_| store.is_none()).map(|pool| pool.lease(0)),
            config,
            files,
            hasher: base.hasher.clone(),
            recovery,
            file: base.pages.file().clone(),
            journal,
            checkpoint: Mutex::new(None),
            store: Mutex::new(store),
            value_writer: Mutex::new(Default::default()),
            loads: Arc::default(),
            may_skip_log: false.into(),
            upkeep: upkeep::Upkeep::new(),
        });
        engine.charge_replayed_logs();
        engine
    }

    /// Lets the pool take this writer's lease back. Requires that the opening is complete.
    fn join_pool(self: Arc<Self>) -> Arc<Self> {
        if let Some(lease) = &self.config.lease {
            lease.held_by(Arc::downgrade(&self) as Weak<dyn Member>);
        }
        self
    }

    fn owner(&self) -> Owner {
        Owner(std::ptr::from_ref(self).addr())
    }

    #[inline]
    pub(crate) fn journal(&self) -> &Journal {
        &self.journal
    }

    pub(crate) fn path(&self) -> &Path {
        self.files.path()
    }

    pub(crate) fn is_replaced(&self) -> Result<bool> {
        self.file.is_replaced()
    }

    /// Runs `edit` on the store, publishes a root, and shows the result to readers.
    pub(crate) fn change_store<T>(&self, edit: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        self.change_store_and_logs(|store| Ok((edit(store)?, RootChange::None)))
    }

    /// As [`Self::change_store`], for an edit that also says what its root means for the logs.
    fn change_store_and_logs<T>(
        &self,
        edit: impl FnOnce(&mut Store) -> Result<(T, RootChange)>,
    ) -> Result<T> {
        self.with_store(|store| {
            self.record_synced_log(store);
            let (done, change) = store.change(|store| {
                let edited = edit(store)?;
                self.journal.check_name().map(|()| edited)
            })?;
            self.journal.install(store.base().clone(), change);
            Ok(done)
        })
    }

    /// Syncs the log, and has the next root say that it reaches this far.
    fn sync_for_root(&self, _turn: &Turn<'_>) -> Result<()> {
        self.journal.sync()?;
        self.with_store(|store| {
            self.record_synced_log(store);
            Ok(())
        })
    }

    fn record_synced_log(&self, store: &mut Store) {
        if let Some(SyncedLog { generation, mark, host_position, .. }) =
            self.journal.take_synced_log()
        {
            store.record_log_length(generation, mark, host_position, &self.journal.list_changes());
        }
    }

    fn lock_store(&self) -> Result<MutexGuard<'_, Option<Store>>> {
        self.journal.check_caller().map(|()| self.store.lock())
    }

    /// Runs `work` on a writer's store. A failed I/O call or a panic stops all later writes.
    fn with_store<T>(&self, work: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        let mut store = self.lock_store()?;
        self.journal.check_writable()?;
        let store = store.as_mut().expect("a writable engine has a store");
        let _watch = self.journal.watch_for_panic();
        // A load reports its progress, and has the host sync, from within `work`.
        let _calling_back = self.journal.calling_back();
        store.base().check_not_overwritten().and_then(|()| work(store)).map_err(|error| match error
        {
            _ if error.lacks_descriptor() => error,
            Error::Io { .. } | Error::HostLog { .. } | Error::Replaced { .. } => {
                self.journal.stop(error)
            }
            _ => error,
        })
    }
}
