//! A set of pages, kept as runs.

use std::collections::BTreeMap;
use std::ops::Range;

use super::PageNo;

/// Runs never touch or overlap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extents {
    /// Keyed by its end, so that taking from a run's front leaves the key alone.
    starts: BTreeMap<PageNo, PageNo>,
    page_count: u32,
}

impl Extents {
    pub(crate) fn page_count(&self) -> u32 {
        self.page_count
    }

    pub(crate) fn run_count(&self) -> usize {
        self.starts.len()
    }

    /// The runs that end after `page`, in order.
    pub(crate) fn runs_from(&self, page: PageNo) -> impl Iterator<Item = Range<PageNo>> {
        self.starts.range(page.plus(1)..).map(|(&end, &start)| start..end)
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = Range<PageNo>> {
        self.runs_from(PageNo(0))
    }

    pub(crate) fn last_run(&self) -> Option<Range<PageNo>> {
        self.starts.last_key_value().map(|(&end, &start)| start..end)
    }

    pub(crate) fn overlaps(&self, pages: &Range<PageNo>) -> bool {
        self.runs_from(pages.start).next().is_some_and(|run| run.start < pages.end)
    }

    pub(crate) fn insert(&mut self, mut pages: Range<PageNo>) {
        if pages.is_empty() {
            return;
        }
        while let Some((&end, &start)) = self.starts.range(pages.start..).next()
            && start <= pages.end
        {
            self.take_front(start..end, end.0 - start.0);
            pages = pages.start.min(start)..pages.end.max(end);
        }
        self.page_count += pages.end.0 - pages.start.0;
        self.starts.insert(pages.end, pages.start);
    }

    pub(crate) fn insert_all(&mut self, other: &Self) {
        other.runs().for_each(|run| self.insert(run));
    }

    /// Takes out the pages that are in `other` too, and returns them.
    pub(crate) fn extract(&mut self, other: &Self) -> Self {
        let mut shared = Self::default();
        for wanted in other.runs() {
            while let Some(run) = self.remove_first_of(&wanted) {
                shared.insert(run);
            }
        }
        shared
    }

    pub(super) fn remove(&mut self, pages: Range<PageNo>) {
        while self.remove_first_of(&pages).is_some() {}
    }

    /// Takes out what the first run that overlaps `wanted` has of it, and returns that.
    fn remove_first_of(&mut self, wanted: &Range<PageNo>) -> Option<Range<PageNo>> {
        let run = self.runs_from(wanted.start).next().filter(|run| run.start < wanted.end)?;
        let shared = run.start.max(wanted.start)..run.end.min(wanted.end);
        self.take_front(run.clone(), run.end.0 - run.start.0);
        self.insert(run.start..wanted.start);
        self.insert(wanted.end..run.end);
        (!shared.is_empty()).then_some(shared)
    }

    /// Requires that `run` is one of the runs, and at least `page_count` long.
    pub(crate) fn take_front(&mut self, run: Range<PageNo>, page_count: u32) {
        self.page_count -= page_count;
        match run.start.plus(page_count) {
            start if start == run.end => self.starts.remove(&run.end),
            start => self.starts.insert(run.end, start),
        };
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::collections::BTreeSet;

    use fastrand::Rng;

    use super::*;

    pub(in crate::pager) fn pages_of(extents: &Extents) -> BTreeSet<u32> {
        extents.runs().flat_map(|run| run.start.0..run.end.0).collect()
    }

    pub(in crate::pager) fn extents_of(pages: &BTreeSet<u32>) -> Extents {
        let mut extents = Extents::default();
        pages.iter().for_each(|&page| extents.insert(PageNo(page)..PageNo(page + 1)));
        extents
    }

    #[track_caller]
    fn assert_same(extents: &Extents, model: &BTreeSet<u32>) {
        let pages = Vec::from_iter(model.iter().copied());
        let runs = pages.chunk_by(|page, next| page + 1 == *next);
        let runs = Vec::from_iter(runs.map(|run| PageNo(run[0])..PageNo(run[run.len() - 1] + 1)));
        assert_eq!(Vec::from_iter(extents.runs()), runs);
        assert_eq!((extents.page_count() as usize, extents.run_count()), (pages.len(), runs.len()));
        assert_eq!(extents.last_run().as_ref(), runs.last());
    }

    #[test]
    fn extents_are_the_longest_runs_of_a_set_of_pages() {
        let mut rng = Rng::with_seed(1);
        let (mut extents, mut model) = (Extents::default(), BTreeSet::new());
        for _ in 0..5000 {
            let start = rng.u32(..100);
            let end = start + rng.u32(..12);
            let other = BTreeSet::from_iter((start..end + 20).filter(|_| rng.bool()));
            if start < end {
                let overlaps = model.range(start..end).next().is_some();
                assert_eq!(extents.overlaps(&(PageNo(start)..PageNo(end))), overlaps);
            }
            match rng.u8(..6) {
                0 => {
                    extents.insert(PageNo(start)..PageNo(end));
                    model.extend(start..end);
                }
                1 => {
                    extents.insert_all(&extents_of(&other));
                    model.extend(other);
                }
                2 => {
                    let Some(run) = extents.runs_from(PageNo(start)).next() else { continue };
                    let taken = run.start.0..=rng.u32(run.start.0..run.end.0);
                    extents.take_front(run, taken.clone().count() as u32);
                    model.retain(|page| !taken.contains(page));
                }
                _ => {
                    assert_same(&extents.extract(&extents_of(&other)), &(&model & &other));
                    model = &model - &other;
                }
            }
            assert_same(&extents, &model);
        }
    }
}
