//! Reading one version: lookups, scans and counts. Nothing here takes a lock of the engine.

mod base;
mod count;
mod cursor;
mod freed;
mod gaps;
mod host_position;
mod layers;
mod lookup;
mod lookup_many;
mod merged;
mod quick;
mod scan;
#[cfg(all(test, feature = "sim"))]
mod tests;
mod version;

pub(crate) use base::{Base, Pin};
pub(crate) use cursor::{Current, Cursor, OnDamage, Purpose};
pub(crate) use layers::Layers;
pub(crate) use version::{Version, View};

pub(crate) use crate::model::mark::Start;
