//! Changes that wait in memory, and commit together.

use pyo3::prelude::*;

use crate::bytes::bytes_of;
use crate::opening::Handle;
use crate::views::Target;

#[pyclass(module = "hashindex._native")]
#[derive(Default)]
pub struct Batch(hashindex::Batch);

#[pymethods]
impl Batch {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn insert(
        &mut self,
        target: Target<'_>,
        key: &Bound<'_, PyAny>,
        value: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        self.0.table(&target.table()?.0).insert(bytes_of(key)?, bytes_of(value)?);
        Ok(())
    }

    /// Removes `key` from a map, or only the pair from a multimap.
    fn remove(
        &mut self,
        target: Target<'_>,
        key: &Bound<'_, PyAny>,
        value: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        self.0.table(&target.table()?.0).remove_entry(bytes_of(key)?, bytes_of(value)?);
        Ok(())
    }

    fn commit(&self, py: Python<'_>, handle: &Handle) -> PyResult<()> {
        handle.0.write(py, || handle.0.index.commit(&self.0))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }
}
