//! What memory keeps of a branch, to lead a rank straight to its child.
//!
//! A stretch of ranks is cut into equal *cells*, half again as many as it has children, and each cell
//! into 64 *steps*. A cell names the child at its start, and the step in which the next child starts.
//! That is right for all but one or two in a hundred ranks, and for those it names a later child.

use std::ops::RangeInclusive;

use super::branch::GuidedChild;
use super::{Fraction, Node, Place, Sizes, Tree, part_at};
use crate::pager::{Mapped, PageNo, PageReader};
use crate::storage::memory::prefetch;

const STEPS: usize = 64;

/// A child's index times [`STEPS`], plus the number of steps from the next child's start to the
/// cell's end. Adding a rank's step carries over into the index where the next child starts.
type Cell = u16;
const MOST_CHILDREN: usize = Cell::MAX as usize / STEPS;

#[derive(Clone)]
pub(crate) struct Shortcut {
    /// Where the branch lies. It was checked when this was made.
    page: PageNo,
    len: u32,
    cells: Box<[Cell]>,
}

impl Shortcut {
    /// The heap that the cells take for each leaf.
    pub(crate) const BYTES_PER_LEAF: usize = size_of::<Cell>() * 3 / 2;

    /// A shortcut without cells, which always searches. There is none unless `tree` is one mapped
    /// branch, intact, whose separators are plain ranks.
    pub(crate) fn new(pages: &PageReader, tree: Tree) -> Option<Self> {
        if tree.height != 1 || !pages.is_mapped() {
            return None;
        }
        Node::guided_children(&pages.read_branch(tree.top).ok()?)?;
        Some(Self {
            page: tree.top.first_page(),
            len: tree.top.len() as u32,
            cells: Box::default(),
        })
    }

    #[inline]
    fn branch<'a>(&self, map: &'a Mapped) -> Option<&'a [u8]> {
        map.bytes(self.page, self.len as usize)
    }

    /// Adds the cells for `ranks`, which are all those that start with some bits.
    pub(crate) fn add_cells(&mut self, map: &Mapped, ranks: RangeInclusive<u64>) {
        if let Some([_, later @ ..]) = self.branch(map).and_then(Node::guided_children)
            && later.len() < MOST_CHILDREN
        {
            self.cells = cells(later.iter().map(|child| child.rank.get()), ranks);
        }
    }

    /// The sizes that all the leaves have, if they agree.
    pub(crate) fn common_sizes(&self, map: &Mapped) -> Option<Sizes> {
        let (first, others) = Node::guided_children(self.branch(map)?)?.split_first()?;
        let sizes = first.guide.sizes();
        others.iter().all(|child| child.guide.sizes() == sizes).then_some(sizes)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.cells)
    }

    /// The place of the rank at `fraction` of the cells' ranks, if there are cells.
    #[inline(always)]
    pub(crate) fn place_by_cell<'a>(
        &self,
        map: &'a Mapped,
        fraction: Fraction,
    ) -> Option<Place<'a>> {
        let branch = self.branch(map)?;
        Some(Place::at(branch, self.child_of(branch, fraction)?))
    }

    /// The place of `rank`, which lies at `fraction` of the cells' ranks, or without cells of the tree's.
    #[inline(always)]
    pub(crate) fn place<'a>(
        &self,
        map: &'a Mapped,
        fraction: Fraction,
        rank: u64,
    ) -> Option<Place<'a>> {
        let branch = self.branch(map)?;
        let Some(index) = self.child_of(branch, fraction) else {
            std::hint::cold_path();
            return Some(Place::search(branch, Node::guided_children(branch)?, fraction, rank));
        };
        Some(Place::at(branch, index))
    }

    #[inline(always)]
    fn child_of(&self, branch: &[u8], fraction: Fraction) -> Option<usize> {
        // The children lie about as the cells do, so the two can be fetched together.
        let (cell, _) = step_at(fraction, self.cells.len());
        prefetch(
            branch
                .as_ptr()
                .wrapping_add(cell * (size_of::<GuidedChild>() * 2 / 3) + size_of::<GuidedChild>()),
        );
        child_in(&self.cells, fraction)
    }
}

