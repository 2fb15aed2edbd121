//! The one interface under all I/O.
//!
//! [`FileSystem`] is the default. Implement [`Storage`] to count, redirect or fail what an
//! index does, and hand it to [`Options::storage`](crate::Options::storage).

mod aligned;
mod behind;
mod buffered;
mod caching;
mod file;
mod file_system;
mod fork;
mod index_files;
mod mapping;
pub(crate) mod memory;
mod platform;
mod prefault;
mod replace;
#[cfg(feature = "sim")]
pub mod sim;
mod staging;
mod volume;
mod watch;

use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(crate) use aligned::HUGE_BUFFER_BYTES;
pub(crate) use buffered::BufferedWriter;
pub(crate) use caching::Caching;
pub(crate) use file::File;
pub use file_system::FileSystem;
pub(crate) use fork::Process;
pub(crate) use index_files::{IndexFiles, WriteLock, name_of_draft};
pub use mapping::Mapping;
pub(crate) use platform::{Access, has_read_from_disk, usable_memory_bytes};
pub(crate) use prefault::Prefault;
pub(crate) use staging::{Replaces, Staging};
pub(crate) use watch::Watch;

/// How [`Storage::open`] treats a file. No mode truncates.
///
/// It is exhaustive on purpose: a storage must honour every mode, and could not guess at a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    /// Read a file that exists.
    Read,
    /// Read and write a file that exists.
    Write,
    /// Read and write a file, which is created if it is absent.
    Create,
    /// As `Create`, but nobody else may open a new file until it is given other permissions.
    CreatePrivate,
}

impl OpenMode {
    /// Whether an absent file is created.
    pub fn creates(self) -> bool {
        matches!(self, Self::Create | Self::CreatePrivate)
    }
}

/// What giving a file a name does when the name is taken.
///
/// It is exhaustive on purpose: a storage must honour every choice, and a wrong guess loses a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IfExists {
    /// Fail, and leave the other file as it is.
    #[default]
    Fail,
    /// Replace the other file in one step.
    Replace,
}

/// A namespace of files. Changes to names are durable only after [`Storage::sync_directory`].
#[expect(clippy::missing_errors_doc, reason = "each call fails as its system call does")]
pub trait Storage: Debug + Send + Sync {
    /// Makes `path` absolute and follows its links. The file itself need not exist.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf>;

    /// Opens a file.
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn StorageFile>>;

    /// Creates a file in `directory` that has no name and goes away with its handle.
    fn create_unnamed(&self, directory: &Path) -> io::Result<Box<dyn StorageFile>>;

    /// Gives the file at `to` the owner and permissions of the one at `from`, as far as allowed.
    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Renames a file within its directory, atomically.
    fn rename(&self, from: &Path, to: &Path, if_exists: IfExists) -> io::Result<()>;

    /// Removes a name. Open handles keep the file.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Makes the creations, renames and removals in `directory` durable.
    #[cfg_attr(feature = "sim", track_caller)]
    fn sync_directory(&self, directory: &Path) -> io::Result<()>;

    /// Bits that nobody can guess, for secrets and salts. A simulation draws them from its seed.
    fn random_bits(&self) -> io::Result<u128> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)?;
        Ok(u128::from_le_bytes(bytes))
    }
}

/// An open file. Its bytes and its length are durable only after [`StorageFile::sync`].
///
/// Locks and pins belong to the handle, and end with it or with its process.
#[expect(clippy::missing_errors_doc, reason = "each call fails as its system call does")]
pub trait StorageFile: Debug + Send + Sync {
    /// Reads some bytes, and returns how many: none at the end of the file.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Writes some bytes, and returns how many.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;

    /// As [`Self::read_at`], but past the system's cache. The buffer's address, its length and
    /// the offset are multiples of 4,096.
    ///
    /// After [`io::ErrorKind::Unsupported`], which is the default, the index makes the plain call.
    fn read_uncached_at(&self, _buffer: &mut [u8], _offset: u64) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// As [`Self::write_at`], on the terms of [`Self::read_uncached_at`]. Every later read and map
    /// sees the bytes, and they too are durable only after a sync.
    fn write_uncached_at(&self, _bytes: &[u8], _offset: u64) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Cuts the file short, or extends it with zeros.
    fn set_size(&self, size_bytes: u64) -> io::Result<()>;

    /// Makes every earlier write, and the length, durable.
    #[cfg_attr(feature = "sim", track_caller)]
    fn sync(&self) -> io::Result<()>;

    /// A hint that `range` is complete, and a sync will follow.
    fn start_writeback(&self, _range: Range<u64>) {}

    /// A hint that `range` is about to be read.
    fn will_read(&self, _range: Range<u64>) {}

    /// How many more bytes the file's volume has room for, if that is known. An index that knows
    /// refuses to grow in time, and so keeps the room that deleting needs.
    fn available_bytes(&self) -> Option<u64> {
        None
    }

    /// Has the volume keep `reserve_bytes` for the file to grow into, and says whether it does.
    /// The length stays as it is. Zero ends the reserve, and so may [`Self::set_size`].
    fn set_reserve(&self, _reserve_bytes: u64) -> bool {
        false
    }

    /// Maps `capacity_bytes` for reading, which may reach past the end of the file. Later writes
    /// show through. With `None` or an error, the index uses positioned reads.
    ///
    /// The index asks only [`FileSystem`], and a storage that was given to
    /// [`Options::mapped_storage`](crate::Options::mapped_storage).
    fn map(&self, capacity_bytes: u64) -> io::Result<Option<Mapping>>;

    /// Whether `path` still names this file.
    fn is_at(&self, path: &Path) -> io::Result<bool>;

    /// Takes the writer's lock, or returns `false` if another handle has it. Handles that were
    /// opened only for reading may share it with each other.
    fn try_lock(&self) -> io::Result<bool>;

    /// Releases the writer's lock. Pins stay, without a break: where a pin can only be had by
    /// shutting writers out, the lock lasts until the last pin is withdrawn.
    fn unlock(&self) -> io::Result<()>;

    /// Tells writers that this handle reads the root numbered `sequence`. Pins do not nest.
    ///
    /// Where a pin can only be had by shutting writers out, this fails with
    /// [`io::ErrorKind::WouldBlock`] beside a writer.
    fn pin(&self, sequence: u64) -> io::Result<()>;

    /// Withdraws a pin.
    fn unpin(&self, sequence: u64) -> io::Result<()>;

    /// Whether another handle pins a root whose number is in `sequences`. The handle's own pins
    /// may count too.
    fn is_pinned(&self, sequences: Range<u64>) -> io::Result<bool>;
}
