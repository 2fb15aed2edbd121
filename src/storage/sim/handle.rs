//! The storage traits, on a simulated disk.

use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;

use super::disk::State;
use super::names::{FileId, normalize};
use super::volume::HandleId;
use super::weather::Weather;
use super::{CallKind, Fault, SimDisk};
use crate::storage::aligned::ALIGNMENT_BYTES;
use crate::storage::mapping::simulated::Mirror;
use crate::storage::{IfExists, Mapping, OpenMode, Storage, StorageFile};

/// Keeps a wild offset from exhausting memory.
const MAX_FILE_BYTES: u64 = 1 << 36;

fn position(offset: u64) -> io::Result<usize> {
    let within_limit = usize::try_from(offset).ok().filter(|_| offset <= MAX_FILE_BYTES);
    within_limit.ok_or_else(|| ErrorKind::FileTooLarge.into())
}

fn raise(fault: Option<Fault>) -> io::Result<()> {
    fault.and_then(Fault::error).map_or(Ok(()), Err)
}

impl State {
    fn require_writable(&self) -> io::Result<()> {
        if self.settings.read_only { Err(ErrorKind::ReadOnlyFilesystem.into()) } else { Ok(()) }
    }

    /// How many of `len` bytes a read or a write transfers. Each file has its own series, so
    /// that a thread at work on one does not change what befalls another.
    fn transfer_len(&mut self, file: FileId, len: usize) -> io::Result<usize> {
        if !self.settings.short_io || len == 0 {
            return Ok(len);
        }
        let count = &mut self.volume.file(file).transfer_count;
        *count += 1;
        let mut rng = Rng::with_seed(self.transfer_seed.wrapping_add(*count));
        match rng.u8(..8) {
            0 => Err(ErrorKind::Interrupted.into()),
            1 | 2 => Ok(rng.usize(1..=len)),
            _ => Ok(len),
        }
    }
}

impl SimDisk {
    /// A step that a fault stops before it has any effect.
    fn step_on_path<T>(
        &self,
        kind: CallKind,
        path: &Path,
        action: impl FnOnce(&mut State, &Arc<Path>) -> io::Result<T>,
    ) -> io::Result<T> {
        let path = normalize(path);
        self.step(kind, path.clone(), None, |state, fault| {
            raise(fault)?;
            action(state, &path)
        })
    }

    fn open_with(
        &self,
        kind: CallKind,
        path: &Path,
        is_writable: bool,
        find: impl FnOnce(&mut State, &Arc<Path>) -> io::Result<FileId>,
    ) -> io::Result<Box<dyn StorageFile>> {
        self.step_on_path(kind, path, |state, path| {
            if is_writable {
                state.require_writable()?;
            }
            let file = find(state, path)?;
            let handle =
                Handle { disk: self.clone(), id: state.volume.open(file), file, is_writable };
            Ok(Box::new(SimFile(Arc::new(handle))) as _)
        })
    }
}

impl Storage for SimDisk {
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.step_on_path(CallKind::Resolve, path, |_, path| Ok(path.to_path_buf()))
    }

    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn StorageFile>> {
        let kind = if mode.creates() { CallKind::Create } else { CallKind::Open };
        self.open_with(kind, path, mode != OpenMode::Read, |state, path| match mode {
            OpenMode::Create | OpenMode::CreatePrivate => Ok(state.volume.find_or_create(path)),
            OpenMode::Read | OpenMode::Write => state.volume.find(path),
        })
    }

    fn create_unnamed(&self, directory: &Path) -> io::Result<Box<dyn StorageFile>> {
        self.open_with(CallKind::CreateUnnamed, directory, true, |state, directory| {
            Ok(state.volume.create_unnamed(directory.clone()))
        })
    }

    fn copy_permissions(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step_on_path(CallKind::CopyPermissions, to, |state, to| {
            state.volume.find(&normalize(from))?;
            state.volume.find(to).map(drop)
        })
    }

    fn rename(&self, from: &Path, to: &Path, if_exists: IfExists) -> io::Result<()> {
        self.step_on_path(CallKind::Rename, to, |state, to| {
            state.require_writable()?;
            state.volume.rename(&normalize(from), to, if_exists)
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step_on_path(CallKind::Remove, path, |state, path| {
            state.require_writable()?;
            state.volume.remove(path)
        })
    }

    fn sync_directory(&self, directory: &Path) -> io::Result<()> {
        let directory = normalize(directory);
        self.step(CallKind::SyncDirectory, directory.clone(), None, |state, fault| {
            if fault.is_none() {
                state.volume.sync_directory(&directory);
            }
            raise(fault)
        })
    }

    fn random_bits(&self) -> io::Result<u128> {
        let seed = &mut self.state().settings.next_random_seed;
        let mut rng = Rng::with_seed(*seed);
        *seed = rng.u64(..);
        Ok(rng.u128(..))
    }
}

/// Shared with its maps: as on Linux, a map keeps the file, the lock and the pins.
struct Handle {
    disk: SimDisk,
    id: HandleId,
    file: FileId,
    is_writable: bool,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.disk.state().volume.close(self.id);
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("disk", &self.disk).finish_non_exhaustive()
    }
}

#[derive(Debug)]
struct SimFile(Arc<Handle>);

impl SimFile {
    #[track_caller]
    fn step_with_fault<T>(
        &self,
        kind: CallKind,
        range: Option<Range<u64>>,
        action: impl FnOnce(&mut State, Option<Fault>) -> io::Result<T>,
    ) -> io::Result<T> {
        let path = self.0.disk.state().volume.file(self.0.file).path.clone();
        self.0.disk.step(kind, path, range, action)
    }

