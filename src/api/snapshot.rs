//! An index at one moment.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::api::calls::impl_reads;
use crate::api::handle::TableRef;
use crate::api::iter::Source;
use crate::api::layout::Layout;
use crate::kind::{AnyKind, Map, Schema};
use crate::model::table_id::TableId;
use crate::read::{Version, View};
use crate::wal::Lsn;
use crate::{Iter, Result, Table, TableInfo};

/// One table at one moment. It never changes, and outlives even the closing of its index.
///
/// Taking one copies nothing, and its lookups borrow straight from the file, unless pages are read by
/// position. While it lives, the
/// pages that it reads are not reused, so the file may hold the index twice. Calls fail as
/// [reads of the index](crate::HashIndex#errors) do.
pub struct Snapshot<K = Map> {
    pub(crate) moment: Moment,
    pub(super) at: TableRef,
    kind: PhantomData<fn() -> K>,
}

/// All tables at one moment.
#[derive(Clone)]
pub(crate) struct Moment {
    pub(crate) version: Arc<Version>,
    pub(crate) until: Lsn,
}

impl Moment {
    #[inline(always)]
    pub(crate) fn view(&self, table: TableId) -> Result<View<'_>> {
        self.version.view(table, self.until)
    }
}

impl_reads!(Snapshot<>, borrowed -> <K::Value as Type>::Borrowed<'_>);

impl<K: AnyKind> Snapshot<K> {
    pub(crate) fn new(until: Lsn, version: Arc<Version>, at: TableRef) -> Self {
        Self { moment: Moment { version, until }, at, kind: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn view(&self) -> Result<View<'_>> {
        self.moment.view(self.at.id)
    }

    #[inline(always)]
    fn read<'a, T>(&'a self, read: impl FnOnce(&View<'a>) -> Result<T>) -> Result<T> {
        read(&self.view()?)
    }

    #[inline(always)]
    fn look_up<'a, T>(
        &'a self,
        key: &[u8],
        keep: impl FnOnce(&'a [u8]) -> Result<T>,
        in_full: impl FnOnce(&View<'a>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.moment.version.look_up(self.at.id, key, keep, || self.read(in_full))
    }

    fn source(&self) -> Source {
        let Moment { version, until } = self.moment.clone();
        Source { version, until, own: None, table: self.at.id }
    }

    /// Another table at the same moment.
    ///
    /// # Errors
    /// [`ForeignTable`](crate::Error::ForeignTable), or [`TableGone`](crate::Error::TableGone)
    /// if the table did not exist then.
    pub fn table<Other: AnyKind>(&self, table: &Table<Other>) -> Result<Snapshot<Other>> {
        table.at.check_opening(self.at.opening)?;
        self.moment.view(table.at.id)?;
        Ok(Snapshot { moment: self.moment.clone(), at: table.at.clone(), kind: PhantomData })
    }

    /// The table that was called `name` at that moment, even if it has been dropped since.
    ///
    /// # Errors
    /// As for [`HashIndex::open_table`](crate::HashIndex::open_table).
    pub fn open_table<Other: Schema>(&self, name: &str) -> Result<Snapshot<Other>> {
        let (moment, layout) = (self.moment.clone(), Layout::of::<Other>());
        let at = TableRef::named(self.at.opening, &moment.version, name, Some(&layout))?;
        Ok(Snapshot { moment, at, kind: PhantomData })
    }

    /// The named tables at that moment, oldest first.
    pub fn tables(&self) -> Vec<TableInfo> {
        self.moment.version.table_infos()
    }

    /// The [host's position](crate::HashIndex::host_position) that the last commit or load before
    /// that moment carried. It reads the log from where a root or an earlier call left off.
    ///
    /// # Errors
    /// As for [any read](crate::HashIndex#errors).
    pub fn host_position(&self) -> Result<Option<u64>> {
        self.moment.view(TableId::DEFAULT)?;
        self.moment.version.host_position(self.moment.until)
    }

    /// Cuts [`Self::iter`] into `count` equal ranges of hashes, at least one, for as many threads.
    pub fn split(&self, count: usize) -> Vec<Iter<K::ListedKey, K::Value>> {
        let count = count.max(1) as u128;
        let part = |n: u128| ((n << 64) / count) as u64..=(((n + 1) << 64) / count - 1) as u64;
        (0..count).map(|n| self.iter_hashes(part(n))).collect()
    }
}

impl Version {
    pub(super) fn table_infos(&self) -> Vec<TableInfo> {
        let named = self.base.catalogue.tables().filter(|table| table.id != TableId::DEFAULT);
        let infos = named.filter_map(|table| {
            let (name, types) = (table.name.as_deref()?.into(), table.types.as_deref().cloned());
            Some(TableInfo { name, kind: table.id.kind(), types })
        });
        infos.collect()
    }
}

impl<K> Clone for Snapshot<K> {
    fn clone(&self) -> Self {
        Self { moment: self.moment.clone(), at: self.at.clone(), kind: PhantomData }
    }
}

impl<K: AnyKind> fmt::Debug for Snapshot<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("kind", &self.at.id.kind()).finish_non_exhaustive()
    }
}
