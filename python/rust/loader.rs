//! Bulk loads into a new file or an open table.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashindex::{AnyTable, BulkLoader, BulkOptions, Duplicates};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::bytes::bytes_of;
use crate::columns::Column;
use crate::error::{ClosedError, InputError, OrRaise, choose};
use crate::interrupt::Task;
use crate::opening::{Opening, if_exists};
use crate::views::Target;

enum Load {
    NewFile(BulkLoader),
    OpenTable(BulkLoader<AnyTable>, Arc<Opening>),
}

impl Load {
    #[inline(always)]
    fn add(&mut self, key: &[u8], value: &[u8]) -> PyResult<()> {
        match self {
            Self::NewFile(loader) => loader.add(key, value).or_raise(),
            Self::OpenTable(loader, _) => loader.add(key, value).or_raise(),
        }
    }
}

#[pyclass(frozen, module = "hashindex._native")]
pub struct Loader {
    /// It is `None` once the load has ended. No thread waits for it with the interpreter's lock.
    load: Mutex<Option<Load>>,
    is_cancelled: Arc<AtomicBool>,
}

pub fn ended_load() -> PyErr {
    ClosedError::new_err("the load has ended")
}

pub fn bulk_options(memory_bytes: Option<usize>) -> BulkOptions {
    memory_bytes.into_iter().fold(BulkOptions::new(), BulkOptions::memory_bytes)
}

impl Loader {
    fn start(
        py: Python<'_>,
        duplicates: &str,
        memory_bytes: Option<usize>,
        begin: impl FnOnce(BulkOptions) -> hashindex::Result<Load> + Send,
    ) -> PyResult<Self> {
        use Duplicates::{Fail, KeepFirst, KeepLast};
        let rules = [("fail", Fail), ("first", KeepFirst), ("last", KeepLast)];
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let watched = is_cancelled.clone();
        let options = bulk_options(memory_bytes)
            .duplicates(choose("duplicates", duplicates, &rules)?)
            .on_progress(move |_| match watched.load(Relaxed) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            });
        let load = py.detach(|| begin(options)).or_raise()?;
        Ok(Self { load: Mutex::new(Some(load)), is_cancelled })
    }

    fn with(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Load) -> PyResult<()> + Send,
    ) -> PyResult<()> {
        py.detach(|| work(self.load.lock().as_mut().ok_or_else(ended_load)?))
    }
}

#[pymethods]
impl Loader {
    #[staticmethod]
    fn for_file(
        py: Python<'_>,
        path: PathBuf,
        replace: bool,
        duplicates: &str,
        memory_bytes: Option<usize>,
    ) -> PyResult<Self> {
        Self::start(py, duplicates, memory_bytes, |options| {
            options.if_exists(if_exists(replace)).create(path).map(Load::NewFile)
        })
    }

    #[staticmethod]
    fn for_table(
        py: Python<'_>,
        target: Target<'_>,
        duplicates: &str,
        memory_bytes: Option<usize>,
    ) -> PyResult<Self> {
        let (table, opening) = target.table()?;
        Self::start(py, duplicates, memory_bytes, |options| {
            Ok(Load::OpenTable(options.merge_into(&table)?, opening))
        })
    }

    fn add(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, key, value) = (key.py(), bytes_of(key)?, bytes_of(value)?);
        self.with(py, |load| load.add(&key, &value))
    }

    /// Adds two columns of one length. `first_row` is the number of their first row, for errors.
    fn add_columns(
        &self,
        py: Python<'_>,
        keys: Column,
        values: Column,
        first_row: usize,
    ) -> PyResult<()> {
        self.with(py, |load| {
            let mut scratch = Vec::new();
            (0..keys.length).try_for_each(|row| {
                if !(keys.is_valid(row) && values.is_valid(row)) {
                    let (row, part) =
                        (first_row + row, if keys.is_valid(row) { "value" } else { "key" });
                    return Err(InputError::new_err(format!("row {row} has a null {part}")));
                }
                load.add(keys.plain(row), values.stored(row, &mut scratch))
            })
        })
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let task = match py.detach(|| self.load.lock().take()).ok_or_else(ended_load)? {
            Load::NewFile(loader) => Task::start(|| loader.finish()?.close())?,
            Load::OpenTable(loader, opening) => {
                opening.check_can_wait()?;
                Task::start(move || loader.finish().map(|_| drop(opening)))?
            }
        };
        if let Err(interruption) = task.wait(py) {
            // The load is given time to remove its files and let go of its path.
            self.is_cancelled.store(true, Relaxed);
            task.wait(py)?;
            return Err(interruption);
        }
        task.outcome()
    }

    fn abort(&self, py: Python<'_>) {
        py.detach(|| *self.load.lock() = None);
    }
}
