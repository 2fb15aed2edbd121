//! Basic file calls on Unix.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use crate::storage::OpenMode;

const PERMISSION_BITS: u32 = 0o777;

pub(crate) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<usize> {
    file.write_at(bytes, offset)
}

/// Seeks, because a `stat` makes Linux stamp the next write with a finer time.
pub(crate) fn size(mut file: &File) -> io::Result<u64> {
    file.seek(SeekFrom::End(0))
}

pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

pub(crate) fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    let (held, named) = (file.metadata()?, fs::metadata(path)?);
    Ok((held.dev(), held.ino()) == (named.dev(), named.ino()))
}

/// The index creates only files that it has named itself, so a link in their place is not followed.
pub(crate) fn restrict(options: &mut OpenOptions, mode: OpenMode) {
    if mode.creates() {
        options.custom_flags(libc::O_NOFOLLOW);
    }
    if mode == OpenMode::CreatePrivate {
        options.mode(0o600);
    }
}

pub(crate) fn copy_permissions(from: &Path, to: &Path) -> io::Result<()> {
    let model = fs::metadata(from)?;
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW).open(to)?;
    // Only a member may give a file to a group, and only root may give it away.
    let _ = fchown(&file, None, Some(model.gid()));
    let _ = fchown(&file, Some(model.uid()), None);
    let found = file.metadata()?;
    let has_same_group = found.gid() == model.gid();
    let mode = permitted(model.mode(), has_same_group);
    #[cfg(target_os = "linux")]
    let mode =
        if super::access_list::copy(from, &file, has_same_group)? { mode } else { mode & 0o700 };
    // A file system without permissions shows the same for all files, and refuses to set them.
    if found.mode() & PERMISSION_BITS == mode {
        return Ok(());
    }
    file.set_permissions(Permissions::from_mode(mode))
}

/// Another group gets no more than everybody has.
fn permitted(mode: u32, has_same_group: bool) -> u32 {
    let withheld = if has_same_group { 0 } else { (!mode & 0o007) << 3 };
    mode & PERMISSION_BITS & !withheld
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_group_that_cannot_be_kept_passes_on_none_of_its_rights() {
        assert_eq!(super::permitted(0o100_660, true), 0o660);
        assert_eq!(super::permitted(0o100_660, false), 0o600);
        assert_eq!(super::permitted(0o100_664, false), 0o644);
    }
}
