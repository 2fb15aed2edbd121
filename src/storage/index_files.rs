//! The names of an index's files, and the lock that guards each.
//!
//! Beside `NAME` lie `NAME.hashindex-log0` and `-log1` while it is written, and
//! `NAME.hashindex-new` while a new file is built. The suffixes are long so that no file of the
//! user's has one.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{File, IfExists, OpenMode, Process, Storage};
use crate::model::counters::IoCounters;
use crate::model::error::{Error, Result};

/// How often to open and lock a name that others keep giving to new files.
const LOCK_ATTEMPTS: usize = 8;
/// What the last extension of each file beside the index starts with.
const EXTENSION_PREFIX: &str = "hashindex-";
/// What follows that prefix for a new file that has yet to take its name.
pub(super) const DRAFT_EXTENSION: &str = "new";

/// The name that the draft called `name` was to take, if it is a draft.
pub(crate) fn name_of_draft(name: &str) -> Option<&str> {
    name.strip_suffix(DRAFT_EXTENSION)?.strip_suffix(EXTENSION_PREFIX)?.strip_suffix('.')
}

/// The files of one index, in their storage.
#[derive(Clone, Debug)]
pub(crate) struct IndexFiles {
    storage: Arc<dyn Storage>,
    path: PathBuf,
    process: Process,
    counters: Arc<IoCounters>,
}

/// The writer's lock on a file.
#[derive(Debug)]
pub(crate) struct WriteLock {
    file: Arc<File>,
    unlocks: bool,
}

impl WriteLock {
    pub(crate) fn file(&self) -> &Arc<File> {
        &self.file
    }

    /// Leaves the lock to end when the file is closed.
    pub(crate) fn hold_until_closed(mut self) {
        self.unlocks = false;
    }
}

impl Drop for WriteLock {
    /// Closing would not do: snapshots and newly spawned processes share the handle.
    fn drop(&mut self) {
        if self.unlocks {
            self.file.unlock().unwrap_or_else(Error::warn);
        }
    }
}

impl IndexFiles {
    /// Resolves `path` once, so that neither a link nor a change of directory moves the logs.
    pub(crate) fn new(storage: Arc<dyn Storage>, path: &Path) -> Result<Self> {
        let path = storage.resolve(path).map_err(|cause| Error::io("open", path, cause))?;
        Ok(Self { storage, path, process: Process::current(), counters: Arc::default() })
    }

