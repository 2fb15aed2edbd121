//! Opening an index for writing, and recovering it.
//!
//! Recovery replays the logs into buffers, so it takes time by the logs' size alone. A writer then
//! makes what it accepted durable, and publishes a root that records the logs' lengths. Only logs that are too
//! large for the budget are merged at once.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Engine;
use crate::config::Config;
use crate::journal::{Journal, Recovery, RootChange};
use crate::model::error::{Error, Result};
use crate::storage::{File, IndexFiles, OpenMode, Replaces};
use crate::store::{NewFile, Root, Store};
use crate::wal::{LogFile, Reach};

/// A budget of this many times a log's size has room to replay it, unless its records are very short.
const BUDGET_PER_LOGGED_BYTE: u64 = 8;

impl Engine {
    pub(crate) fn open_or_create(path: &Path, config: Config) -> Result<Arc<Self>> {
        let files = config.files_at(path)?;
        if files.find(files.path(), OpenMode::Read)?.map_or(Ok(0), |file| file.size())? > 0 {
            return Self::open(path, config);
        }
        match NewFile::begin(path, config.clone(), Replaces::EmptyFile).and_then(Self::open_new) {
            Err(Error::AlreadyExists { .. }) => Self::open(path, config),
            created => created,
        }
    }

    /// Gives a new file its name, and opens it.
    pub(crate) fn open_new(file: NewFile) -> Result<Arc<Self>> {
        let config = file.config().clone();
        let (store, files) = file.finish()?;
        let journal = Journal::writable(store.base().clone(), store.witness(), config.clone());
        Ok(Self::new(config, files, journal, Some(store), None).join_pool())
    }

    pub(crate) fn open(path: &Path, config: Config) -> Result<Arc<Self>> {
        let (files, config) = (config.files_at(path)?, config.for_writer());
        let (lock, logs) = (files.lock()?, files.find_logs()?);
        let mut store = Store::open(lock, config.clone())?;
        if let Some(lease) =
            config.lease.as_ref().filter(|_| store.base().root.logs().next().is_some())
        {
            let log_bytes = logs.iter().map(File::size).sum::<Result<u64>>()?;
            lease.grow(usize::try_from(BUDGET_PER_LOGGED_BYTE * log_bytes).unwrap_or(usize::MAX));
        }
        let journal = Journal::writable(store.base().clone(), store.witness(), config.clone());
        let recovery = recover(&journal, &mut store, &files)?;
        set_foreign_logs_aside(&files, &store.base().root, logs)?;

        let may_skip_log =
            store.base().root.had_one_commit != 0 && recovery.is_none() && !config.keep_log;
        let engine = Self::new(config, files, journal, Some(store), recovery);
        engine.may_skip_log.store(may_skip_log, Relaxed);
        engine.merge_unbuffered_logs()?;
        // A checkpoint that fills the volume would stop the writes that could free it.
        if engine.can_merge_logs() {
            engine.start_background_checkpoint();
        }
        Ok(engine.join_pool())
    }
}

/// Replays the logs, and makes all that was read durable: it may have been in the cache alone.
fn recover(journal: &Journal, store: &mut Store, files: &IndexFiles) -> Result<Option<Recovery>> {
    let recovery = journal.replay(files, store.base().clone(), Reach::Whole)?;
    store.secure_root()?;
    if recovery.is_some() {
        let host_position = journal.host_positions().applied;
        for (generation, mark) in journal.settle_logs(files)? {
            store.record_log_length(generation, mark, host_position, &journal.list_changes());
        }
        store.publish_recovery()?;
        journal.install(
            store.base().clone(),
            host_position.map_or(RootChange::None, RootChange::HostPosition),
        );
    }
    // The file's name may not be on the disk either.
    files.sync_directory()?;
    Ok(recovery)
}

/// Renames the logs that another index has left under these names, before new ones replace them.
/// Requires that the index's own name is durable, or a crash could bring that other index back.
fn set_foreign_logs_aside(files: &IndexFiles, root: &Root, logs: Vec<File>) -> Result<()> {
    for log in logs.into_iter().map(|file| LogFile::new(file, false)) {
        let id = log.stored_id()?;
        if !root.knows_log(id) && log.has_commits(id)? {
            let aside = files.set_aside(log.file.path(), id)?;
            log::warn!("set aside a log of another index as {}", aside.display());
        }
    }
    Ok(())
}
