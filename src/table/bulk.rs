//! Merging into every bucket of a table, on all cores: bulk loads, backups and packing.

use super::merge::{BucketMerge, Density, MergedBucket};
use super::{Bucket, Changes, Plan, StoredTable, TableSize};
use crate::model::error::Result;
use crate::model::mark::{Mark, Start};
use crate::model::order::Position;
use crate::model::record::Change;
use crate::pager::{MOST_KEPT_PAGES, PageReader, PageWriter};

/// The outcomes of so many buckets wait in memory before the directory takes them.
const ROUND_BUCKETS: usize = 1024;
/// Changes that would fill this many buckets are worth a thread.
const BUCKETS_PER_THREAD: u64 = 2;

/// One bucket that is yet to be merged, on the thread that has this.
pub(crate) struct BucketJob<'a> {
    table: &'a StoredTable,
    bucket: Bucket,
    pages: &'a PageReader,
    pager: &'a mut PageWriter,
    plan: Plan<'a>,
    density: Density,
}

/// What a [`BucketJob`] has done.
#[derive(Default)]
pub(crate) struct BucketOutcome {
    merged: Option<MergedBucket>,
    /// The first of the bucket's changes that is left, if any is.
    paused_at: Option<Mark>,
}

impl BucketOutcome {
    /// Notes that `next` is the first change that the merge has not taken.
    pub(crate) fn ending_at(self, next: Option<Change<'_>>) -> Self {
        let last_rank = self.merged.as_ref().map(|merged| merged.bucket.ranks().1);
        let paused_at = (next.filter(|next| Some(next.rank) <= last_rank))
            .map(|next| Mark::new(next.position(), next.record.member().unwrap_or_default()));
        Self { paused_at, ..self }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.paused_at.is_none()
    }
}

impl BucketJob<'_> {
    pub(crate) fn last_rank(&self) -> u64 {
        self.bucket.ranks().1
    }

    /// Waits until all earlier buckets are done. This job's outcome is then sure to count.
    pub(crate) fn wait_until_foremost(&mut self) -> Result<()> {
        self.pager.take_over()
    }

    /// Merges the bucket's share of `changes`, if it has any.
    pub(crate) fn merge(&mut self, changes: &mut impl Changes) -> Result<BucketOutcome> {
        match changes.current().is_some_and(|change| change.rank <= self.last_rank()) {
            true => self.fold(changes, self.density),
            false => Ok(BucketOutcome::default()),
        }
    }

    /// Rewrites every leaf of the bucket, with its entries as they are.
    pub(crate) fn rewrite(&mut self) -> Result<BucketOutcome> {
        self.fold(&mut &[][..], Density::Whole)
    }

    fn fold(&mut self, changes: &mut impl Changes, density: Density) -> Result<BucketOutcome> {
        let merge = BucketMerge::new(self.table, self.bucket, self.pages, self.pager, self.plan)?;
        let merged = Some(merge.fold(changes, density)?);
        Ok(BucketOutcome { merged, paused_at: None }.ending_at(changes.current()))
    }
}

impl StoredTable {
    /// Has `work` merge each bucket from `start` on, given where in the bucket to start, until
    /// the plan pauses. `size` is that of all changes. Returns where to go on, if anything is left.
    pub(crate) fn merge_buckets(
        &mut self,
        pager: &mut PageWriter,
        plan: Plan<'_>,
        (mut start, size): (Mark, TableSize),
        work: impl Fn(&mut BucketJob<'_>, Start<'_>) -> Result<BucketOutcome> + Sync,
    ) -> Result<Option<Mark>> {
        let (pages, buckets) = (&pager.pages().clone(), self.directory.count());
        let density = self.density(plan, start.at.rank, size.entries);
        let useful_threads = size.weight() / (BUCKETS_PER_THREAD * plan.bucket_pages);
        let limits = (plan.threads_for(useful_threads, buckets), plan.pause_at_pages);
        let mut bucket_plan = plan;
        if self.id.order(plan.hasher).is_hash() {
            // A job learns how much has been written only once it is the foremost, and when that is
            // depends on the threads. With this leeway, where it pauses does not.
            bucket_plan.pause_at_pages = plan.pause_at_pages.saturating_add(MOST_KEPT_PAGES);
        }
        loop {
            let round = || buckets.buckets_from(start.at.rank);
            let outcomes =
                pager.run_jobs(round().take(ROUND_BUCKETS), limits, |pager, bucket| {
                    let first = Start::from(Position::first_of(bucket.ranks().0));
                    let mut job =
                        BucketJob { table: self, bucket, pages, pager, plan: bucket_plan, density };
                    work(&mut job, start.start().max(first))
                })?;
            let next = round().nth(outcomes.len()).map(|next| Mark::first_of(next.ranks().0));
            let mut paused_at = None;
            for outcome in outcomes {
                outcome.merged.map_or(Ok(()), |merged| self.replace_bucket(pager, merged))?;
                paused_at = paused_at.or(outcome.paused_at);
            }
            match next {
                Some(next) if paused_at.is_none() && pager.written_pages() < limits.1 => {
                    start = next;
                }
                _ => return Ok(paused_at.or(next)),
            }
        }
    }
}
