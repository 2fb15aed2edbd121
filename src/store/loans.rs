//! Lending pages to a log, for its long values.

use super::Store;
use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;
use crate::pager::Space;

impl Store {
    /// Has the next root lend `bytes` to a live log, with room for a value of `len` in one piece.
    /// Returns a space of those pages alone.
    pub(crate) fn lend(&mut self, generation: u64, bytes: u64, len: usize) -> Result<Space> {
        let page_count = bytes.div_ceil(PAGE_BYTES as u64) as u32;
        let lent = self.pager.space.lend(generation, page_count, len);
        let lent = lent.ok_or_else(|| self.pager.too_large(len))?;
        let (file, size_bytes) = (self.file(), self.end().offset());
        if let Some(growth_bytes @ 1..) = size_bytes.checked_sub(file.size()?) {
            // Pages that stay unwritten are freed later, and free pages count as room on the volume.
            file.set_reserve(growth_bytes);
            file.set_size(size_bytes)?;
        }
        Ok(lent)
    }

    pub(crate) fn lent_bytes(&self, generation: u64) -> u64 {
        u64::from(self.pager.space.lent_pages(generation)) * PAGE_BYTES as u64
    }
}
