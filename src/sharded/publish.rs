//! Making a version the present one of a local folder, and removing what that makes obsolete.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use super::{Manifest, refusal};
use crate::storage::{FileSystem, Storage};
use crate::{Error, IfExists, Result};

/// Publishers take turns by locking this file, which stays empty.
const LOCK_NAME: &str = "publish.lock";

impl Manifest {
    /// The present version in `folder`, if it has one.
    pub(super) fn published_in(folder: &Path) -> Result<Option<Self>> {
        match Self::read(folder.join(Self::FILE_NAME)) {
            Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => Ok(None),
            read => read.map(Some),
        }
    }

    /// Makes this the present version in `folder`, durably, and removes the
    /// [obsolete](Self::is_obsolete) files. To publish it a second time does no harm.
    ///
    /// # Errors
    /// [`Sharding`](Error::Sharding) if another build was published meanwhile, or a shard's file is
    /// not in the folder, whole. The folder then stays at the version that it had.
    pub fn publish(&self, folder: impl AsRef<Path>) -> Result<()> {
        let (folder, path) = (folder.as_ref(), folder.as_ref().join(LOCK_NAME));
        let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
        let lock = lock.map_err(|cause| Error::io("lock", &path, cause))?;
        let published = self.publish_in_turn(folder);
        // A child that was spawned meanwhile shares the lock, so closing might not end it.
        published.and(lock.unlock().map_err(|cause| Error::io("unlock", &path, cause)))
    }

    fn publish_in_turn(&self, folder: &Path) -> Result<()> {
        let previous = Self::published_in(folder)?;
        let present = previous.as_ref().map_or(0, Self::version);
        if previous.as_ref() == Some(self) {
            // The earlier call may have ended before this sync.
            return sync_folder(folder);
        } else if present.checked_add(1) != Some(self.version) {
            let problem = format!(
                "is at version {present}, which version {} cannot follow; build it again",
                self.version
            );
            return Err(refusal(folder, problem));
        }
        for file in &self.files {
            let path = folder.join(&file.name);
            match fs::metadata(&path) {
                Ok(found) if found.len() == file.size_bytes => {}
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    return Err(Error::io("find the size of", &path, cause));
                }
                _ => {
                    return Err(refusal(
                        &path,
                        "is missing, or not of the size that its task reported",
                    ));
                }
            }
            // A file that was copied here may not be on the disk yet.
            let synced = File::options().write(true).open(&path).and_then(|file| file.sync_data());
            synced.map_err(|cause| Error::io("sync", &path, cause))?;
        }
        sync_folder(folder)?;
        self.write_as(&folder.join(Self::FILE_NAME), IfExists::Replace)?;
        self.remove_obsolete(folder, previous.as_ref());
        Ok(())
    }

    /// The version is published whatever happens here, and the next one tries again.
    fn remove_obsolete(&self, folder: &Path, previous: Option<&Self>) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|name| self.is_obsolete(name, previous))
                && let Err(cause) = fs::remove_file(entry.path())
            {
                Error::io("remove", &entry.path(), cause).warn();
            }
        }
    }
}

/// Makes `folder`, durably, unless it is there.
pub(super) fn create_folder(folder: &Path) -> Result<()> {
    match fs::create_dir(folder) {
        Ok(()) => sync_folder(&folder.join("..")),
        Err(_) if folder.is_dir() => Ok(()),
        Err(cause) => Err(Error::io("create", folder, cause)),
    }
}

fn sync_folder(folder: &Path) -> Result<()> {
    FileSystem.sync_directory(folder).map_err(|cause| Error::io("sync", folder, cause))
}
