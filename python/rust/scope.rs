//! Where tables are looked up by name: in the live index, a snapshot or a transaction.

use std::sync::Arc;

use hashindex::kind::Kind;
use hashindex::{Snapshot, Transaction};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::error::{ClosedError, OrRaise, ReadOnlyError};
use crate::opening::{Handle, Opening};
use crate::source::Source;
use crate::transaction::{Savepoint, TransactionId, not_open};

enum Moment {
    Latest,
    /// It is `None` once the snapshot is closed.
    Snapshot(Mutex<Option<Snapshot>>),
    Transaction(TransactionId),
}

#[pyclass(frozen, module = "hashindex._native")]
pub struct Scope {
    opening: Arc<Opening>,
    moment: Moment,
}

pub fn closed_snapshot() -> PyErr {
    ClosedError::new_err("the snapshot is closed")
}

pub fn unchanging_snapshot() -> PyErr {
    ReadOnlyError::new_err("a snapshot cannot be changed")
}

impl Scope {
    /// The table called `name`. The default table's name is empty.
    pub fn source<K: Kind>(&self, py: Python<'_>, name: &str, create: bool) -> PyResult<Source<K>> {
        let Self { opening, moment } = self;
        match moment {
            Moment::Latest => {
                let table = match opening.index.open_table(name) {
                    Err(hashindex::Error::NoSuchTable { .. }) if create => {
                        opening.write(py, || opening.index.open_or_create_table(name))?
                    }
                    opened => opened.or_raise()?,
                };
                Ok(Source::Live(table, opening.clone()))
            }
            Moment::Snapshot(snapshot) => {
                let snapshot = snapshot.lock().clone().ok_or_else(closed_snapshot)?;
                Ok(Source::Snapshot(snapshot.open_table(name).or_raise()?))
            }
            Moment::Transaction(id) => {
                let table = id.with(|transaction| match create {
                    true => transaction.open_or_create_table(name),
                    false => transaction.open_table(name),
                })?;
                Ok(Source::Transaction(table, *id))
            }
        }
    }

    /// Changes the list of tables, as a commit of its own unless this is a transaction.
    fn change_list(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&mut Transaction<'_>) -> hashindex::Result<()> + Send,
    ) -> PyResult<()> {
        match &self.moment {
            Moment::Latest => self.opening.transact(py, change),
            Moment::Snapshot(_) => Err(unchanging_snapshot()),
            Moment::Transaction(id) => id.with(change),
        }
    }
}

impl Drop for Scope {
    /// Ctrl-C can come between the start of a transaction and the block that would end it.
    fn drop(&mut self) {
        if let Moment::Transaction(id) = self.moment {
            id.forget();
        }
    }
}

#[pymethods]
impl Scope {
    #[staticmethod]
    fn latest(handle: &Handle) -> Self {
        Self { opening: handle.0.clone(), moment: Moment::Latest }
    }

    #[staticmethod]
    fn snapshot(handle: &Handle) -> Self {
        let snapshot = Mutex::new(Some(handle.0.index.snapshot()));
        Self { opening: handle.0.clone(), moment: Moment::Snapshot(snapshot) }
    }

    #[staticmethod]
    fn transaction(py: Python<'_>, handle: &Handle) -> PyResult<Self> {
        let id = TransactionId::begin(py, &handle.0)?;
        Ok(Self { opening: handle.0.clone(), moment: Moment::Transaction(id) })
    }

    /// Ends a transaction or a snapshot.
    fn end(&self, py: Python<'_>, commit: bool) -> PyResult<()> {
        match &self.moment {
            Moment::Latest => {}
            Moment::Snapshot(snapshot) => *snapshot.lock() = None,
            Moment::Transaction(id) => id.end(py, commit)?,
        }
        Ok(())
    }

    fn savepoint(&self) -> PyResult<Savepoint> {
        let Moment::Transaction(id) = self.moment else { return Err(not_open()) };
        id.with(|transaction| Ok(Savepoint(transaction.savepoint(), id)))
    }

    fn rename_table(&self, py: Python<'_>, name: &str, new_name: &str) -> PyResult<()> {
        self.change_list(py, |transaction| transaction.rename_table(name, new_name))
    }

    fn drop_table(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.change_list(py, |transaction| transaction.drop_table(name))
    }
}
