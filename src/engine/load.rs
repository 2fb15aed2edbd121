//! Bulk loads into an open index. They do not touch the log, and appear whole or not at all.

use std::sync::Arc;

use super::Engine;
use crate::journal::RootChange;
use crate::model::error::Result;
use crate::model::mark::Mark;
use crate::model::table_id::{TableId, TableKind, TableTypes};
use crate::sort::Stream;
use crate::store::{Loading, Store};

impl Engine {
    /// Refuses early what would be refused after all the work.
    pub(crate) fn check_can_load(&self, new_name: Option<&str>) -> Result<()> {
        self.with_store(|_| Ok(()))?;
        let version = self.journal.version();
        new_name.map_or(Ok(()), |name| version.base.catalogue.check_name_is_free(name))
    }

    /// Fills a nameless table slice by slice while other writes go on, and then names it.
    pub(crate) fn load_new_table(
        &self,
        (name, types): (&str, Option<Arc<TableTypes>>),
        (kind, fingerprint_secret): (TableKind, u128),
        loading: Loading,
        stream: &Stream<'_>,
    ) -> Result<()> {
        // A pool that is merging this index's logs ends first, and then leaves the index alone.
        let _load = self.journal.take_turn().map(|_turn| self.loads.clone())?;
        self.drop_abandoned_tables()?;
        let id = self.journal.new_table_id(kind)?;
        let secret = if kind == TableKind::Fingerprints { fingerprint_secret } else { 0 };
        self.change_store(|store| {
            store.add_table(id, secret);
            Ok(())
        })?;
        let fill_and_name = || {
            let mut rest = Some(Mark::first_of(0));
            while let Some(start) = rest {
                rest = self.change_store(|store| {
                    let rest = store.load_slice(id, (loading, stream), start)?;
                    self.check_margin(store).map(|()| rest)
                })?;
            }
            let turn = self.journal.take_turn()?;
            self.sync_for_root(&turn)?;
            self.finish_load(loading, |store| store.name_table(id, name, types))
        };
        fill_and_name().inspect_err(|_| {
            // If this fails too, writes have stopped, and the next writer finds the table abandoned.
            let _ = self.change_store(|store| {
                store.abandon_table(id);
                store.free_abandoned_tables()
            });
        })
    }

    /// Merges into a table under one root. Writers wait, and the table may be there twice.
    pub(crate) fn load_into_table(
        &self,
        id: TableId,
        loading: Loading,
        stream: &Stream<'_>,
    ) -> Result<()> {
        let turn = self.journal.take_turn()?;
        // Older records in the buffers would hide the loaded ones.
        self.drain(&turn)?;
        self.finish_load(loading, |store| {
            store.load_whole(id, (loading, stream))?;
            self.check_margin(store)
        })
    }

    /// Publishes the `last` edit of a load, with the host's position.
    fn finish_load(
        &self,
        loading: Loading,
        last: impl FnOnce(&mut Store) -> Result<()>,
    ) -> Result<()> {
        self.change_store_and_logs(|store| {
            last(store)?;
            store.record_host_position(loading.host_position)?;
            Ok(((), loading.host_position.map_or(RootChange::None, RootChange::HostPosition)))
        })
    }
}
