//! Counting the cells of the pages that packed values share.
//!
//! The writer counts *dead* cells: those of freed values, and the rest of a page in which a run of
//! values ends. A page is freed once all its cells are dead. Pages without dead cells are not listed,
//! so a file that was only built or added to has hardly any counts.

use std::collections::BTreeMap;
use std::ops::Range;

use super::PageNo;
use super::value::CELL_BYTES;
use crate::model::limits::PAGE_BYTES;

pub(super) const GROUP_PAGES: usize = 32;
const CELLS_PER_PAGE: u64 = (PAGE_BYTES / CELL_BYTES) as u64;

/// For each page that is partly counted, the number of its counted cells.
#[derive(Clone, Debug, Default)]
pub(crate) struct CellCounts {
    /// Keyed by the page number divided by [`GROUP_PAGES`]. No group is all zeros.
    pub(super) groups: BTreeMap<u32, [u8; GROUP_PAGES]>,
}

impl CellCounts {
    /// Counts the cells that take up `bytes` of the file, and returns the pages that this completes.
    pub(crate) fn add(&mut self, bytes: Range<u64>) -> Range<PageNo> {
        if bytes.is_empty() {
            return PageNo(0)..PageNo(0);
        }
        let (first, last) = (PageNo::at(bytes.start), PageNo::at(bytes.end - 1));
        let mut completes = |page| self.add_to(page, cells_within(page, &bytes));
        let has_first = completes(first);
        let has_last = if first == last { has_first } else { completes(last) };
        let end = last.plus(has_last.into());
        first.plus((!has_first).into()).min(end)..end
    }

    /// Says whether the page is complete, and then forgets it.
    fn add_to(&mut self, page: PageNo, cell_count: u64) -> bool {
        let sum = |count| u8::try_from(u64::from(count) + cell_count);
        sum(self.change(page, |count| sum(count).unwrap_or(0))).is_err()
    }

    /// Returns the count that the page had.
    fn change(&mut self, page: PageNo, change: impl FnOnce(u8) -> u8) -> u8 {
        let (number, index) = (page.0 / GROUP_PAGES as u32, page.0 as usize % GROUP_PAGES);
        let group = self.groups.entry(number).or_default();
        let before = group[index];
        group[index] = change(before);
        if *group == [0; GROUP_PAGES] {
            self.groups.remove(&number);
        }
        before
    }

    /// Undoes [`Self::add`], also where that completed a page.
    pub(super) fn remove(&mut self, bytes: Range<u64>) {
        let (first, last) = (PageNo::at(bytes.start), PageNo::at(bytes.end.saturating_sub(1)));
        for page in [first].into_iter().chain((last > first).then_some(last)) {
            self.change(page, |count| count.wrapping_sub(cells_within(page, &bytes) as u8));
        }
    }

    /// The partly counted pages from `first` on, each with the number of its counted bytes.
    pub(crate) fn pages_from(&self, first: PageNo) -> impl Iterator<Item = (PageNo, u64)> {
        let groups = self.groups.range(first.0 / GROUP_PAGES as u32..);
        groups
            .flat_map(|(number, group)| {
                let first_of_group = PageNo(number.saturating_mul(GROUP_PAGES as u32));
                (0..).zip(group).map(move |(index, &count)| (first_of_group.plus(index), count))
            })
            .filter(move |&(page, count)| page >= first && count > 0)
            .map(|(page, count)| (page, u64::from(count) * CELL_BYTES as u64))
    }

    /// How many whole pages the counted cells within `pages` amount to.
    pub(crate) fn worth_in_pages(&self, pages: Range<PageNo>) -> u32 {
        let counted = self.pages_from(pages.start).take_while(|(page, _)| *page < pages.end);
        (counted.map(|(_, bytes)| bytes).sum::<u64>() / PAGE_BYTES as u64) as u32
    }
}

/// The cells of `page` that lie within `bytes` of the file.
fn cells_within(page: PageNo, bytes: &Range<u64>) -> u64 {
    let end = bytes.end.min(page.offset() + PAGE_BYTES as u64);
    end.saturating_sub(bytes.start.max(page.offset())) / CELL_BYTES as u64
}

const _: () = assert!(CELLS_PER_PAGE == u8::MAX as u64 + 1);

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn a_page_is_completed_by_the_last_of_its_cells_in_any_order() {
        for seed in 0..50 {
            let mut rng = Rng::with_seed(seed);
            let (mut pieces, mut start, end) = (Vec::new(), 0, 100 * CELLS_PER_PAGE);
            while start < end {
                let most = rng.choice([3, 100, 256, 1000]).unwrap();
                let next = end.min(start + rng.u64(1..=most));
                pieces.push(std::mem::replace(&mut start, next)..next);
            }
            rng.shuffle(&mut pieces);

            let (mut counts, mut model) = (CellCounts::default(), [0; 100]);
            for cells in pieces {
                let mut completed = Vec::new();
                for page in cells.clone().map(|cell| (cell / CELLS_PER_PAGE) as u32) {
                    model[page as usize] += 16;
                    completed.extend((model[page as usize] == 4096).then_some(page));
                }
                let pages = counts.add(16 * cells.start..16 * cells.end);
                assert_eq!(Vec::from_iter(pages.start.0..pages.end.0), completed, "seed {seed}");
                let partial = (0..).map(PageNo).zip(model).filter(|(_, bytes)| bytes % 4096 != 0);
                assert!(counts.pages_from(PageNo(0)).eq(partial), "seed {seed}");
            }
            assert!(counts.groups.is_empty());
        }
    }
}
