//! What readers see: a root's pages, the buffers over them, and how much of those is visible.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Base;
use crate::buffer::Buffer;
use crate::model::error::{Error, Result};
use crate::model::order::Order;
use crate::model::table_id::TableId;
use crate::sync::AtomicU64;
use crate::table::StoredTable;
use crate::wal::Lsn;

/// Replaced whenever a part of it is. Between replacements only `visible` moves.
pub(crate) struct Version {
    pub(crate) base: Arc<Base>,
    /// The active buffer, then the frozen one.
    pub(crate) buffers: [Option<Buffer>; 2],
    visible: AtomicU64,
}

impl Version {
    pub(crate) fn new(base: Arc<Base>, buffers: [Option<Buffer>; 2], visible: Lsn) -> Self {
        Self { base, buffers, visible: AtomicU64::new(visible.0) }
    }

    /// The same buffers over another list of the same root's tables.
    pub(crate) fn over(&self, base: Arc<Base>) -> Arc<Self> {
        Arc::new(Self::new(base, self.buffers.clone(), self.visible()))
    }

    #[inline]
    pub(crate) fn visible(&self) -> Lsn {
        Lsn(self.visible.load(Acquire))
    }

    #[inline]
    pub(crate) fn show(&self, visible: Lsn) {
        self.visible.store(visible.0, Release);
    }

    /// One table as of `until`.
    #[inline(always)]
    pub(crate) fn view(&self, table: TableId, until: Lsn) -> Result<View<'_>> {
        let table = self.base.catalogue.get(table).ok_or_else(|| self.missing_table())?;
        self.base.check_readable()?;
        Ok(self.view_of(&self.base, table, until))
    }

    /// Requires that `base` is this version's, and readable. The caller has loaded it already.
    #[inline(always)]
    pub(super) fn view_of<'a>(
        &'a self,
        base: &'a Base,
        table: &'a StoredTable,
        until: Lsn,
    ) -> View<'a> {
        let [active, frozen] = self.buffers.each_ref().map(Option::as_ref);
        View { base, table, buffers: [None, active, frozen], span: table.cleared_at..until }
    }

    pub(crate) fn table_named(&self, name: &str) -> Result<&StoredTable> {
        self.base.catalogue.named(name).ok_or_else(|| match self.missing_table() {
            Error::TableGone => Error::NoSuchTable { name: name.into() },
            closed => closed,
        })
    }

    /// Whether every change to `table` since `earlier` is still in a buffer.
    pub(crate) fn buffers_all_since(&self, earlier: &Self, table: TableId) -> bool {
        let stored = |version: &Self| version.base.catalogue.get(table).map(std::ptr::from_ref);
        self.base.root.first_generation == earlier.base.root.first_generation
            && stored(self) == stored(earlier)
    }

    #[cold]
    pub(crate) fn missing_table(&self) -> Error {
        // Only a closed index lacks the default table.
        match self.base.catalogue.get(TableId::DEFAULT) {
            Some(_) => Error::TableGone,
            None => Error::Closed { path: self.base.pages.file().path().into() },
        }
    }

    pub(crate) fn log_bytes(&self) -> u64 {
        self.buffers.iter().flatten().map(|buffer| u64::from(buffer.log().len())).sum()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.buffers.iter().flatten().map(Buffer::heap_bytes).sum::<usize>()
            + self.base_heap_bytes()
    }

    pub(crate) fn base_heap_bytes(&self) -> usize {
        let tables = self.base.catalogue.tables();
        tables.map(|table| size_of_val(table) + table.directory.heap_bytes()).sum::<usize>()
            + self.base.pages.heap_bytes()
    }
}

/// One table at one moment. All reads go through this.
#[derive(Clone)]
pub(crate) struct View<'a> {
    pub(crate) base: &'a Base,
    pub(crate) table: &'a StoredTable,
    /// Newest first: a transaction's own writes, the active buffer, the frozen one.
    pub(crate) buffers: [Option<&'a Buffer>; 3],
    /// The log records that count.
    pub(crate) span: Range<Lsn>,
}

/// A value, borrowed where it is mapped.
pub(crate) type Found<'a> = Option<Cow<'a, [u8]>>;

impl<'a> View<'a> {
    /// What the pages of `table` hold, whatever the logs do.
    pub(crate) fn of_pages(base: &'a Base, table: &'a StoredTable) -> Self {
        Self { base, table, buffers: [None; 3], span: Lsn::MAX..Lsn::MAX }
    }

    /// Puts a transaction's writes on top. Requires a view without end, which only the holder of
    /// the writer's turn may have.
    pub(crate) fn with_own(mut self, own: Option<&'a Buffer>) -> Self {
        self.buffers[0] = own;
        self
    }

    /// The table as it was at `end`, over the same pages.
    pub(crate) fn as_of(&self, end: Lsn) -> Self {
        let buffers = self.buffers.map(|buffer| buffer.filter(|buffer| buffer.lsn(0) < end));
        Self { buffers, span: self.span.start..end, ..*self }
    }

    #[inline(always)]
    pub(crate) fn order(&self) -> Order<'a> {
        self.table.id.order(&self.base.hasher)
    }

    #[inline(always)]
    pub(crate) fn newest_first(&self) -> impl DoubleEndedIterator<Item = &'a Buffer> {
        self.buffers.into_iter().flatten()
    }
}
