//! Merging sorted changes into a table, bucket by bucket.

use super::routing::{Allowance, Routed, Router};
use super::shadow::OverflowEdits;
use super::{Changes, Plan, StoredTable, TableEdits};
use crate::buffer::{Load, Overlay};
use crate::model::error::Result;
use crate::model::order::{OwnedPosition, Position};
use crate::pager::{PageReader, PageWriter};
use crate::table::{Bucket, Trees};
use crate::tree::{Builder, Fill, Merge, Rewrite, Tally};

/// A checkpoint gets a thread for each so many changes per page of a bucket.
const CHANGES_PER_THREAD_AND_PAGE: u64 = 32;

impl StoredTable {
    /// Applies changes until they end or the plan pauses. There are about `change_count`.
    pub(crate) fn merge(
        &mut self,
        pager: &mut PageWriter,
        plan: Plan<'_>,
        changes: &mut impl Changes,
        change_count: u64,
    ) -> Result<()> {
        let (pages, density) = (pager.pages().clone(), self.density(plan, 0, change_count));
        while let Some(next) = changes.current() {
            let bucket = self.directory.count().bucket_of(next.rank);
            let merged =
                BucketMerge::new(self, bucket, &pages, pager, plan)?.fold(changes, density)?;
            self.replace_bucket(pager, merged)?;
            if pager.written_pages() >= plan.pause_at_pages {
                break;
            }
        }
        Ok(())
    }

    /// Merges the changes of a checkpoint from `start` on, a bucket to a thread, and perhaps
    /// into the overflows. `generation` is the most that one checkpoint brings. If the plan pauses,
    /// this returns the first change that is left.
    pub(crate) fn merge_checkpoint<'a>(
        &mut self,
        pager: &mut PageWriter,
        plan: Plan<'_>,
        (start, changes_from): (Position<'a>, impl Fn(Position<'a>) -> Result<Overlay<'a>> + Sync),
        generation: Load,
    ) -> Result<Option<OwnedPosition>> {
        let (all, buckets) = (changes_from(start)?, self.directory.count());
        let (pages, change_count) = (pager.pages().clone(), all.most_changes() as u64);
        let density = self.density(plan, all.current().map_or(0, |first| first.rank), change_count);
        let router = Allowance::of(self, plan, generation).map(|allowance| Router {
            pages: &pages,
            order: self.id.order(plan.hasher),
            holds_sets: self.id.holds_sets(),
            allowance,
        });
        // Each job is a bucket that has changes, with those and all that follow them.
        let with_bucket =
            |changes: Overlay<'a>| Some((buckets.bucket_of(changes.current()?.rank), changes));
        let jobs = std::iter::successors(with_bucket(all).map(Ok), |job: &Result<_>| {
            let (bucket, _): &(Bucket, _) = job.as_ref().ok()?;
            changes_from(Position::first_of(bucket.ranks().1.checked_add(1)?))
                .map(with_bucket)
                .transpose()
        });
        let threads = plan
            .threads_for(change_count / (CHANGES_PER_THREAD_AND_PAGE * plan.bucket_pages), buckets);
        let merged = pager.run_jobs(jobs, (threads, plan.pause_at_pages), |pager, job| {
            let (bucket, mut changes) = job?;
            let merge = BucketMerge::new(self, bucket, &pages, pager, plan)?;
            let routed = router.map(|router| router.take(&mut changes, bucket, merge.old));
            let merged = match routed.transpose()?.flatten() {
                Some(routed) => merge.keep_apart(&routed)?,
                None => merge.fold(&mut changes, density)?,
            };
            Ok((merged, changes.current().map(|next| next.position().into())))
        })?;
        merged
            .into_iter()
            .try_fold(None, |_, (merged, rest)| self.replace_bucket(pager, merged).map(|()| rest))
    }

    /// How thickly the changes lie on the part of the table that they have yet to pass.
    pub(super) fn density(&self, plan: Plan<'_>, first_rank: u64, change_count: u64) -> Density {
        let pages_ahead = (u128::from(self.tally.pages.get()) * u128::from(!first_rank)) >> 64;
        // Changes in byte order may all fall in one place, however many they are.
        match self.id.order(plan.hasher).is_hash() {
            true => Density::of(change_count, pages_ahead as u64),
            false => Density::Sparse,
        }
    }

    pub(super) fn replace_bucket(
        &mut self,
        pager: &mut PageWriter,
        merged: MergedBucket,
    ) -> Result<()> {
        self.tally.add(merged.growth);
        self.member_count = self.member_count.wrapping_add(merged.member_growth);
        self.directory.set_trees(pager, merged.bucket, merged.trees)
    }
}

