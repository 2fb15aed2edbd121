//! Looking at how a file is laid out: one page, one bucket, or the spread over all of them.
//!
//! These show the pages alone. What is still in the log has no page yet.

use crate::kind::AnyKind;
use crate::{BucketInfo, Distribution, Error, HashIndex, PageInfo, Result, Table};

impl HashIndex {
    /// What the page with this number is and holds, even if it is damaged. Pages do not say
    /// whose they are, so this may read the whole file.
    ///
    /// # Errors
    /// [`Error::InvalidInput`] if there is no such page, and as for [any read](Self#errors).
    pub fn inspect_page(&self, number: u32) -> Result<PageInfo> {
        let snapshot = self.snapshot();
        snapshot.view()?;
        let base = snapshot.moment.version.base.stored();
        check_number("page", number, base.pages.end().0)?;
        base.describe_page(number)
    }
}

#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl<K: AnyKind> Table<K> {
    /// What a bucket holds. Buckets are numbered from 0 in hash order, and a number past the
    /// last gets [`Error::InvalidInput`].
    pub fn inspect_bucket(&self, number: u32) -> Result<BucketInfo> {
        let snapshot = self.snapshot();
        let view = snapshot.view()?;
        let count = view.table.directory.count();
        check_number("bucket", number, count.get())?;
        let bucket = count.buckets_from(0).nth(number as usize).expect("the number was checked");
        view.describe_bucket(bucket)
    }

    /// Histograms of page fill and of bucket size. It reads all the table's data pages.
    pub fn distribution(&self) -> Result<Distribution> {
        self.snapshot().view()?.distribution()
    }
}

fn check_number(what: &str, number: u32, count: u32) -> Result<()> {
    if number >= count {
        let problem = format!("there is no {what} {number}; the last is {}", count - 1);
        return Err(Error::InvalidInput { problem });
    }
    Ok(())
}
