//! Loading many entries at once.

mod draft;
mod options;

use std::fmt;
use std::marker::PhantomData;

pub use draft::Draft;
pub use options::BulkOptions;

use crate::api::handle::KeyForm;
use crate::codec::{Bytes, Encode, Type, encode};
use crate::sort::{self, Sorter};
use crate::store::Loading;
use crate::{Error, HashIndex, Result};

/// Takes entries in any order, sorts them by hash, and writes each page once, without the log.
///
/// Nothing changes until `finish`, which gives an `Output`: the new index, the loaded table or
/// the [`Draft`]. `K` and `V` are the table's [types](crate::codec).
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
pub struct BulkLoader<Output = HashIndex, K = Bytes, V = Bytes> {
    producers: Vec<Producer<K, V>>,
    sorter: Sorter,
    loading: Loading,
    target: Target<Output>,
}

/// Merges the sorted entries into what the load is for.
type Target<Output> = Box<dyn FnOnce(Sorter, Loading) -> Result<Output> + Send + Sync>;

/// One thread's way into a [`BulkLoader`].
pub struct Producer<K = Bytes, V = Bytes> {
    inner: sort::Producer,
    key_form: KeyForm,
    takes_fingerprints: bool,
    types: PhantomData<fn(K, V)>,
}

impl<K: Type, V: Type> Producer<K, V> {
    /// Adds an entry.
    ///
    /// # Errors
    /// After [`TooLarge`](Error::TooLarge), [`CannotEncode`](Error::CannotEncode) or [`InvalidInput`](Error::InvalidInput)
    /// the load can go on without the entry. After
    /// [`Cancelled`](Error::Cancelled) or [`Io`](Error::Io) it cannot finish.
    #[inline(always)]
    pub fn add(&mut self, key: impl Encode<K>, value: impl Encode<V>) -> Result<()> {
        let (key, value) = (encode(&key)?, encode(&value)?);
        if self.takes_fingerprints && key.as_ref().len() != size_of::<u64>() {
            let problem =
                "a load under a given fingerprint secret takes 8-byte fingerprints, not keys";
            return Err(Error::InvalidInput { problem: problem.into() });
        }
        self.key_form.with(key.as_ref(), |key| self.inner.add(key, value.as_ref()))
    }
}

impl<Output, K: Type, V: Type> BulkLoader<Output, K, V> {
    /// Adds an entry, through the first producer.
    ///
    /// # Errors
    /// As for [`Producer::add`].
    #[inline]
    pub fn add(&mut self, key: impl Encode<K>, value: impl Encode<V>) -> Result<()> {
        self.producers[0].add(key, value)
    }

    /// As many producers as [`BulkOptions::producers`] asked for, to lend to scoped threads.
    pub fn producers(&mut self) -> impl ExactSizeIterator<Item = &mut Producer<K, V>> {
        self.producers.iter_mut()
    }

    /// Sorts and writes the entries. Unless they go into a draft, they are then durable, and a new
    /// index is open for writing.
    ///
    /// # Errors
    /// [`DuplicateKey`](Error::DuplicateKey), [`Cancelled`](Error::Cancelled) and
    /// [`Io`](Error::Io). For a new index, as for [`Draft::publish`]; for an open one, as for
    /// [any write](HashIndex#errors).
    pub fn finish(mut self) -> Result<Output> {
        self.producers.into_iter().for_each(|producer| self.sorter.take_back(producer.inner));
        (self.target)(self.sorter, self.loading)
    }

    /// Has `finish` go on to `next`.
    fn then<Next>(
        self,
        next: impl FnOnce(Output) -> Result<Next> + Send + Sync + 'static,
    ) -> BulkLoader<Next, K, V>
    where
        Output: 'static,
    {
        let Self { producers, sorter, loading, target } = self;
        let target = Box::new(|sorter, loading| target(sorter, loading).and_then(next));
        BulkLoader { producers, sorter, loading, target }
    }
}

impl<Output, K, V> fmt::Debug for BulkLoader<Output, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BulkLoader")
            .field("producers", &self.producers.len())
            .finish_non_exhaustive()
    }
}

impl<K, V> fmt::Debug for Producer<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").finish_non_exhaustive()
    }
}
