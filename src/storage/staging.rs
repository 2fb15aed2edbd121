//! A new index file, from its creation as `NAME.hashindex-new` until it takes its name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::index_files::DRAFT_EXTENSION;
use super::{File, IfExists, IndexFiles, OpenMode, WriteLock};
use crate::model::error::{Error, Result};

/// What a new file may take the place of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replaces {
    Nothing,
    /// A file of no bytes, as a temporary file starts out.
    EmptyFile,
    AnyFile,
}

impl From<IfExists> for Replaces {
    fn from(if_exists: IfExists) -> Self {
        match if_exists {
            IfExists::Fail => Self::Nothing,
            IfExists::Replace => Self::AnyFile,
        }
    }
}

/// A new index file that has yet to take its name. Dropping it removes it.
#[derive(Debug)]
pub(crate) struct Staging {
    files: IndexFiles,
    path: PathBuf,
    replaces: Replaces,
    /// Taken when the file is named. Until then it keeps out all who would create the same index.
    lock: Option<WriteLock>,
    file: Arc<File>,
}

impl Staging {
    /// The file takes the permissions of `original`, or else of the file that it replaces.
    pub(crate) fn begin(
        files: IndexFiles,
        replaces: Replaces,
        original: Option<&Path>,
    ) -> Result<Self> {
        let path = files.beside(DRAFT_EXTENSION);
        // This refuses now what would be refused after all the work.
        let replaced = has_file_to_replace(&files, replaces)?.then(|| files.path().to_owned());
        let model = original.or(replaced.as_deref());
        // Whoever opened the file before it had its permissions could read on afterwards.
        let mode = if model.is_some() { OpenMode::CreatePrivate } else { OpenMode::Create };
        let mut lock = files.lock_at(&path, mode)?;
        if lock.file().size()? > 0 {
            // A killed build left it. It may be a second name of the index, so never truncate it.
            files.remove(&path)?;
            lock = files.lock_at(&path, mode)?;
        }
        let staging = Self { files, path, replaces, file: lock.file().clone(), lock: Some(lock) };
        model.map_or(Ok(()), |model| staging.files.copy_permissions(model, &staging.path))?;
        Ok(staging)
    }

    pub(crate) fn files(&self) -> &IndexFiles {
        &self.files
    }

    pub(crate) fn file(&self) -> &Arc<File> {
        &self.file
    }

    /// Gives the file its name, durably. Requires that its contents are synced.
    pub(crate) fn finish(mut self) -> Result<WriteLock> {
        let files = &self.files;
        // A writer of the old file would go on to commit into nothing.
        let lock_old_file = || files.lock_at(files.path(), OpenMode::Read);
        let old_lock =
            has_file_to_replace(files, self.replaces)?.then(lock_old_file).transpose()?;
        if !self.file.is_at(&self.path)? {
            // The name may by now be another build's, whose file is not finished.
            self.lock = None;
            return Err(Error::Replaced { path: self.path.clone() });
        }
        let if_exists = if old_lock.is_some() { IfExists::Replace } else { IfExists::Fail };
        files.rename(&self.path, files.path(), if_exists)?;
        let lock = self.lock.take().expect("only this call takes the lock");
        files.sync_directory()?;
        old_lock.map_or(Ok(()), |_| files.remove_logs())?;
        Ok(lock)
    }
}

/// Fails if the file may not be replaced, or if logs lie there without an index that owns them.
fn has_file_to_replace(files: &IndexFiles, replaces: Replaces) -> Result<bool> {
    // The logs are looked for first, because a new index appears before its logs do.
    let logs = files.find_logs()?;
    let size_bytes = files.find(files.path(), OpenMode::Read)?.map(|old| old.size()).transpose()?;
    match (size_bytes, replaces, logs.first()) {
        (Some(_), Replaces::Nothing, _) | (Some(1..), Replaces::EmptyFile, _) => {
            Err(Error::AlreadyExists { path: files.path().into() })
        }
        (None | Some(0), _, Some(log)) => Err(Error::OrphanedLog { path: log.path().into() }),
        _ => Ok(size_bytes.is_some()),
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.lock.is_some() {
            self.files.remove(&self.path).unwrap_or_else(Error::warn);
        }
    }
}
