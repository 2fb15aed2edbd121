//! What a caller expects of a table, and the check against what the file says of it.

use std::sync::Arc;

use crate::codec::{Bytes, Type};
use crate::kind::Schema;
use crate::table::StoredTable;
use crate::{Error, Result, TableKind, TableTypes};

/// A table's kind, and its types unless both are bytes.
pub(crate) struct Layout {
    pub(crate) kind: TableKind,
    pub(crate) types: Option<Arc<TableTypes>>,
}

impl TableTypes {
    /// The names that a table of the kind `K` stores.
    pub fn of<K: Schema>() -> Self {
        Self { key: K::Key::stored_name(), value: K::Value::stored_name() }
    }

    fn of_bytes() -> Self {
        Self { key: Bytes::stored_name(), value: Bytes::stored_name() }
    }

    /// Whether these types can read a table that has the `stored` ones.
    fn can_read(&self, stored: &Self) -> bool {
        let can_read = |ours: &String, stored| ours == stored || *ours == Bytes::stored_name();
        can_read(&self.key, &stored.key) && can_read(&self.value, &stored.value)
    }
}

impl Layout {
    pub(crate) fn new(kind: TableKind, types: Option<TableTypes>) -> Self {
        Self { kind, types: types.filter(|types| *types != TableTypes::of_bytes()).map(Arc::new) }
    }

    pub(crate) fn of<K: Schema>() -> Self {
        Self::new(K::TABLE_KIND, Some(TableTypes::of::<K>()))
    }

    pub(crate) fn check_sizes(&self) -> Result<()> {
        self.types.as_deref().map_or(Ok(()), TableTypes::check_sizes)
    }

    /// Fails unless `table` can be opened with this layout.
    pub(crate) fn check(&self, table: &StoredTable) -> Result<()> {
        let (name, found) = (|| table.name.as_deref().unwrap_or_default().into(), table.id.kind());
        if found != self.kind {
            return Err(Error::WrongKind { name: name(), expected: self.kind, found });
        }
        match (&self.types, &table.types) {
            (None, _) => Ok(()),
            (Some(ours), Some(stored)) if ours.can_read(stored) => Ok(()),
            (Some(ours), found) => Err(Error::WrongTypes {
                name: name(),
                expected: ours.clone(),
                found: found.clone(),
            }),
        }
    }
}
