//! The native half of the Python package. `src/hashindex/_native.pyi` lists what it exports.
//!
//! Every key and value that reaches Python is a copy, so no Python object can outlive a map.

mod batch;
mod bytes;
mod columns;
mod error;
mod interrupt;
mod iter;
mod loader;
mod lookup;
mod opening;
mod scope;
mod sharded;
mod source;
mod transaction;
mod views;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        batch::Batch,
        columns::swap_bytes,
        iter::Entries,
        loader::Loader,
        lookup::Lookup,
        opening::Handle,
        scope::Scope,
        sharded::{Build, Manifest, ShardLoader, Sharded, shard_of, shards_of},
        transaction::Savepoint,
        views::{MapView, MultimapView},
    };
}
