//! The handle on one table.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::api::calls::{Owned, Target, impl_reads, impl_writes};
use crate::api::handle::{Handle, TableRef};
use crate::api::iter::Source;
use crate::codec::Encode;
use crate::engine::Engine;
use crate::journal::Commit;
use crate::kind::{AnyKind, Map, OneValue};
use crate::model::record::Op;
use crate::read::View;
use crate::{HashIndex, Result, Snapshot, TableKind, TableTypes, Transaction, TransactionTable};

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
    /// The names of its types, if it has any.
    pub types: Option<TableTypes>,
}

impl_reads!(Table<>, owned -> Owned<K::Value>);
impl_writes!(Table<>, [&] -> Result<()>);

#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl<K: AnyKind> Table<K> {
    pub(crate) fn new(handle: Arc<Handle>, at: TableRef) -> Self {
        Self { handle, at, kind: PhantomData }
    }

    /// Changes the type alone. The caller knows that `Other` suits the table.
    pub(super) fn cast<Other: AnyKind>(self) -> Table<Other> {
        Table::new(self.handle, self.at)
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.handle.engine
    }

    #[inline(always)]
    pub(super) fn read<T>(&self, read: impl FnOnce(&View<'_>) -> Result<T>) -> Result<T> {
        let version = self.engine().journal().version();
        read(&version.view(self.at.id, version.visible())?)
    }

    #[inline(always)]
    fn look_up<T>(
        &self,
        key: &[u8],
        keep: impl FnOnce(&[u8]) -> Result<T>,
        in_full: impl FnOnce(&View<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let version = self.engine().journal().version();
        version.look_up(self.at.id, key, keep, || {
            in_full(&version.view(self.at.id, version.visible())?)
        })
    }

    fn source(&self) -> Source {
        let version = self.engine().journal().kept_version();
        Source { until: version.visible(), version, own: None, table: self.at.id }
    }

    #[inline(always)]
    fn write(
        &self,
        op: Op,
        key: Result<impl AsRef<[u8]>>,
        value: Result<impl AsRef<[u8]>>,
    ) -> Result<()> {
        self.commit_one(op, key?.as_ref(), value?.as_ref())
    }

    #[inline]
    fn commit_one(&self, op: Op, key: &[u8], value: &[u8]) -> Result<()> {
        let engine = self.engine();
        let apply = |commit: &Commit<'_>| engine.commit(None, commit, engine.config.durability);
        self.at.key_form.with(key, |key| Commit::with_one((op, self.at.id), key, value, apply))
    }

    /// Runs `work` in a transaction of its own.
    fn transact<T>(
        &self,
        work: impl FnOnce(&mut TransactionTable<'_, '_, K>) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = Transaction::begin(&self.handle)?;
        let done = work(&mut transaction.table(self)?)?;
        transaction.commit().map(|()| done)
    }

    /// Removes every entry. That is durable at once, as are all commits before it.
    pub fn clear(&self) -> Result<()> {
        self.index().change_list(|transaction| transaction.table(self)?.clear())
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

/// Writes that read first. Each is a [transaction](Transaction) of its own, so no other write comes between.
#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl<K: OneValue> Table<K> {
    /// Inserts only if `key` has no value, and says whether it did.
    pub fn try_insert(
        &self,
        key: impl Encode<K::Key>,
        value: impl Encode<K::Value>,
    ) -> Result<bool> {
        self.transact(|table| table.try_insert(key, value))
    }

    /// Sets `key` to `new` only if it is `expected`, and says whether it did. `None` is absence.
    pub fn compare_and_swap(
        &self,
        key: impl Encode<K::Key>,
        expected: Option<&Target<K::Value>>,
        new: Option<&Target<K::Value>>,
    ) -> Result<bool>
    where
        for<'v> &'v Target<K::Value>: Encode<K::Value>,
    {
        self.transact(|table| table.compare_and_swap(key, expected, new))
    }

    /// Gives `key` what `change` makes of its value, and returns that. `None` is absence.
    /// Other writers wait while `change` runs.
    pub fn update<V: Encode<K::Value>>(
        &self,
        key: impl Encode<K::Key>,
        change: impl FnOnce(Option<Owned<K::Value>>) -> Option<V>,
    ) -> Result<Option<V>> {
        self.transact(|table| table.update(key, change))
    }

    /// Removes `key`, and returns the value that it had.
    pub fn take(&self, key: impl Encode<K::Key>) -> Result<Option<Owned<K::Value>>> {
        self.transact(|table| table.take(key))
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
