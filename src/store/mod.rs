//! The index file as its writer holds it, and the publishing of roots.
//!
//! A root is published as: pages, sync, one copy, sync, the other copy, sync. A crash leaves the
//! old root or the new one, each with all its pages. Only afterwards is anything reused.

#[cfg(all(test, feature = "sim"))]
mod forgeries;
mod front;
mod load;
mod loans;
mod logs;
mod merge;
mod new_file;
mod recover;
mod rework;
mod root;
mod tables;
mod usage;

use std::ops::Range;
use std::sync::{Arc, Weak};

pub(crate) use load::Loading;
use logs::LogFiles;
pub(crate) use merge::Unmerged;
pub(crate) use new_file::NewFile;
pub(crate) use rework::Rework;
pub(crate) use root::Root;
pub(crate) use usage::{UnusedSpace, Usage, external_pages, is_loose};

use crate::config::Config;
use crate::model::error::Result;
use crate::model::limits::{MIN_MEMORY_BYTES, PAGE_BYTES};
use crate::model::order::Hasher;
use crate::model::table_id::TableId;
use crate::pager::{PageNo, PageWriter, Space};
use crate::read::Base;
use crate::storage::{File, WriteLock};
use crate::table::{Catalogue, Plan, StoredTable};
use crate::tree::Fill;
use crate::wal::Witness;

/// A slice takes no more than one part in so many of the room that the volume has left.
const SLICES_PER_ROOM: u64 = 4;

/// The index file as its one writer holds it. Edits count once [`Self::change`] has published them.
pub(crate) struct Store {
    config: Config,
    pager: PageWriter,
    /// The root and the catalogue that will be published next.
    root: Root,
    catalogue: Catalogue,
    /// Absent while a new file has no name.
    lock: Option<WriteLock>,
    logs: LogFiles,
    /// The journal writes it, into a page that the store keeps for it.
    witness: Arc<Witness>,
    /// Whether this writer has moved any commit into the pages.
    has_merged_a_log: bool,
    /// The sequence of the root that this writer found.
    opened_sequence: u64,
    /// The nameless tables that no load is filling.
    abandoned: Vec<TableId>,
    /// The copy of the root that is older or invalid, if either is.
    first_copy: PageNo,
    published: Arc<Base>,
    /// The earlier bases that may still have readers, oldest first.
    earlier: Vec<(u64, Weak<Base>)>,
}

/// The store as it was before some edits.
struct SavePoint {
    root: Root,
    space: Space,
    catalogue: Catalogue,
}

impl Store {
    fn new(base: Arc<Base>, first_copy: PageNo, config: Config) -> Result<Self> {
        let root = base.root;
        let space =
            Space::new(root.end(), base.pages.read_free_map(root.free_map)?, root.sequence.get());
        Ok(Self {
            pager: PageWriter::new(base.pages.clone(), space, config.memory_bytes),
            root,
            catalogue: base.catalogue.clone(),
            lock: None,
            logs: LogFiles::default(),
            witness: Arc::new(Witness::new()),
            has_merged_a_log: false,
            opened_sequence: root.sequence.get(),
            abandoned: base.catalogue.tables().filter(|t| t.name.is_none()).map(|t| t.id).collect(),
            first_copy,
            published: base,
            earlier: Vec::new(),
            config,
        })
    }

    pub(crate) fn base(&self) -> &Arc<Base> {
        &self.published
    }

    fn file(&self) -> &Arc<File> {
        self.published.pages.file()
    }

    /// A table to edit, and the writer of its pages.
    pub(crate) fn table_mut(&mut self, id: TableId) -> Option<(&mut StoredTable, &mut PageWriter)> {
        Some((self.catalogue.get_mut(id)?, &mut self.pager))
    }

    /// Where the file ends with the edits so far.
    pub(crate) fn end(&self) -> PageNo {
        self.pager.space.end()
    }

    /// The pages that moving the packed values out of `pages` would gain.
    pub(crate) fn wasted_pages(&self, pages: Range<PageNo>) -> u32 {
        self.pager.space.wasted_pages(pages)
    }

    pub(crate) fn unused_space(&mut self) -> Result<UnusedSpace> {
        self.reclaim()?;
        Ok(UnusedSpace {
            free_pages: self.pager.space.free_pages().into(),
            pinned_pages: self.pager.space.held_pages().into(),
            pinned_log_bytes: self.pinned_log_bytes(),
        })
    }

