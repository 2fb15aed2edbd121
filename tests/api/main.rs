//! What the public calls promise, one property to a test.

mod any_table;
mod building;
#[path = "../common/mod.rs"]
mod common;
mod filter;
mod growing;
mod limits;
#[cfg(target_os = "linux")]
mod network;
mod opening;
mod overflows;
mod paging;
mod reading;
mod sharded;
mod storage;
mod table_list;
mod tables;
mod transactions;
mod types;

use std::ops::Range;

use hashindex::limits::Geometry;
use hashindex::storage::sim::SimDisk;
use hashindex::{Batch, Checkpoints, HashIndex, Options};

use crate::common::OnDisk;

const PATH: &str = "/test.idx";

/// A fresh disk, and options for an index on it that runs no thread.
fn simulated(geometry: Geometry) -> (SimDisk, Options) {
    let disk = SimDisk::new(1);
    (
        disk.clone(),
        HashIndex::options().on_disk(disk).geometry(geometry).checkpoints(Checkpoints::Manual),
    )
}

fn tiny_index() -> HashIndex {
    simulated(Geometry::TINY).1.open_or_create(PATH).unwrap()
}

fn key(n: u64) -> [u8; 8] {
    n.to_be_bytes()
}

/// Commits each key with itself plus `offset` as its value.
fn fill(index: &HashIndex, keys: Range<u64>, offset: u64) {
    let mut batch = Batch::new();
    keys.for_each(|n| batch.insert(key(n), key(n + offset)));
    index.commit(&batch).unwrap();
}

#[track_caller]
fn assert_holds(index: &HashIndex, keys: Range<u64>, offset: u64) {
    assert_eq!(index.len().unwrap(), keys.end - keys.start);
    for n in keys {
        assert_eq!(index.get(key(n)).unwrap().unwrap(), key(n + offset));
    }
}

/// Asserts that a call fails with an error of this form.
#[macro_export]
macro_rules! assert_fails {
    ($result:expr, $error:pat $(if $guard:expr)?) => {
        match $result {
            Err($error) $(if $guard)? => {}
            Err(other) => panic!("expected {}, got: {other}", stringify!($error)),
            Ok(_) => panic!("expected {}, got success", stringify!($error)),
        }
    };
}
