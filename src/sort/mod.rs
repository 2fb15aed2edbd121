//! The bulk loader's external sort.
//!
//! Each [`Producer`] deals its records into 512 partitions by the top bits of their ranks, and
//! spills when its memory is full. [`Sorter::run`] then sorts the partitions on all cores, each
//! within a core's cache where the sizes allow, and makes a [`Stream`] of them. One that
//! is too large for that, by sheer size or by skew, is sorted in runs that are then merged.
//! A small load is never dealt, and is sorted in one piece by the thread that finishes it.
//!
//! The stream depends on the records alone, and never on the budget or the threads.

mod long_values;
mod partition;
mod piece;
mod pool;
mod producer;
mod radix;
mod runs;
mod sample;
mod sorter;
mod spill;
mod stream;
mod ties;
mod worker;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) use long_values::PlaceValue;
pub(crate) use partition::Size;
pub(crate) use producer::Producer;
pub(crate) use sorter::Sorter;
pub(crate) use stream::{Cursor, Stream};

use crate::model::error::{Error, Result};
use crate::model::order::{Hasher, Order};
use crate::model::table_id::TableId;
use crate::storage::IndexFiles;

/// More partitions are sorted in less memory, but are dealt more slowly and spill in shorter parts.
const PARTITION_BITS: u32 = 9;
const PARTITION_COUNT: usize = 1 << PARTITION_BITS;

/// What a bulk load does with a key that comes twice, or that the table already has.
///
/// Entries are ordered by producer, then as they were added; the table's own come first.
/// A multimap keeps every value of a key, and a repeated pair once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Duplicates {
    /// Fail with [`Error::DuplicateKey`].
    #[default]
    Fail,
    /// Keep the first value.
    KeepFirst,
    /// Keep the last value.
    KeepLast,
}

/// How far a bulk load has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The entries taken in so far.
    pub added: u64,
    /// Those of them that have been sorted and written.
    pub written: u64,
}

pub(crate) type OnProgress = Arc<dyn Fn(Progress) -> ControlFlow<()> + Send + Sync>;

/// What all threads of one sort share.
pub(crate) struct Job {
    pub(crate) files: IndexFiles,
    pub(crate) hasher: Hasher,
    /// Only its kind matters.
    pub(crate) table: TableId,
    pub(crate) duplicates: Duplicates,
    /// The most that one spill leaves in the system's cache, whatever the memory.
    pub(crate) max_cached_bytes: u64,
    /// Present if long values go straight to the index file.
    pub(crate) place_value: Option<PlaceValue>,
    pub(crate) on_progress: Option<OnProgress>,
    pub(crate) added: AtomicU64,
}

impl Job {
    #[inline(always)]
    fn order(&self) -> Order<'_> {
        self.table.order(&self.hasher)
    }

    /// Whether, of two records with one subject, the later stays.
    fn keeps_later(&self, key: &[u8]) -> Result<bool> {
        match self.duplicates {
            Duplicates::Fail if !self.table.holds_sets() => {
                Err(Error::DuplicateKey { key: key.into() })
            }
            duplicates => Ok(duplicates == Duplicates::KeepLast),
        }
    }

    fn report(&self, newly_added: u64, written: u64) -> Result<()> {
        let added = self.added.fetch_add(newly_added, Relaxed) + newly_added;
        match self.on_progress.as_ref().map(|callback| callback(Progress { added, written })) {
            Some(ControlFlow::Break(())) => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}
