//! The files of one disk, their names, and who holds them open.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::contents::{BLOCK_BYTES, Contents, pieces};
use super::file::File;
use super::names::{FileId, Names};
use super::weather::Weather;
use crate::storage::IfExists;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HandleId(u64);

/// What one open handle holds.
pub(super) struct Claims {
    file: FileId,
    pub(super) has_lock: bool,
    pub(super) pins: BTreeSet<u64>,
}

#[derive(Default)]
pub(super) struct Volume {
    /// Every file that is open, has a name, or could have one after a crash.
    files: BTreeMap<FileId, File>,
    names: Names,
    handles: BTreeMap<HandleId, Claims>,
    last_id: u64,
}

impl Volume {
    pub(super) fn after_power_cut(&self, mut weather: Weather) -> Self {
        let listing = self.names.survivor(&mut weather);
        let files = listing
            .iter()
            .map(|(path, id)| (*id, File::new(path.clone(), self.files[id].survivor(&mut weather))))
            .collect();
        Self { files, names: Names::durable(listing), last_id: self.last_id, ..Self::default() }
    }

    pub(super) fn after_kill(&self) -> Self {
        let survivors = self.files.iter().filter(|(id, _)| self.names.may_survive(**id));
        let files = survivors.map(|(id, file)| (*id, file.fork())).collect();
        Self { files, names: self.names.clone(), last_id: self.last_id, ..Self::default() }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.names.listing().keys().map(|path| &**path)
    }

    pub(super) fn find(&self, path: &Path) -> io::Result<FileId> {
        self.names.listing().get(path).copied().ok_or_else(|| ErrorKind::NotFound.into())
    }

    pub(super) fn file(&mut self, id: FileId) -> &mut File {
        self.files.get_mut(&id).expect("a file stays while it is named or open")
    }

    pub(super) fn create_unnamed(&mut self, label: Arc<Path>) -> FileId {
        self.last_id += 1;
        let id = FileId(self.last_id);
        self.files.insert(id, File::new(label, Contents::default()));
        id
    }

    pub(super) fn find_or_create(&mut self, path: &Arc<Path>) -> FileId {
        self.find(path).unwrap_or_else(|_| {
            let id = self.create_unnamed(path.clone());
            self.names.name(id, path.clone());
            id
        })
    }

    pub(super) fn rename(
        &mut self,
        from: &Path,
        to: &Arc<Path>,
        if_exists: IfExists,
    ) -> io::Result<()> {
        let id = self.find(from)?;
        if from.parent() != to.parent() {
            return Err(io::Error::new(
                ErrorKind::InvalidInput,
                "a rename must keep its directory",
            ));
        }
        if if_exists == IfExists::Fail && self.find(to).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.names.name(id, to.clone());
        self.file(id).path = to.clone();
        Ok(())
    }

    pub(super) fn remove(&mut self, path: &Arc<Path>) -> io::Result<()> {
        self.names.remove(self.find(path)?, path.clone());
        Ok(())
    }

    pub(super) fn sync_directory(&mut self, directory: &Path) {
        self.names.sync(directory);
        self.drop_unreachable_files();
    }

    pub(super) fn evict_clean_cache(&mut self) {
        self.files.values_mut().for_each(File::evict_clean_cache);
    }

    pub(super) fn used_bytes(&self) -> u64 {
        let is_open = |id| self.handles.values().any(|claims| claims.file == id);
        let live = self.files.iter().filter(|(id, _)| self.names.is_named(**id) || is_open(**id));
        live.map(|(_, file)| (file.cache().block_count() * BLOCK_BYTES) as u64).sum()
    }

    /// How many of `len` bytes can be written at `offset` before the disk is full.
    pub(super) fn room(&self, id: FileId, offset: usize, len: usize, capacity_bytes: u64) -> usize {
        let free_blocks = capacity_bytes.saturating_sub(self.used_bytes()) / BLOCK_BYTES as u64;
        pieces(offset..offset + len, BLOCK_BYTES)
            .filter(|piece| self.files[&id].cache().is_hole_at(piece.start))
            .nth(usize::try_from(free_blocks).unwrap_or(usize::MAX))
            .map_or(len, |refused| refused.start - offset)
    }

    pub(super) fn open(&mut self, file: FileId) -> HandleId {
        self.last_id += 1;
        let id = HandleId(self.last_id);
        self.handles.insert(id, Claims { file, has_lock: false, pins: BTreeSet::new() });
        id
    }

    pub(super) fn close(&mut self, handle: HandleId) {
        self.handles.remove(&handle);
        self.drop_unreachable_files();
    }

    pub(super) fn claims(&mut self, handle: HandleId) -> &mut Claims {
        self.handles.get_mut(&handle).expect("claims stay until their handle closes")
    }

    /// The claims of the other handles on the same file.
    pub(super) fn rivals(&self, handle: HandleId) -> impl Iterator<Item = &Claims> {
        let file = self.handles[&handle].file;
        let others = self.handles.iter().filter(move |(id, _)| **id != handle);
        others.map(|(_, claims)| claims).filter(move |claims| claims.file == file)
    }

    fn drop_unreachable_files(&mut self) {
        self.files.retain(|id, _| {
            self.names.may_survive(*id) || self.handles.values().any(|claims| claims.file == *id)
        });
    }
}
