//! Reading and writing as one step.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::api::handle::{Handle, TableRef};
use crate::engine::Engine;
use crate::journal::{OwnWrites, Turn};
use crate::kind::{AnyKind, Map, Multi, MultiValued, SingleValued};
use crate::model::record::Op;
use crate::model::table_id::TableId;
use crate::read::{Version, View};
use crate::table::{ListChange, ListEdit};
use crate::wal::Lsn;
use crate::{AnyTable, Durability, Error, Result, Table, TableKind, Value};

/// Reads and writes that no other commit comes between. Dropping it discards the writes.
///
/// A transaction sees its own writes. It holds the writer's turn, so transactions are
/// serializable and never conflict, but other writers wait: keep it short. The turn ends before
/// the sync, so concurrent transactions share syncs. What it reads may thus still await its
/// sync; when it commits or is dropped, that is waited for.
///
/// Calls fail [as those of the index](crate::HashIndex#errors) do. After
/// [`TooLarge`](crate::Error::TooLarge) the transaction can go on.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let index = hashindex::HashIndex::open_or_create(folder.path().join("users.idx"))?;
/// let mut transaction = index.transaction()?;
/// assert!(transaction.try_insert("ada", "1815")?);
/// assert!(!transaction.try_insert("ada", "1852")?);
/// transaction.commit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a transaction that is dropped writes nothing"]
pub struct Transaction<'a> {
    handle: &'a Arc<Handle>,
    work: Work<'a>,
    default_table: TableRef,
    turn: HeldTurn<'a>,
}

/// The turn of a transaction, until its commit takes it.
struct HeldTurn<'a>(Option<Turn<'a>>);

pub(crate) struct Work<'a> {
    engine: &'a Arc<Engine>,
    pub(crate) version: Arc<Version>,
    own: OwnWrites,
}

impl Work<'_> {
    #[inline]
    pub(crate) fn view(&self, table: TableId) -> Result<View<'_>> {
        Ok(self
            .version
            .view(table, Lsn::MAX)?
            .with_own(self.own.buffer(&self.version.base.hasher)?))
    }

    pub(crate) fn push(&mut self, op: Op, table: TableId, key: &[u8], value: &[u8]) -> Result<()> {
        self.own.push(op, table, key, value, &self.engine.hasher)
    }

    fn edit_list(&mut self, table: TableId, edit: ListEdit) -> Result<()> {
        let at = self.own.end();
        edit.encode(|op, key, value| self.push(op, table, key, value))?;
        let base = self.version.base.with_list_changes(&[ListChange { at, table, edit }]);
        self.version = self.version.over(base);
        Ok(())
    }

    /// The id of a table that may be renamed or dropped.
    fn named_table(&self, name: &str) -> Result<TableId> {
        match self.version.table_named(name)?.id {
            TableId::DEFAULT => Err(Error::InvalidInput {
                problem: "the default table can be cleared, but not renamed or dropped".into(),
            }),
            id => Ok(id),
        }
    }
}

