//! The handle on an index file.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::api::handle::{Handle, TableRef};
use crate::api::layout::Layout;
use crate::engine::Engine;
use crate::kind::Schema;
use crate::{
    AnyTable, Batch, BulkLoader, BulkOptions, Durability, Error, Iter, Options, Recovery, Result,
    Snapshot, Stats, Table, TableInfo, TableKind, Transaction, Value,
};

/// An open index file: its default table, and the way to its named ones.
///
/// Clones share the one opening, and any thread may use any of them. Reads never wait. The
/// index closes when its last clone or [`Table`] is dropped; [`close`](Self::close) does the same
/// and reports errors.
///
/// The files are mapped into memory by default. As with any map, it is undefined behaviour for
/// another program to overwrite or shorten them during a call, or while bytes of them are borrowed.
///
/// # Errors
///
/// Any call that reads can fail with [`Error::Damaged`], [`Error::Io`] or [`Error::Closed`]. It gets
/// [`Error::Replaced`] once the file has been overwritten, and [`Error::Forked`] in a child of `fork`.
///
/// Any call that writes can also fail with [`Error::TooLarge`], [`Error::ReadOnly`] or
/// [`Error::TransactionOpen`], and has then changed nothing. If it fails with [`Error::Io`], it
/// may or may not have been stored: reads go on, and writes get [`Error::WritesStopped`] until
/// the index is reopened. The same follows [`Error::Replaced`]. Only a call that finds no file
/// descriptor, or a commit that is refused room on a full volume, leaves writes going.
///
/// A checkpoint that meets damage stops writes in the same way. A commit that was waiting for it
/// gets [`Error::Damaged`] or [`Error::WritesStopped`], and is not stored. Commits that are in the
/// log stay readable, even if that takes more memory than the budget.
#[derive(Clone)]
pub struct HashIndex {
    pub(crate) table: Table,
}

/// Opening and closing.
impl HashIndex {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self::of(Handle::new(engine))
    }

    pub(crate) fn of(handle: Arc<Handle>) -> Self {
        let at = TableRef::default_of(&handle);
        Self { table: Table::new(handle, at) }
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        self.table.engine()
    }

    /// Opens an index for writing, and recovers it if it was not closed. Never creates one.
    ///
    /// # Errors
    /// [`Error::Io`] if the file is missing, and [`Error::Locked`] if it has a writer. A file that
    /// gives [`Error::NotAnIndex`], [`Error::Truncated`], [`Error::NewerFormat`] or
    /// [`Error::Damaged`] is left untouched. Damage among the entries does not hinder opening: it
    /// fails the reads that meet it, and stops writes once the log is to be merged into it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    /// Opens an index for writing, or creates an empty one if there is no such file or it has
    /// no bytes.
    ///
    /// # Errors
    /// As for [`Self::open`], and [`Error::OrphanedLog`] if logs lie there without their index.
    pub fn open_or_create(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open_or_create(path)
    }

    /// Opens an index without writing anything, even beside a writer in another process. The
    /// handle sees the commits made so far, and later ones after [`Self::refresh`].
    ///
    /// # Errors
    /// As for [`Self::open`]. A writer gives [`Error::Locked`] only where locks cover whole files:
    /// on NFS or SMB from Unix, and on systems other than Linux, macOS and Windows.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open_read_only(path)
    }

    /// Starts to choose how to open an index.
    pub fn options() -> Options {
        Options::new()
    }

    /// Starts to build a new index from entries in any order. [`BulkOptions`] has the choices.
    ///
    /// # Errors
    /// As for [`BulkOptions::create`].
    pub fn bulk_loader(path: impl AsRef<Path>) -> Result<BulkLoader> {
        BulkOptions::new().create(path)
    }

    /// Merges the log, shrinks a wasteful file, and leaves the index as one file. It closes all
    /// clones and tables too. Snapshots stay readable.
    ///
    /// # Errors
    /// As for [any write](Self#errors). The index is closed all the same, unless the error is
    /// [`Error::TransactionOpen`], and the next opening recovers it.
    pub fn close(self) -> Result<()> {
        self.engine().close()
    }

    /// The index file's path, absolute and without links.
    pub fn path(&self) -> &Path {
        self.engine().path()
    }

    /// What opening found in the log, or `None` if there was no log.
    pub fn recovery(&self) -> Option<Recovery> {
        self.engine().recovery
    }

    /// Has a read-only handle catch up with the writer. It does nothing to a writer's handle.
    ///
    /// # Errors
    /// As for [`Options::open_read_only`]. The handle then sees what it saw before.
    pub fn refresh(&self) -> Result<()> {
        self.engine().refresh()
    }

    /// Whether the path now names another file, or none. This handle keeps the old file.
    ///
    /// # Errors
    /// [`Error::Io`] if the path cannot be looked up.
    pub fn is_replaced(&self) -> Result<bool> {
        self.engine().is_replaced()
    }
}

