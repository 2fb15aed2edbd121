//! Reading and writing as one step.

mod list;
mod table;
mod work;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use table::TransactionTable;
use work::{Undo, Work};

use crate::api::calls::get_many;
use crate::api::handle::{Handle, TableRef};
use crate::codec::{Bytes, owned};
use crate::journal::Turn;
use crate::kind::{AnyKind, Map};
use crate::model::table_id::TableId;
use crate::read::Version;
use crate::{Durability, Error, Iter, Result, Table, Value};

/// Reads and writes that no other commit comes between. Dropping it discards the writes.
///
/// A transaction sees its own writes. It holds the writer's turn, so transactions are
/// serializable and never conflict, but other writers wait: keep it short. The turn ends before
/// the sync, so concurrent transactions share syncs. What it reads may thus still await its
/// sync; when it commits or is dropped, that is waited for.
///
/// Calls fail [as those of the index](crate::HashIndex#errors) do. One that fails has changed
/// nothing, and the transaction can go on.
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
    /// The savepoints that still stand, oldest first, each under its number.
    savepoints: Vec<(u64, Undo)>,
    turn: HeldTurn<'a>,
}

/// The turn of a transaction, until its commit takes it.
struct HeldTurn<'a>(Option<Turn<'a>>);

/// A moment in a [`Transaction`] that it can [go back to](Transaction::rollback_to).
#[derive(Clone, Debug)]
pub struct Savepoint(u64);

/// The default table. [`Self::default_table`] has the rest of its calls.
#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl<'a> Transaction<'a> {
    /// The table that this type's own calls use.
    pub fn default_table(&mut self) -> TransactionTable<'_, 'a, Map> {
        TransactionTable::new(&mut self.work, &self.default_table)
    }

    /// The value of `key`.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        Ok(self.work.view(TableId::DEFAULT)?.get(key.as_ref())?.map(Value::from))
    }

    /// The values of many keys. Several times faster than a `get` for each.
    pub fn get_many(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<Option<Value>>> {
        get_many::<Bytes, _>(&self.work.view(TableId::DEFAULT)?, keys.into_iter(), owned::<Bytes>)
    }

    /// Whether `key` has a value.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.work.view(TableId::DEFAULT)?.contains_key(key.as_ref())
    }

    /// All entries as of now, in the order of their hashes. The transaction may write meanwhile.
    pub fn iter(&self) -> Iter {
        Iter::of_ranks(self.work.source(TableId::DEFAULT), 0..=u64::MAX)
    }

    /// The number of entries, at the cost that [`Table::len`] states.
    pub fn len(&self) -> Result<u64> {
        self.work.view(TableId::DEFAULT)?.len()
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> Result<bool> {
        self.work.view(TableId::DEFAULT)?.is_empty()
    }

    /// Sets the value of `key`.
    pub fn insert(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.default_table().insert(key, value)
    }

    /// Removes `key` if it is there.
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Result<()> {
        self.default_table().remove(key)
    }

    /// Inserts only if `key` has no value, and says whether it did.
    pub fn try_insert(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool> {
        self.default_table().try_insert(key, value)
    }

    /// Sets `key` to `new` only if it is `expected`, and says whether it did. `None` is absence.
    pub fn compare_and_swap(
        &mut self,
        key: impl AsRef<[u8]>,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<bool> {
        self.default_table().compare_and_swap(key, expected, new)
    }

    /// Gives `key` what `change` makes of its value, and returns that. `None` is absence.
    pub fn update<V: AsRef<[u8]>>(
        &mut self,
        key: impl AsRef<[u8]>,
        change: impl FnOnce(Option<Value>) -> Option<V>,
    ) -> Result<Option<V>> {
        self.default_table().update(key, change)
    }

    /// Removes `key`, and returns the value that it had.
    pub fn take(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.default_table().take(key)
    }
}

/// Other tables, savepoints, and the end.
#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl<'a> Transaction<'a> {
    pub(crate) fn begin(handle: &'a Arc<Handle>) -> Result<Self> {
        Ok(Self::new(handle, handle.engine.journal().begin_transaction()?))
    }

    pub(crate) fn new(handle: &'a Arc<Handle>, (turn, version): (Turn<'a>, Arc<Version>)) -> Self {
        let (work, default_table) =
            (Work::new(&handle.engine, version), TableRef::default_of(handle));
        Self { handle, work, default_table, savepoints: Vec::new(), turn: HeldTurn(Some(turn)) }
    }

    pub(crate) fn work(&mut self) -> &mut Work<'a> {
        &mut self.work
    }

    /// Reads and writes `table` within this transaction.
    ///
    /// # Errors
    /// [`Error::ForeignTable`] or [`Error::TableGone`].
    pub fn table<'t, K: AnyKind>(
        &'t mut self,
        table: &'t Table<K>,
    ) -> Result<TransactionTable<'t, 'a, K>> {
        table.at.check_opening(self.default_table.opening)?;
        self.work.version.view(table.at.id, self.work.own.end())?;
        Ok(TransactionTable::new(&mut self.work, &table.at))
    }

    /// As [`Batch::set_host_position`](crate::Batch::set_host_position).
    pub fn set_host_position(&mut self, position: u64) -> Result<()> {
        self.work.own.set_host_position(position, &self.work.engine.hasher)
    }

    /// Marks the transaction's present state.
    pub fn savepoint(&mut self) -> Savepoint {
        static SAVEPOINTS: AtomicU64 = AtomicU64::new(0);
        let number = SAVEPOINTS.fetch_add(1, Relaxed);
        self.savepoints.push((number, self.work.undo_point()));
        Savepoint(number)
    }

    /// Undoes all that the transaction has done since `savepoint`, to entries, tables and the host's
    /// position. That savepoint can be used again, and later ones cannot.
    ///
    /// # Errors
    /// [`Error::InvalidInput`] for a savepoint that a rollback has passed, or of another transaction.
    pub fn rollback_to(&mut self, savepoint: &Savepoint) -> Result<()> {
        let Ok(index) = self.savepoints.binary_search_by_key(&savepoint.0, |(number, _)| *number)
        else {
            let problem = "the savepoint is of another transaction, or a rollback has passed it";
            return Err(Error::InvalidInput { problem: problem.into() });
        };
        self.savepoints.truncate(index + 1);
        let undo = &mut self.savepoints[index].1;
        self.work.undo(undo);
        *undo = self.work.undo_point();
        Ok(())
    }

    /// Applies the writes, at the index's durability.
    pub fn commit(self) -> Result<()> {
        let durability = self.work.engine.config.durability;
        self.commit_with(durability)
    }

    /// Applies the writes, at a durability of their own.
    pub fn commit_with(mut self, durability: Durability) -> Result<()> {
        // The commit may have to merge the logs, and to reuse the pages that these versions hold.
        drop((self.work.version, self.savepoints));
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

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.work.engine.path()).finish()
    }
}
