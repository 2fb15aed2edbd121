//! The table whose kind is known only at run time.

use crate::api::layout::Layout;
use crate::kind::{Any, Schema};
use crate::model::table_id::TableId;
use crate::read::View;
use crate::{Result, Snapshot, Table, TableKind, Value, Values};

/// A table whose kind is a value and not a type, for hosts that read the kind from a schema of
/// their own, and for tools that work on any index.
///
/// It has all the calls that [`Table`] has for every kind, and goes into batches, transactions,
/// snapshots and bulk loads like any table. `values_of` and `remove_entry` stand in for the calls
/// that differ by kind, and `typed` leads to the rest. Its keys and values are bytes,
/// whatever types the table has.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let index = hashindex::HashIndex::open_or_create(folder.path().join("shop.idx"))?;
/// use hashindex::{TableKind, kind::Multi};
///
/// index.open_or_create_any_table("by city", TableKind::Multi)?.insert("London", "ada")?;
///
/// let table = index.open_any_table("by city")?;
/// assert_eq!(table.values_of("London").next().unwrap()?, "ada");
/// assert_eq!(table.typed::<Multi>().unwrap().count("London")?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub type AnyTable = Table<Any>;

impl<K: Schema> From<Table<K>> for AnyTable {
    fn from(table: Table<K>) -> Self {
        table.cast()
    }
}

impl AnyTable {
    /// A handle with all the calls of `K`, or `None` if the table is of another kind or other types.
    pub fn typed<K: Schema>(&self) -> Option<Table<K>> {
        suits::<K>(self.kind(), |check| self.read(check)).then(|| self.clone().cast())
    }
}

impl Snapshot<Any> {
    /// The same moment with all the calls of `K`, or `None` if the table is of another kind or other types.
    pub fn typed<K: Schema>(&self) -> Option<Snapshot<K>> {
        let Self { moment, at, .. } = self;
        suits::<K>(self.kind(), |check| check(&self.view()?))
            .then(|| Snapshot::new(moment.until, moment.version.clone(), at.clone()))
    }
}

/// Only types take a look at the table, through `read`. Bytes suit even one that is gone.
fn suits<K: Schema>(
    kind: TableKind,
    read: impl FnOnce(&dyn Fn(&View<'_>) -> Result<()>) -> Result<()>,
) -> bool {
    let layout = Layout::of::<K>();
    kind == layout.kind
        && (layout.types.is_none() || read(&|view| layout.check(view.table)).is_ok())
}

/// The values of one key of an [`AnyTable`], in byte order. A set is read as it is needed.
#[derive(Debug)]
pub struct AnyValues {
    single: Option<Result<Value>>,
    set: Option<Values>,
}

impl AnyValues {
    pub(super) fn new(
        table: TableId,
        single: impl FnOnce() -> Result<Option<Value>>,
        set: impl FnOnce() -> Values,
    ) -> Self {
        match table.holds_sets() {
            true => Self { single: None, set: Some(set()) },
            false => Self { single: single().transpose(), set: None },
        }
    }
}

impl Iterator for AnyValues {
    type Item = Result<Value>;

    fn next(&mut self) -> Option<Self::Item> {
        self.single.take().or_else(|| self.set.as_mut()?.next())
    }
}