/// The default table. [`Self::default_table`] has the rest of its calls.
#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl HashIndex {
    /// The value of `key`.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.table.get(key)
    }

    /// The values of many keys, as of one moment. Several times faster than a `get` for each.
    pub fn get_many(
        &self,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Vec<Option<Value>>> {
        self.table.get_many(keys)
    }

    /// Whether `key` has a value.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.table.contains_key(key)
    }

    /// Sets the value of `key`, as one commit.
    #[inline]
    pub fn insert(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.table.insert(key, value)
    }

    /// Removes `key` if it is there, as one commit.
    #[inline]
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.table.remove(key)
    }

    /// Gives `key` what `change` makes of its value, as one commit, and returns that. `None` is absence.
    pub fn update<V: AsRef<[u8]>>(
        &self,
        key: impl AsRef<[u8]>,
        change: impl FnOnce(Option<Value>) -> Option<V>,
    ) -> Result<Option<V>> {
        self.table.update(key, change)
    }

    /// Removes `key`, as one commit, and returns the value that it had.
    pub fn take(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.table.take(key)
    }

    /// All entries as of now, in the order of their hashes.
    pub fn iter(&self) -> Iter {
        self.table.iter()
    }

    /// The entries that [`Self::iter`] gives after `key`, for [paging](Table::iter_after).
    pub fn iter_after(&self, key: impl AsRef<[u8]>) -> Iter {
        self.table.iter_after(key)
    }

    /// The number of entries, at the cost that [`Snapshot::len`] states.
    pub fn len(&self) -> Result<u64> {
        self.table.len()
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> Result<bool> {
        self.table.is_empty()
    }

    /// The index as of now. [`Snapshot::table`] reaches the named tables at the same moment.
    pub fn snapshot(&self) -> Snapshot {
        self.table.snapshot()
    }

    /// Figures on the default table and on the file.
    pub fn stats(&self) -> Result<Stats> {
        self.table.stats()
    }

    /// The table that this type's own calls use. Its name is empty.
    pub fn default_table(&self) -> &Table {
        &self.table
    }
}

/// Commits and upkeep.
#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl HashIndex {
    /// Applies all of `batch` or none of it, at the index's durability.
    pub fn commit(&self, batch: &Batch) -> Result<()> {
        self.commit_with(batch, self.engine().config.durability)
    }

    /// As [`Self::commit`], at a durability of its own.
    pub fn commit_with(&self, batch: &Batch, durability: Durability) -> Result<()> {
        self.engine().commit_writes(
            None,
            &batch.writes_for(&self.table.at)?.as_commit(),
            durability,
        )
    }

    /// Waits for the writer's turn, and starts a transaction that holds it.
    pub fn transaction(&self) -> Result<Transaction<'_>> {
        Transaction::begin(&self.table.handle)
    }

    /// Starts a transaction, or gives `None` at once if another writer has the turn or is owed it.
    pub fn try_transaction(&self) -> Result<Option<Transaction<'_>>> {
        let begun = self.engine().journal().try_begin_transaction()?;
        Ok(begun.map(|begun| Transaction::new(&self.table.handle, begun)))
    }

    /// Makes all earlier commits durable, and the submitted ones too.
    pub fn sync(&self) -> Result<()> {
        let journal = self.engine().journal();
        journal.follow_submissions().and_then(|()| journal.sync())
    }

    /// The host's position that the last commit or load with one carried. Right after opening,
    /// the index holds exactly the commits up to it, if every commit carries one.
    pub fn host_position(&self) -> Option<u64> {
        self.engine().journal().host_positions().applied
    }

    /// The host's position that is sure to survive a crash. The host may cut its log up to there.
    pub fn durable_host_position(&self) -> Option<u64> {
        self.engine().journal().host_positions().durable
    }

    /// Merges all earlier commits into the pages. That also happens unasked as the log fills.
    pub fn checkpoint(&self) -> Result<()> {
        self.engine().checkpoint()
    }

    /// Does one bounded step of a checkpoint that is due, and says whether more are. For hosts
    /// that chose [`Checkpoints::Manual`](crate::Checkpoints::Manual).
    pub fn checkpoint_step(&self) -> Result<bool> {
        self.engine().checkpoint_step()
    }

    /// Packs the pages, shrinks the file and removes merged logs, in slices, while reads and writes
    /// go on. What old snapshots still read stays.
    pub fn compact(&self) -> Result<()> {
        self.engine().compact()
    }

    /// Reads the whole file into the operating system's cache, in long reads and where possible
    /// into huge pages, so that no lookup waits for the disk. Each page is still checked when it
    /// is first met. Of a file that is larger than memory it reads only the branches, which answer
    /// most misses. It does nothing outside Linux and macOS.
    pub fn warm(&self) {
        self.engine().journal().version().base.warm();
    }

    /// Reads and checks everything. [`Error::Damaged`] lists every damaged, leaked or doubly
    /// used page, and the hashes that each puts out of reach. It also lists the end of a log that
    /// this handle has [dropped](Recovery::dropped_torn_tail).
    pub fn verify(&self) -> Result<()> {
        self.engine().verify()
    }
}