    /// A plan that pauses after one slice. On a volume that is nearly full, slices are short and
    /// go into every hole, so that each finds room in what the one before it freed.
    fn slice_plan<'a>(&mut self, hasher: &'a Hasher) -> Plan<'a> {
        let geometry = self.config.geometry;
        let available_pages = self.file().available_bytes() / PAGE_BYTES as u64;
        if available_pages / SLICES_PER_ROOM < geometry.slice_pages {
            self.pager.space.pack_tightly();
        }
        let room_pages = available_pages + u64::from(self.pager.space.free_pages());
        let slice_pages = geometry.slice_pages.min(room_pages / SLICES_PER_ROOM);
        let pause_at_pages = self.pager.written_pages() + slice_pages.max(1);
        Plan {
            hasher,
            bucket_pages: geometry.bucket_pages.max(2),
            overflow_above_pages: geometry.overflow_above_pages,
            shadow_above_checkpoints: geometry.shadow_above_checkpoints,
            pause_at_pages,
            fill: Fill::FULL,
            most_threads: self.config.merge_threads(),
        }
    }

    /// Runs `edit` and publishes what it did. If `edit` fails, it has done nothing.
    pub(crate) fn change<T>(&mut self, edit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.published.check_not_overwritten()?;
        // Every write starts here, even a commit, whose log needs a root. So an earlier release
        // refuses the file before there is a record or a page that it could misread.
        if self.root.upgrade() {
            self.publish(false)?;
        }
        self.reclaim()?;
        if self.config.lease.is_some() && self.lock.is_some() {
            self.pager.limit_memory(self.config.budget_bytes().max(MIN_MEMORY_BYTES / 4));
        }
        let before = self.save_point();
        let written_pages = self.pager.written_pages();
        let result = edit(self).and_then(|done| self.finish_pages().map(|()| done));
        self.pager.rest();
        if result.is_err() {
            self.roll_back(before);
            return result;
        }
        self.publish(self.pager.written_pages() > written_pages)?;
        result
    }

    /// What [`Self::roll_back`] returns to.
    fn save_point(&self) -> SavePoint {
        let catalogue = self.catalogue.clone();
        SavePoint { root: self.root, space: self.pager.space.clone(), catalogue }
    }

    /// Undoes the edits since `to`. Requires that no write is staged, and no root published since.
    fn roll_back(&mut self, to: SavePoint) {
        (self.root, self.pager.space, self.catalogue) = (to.root, to.space, to.catalogue);
    }

    /// Writes the catalogue and the free map, as far as they have changed.
    fn finish_pages(&mut self) -> Result<()> {
        self.place_witness();
        self.catalogue.save(&mut self.pager)?;
        if self.pager.space.has_changed() || self.pager.space.end() != self.root.end() {
            self.pager.free(self.root.free_map);
            self.root.free_map = self.pager.write_free_map()?;
        }
        self.root.catalogue = self.catalogue.tree;
        self.root.page_count = self.pager.space.end().0.into();
        self.pager.flush()
    }

    fn publish(&mut self, has_new_pages: bool) -> Result<()> {
        self.root.sequence += 1;
        let (file, page) = (self.file(), self.root.encode());
        // A file without a name has no state to lose, and one sync will do.
        let is_named = self.lock.is_some();
        if is_named && has_new_pages {
            file.sync()?;
        }
        file.write(&page, self.first_copy.offset())?;
        if is_named {
            file.sync()?;
        }
        file.write(&page, PageNo(1 - self.first_copy.0).offset())?;
        file.sync()?;

        self.pager.space.published(self.root.sequence.get());
        let base = Base::new(self.root, self.pager.pages().clone(), self.catalogue.clone());
        let old = std::mem::replace(&mut self.published, Arc::new(base));
        self.earlier.push((old.root.sequence.get(), Arc::downgrade(&old)));
        self.move_witness()
    }

    /// Whether anyone, in any process, reads one of these earlier roots.
    fn is_read(&self, roots: Range<u64>) -> Result<bool> {
        Ok(is_any_root_pinned(self.file())? || is_read(&self.earlier, self.file(), roots)?)
    }

    /// Frees the pages that no reader reaches any more.
    fn reclaim(&mut self) -> Result<()> {
        self.earlier.retain(|(_, base)| base.strong_count() > 0);
        // The last reads through a base come before any write to its pages.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        self.forget_removed_logs()?;
        let file = self.published.pages.file();
        let is_any_read = is_any_root_pinned(file)?;
        self.pager.space.reclaim(|roots| Ok(is_any_read || is_read(&self.earlier, file, roots)?))
    }

    /// Cuts the file down to the published root's pages and its witness.
    pub(crate) fn truncate(&self) -> Result<()> {
        let root = &self.published.root;
        let witness_end = root.witness_offset().map_or(0, |offset| offset + PAGE_BYTES as u64);
        let size_bytes = root.end().offset().max(witness_end);
        if self.file().size()? > size_bytes {
            self.file().set_size(size_bytes)?;
        }
        Ok(())
    }

    /// Lets the next writer in, and pins for it the roots that snapshots still read.
    pub(crate) fn release(self) -> Result<()> {
        self.witness.end();
        let Self { published, mut earlier, lock, .. } = self;
        earlier.push((published.root.sequence.get(), Arc::downgrade(&published)));
        drop(published);
        let pinned =
            earlier.iter().filter_map(|(_, base)| base.upgrade()).try_for_each(|base| base.pin());
        if pinned.is_err() {
            // Without pins, only the lock keeps the snapshots safe. It ends with the last of them.
            lock.into_iter().for_each(WriteLock::hold_until_closed);
        }
        pinned
    }
}

/// A reader of release 0.1.0 pins root 0 to hold whichever root is current. Ask this before asking
/// for other pins, because the reader lets go of root 0 only once it has pinned its own.
fn is_any_root_pinned(file: &File) -> Result<bool> {
    file.is_pinned(0..1)
}

fn is_read(earlier: &[(u64, Weak<Base>)], file: &File, roots: Range<u64>) -> Result<bool> {
    Ok(earlier.iter().any(|(sequence, _)| roots.contains(sequence)) || file.is_pinned(roots)?)
}
