//! The real file system.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::fork::Descriptor;
use super::{IfExists, Mapping, OpenMode, Storage, StorageFile, platform, replace};

/// The operating system's files: the default [`Storage`].
#[derive(Clone, Copy, Debug, Default)]
pub struct FileSystem;

impl Storage for FileSystem {
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let missing = match fs::canonicalize(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => error,
            resolved => return resolved,
        };
        let absolute = std::path::absolute(path)?;
        let (directory, name) = absolute.parent().zip(absolute.file_name()).ok_or(missing)?;
        let directory = fs::canonicalize(directory)?;
        match fs::read_link(&absolute) {
            // A link to a file that is yet to be made. A circle of links has failed above.
            Ok(target) => self.resolve(&directory.join(target)),
            Err(_) => Ok(directory.join(name)),
        }
    }

    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn StorageFile>> {
        replace::at_either_name(path, |name| {
            let file: Box<dyn StorageFile> = Box::new(RealFile::open(name, mode)?);
            if name != path && mode == OpenMode::Write {
                replace::restore(&*file, path)?;
            }
            Ok(file)
        })
    }

    fn create_unnamed(&self, directory: &Path) -> io::Result<Box<dyn StorageFile>> {
        let file = Descriptor::open(|| tempfile::tempfile_in(directory))?;
        Ok(Box::new(RealFile::new(file, OpenMode::Write)))
    }

    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()> {
        platform::copy_permissions(from, to)
    }

    fn rename(&self, from: &Path, to: &Path, if_exists: IfExists) -> io::Result<()> {
        match if_exists {
            IfExists::Fail => platform::rename(from, to, if_exists),
            IfExists::Replace => replace::replace(from, to),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        replace::remove(path)
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        platform::sync_directory(directory)
    }
}

/// An open file of the operating system.
#[derive(Debug)]
struct RealFile {
    file: Descriptor,
    /// The same file, opened at first need to bypass the system's cache, if it can be.
    uncached: OnceLock<Option<Descriptor>>,
    /// Whether the file was given permissions that no sync has stored yet.
    has_new_permissions: AtomicBool,
    is_writable: bool,
    identity: platform::Identity,
    locks: platform::Locks,
}

impl RealFile {
    fn open(path: &Path, mode: OpenMode) -> io::Result<Self> {
        // Opening a named pipe would wait for its other end.
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut options = File::options();
        options.read(true).write(mode != OpenMode::Read).create(mode.creates()).truncate(false);
        platform::set_flags(&mut options, mode);
        Ok(Self::new(Descriptor::open(|| options.open(path))?, mode))
    }

    fn new(file: Descriptor, mode: OpenMode) -> Self {
        Self {
            file,
            uncached: OnceLock::new(),
            has_new_permissions: (mode == OpenMode::CreatePrivate).into(),
            is_writable: mode != OpenMode::Read,
            identity: platform::Identity::default(),
            locks: platform::Locks::default(),
        }
    }

    fn bypass_cache(&self, transfer: impl FnOnce(&File) -> io::Result<usize>) -> io::Result<usize> {
        let open = || Descriptor::open(|| platform::reopen_uncached(&self.file, self.is_writable));
        match self.uncached.get_or_init(|| open().ok()).as_deref().map(transfer) {
            // A disk with sectors larger than a page refuses the transfer as invalid.
            Some(Err(error)) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
            Some(Ok(len)) => Ok(len),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

impl StorageFile for RealFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        platform::read_at(&self.file, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        platform::write_at(&self.file, bytes, offset)
    }

    fn read_uncached_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.bypass_cache(|file| platform::read_at(file, buffer, offset))
    }

    fn write_uncached_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.bypass_cache(|file| platform::write_at(file, bytes, offset))
    }

    fn size(&self) -> io::Result<u64> {
        platform::size(&self.file)
    }

    fn set_size(&self, size_bytes: u64) -> io::Result<()> {
        self.file.set_len(size_bytes)
    }

    fn sync(&self) -> io::Result<()> {
        platform::sync(&self.file, self.has_new_permissions.swap(false, Relaxed))
    }

    fn start_writeback(&self, range: Range<u64>) {
        platform::start_writeback(&self.file, range);
    }

    fn will_read(&self, range: Range<u64>) {
        platform::will_read(&self.file, range);
    }

    fn available_bytes(&self) -> Option<u64> {
        super::volume::available_bytes(&self.file)
    }

    fn set_reserve(&self, reserve_bytes: u64) -> bool {
        super::volume::set_reserve(&self.file, reserve_bytes).is_ok()
    }

    fn map(&self, capacity_bytes: u64) -> io::Result<Option<Mapping>> {
        platform::MAPS_PAST_END.then(|| Mapping::of_file(&self.file, capacity_bytes)).transpose()
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        use io::ErrorKind::{NotADirectory, NotFound, StaleNetworkFileHandle};
        match replace::at_either_name(path, |name| self.identity.is_at(&self.file, name)) {
            Err(error)
                if matches!(error.kind(), NotFound | NotADirectory | StaleNetworkFileHandle) =>
            {
                Ok(false)
            }
            answer => answer,
        }
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.locks.try_lock(&self.file, self.is_writable)
    }

    fn unlock(&self) -> io::Result<()> {
        self.locks.unlock(&self.file)
    }

    fn pin(&self, sequence: u64) -> io::Result<()> {
        self.locks.pin(&self.file, sequence)
    }

    fn unpin(&self, sequence: u64) -> io::Result<()> {
        self.locks.unpin(&self.file, sequence)
    }

    fn is_pinned(&self, sequences: Range<u64>) -> io::Result<bool> {
        self.locks.is_pinned(&self.file, sequences)
    }
}
