//! Transactions that stay open between calls from Python.
//!
//! A transaction may not leave its thread, but a Python object can. So each thread keeps its own
//! transactions, and the objects hold only their numbers. A thread that ends aborts them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hashindex::Transaction;
use parking_lot::RwLockWriteGuard;
use pyo3::prelude::*;
use self_cell::self_cell;

use crate::error::{ClosedError, OrRaise};
use crate::interrupt::{self, PATIENCE};
use crate::opening::Opening;

/// The transaction and its hold on the gate, until it ends.
type Held<'a> = Option<(Transaction<'a>, RwLockWriteGuard<'a, ()>)>;

self_cell!(
    struct Open {
        owner: Arc<Opening>,
        #[not_covariant]
        dependent: Held,
    }
);

thread_local! {
    static OPEN: RefCell<BTreeMap<TransactionId, Open>> = const { RefCell::new(BTreeMap::new()) };
}

/// Whether this thread has a transaction on `opening`.
pub fn is_open_here(opening: &Opening) -> bool {
    OPEN.with_borrow(|all| all.values().any(|open| std::ptr::eq(&**open.borrow_owner(), opening)))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TransactionId(u64);

impl TransactionId {
    pub fn begin(py: Python<'_>, opening: &Arc<Opening>) -> PyResult<Self> {
        static BEGUN: AtomicU64 = AtomicU64::new(0);
        opening.check_process()?;
        opening.check_can_wait()?;
        let id = Self(BEGUN.fetch_add(1, Relaxed));
        interrupt::retry(py, || {
            // The error is `None` while the gate stays shut.
            let open = Open::try_new(opening.clone(), |opening| {
                let gate = opening.gate.try_write_for(PATIENCE).ok_or(None)?;
                Ok(Some((opening.index.transaction().or_raise().map_err(Some)?, gate)))
            });
            match open {
                Ok(open) => OPEN.with_borrow_mut(|all| drop(all.insert(id, open))),
                Err(error) => return Option::map(error, Err),
            }
            Some(Ok(id))
        })?
    }

    /// Lends the transaction to `work`, which must not run Python code.
    pub fn with<T>(
        self,
        work: impl FnOnce(&mut Transaction<'_>) -> hashindex::Result<T>,
    ) -> PyResult<T> {
        OPEN.with_borrow_mut(|all| {
            all.get_mut(&self).ok_or_else(not_open)?.with_dependent_mut(|_, held| {
                work(&mut held.as_mut().ok_or_else(not_open)?.0).or_raise()
            })
        })
    }

    /// Aborts the transaction, if it is still open and on this thread.
    pub fn forget(self) {
        drop(OPEN.try_with(|all| all.borrow_mut().remove(&self)));
    }

    pub fn end(self, py: Python<'_>, commit: bool) -> PyResult<()> {
        py.detach(|| {
            let mut open = OPEN.with_borrow_mut(|all| all.remove(&self)).ok_or_else(not_open)?;
            open.with_dependent_mut(|_, held| {
                let (transaction, gate) = held.take().ok_or_else(not_open)?;
                // The next transaction can begin while this one syncs.
                drop(gate);
                if commit { transaction.commit() } else { transaction.abort() }.or_raise()
            })
        })
    }
}

#[pyclass(frozen, module = "hashindex._native")]
pub struct Savepoint(pub hashindex::Savepoint, pub TransactionId);

#[pymethods]
impl Savepoint {
    fn roll_back(&self) -> PyResult<()> {
        self.1.with(|transaction| transaction.rollback_to(&self.0))
    }
}

pub fn not_open() -> PyErr {
    ClosedError::new_err("the transaction has ended, or belongs to another thread")
}
