//! Loading many entries at once.

mod options;

use std::fmt;
use std::marker::PhantomData;

pub use options::BulkOptions;

use crate::bulk::{self, Sorter};
use crate::engine::{Loading, NewFile};
use crate::handle::{KeyForm, TableRef};
use crate::kind::Kind;
use crate::table_id::TableId;
use crate::{Error, HashIndex, Result, Table, TableKind};

/// Takes entries in any order, sorts them by hash, and writes each page once, without the log.
///
/// Nothing changes until `finish`, which gives an `Output`: the new index, or the loaded table.
/// A load that fails, is dropped or is killed leaves everything as it was.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("squares.idx");
/// let mut loader = hashindex::HashIndex::bulk_loader(path)?;
/// for n in 0..1000_u64 {
///     loader.add(n.to_be_bytes(), (n * n).to_be_bytes())?;
/// }
/// let index = loader.finish()?;
/// assert_eq!(index.len()?, 1000);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a load that is not finished writes nothing"]
pub struct BulkLoader<Output = HashIndex> {
    producers: Vec<Producer>,
    sorter: Sorter,
    loading: Loading,
    target: Target,
    name: String,
    output: PhantomData<fn() -> Output>,
}

enum Target {
    NewFile { file: Box<NewFile>, id: TableId },
    NewTable { index: HashIndex, kind: TableKind, secret: u128 },
    Table { index: HashIndex, at: TableRef },
}

/// One thread's way into a [`BulkLoader`].
pub struct Producer {
    inner: bulk::Producer,
    key_form: KeyForm,
    takes_fingerprints: bool,
}

impl Producer {
    /// Adds an entry.
    ///
    /// # Errors
    /// After [`TooLarge`](Error::TooLarge) or [`InvalidInput`](Error::InvalidInput)
    /// the load can go on without the entry. After
    /// [`Cancelled`](Error::Cancelled) or [`Io`](Error::Io) it cannot finish.
    #[inline(always)]
    pub fn add(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        if self.takes_fingerprints && key.as_ref().len() != size_of::<u64>() {
            let problem =
                "a load under a given fingerprint secret takes 8-byte fingerprints, not keys";
            return Err(Error::InvalidInput { problem: problem.into() });
        }
        self.key_form.with(key.as_ref(), |key| self.inner.add(key, value.as_ref()))
    }
}

impl<Output> BulkLoader<Output> {
    /// Adds an entry, through the first producer.
    ///
    /// # Errors
    /// As for [`Producer::add`].
    #[inline]
    pub fn add(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.producers[0].add(key, value)
    }

    /// As many producers as [`BulkOptions::producers`] asked for, to lend to scoped threads.
    pub fn producers(&mut self) -> impl ExactSizeIterator<Item = &mut Producer> {
        self.producers.iter_mut()
    }

    fn load<K: Kind>(self) -> Result<Table<K>> {
        let Self { producers, sorter, loading, target, name, .. } = self;
        let producers = producers.into_iter().map(|producer| producer.inner).collect();
        match target {
            Target::NewFile { mut file, id } => {
                sorter.run(producers, |stream| file.load(id, loading, stream))?;
                HashIndex::new(file.finish()?).open_table(&name)
            }
            Target::NewTable { index, kind, secret } => {
                sorter.run(producers, |stream| {
                    index.engine().load_new_table(&name, (kind, secret), loading, stream)
                })?;
                index.open_table(&name)
            }
            Target::Table { index, at } => {
                sorter.run(producers, |stream| {
                    index.engine().load_into_table(at.id, loading, stream)
                })?;
                Ok(Table::new(index.table.handle, at))
            }
        }
    }
}

impl BulkLoader<HashIndex> {
    /// Sorts and writes the entries, durably, and returns the index, open for writing.
    ///
    /// # Errors
    /// [`DuplicateKey`](Error::DuplicateKey), [`Cancelled`](Error::Cancelled),
    /// [`Io`](Error::Io), and [`Locked`](Error::Locked) if the file to be replaced
    /// has a writer.
    pub fn finish(self) -> Result<HashIndex> {
        self.load().map(|table| HashIndex { table })
    }
}

impl<K: Kind> BulkLoader<Table<K>> {
    /// Sorts and writes the entries, durably, and returns their table.
    ///
    /// # Errors
    /// As for a new index, and as for [any write](HashIndex#errors).
    pub fn finish(self) -> Result<Table<K>> {
        self.load()
    }
}

impl<Output> fmt::Debug for BulkLoader<Output> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkLoader")
            .field("producers", &self.producers.len())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").finish_non_exhaustive()
    }
}
