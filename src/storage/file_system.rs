//! The real file system.

use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{IfExists, Mapping, OpenMode, Storage, StorageFile, platform};

/// The operating system's files: the default [`Storage`].
#[derive(Clone, Copy, Debug, Default)]
pub struct FileSystem;

impl Storage for FileSystem {
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        match fs::canonicalize(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let absolute = std::path::absolute(path)?;
                match (absolute.parent(), absolute.file_name()) {
                    (Some(directory), Some(name)) => Ok(fs::canonicalize(directory)?.join(name)),
                    _ => Err(error),
                }
            }
            resolved => resolved,
        }
    }

    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn StorageFile>> {
        // Opening a named pipe would wait for its other end.
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::options()
            .read(true)
            .write(mode != OpenMode::Read)
            .create(mode == OpenMode::Create)
            .truncate(false)
            .open(path)?;
        Ok(Box::new(RealFile(file)))
    }

    fn create_unnamed(&self, directory: &Path) -> io::Result<Box<dyn StorageFile>> {
        Ok(Box::new(RealFile(tempfile::tempfile_in(directory)?)))
    }

    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()> {
        let model = fs::metadata(from)?;
        platform::copy_owner(&model, to);
        if fs::metadata(to)?.permissions() == model.permissions() {
            return Ok(());
        }
        fs::set_permissions(to, model.permissions())
    }

    fn rename(&self, from: &Path, to: &Path, if_exists: IfExists) -> io::Result<()> {
        match if_exists {
            IfExists::Replace => fs::rename(from, to),
            IfExists::Fail => {
                let mut source = tempfile::TempPath::try_from_path(from)?;
                source.disable_cleanup(true);
                source.persist_noclobber(to).map_err(|failure| failure.error)
            }
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        platform::sync_directory(directory)
    }
}

#[derive(Debug)]
struct RealFile(File);

impl StorageFile for RealFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        platform::read_at(&self.0, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        platform::write_at(&self.0, bytes, offset)
    }

    fn size(&self) -> io::Result<u64> {
        platform::size(&self.0)
    }

    fn set_size(&self, size_bytes: u64) -> io::Result<()> {
        self.0.set_len(size_bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn start_writeback(&self, range: Range<u64>) {
        platform::start_writeback(&self.0, range);
    }

    fn map(&self, capacity_bytes: u64) -> io::Result<Option<Mapping>> {
        platform::MAPS_PAST_END.then(|| Mapping::of_file(&self.0, capacity_bytes)).transpose()
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        match platform::is_same_file(&self.0, path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            answer => answer,
        }
    }

    fn try_lock(&self) -> io::Result<bool> {
        match self.0.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn unlock(&self) -> io::Result<()> {
        self.0.unlock()
    }

    fn pin(&self, sequence: u64) -> io::Result<()> {
        platform::pin(&self.0, sequence)
    }

    fn unpin(&self, sequence: u64) -> io::Result<()> {
        platform::unpin(&self.0, sequence)
    }

    fn is_pinned(&self, sequences: Range<u64>) -> io::Result<bool> {
        platform::is_pinned(&self.0, sequences)
    }
}
