//! Which pages are free, and where the next block goes.
//!
//! A page goes from *freed* (the published root still reaches it) through *held* (an older root
//! that someone may read does) to *free*. The stored free map lists all three. The next
//! writer treats all that it lists as held, until it has looked for pins.

use std::ops::Range;

use super::held::Held;
use super::value::is_packed;
use super::{CellCounts, Extents, FIRST_DATA_PAGE, FreeMap, Loans, PageNo, ValueRef};
use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;

/// Shorter holes make short writes, and are left alone while space is not scarce.
const LONG_RUN_PAGES: u32 = 16;
/// Values of some sizes fill no hole that is shorter than this.
const SHORT_HOLE_PAGES: u32 = 5;
/// One for each power of two that a block's length can reach.
const SIZE_CLASSES: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Space {
    end: PageNo,
    free: Extents,
    /// A page that counts as free, but is not given out.
    kept: Option<PageNo>,
    held: Held,
    dead: CellCounts,
    loans: Loans,
    /// The lent pages in which no tree has a value.
    idle: Extents,
    /// Whether any of these three has changed since the last root.
    has_moved_cells: bool,
    /// Where the pages that may be given out end.
    limit: PageNo,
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
    pub(crate) fn new(end: PageNo, mut unused: FreeMap, sequence: u64) -> Self {
        let mut idle = Extents::default();
        unused.loans.lent.iter().for_each(|lent| idle.insert_all(&unused.pages.extract(lent)));
        Self {
            end,
            free: Extents::default(),
            kept: None,
            held: Held::new(unused.pages, sequence),
            dead: unused.dead,
            loans: unused.loans,
            idle,
            limit: PageNo(u32::MAX - 1),
            has_moved_cells: false,
            allocated: Vec::new(),
            freed: Extents::default(),
            next: end,
            cursors: [FIRST_DATA_PAGE; SIZE_CLASSES],
            fill_every_hole: false,
        }
    }

    /// The end that the next root is to have. A kept page with no other behind it lies past that.
    pub(crate) fn end(&self) -> PageNo {
        self.kept.filter(|page| page.plus(1) == self.end).unwrap_or(self.end)
    }

    pub(crate) fn free_pages(&self) -> u32 {
        self.free.page_count() + u32::from(self.kept_within_file().is_some())
    }

    fn kept_within_file(&self) -> Option<Range<PageNo>> {
        self.kept.filter(|&page| page < self.end()).map(|page| page..page.plus(1))
    }

    /// Keeps the lowest free page, or else the first past the end, from all blocks until it is
    /// released. Roots go on listing it as free. Returns `None` when page numbers run out.
    pub(crate) fn keep_page(&mut self) -> Option<PageNo> {
        if self.kept.is_none() {
            let lowest = self.free.runs().next();
            self.kept = match lowest {
                Some(hole) => {
                    self.free.take_front(hole.clone(), 1);
                    Some(hole.start)
                }
                None => Some(self.set_aside(1)).filter(|run| !run.is_empty()).map(|run| run.start),
            };
        }
        self.kept
    }

    pub(crate) fn release_page(&mut self) {
        self.free.insert(self.kept_within_file().unwrap_or(self.end..self.end));
        (self.end, self.kept) = (self.end(), None);
    }

    pub(crate) fn free_bytes(&self) -> u64 {
        PageNo(self.free_pages()).offset()
    }

    pub(crate) fn lent_pages(&self, generation: u64) -> u32 {
        self.loans.page_count(generation)
    }

    pub(crate) fn held_pages(&self) -> u32 {
        self.held.extents().fold(0, |sum, pages| sum.saturating_add(pages.page_count()))
    }

    /// The pages that moving the packed values out of `pages` would gain: their dead cells, and at
    /// most as much again in holes that may be too short for any value.
    pub(crate) fn wasted_pages(&self, pages: Range<PageNo>) -> u32 {
        let holes = self.free.runs_from(pages.start).take_while(|hole| hole.start < pages.end);
        let short =
            holes.map(|hole| hole.end.0 - hole.start.0).filter(|&len| len < SHORT_HOLE_PAGES);
        let dead_pages = self.dead.worth_in_pages(pages.clone());
        dead_pages + short.sum::<u32>().min(dead_pages)
    }

    /// Whether anything has been allocated or freed since the last root.
    pub(crate) fn has_changed(&self) -> bool {
        !self.allocated.is_empty() || self.freed_pages() > 0 || self.has_moved_cells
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
        let hole = self.find_hole(page_count);
        self.take(hole, page_count)
    }

    /// Allocates the first pages of a run of packed values, of which the first takes `len` bytes.
    pub(super) fn start_run(&mut self, len: usize) -> Option<PageNo> {
        let hole = self.find_hole(shortest_run_pages(len));
        self.take(hole, len.div_ceil(PAGE_BYTES) as u32)
    }

    /// Allocates the pages that follow the last ones allocated, for a value of `len` bytes that is
    /// to reach into them, and says whether it could. The file grows only if no hole would do.
    pub(super) fn extend_run(&mut self, page_count: u32, len: usize) -> bool {
        if page_count == 0 {
            return true;
        }
        let hole = self.free.runs_from(self.next).next();
        let hole =
            hole.filter(|hole| hole.start == self.next && hole.start.plus(page_count) <= hole.end);
        let has_room = hole.is_some()
            || self.next == self.end && self.find_hole(shortest_run_pages(len)).is_none();
        has_room && self.take(hole, page_count).is_some()
    }

    /// Allocates the front of `hole`, or else pages at the end of the file.
    fn take(&mut self, hole: Option<Range<PageNo>>, page_count: u32) -> Option<PageNo> {
        let first = match hole {
            Some(hole) => {
                self.free.take_front(hole.clone(), page_count);
                hole.start
            }
            None => {
                let end = self.end.0.checked_add(page_count).filter(|&end| end <= self.limit.0)?;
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

    /// Whether a copy of this block or value would be allocated at a lower place.
    pub(crate) fn has_hole_before(&mut self, stored: ValueRef) -> bool {
        let page_count = match stored.block() {
            Some(block) => block.page_count(),
            None => shortest_run_pages(stored.len()),
        };
        self.find_hole(page_count).is_some_and(|hole| hole.start < stored.pages().start)
    }

    /// Whether a long value of `len` bytes would go into a hole.
    pub(super) fn has_hole_for(&mut self, len: usize) -> bool {
        self.find_hole(hole_pages(len)).is_some()
    }

    /// Lends at least `page_count` pages to a log, in runs that each hold a value of `len` bytes.
    /// Returns a space of those pages alone, or `None` when page numbers run out.
    pub(crate) fn lend(&mut self, generation: u64, page_count: u32, len: usize) -> Option<Self> {
        let (mut lent, least) = (Extents::default(), hole_pages(len));
        while let Some(left @ 1..) = page_count.checked_sub(lent.page_count()) {
            let hole = self.find_hole(least);
            let most = hole.as_ref().map_or(u32::MAX, |hole| hole.end.0 - hole.start.0);
            let taken = left.clamp(least, most);
            let first = self.take(hole, taken)?;
            lent.insert(first..first.plus(taken));
        }
        self.loans.of(generation).insert_all(&lent);
        self.idle.insert_all(&lent);
        let mut space = Self::new(self.end, FreeMap::default(), 0);
        (space.free, space.limit, space.fill_every_hole) = (lent, self.end, true);
        Some(space)
    }

    /// Frees the pages of a log's loan in which no tree has a value. The others are then like any.
    pub(crate) fn end_loan(&mut self, generation: u64) {
        let lent = std::mem::take(self.loans.of(generation));
        self.has_moved_cells |= lent.page_count() > 0;
        self.freed.insert_all(&self.idle.extract(&lent));
    }

    /// Notes that a tree has come to point to `value`, if that lies in lent pages.
    pub(super) fn take_lent(&mut self, value: ValueRef) {
        if self.loans.overlaps(&value.pages()) {
            self.idle.remove(value.pages());
            self.dead.remove(value.bytes());
            self.has_moved_cells = true;
        }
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
        let is_lent = !pages.is_empty() && self.loans.overlaps(&pages);
        self.has_moved_cells |= is_lent;
        let unused = if is_lent { &mut self.idle } else { &mut self.freed };
        unused.insert(pages.start.max(FIRST_DATA_PAGE)..pages.end.min(self.end));
    }

    /// Counts `bytes` of the file as dead, and frees the pages in which nothing else is left.
    pub(super) fn free_cells(&mut self, bytes: Range<u64>) {
        let bytes = bytes.start.max(FIRST_DATA_PAGE.offset())..bytes.end.min(self.end.offset());
        let pages = self.dead.add(bytes);
        self.has_moved_cells = true;
        self.free(pages);
    }

    /// Root `sequence` is durable, and reaches none of the pages freed since the one before it.
    pub(crate) fn published(&mut self, sequence: u64) {
        self.has_moved_cells = false;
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

    /// What the next root is to list.
    pub(super) fn free_map(&self) -> FreeMap {
        let mut pages = self.free.clone();
        pages.insert_all(&self.freed);
        pages.insert_all(&self.idle);
        self.kept_within_file().into_iter().for_each(|kept| pages.insert(kept));
        self.held.extents().for_each(|held| pages.insert_all(held));
        FreeMap { pages, loans: self.loans.clone(), dead: self.dead.clone() }
    }
}

/// The shortest hole that a long value of `len` bytes is put into.
fn hole_pages(len: usize) -> u32 {
    if is_packed(len) { shortest_run_pages(len) } else { len.div_ceil(PAGE_BYTES) as u32 }
}

/// The shortest hole of which values of `len` bytes fill three quarters.
fn shortest_run_pages(len: usize) -> u32 {
    let is_filled = |pages: &usize| 4 * (pages * PAGE_BYTES % len.max(1)) <= pages * PAGE_BYTES;
    (len.div_ceil(PAGE_BYTES).max(1)..).find(is_filled).unwrap_or(1) as u32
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
        let pages = extents_of(&holes.into_iter().collect());
        let mut space = Space::new(PageNo(1000), FreeMap { pages, ..FreeMap::default() }, 1);
        space.reclaim(|_| Ok(false)).unwrap();
        space
    }

    #[test]
    fn no_page_is_given_out_while_a_root_reaches_it_and_none_is_lost() {
        for seed in 0..20 {
            let mut rng = Rng::with_seed(seed);
            let mut space = Space::new(FIRST_DATA_PAGE, FreeMap::default(), 0);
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
                let map = space.free_map();
                let map = FreeMap::decode(&map.encode(map.len()), space.end());
                assert_eq!(pages_of(&map.unwrap().pages), &all - &used, "seed {seed}");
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
        let mut space = Space::new(PageNo(u32::MAX - 3), FreeMap::default(), 0);
        let firsts = [3, 9, 2, 1].map(|page_count| space.allocate(page_count));
        assert_eq!(firsts, [None, None, Some(PageNo(u32::MAX - 3)), None]);
    }
}
