//! The list of tables within a transaction. The index's own calls on the list come here too.

use std::sync::Arc;

use super::Transaction;
use crate::api::layout::Layout;
use crate::kind::Schema;
use crate::model::table_id::TableId;
use crate::table::ListEdit;
use crate::{AnyTable, Error, Iter, Result, Table, TableInfo, TableKind, TableTypes};

/// Named tables. Changes to them commit with the transaction, and go if it does not. Handles on the
/// tables that it made then get [`Error::TableGone`].
impl Transaction<'_> {
    /// The table called `name`.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`], and [`Error::WrongKind`] or [`Error::WrongTypes`] if it is not a `K`.
    pub fn open_table<K: Schema>(&self, name: &str) -> Result<Table<K>> {
        self.handle.open_table(&self.work.version, name, Some(&Layout::of::<K>()))
    }

    /// The table called `name`, of whichever kind it is.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`].
    pub fn open_any_table(&self, name: &str) -> Result<AnyTable> {
        self.handle.open_table(&self.work.version, name, None)
    }

    /// The table called `name`, which is created empty if there is none.
    ///
    /// # Errors
    /// [`Error::WrongKind`] or [`Error::WrongTypes`] if it is not a `K`, and [`Error::TooLarge`].
    pub fn open_or_create_table<K: Schema>(&mut self, name: &str) -> Result<Table<K>> {
        self.open_or_create(name, &Layout::of::<K>()).map(Table::cast)
    }

    /// The table called `name`, which is created empty and of `kind` if there is none.
    ///
    /// # Errors
    /// [`Error::WrongKind`] if it is of another kind, and [`Error::TooLarge`].
    pub fn open_or_create_any_table(&mut self, name: &str, kind: TableKind) -> Result<AnyTable> {
        self.open_or_create(name, &Layout::new(kind, None))
    }

    pub(crate) fn open_or_create(&mut self, name: &str, layout: &Layout) -> Result<AnyTable> {
        let base = &self.work.version.base;
        if base.catalogue.named(name).is_none() {
            base.catalogue.check_name_is_free(name).and_then(|()| layout.check_sizes())?;
            let id = self.work.engine.journal().new_table_id(layout.kind)?;
            let fingerprint_secret = base.root.fingerprint_secret(id);
            let create = ListEdit::Create { name: name.into(), fingerprint_secret };
            let edits = [create].into_iter().chain(layout.types.clone().map(ListEdit::SetTypes));
            self.work.edit_list(edits.map(|edit| (id, edit)))?;
        }
        self.handle.open_table(&self.work.version, name, Some(layout))
    }

    /// Gives the table called `name` the types of `K`, in place of any that it has, and opens it. No
    /// entry changes. It reads them all, to make sure that they are of those types.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`], [`Error::WrongKind`], and [`Error::CannotDecode`] for an entry.
    pub fn set_table_types<K: Schema>(&mut self, name: &str) -> Result<Table<K>> {
        let layout = Layout::new(K::TABLE_KIND, None);
        let table: Table<K> = self.handle.open_table(&self.work.version, name, Some(&layout))?;
        let types = Arc::new(TableTypes::of::<K>());
        if self.work.view(table.at.id)?.table.types.as_ref() != Some(&types) {
            types.check_sizes()?;
            let source = self.work.source(table.at.id);
            Iter::<K::ListedKey, K::Value>::of_ranks(source, 0..=u64::MAX).visit(|_, _| ())?;
            self.work.edit_list([(table.at.id, ListEdit::SetTypes(types))])?;
        }
        Ok(table)
    }

    /// The named tables, oldest first.
    pub fn tables(&self) -> Vec<TableInfo> {
        self.work.version.table_infos()
    }

    /// Gives a table another name. Handles on it stay valid. Its own name changes nothing.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`], [`Error::TableExists`] and [`Error::TooLarge`].
    pub fn rename_table(&mut self, name: &str, new_name: &str) -> Result<()> {
        let id = self.named_table(name)?;
        if name == new_name {
            return Ok(());
        }
        self.work.version.base.catalogue.check_name_is_free(new_name)?;
        self.work.edit_list([(id, ListEdit::Rename(new_name.into()))])
    }

    /// Has two tables trade their names. Each handle stays with its table.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`].
    pub fn swap_tables(&mut self, name: &str, other_name: &str) -> Result<()> {
        let renamed =
            [(self.named_table(name)?, other_name), (self.named_table(other_name)?, name)];
        self.work.edit_list(renamed.map(|(id, name)| (id, ListEdit::Rename(name.into()))))
    }

    /// Removes a table.
    ///
    /// # Errors
    /// [`Error::NoSuchTable`].
    pub fn drop_table(&mut self, name: &str) -> Result<()> {
        self.work.edit_list([(self.named_table(name)?, ListEdit::Drop)])
    }

    /// The id of a table that may be renamed or dropped.
    fn named_table(&self, name: &str) -> Result<TableId> {
        match self.work.version.table_named(name)?.id {
            TableId::DEFAULT => Err(Error::InvalidInput {
                problem: "the default table can be cleared, but not renamed or dropped".into(),
            }),
            id => Ok(id),
        }
    }
}
