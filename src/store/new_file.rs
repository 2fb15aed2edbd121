//! A new index file, built beside its final name: by creation, a bulk load, a backup or a salvage.

use std::path::Path;
use std::sync::Arc;

use super::front::Front;
use super::{Loading, Root, Store};
use crate::config::Config;
use crate::model::error::{Error, Result};
use crate::model::order::Hasher;
use crate::model::table_id::{TableId, TableKind, TableTypes};
use crate::pager::{PageNo, PageWriter, ValueRef};
use crate::read::Base;
use crate::sort::Stream;
use crate::storage::{IndexFiles, Replaces, Staging};
use crate::table::{Plan, StoredTable};

/// A new file may cache one part in so many of the usable memory.
const MEMORY_PARTS: u64 = 4;

/// An index file under construction. Dropping it leaves any old file as it was.
pub(crate) struct NewFile {
    store: Store,
    staging: Staging,
    front: Front,
    has_default_table: bool,
}

impl NewFile {
    pub(crate) fn begin(
        path: &Path,
        config: Config,
        replaces: impl Into<Replaces>,
    ) -> Result<Self> {
        Self::begin_like(None, path, config, replaces.into())
    }

    /// The file takes the permissions of `original`, or else of the file that it replaces.
    pub(crate) fn begin_like(
        original: Option<&Path>,
        path: &Path,
        config: Config,
        replaces: Replaces,
    ) -> Result<Self> {
        let config = config.for_writer();
        let staging = Staging::begin(config.files_at(path)?, replaces, original)?;
        let secret = config.hash_secret.map_or_else(|| staging.files().random_bits(), Ok)?;
        let root = Root::new(secret, config.geometry.hash_mask);
        let base = Base::load(root, config.open_pages(staging.file().clone(), root.end()))?;
        let store = Store::new(Arc::new(base), PageNo(0), config)?;
        Ok(Self { store, staging, front: Front::default(), has_default_table: false })
    }

    pub(crate) fn limit_memory(&mut self, memory_bytes: usize) {
        self.store.pager.limit_memory(memory_bytes.min(self.store.config.memory_bytes));
    }

    pub(crate) fn config(&self) -> &Config {
        &self.store.config
    }

    pub(crate) fn files(&self) -> &IndexFiles {
        self.staging.files()
    }

    pub(crate) fn hasher(&self) -> &Hasher {
        &self.store.base().hasher
    }

    pub(crate) fn add_table(
        &mut self,
        name: &str,
        kind: TableKind,
        types: Option<Arc<TableTypes>>,
        fingerprint_secret: Option<u128>,
    ) -> Result<&StoredTable> {
        // Nobody reads the file yet, so its pages are cached only while that is the faster way.
        let caching = self.store.caching(MEMORY_PARTS).after(self.store.end().offset());
        self.store.pager.write_in_bulk(caching.while_faster());
        let mut id = TableId::DEFAULT;
        if (name, kind) != ("", TableKind::Map) {
            id = TableId::after(self.store.root.last_table_serial.get(), kind)?;
            let given = fingerprint_secret.filter(|_| kind == TableKind::Fingerprints);
            self.store.add_table(id, given.unwrap_or(self.store.root.fingerprint_secret(id)));
        } else if std::mem::replace(&mut self.has_default_table, true) {
            return Err(Error::TableExists { name: name.into() });
        }
        self.store.name_table(id, name, types)?;
        self.store.catalogue.get(id).ok_or(Error::TableGone)
    }

    pub(crate) fn load(
        &mut self,
        id: TableId,
        loading: Loading,
        stream: &Stream<'_>,
    ) -> Result<()> {
        self.keep_front_free(loading.size_of_all(stream).weight(), 1);
        self.store.merge_whole_stream(id, (loading, stream))?;
        self.store.pager.flush()?;
        self.store.pager.rest();
        self.store.record_host_position(loading.host_position)
    }

    /// Appends a long value for the table that is being loaded.
    pub(crate) fn write_value(&mut self, value: &[u8]) -> Result<ValueRef> {
        self.store.pager.write_value(value)
    }

    /// Precedes the writing of so many tables, of this weight in all.
    pub(crate) fn keep_front_free(&mut self, weight: u64, table_count: u64) {
        self.front.set_aside(&mut self.store, weight, table_count);
    }

    /// Has `merge` fill an empty table, readied for this weight. Returns its length.
    pub(crate) fn fill(
        &mut self,
        id: TableId,
        weight: u64,
        merge: impl FnOnce(&mut StoredTable, &mut PageWriter, Plan<'_>) -> Result<()>,
    ) -> Result<u64> {
        let hasher = self.hasher().clone();
        let plan = Plan { pause_at_pages: u64::MAX, ..self.store.slice_plan(&hasher) };
        let (table, pager) = self.store.table_mut(id).ok_or(Error::TableGone)?;
        table.reserve(pager, plan, weight)?;
        merge(table, pager, plan)?;
        table.rebalance(pager, plan)?;
        Ok(table.len())
    }

    /// Syncs the file and names it.
    pub(crate) fn finish_closed(mut self, host_position: Option<u64>) -> Result<()> {
        self.store.change(|store| {
            self.front.open(store)?;
            store.record_host_position(host_position)
        })?;
        self.staging.finish().map(drop)
    }

    /// Syncs the file and names it, and keeps it for its first writer.
    pub(crate) fn finish(self) -> Result<(Store, IndexFiles)> {
        let Self { mut store, staging, front, .. } = self;
        store.change(|store| front.open(store))?;
        store.pager.limit_memory(store.config.memory_bytes);
        let files = staging.files().clone();
        store.lock = Some(staging.finish()?);
        Ok((store, files))
    }
}
