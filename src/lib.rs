//! Embeddable, crash-safe on-disk hash indexes.
//!
//! A [`HashIndex`] is a file of tables that map byte strings to byte strings. It is for keys that
//! are looked up whole: ids, digests, the indexes of a storage engine. A lookup reads one data
//! page, readers never wait, and a commit survives a power cut unless you ask for less.
//!
//! # Store and look up
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("users.idx");
//! let index = hashindex::HashIndex::open_or_create(path)?;
//! index.insert("ada", "1815")?;
//! assert_eq!(index.get("ada")?.unwrap(), "1815");
//! assert!(index.get("bob")?.is_none());
//! index.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Keep a secondary index in step
//!
//! A [`Batch`] commits as a whole, across tables of any [`kind`]. A [`Transaction`] can read too,
//! and a [`Snapshot`] holds one moment still.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let index = hashindex::HashIndex::open_or_create(folder.path().join("users.idx"))?;
//! use hashindex::{Batch, kind::Multi};
//!
//! let by_city = index.open_or_create_table::<Multi>("by city")?;
//! let mut batch = Batch::new();
//! for name in ["ada", "alan"] {
//!     batch.insert(name, "London");
//!     batch.table(&by_city).insert("London", name);
//! }
//! index.commit(&batch)?;
//!
//! let names = by_city.get_all("London").collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(names, ["ada", "alan"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Store typed rows
//!
//! A kind takes the [types](codec) of its keys and values. The table remembers them, and refuses others.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let index = hashindex::HashIndex::open_or_create(folder.path().join("users.idx"))?;
//! use hashindex::kind::Map;
//!
//! let visits = index.open_or_create_table::<Map<String, u64>>("visits")?;
//! visits.insert("ada", 1)?;
//! visits.update("ada", |count| Some(count.unwrap_or(0) + 1))?;
//! assert_eq!(visits.get("ada")?, Some(2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Index rows that you already have
//!
//! A [`BulkLoader`] takes entries in any order, and more of them than fit in memory.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("rows.idx");
//! let mut loader = hashindex::HashIndex::bulk_loader(path)?;
//! for row in 0..10_000_u64 {
//!     loader.add(format!("user {row}"), row.to_be_bytes())?;
//! }
//! let index = loader.finish()?;
//! assert_eq!(index.get("user 7")?.unwrap(), 7_u64.to_be_bytes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Memory
//!
//! An index keeps its heap within [a budget](Options::memory_bytes), 256 MiB by default, and takes
//! only what it needs of that. Most goes to finding recent changes in the log, so an index that is
//! only read takes very little. Pages are read through a map and cached by the operating system.
//! Batches, returned values and what old snapshots hold are outside the budget.
//!
//! # Quirks
//!
//! - Entries come in hash order, which differs from file to file. For ranges, use a [`kind::Ordered`] table.
//! - Each `insert` waits for the disk. For many, use a batch or another [`Durability`].
//! - `insert` and `remove` do not say what was there, as `update` and `take` do. `len` returns a `Result`, because it has to
//!   look up the keys that changed lately.
//! - There is one writing handle at a time. Read-only handles work beside it on Linux, macOS and
//!   Windows. On NFS or SMB from Unix, they and the writer take turns.
//! - While it is written, and after a crash, an index has log files beside it. Move them with it.
//! - Dropping the last handle merges the log, which takes time. [`HashIndex::close`] does the same
//!   and returns any error.
//! - In a large index, the cost of a change grows with the square root of the index's size over the
//!   budget. An update or a removal also reads its key's page, in the background.
//! - A snapshot or an iterator that is kept keeps its pages, up to a second copy of the index.
//! - If the disk fails a mapped read, the process gets `SIGBUS`. [`ReadMode::Positioned`] gives an
//!   error instead.
//! - After a failed write the handle only reads, until the index is reopened.
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `postcard` | `codec::Postcard`: keys and values of any type that serde describes |
//! | `sim` | `storage::sim`: a simulated disk that loses power and fails on demand |
//! | `cli` | the command `hashindex` |
//!
//! The folder `docs/` of the source holds the manual. Start with `guide.md`.

mod api;
mod buffer;
mod config;
mod engine;
mod journal;
mod model;
mod pager;
mod pool;
mod read;
pub mod sharded;
mod sort;
pub mod storage;
mod store;
mod sync;
mod table;
mod tools;
mod tree;
mod wal;

pub use api::any_table::{AnyTable, AnyValues};
pub use api::batch::{Batch, BatchTable};
pub use api::composite_key::CompositeKey;
pub use api::index::HashIndex;
pub use api::iter::{Iter, Values};
pub use api::loader::{BulkLoader, BulkOptions, Draft, Producer};
pub use api::metrics::Metrics;
pub use api::options::Options;
pub use api::pool::MemoryPool;
pub use api::retain::RetainCursor;
pub use api::snapshot::Snapshot;
pub use api::stats::Stats;
pub use api::table::{Table, TableInfo};
pub use api::ticket::Ticket;
pub use api::transaction::{Savepoint, Transaction, TransactionTable};
pub use api::value::Value;
pub use api::{codec, kind};
pub use config::{Checkpoints, Durability, ReadMode};
pub use journal::Recovery;
pub use model::damage::{Affected, Damage, Place};
pub use model::error::{Error, Result};
pub use model::limits;
pub use model::table_id::{TableKind, TableTypes};
pub use sort::{Duplicates, Progress};
pub use storage::IfExists;
pub use tools::{BucketInfo, Distribution, PageInfo, PageRole, Salvage};

#[cfg(doctest)]
#[doc = include_str!("../docs/guide.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/types.md")]
struct TypesManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/operations.md")]
struct OperationsManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/sharding.md")]
struct ShardingManual;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
