//! The public types. Their calls forward to the engine, or to a version that it has published.

pub(crate) mod any_table;
pub(crate) mod backup;
pub(crate) mod batch;
mod calls;
mod chunk;
pub mod codec;
pub(crate) mod composite_key;
pub(crate) mod handle;
pub(crate) mod index;
pub(crate) mod inspect;
pub(crate) mod iter;
pub mod kind;
mod layout;
pub(crate) mod loader;
pub(crate) mod metrics;
pub(crate) mod options;
pub(crate) mod pool;
pub(crate) mod retain;
pub(crate) mod snapshot;
pub(crate) mod stats;
pub(crate) mod table;
pub(crate) mod ticket;
pub(crate) mod transaction;
pub(crate) mod value;
