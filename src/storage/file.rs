//! Whole reads and writes on a [`StorageFile`], with errors that name the file.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::aligned::{ALIGNMENT_BYTES, AlignedBytes};
use super::{Mapping, OpenMode, Process, StorageFile};
use crate::model::counters::IoCounters;
use crate::model::error::{Error, Result};
use crate::sync::Mutex;

const PIECE_BYTES: usize = 128 << 10;

/// An open file. In a child of `fork`, every call fails.
#[derive(Debug)]
pub(crate) struct File {
    handle: Box<dyn StorageFile>,
    path: PathBuf,
    mode: OpenMode,
    process: Process,
    counters: Arc<IoCounters>,
    /// Whether the storage has refused to bypass its cache.
    always_caches: AtomicBool,
    /// The failure of an earlier sync. It is locked during each.
    failed_sync: Mutex<Option<Error>>,
}

impl File {
    /// Errors will call the file `path`.
    pub(super) fn new(
        handle: Box<dyn StorageFile>,
        path: PathBuf,
        mode: OpenMode,
        counters: Arc<IoCounters>,
    ) -> Self {
        Self {
            handle,
            path,
            mode,
            process: Process::current(),
            counters,
            always_caches: false.into(),
            failed_sync: Mutex::new(None),
        }
    }

    #[inline]
    pub(crate) fn process(&self) -> Process {
        self.process
    }

    fn handle(&self) -> Result<&dyn StorageFile> {
        self.process.check(&self.path).map(|()| &*self.handle)
    }

    pub(crate) fn mode(&self) -> OpenMode {
        self.mode
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn named<T>(&self, operation: &'static str, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io(operation, &self.path, cause))
    }

    /// For the calls that a writer's lock on the whole file can bar.
    fn named_or_locked<T>(&self, operation: &'static str, result: io::Result<T>) -> Result<T> {
        match result {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(Error::Locked { path: self.path.clone() })
            }
            result => self.named(operation, result),
        }
    }