    /// A step that a fault stops before it has any effect.
    fn step<T>(
        &self,
        kind: CallKind,
        action: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> io::Result<T> {
        self.step_with_fault(kind, None, |state, fault| raise(fault).and_then(|()| action(state)))
    }

    fn require_writable(&self, state: &State) -> io::Result<()> {
        if !self.0.is_writable {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the handle is read-only"));
        }
        state.require_writable()
    }

    fn check_uncached(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        if self.0.disk.state().settings.refuses_uncached_io {
            return Err(ErrorKind::Unsupported.into());
        }
        match (buffer.as_ptr().addr() | buffer.len() | offset as usize) % ALIGNMENT_BYTES {
            0 => Ok(()),
            _ => Err(io::Error::new(ErrorKind::InvalidInput, "the transfer is not aligned")),
        }
    }

    /// Writes as much of `bytes` as there is room for.
    fn store(&self, state: &mut State, bytes: &[u8], offset: usize) -> io::Result<usize> {
        let count = state.settings.capacity_bytes.map_or(bytes.len(), |capacity_bytes| {
            state.volume.room(self.0.file, offset, bytes.len(), capacity_bytes)
        });
        if count == 0 && !bytes.is_empty() {
            return Err(ErrorKind::StorageFull.into());
        }
        state.volume.file(self.0.file).write(&bytes[..count], offset);
        Ok(count)
    }
}

impl StorageFile for SimFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let range = offset..offset.saturating_add(buffer.len() as u64);
        self.step_with_fault(CallKind::Read, Some(range), |state, fault| {
            raise(fault)?;
            let count = state.transfer_len(self.0.file, buffer.len())?;
            let cache = state.volume.file(self.0.file).cache();
            Ok(position(offset).map_or(0, |offset| cache.read(&mut buffer[..count], offset)))
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let end = offset.saturating_add(bytes.len() as u64);
        self.step_with_fault(CallKind::Write, Some(offset..end), |state, fault| {
            self.require_writable(state)?;
            let offset = position(end)? - bytes.len();
            if fault == Some(Fault::Partial) && !bytes.is_empty() {
                let count = state.rng.usize(1..=bytes.len());
                self.store(state, &bytes[..count], offset)?;
            }
            raise(fault)?;
            let count = state.transfer_len(self.0.file, bytes.len())?;
            self.store(state, &bytes[..count], offset)
        })
    }

    fn read_uncached_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.check_uncached(buffer, offset).and_then(|()| self.read_at(buffer, offset))
    }

    fn write_uncached_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.check_uncached(bytes, offset).and_then(|()| self.write_at(bytes, offset))
    }

    fn size(&self) -> io::Result<u64> {
        self.step(CallKind::Size, |state| Ok(state.volume.file(self.0.file).cache().len() as u64))
    }

    fn set_size(&self, size_bytes: u64) -> io::Result<()> {
        self.step(CallKind::SetSize, |state| {
            self.require_writable(state)?;
            state.volume.file(self.0.file).set_len(position(size_bytes)?);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.step_with_fault(CallKind::Sync, None, |state, fault| {
            let file = state.volume.file(self.0.file);
            match fault {
                None => file.sync(),
                Some(Fault::Io | Fault::NoSpace) => file.fail_sync(None),
                Some(Fault::Partial) => file.fail_sync(Some(Weather::new(state.rng.u64(..)))),
                Some(Fault::Interrupted | Fault::DroppedSync) => {}
            }
            raise(fault)
        })
    }

    fn available_bytes(&self) -> Option<u64> {
        let state = self.0.disk.state();
        Some(state.settings.capacity_bytes?.saturating_sub(state.volume.used_bytes()))
    }

    fn map(&self, capacity_bytes: u64) -> io::Result<Option<Mapping>> {
        self.step(CallKind::Map, |state| {
            if state.settings.refuses_maps {
                return Ok(None);
            }
            let (mirror, mapping) = Mirror::new(capacity_bytes, self.0.clone())?;
            state.volume.file(self.0.file).add_mirror(mirror);
            Ok(Some(mapping))
        })
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        self.step(CallKind::IsAt, |state| {
            Ok(state.volume.find(&normalize(path)).is_ok_and(|named| named == self.0.file))
        })
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.step(CallKind::TryLock, |state| {
            let is_free = !state.volume.rivals(self.0.id).any(|rival| rival.has_lock);
            state.volume.claims(self.0.id).has_lock = is_free;
            Ok(is_free)
        })
    }

    fn unlock(&self) -> io::Result<()> {
        self.step(CallKind::Unlock, |state| {
            state.volume.claims(self.0.id).has_lock = false;
            Ok(())
        })
    }

    fn pin(&self, sequence: u64) -> io::Result<()> {
        self.step(CallKind::Pin, |state| {
            state.volume.claims(self.0.id).pins.insert(sequence);
            Ok(())
        })
    }

    fn unpin(&self, sequence: u64) -> io::Result<()> {
        self.step(CallKind::Unpin, |state| {
            state.volume.claims(self.0.id).pins.remove(&sequence);
            Ok(())
        })
    }

    fn is_pinned(&self, sequences: Range<u64>) -> io::Result<bool> {
        self.step(CallKind::IsPinned, |state| {
            let mut pins = state.volume.rivals(self.0.id).flat_map(|rival| &rival.pins);
            Ok(pins.any(|pin| sequences.contains(pin)))
        })
    }
}
