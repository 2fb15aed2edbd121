//! Many threads on one index.
//!
//! With `--cfg hashindex_shuttle` the engine's threads are shuttle's, and only `schedules` runs.

mod bank;
#[path = "../common/mod.rs"]
mod common;
#[cfg(hashindex_shuttle)]
mod schedules;

#[cfg(not(hashindex_shuttle))]
mod callbacks;
#[cfg(not(hashindex_shuttle))]
mod merges;
#[cfg(not(hashindex_shuttle))]
mod metrics;
#[cfg(not(hashindex_shuttle))]
mod panics;
#[cfg(not(hashindex_shuttle))]
mod pool;
#[cfg(not(hashindex_shuttle))]
mod stress;
#[cfg(not(hashindex_shuttle))]
mod submit;
#[cfg(not(hashindex_shuttle))]
mod syncs;

use hashindex::Options;
use hashindex::storage::sim::{Call, SimDisk};

use crate::common::{OnDisk, tiny};

const PATH: &str = "/index";

fn tiny_on(disk: &SimDisk) -> Options {
    tiny().on_disk(disk.clone())
}

fn is_on_log(call: &Call) -> bool {
    call.path.extension().is_some_and(|suffix| suffix != "hashindex-new")
}
