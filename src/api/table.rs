//! The handle on one table.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::api::handle::{Handle, TableRef};
use crate::engine::Engine;
use crate::journal::Commit;
use crate::kind::{AnyKind, Fingerprints, Map, Multi, MultiValued, SingleValued};
use crate::model::record::Op;
use crate::read::View;
use crate::{HashIndex, Iter, Result, Snapshot, TableKind, Value, Values};

/// A table of an open index, of the [kind](crate::kind) `K`.
///
/// Each call sees the latest commit, and each write is a commit of its own at the index's
/// durability. A [`Batch`](crate::Batch) or a [`Transaction`](crate::Transaction) spans tables.
/// Calls fail [as those of the index](HashIndex#errors) do, and with
/// [`TableGone`](crate::Error::TableGone) once the table is dropped.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let index = hashindex::HashIndex::open_or_create(folder.path().join("shop.idx"))?;
/// use hashindex::kind::Multi;
///
/// let by_city = index.open_or_create_table::<Multi>("by city")?;
/// by_city.insert("London", "ada")?;
/// by_city.insert("London", "alan")?;
/// assert_eq!(by_city.count("London")?, 2);
/// assert_eq!(by_city.get_all("London").next().unwrap()?, "ada");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Table<K = Map> {
    pub(crate) handle: Arc<Handle>,
    pub(crate) at: TableRef,
    kind: PhantomData<fn() -> K>,
}

/// A named table's entry in the list of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableInfo {
    /// Its name.
    pub name: String,
    /// What it holds.
    pub kind: TableKind,
}

#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl<K: AnyKind> Table<K> {
    pub(crate) fn new(handle: Arc<Handle>, at: TableRef) -> Self {
        Self { handle, at, kind: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.handle.engine
    }

    #[inline(always)]
    pub(super) fn read<T>(&self, read: impl FnOnce(&View<'_>) -> Result<T>) -> Result<T> {
        let version = self.engine().journal().version();
        read(&version.view(self.at.id, version.visible())?)
    }

    #[inline]
    pub(super) fn write(&self, op: Op, key: &[u8], value: &[u8]) -> Result<()> {
        let engine = self.engine();
        let apply = |commit: &Commit<'_>| engine.commit(None, commit, engine.config.durability);
        self.at.key_form.with(key, |key| Commit::with_one((op, self.at.id), key, value, apply))
    }

    /// Sets the value of `key`, or adds `value` to its set.
    #[inline]
    pub fn insert(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write(Op::insert_into(self.at.id), key.as_ref(), value.as_ref())
    }

    /// Removes every entry. That is durable at once, as are all commits before it.
    pub fn clear(&self) -> Result<()> {
        self.index().change_list(|transaction| transaction.table(self)?.clear())
    }

    /// As [`Snapshot::iter`].
    pub fn iter(&self) -> Iter {
        self.snapshot().iter()
    }

    /// As [`Snapshot::len`].
    pub fn len(&self) -> Result<u64> {
        self.snapshot().len()
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> Result<bool> {
        self.snapshot().is_empty()
    }

    /// The table as of now.
    pub fn snapshot(&self) -> Snapshot<K> {
        let version = self.engine().journal().kept_version();
        Snapshot::new(version.visible(), version, self.at.clone())
    }

    /// The index that the table is in.
    pub fn index(&self) -> HashIndex {
        HashIndex::of(self.handle.clone())
    }
}

#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl<K: SingleValued> Table<K> {
    /// The value of `key`.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.get_bytes(key.as_ref())
    }

    fn get_bytes(&self, key: &[u8]) -> Result<Option<Value>> {
        self.read(|view| Ok(view.get(key)?.map(Value::from)))
    }

    /// As [`Snapshot::get_many`].
    pub fn get_many(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<Option<Value>>> {
        self.read(|view| view.get_many(keys.into_iter(), Value::from))
    }

    /// Whether `key` has a value.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.read(|view| view.contains_key(key.as_ref()))
    }

    /// Removes `key` if it is there.
    #[inline]
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.write(Op::Remove, key.as_ref(), &[])
    }
}

#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl<K: MultiValued> Table<K> {
    /// Whether `value` is in the set of `key`.
    pub fn contains_pair(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool> {
        self.read(|view| {
            self.at.key_form.with(key.as_ref(), |key| view.contains_pair(key, value.as_ref()))
        })
    }

    /// Takes `value` out of the set of `key`, if it is there.
    pub fn remove_pair(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write(Op::RemoveMember, key.as_ref(), value.as_ref())
    }
}

#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl Table<Multi> {
    /// As [`Snapshot::get_all`].
    pub fn get_all(&self, key: impl AsRef<[u8]>) -> Values {
        self.snapshot().get_all(key)
    }

    /// The number of values that `key` has.
    pub fn count(&self, key: impl AsRef<[u8]>) -> Result<u64> {
        self.read(|view| view.count(key.as_ref()))
    }

    /// Removes `key` with all its values.
    pub fn remove_all(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.write(Op::Remove, key.as_ref(), &[])
    }
}

impl Table<Fingerprints> {
    /// As [`Snapshot::candidates`].
    pub fn candidates(&self, key: impl AsRef<[u8]>) -> Values {
        self.snapshot().candidates(key)
    }
}

#[cfg(feature = "btree")]
impl Table<crate::kind::Ordered> {
    /// As [`Snapshot::range`].
    pub fn range<B: AsRef<[u8]>>(&self, keys: impl std::ops::RangeBounds<B>) -> Iter {
        self.snapshot().range(keys)
    }
}

impl<K> Clone for Table<K> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), at: self.at.clone(), kind: PhantomData }
    }
}

impl<K: AnyKind> fmt::Debug for Table<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table")
            .field("kind", &self.at.id.kind())
            .field("path", &self.engine().path())
            .finish()
    }
}