/// The child of the rank at `fraction`, or a later one.
#[inline(always)]
fn child_in(cells: &[Cell], fraction: Fraction) -> Option<usize> {
    let (index, step) = step_at(fraction, cells.len());
    Some((usize::from(*cells.get(index)?) + step) / STEPS)
}

/// The cells for `ranks`, given where each child but the first starts.
fn cells(starts: impl Iterator<Item = u64> + Clone, ranks: RangeInclusive<u64>) -> Box<[Cell]> {
    let mut child = starts.clone().take_while(|start| start < ranks.start()).count();
    let starts = starts.skip(child).take_while(|start| ranks.contains(start));
    let cell_count = starts.clone().count() * 3 / 2 + 1;
    let shared_bits = (ranks.end() - ranks.start()).leading_zeros();
    let mut steps = starts.map(|start| step_at(start << shared_bits, cell_count)).peekable();
    let cell_at = |index: usize| {
        let mut cell = child * STEPS;
        // Where several children start, the last two stand for them all.
        while let Some((_, step)) = steps.next_if(|&(start, _)| start <= index) {
            (cell, child) = (child * STEPS + STEPS - step, child + 1);
        }
        cell as Cell
    };
    (0..cell_count).map(cell_at).collect()
}

/// The cell at `fraction`, and the step in it.
#[inline(always)]
fn step_at(fraction: Fraction, cell_count: usize) -> (usize, usize) {
    let (index, fraction) = part_at(fraction, cell_count);
    (index, part_at(fraction, STEPS).0)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Asks about ranks all over `ranks`, and beside each start. Returns the share of the former
    /// whose child the cells know.
    fn check_cells(starts: &[u64], ranks: RangeInclusive<u64>, rng: &mut Rng) -> f64 {
        let cells = cells(starts.iter().copied(), ranks.clone());
        let shared_bits = (ranks.end() - ranks.start()).leading_zeros();
        let is_known = |&rank: &u64| {
            let named = child_in(&cells, rank << shared_bits).unwrap();
            let own = starts.partition_point(|&start| start <= rank);
            assert!((own..=starts.len()).contains(&named), "child {named} for {own}");
            named == own
        };
        let edges = starts.iter().flat_map(|&start| [start.wrapping_sub(1), start]);
        let edges = edges.chain([*ranks.start(), *ranks.end()]);
        edges.filter(|rank| ranks.contains(rank)).for_each(|rank| _ = is_known(&rank));
        (0..1000).map(|_| rng.u64(ranks.clone())).filter(is_known).count() as f64 / 1000.0
    }

    #[test]
    fn no_cell_names_too_early_a_child_however_the_children_lie() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..300 {
            let low_bits = u64::MAX >> rng.u32(..20);
            let (first, fine_bits) = (rng.u64(..) & !low_bits, rng.choice([3, 8, 16, 63]).unwrap());
            // The branch of a bucket that has not split reaches into the neighbouring stretch.
            let around =
                first.saturating_sub(low_bits)..=(first | low_bits).saturating_add(low_bits);
            let count = rng.choice([0, 1, 30, 300, MOST_CHILDREN - 1]).unwrap();
            // Coarse starts fall on each other, and on the ends of steps and cells.
            let start = |_| rng.u64(around.clone()) & !(low_bits >> fine_bits);
            let mut starts: Vec<_> = (0..count).map(start).collect();
            starts.sort_unstable();
            check_cells(&starts, first..=first | low_bits, &mut rng);
        }
    }

    #[test]
    fn cells_know_nearly_every_child_of_leaves_that_hashes_fill() {
        let mut rng = Rng::with_seed(1);
        let mut hashes: Vec<_> = (0..5000).map(|_| rng.u64(..)).collect();
        hashes.sort_unstable();
        let starts: Vec<_> = hashes.into_iter().step_by(25).skip(1).collect();
        assert!(check_cells(&starts, 0..=u64::MAX, &mut rng) > 0.95);
    }
}
