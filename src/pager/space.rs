//! Which pages are free, and where the next block goes.
//!
//! A page goes from *freed* (the published root still reaches it) through *held* (an older root
//! that someone may read does) to *free*. The stored free map lists all three. The next
//! writer treats all that it lists as held, until it has looked for pins.

use std::ops::Range;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, IntoBytes};

use super::held::Held;
use super::{Extents, FIRST_DATA_PAGE, PageNo};
use crate::model::error::Result;

/// Shorter holes make short writes, and are left alone while space is not scarce.
const LONG_RUN_PAGES: u32 = 16;
/// One for each power of two that a block's length can reach.
const SIZE_CLASSES: usize = 32;

/// The first page and the end of a run in the free map. Empty runs pad the map.
type StoredRun = [U32; 2];

#[derive(Clone, Debug)]
pub(crate) struct Space {
    end: PageNo,
    free: Extents,
    /// A page that counts as free, but is not given out.
    lent: Option<PageNo>,
    held: Held,
    /// These two are since the last root.
    freed: Extents,
    allocated: Vec<Range<PageNo>>,
    /// Just after the last block allocated.
    next: PageNo,
    /// Where the search for a hole of each size resumes.
    cursors: [PageNo; SIZE_CLASSES],
    fill_every_hole: bool,
}

impl Space {
    /// The space of a file whose root `sequence` lists `unused` as free.
    pub(crate) fn new(end: PageNo, unused: Extents, sequence: u64) -> Self {
        Self {
            end,
            free: Extents::default(),
            lent: None,
            held: Held::new(unused, sequence),
            allocated: Vec::new(),
            freed: Extents::default(),
            next: end,
            cursors: [FIRST_DATA_PAGE; SIZE_CLASSES],
            fill_every_hole: false,
        }
    }

    /// The end that the next root is to have. A lent page with no other behind it lies past that.
    pub(crate) fn end(&self) -> PageNo {
        self.lent.filter(|page| page.plus(1) == self.end).unwrap_or(self.end)
    }

    pub(crate) fn free_pages(&self) -> u32 {
        self.free.page_count() + u32::from(self.lent_within_file().is_some())
    }

    fn lent_within_file(&self) -> Option<Range<PageNo>> {
        self.lent.filter(|&page| page < self.end()).map(|page| page..page.plus(1))
    }

    /// Keeps the lowest free page, or else the first past the end, from all blocks until it is taken
    /// back. Roots go on listing it as free. Returns `None` when page numbers run out.
    pub(crate) fn lend_page(&mut self) -> Option<PageNo> {
        if self.lent.is_none() {
            let lowest = self.free.runs().next();
            self.lent = match lowest {
                Some(hole) => {
                    self.free.take_front(hole.clone(), 1);
                    Some(hole.start)
                }
                None => Some(self.set_aside(1)).filter(|run| !run.is_empty()).map(|run| run.start),
            };
        }
        self.lent
    }

    pub(crate) fn take_back_page(&mut self) {
        self.free.insert(self.lent_within_file().unwrap_or(self.end..self.end));
        (self.end, self.lent) = (self.end(), None);
    }

    pub(crate) fn held_pages(&self) -> u32 {
        self.held.extents().fold(0, |sum, pages| sum.saturating_add(pages.page_count()))
    }

    /// Whether any page has been allocated or freed since the last root.
    pub(crate) fn has_changed(&self) -> bool {
        !self.allocated.is_empty() || self.freed_pages() > 0
    }

    /// The pages that have been freed since the last root.
    pub(crate) fn freed_pages(&self) -> u32 {
        self.freed.page_count()
    }

    /// Frees what no reader reaches, and starts the next search at the front of the file.
    pub(crate) fn reclaim(&mut self, is_read: impl Fn(Range<u64>) -> Result<bool>) -> Result<()> {
        self.held.release(&mut self.free, is_read)?;
        self.cursors = [FIRST_DATA_PAGE; SIZE_CLASSES];
        self.next = FIRST_DATA_PAGE;
        self.fill_every_hole = self.free.page_count() > self.end.0 / 8;
        Ok(())
    }

    /// Puts blocks as low as they go, until the next [`Self::reclaim`].
    pub(crate) fn pack_tightly(&mut self) {
        self.fill_every_hole = true;
    }

