//! One root, opened: its pages and catalogue, its pin, and the watch on the file under it.

use std::sync::{Arc, OnceLock};

use super::host_position::KnownPositions;
use super::merged::MergedUntil;
use crate::model::error::{Error, Result};
use crate::model::order::Hasher;
use crate::pager::PageReader;
use crate::storage::{File, Watch};
use crate::store::Root;
use crate::table::{Catalogue, ListChange, StoredTable, Trees};

/// One root, opened. While it lives, no writer reuses a page or a log that the root names.
pub(crate) struct Base {
    pub(crate) root: Root,
    pub(crate) pages: PageReader,
    pub(crate) catalogue: Catalogue,
    pub(crate) hasher: Hasher,
    pub(crate) merged_until: MergedUntil,
    pub(super) known_positions: KnownPositions,
    /// Expects the checksum that the file's first root had when the file was last found to be this index.
    watch: Watch,
    /// Needed only where the writer is another handle.
    pin: OnceLock<Pin>,
    /// The base with the root's own catalogue, if this one's has later changes from the log.
    stored: Option<Arc<Base>>,
}

impl Base {
    pub(crate) fn new(root: Root, pages: PageReader, catalogue: Catalogue) -> Self {
        let (map, crc) = (pages.map().filter(|_| root.is_published()).cloned(), root.crc());
        Self {
            root,
            watch: Watch::new(pages.file().process(), map, Root::CRC_OFFSET, crc),
            pages,
            catalogue,
            hasher: root.hasher(),
            merged_until: MergedUntil::of(&root),
            known_positions: KnownPositions::default(),
            pin: OnceLock::new(),
            stored: None,
        }
    }

    pub(crate) fn load(root: Root, pages: PageReader) -> Result<Self> {
        let catalogue = Catalogue::load(&pages, root.catalogue)?;
        Ok(Self::new(root, pages, catalogue))
    }

    /// The same pages, under the list of tables that `changes` make of this one.
    pub(crate) fn with_list_changes(self: &Arc<Self>, changes: &[ListChange]) -> Arc<Self> {
        if changes.is_empty() {
            return self.clone();
        }
        let mut catalogue = self.catalogue.clone();
        changes.iter().for_each(|change| drop(catalogue.apply(change)));
        let base = Self::new(self.root, self.pages.clone(), catalogue);
        base.succeed(self, None);
        Arc::new(Self { stored: Some(self.stored().clone()), ..base })
    }

    /// The base whose catalogue accounts for all the root's pages.
    pub(crate) fn stored(self: &Arc<Self>) -> &Arc<Self> {
        self.stored.as_ref().unwrap_or(self)
    }

    /// Fails in a child of `fork`, and if the map has come to show another file's bytes.
    ///
    /// Every read starts here, because a mapped page is checked only once. Positioned reads check
    /// each page that they fetch, and need no watch.
    #[inline(always)]
    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.is_quiet() { Ok(()) } else { self.check_changed_file() }
    }

    /// Whether [`Self::check_readable`] passes without a closer look.
    #[inline(always)]
    pub(super) fn is_quiet(&self) -> bool {
        self.watch.is_quiet()
    }

    /// Fails if the file has been overwritten in place, whichever way it is read.
    pub(crate) fn check_not_overwritten(&self) -> Result<()> {
        if !self.root.is_published() {
            return Ok(());
        }
        if self.pages.is_mapped() {
            return self.check_readable();
        }
        let is_unchanged = Root::stored_crc(self.pages.file())? == self.watch.expected();
        if is_unchanged { Ok(()) } else { self.check_changed_file() }
    }

    /// The file has another root. That is in order if it follows from this one.
    #[cold]
    fn check_changed_file(&self) -> Result<()> {
        let file = self.pages.file();
        file.process().check(file.path())?;
        // Read before the root is, so that a later change is checked again.
        let crc = Root::stored_crc(file)?;
        if self.watch.was_emptied() || !self.has_descendant_in_file()? {
            return Err(file.replaced());
        }
        self.watch.expect(crc);
        Ok(())
    }

    fn has_descendant_in_file(&self) -> Result<bool> {
        let newest = match Root::read(self.pages.file()) {
            Ok((root, _)) => root,
            // Damage to both copies harms no page that this base reaches.
            Err(Error::Damaged(_)) => return Ok(true),
            Err(error @ Error::Io { .. }) => return Err(error),
            Err(_) => return Ok(false),
        };
        if newest.sequence <= self.root.sequence || newest.hash_secret != self.root.hash_secret {
            return Ok(newest == self.root);
        }
        // A copy that went its own way has the same secret, but has not kept this root's pages.
        let catalogue = self.root.catalogue;
        if catalogue.is_empty() {
            return Ok(true);
        }
        match self.pages.read_pieces(catalogue.top, &mut |_| Ok(())) {
            Err(Error::Damaged(_) | Error::Truncated { .. }) => Ok(false),
            read => read.map(|()| true),
        }
    }

    /// Has the system read the whole file or, if that does not fit, the buckets' branches. Damage
    /// waits for the lookup that meets it.
    pub(crate) fn warm(&self) {
        if self.check_readable().is_err() {
            return;
        }
        if self.pages.fits_in_memory() {
            return self.pages.warm();
        }
        for StoredTable { directory, .. } in self.catalogue.tables() {
            let buckets = directory.count().buckets_from(0);
            let trees = buckets.filter_map(|bucket| directory.trees(&self.pages, bucket).ok());
            self.pages.will_read(trees.flat_map(Trees::both).map(|tree| tree.top));
        }
    }

    /// Requires that no other base of this handle has pinned the same root.
    pub(crate) fn pin(&self) -> Result<()> {
        self.keep(Pin::new(self.pages.file(), &self.root)?);
        Ok(())
    }

    /// Holds `pin`, which is on this base's root, for as long as the base lives.
    pub(crate) fn keep(&self, pin: Pin) {
        self.pin.get_or_init(|| pin);
    }
}

/// Tells other handles that a root is being read.
pub(crate) struct Pin {
    file: Arc<File>,
    sequence: u64,
}

impl Pin {
    pub(crate) fn new(file: &Arc<File>, root: &Root) -> Result<Self> {
        let sequence = root.sequence.get();
        file.pin(sequence)?;
        Ok(Self { file: file.clone(), sequence })
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.file.unpin(self.sequence).unwrap_or_else(Error::warn);
    }
}