    pub(crate) fn counters(&self) -> &IoCounters {
        &self.counters
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn storage(&self) -> Result<&dyn Storage> {
        self.process.check(&self.path).map(|()| &*self.storage)
    }

    pub(super) fn beside(&self, extension: &str) -> PathBuf {
        self.path.with_added_extension(format!("{EXTENSION_PREFIX}{extension}"))
    }

    pub(crate) fn log_path(&self, generation: u64) -> PathBuf {
        self.beside(&format!("log{}", generation % 2))
    }

    /// Whether `path` is the index, or one of the files that it keeps beside itself.
    pub(crate) fn includes(&self, path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default().as_encoded_bytes();
        path == self.path
            || path.with_extension("") == self.path
                && extension.starts_with(EXTENSION_PREFIX.as_bytes())
    }

    fn open_as(&self, path: &Path, mode: OpenMode, name_in_errors: &Path) -> Result<File> {
        match self.storage()?.open(path, mode) {
            Ok(handle) => Ok(File::new(handle, name_in_errors.into(), mode, self.counters.clone())),
            Err(cause) => Err(Error::io("open", path, cause)),
        }
    }

    pub(crate) fn open(&self, path: &Path, mode: OpenMode) -> Result<File> {
        self.open_as(path, mode, path)
    }

    /// Opens the file at `path`, if there is one.
    pub(crate) fn find(&self, path: &Path, mode: OpenMode) -> Result<Option<File>> {
        match self.open(path, mode) {
            Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// The log files that lie beside the index, whoever wrote them.
    pub(crate) fn find_logs(&self) -> Result<Vec<File>> {
        let found = (0..2).map(|generation| self.find(&self.log_path(generation), OpenMode::Read));
        found.filter_map(Result::transpose).collect::<Result<_>>().map_err(|error| {
            if error.io_kind() != Some(ErrorKind::InvalidFilename) {
                return error;
            }
            let problem = format!(
                "the name {} is too long: its logs add \".{EXTENSION_PREFIX}log0\" to it",
                self.path.display()
            );
            Error::InvalidInput { problem }
        })
    }

    /// Gives another index's log a name that no index uses, and returns that.
    pub(crate) fn set_aside(&self, log: &Path, log_id: u64) -> Result<PathBuf> {
        let aside = log.with_added_extension(format!("{log_id:016x}"));
        self.rename(log, &aside, IfExists::Replace).map(|()| aside)
    }

    pub(super) fn rename(&self, from: &Path, to: &Path, if_exists: IfExists) -> Result<()> {
        self.storage()?.rename(from, to, if_exists).map_err(|cause| match cause.kind() {
            ErrorKind::AlreadyExists => Error::AlreadyExists { path: to.into() },
            _ => Error::io("rename a file to", to, cause),
        })
    }

    pub(crate) fn lock(&self) -> Result<WriteLock> {
        self.lock_at(&self.path, OpenMode::Write)
    }

    /// Locks the file at `path`, and names it in errors as the index that it is or will become.
    pub(crate) fn lock_at(&self, path: &Path, mode: OpenMode) -> Result<WriteLock> {
        for _ in 0..LOCK_ATTEMPTS {
            let file = self.open_as(path, mode, &self.path)?;
            if !file.try_lock()? {
                break;
            }
            let lock = WriteLock { file: Arc::new(file), unlocks: true };
            if lock.file.is_at(path)? {
                return Ok(lock);
            }
        }
        Err(Error::Locked { path: self.path.clone() })
    }

    /// Makes an empty log, as private as the index. Whoever still reads the old one keeps it.
    pub(crate) fn create_log(&self, generation: u64) -> Result<File> {
        let path = self.log_path(generation);
        self.remove(&path)?;
        let file = self.open(&path, OpenMode::CreatePrivate)?;
        self.copy_permissions(&self.path, &path)?;
        Ok(file)
    }

    pub(crate) fn remove_log(&self, generation: u64) -> Result<()> {
        self.remove(&self.log_path(generation))
    }

    pub(crate) fn remove_logs(&self) -> Result<()> {
        (0..2).try_for_each(|generation| self.remove_log(generation))
    }

    pub(crate) fn create_spill(&self) -> Result<File> {
        let path = self.path.with_added_extension("(temporary file)");
        match self.storage()?.create_unnamed(self.directory()) {
            Ok(handle) => Ok(File::new(handle, path, OpenMode::Write, self.counters.clone())),
            Err(cause) => Err(Error::io("create", &path, cause)),
        }
    }

    pub(crate) fn random_bits(&self) -> Result<u128> {
        let bits = self.storage()?.random_bits();
        bits.map_err(|cause| Error::io("get random bytes for", &self.path, cause))
    }

    #[cfg_attr(feature = "sim", track_caller)]
    pub(crate) fn sync_directory(&self) -> Result<()> {
        let directory = self.directory();
        self.counters.syncs.add(1);
        self.storage()?
            .sync_directory(directory)
            .map_err(|cause| Error::io("sync", directory, cause))
    }

    pub(super) fn copy_permissions(&self, from: &Path, to: &Path) -> Result<()> {
        let result = self.storage()?.copy_permissions(from, to);
        result.map_err(|cause| Error::io("set the permissions of", to, cause))
    }

    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        match self.storage()?.remove(path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                Err(Error::io("remove", path, cause))
            }
            _ => Ok(()),
        }
    }
}