    /// Fills `buffer` as far as the file reaches, and returns how far that is.
    pub(crate) fn read_up_to(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            match self.handle()?.read_at(&mut buffer[done..], offset + done as u64) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => done += self.named_or_locked("read", result)?,
            }
        }
        Ok(done)
    }

    pub(crate) fn read(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        if self.read_up_to(buffer, offset)? < buffer.len() {
            return Err(self.truncated(offset + buffer.len() as u64, self.size()?));
        }
        Ok(())
    }

    /// Reads `range` in little memory, and visits each piece with its offset.
    pub(crate) fn read_pieces(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let piece_len = |offset: u64| (range.end - offset).min(PIECE_BYTES as u64) as usize;
        let mut buffer = vec![0; piece_len(range.start)];
        for offset in range.clone().step_by(PIECE_BYTES) {
            let piece = &mut buffer[..piece_len(offset)];
            self.read(piece, offset)?;
            visit(offset, piece)?;
        }
        Ok(())
    }

    pub(crate) fn truncated(&self, expected_bytes: u64, found_bytes: u64) -> Error {
        Error::Truncated { path: self.path.clone(), expected_bytes, found_bytes }
    }

    pub(crate) fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.handle()?.write_at(&bytes[done..], offset + done as u64) {
                Ok(0) => return self.named("write", Err(ErrorKind::WriteZero.into())),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => done += self.named("write", result)?,
            }
        }
        self.counters.written_bytes.add(done as u64);
        Ok(())
    }

    /// Whether a write of `range` could go past the system's cache, as far as is known.
    pub(super) fn may_bypass_cache(&self, range: &Range<u64>) -> bool {
        (range.start | range.end).is_multiple_of(ALIGNMENT_BYTES as u64)
            && !self.always_caches.load(Relaxed)
    }

    /// Writes past the system's cache. Whatever the storage leaves undone goes the plain way.
    pub(super) fn write_uncached(&self, bytes: &AlignedBytes, offset: u64) -> Result<()> {
        let done = self.bypass_cache("write", |handle| handle.write_uncached_at(bytes, offset))?;
        self.counters.written_bytes.add(done as u64);
        self.write(&bytes[done..], offset + done as u64)
    }

    /// Reads past the system's cache, by way of `aligned`. Whatever the storage leaves undone goes
    /// the plain way.
    pub(super) fn read_uncached(
        &self,
        mut buffer: &mut [u8],
        mut offset: u64,
        aligned: &mut [u8],
    ) -> Result<()> {
        let mut skipped = offset as usize % ALIGNMENT_BYTES;
        while !buffer.is_empty() {
            let whole_bytes =
                (skipped + buffer.len()).next_multiple_of(ALIGNMENT_BYTES).min(aligned.len());
            let (piece, start) = (&mut aligned[..whole_bytes], offset - skipped as u64);
            if self.bypass_cache("read", |file| file.read_uncached_at(piece, start))? < piece.len()
            {
                return self.read(buffer, offset);
            }
            let len = (piece.len() - skipped).min(buffer.len());
            buffer[..len].copy_from_slice(&piece[skipped..][..len]);
            (buffer, offset, skipped) = (&mut buffer[len..], offset + len as u64, 0);
        }
        Ok(())
    }

    /// Makes one attempt at an uncached transfer, and returns how many bytes it moved.
    fn bypass_cache(
        &self,
        operation: &'static str,
        transfer: impl FnOnce(&dyn StorageFile) -> io::Result<usize>,
    ) -> Result<usize> {
        match transfer(self.handle()?) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(0),
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.always_caches.store(true, Relaxed);
                Ok(0)
            }
            result => self.named(operation, result),
        }
    }

    pub(crate) fn size(&self) -> Result<u64> {
        self.named("measure", self.handle()?.size())
    }

    pub(crate) fn set_size(&self, size_bytes: u64) -> Result<()> {
        self.named("resize", self.handle()?.set_size(size_bytes))
    }

    /// Fails for good once it has failed: a second sync can succeed without having written. The system
    /// tells only one caller of a failure, so two threads that sync one file take turns.
    #[cfg_attr(feature = "sim", track_caller)]
    pub(crate) fn sync(&self) -> Result<()> {
        let handle = self.handle()?;
        let mut failed = self.failed_sync.lock();
        if failed.is_none() {
            self.counters.syncs.add(1);
            *failed = self.named("sync", handle.sync()).err();
        }
        failed.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn start_writeback(&self, range: Range<u64>) {
        if let Ok(handle) = self.handle() {
            handle.start_writeback(range);
        }
    }

    pub(crate) fn will_read(&self, range: Range<u64>) {
        if let Ok(handle) = self.handle() {
            handle.will_read(range);
        }
    }

    pub(crate) fn available_bytes(&self) -> u64 {
        self.handle().ok().and_then(StorageFile::available_bytes).unwrap_or(u64::MAX)
    }

    pub(crate) fn set_reserve(&self, reserve_bytes: u64) -> bool {
        self.handle().is_ok_and(|handle| handle.set_reserve(reserve_bytes))
    }

    /// Maps `wanted_bytes` or, if address space is short, `needed_bytes`. A failure is no error,
    /// because positioned reads can stand in.
    pub(crate) fn map(&self, needed_bytes: u64, wanted_bytes: u64) -> Option<Mapping> {
        let handle = self.handle().ok()?;
        (handle.map(wanted_bytes.max(needed_bytes)).or_else(|_| handle.map(needed_bytes)))
            .inspect_err(|cause| log::info!("cannot map {}: {cause}", self.path.display()))
            .ok()?
    }

    pub(super) fn is_at(&self, path: &Path) -> Result<bool> {
        self.named("look up", self.handle()?.is_at(path))
    }

    /// Whether the path has come to name another file, or none.
    pub(crate) fn is_replaced(&self) -> Result<bool> {
        Ok(!self.is_at(&self.path)?)
    }

    /// Fails if the path has come to name another file, or none.
    pub(crate) fn check_name(&self) -> Result<()> {
        if self.is_replaced()? { Err(self.replaced()) } else { Ok(()) }
    }

    #[cold]
    pub(crate) fn replaced(&self) -> Error {
        Error::Replaced { path: self.path.clone() }
    }

    pub(crate) fn try_lock(&self) -> Result<bool> {
        self.named("lock", self.handle()?.try_lock())
    }

    pub(crate) fn unlock(&self) -> Result<()> {
        self.named("unlock", self.handle()?.unlock())
    }

    pub(crate) fn pin(&self, sequence: u64) -> Result<()> {
        self.named_or_locked("pin", self.handle()?.pin(sequence))
    }

    pub(crate) fn unpin(&self, sequence: u64) -> Result<()> {
        self.named("unpin", self.handle()?.unpin(sequence))
    }

    pub(crate) fn is_pinned(&self, sequences: Range<u64>) -> Result<bool> {
        self.named("look for readers of", self.handle()?.is_pinned(sequences))
    }
}
