//! Tests of what readers work out once and share: that it saves the work, and that it is right.

mod costs;
mod histories;
mod quick;

use crate::model::limits::Geometry;
use crate::storage::sim::SimDisk;
use crate::{Checkpoints, Durability, HashIndex, Options};

const PATH: &str = "/index";

/// Options for an index on a fresh disk, which runs no thread.
fn options(geometry: Geometry) -> Options {
    let options = HashIndex::options().storage(SimDisk::new(0)).geometry(geometry).hash_secret(1);
    options.durability(Durability::Deferred).checkpoints(Checkpoints::Manual)
}

fn key(number: u64) -> [u8; 8] {
    number.to_be_bytes()
}
