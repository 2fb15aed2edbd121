//! Room in a new file for the catalogue and the directories, which are written last.
//!
//! They lie before the entries that they lead to, so a file that loses its end can be salvaged.

use std::ops::Range;

use super::Store;
use crate::model::error::Result;
use crate::pager::PageNo;
use crate::table::TableSize;

/// In a smaller file, a spare page or two would count.
const LEAST_FILE_PAGES: u64 = 256;

#[derive(Default)]
pub(crate) struct Front {
    directories: Vec<Range<PageNo>>,
    catalogue: Option<Range<PageNo>>,
}

impl Front {
    /// Makes room ahead of so many tables, of this weight in all.
    pub(crate) fn set_aside(&mut self, store: &mut Store, weight: u64, table_count: u64) {
        let written_pages = store.pager.written_pages();
        if weight == 0 || written_pages + weight < LEAST_FILE_PAGES {
            return;
        }
        // The small tables so far have had no room of their own.
        let (weight, table_count) = match self.catalogue {
            None if written_pages > 0 => {
                (written_pages + weight, store.catalogue.tables().count() as u64)
            }
            _ => (weight, table_count),
        };
        let bucket_pages = store.config.geometry.bucket_pages.max(2);
        let directory_pages = TableSize::directory_pages(weight, table_count, bucket_pages);
        let space = &mut store.pager.space;
        self.directories.push(space.set_aside(directory_pages));
        // One of these is for the free map.
        self.catalogue.get_or_insert_with(|| space.set_aside(2 + table_count / 16));
    }

    /// Writes the directories, and only then frees the catalogue's room, which they might take.
    pub(crate) fn open(self, store: &mut Store) -> Result<()> {
        let Some(catalogue) = self.catalogue else { return Ok(()) };
        self.directories.into_iter().for_each(|pages| store.pager.space.offer(pages));
        store.catalogue.save_directories(&mut store.pager)?;
        store.pager.space.offer(catalogue);
        // If no entry came after all, the file would end before its room does.
        store.pager.space.trim();
        Ok(())
    }
}