/// A bucket's new trees, and what they add to the table's counts. A loss wraps around.
pub(super) struct MergedBucket {
    pub(super) bucket: Bucket,
    pub(super) trees: Trees,
    pub(super) growth: Tally,
    pub(super) member_growth: u64,
}

/// The merge of one bucket, which touches nothing that another bucket's does but the pager.
pub(super) struct BucketMerge<'a> {
    table: &'a StoredTable,
    bucket: Bucket,
    old: Trees,
    /// The pages as they were before the merge.
    pages: &'a PageReader,
    pager: &'a mut PageWriter,
    plan: Plan<'a>,
    out: Builder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Density {
    /// Trees are rewritten whole, even without a change.
    Whole,
    /// Trees are rewritten whole, in long writes and full pages.
    Dense,
    /// Only the changed leaves are.
    Sparse,
}

impl Density {
    fn of(change_count: u64, page_count: u64) -> Self {
        if change_count >= page_count / 4 { Self::Dense } else { Self::Sparse }
    }
}

impl<'a> BucketMerge<'a> {
    pub(super) fn new(
        table: &'a StoredTable,
        bucket: Bucket,
        pages: &'a PageReader,
        pager: &'a mut PageWriter,
        plan: Plan<'a>,
    ) -> Result<Self> {
        let old = table.directory.trees(pages, bucket)?;
        let out = Builder::new(table.id.order(plan.hasher), plan.fill, Tally::default());
        Ok(Self { table, bucket, old, pages, pager, plan, out })
    }

    /// Makes one tree of the bucket and its changes. The plan may pause before the last of them.
    pub(super) fn fold(
        mut self,
        changes: &mut impl Changes,
        density: Density,
    ) -> Result<MergedBucket> {
        let (old, span) = (self.old, self.bucket.span());
        let mut edits = self.edits(changes, self.plan.pause_at_pages);
        old.fold(self.merge(density), span, &mut edits)?;
        let tree = self.out.finish(self.pager)?;
        Ok(self.end(tree.into(), edits.member_growth()))
    }

    /// Changes each of the bucket's trees on its own.
    fn keep_apart(mut self, routed: &Routed<'_>) -> Result<MergedBucket> {
        let (mut trees, span) = (self.old, self.bucket.span());
        let (mut of_main, mut of_overflow) = (&routed.of_main[..], &routed.of_overflow[..]);
        let mut main_edits = self.edits(&mut of_main, u64::MAX);
        let mut overflow_edits =
            OverflowEdits::new(self.edits(&mut of_overflow, u64::MAX), &routed.shadowed);
        if !routed.of_main.is_empty() {
            self.merge(Density::Sparse).tree(trees.main, span, &mut main_edits)?;
            trees.main = self.out.finish_with_branch(self.pager)?;
        }
        if !routed.of_overflow.is_empty() {
            let density = Density::of(routed.of_overflow.len() as u64, routed.overflow_pages);
            self.merge(density).tree(trees.overflow, span, &mut overflow_edits)?;
            trees.overflow = self.out.finish_with_branch(self.pager)?;
            trees.shadows |= routed.shadowed.iter().any(Option::is_some);
        }
        Ok(self.end(trees, main_edits.member_growth().wrapping_add(overflow_edits.member_growth())))
    }

    fn edits<'e, C: Changes>(&self, changes: &'e mut C, pause_at_pages: u64) -> TableEdits<'e, C>
    where
        'a: 'e,
    {
        TableEdits::new(changes, self.pages, self.table.id.holds_sets(), pause_at_pages)
    }

    fn merge(&mut self, density: Density) -> Merge<'_> {
        let Self { table, pages, pager, plan, out, .. } = self;
        let rewrite;
        (rewrite, out.fill) = match density {
            Density::Whole => (Rewrite::Everything, plan.fill),
            Density::Dense => (Rewrite::AlongEdits, plan.fill),
            Density::Sparse if plan.fill != Fill::FULL => (Rewrite::Nothing, plan.fill),
            Density::Sparse => (Rewrite::Nothing, Fill::Even),
        };
        Merge { pages, order: table.id.order(plan.hasher), rewrite, pager, out }
    }

    fn end(self, trees: Trees, member_growth: u64) -> MergedBucket {
        MergedBucket { bucket: self.bucket, trees, growth: self.out.tally, member_growth }
    }
}