#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl<'a> Transaction<'a> {
    pub(crate) fn begin(handle: &'a Arc<Handle>) -> Result<Self> {
        Ok(Self::new(handle, handle.engine.journal().begin_transaction()?))
    }

    pub(crate) fn new(handle: &'a Arc<Handle>, (turn, version): (Turn<'a>, Arc<Version>)) -> Self {
        let engine = &handle.engine;
        let work = Work { engine, version, own: OwnWrites::default() };
        Self {
            handle,
            work,
            default_table: TableRef::default_of(handle),
            turn: HeldTurn(Some(turn)),
        }
    }

    pub(crate) fn work(&mut self) -> &mut Work<'a> {
        &mut self.work
    }

    /// Reads and writes `table` within this transaction.
    ///
    /// # Errors
    /// [`ForeignTable`](crate::Error::ForeignTable) or [`TableGone`](crate::Error::TableGone).
    pub fn table<'t, K: AnyKind>(
        &'t mut self,
        table: &'t Table<K>,
    ) -> Result<TransactionTable<'t, 'a, K>> {
        table.at.check_opening(self.default_table.opening)?;
        self.work.view(table.at.id)?;
        Ok(TransactionTable { work: &mut self.work, at: &table.at, kind: PhantomData })
    }

    fn default_table(&mut self) -> TransactionTable<'_, 'a, Map> {
        TransactionTable { work: &mut self.work, at: &self.default_table, kind: PhantomData }
    }

    /// The value of `key` in the default table.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        Ok(self.work.view(TableId::DEFAULT)?.get(key.as_ref())?.map(Value::from))
    }

    /// Whether `key` has a value in the default table.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.work.view(TableId::DEFAULT)?.contains_key(key.as_ref())
    }

    /// As [`TransactionTable::insert`], in the default table.
    pub fn insert(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.default_table().insert(key, value)
    }

    /// As [`TransactionTable::remove`], in the default table.
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Result<()> {
        self.default_table().remove(key)
    }

    /// As [`TransactionTable::try_insert`], in the default table.
    pub fn try_insert(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool> {
        self.default_table().try_insert(key, value)
    }

    /// As [`TransactionTable::compare_and_swap`], in the default table.
    pub fn compare_and_swap(
        &mut self,
        key: impl AsRef<[u8]>,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool> {
        self.default_table().compare_and_swap(key, expected, new)
    }

    /// As [`Batch::set_host_position`](crate::Batch::set_host_position).
    pub fn set_host_position(&mut self, position: u64) -> Result<()> {
        self.work.own.set_host_position(position, &self.work.engine.hasher)
    }

    /// The table called `name`, which is created empty and of `kind` if there is none.
    pub fn open_or_create_any_table(&mut self, name: &str, kind: TableKind) -> Result<AnyTable> {
        let base = &self.work.version.base;
        if base.catalogue.named(name).is_none() {
            base.catalogue.check_name_is_free(name)?;
            let id = self.work.engine.journal().new_table_id(kind)?;
            let fingerprint_secret = base.root.fingerprint_secret(id);
            self.work.edit_list(id, ListEdit::Create { name: name.into(), fingerprint_secret })?;
        }
        let table = self.work.version.table_named(name)?;
        if table.id.kind() != kind {
            return Err(Error::WrongKind {
                name: name.into(),
                expected: kind,
                found: table.id.kind(),
            });
        }
        Ok(Table::new(self.handle.clone(), self.default_table.sibling(table)))
    }

    /// Gives a table another name.
    pub fn rename_table(&mut self, name: &str, new_name: &str) -> Result<()> {
        let id = self.work.named_table(name)?;
        if name == new_name {
            return Ok(());
        }
        self.work.version.base.catalogue.check_name_is_free(new_name)?;
        self.work.edit_list(id, ListEdit::Rename(new_name.into()))
    }

    /// Has two tables trade their names.
    pub fn swap_tables(&mut self, name: &str, other_name: &str) -> Result<()> {
        let (id, other) = (self.work.named_table(name)?, self.work.named_table(other_name)?);
        self.work.edit_list(id, ListEdit::Rename(other_name.into()))?;
        self.work.edit_list(other, ListEdit::Rename(name.into()))
    }

    /// Removes a table.
    pub fn drop_table(&mut self, name: &str) -> Result<()> {
        self.work.edit_list(self.work.named_table(name)?, ListEdit::Drop)
    }

    /// Applies the writes, at the index's durability.
    pub fn commit(self) -> Result<()> {
        let durability = self.work.engine.config.durability;
        self.commit_with(durability)
    }

    /// Applies the writes, at a durability of their own.
    pub fn commit_with(mut self, durability: Durability) -> Result<()> {
        // The commit may have to merge the logs, and to reuse the pages that this version holds.
        drop(self.work.version);
        self.work.engine.commit_writes(self.turn.0.take(), &self.work.own.as_commit(), durability)
    }

    /// Discards the writes, as dropping does, and fails if what was read did not become durable.
    pub fn abort(mut self) -> Result<()> {
        self.turn.0.take().map_or(Ok(()), Turn::abandon)
    }
}

impl Drop for HeldTurn<'_> {
    fn drop(&mut self) {
        // The commit that this waited for reports the same failure.
        let _ = self.0.take().map(Turn::abandon);
    }
}

