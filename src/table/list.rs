//! Changes to the list of tables: their log records, and what they do to a catalogue.
//!
//! A root's catalogue has all such changes from before the root's last log mark, and none from after
//! it. Whoever reads the log past that mark applies the later ones to a copy, in their order.

use std::sync::Arc;

use super::{Catalogue, StoredTable};
use crate::model::limits::MAX_NAME_BYTES;
use crate::model::record::{Op, Record};
use crate::model::table_id::{TableId, TableTypes};
use crate::wal::Lsn;

/// What a record does to a table as a whole.
#[derive(Clone)]
pub(crate) enum ListEdit {
    Create { name: Arc<str>, fingerprint_secret: u128 },
    Rename(Arc<str>),
    SetTypes(Arc<TableTypes>),
    Clear,
    Drop,
}

impl ListEdit {
    /// Calls `put` with the op, the key and the value of the edit's record.
    pub(crate) fn encode<T>(&self, put: impl FnOnce(Op, &[u8], &[u8]) -> T) -> T {
        match self {
            Self::Create { name, fingerprint_secret } => {
                put(Op::CreateTable, name.as_bytes(), &fingerprint_secret.to_le_bytes())
            }
            Self::Rename(name) => put(Op::RenameTable, name.as_bytes(), &[]),
            Self::SetTypes(types) => {
                put(Op::SetTypes, types.key.as_bytes(), types.value.as_bytes())
            }
            Self::Clear => put(Op::ClearTable, &[], &[]),
            Self::Drop => put(Op::DropTable, &[], &[]),
        }
    }
}

/// An edit of one table, with its record's place in the logs.
#[derive(Clone)]
pub(crate) struct ListChange {
    pub(crate) at: Lsn,
    pub(crate) table: TableId,
    pub(crate) edit: ListEdit,
}

impl ListChange {
    /// Gives `None` for a record of another sort, and for one that no writer could have logged.
    pub(crate) fn decode(at: Lsn, Record { op, table, pair }: Record<'_>) -> Option<Self> {
        let text = |bytes| str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_NAME_BYTES);
        let name = || text(pair.key()).filter(|name| !name.is_empty()).map(Arc::from);
        let edit = match op {
            _ if table.is_spare() => return None,
            Op::ClearTable => ListEdit::Clear,
            Op::SetTypes => {
                let (key, value) = (text(pair.key())?.into(), text(pair.value())?.into());
                ListEdit::SetTypes(Arc::new(TableTypes { key, value }))
            }
            _ if table == TableId::DEFAULT => return None,
            Op::CreateTable => {
                let fingerprint_secret = u128::from_le_bytes(pair.value().try_into().ok()?);
                ListEdit::Create { name: name()?, fingerprint_secret }
            }
            Op::RenameTable => ListEdit::Rename(name()?),
            Op::DropTable => ListEdit::Drop,
            _ => return None,
        };
        Some(Self { at, table, edit })
    }

    /// Whether the table loses its entries.
    pub(crate) fn discards(&self) -> bool {
        matches!(self.edit, ListEdit::Clear | ListEdit::Drop)
    }
}

impl Catalogue {
    /// Returns the table as it was, if the change has left its pages without an owner. A change to a
    /// table that is not listed does nothing, as salvage may have lost the table.
    pub(crate) fn apply(&mut self, change: &ListChange) -> Option<StoredTable> {
        let ListChange { at: cleared_at, table: id, ref edit } = *change;
        match edit {
            ListEdit::Create { name, fingerprint_secret } => {
                if self.get(id).is_none() {
                    let empty = StoredTable::new(id, Some(name), *fingerprint_secret);
                    self.add(StoredTable { cleared_at, ..empty });
                }
            }
            ListEdit::Rename(name) => self.get_mut(id)?.name = Some(name.clone()),
            ListEdit::SetTypes(types) => self.get_mut(id)?.types = Some(types.clone()),
            ListEdit::Clear => {
                let table = self.get_mut(id)?;
                let empty = StoredTable::new(id, table.name.as_deref(), table.fingerprint_secret);
                let empty = StoredTable { cleared_at, types: table.types.clone(), ..empty };
                return Some(std::mem::replace(table, empty)).filter(StoredTable::has_pages);
            }
            ListEdit::Drop => return self.remove(id).filter(StoredTable::has_pages),
        }
        None
    }
}