/// Named tables. A change to them through these calls is durable at once, as are all commits before
/// it. A [`Transaction`] has the same calls, to make such changes with others.
impl HashIndex {
    /// The table called `name`.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`], and [`Error::WrongKind`] or [`Error::WrongTypes`] if it is not a `K`.
    pub fn open_table<K: Schema>(&self, name: &str) -> Result<Table<K>> {
        self.open_as(name, Some(&Layout::of::<K>())).map(Table::cast)
    }

    /// The table called `name`, of whichever kind it is.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`].
    pub fn open_any_table(&self, name: &str) -> Result<AnyTable> {
        self.open_as(name, None)
    }

    pub(super) fn open_as(&self, name: &str, layout: Option<&Layout>) -> Result<AnyTable> {
        self.table.handle.open_table(&self.engine().journal().version(), name, layout)
    }

    /// The table called `name`, which is created empty if there is none.
    ///
    /// # Errors
    /// [`Error::WrongKind`] or [`Error::WrongTypes`] if it is not a `K`, and as for [any write](Self#errors).
    pub fn open_or_create_table<K: Schema>(&self, name: &str) -> Result<Table<K>> {
        self.open_or_create_as(name, &Layout::of::<K>()).map(Table::cast)
    }

    /// The table called `name`, which is created empty and of `kind` if there is none.
    ///
    /// # Errors
    /// [`Error::WrongKind`] if it is of another kind, and as for [any write](Self#errors).
    pub fn open_or_create_any_table(&self, name: &str, kind: TableKind) -> Result<AnyTable> {
        self.open_or_create_as(name, &Layout::new(kind, None))
    }

    fn open_or_create_as(&self, name: &str, layout: &Layout) -> Result<AnyTable> {
        match self.open_as(name, Some(layout)) {
            Err(Error::NoSuchTable { .. }) => {
                self.change_list(|transaction| transaction.open_or_create(name, layout))
            }
            opened => opened,
        }
    }

    /// Gives the table called `name` the types of `K`, in place of any that it has, and opens it. No
    /// entry changes. Writers wait while it reads them all, to make sure that they are of those types.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`], [`Error::WrongKind`], [`Error::CannotDecode`] for an entry, and as for
    /// [any write](Self#errors).
    pub fn set_table_types<K: Schema>(&self, name: &str) -> Result<Table<K>> {
        self.change_list(|transaction| transaction.set_table_types(name))
    }

    /// The named tables, oldest first.
    pub fn tables(&self) -> Vec<TableInfo> {
        self.snapshot().tables()
    }

    /// Gives a table another name. Handles on it stay valid. Its own name changes nothing.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`], [`Error::TableExists`], and as for [any write](Self#errors).
    pub fn rename_table(&self, name: &str, new_name: &str) -> Result<()> {
        self.change_list(|transaction| transaction.rename_table(name, new_name))
    }

    /// Removes a table. Handles on it then get [`Error::TableGone`]; snapshots keep it.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`], and as for [any write](Self#errors).
    pub fn drop_table(&self, name: &str) -> Result<()> {
        self.change_list(|transaction| transaction.drop_table(name))
    }

    /// Has two tables trade their names. Each handle stays with its table.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`], and as for [any write](Self#errors).
    pub fn swap_tables(&self, name: &str, other_name: &str) -> Result<()> {
        self.change_list(|transaction| transaction.swap_tables(name, other_name))
    }

    /// Runs `change` in a synced transaction of its own.
    pub(super) fn change_list<T>(
        &self,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = self.transaction()?;
        let changed = change(&mut transaction).map_err(|error| match error {
            Error::Replaced { .. } => self.engine().journal().stop(error),
            _ => error,
        })?;
        transaction.commit_with(Durability::Synced).map(|()| changed)
    }
}

impl fmt::Debug for HashIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HashIndex").field(&self.path()).finish()
    }
}
