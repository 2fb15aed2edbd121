//! The stored list of the space that no tree uses.
//!
//! ```text
//! free map = run* (loan_marker run*)* [DEAD_CELLS group*]
//! ```

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::cells::GROUP_PAGES;
use super::{CellCounts, Extents, FIRST_DATA_PAGE, Loans, PageNo};

/// The first page and the end of a run. Empty runs are padding.
type StoredRun = [U32; 2];

/// Starts the counts of dead cells. It cannot be a run, as it would hold a copy of the root.
const DEAD_CELLS: StoredRun = [U32::ZERO, U32::new(1)];

/// With 0 or 1 as its end, this starts the runs that are lent to the log of an even or odd generation.
const LOAN: u32 = u32::MAX;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct StoredGroup {
    number: U32,
    counts: [u8; GROUP_PAGES],
}

/// The unused space of a file, as of one root.
#[derive(Default)]
pub(crate) struct FreeMap {
    /// The pages that are free, held for readers of older roots, or lent and idle.
    pub(crate) pages: Extents,
    pub(crate) loans: Loans,
    pub(crate) dead: CellCounts,
}

impl FreeMap {
    /// The length of the map, with room for the run that its own allocation may cut in two.
    pub(super) fn len(&self) -> usize {
        let dead_bytes = match self.dead.groups.len() {
            0 => 0,
            group_count => size_of::<StoredRun>() + group_count * size_of::<StoredGroup>(),
        };
        // Each loan has its marker.
        let run_counts = self.loans.lent.iter().chain([&self.pages]).map(Extents::run_count);
        let run_count: usize = run_counts.filter(|&count| count > 0).map(|count| count + 1).sum();
        run_count * size_of::<StoredRun>() + dead_bytes
    }

    /// Pads the map to `len` bytes.
    pub(super) fn encode(&self, len: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(len);
        let mut put = |run: [u32; 2]| bytes.extend_from_slice(run.map(U32::new).as_bytes());
        self.pages.runs().for_each(|run| put([run.start.0, run.end.0]));
        for (parity, lent) in (0..).zip(&self.loans.lent).filter(|(_, lent)| lent.run_count() > 0) {
            put([LOAN, parity]);
            lent.runs().for_each(|run| put([run.start.0, run.end.0]));
        }
        if !self.dead.groups.is_empty() {
            bytes.extend_from_slice(DEAD_CELLS.as_bytes());
        }
        for (&number, &counts) in &self.dead.groups {
            bytes.extend_from_slice(StoredGroup { number: number.into(), counts }.as_bytes());
        }
        let padding_bytes =
            len.checked_sub(bytes.len()).expect("the map has room for one more run");
        let runs_end = self.pages.run_count() * size_of::<StoredRun>();
        bytes.splice(runs_end..runs_end, std::iter::repeat_n(0, padding_bytes));
        bytes
    }

    /// Returns `None` for a map that is malformed, or lists a root or a page from `end` on.
    pub(super) fn decode(mut bytes: &[u8], end: PageNo) -> Option<Self> {
        let mut map = Self::default();
        let mut listed = &mut map.pages;
        while !bytes.is_empty() {
            let run;
            (run, bytes) = StoredRun::read_from_prefix(bytes).ok()?;
            if run == DEAD_CELLS {
                break;
            } else if run[0] == LOAN {
                listed = map.loans.lent.get_mut(run[1].get() as usize)?;
            }
            let run = PageNo(run[0].get())..PageNo(run[1].get());
            if !run.is_empty() && (run.start < FIRST_DATA_PAGE || run.end > end) {
                return None;
            }
            listed.insert(run);
        }
        let groups = <[StoredGroup]>::ref_from_bytes(bytes).ok()?;
        map.dead.groups = groups.iter().map(|group| (group.number.get(), group.counts)).collect();
        let is_in_file = |(page, _)| (FIRST_DATA_PAGE..end).contains(&page);
        let makes_sense = map.dead.pages_from(PageNo(0)).all(is_in_file);
        makes_sense.then_some(map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_map_that_lists_a_root_or_passes_the_end_is_refused() {
        let is_read =
            |run: [u32; 2]| FreeMap::decode(run.map(U32::new).as_bytes(), PageNo(9)).is_some();
        assert_eq!([[2, 9], [0, 0], [1, 3], [8, 10]].map(is_read), [true, true, false, false]);
        assert!(FreeMap::decode(&[0; 7], PageNo(9)).is_none());
    }

    #[test]
    fn dead_cells_in_a_root_or_past_the_end_are_refused() {
        let is_read = |page: u32| {
            let mut map = FreeMap::default();
            map.dead.add(PageNo(page).offset()..PageNo(page).offset() + 16);
            FreeMap::decode(&map.encode(map.len()), PageNo(9)).is_some()
        };
        assert_eq!([1, 2, 8, 9].map(is_read), [false, true, true, false]);
    }
}
