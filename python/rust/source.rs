//! A table as the live index, a snapshot or a transaction shows it, and the calls of every kind.

use std::sync::Arc;

use hashindex::kind::Kind;
use hashindex::{AnyTable, Snapshot, Table, TransactionTable};
use pyo3::prelude::*;

use crate::bytes::bytes_of;
use crate::error::OrRaise;
use crate::iter::{Entries, Part};
use crate::opening::Opening;
use crate::scope::unchanging_snapshot;
use crate::transaction::TransactionId;

pub enum Source<K> {
    Live(Table<K>, Arc<Opening>),
    Snapshot(Snapshot<K>),
    Transaction(Table<K>, TransactionId),
}

/// Evaluates `$read` with `$table` as whichever of three types the source has. They have the same
/// calls, but no trait.
macro_rules! read {
    ($source:expr, |$table:ident| $read:expr) => {
        match $source {
            Source::Live($table, _) => $read.or_raise(),
            Source::Snapshot($table) => $read.or_raise(),
            Source::Transaction(table, id) => id.with(|transaction| {
                let $table = transaction.table(table)?;
                $read
            }),
        }
    };
}
pub(crate) use read;

impl<K: Kind> Source<K> {
    /// Runs `work` in the source's transaction, or in one of its own.
    pub fn change<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(TransactionTable<'_, '_, K>) -> hashindex::Result<T> + Send,
    ) -> PyResult<T> {
        match self {
            Self::Live(table, opening) => opening.transact(py, |own| work(own.table(table)?)),
            Self::Snapshot(_) => Err(unchanging_snapshot()),
            Self::Transaction(table, id) => id.with(|open| work(open.table(table)?)),
        }
    }

    pub fn insert(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, key, value) = (key.py(), bytes_of(key)?, bytes_of(value)?);
        match self {
            Self::Live(table, opening) => opening.write(py, || table.insert(key, value)),
            _ => self.change(py, |mut table| table.insert(key, value)),
        }
    }

    pub fn live(&self) -> Option<(AnyTable, Arc<Opening>)> {
        let Self::Live(table, opening) = self else { return None };
        Some((table.clone().into(), opening.clone()))
    }

    pub fn len(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(py.detach(|| read!(self, |table| table.len()))?.try_into()?)
    }

    pub fn entries(&self, part: Part) -> PyResult<Entries> {
        Ok(Entries::new(read!(self, |table| Ok(table.iter()))?, part))
    }
}
