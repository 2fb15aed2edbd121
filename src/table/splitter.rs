//! Splitting and joining buckets, one at a time, to keep their mean size in bounds.
//!
//! Both are merges. They write new pages only, and count once a root that reaches them is
//! published, so a crash cannot leave one half done.

use super::{Bucket, BucketCount, Directory, TableSize, Trees};
use crate::model::error::Result;
use crate::model::order::{Hasher, Order, Position};
use crate::pager::PageWriter;
use crate::tree::{Builder, Edits, Entry, Fill, Merge, NoEdits, Rewrite, Tally, Tree};

pub(crate) struct Splitter<'a> {
    pub(crate) directory: &'a mut Directory,
    pub(crate) tally: &'a mut Tally,
    pub(crate) hasher: &'a Hasher,
    pub(crate) pager: &'a mut PageWriter,
    /// The mean number of data pages in a bucket above which one splits.
    pub(crate) bucket_pages: u64,
}

impl Splitter<'_> {
    /// Splits or joins until a bucket has between half of `bucket_pages` and all of it.
    pub(crate) fn rebalance(&mut self) -> Result<()> {
        self.grow_to_hold(self.weight())?;
        while self.directory.count() != BucketCount::ONE && 2 * self.weight() < self.capacity() {
            self.join()?;
        }
        Ok(())
    }

    fn weight(&self) -> u64 {
        let Tally { entries, pages, .. } = *self.tally;
        TableSize::within(entries.get(), pages.get(), self.pager.space.end()).weight()
    }

    /// Splitting empty buckets costs nothing, so a bulk load does it first.
    pub(crate) fn grow_to_hold(&mut self, page_count: u64) -> Result<()> {
        while self.directory.count() != BucketCount::MAX && page_count > self.capacity() {
            self.split()?;
        }
        Ok(())
    }

    fn capacity(&self) -> u64 {
        u64::from(self.directory.count().0) * self.bucket_pages
    }

    /// Cuts the bucket at the split pointer: its branch, and at most one data page.
    fn split(&mut self) -> Result<()> {
        let count = self.directory.count();
        let bucket = count.next_to_split();
        let [lower, upper] = bucket.halves();
        let mut cut = Cut { at: upper.span().start, lower: None };
        let upper_tree = self.rebuild(&[bucket], Rewrite::Branches, &mut cut)?;
        self.directory.resize(BucketCount(count.0 + 1));
        self.directory.set_trees(self.pager, lower, cut.lower.unwrap_or_default().into())?;
        self.directory.set_trees(self.pager, upper, upper_tree.into())
    }

    fn join(&mut self) -> Result<()> {
        let count = BucketCount(self.directory.count().0 - 1);
        let halves = count.next_to_split().halves();
        let tree = self.rebuild(&halves, Rewrite::Everything, &mut NoEdits)?;
        self.directory.resize(count);
        self.directory.set_trees(self.pager, count.next_to_split(), tree.into())
    }

    /// Empties `buckets` into a new tree.
    fn rebuild(
        &mut self,
        buckets: &[Bucket],
        rewrite: Rewrite,
        edits: &mut impl Edits,
    ) -> Result<Tree> {
        self.pager.flush()?;
        let (pages, order) = (&self.pager.pages().clone(), Order::Hash(self.hasher));
        let mut out = Builder::new(order, Fill::FULL, *self.tally);
        for &bucket in buckets {
            let merge = Merge { pages, order, rewrite, pager: self.pager, out: &mut out };
            self.directory.trees(pages, bucket)?.fold(merge, bucket.span(), edits)?;
            self.directory.set_trees(self.pager, bucket, Trees::default())?;
        }
        let tree = out.finish(self.pager)?;
        *self.tally = out.tally;
        Ok(tree)
    }
}

/// The one edit of a split: it finishes the tree so far, and starts another.
struct Cut {
    at: Position<'static>,
    lower: Option<Tree>,
}

impl Edits for Cut {
    fn next(&self) -> Option<Position<'_>> {
        self.lower.is_none().then_some(self.at)
    }

    fn apply(
        &mut self,
        old: Option<Entry<'_>>,
        out: &mut Builder,
        pager: &mut PageWriter,
    ) -> Result<()> {
        self.lower = Some(out.finish(pager)?);
        out.start_at(self.at);
        old.map_or(Ok(()), |entry| out.push(pager, self.at.rank, entry))
    }
}
