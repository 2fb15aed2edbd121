//! The native bases of Python's `Table` and `Multimap`.
//!
//! A single read keeps the interpreter's lock: it takes less time than giving the lock up and taking
//! it back.

use std::sync::Arc;

use hashindex::kind::{Map, Multi};
use hashindex::{AnyTable, Value};
use parking_lot::Mutex;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bytes::bytes_of;
use crate::error::{InputError, OrRaise};
use crate::iter::{Entries, Part};
use crate::lookup::Lookup;
use crate::opening::Opening;
use crate::scope::{Scope, closed_snapshot};
use crate::source::{Source, read};

/// A source, until its snapshot is closed. Only a thread that has the interpreter's lock takes this
/// one, and runs no Python code meanwhile, so a child of `fork` never finds it taken.
struct Slot<K>(Mutex<Option<Arc<Source<K>>>>);

impl<K> Slot<K> {
    fn new(source: Source<K>) -> Self {
        Self(Mutex::new(Some(Arc::new(source))))
    }

    fn get(&self) -> PyResult<Arc<Source<K>>> {
        self.0.lock().clone().ok_or_else(closed_snapshot)
    }

    fn release(&self) {
        let source = self.0.lock().take();
        drop(source);
    }
}

#[pyclass(frozen, subclass, mapping, module = "hashindex._native")]
pub struct MapView(Slot<Map>);

impl MapView {
    #[inline(always)]
    fn find<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let (py, key) = (key.py(), bytes_of(key)?);
        let source = self.0.0.lock();
        read!(&**source.as_ref().ok_or_else(closed_snapshot)?, |table| {
            table.get(&*key).map(|found| found.map(|value| PyBytes::new(py, &value)))
        })
    }
}

#[pymethods]
impl MapView {
    #[new]
    fn new(py: Python<'_>, scope: &Scope, name: &str, create: bool) -> PyResult<Self> {
        Ok(Self(Slot::new(scope.source(py, name, create)?)))
    }

    /// The value of `key`, or `default` if it has none.
    #[pyo3(signature = (key, default = None))]
    fn get<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        default: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(self.find(key)?.map(Bound::into_any).or(default))
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        self.find(key)?.ok_or_else(|| PyKeyError::new_err(key.clone().unbind()))
    }

    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let key = bytes_of(key)?;
        read!(&*self.0.get()?, |table| table.contains_key(&*key))
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.get()?.len(py)
    }

    fn __iter__(&self) -> PyResult<Entries> {
        self.0.get()?.entries(Part::Key)
    }

    fn _values(&self) -> PyResult<Entries> {
        self.0.get()?.entries(Part::Value)
    }

    fn _items(&self) -> PyResult<Entries> {
        self.0.get()?.entries(Part::Both)
    }

    /// The items that `items` gives after `key`, which need not be there. A key keeps its place
    /// through writes and reopenings, so the last key of one page is all that the next needs.
    fn items_after(&self, key: &Bound<'_, PyAny>) -> PyResult<Entries> {
        let key = bytes_of(key)?;
        let iter = read!(&*self.0.get()?, |table| Ok(table.iter_after(&*key)))?;
        Ok(Entries::new(iter, Part::Both))
    }

    fn _lookup(&self) -> PyResult<Lookup> {
        Ok(match &*self.0.get()? {
            Source::Live(table, _) => Lookup::of_snapshot(table.snapshot()),
            Source::Snapshot(snapshot) => Lookup::of_snapshot(snapshot.clone()),
            Source::Transaction(table, id) => Lookup::of_transaction(table.clone(), *id),
        })
    }

    fn _insert(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.0.get()?.insert(key, value)
    }

    fn _insert_all(
        &self,
        py: Python<'_>,
        entries: Vec<(Bound<'_, PyAny>, Bound<'_, PyAny>)>,
    ) -> PyResult<()> {
        let entries = entries.iter().map(|(key, value)| Ok((bytes_of(key)?, bytes_of(value)?)));
        let entries = entries.collect::<PyResult<Vec<_>>>()?;
        self.0.get()?.change(py, |mut table| {
            entries.iter().try_for_each(|(key, value)| table.insert(key, value))
        })
    }

    /// Inserts `value` unless `key` has one, which it then returns.
    fn _insert_new<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        value: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (py, key, value) = (key.py(), bytes_of(key)?, bytes_of(value)?);
        let found = self.0.get()?.change(py, |mut table| match table.get(&*key)? {
            None => table.insert(&*key, &*value).map(|()| None),
            found => Ok(found),
        })?;
        Ok(PyBytes::new(py, found.as_deref().unwrap_or(&value)))
    }

    /// Removes `key`, and returns the value that it had.
    fn _take<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let (py, key) = (key.py(), bytes_of(key)?);
        let found = self.0.get()?.change(py, |mut table| table.take(&*key))?;
        Ok(found.map(|value| PyBytes::new(py, &value)))
    }

    fn _clear(&self, py: Python<'_>) -> PyResult<()> {
        self.0.get()?.change(py, |mut table| table.clear())
    }

    fn _release(&self) {
        self.0.release();
    }
}

