//! Reading long values.

use std::borrow::Cow;
use std::ops::Range;

use super::{Check, PageReader, Source};
use crate::model::error::Result;
use crate::pager::ValueRef;
use crate::pager::mapped::Mapped;

impl PageReader {
    /// Reads a value that the caller keeps, and that may be very long.
    #[inline]
    pub(crate) fn read_long(&self, value: ValueRef) -> Result<Cow<'_, [u8]>> {
        let (pages, Range { start, end }) = (self.pages_of(value)?, value.bytes());
        match (&self.source, value.block()) {
            (Source::Mapped(mapped), None) => {
                let padded = mapped.within_root(start..end);
                let is_checked = mapped.is_packed_checked(start);
                if !is_checked {
                    self.read_around(pages.start, Check::Once);
                }
                // Once evicted, it would come back a page at a time.
                if !(is_checked && self.readahead.fits_easily(self.end))
                    && pages.start.plus(1) < pages.end
                {
                    self.will_read_pages(pages);
                }
                if !is_checked {
                    self.check_packed(mapped, value, padded)?;
                }
                Ok(Cow::Borrowed(&padded[..value.len()]))
            }
            (Source::Mapped(_), Some(block)) => {
                if self.checked(block).is_none() {
                    self.read_around(pages.start, Check::Once);
                }
                self.will_read_if_cold([block]);
                self.read(block, Check::Once).map(|block| block.part(&block))
            }
            (Source::Cached(cache), _) => {
                if let Some(padded) = cache.get(value) {
                    return Ok(Cow::Owned(padded[..value.len()].to_vec()));
                }
                self.read_around(pages.start, Check::Once);
                let mut bytes = vec![0; (end - start) as usize];
                self.read_into(value, &mut bytes)?;
                if cache.admits(value) {
                    cache.insert(value, bytes[..].into());
                }
                bytes.truncate(value.len());
                Ok(Cow::Owned(bytes))
            }
        }
    }

    #[inline(never)]
    fn check_packed(&self, mapped: &Mapped, value: ValueRef, padded: &[u8]) -> Result<()> {
        self.check_crc(value, crc32fast::hash(padded))?;
        mapped.set_packed_checked(value.bytes().start, true);
        Ok(())
    }

    /// Forgets the packed value that once started at this offset of the file, or close to it.
    pub(in crate::pager) fn forget_packed(&self, start: u64) {
        match &self.source {
            Source::Mapped(mapped) => mapped.set_packed_checked(start, false),
            Source::Cached(cache) => cache.remove(start),
        }
    }
}
