//! Building the shards of one version, in any number of tasks.

use std::fs;
use std::path::{Path, PathBuf};

use super::manifest::FileName;
use super::{MAX_SHARDS, Manifest, ShardFile, shard_of};
use crate::{BulkLoader, BulkOptions, Error, Result};

/// What all tasks of one build agree on. Its two numbers are all that a task needs to be sent.
///
/// A task may be retried or run twice: each attempt writes a file of its own, and only the one that
/// the manifest lists counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardedBuild {
    version: u64,
    shard_count: u32,
}

impl ShardedBuild {
    /// A build of `version`, which is one more than the folder's present one, or 1.
    ///
    /// # Errors
    /// [`InvalidInput`](Error::InvalidInput) unless there are 1 to [`MAX_SHARDS`] shards.
    pub fn new(version: u64, shard_count: u32) -> Result<Self> {
        if !(1..=MAX_SHARDS).contains(&shard_count) {
            return Err(invalid(format!(
                "an index has 1 to {MAX_SHARDS} shards, not {shard_count}"
            )));
        }
        Ok(Self { version, shard_count })
    }

    /// A build of the next version in `folder`, which is made if it is missing.
    ///
    /// # Errors
    /// As for [`Self::new`] and [`Manifest::read`].
    pub fn next_in(folder: impl AsRef<Path>, shard_count: u32) -> Result<Self> {
        let folder = folder.as_ref();
        let present = Manifest::published_in(folder)?.map_or(0, |present| present.version);
        let build = Self::new(present.saturating_add(1), shard_count)?;
        super::publish::create_folder(folder).map(|()| build)
    }

    /// The version that is being built.
    pub fn version(self) -> u64 {
        self.version
    }

    /// The number of its shards.
    pub fn shard_count(self) -> u32 {
        self.shard_count
    }

    /// A new name for an attempt at `shard`. [`Self::loader`] picks one itself.
    ///
    /// # Errors
    /// [`InvalidInput`](Error::InvalidInput) if there is no such shard.
    pub fn file_name(self, shard: u32) -> Result<String> {
        if shard >= self.shard_count {
            return Err(invalid(format!("there is no shard {shard} among {}", self.shard_count)));
        }
        let attempt = getrandom::u64()
            .map_err(|cause| Error::io("choose a name for", Path::new("a shard"), cause.into()))?;
        Ok(FileName { version: self.version, shard, shard_count: self.shard_count, attempt }.text())
    }

    /// Starts an attempt at `shard`, as a file in `folder`. That may be a scratch folder from which
    /// the file is then copied.
    ///
    /// # Errors
    /// As for [`Self::file_name`] and [`BulkOptions::create`].
    pub fn loader(
        self,
        folder: impl AsRef<Path>,
        shard: u32,
        options: &BulkOptions,
    ) -> Result<ShardLoader> {
        let name = self.file_name(shard)?;
        let path = folder.as_ref().join(&name);
        Ok(ShardLoader { loader: options.create(&path)?, build: self, shard, name, path })
    }

    /// The manifest of what the tasks have reported. Of several files for one shard, the first counts.
    ///
    /// # Errors
    /// [`InvalidInput`](Error::InvalidInput) if a file is of another build, or a shard has none.
    /// Even an empty shard needs one, or a lost task would go unnoticed.
    pub fn manifest(
        self,
        files: impl IntoIterator<Item = ShardFile>,
        metadata: impl Into<Vec<u8>>,
    ) -> Result<Manifest> {
        let mut chosen = vec![None; self.shard_count as usize];
        for file in files {
            let is_ours = file.is_named_for(self.version, self.shard_count);
            match chosen.get_mut(file.shard as usize).filter(|_| is_ours) {
                Some(place) => _ = place.get_or_insert(file),
                None => return Err(invalid(format!("{:?} is no file of this build", file.name))),
            }
        }
        let files = (0..).zip(chosen).map(|(shard, file)| {
            file.ok_or_else(|| invalid(format!("no file was reported for shard {shard}")))
        });
        Ok(Manifest {
            version: self.version,
            files: files.collect::<Result<_>>()?,
            metadata: metadata.into(),
        })
    }
}

/// A [`BulkLoader`] for one shard.
#[derive(Debug)]
#[must_use = "a load that is not finished writes nothing"]
pub struct ShardLoader {
    loader: BulkLoader,
    build: ShardedBuild,
    shard: u32,
    name: String,
    path: PathBuf,
}

impl ShardLoader {
    /// Adds an entry.
    ///
    /// # Errors
    /// As for [`BulkLoader::add`], and [`InvalidInput`](Error::InvalidInput) for another shard's key,
    /// which no reader would find here.
    #[inline]
    pub fn add(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        match shard_of(&key, self.build.shard_count) {
            shard if shard == self.shard => self.loader.add(key, value),
            shard => {
                Err(invalid(format!("a key of shard {shard} was given to shard {}", self.shard)))
            }
        }
    }

    /// Writes the file, durably, and returns what the manifest needs to know of it.
    ///
    /// # Errors
    /// As for [`BulkLoader::finish`].
    pub fn finish(self) -> Result<ShardFile> {
        let Self { loader, shard, name, path, .. } = self;
        let index = loader.finish()?;
        let len = index.len()?;
        index.close()?;
        let size =
            fs::metadata(&path).map_err(|cause| Error::io("find the size of", &path, cause))?;
        Ok(ShardFile { shard, name, size_bytes: size.len(), len })
    }
}

#[cold]
fn invalid(problem: String) -> Error {
    Error::InvalidInput { problem }
}
