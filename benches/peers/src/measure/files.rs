//! A store's folder: its size, and its presence in the page cache.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use tempfile::TempDir;

/// A new folder, synced so that a build does not pay for the removal of the one before it.
pub fn fresh_folder(scratch: &Path) -> Result<TempDir> {
    let folder = TempDir::new_in(scratch)?;
    File::open(scratch)?.sync_all()?;
    Ok(folder)
}

pub fn disk_bytes(folder: &Path) -> Result<u64> {
    open_all(folder)?.iter().map(used_bytes).sum()
}

/// Reads every file, as the kernel may have evicted it while other stores had their turns.
pub fn cache(folder: &Path) -> Result<()> {
    for file in open_all(folder)? {
        let used = (&file).take(used_bytes(&file)?);
        io::copy(&mut BufReader::with_capacity(256 << 10, used), &mut io::sink())?;
    }
    Ok(())
}

/// Drops a closed store's files from the page cache.
pub fn evict(folder: &Path) -> Result<()> {
    for file in open_all(folder)? {
        file.sync_all()?;
        // SAFETY: the descriptor is open, and the call touches no memory.
        let code =
            unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) };
        ensure!(code == 0, "cannot evict the files in {}: error {code}", folder.display());
    }
    Ok(())
}

/// Counts neither holes nor space reserved past the end.
fn used_bytes(file: &File) -> Result<u64> {
    let metadata = file.metadata()?;
    Ok(metadata.len().min(metadata.blocks() * 512))
}

fn open_all(folder: &Path) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(open_all(&path)?);
            continue;
        }
        match File::open(path) {
            // An open store may delete a file that it has just compacted.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => files.push(opened?),
        }
    }
    Ok(files)
}
