//! Iterating over a table.

use hashindex::Iter;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::error::OrRaise;

/// What an iterator gives of each entry.
#[derive(Clone, Copy)]
pub enum Part {
    Key,
    Value,
    Both,
}

#[pyclass(module = "hashindex._native")]
pub struct Entries {
    /// It is `None` at the end, so that a spent iterator keeps no pages.
    iter: Option<Iter>,
    part: Part,
}

impl Entries {
    pub fn new(iter: Iter, part: Part) -> Self {
        Self { iter: Some(iter), part }
    }
}

#[pymethods]
impl Entries {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        // A loop in C, as in `list` or `dict`, looks at no signals itself.
        py.check_signals()?;
        let Some(entry) = self.iter.as_mut().and_then(Iterator::next) else {
            self.iter = None;
            return Ok(None);
        };
        let (key, value) = entry.or_raise()?;
        let copy = |bytes: &[u8]| PyBytes::new(py, bytes);
        match self.part {
            Part::Key => copy(&key).into_py_any(py),
            Part::Value => copy(&value).into_py_any(py),
            Part::Both => (copy(&key), copy(&value)).into_py_any(py),
        }
        .map(Some)
    }
}
