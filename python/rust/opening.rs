//! One opening of an index, and the calls that concern its whole file.

use std::path::PathBuf;
use std::sync::Arc;

use hashindex::{BulkOptions, Durability, Error, HashIndex, IfExists, Options, Transaction};
use parking_lot::RwLock;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{OrRaise, choose, exception};
use crate::interrupt::{self, PATIENCE};
use crate::transaction;

/// An open index, which is closed when the last Python object that uses it is gone.
pub struct Opening {
    pub index: HashIndex,
    /// A transaction holds this alone, and single commits share it. Python code can keep a
    /// transaction open for any time, and the index's own wait for it could not be interrupted.
    pub gate: RwLock<()>,
}

impl Opening {
    /// Fails where a wait for other writers would never end.
    pub fn check_can_wait(&self) -> PyResult<()> {
        if transaction::is_open_here(self) {
            return Err(exception(Error::TransactionOpen));
        }
        Ok(())
    }

    /// Fails in a child of `fork`, where nobody will open the gate.
    pub fn check_process(&self) -> PyResult<()> {
        self.index.contains_key("").err().map_or(Ok(()), |error| match error {
            Error::Forked { .. } => Err(exception(error)),
            _ => Ok(()),
        })
    }

    /// Runs `commit` without the interpreter's lock, once no Python transaction is open.
    pub fn write<T: Send>(
        &self,
        py: Python<'_>,
        commit: impl FnOnce() -> hashindex::Result<T> + Send,
    ) -> PyResult<T> {
        let mut commit = Some(commit);
        interrupt::retry(py, || {
            let _shared = match self.gate.try_read() {
                Some(shared) => shared,
                None => match self.check_can_wait().and_then(|()| self.check_process()) {
                    Ok(()) => self.gate.try_read_for(PATIENCE)?,
                    Err(error) => return Some(Err(error)),
                },
            };
            commit.take().map(|commit| commit().or_raise())
        })?
    }

    /// Runs `work` in a transaction of its own, and commits it.
    pub fn transact<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Transaction<'_>) -> hashindex::Result<T> + Send,
    ) -> PyResult<T> {
        self.write(py, || {
            let mut transaction = self.index.transaction()?;
            let outcome = work(&mut transaction)?;
            transaction.commit().map(|()| outcome)
        })
    }

    /// Runs `work`, which may take long or wait for other writers, on another thread.
    pub fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(HashIndex) -> hashindex::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        self.check_can_wait()?;
        let index = self.index.clone();
        interrupt::run(py, || work(index))
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        Python::try_attach(|py| match py.detach(|| self.index.clone().close()) {
            Ok(()) | Err(Error::Closed { .. } | Error::Forked { .. }) => {}
            Err(error) => exception(error).write_unraisable(py, None),
        });
    }
}

pub fn if_exists(replace: bool) -> IfExists {
    if replace { IfExists::Replace } else { IfExists::Fail }
}

type Open = fn(Options, PathBuf) -> hashindex::Result<HashIndex>;

#[pyclass(frozen, module = "hashindex._native")]
pub struct Handle(pub Arc<Opening>);

#[pymethods]
impl Handle {
    #[new]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        flag: &str,
        durability: &str,
        memory_bytes: Option<usize>,
    ) -> PyResult<Self> {
        use Durability::{Deferred, Flushed, Synced};
        let levels = [("synced", Synced), ("flushed", Flushed), ("deferred", Deferred)];
        let mut options = Options::new().durability(choose("durability", durability, &levels)?);
        if let Some(memory_bytes) = memory_bytes {
            options = options.memory_bytes(memory_bytes);
        }
        let ways: [(_, Open); _] = [
            ("r", |options, path| options.open_read_only(path)),
            ("w", |options, path| options.open(path)),
            ("c", |options, path| options.open_or_create(path)),
            ("n", |options, path| {
                let empty = BulkOptions::new().index_options(options).if_exists(IfExists::Replace);
                empty.create(path)?.finish()
            }),
        ];
        let open = choose("the flag", flag, &ways)?;
        let index = py.detach(|| open(options, path)).or_raise()?;
        Ok(Self(Arc::new(Opening { index, gate: RwLock::new(()) })))
    }

    #[getter]
    fn path(&self) -> PathBuf {
        self.0.index.path().into()
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.run(py, |index| match index.close() {
            Err(Error::Closed { .. } | Error::Forked { .. }) => Ok(()),
            closed => closed,
        })
    }

    fn sync(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.index.sync()).or_raise()
    }

    fn refresh(&self, py: Python<'_>) -> PyResult<()> {
        py.detach(|| self.0.index.refresh()).or_raise()
    }

    fn checkpoint(&self, py: Python<'_>) -> PyResult<()> {
        self.0.run(py, |index| index.checkpoint())
    }

    fn compact(&self, py: Python<'_>) -> PyResult<()> {
        self.0.run(py, |index| index.compact())
    }

    fn verify(&self, py: Python<'_>) -> PyResult<()> {
        self.0.run(py, |index| index.verify())
    }

    fn backup(&self, py: Python<'_>, path: PathBuf, replace: bool) -> PyResult<()> {
        self.0.run(py, move |index| index.backup(path, if_exists(replace)))
    }

    fn metrics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (metrics, named) = (self.0.index.metrics(), PyDict::new(py));
        named.set_item("commits", metrics.commits)?;
        named.set_item("syncs", metrics.syncs)?;
        named.set_item("bytes_written", metrics.bytes_written)?;
        named.set_item("checkpoints", metrics.checkpoints)?;
        named.set_item("seconds_stalled", metrics.time_stalled.as_secs_f64())?;
        named.set_item("memory_bytes", metrics.memory_bytes)?;
        named.set_item("log_bytes", metrics.log_bytes)?;
        named.set_item("has_stopped_writes", metrics.has_stopped_writes)?;
        Ok(named)
    }

    /// Each named table, and the name of its kind.
    fn tables(&self) -> PyResult<Vec<(String, String)>> {
        let snapshot = self.0.index.snapshot();
        // The list itself has no way to report a closed index.
        snapshot.contains_key("").or_raise()?;
        Ok(snapshot
            .tables()
            .into_iter()
            .map(|table| (table.name, table.kind.to_string()))
            .collect())
    }
}
