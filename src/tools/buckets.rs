//! Saying what a table's buckets hold, and how evenly.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;
use crate::read::View;
use crate::table::walk::{Children, Visitor, Walk, Within};
use crate::table::{Bucket, StoredTable};
use crate::tree::Visited;

/// A bucket of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BucketInfo {
    /// The hashes of the keys that belong in the bucket.
    pub hashes: RangeInclusive<u64>,
    /// The number of keys that the bucket holds.
    pub keys: u64,
    /// The bytes in use in the bucket's data pages.
    pub used_bytes: u64,
    /// The numbers of the pages that list the data pages. A bucket of one data page needs none.
    pub branch_pages: Vec<u32>,
    /// The numbers of the bucket's data pages, in hash order.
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

impl View<'_> {
    pub(crate) fn describe_bucket(&self, bucket: Bucket) -> Result<BucketInfo> {
        let (first, last) = bucket.ranks();
        let (branch_pages, data_pages) = Default::default();
        let mut info =
            BucketInfo { hashes: first..=last, keys: 0, used_bytes: 0, branch_pages, data_pages };
        Walk(&self.base.pages).bucket(self.table, bucket, &mut info)?;
        let trees = self.table.directory.trees(&self.base.pages, bucket)?;
        if trees.shadows {
            let hidden = trees.hidden(&self.base.pages, self.order(), bucket.span(), false)?;
            info.keys = info.keys.saturating_sub(hidden.tally.entries.get());
        }
        Ok(info)
    }

    pub(crate) fn distribution(&self) -> Result<Distribution> {
        let mut distribution = Distribution::default();
        Walk(&self.base.pages).table(self.table, &mut distribution)?;
        Ok(distribution)
    }
}

/// Adds up the branches and leaves of a bucket, without its long values and large sets.
impl Visitor for BucketInfo {
    fn node(&mut self, _: Within<'_>, visited: Visited<'_>) -> Result<Children> {
        let (block, node) = (visited.tree.top, visited.page?);
        let numbers = block.pages().start.0..block.pages().end.0;
        if visited.tree.height > 0 {
            self.branch_pages.extend(numbers);
            return Ok(Children::Visit);
        }
        self.data_pages.extend(numbers);
        self.keys += node.len() as u64;
        self.used_bytes += block.len() as u64;
        Ok(Children::Skip)
    }
}

/// Counts the leaves of a table, without its long values and large sets.
impl Visitor for Distribution {
    fn bucket(&mut self, walk: Walk<'_>, table: &StoredTable, bucket: Bucket) -> Result<()> {
        let pages_before: u64 = self.page_fill.iter().sum();
        walk.bucket(table, bucket, self)?;
        let bucket_pages = self.page_fill.iter().sum::<u64>() - pages_before;
        *self.bucket_pages.entry(bucket_pages).or_default() += 1;
        Ok(())
    }

    fn node(&mut self, _: Within<'_>, visited: Visited<'_>) -> Result<Children> {
        visited.page?;
        if visited.tree.height > 0 {
            return Ok(Children::Visit);
        }
        let (block, page_count) = (visited.tree.top, u64::from(visited.tree.top.page_count()));
        let tenth = (10 * block.len() as u64 - 1) / (page_count * PAGE_BYTES as u64);
        self.page_fill[tenth as usize] += page_count;
        Ok(Children::Skip)
    }
}
