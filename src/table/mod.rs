//! The stored tables: linear hashing, and how sorted changes become a table's entries.
//!
//! A *bucket* holds the keys whose hashes start with the same bits, in two [`Trees`].
//! At *level* `L` there are between `2^L` and `2^(L+1)` buckets. Those before the *split pointer*
//! have split, and are told apart by `L + 1` bits; the others by `L`. As the high bits choose the
//! bucket, hash order is bucket order at every size.

mod address;
mod bulk;
mod catalogue;
mod changes;
mod cursor;
mod directory;
mod edits;
mod external;
mod fold;
mod list;
mod merge;
mod overflow;
mod routing;
mod shadow;
mod shortcuts;
mod size;
mod splitter;
mod stored;
pub(crate) mod walk;

pub(crate) use address::{Bucket, BucketCount};
pub(crate) use catalogue::{Catalogue, read_table};
pub(crate) use changes::Changes;
pub(crate) use cursor::{SetCursor, TableCursor};
pub(crate) use directory::Directory;
use edits::{TableEdits, stays_inline};
pub(crate) use external::{LargeSet, Set, makes_sense, read_value, take_member};
pub(crate) use list::{ListChange, ListEdit};
pub(crate) use overflow::Trees;
pub(crate) use shortcuts::{BucketShortcut, InTrees};
pub(crate) use size::TableSize;
use splitter::Splitter;
pub(crate) use stored::{Plan, StoredTable};