    /// Passes over pages at the end, as far as page numbers last, until they are [offered](Self::offer).
    pub(crate) fn set_aside(&mut self, page_count: u64) -> Range<PageNo> {
        let end = PageNo((u64::from(self.end.0) + page_count).min((u32::MAX - 1).into()) as u32);
        std::mem::replace(&mut self.end, end)..end
    }

    /// Frees pages that were set aside, and has the next blocks go as low as they can.
    pub(crate) fn offer(&mut self, pages: Range<PageNo>) {
        self.free.insert(pages);
        self.cursors = [FIRST_DATA_PAGE; SIZE_CLASSES];
        self.pack_tightly();
    }

    /// Returns `None` when page numbers run out.
    pub(super) fn allocate(&mut self, page_count: u32) -> Option<PageNo> {
        let first = match self.find_hole(page_count) {
            Some(hole) => {
                self.free.take_front(hole.clone(), page_count);
                hole.start
            }
            None => {
                let end = self.end.0.checked_add(page_count).filter(|&end| end < u32::MAX)?;
                std::mem::replace(&mut self.end, PageNo(end))
            }
        };
        self.next = first.plus(page_count);
        match self.allocated.last_mut() {
            Some(last) if last.end == first => last.end = self.next,
            _ => self.allocated.push(first..self.next),
        }
        Some(first)
    }

    /// Whether a block in `pages` would be allocated at a lower place.
    pub(crate) fn has_hole_before(&mut self, pages: Range<PageNo>) -> bool {
        self.find_hole(pages.end.0 - pages.start.0).is_some_and(|hole| hole.start < pages.start)
    }

    fn find_hole(&mut self, page_count: u32) -> Option<Range<PageNo>> {
        let holds = |hole: &Range<PageNo>, page_count| hole.end.0 - hole.start.0 >= page_count;
        if !self.fill_every_hole
            && let Some(hole) = self.free.runs_from(self.next).next()
            && hole.start == self.next
            && holds(&hole, page_count)
        {
            return Some(hole);
        }
        let wanted = if self.fill_every_hole { page_count } else { page_count.max(LONG_RUN_PAGES) };
        let cursor = &mut self.cursors[wanted.max(1).ilog2() as usize];
        let hole = self.free.runs_from(*cursor).find(|hole| holds(hole, wanted));
        *cursor = hole.as_ref().map_or(self.end, |hole| hole.start);
        hole
    }

    pub(super) fn free(&mut self, pages: Range<PageNo>) {
        self.freed.insert(pages.start.max(FIRST_DATA_PAGE)..pages.end.min(self.end));
    }

    /// Root `sequence` is durable, and reaches none of the pages freed since the one before it.
    pub(crate) fn published(&mut self, sequence: u64) {
        let mut allocated = Extents::default();
        self.allocated.drain(..).for_each(|run| allocated.insert(run));
        self.held.published(sequence, allocated, std::mem::take(&mut self.freed));
    }

    /// Gives up the free pages at the end of the file, and says whether there were any.
    pub(crate) fn trim(&mut self) -> bool {
        let Some(run) = self.free.last_run().filter(|run| run.end == self.end) else {
            return false;
        };
        self.end = run.start;
        self.free.take_front(run.clone(), run.end.0 - run.start.0);
        true
    }

    fn unused(&self) -> Extents {
        let mut unused = self.free.clone();
        unused.insert_all(&self.freed);
        self.lent_within_file().into_iter().for_each(|lent| unused.insert(lent));
        self.held.extents().for_each(|pages| unused.insert_all(pages));
        unused
    }

    /// The free map's length, with room for the run that its own allocation may cut in two.
    pub(super) fn map_len(&self) -> usize {
        match self.unused().run_count() {
            0 => 0,
            run_count => (run_count + 1) * size_of::<StoredRun>(),
        }
    }

    pub(super) fn encode_map(&self, len: usize) -> Vec<u8> {
        let unused = self.unused();
        let runs: Vec<StoredRun> =
            unused.runs().map(|run| [run.start.0.into(), run.end.0.into()]).collect();
        let mut bytes = runs.as_bytes().to_vec();
        assert!(bytes.len() <= len);
        bytes.resize(len, 0);
        bytes
    }

