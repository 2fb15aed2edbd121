//! Embeddable, crash-safe on-disk hash indexes.

mod backup;
mod batch;
mod composite_key;
mod handle;
mod index;
mod inspect;
mod iter;
pub mod kind;
mod loader;
mod options;
mod retain;
mod snapshot;
mod stats;
mod table;
mod transaction;
mod value;

mod engine;

mod bulk;

mod catalogue;

mod hash;

mod tree;

mod buffer;
mod pager;
mod wal;

pub mod storage;

mod damage;
mod error;
pub mod limits;
mod order;
mod record;
mod sync;
mod table_id;

pub use batch::{Batch, BatchTable};
pub use bulk::{Duplicates, Progress};
pub use composite_key::CompositeKey;
pub use damage::{Affected, Damage, Place};
pub use engine::{Checkpoints, Durability, ReadMode, Recovery};
pub use engine::{PageInfo, PageRole, Salvage};
pub use error::{Error, Result};
pub use index::HashIndex;
pub use inspect::{BucketInfo, Distribution};
pub use iter::{Iter, Values};
pub use loader::{BulkLoader, BulkOptions, Producer};
pub use options::Options;
pub use retain::RetainCursor;
pub use snapshot::Snapshot;
pub use stats::Stats;
pub use storage::IfExists;
pub use table::{Table, TableInfo};
pub use table_id::TableKind;
pub use transaction::{Transaction, TransactionTable};
pub use value::Value;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/operations.md")]
struct OperationsManual;
