//! The list of one version's files. It is an index itself, and so has checksums and is replaced whole.

use std::path::Path;

use super::{MAX_SHARDS, refusal};
use crate::storage::name_of_draft;
use crate::{BulkOptions, HashIndex, IfExists, Result};

/// The key of the version and the shard count. A shard's key is its number, in four bytes.
const HEAD_KEY: &str = "sharded index";
const METADATA_KEY: &str = "metadata";
const SHARD_SUFFIX: &str = ".idx";

/// A finished shard, as its builder reports it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardFile {
    /// Which shard it is.
    pub shard: u32,
    /// The file's name within the folder, from [`ShardedBuild::file_name`](super::ShardedBuild::file_name).
    pub name: String,
    /// The file's size.
    pub size_bytes: u64,
    /// The number of keys in its default table.
    pub len: u64,
}

/// What a shard's file name says. The attempt tells the files of repeated tasks apart.
pub(super) struct FileName {
    pub(super) version: u64,
    pub(super) shard: u32,
    pub(super) shard_count: u32,
    pub(super) attempt: u64,
}

impl FileName {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let (version, rest) = name.strip_prefix('v')?.split_once("-shard")?;
        let (shard, rest) = rest.split_once("of")?;
        let (shard_count, attempt) = rest.strip_suffix(SHARD_SUFFIX)?.split_once('-')?;
        let parsed = Self {
            version: version.parse().ok()?,
            shard: shard.parse().ok()?,
            shard_count: shard_count.parse().ok()?,
            attempt: u64::from_str_radix(attempt, 16).ok()?,
        };
        (parsed.text() == name).then_some(parsed)
    }

    pub(super) fn text(&self) -> String {
        let Self { version, shard, shard_count, attempt } = self;
        format!("v{version}-shard{shard:05}of{shard_count:05}-{attempt:016x}{SHARD_SUFFIX}")
    }
}

/// One version of a sharded index: a file for each shard, and whatever its builder has to say of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub(super) version: u64,
    pub(super) files: Vec<ShardFile>,
    pub(super) metadata: Vec<u8>,
}

impl Manifest {
    /// The manifest's name within the folder.
    pub const FILE_NAME: &str = "manifest.idx";

    /// Counts the folder's builds, from 1.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The number of shards.
    pub fn shard_count(&self) -> u32 {
        self.files.len() as u32
    }

    /// The shards' files, by their numbers.
    pub fn files(&self) -> &[ShardFile] {
        &self.files
    }

    /// What was given to [`ShardedBuild::manifest`](super::ShardedBuild::manifest): a schema, say.
    pub fn metadata(&self) -> &[u8] {
        &self.metadata
    }

    /// Whether a file of the folder can be removed, once this version has followed `previous`.
    ///
    /// The files of both are kept, as readers open shards late, and so are those of later builds.
    /// What is not named like a shard, or like the draft that a killed task leaves, is never obsolete.
    pub fn is_obsolete(&self, name: &str, previous: Option<&Self>) -> bool {
        let shard_name = name_of_draft(name).unwrap_or(name);
        FileName::parse(shard_name).is_some_and(|FileName { version, shard, .. }| {
            let lists = |manifest: &Self| {
                manifest.files.get(shard as usize).is_some_and(|file| file.name == name)
            };
            version <= self.version && !lists(self) && !previous.is_some_and(lists)
        })
    }

    /// Reads the manifest file at `path`.
    ///
    /// # Errors
    /// As for [`HashIndex::open_read_only`], and [`Sharding`](crate::Error::Sharding) if the file is
    /// another index.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (path, index) = (path.as_ref(), HashIndex::open_read_only(&path)?);
        let malformed = || refusal(path, "is not the manifest of a sharded index");
        let get = |key: &[u8]| index.get(key)?.ok_or_else(malformed);
        let (version, shard_count) =
            decode_head(&get(HEAD_KEY.as_bytes())?).ok_or_else(malformed)?;
        let files = (0..shard_count).map(|shard| {
            decode_file(version, shard_count, shard, &get(&shard.to_be_bytes())?)
                .ok_or_else(malformed)
        });
        let files = files.collect::<Result<_>>()?;
        Ok(Self { version, files, metadata: get(METADATA_KEY.as_bytes())?.into() })
    }

    /// Writes a new manifest file at `path`, for a folder that lies elsewhere, as in an object store.
    /// For a local folder, use [`Self::publish`].
    ///
    /// # Errors
    /// As for [`BulkOptions::create`].
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write_as(path.as_ref(), IfExists::Fail)
    }

    pub(super) fn write_as(&self, path: &Path, if_exists: IfExists) -> Result<()> {
        let mut loader = BulkOptions::new().if_exists(if_exists).create(path)?;
        loader.add(
            HEAD_KEY,
            [&self.version.to_le_bytes()[..], &self.shard_count().to_le_bytes()].concat(),
        )?;
        loader.add(METADATA_KEY, &self.metadata)?;
        for ShardFile { shard, name, size_bytes, len } in &self.files {
            let value = [&size_bytes.to_le_bytes(), &len.to_le_bytes(), name.as_bytes()].concat();
            loader.add(shard.to_be_bytes(), value)?;
        }
        loader.finish()?.close()
    }
}

fn decode_head(bytes: &[u8]) -> Option<(u64, u32)> {
    let (version, shard_count) = bytes.split_first_chunk()?;
    let shard_count = u32::from_le_bytes(shard_count.try_into().ok()?);
    (1..=MAX_SHARDS).contains(&shard_count).then_some((u64::from_le_bytes(*version), shard_count))
}

/// Takes only a name that a build could have given, so a manifest never leads out of its folder.
fn decode_file(version: u64, shard_count: u32, shard: u32, bytes: &[u8]) -> Option<ShardFile> {
    let (size_bytes, rest) = bytes.split_first_chunk()?;
    let (len, name) = rest.split_first_chunk()?;
    let (size_bytes, len) = (u64::from_le_bytes(*size_bytes), u64::from_le_bytes(*len));
    let file = ShardFile { shard, name: str::from_utf8(name).ok()?.into(), size_bytes, len };
    file.is_named_for(version, shard_count).then_some(file)
}

impl ShardFile {
    pub(super) fn is_named_for(&self, version: u64, shard_count: u32) -> bool {
        FileName::parse(&self.name).is_some_and(|name| {
            (name.version, name.shard, name.shard_count) == (version, self.shard, shard_count)
        })
    }
}
