//! One file: what the cache shows, what the disk holds, and the changes between them.
//!
//! The cache equals the disk plus the unsynced changes, except after a failed sync.

use std::path::Path;
use std::sync::Arc;

use super::contents::{BLOCK_BYTES, Contents, pieces};
use super::weather::Weather;
use crate::storage::mapping::simulated::Mirror;

#[derive(Clone)]
enum Change {
    /// Never empty. If it lengthens the file, a `Length` follows.
    Write {
        offset: usize,
        bytes: Arc<[u8]>,
    },
    Length(usize),
}

pub(super) struct File {
    /// The latest name, for traces.
    pub(super) path: Arc<Path>,
    pub(super) transfer_count: u64,
    cache: Contents,
    disk: Contents,
    unsynced: Vec<Change>,
    mirrors: Vec<Mirror>,
}

impl File {
    pub(super) fn new(path: Arc<Path>, contents: Contents) -> Self {
        let disk = contents.clone();
        Self {
            path,
            transfer_count: 0,
            cache: contents,
            disk,
            unsynced: Vec::new(),
            mirrors: Vec::new(),
        }
    }

    /// A copy that nobody maps.
    pub(super) fn fork(&self) -> Self {
        Self {
            path: self.path.clone(),
            transfer_count: 0,
            cache: self.cache.clone(),
            disk: self.disk.clone(),
            unsynced: self.unsynced.clone(),
            mirrors: Vec::new(),
        }
    }

    pub(super) fn cache(&self) -> &Contents {
        &self.cache
    }

    pub(super) fn write(&mut self, bytes: &[u8], offset: usize) {
        if bytes.is_empty() {
            return;
        }
        self.unsynced.push(Change::Write { offset, bytes: bytes.into() });
        if offset + bytes.len() > self.cache.len() {
            self.unsynced.push(Change::Length(offset + bytes.len()));
        }
        self.cache.write(bytes, offset);
        self.mirrors.iter().for_each(|mirror| mirror.write(bytes, offset));
    }

    pub(super) fn set_len(&mut self, len: usize) {
        self.unsynced.push(Change::Length(len));
        let old = self.cache.clone();
        self.cache.set_len(len);
        self.mirrors.iter().for_each(|mirror| show(mirror, &old, &self.cache, len));
    }

    pub(super) fn sync(&mut self) {
        land(&self.unsynced, &mut self.disk, &mut Weather::calm());
        self.unsynced.clear();
    }

    /// Forgets that the writes are dirty, after `weather`, if any, has let some through.
    pub(super) fn fail_sync(&mut self, weather: Option<Weather>) {
        if let Some(mut weather) = weather {
            land(&self.unsynced, &mut self.disk, &mut weather);
        }
        self.unsynced.retain(|change| matches!(change, Change::Length(_)));
    }

    /// What the disk holds if the power fails now.
    pub(super) fn survivor(&self, weather: &mut Weather) -> Contents {
        let mut contents = self.disk.clone();
        land(&self.unsynced, &mut contents, weather);
        contents
    }

    pub(super) fn evict_clean_cache(&mut self) {
        self.replace_cache(self.survivor(&mut Weather::calm()));
    }

    pub(super) fn replace_durably(&mut self, contents: Contents) {
        self.unsynced.clear();
        self.disk = contents.clone();
        self.replace_cache(contents);
    }

    fn replace_cache(&mut self, contents: Contents) {
        self.mirrors.iter().for_each(|mirror| show(mirror, &self.cache, &contents, 0));
        self.cache = contents;
    }

    pub(super) fn add_mirror(&mut self, mirror: Mirror) {
        show(&mirror, &Contents::default(), &self.cache, 0);
        self.mirrors.retain(Mirror::is_mapped);
        self.mirrors.push(mirror);
    }
}

/// Turns a mirror of `old` into one of `new`, given that they agree below `start`.
fn show(mirror: &Mirror, old: &Contents, new: &Contents, start: usize) {
    for piece in pieces(start..old.len().max(new.len()), BLOCK_BYTES) {
        let (shown, wanted) = (old.piece(&piece), new.piece(&piece));
        if !std::ptr::eq(shown, wanted) && shown != wanted {
            mirror.write(wanted, piece.start);
        }
    }
}

/// Applies to `disk` what `weather` spares of `changes`.
fn land(changes: &[Change], disk: &mut Contents, weather: &mut Weather) {
    let length_count = changes.iter().filter(|change| matches!(change, Change::Length(_))).count();
    let write_odds = weather.odds(changes.len() - length_count);
    let length_odds = weather.odds(length_count);
    let (mut writes_seen, mut len) = (0, disk.len());
    for (index, change) in changes.iter().enumerate() {
        match change {
            Change::Write { offset, bytes } => {
                if write_odds.land(writes_seen, &mut weather.rng) {
                    let write = *offset..offset + bytes.len();
                    for part in weather.tear(write, || disk.difference(bytes, *offset)) {
                        disk.write(&bytes[part.start - offset..part.end - offset], part.start);
                    }
                }
                writes_seen += 1;
            }
            Change::Length(new_len) => {
                if length_odds.land(index - writes_seen, &mut weather.rng) {
                    len = *new_len;
                    disk.set_len(len);
                }
            }
        }
    }
    // Sectors that landed past the surviving length are out of reach.
    disk.set_len(len);
}
