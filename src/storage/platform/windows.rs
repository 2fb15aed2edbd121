//! Basic file calls on Windows.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use same_file::Handle;

use crate::storage::OpenMode;

/// The flag without which a directory cannot be opened.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.seek_write(bytes, offset)
}

pub(crate) fn size(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.len())
}

pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(directory)?.sync_all()
}

pub(crate) fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    Ok(Handle::from_file(file.try_clone()?)? == Handle::from_path(path)?)
}

/// A new file takes its access rules from its directory, and keeps them.
pub(crate) fn restrict(_options: &mut OpenOptions, _mode: OpenMode) {}

pub(crate) fn copy_permissions(_from: &Path, _to: &Path) -> io::Result<()> {
    Ok(())
}