    pub(super) fn decode_map(bytes: &[u8], end: PageNo) -> Option<Extents> {
        let mut unused = Extents::default();
        for run in <[StoredRun]>::ref_from_bytes(bytes).ok()? {
            let run = PageNo(run[0].get())..PageNo(run[1].get());
            if !run.is_empty() && (run.start < FIRST_DATA_PAGE || run.end > end) {
                return None;
            }
            unused.insert(run);
        }
        Some(unused)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use fastrand::Rng;

    use super::*;
    use crate::pager::extents::tests::{extents_of, pages_of};

    fn pages_in(blocks: &[Range<PageNo>]) -> BTreeSet<u32> {
        blocks.iter().flat_map(|block| block.start.0..block.end.0).collect()
    }

    /// A file of 1,000 pages in which `holes` are free.
    fn with_holes(holes: impl IntoIterator<Item = u32>) -> Space {
        let mut space = Space::new(PageNo(1000), extents_of(&holes.into_iter().collect()), 1);
        space.reclaim(|_| Ok(false)).unwrap();
        space
    }

    #[test]
    fn no_page_is_given_out_while_a_root_reaches_it_and_none_is_lost() {
        for seed in 0..20 {
            let mut rng = Rng::with_seed(seed);
            let mut space = Space::new(FIRST_DATA_PAGE, Extents::default(), 0);
            // The pages of the published root, and of each older one that has a reader.
            let mut roots = BTreeMap::from([(0, BTreeSet::new())]);
            let mut blocks = Vec::new();
            for root in 1..60 {
                space.reclaim(|read| Ok(roots.keys().any(|root| read.contains(root)))).unwrap();
                match rng.u8(..4) {
                    0 => space.pack_tightly(),
                    1 => _ = space.trim(),
                    _ => {}
                }
                let mut taken = BTreeSet::from_iter(roots.values().flatten().copied());
                for _ in 0..rng.u8(..20) {
                    if rng.usize(..40) < blocks.len() {
                        space.free(blocks.swap_remove(rng.usize(..blocks.len())));
                        continue;
                    }
                    let page_count = rng.choice([1, 1, 1, 2, 3, 16, 28]).unwrap();
                    let first = space.allocate(page_count).unwrap();
                    assert!((first.0..first.0 + page_count).all(|page| taken.insert(page)));
                    blocks.push(first..first.plus(page_count));
                }

                let (all, used) = (pages_in(&[FIRST_DATA_PAGE..space.end()]), pages_in(&blocks));
                assert!(taken.is_subset(&all), "seed {seed}");
                let map = Space::decode_map(&space.encode_map(space.map_len()), space.end());
                assert_eq!(pages_of(&map.unwrap()), &all - &used, "seed {seed}");
                space.published(root);
                roots.retain(|_, _| rng.u8(..4) > 0);
                roots.insert(root, used);
            }
            blocks.into_iter().for_each(|block| space.free(block));
            space.published(60);
            space.reclaim(|_| Ok(false)).unwrap();
            space.trim();
            assert_eq!(
                (space.end(), space.free_pages(), space.held_pages()),
                (FIRST_DATA_PAGE, 0, 0)
            );
        }
    }

    #[test]
    fn short_holes_are_filled_only_when_packing_or_when_much_is_free() {
        let short_holes = |count| (1..=count).map(|n| 4 * n);
        let mut space = with_holes(short_holes(10).chain(500..500 + LONG_RUN_PAGES));
        let firsts = [10, 6, 1].map(|page_count| space.allocate(page_count).unwrap().0);
        assert_eq!(firsts, [500, 510, 1000]);
        space.pack_tightly();
        assert_eq!(space.allocate(1), Some(PageNo(4)));
        assert_eq!(with_holes(short_holes(200)).allocate(1), Some(PageNo(4)));
    }

    #[test]
    fn allocation_fails_when_page_numbers_run_out() {
        let mut space = Space::new(PageNo(u32::MAX - 3), Extents::default(), 0);
        let firsts = [3, 9, 2, 1].map(|page_count| space.allocate(page_count));
        assert_eq!(firsts, [None, None, Some(PageNo(u32::MAX - 3)), None]);
    }

    #[test]
    fn a_free_map_that_lists_a_root_or_passes_the_end_is_refused() {
        let is_read =
            |run: [u32; 2]| Space::decode_map(run.map(U32::new).as_bytes(), PageNo(9)).is_some();
        assert_eq!([[2, 9], [0, 0], [1, 3], [8, 10]].map(is_read), [true, true, false, false]);
        assert!(Space::decode_map(&[0; 7], PageNo(9)).is_none());
    }
}
