//! One large index as a folder of smaller ones, which many machines can build at once.
//!
//! Each *shard* is an ordinary index file with the keys that [`shard_of`] gives it. A [`Manifest`]
//! lists the files of one *version*. It is published last, so a version appears whole or not at all.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! use hashindex::sharded::{ShardedBuild, ShardedIndex, shard_of};
//!
//! let build = ShardedBuild::next_in(folder, 4)?;
//! let mut files = Vec::new();
//! for shard in 0..4 {
//!     // Each turn of this loop could be a task on another machine.
//!     let mut loader = build.loader(folder, shard, &hashindex::BulkOptions::new())?;
//!     for name in ["ada", "alan", "grace"].into_iter().filter(|name| shard_of(name, 4) == shard) {
//!         loader.add(name, name.to_uppercase())?;
//!     }
//!     files.push(loader.finish()?);
//! }
//! build.manifest(files, "")?.publish(folder)?;
//!
//! assert_eq!(ShardedIndex::open(folder)?.get("ada")?.unwrap(), "ADA");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod build;
mod manifest;
mod publish;
mod reader;

use std::path::Path;

pub use build::{ShardLoader, ShardedBuild};
pub use manifest::{Manifest, ShardFile};
pub use reader::ShardedIndex;

use crate::Error;

/// The most shards that an index can have.
pub const MAX_SHARDS: u32 = 1 << 16;

/// The number of the shard that holds `key`, among `shard_count`.
///
/// It is the key's XXH64 under the seed 42, read as a signed number, modulo the count. That is Spark's
/// `pmod(xxhash64(key), shard_count)`. It will never change, and owes nothing to a file's own hash.
///
/// # Panics
/// If `shard_count` is zero.
#[inline]
pub fn shard_of(key: impl AsRef<[u8]>, shard_count: u32) -> u32 {
    xxhash_rust::xxh64::xxh64(key.as_ref(), 42).cast_signed().rem_euclid(shard_count.into()) as u32
}

#[cold]
fn refusal(path: &Path, problem: impl Into<String>) -> Error {
    Error::Sharding { path: path.into(), problem: problem.into() }
}
