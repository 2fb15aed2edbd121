//! Changes that commit together.

use std::fmt;
use std::marker::PhantomData;

use crate::api::calls::impl_writes;
use crate::api::handle::{Opening, TableRef};
use crate::journal::Writes;
use crate::kind::AnyKind;
use crate::model::record::Op;
use crate::model::table_id::TableId;
use crate::{Error, Result, Table};

/// Changes that [`HashIndex::commit`](crate::HashIndex::commit) applies in order, all or none.
///
/// Adding never fails. A change past a [limit](crate::limits), one that its codec refuses, or one to
/// another index's table makes the commit fail instead.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let index = hashindex::HashIndex::open_or_create(folder.path().join("shop.idx"))?;
/// use hashindex::{Batch, kind::Multi};
///
/// let by_city = index.open_or_create_table::<Multi>("by city")?;
/// let mut batch = Batch::new();
/// batch.insert("ada", "London");
/// batch.table(&by_city).insert("London", "ada");
/// index.commit(&batch)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Batch {
    writes: Writes,
    len: usize,
    /// Of the tables that were named.
    opening: Option<Opening>,
    refusal: Option<Box<Error>>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the value of `key` in the default table.
    #[inline]
    pub fn insert(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.push(Op::Insert, TableId::DEFAULT, key.as_ref(), value.as_ref());
    }

    /// Removes `key` from the default table.
    #[inline]
    pub fn remove(&mut self, key: impl AsRef<[u8]>) {
        self.push(Op::Remove, TableId::DEFAULT, key.as_ref(), &[]);
    }

    /// Adds changes to `table`.
    pub fn table<'a, K: AnyKind>(&'a mut self, table: &'a Table<K>) -> BatchTable<'a, K> {
        let checked = table.at.check_opening(*self.opening.get_or_insert(table.at.opening));
        self.remember(checked);
        BatchTable { batch: self, at: &table.at, kind: PhantomData }
    }

    /// Has the commit carry a position in the host's own log, even if it changes nothing. See
    /// [`HashIndex::host_position`](crate::HashIndex::host_position).
    pub fn set_host_position(&mut self, position: u64) {
        let pushed = self.writes.set_host_position(position);
        self.remember(pushed);
    }

    /// The number of changes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no changes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Makes the batch as new, and keeps its memory.
    pub fn clear(&mut self) {
        self.writes.clear();
        (self.len, self.opening, self.refusal) = (0, None, None);
    }

    #[inline(always)]
    fn push(&mut self, op: Op, table: TableId, key: &[u8], value: &[u8]) {
        let pushed = self.writes.push(op, table, key, value);
        self.remember(pushed);
        self.len += 1;
    }

    #[inline(always)]
    fn remember(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.refusal.get_or_insert_with(|| error.into());
        }
    }

    /// The changes, if the index that `table` is in may take them.
    pub(crate) fn writes_for(&self, table: &TableRef) -> Result<&Writes> {
        self.opening.map_or(Ok(()), |opening| table.check_opening(opening))?;
        self.refusal.as_deref().cloned().map_or(Ok(&self.writes), Err)
    }
}

/// Adds changes to one table to a [`Batch`]. The calls are the writes of [`Table`] that do not read.
pub struct BatchTable<'a, K> {
    batch: &'a mut Batch,
    pub(super) at: &'a TableRef,
    kind: PhantomData<K>,
}

impl_writes!(BatchTable<'_>, [&mut]);

impl<K: AnyKind> BatchTable<'_, K> {
    #[inline(always)]
    fn write(&mut self, op: Op, key: Result<impl AsRef<[u8]>>, value: Result<impl AsRef<[u8]>>) {
        match (key, value) {
            (Ok(key), Ok(value)) => self.push(op, key.as_ref(), value.as_ref()),
            (Err(error), _) | (_, Err(error)) => self.batch.remember(Err(error)),
        }
    }

    #[inline]
    fn push(&mut self, op: Op, key: &[u8], value: &[u8]) {
        self.at.key_form.with(key, |key| self.batch.push(op, self.at.id, key, value));
    }

    /// Removes every entry, with those that the batch has added so far.
    pub fn clear(&mut self) {
        self.batch.push(Op::ClearTable, self.at.id, &[], &[]);
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len).finish_non_exhaustive()
    }
}

impl<K> fmt::Debug for BatchTable<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BatchTable").field(&self.batch).finish()
    }
}