#[pyclass(frozen, subclass, mapping, module = "hashindex._native")]
pub struct MultimapView(Slot<Multi>);

#[pymethods]
impl MultimapView {
    #[new]
    fn new(py: Python<'_>, scope: &Scope, name: &str, create: bool) -> PyResult<Self> {
        Ok(Self(Slot::new(scope.source(py, name, create)?)))
    }

    /// The values of `key`, in byte order.
    fn get_all<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let (py, key, source) = (key.py(), bytes_of(key)?, self.0.get()?);
        let values: Vec<Value> = py.detach(|| {
            read!(&*source, |table| table.get_all(&*key).collect::<hashindex::Result<_>>())
        })?;
        Ok(values.iter().map(|value| PyBytes::new(py, value)).collect())
    }

    /// The number of values that `key` has.
    fn count(&self, key: &Bound<'_, PyAny>) -> PyResult<u64> {
        let key = bytes_of(key)?;
        read!(&*self.0.get()?, |table| table.count(&*key))
    }

    fn __contains__(&self, pair: (Bound<'_, PyAny>, Bound<'_, PyAny>)) -> PyResult<bool> {
        let (key, value) = (bytes_of(&pair.0)?, bytes_of(&pair.1)?);
        read!(&*self.0.get()?, |table| table.contains_pair(&*key, &*value))
    }

    /// Adds `value` to the values of `key`, unless it is among them.
    fn add(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.0.get()?.insert(key, value)
    }

    /// Takes `value` out of the values of `key`, if it is among them.
    fn discard(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, key, value) = (key.py(), bytes_of(key)?, bytes_of(value)?);
        self.0.get()?.change(py, |mut table| table.remove_pair(key, value))
    }

    /// Removes all the values of `key`.
    fn discard_all(&self, key: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, key) = (key.py(), bytes_of(key)?);
        self.0.get()?.change(py, |mut table| table.remove_all(key))
    }

    /// Removes every pair.
    fn clear(&self, py: Python<'_>) -> PyResult<()> {
        self.0.get()?.change(py, |mut table| table.clear())
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.get()?.len(py)
    }

    fn __iter__(&self) -> PyResult<Entries> {
        self.0.get()?.entries(Part::Both)
    }

    fn _release(&self) {
        self.0.release();
    }
}

/// A table of the live index, for a batch or a bulk load to write to.
#[derive(FromPyObject)]
pub enum Target<'py> {
    Map(Bound<'py, MapView>),
    Multimap(Bound<'py, MultimapView>),
}

impl Target<'_> {
    pub fn table(&self) -> PyResult<(AnyTable, Arc<Opening>)> {
        let live = match self {
            Self::Map(view) => view.get().0.get()?.live(),
            Self::Multimap(view) => view.get().0.get()?.live(),
        };
        live.ok_or_else(|| {
            InputError::new_err("this takes a table of the index, not of a snapshot or transaction")
        })
    }
}
