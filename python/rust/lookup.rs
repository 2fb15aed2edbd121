//! Looking up many keys at one moment, without the interpreter's lock.
//!
//! Python passes a bounded number of keys at a time, and answers Ctrl-C between the calls.

use std::borrow::Cow;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use hashindex::sharded::ShardedIndex;
use hashindex::{Snapshot, Table};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bytes::bytes_of;
use crate::columns::{Builder, Column};
use crate::error::{InputError, OrRaise};
use crate::transaction::TransactionId;

/// The values of this many keys stay in the processor's cache until they are copied.
const KEYS_AT_ONCE: usize = 256;
/// A join returns once it has this many rows, or has read this many bytes.
const JOIN_ROWS: usize = 1 << 16;
const JOIN_BYTES: usize = 32 << 20;

enum Source {
    Snapshot(Snapshot),
    Transaction(Table, TransactionId),
    Sharded(Arc<ShardedIndex>),
}

#[pyclass(frozen, module = "hashindex._native")]
pub struct Lookup(Source);

/// Where a join goes on: at which key, and at which byte of that key's rows.
type Resume = (usize, usize);

impl Lookup {
    pub fn of_snapshot(snapshot: Snapshot) -> Self {
        Self(Source::Snapshot(snapshot))
    }

    pub fn of_transaction(table: Table, id: TransactionId) -> Self {
        Self(Source::Transaction(table, id))
    }

    pub fn of_shards(shards: Arc<ShardedIndex>) -> Self {
        Self(Source::Sharded(shards))
    }

    /// Shows `visit` the number and the value of each of `keys`, until it breaks.
    fn visit<'k, B>(
        &self,
        mut keys: impl ExactSizeIterator<Item = &'k [u8]>,
        mut visit: impl FnMut(usize, Option<&[u8]>) -> ControlFlow<B>,
    ) -> PyResult<Option<B>> {
        let mut numbers = 0..;
        let mut show = |value: Option<&[u8]>| visit(numbers.next().unwrap_or_default(), value);
        while keys.len() > 0 {
            let flow = match &self.0 {
                Source::Snapshot(snapshot) => {
                    let values = snapshot.get_many(keys.by_ref().take(KEYS_AT_ONCE)).or_raise()?;
                    values.iter().try_for_each(|value| show(value.as_deref()))
                }
                Source::Transaction(table, id) => {
                    let some = keys.by_ref().take(KEYS_AT_ONCE);
                    let values = id.with(|transaction| transaction.table(table)?.get_many(some))?;
                    values.iter().try_for_each(|value| show(value.as_deref()))
                }
                Source::Sharded(shards) => {
                    let values = shards.get_many(keys.by_ref()).or_raise()?;
                    values.iter().try_for_each(|value| show(value.as_deref()))
                }
            };
            if let Break(outcome) = flow {
                return Ok(Some(outcome));
            }
        }
        Ok(None)
    }
}

fn wrong_type(key: &[u8]) -> PyErr {
    let key = key[..key.len().min(200)].escape_ascii();
    InputError::new_err(format!("the value of b'{key}' is not of the type that was asked for"))
}

#[pymethods]
impl Lookup {
    fn get_list<'py>(
        &self,
        py: Python<'py>,
        keys: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Vec<Option<Bound<'py, PyBytes>>>> {
        let keys = keys.iter().map(bytes_of).collect::<PyResult<Vec<Cow<'_, [u8]>>>>()?;
        let (mut bytes, mut places) = (Vec::new(), Vec::with_capacity(keys.len()));
        py.detach(|| {
            self.visit(keys.iter().map(|key| &**key), |_, value| {
                places.push(value.map(|value| bytes.len()..bytes.len() + value.len()));
                bytes.extend_from_slice(value.unwrap_or_default());
                Continue::<()>(())
            })
        })?;
        Ok(places.into_iter().map(|place| Some(PyBytes::new(py, &bytes[place?]))).collect())
    }

    /// The values of `keys`, as a column that is laid out like `like`.
    fn get_column(&self, py: Python<'_>, keys: Column, like: Column) -> PyResult<Builder> {
        let mut values = Builder::like(&like);
        let refused = py.detach(|| {
            self.visit((0..keys.length).map(|row| keys.plain(row)), |row, value| {
                match value.filter(|_| keys.is_valid(row)) {
                    None => values.push_null(),
                    Some(value) if values.push_stored(value).is_none() => return Break(row),
                    Some(_) => {}
                }
                Continue(())
            })
        })?;
        refused.map_or(Ok(values), |row| Err(wrong_type(keys.plain(row))))
    }

    /// Reads each key's value as a run of rows. It returns the number of each row's key, the rows,
    /// and where to go on if there are more. With `keep_misses`, a key without rows gets a null one.
    fn join<'py>(
        &self,
        py: Python<'py>,
        keys: Column,
        like: Column,
        keep_misses: bool,
        start: Resume,
    ) -> PyResult<(Bound<'py, PyBytes>, Builder, Option<Resume>)> {
        let ((first, mut skipped_bytes), mut read_bytes) = (start, 0);
        let (mut numbers, mut rows) = (Vec::new(), Builder::like(&like));
        let stop = py.detach(|| {
            self.visit((first..keys.length).map(|row| keys.plain(row)), |number, value| {
                let number = first + number;
                let value = value.filter(|_| keys.is_valid(number)).unwrap_or_default();
                let mut rest = &value[std::mem::take(&mut skipped_bytes)..];
                if value.is_empty() && keep_misses {
                    numbers.extend((number as u64).to_ne_bytes());
                    rows.push_null();
                }
                while !rest.is_empty() {
                    if rows.len() >= JOIN_ROWS || read_bytes >= JOIN_BYTES {
                        return Break(Ok((number, value.len() - rest.len())));
                    }
                    let unread_bytes = rest.len();
                    if rows.push_from(&mut rest).is_none() {
                        return Break(Err(wrong_type(keys.plain(number))));
                    }
                    read_bytes += unread_bytes - rest.len();
                    numbers.extend((number as u64).to_ne_bytes());
                }
                Continue(())
            })
        })?;
        Ok((PyBytes::new(py, &numbers), rows, stop.transpose()?))
    }
}
