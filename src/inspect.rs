//! Looking at how a file is laid out: one page, one bucket, or the spread over all of them.
//!
//! These show the pages alone. What is still in the log has no page yet.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::engine::View;
use crate::hash::Bucket;
use crate::kind::Kind;
use crate::limits::PAGE_BYTES;
use crate::tree::{Page, Tree};
use crate::{Error, HashIndex, PageInfo, Result, Table};

/// A bucket of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BucketInfo {
    /// The hashes that it is for.
    pub hashes: RangeInclusive<u64>,
    /// The keys in it.
    pub keys: u64,
    /// The bytes in use in its data pages.
    pub used_bytes: u64,
    /// The numbers of the pages that list the others. A bucket of one data page needs none.
    pub branch_pages: Vec<u32>,
    /// The numbers of its data pages, in hash order.
    pub data_pages: Vec<u32>,
}

/// How evenly a table is spread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Distribution {
    /// How many data pages are up to 10% full, over that and up to 20%, and so on.
    pub page_fill: [u64; 10],
    /// For each number of data pages, how many buckets have that many.
    pub bucket_pages: BTreeMap<u64, u64>,
}

impl HashIndex {
    /// What the page with this number is and holds, even if it is damaged. Pages do not say
    /// whose they are, so this may read the whole file.
    ///
    /// # Errors
    /// [`Error::InvalidInput`] if there is no such page, and as for [any read](Self#errors).
    pub fn inspect_page(&self, number: u32) -> Result<PageInfo> {
        let snapshot = self.snapshot();
        let base = snapshot.view()?.base;
        check_number("page", number, base.pages.end().0)?;
        base.describe_page(number)
    }
}

#[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
impl<K: Kind> Table<K> {
    /// What a bucket holds. Buckets are numbered from 0 in hash order, and a number past the
    /// last gets [`Error::InvalidInput`].
    pub fn inspect_bucket(&self, number: u32) -> Result<BucketInfo> {
        let snapshot = self.snapshot();
        let view = snapshot.view()?;
        let count = view.table.directory.count();
        check_number("bucket", number, count.get())?;
        let bucket = count.buckets_from(0).nth(number as usize).expect("the number was checked");
        let (first, last) = bucket.ranks();
        let (branch_pages, data_pages) = Default::default();
        let mut info =
            BucketInfo { hashes: first..=last, keys: 0, used_bytes: 0, branch_pages, data_pages };
        visit_bucket(&view, bucket, |Tree { root, height }, page| {
            let numbers = root.pages().start.0..root.pages().end.0;
            if height > 0 {
                return info.branch_pages.extend(numbers);
            }
            info.data_pages.extend(numbers);
            info.keys += page.len() as u64;
            info.used_bytes += root.len() as u64;
        })?;
        Ok(info)
    }

    /// Histograms of page fill and of bucket size. It reads all the table's data pages.
    pub fn distribution(&self) -> Result<Distribution> {
        let snapshot = self.snapshot();
        let view = snapshot.view()?;
        let mut distribution = Distribution::default();
        for bucket in view.table.directory.count().buckets_from(0) {
            let mut bucket_pages = 0;
            visit_bucket(&view, bucket, |Tree { root, height }, _| {
                if height == 0 {
                    let page_count = u64::from(root.page_count());
                    let tenth = (10 * root.len() as u64 - 1) / (page_count * PAGE_BYTES as u64);
                    distribution.page_fill[tenth as usize] += page_count;
                    bucket_pages += page_count;
                }
            })?;
            *distribution.bucket_pages.entry(bucket_pages).or_default() += 1;
        }
        Ok(distribution)
    }
}

fn visit_bucket(
    view: &View<'_>,
    bucket: Bucket,
    mut visit: impl FnMut(Tree, Page<'_>),
) -> Result<()> {
    let pages = &view.base.pages;
    view.table.directory.trees(pages, bucket)?.both().into_iter().try_for_each(|tree| {
        tree.walk(pages, bucket.span(), &mut |node| {
            visit(node.tree, node.page?);
            Ok(true)
        })
    })
}

fn check_number(what: &str, number: u32, count: u32) -> Result<()> {
    if number >= count {
        let problem = format!("there is no {what} {number}; the last is {}", count - 1);
        return Err(Error::InvalidInput { problem });
    }
    Ok(())
}
