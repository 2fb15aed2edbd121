//! Sharded indexes: building a version's shards, its manifest, and reading a local folder.

use std::path::PathBuf;
use std::sync::Arc;

use hashindex::limits::MAX_VALUE_BYTES;
use hashindex::sharded::{self, ShardFile, ShardedBuild, ShardedIndex};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bytes::bytes_of;
use crate::columns::Column;
use crate::error::{InputError, OrRaise};
use crate::interrupt;
use crate::iter::{Entries, Part};
use crate::loader::{bulk_options, ended_load};
use crate::lookup::Lookup;

/// A shard's number, its file's name and size, and its number of keys.
type FileReport = (u32, String, u64, u64);

fn report(ShardFile { shard, name, size_bytes, len }: ShardFile) -> FileReport {
    (shard, name, size_bytes, len)
}

fn check_count(shard_count: u32) -> PyResult<()> {
    ShardedBuild::new(1, shard_count).map(drop).or_raise()
}

/// The number of the shard that holds `key`: Spark's `pmod(xxhash64(key), shard_count)`.
#[pyfunction]
pub fn shard_of(key: &Bound<'_, PyAny>, shard_count: u32) -> PyResult<u32> {
    check_count(shard_count)?;
    Ok(sharded::shard_of(bytes_of(key)?, shard_count))
}

/// Each key's shard, as a 32-bit integer. A null key gets `shard_count`.
#[pyfunction]
pub fn shards_of(py: Python<'_>, keys: Column, shard_count: u32) -> PyResult<Bound<'_, PyBytes>> {
    check_count(shard_count)?;
    let shard_at = |row| match keys.is_valid(row) {
        true => sharded::shard_of(keys.plain(row), shard_count),
        false => shard_count,
    };
    let shards =
        py.detach(|| Vec::from_iter((0..keys.length).map(|row| shard_at(row).to_ne_bytes())));
    Ok(PyBytes::new(py, shards.as_flattened()))
}

#[pyclass(frozen, module = "hashindex._native")]
pub struct Build(ShardedBuild);

#[pymethods]
impl Build {
    #[new]
    fn new(version: u64, shard_count: u32) -> PyResult<Self> {
        ShardedBuild::new(version, shard_count).map(Self).or_raise()
    }

    fn __getnewargs__(&self) -> (u64, u32) {
        (self.0.version(), self.0.shard_count())
    }

    fn loader(
        &self,
        py: Python<'_>,
        folder: PathBuf,
        shard: u32,
        memory_bytes: Option<usize>,
    ) -> PyResult<ShardLoader> {
        let loader = py.detach(|| self.0.loader(folder, shard, &bulk_options(memory_bytes)));
        let runs = Runs { loader: loader.or_raise()?, key: Vec::new(), rows: Vec::new() };
        Ok(ShardLoader(Mutex::new(Some(runs))))
    }

    fn manifest(&self, files: Vec<FileReport>, metadata: &[u8]) -> PyResult<Manifest> {
        let files = files.into_iter();
        let files =
            files.map(|(shard, name, size_bytes, len)| ShardFile { shard, name, size_bytes, len });
        self.0.manifest(files, metadata).map(Manifest).or_raise()
    }
}

/// Stores each run of rows with one key as that key's value.
struct Runs {
    loader: sharded::ShardLoader,
    key: Vec<u8>,
    /// The rows of `key` so far. Every row takes a byte, so it is empty only between runs.
    rows: Vec<u8>,
}

impl Runs {
    fn end_run(&mut self) -> hashindex::Result<()> {
        if !self.rows.is_empty() {
            self.loader.add(&self.key, &self.rows)?;
            self.rows.clear();
        }
        Ok(())
    }

    fn add(&mut self, keys: &Column, rows: &Column) -> PyResult<()> {
        for row in 0..keys.length {
            if self.key != keys.plain(row) {
                self.end_run().or_raise()?;
                keys.plain(row).clone_into(&mut self.key);
            }
            rows.write(row, &mut self.rows);
            if self.rows.len() > MAX_VALUE_BYTES {
                let key = self.key[..self.key.len().min(200)].escape_ascii();
                return Err(InputError::new_err(format!(
                    "the rows of the key b'{key}' take more than {MAX_VALUE_BYTES} bytes"
                )));
            }
        }
        Ok(())
    }
}

#[pyclass(frozen, module = "hashindex._native")]
pub struct ShardLoader(Mutex<Option<Runs>>);

#[pymethods]
impl ShardLoader {
    /// Adds rows, whose keys are not null. The rows of one key must follow one another.
    fn add_rows(&self, py: Python<'_>, keys: Column, rows: Column) -> PyResult<()> {
        py.detach(|| self.0.lock().as_mut().ok_or_else(ended_load)?.add(&keys, &rows))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<FileReport> {
        let mut runs = py.detach(|| self.0.lock().take()).ok_or_else(ended_load)?;
        interrupt::run(py, move || runs.end_run().and_then(|()| runs.loader.finish())).map(report)
    }
}

#[pyclass(frozen, module = "hashindex._native")]
pub struct Manifest(sharded::Manifest);

#[pymethods]
impl Manifest {
    #[classattr]
    const FILE_NAME: &str = sharded::Manifest::FILE_NAME;

    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| sharded::Manifest::read(path)).map(Self).or_raise()
    }

    #[getter]
    fn version(&self) -> u64 {
        self.0.version()
    }

    #[getter]
    fn files(&self) -> Vec<FileReport> {
        self.0.files().iter().cloned().map(report).collect()
    }

    #[getter]
    fn metadata(&self) -> &[u8] {
        self.0.metadata()
    }

    fn is_obsolete(&self, name: &str, previous: Option<&Self>) -> bool {
        self.0.is_obsolete(name, previous.map(|previous| &previous.0))
    }

    fn write(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.write(path)).or_raise()
    }

    fn publish(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.publish(folder)).or_raise()
    }
}

#[pyclass(frozen, module = "hashindex._native")]
pub struct Sharded(Arc<ShardedIndex>);

#[pymethods]
impl Sharded {
    #[new]
    fn open(py: Python<'_>, folder: PathBuf) -> PyResult<Self> {
        Ok(Self(Arc::new(py.detach(|| ShardedIndex::open(folder)).or_raise()?)))
    }

    #[getter]
    fn manifest(&self) -> Manifest {
        Manifest(self.0.manifest().clone())
    }

    fn __len__(&self) -> PyResult<usize> {
        Ok(self.0.len().try_into()?)
    }

    fn get<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        let found = self.0.get(bytes_of(key)?).or_raise()?;
        Ok(found.map(|value| PyBytes::new(key.py(), &value)))
    }

    fn keys_of(&self, py: Python<'_>, shard: u32) -> PyResult<Entries> {
        Ok(Entries::new(py.detach(|| self.0.shard(shard)).or_raise()?.iter(), Part::Key))
    }

    fn lookup(&self) -> Lookup {
        Lookup::of_shards(self.0.clone())
    }
}
