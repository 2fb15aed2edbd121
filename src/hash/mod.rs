//! Linear hashing: which bucket holds a hash, and how buckets split and join.
//!
//! A *bucket* holds the keys whose hashes start with the same bits, in two [`Trees`].
//! At *level* `L` there are between `2^L` and `2^(L+1)` buckets. Those before the *split pointer*
//! have split, and are told apart by `L + 1` bits; the others by `L`. As the high bits choose the
//! bucket, hash order is bucket order at every size.

mod address;
mod directory;
mod overflow;
mod splitter;

pub(crate) use address::{Bucket, BucketCount};
pub(crate) use directory::Directory;
pub(crate) use overflow::Trees;
pub(crate) use splitter::Splitter;