/// One table within a [`Transaction`]. The calls are those of [`Table`], and a few more.
pub struct TransactionTable<'t, 'a, K> {
    work: &'t mut Work<'a>,
    pub(super) at: &'t TableRef,
    kind: PhantomData<K>,
}

#[expect(clippy::missing_errors_doc, reason = "the transaction's text lists them")]
impl<K: AnyKind> TransactionTable<'_, '_, K> {
    fn view(&self) -> Result<View<'_>> {
        self.work.view(self.at.id)
    }

    pub(super) fn push(&mut self, op: Op, key: &[u8], value: &[u8]) -> Result<()> {
        self.at.key_form.with(key, |key| self.work.push(op, self.at.id, key, value))
    }

    /// Sets the value of `key`, or adds `value` to its set.
    pub fn insert(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.push(Op::insert_into(self.at.id), key.as_ref(), value.as_ref())
    }

    /// Removes every entry.
    pub fn clear(&mut self) -> Result<()> {
        self.work.edit_list(self.at.id, ListEdit::Clear)
    }
}

#[expect(clippy::missing_errors_doc, reason = "the transaction's text lists them")]
impl<K: SingleValued> TransactionTable<'_, '_, K> {
    /// The value of `key`.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        Ok(self.view()?.get(key.as_ref())?.map(Value::from))
    }

    /// Whether `key` has a value.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.view()?.contains_key(key.as_ref())
    }

    /// Removes `key` if it is there.
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Result<()> {
        self.push(Op::Remove, key.as_ref(), &[])
    }

    /// Inserts only if `key` has no value, and says whether it did.
    pub fn try_insert(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool> {
        if self.contains_key(&key)? {
            return Ok(false);
        }
        self.insert(key, value).map(|()| true)
    }

    /// Sets `key` to `new` only if it is `expected`, and says whether it did. `None` is absence.
    pub fn compare_and_swap(
        &mut self,
        key: impl AsRef<[u8]>,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool> {
        if self.view()?.get(key.as_ref())? != expected.map(Cow::Borrowed) {
            return Ok(false);
        }
        match new {
            Some(value) => self.insert(key, value)?,
            None => self.remove(key)?,
        }
        Ok(true)
    }
}

#[expect(clippy::missing_errors_doc, reason = "the transaction's text lists them")]
impl<K: MultiValued> TransactionTable<'_, '_, K> {
    /// Whether `value` is in the set of `key`.
    pub fn contains_pair(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool> {
        self.at.key_form.with(key.as_ref(), |key| self.view()?.contains_pair(key, value.as_ref()))
    }

    /// Visits the values, or the candidates, of `key` in byte order.
    pub fn for_each_value(&self, key: impl AsRef<[u8]>, visit: impl FnMut(&[u8])) -> Result<()> {
        self.at.key_form.with(key.as_ref(), |key| self.view()?.for_each_member(key, visit))
    }

    /// Takes `value` out of the set of `key`, if it is there.
    pub fn remove_pair(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.push(Op::RemoveMember, key.as_ref(), value.as_ref())
    }
}

#[expect(clippy::missing_errors_doc, reason = "the transaction's text lists them")]
impl TransactionTable<'_, '_, Multi> {
    /// The number of values that `key` has.
    pub fn count(&self, key: impl AsRef<[u8]>) -> Result<u64> {
        self.view()?.count(key.as_ref())
    }

    /// Removes `key` with all its values.
    pub fn remove_all(&mut self, key: impl AsRef<[u8]>) -> Result<()> {
        self.push(Op::Remove, key.as_ref(), &[])
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.work.engine.path()).finish()
    }
}

impl<K: AnyKind> fmt::Debug for TransactionTable<'_, '_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TransactionTable").field(&self.at.id.kind()).finish()
    }
}
