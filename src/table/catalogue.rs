//! The list of the stored tables.
//!
//! The catalogue is a [tree](crate::tree) from table id to descriptor. It is held in memory
//! whole, and only the changed descriptors are written again.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::changes::Listed;
use super::{StoredTable, TableEdits, external, read_value};

use crate::model::error::{Error, Result};
use crate::model::limits::{MAX_NAME_BYTES, check_size};
use crate::model::order::{Order, Position, Span};
use crate::model::record::{Op, put_record};
use crate::model::table_id::TableId;
use crate::pager::{PageReader, PageWriter, Zone};
use crate::tree::{Builder, Entry, Fill, Merge, Rewrite, Stored, Tally, Tree, finished};

#[derive(Clone, Default)]
pub(crate) struct Catalogue {
    pub(crate) tree: Tree,
    /// By id, so the default table comes first.
    tables: Vec<Arc<StoredTable>>,
    unsaved: BTreeSet<TableId>,
}

impl Catalogue {
    pub(crate) fn load(pages: &PageReader, tree: Tree) -> Result<Self> {
        let mut tables: Vec<Arc<StoredTable>> = Vec::new();
        finished(tree.scan(pages, Order::Bytes, (Span::ALL, Position::START), &mut |entry| {
            let table = read_table(pages, entry)?
                .filter(|table| tables.last().is_none_or(|last| last.id < table.id));
            tables.push(Arc::new(table.ok_or_else(|| pages.malformed(tree.top))?));
            Ok(())
        }))?;
        // It is not stored until it has held something.
        if tables.first().is_none_or(|table| table.id != TableId::DEFAULT) {
            tables.insert(0, Arc::new(StoredTable::new(TableId::DEFAULT, Some(""), 0)));
        }
        Ok(Self { tree, tables, unsaved: BTreeSet::new() })
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &StoredTable> {
        self.tables.iter().map(|table| &**table)
    }

    #[inline]
    fn index_of(&self, id: TableId) -> std::result::Result<usize, usize> {
        self.tables.binary_search_by_key(&id, |table| table.id)
    }

    #[inline(always)]
    pub(crate) fn get(&self, id: TableId) -> Option<&StoredTable> {
        if id == TableId::DEFAULT {
            return self.tables.first().map(|table| &**table);
        }
        // Until a table is dropped, each lies at its serial number.
        match self.tables.get(id.0 as usize / 4) {
            Some(table) if table.id == id => Some(table),
            _ => self.search(id),
        }
    }

    #[cold]
    fn search(&self, id: TableId) -> Option<&StoredTable> {
        Some(&self.tables[self.index_of(id).ok()?])
    }

    pub(crate) fn named(&self, name: &str) -> Option<&StoredTable> {
        self.tables().find(|table| table.name.as_deref() == Some(name))
    }

    pub(crate) fn get_mut(&mut self, id: TableId) -> Option<&mut StoredTable> {
        let index = self.index_of(id).ok()?;
        self.unsaved.insert(id);
        Some(Arc::make_mut(&mut self.tables[index]))
    }

    /// Requires an id that is not listed.
    pub(crate) fn add(&mut self, table: StoredTable) {
        self.unsaved.insert(table.id);
        let index = self.tables.partition_point(|listed| listed.id < table.id);
        self.tables.insert(index, Arc::new(table));
    }

    /// Takes a table off the list. Its pages are then the caller's.
    pub(crate) fn remove(&mut self, id: TableId) -> Option<StoredTable> {
        let index = self.index_of(id).ok()?;
        self.unsaved.insert(id);
        Some(Arc::unwrap_or_clone(self.tables.remove(index)))
    }

    pub(crate) fn last_id(&self) -> TableId {
        self.tables.last().map_or(TableId::DEFAULT, |table| table.id)
    }

    /// Fails unless a table could take `name`.
    pub(crate) fn check_name_is_free(&self, name: &str) -> Result<()> {
        check_size("table name", name.len(), MAX_NAME_BYTES)?;
        self.named(name).map_or(Ok(()), |_| Err(Error::TableExists { name: name.into() }))
    }

    /// Moves the catalogue's own pages out of `zone`.
    pub(crate) fn relocate(&mut self, pager: &mut PageWriter, zone: Zone) -> Result<()> {
        let pages = pager.pages().clone();
        self.tree = external::relocate(self.tree, Span::ALL, false, &pages, pager, zone)?;
        Ok(())
    }

    /// Does the first part of [`Self::save`] ahead of it.
    pub(crate) fn save_directories(&mut self, pager: &mut PageWriter) -> Result<()> {
        let mut changed = self.tables.iter_mut().filter(|table| self.unsaved.contains(&table.id));
        changed.try_for_each(|table| Arc::make_mut(table).save(pager).map(drop))
    }

    /// Writes the directories and descriptors that changed.
    pub(crate) fn save(&mut self, pager: &mut PageWriter) -> Result<()> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let mut records = Vec::new();
        for id in std::mem::take(&mut self.unsaved) {
            let (op, descriptor) = match self.index_of(id) {
                Ok(index) => (Op::Insert, Arc::make_mut(&mut self.tables[index]).save(pager)?),
                Err(_) => (Op::Remove, Vec::new()),
            };
            put_record(&mut records, op, TableId::DEFAULT, &id.0.to_be_bytes(), &descriptor);
        }
        pager.flush()?;
        let (pages, order) = (&pager.pages().clone(), Order::Bytes);
        let mut out = Builder::new(order, Fill::Even, Tally::default());
        let mut changes = Listed(&records);
        let mut edits = TableEdits::new(&mut changes, pages, false, u64::MAX);
        Merge { pages, order, rewrite: Rewrite::Nothing, pager, out: &mut out }.tree(
            self.tree,
            Span::ALL,
            &mut edits,
        )?;
        self.tree = out.finish(pager)?;
        Ok(())
    }
}

/// The table that an entry of the catalogue describes, or `None` if it makes no sense.
pub(crate) fn read_table(pages: &PageReader, entry: Entry<'_>) -> Result<Option<StoredTable>> {
    let descriptor = read_value(pages, Stored::from(entry))?;
    let id = entry.pair.key().try_into().ok().map(|id| TableId(u32::from_be_bytes(id)));
    Ok(id.and_then(|id| StoredTable::decode(id, &descriptor)))
}
