//! Routing lookups to the shards of one version, which are opened as they are needed.

use std::collections::VecDeque;
use std::fmt;
use std::io::ErrorKind;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::{Manifest, refusal, shard_of};
use crate::{Error, HashIndex, Options, Result, Value};

/// Leaves half of the usual limit on descriptors to the host.
const MOST_OPEN_SHARDS: usize = 512;

/// Reads the version that a folder had when it was opened. Threads can share it.
///
/// That version stays readable while one more is published. Open the folder again to see a newer one.
pub struct ShardedIndex {
    folder: PathBuf,
    manifest: Manifest,
    options: Options,
    shards: Box<[ArcSwapOption<HashIndex>]>,
    /// The numbers of the open shards, oldest first.
    open_shards: Mutex<VecDeque<usize>>,
    most_open_shards: usize,
}

impl ShardedIndex {
    /// Reads the manifest in `folder`, and no shard yet.
    ///
    /// # Errors
    /// As for [`Manifest::read`], and [`Sharding`](Error::Sharding) if no version is published there.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let folder =
            std::path::absolute(folder).map_err(|cause| Error::io("open", folder, cause))?;
        let manifest = Manifest::published_in(&folder)?.ok_or_else(|| {
            refusal(&folder, format!("is not a sharded index: it has no {}", Manifest::FILE_NAME))
        })?;
        Ok(Self {
            shards: manifest.files.iter().map(|_| ArcSwapOption::empty()).collect(),
            folder,
            manifest,
            options: Options::new(),
            open_shards: Mutex::default(),
            most_open_shards: MOST_OPEN_SHARDS,
        })
    }

    /// Opens each shard with these options from now on. A memory budget is for each, not for all.
    #[must_use]
    pub fn shard_options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Keeps no more than `count` shards open, in place of 512. Each takes a descriptor.
    #[must_use]
    pub fn most_open_shards(self, count: NonZero<usize>) -> Self {
        Self { most_open_shards: count.get(), ..self }
    }

    /// The version that this handle reads.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The number of keys in all shards, which the manifest knows.
    pub fn len(&self) -> u64 {
        self.manifest.files.iter().fold(0, |sum, file| sum.saturating_add(file.len))
    }

    /// Whether no shard has a key.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value of `key`.
    ///
    /// # Errors
    /// As for [`Self::shard`] and [`HashIndex::get`].
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        let shard = shard_of(&key, self.manifest.shard_count());
        match &*self.shards[shard as usize].load() {
            Some(index) => index.get(key),
            None => self.shard(shard)?.get(key),
        }
    }

    /// The value of each key, in the keys' order. Each shard is asked once, for all its keys.
    ///
    /// # Errors
    /// As for [`Self::get`].
    pub fn get_many(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<Option<Value>>> {
        let (keys, shard_count) = (Vec::from_iter(keys), self.manifest.shard_count());
        let mut routes = Vec::from_iter(keys.iter().map(|key| shard_of(key, shard_count)).zip(0..));
        routes.sort_unstable_by_key(|&(shard, _)| shard);
        let mut values = vec![None; keys.len()];
        for of_shard in routes.chunk_by(|a, b| a.0 == b.0) {
            let places = of_shard.iter().map(|&(_, place): &(u32, usize)| place);
            let found =
                self.shard(of_shard[0].0)?.get_many(places.clone().map(|place| &keys[place]))?;
            places.zip(found).for_each(|(place, value)| values[place] = value);
        }
        Ok(values)
    }

    /// A read-only handle on one shard: to scan it, to verify it, or to reach its other tables.
    ///
    /// # Errors
    /// As for [`HashIndex::open_read_only`]. [`Sharding`](Error::Sharding) if there is no such shard,
    /// or its file is gone or is not the one that the manifest lists.
    pub fn shard(&self, shard: u32) -> Result<HashIndex> {
        let number = shard as usize;
        let place = self.shards.get(number);
        let place = place.ok_or_else(|| refusal(&self.folder, format!("has no shard {shard}")))?;
        if let Some(index) = place.load().as_deref() {
            return Ok(index.clone());
        }
        let index = self.open_shard(number)?;
        let mut open_shards = self.open_shards.lock();
        if place.swap(Some(Arc::new(index.clone()))).is_none() {
            open_shards.push_back(number);
        }
        let excess = open_shards.len().saturating_sub(self.most_open_shards);
        open_shards.drain(..excess).for_each(|oldest| self.shards[oldest].store(None));
        Ok(index)
    }

    fn open_shard(&self, number: usize) -> Result<HashIndex> {
        let file = &self.manifest.files[number];
        let path = self.folder.join(&file.name);
        let index = self.options.open_read_only(&path).map_err(|error| match error.io_kind() {
            Some(ErrorKind::NotFound) => refusal(
                &path,
                "is missing; if newer versions were published, open the folder again",
            ),
            _ => error,
        })?;
        match index.len()? {
            len if len == file.len => Ok(index),
            len => {
                Err(refusal(&path, format!("has {len} keys, but its manifest says {}", file.len)))
            }
        }
    }
}

impl fmt::Debug for ShardedIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardedIndex")
            .field("folder", &self.folder)
            .field("version", &self.manifest.version)
            .field("shard_count", &self.manifest.shard_count())
            .finish_non_exhaustive()
    }
}
