//! The names of files: as calls see them, as the disk holds them, and the changes between.
//!
//! A file has at most one name.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::weather::Weather;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileId(pub(super) u64);

pub(super) type Listing = BTreeMap<Arc<Path>, FileId>;

/// Makes `path` absolute, without `.` or `..`.
pub(super) fn normalize(path: &Path) -> Arc<Path> {
    let mut normal = PathBuf::from("/");
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            Component::CurDir => {}
            _ => normal.push(component),
        }
    }
    normal.into()
}

#[derive(Clone)]
struct Change {
    file: FileId,
    path: Arc<Path>,
    effect: Effect,
}

#[derive(Clone, Copy)]
enum Effect {
    /// A creation or a rename.
    Name {
        replaced: Option<FileId>,
    },
    Remove,
}

impl Change {
    fn apply(&self, listing: &mut Listing) {
        // A name is not reused before the change that freed it lands. Otherwise a file that
        // was renamed away could end up under neither name.
        if let Effect::Name { replaced } = self.effect
            && listing.get(&self.path).is_some_and(|&holder| Some(holder) != replaced)
        {
            return;
        }
        listing.retain(|_, file| *file != self.file);
        if let Effect::Name { .. } = self.effect {
            listing.insert(self.path.clone(), self.file);
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Names {
    cache: Listing,
    disk: Listing,
    unsynced: Vec<Change>,
}

impl Names {
    pub(super) fn durable(listing: Listing) -> Self {
        Self { cache: listing.clone(), disk: listing, unsynced: Vec::new() }
    }

    pub(super) fn listing(&self) -> &Listing {
        &self.cache
    }

    pub(super) fn is_named(&self, file: FileId) -> bool {
        self.cache.values().any(|&named| named == file)
    }

    /// Whether some crash would leave `file` with a name.
    pub(super) fn may_survive(&self, file: FileId) -> bool {
        self.disk.values().any(|&named| named == file)
            || self.unsynced.iter().any(|change| change.file == file)
    }

    pub(super) fn name(&mut self, file: FileId, path: Arc<Path>) {
        let replaced = self.cache.get(&path).copied();
        self.change(Change { file, path, effect: Effect::Name { replaced } });
    }

    pub(super) fn remove(&mut self, file: FileId, path: Arc<Path>) {
        self.change(Change { file, path, effect: Effect::Remove });
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.cache);
        self.unsynced.push(change);
    }

    pub(super) fn sync(&mut self, directory: &Path) {
        self.unsynced
            .extract_if(.., |change| change.path.parent() == Some(directory))
            .for_each(|change| change.apply(&mut self.disk));
    }

    /// What the disk holds if the power fails now.
    pub(super) fn survivor(&self, weather: &mut Weather) -> Listing {
        let mut listing = self.disk.clone();
        let odds = weather.odds(self.unsynced.len());
        for (index, change) in self.unsynced.iter().enumerate() {
            if odds.land(index, &mut weather.rng) {
                change.apply(&mut listing);
            }
        }
        listing
    }
}
