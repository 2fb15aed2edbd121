//! Checking all that a root reaches: every block, the order of the entries, the counts, and the
//! free map.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};
use std::{iter, mem};

use super::leaf::{check_lookups, entries_in_order};
use crate::model::damage::{Affected, Damage, Place};
use crate::model::error::{Error, Result};
use crate::model::limits::PAGE_BYTES;
use crate::model::order::Order;
use crate::model::record::Op;
use crate::pager::{BlockRef, CellCounts, Extents, FIRST_DATA_PAGE, PageNo, PageReader, ValueRef};
use crate::read::{Base, Version};
use crate::table::walk::{Children, Visitor, Walk, Within};
use crate::table::{Bucket, LargeSet, Set, StoredTable};
use crate::tree::{Node, Tally, Tree, Visited};
use crate::wal::Lsn;

/// Collects the damage in one root's pages. It enters no block twice, so it ends on any input.
pub(super) struct Audit<'a> {
    base: &'a Base,
    pages: &'a PageReader,
    found: Vec<Damage>,
    /// The pages of all blocks that were met so far.
    reached: Extents,
    /// The cells that were met in shared pages. A page counts as reached once it is complete.
    cells: CellCounts,
    /// Whether damage may have hidden blocks, which would then be taken for leaked.
    may_have_missed_blocks: bool,
    /// The keys that damage at the present block would put out of reach.
    affects: Option<Affected>,
    /// The order of the tree that is being walked.
    order: Order<'a>,
    /// The present bucket's overflow, which alone may hold tombstones.
    overflow: Tree,
    /// What the leaves of the present table, or of the present large set, add up to.
    counts: Counts,
    /// How much of the present table's leaves no reader sees.
    hidden: Counts,
}

/// The figures that a table or a large set also stores.
#[derive(Default, PartialEq, Eq)]
struct Counts {
    tally: Tally,
    members: u64,
}

impl<'a> Audit<'a> {
    pub(super) fn new(base: &'a Base) -> Self {
        Self {
            base,
            pages: &base.pages,
            found: Vec::new(),
            reached: Extents::default(),
            cells: CellCounts::default(),
            may_have_missed_blocks: false,
            affects: None,
            order: Order::Bytes,
            overflow: Tree::default(),
            counts: Counts::default(),
            hidden: Counts::default(),
        }
    }

    /// Fails with all the damage that was noted.
    pub(super) fn finish(self) -> Result<()> {
        if self.found.is_empty() { Ok(()) } else { Err(Error::Damaged(self.found)) }
    }

    /// Notes damage and returns `None` for it. Any other failure is passed on.
    pub(super) fn note<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        let Err(Error::Damaged(all)) = result else { return result.map(Some) };
        for damage in all {
            let damage = Damage { affects: self.affects.clone(), ..damage };
            // A damaged page of the directory is met once for each of its buckets.
            match self.found.last_mut() {
                Some(last) if (&last.path, last.place) == (&damage.path, damage.place) => {
                    last.widen_to(&damage)
                }
                _ => self.found.push(damage),
            }
        }
        Ok(None)
    }

    pub(super) fn note_pages(&mut self, pages: Range<PageNo>, problem: &'static str) {
        let place = Place::Pages { first: pages.start.0, count: pages.end.0 - pages.start.0 };
        let (path, affects) = (self.pages.file().path().into(), self.affects.clone());
        self.found.push(Damage { path, place, problem, affects });
    }

    /// Checks the catalogue, each table, and then that every other page is free.
    pub(super) fn all_pages(&mut self) -> Result<()> {
        Walk(self.pages).catalogue(self.base.root.catalogue, self)?;
        self.base.catalogue.tables().try_for_each(|table| self.check_table(table))?;
        self.affects = None;
        let mut names = HashSet::new();
        let mut named = self.base.catalogue.tables().filter_map(|table| table.name.as_deref());
        if !named.all(|name| names.insert(name)) {
            self.note_pages(self.base.root.catalogue.top.pages(), "two tables have one name");
        }
        self.check_free_map()
    }

    /// Checks the long values that the records of `version` point to, up to `until`.
    pub(super) fn logged_values(&mut self, version: &Version, until: Lsn) -> Result<()> {
        let loans = match self.pages.read_free_map(self.base.root.free_map) {
            // The check of the pages has noted this.
            Err(Error::Damaged(_)) => None,
            map => Some(map?.loans),
        };
        // A checkpoint that is under way has put some of them into the trees, whose damage is known.
        let known: HashSet<_> = self.found.iter().filter_map(first_page_and_rank).collect();
        for buffer in version.buffers.iter().rev().flatten() {
            buffer.log().for_each(buffer.offsets(&(Lsn::default()..until)), |_, record| {
                if record.op != Op::InsertLong {
                    return Ok(());
                }
                let value = ValueRef::parse(record.pair.value());
                let rank = record.table.order(&self.base.hasher).rank(record.pair.key());
                let table = version.base.catalogue.get(record.table);
                let name = table.and_then(|table| table.name.as_deref());
                self.affects =
                    name.map(|name| Affected { table: name.into(), hashes: rank..=rank });
                let generation = buffer.lsn(0).generation();
                if loans.as_ref().is_some_and(|loans| !loans.covers(generation, &value.pages())) {
                    self.note_pages(
                        value.pages(),
                        "a log points to it, but it is not lent to that log",
                    );
                } else if !known.contains(&(value.pages().start.0, rank)) {
                    self.note(self.pages.read_pieces(value, &mut |_| Ok(())))?;
                }
                Ok(())
            })?;
        }
        self.affects = None;
        Ok(())
    }

    fn check_table(&mut self, table: &StoredTable) -> Result<()> {
        let name = table.name.as_deref();
        self.affects = name.map(|name| Affected { table: name.into(), hashes: 0..=u64::MAX });
        (self.order, self.counts) = (table.id.order(&self.base.hasher), Counts::default());
        let found_before = self.found.len();
        Walk(self.pages).table(table, self)?;
        let mut stored = mem::take(&mut self.hidden);
        stored.tally.add(table.tally);
        stored.members = stored.members.wrapping_add(table.member_count);
        if self.found.len() == found_before && self.counts != stored {
            self.note_pages(self.base.root.catalogue.top.pages(), "a table's counts are wrong");
        }
        Ok(())
    }

    /// Checks the entries of a leaf, and says whether their pointers can be followed.
    fn check_leaf(&mut self, within: Within<'_>, at: &Visited<'_>, leaf: Node<'_>) -> Result<bool> {
        self.counts.tally.count(1, at.tree.top, leaf.len());
        let is_overflow = within.tree == self.overflow;
        let entries = entries_in_order(leaf, at.span, self.order, within.holds_sets, is_overflow);
        let Some(entries) = entries else {
            return self.note::<()>(Err(self.pages.malformed(at.tree.top))).map(|_| false);
        };
        self.note(check_lookups(self.pages, within.tree, self.order, at, &entries))?;
        for (_, entry) in entries.iter().filter(|_| within.holds_sets) {
            let set = Set::new(entry.pair.value(), entry.is_external);
            self.counts.members = self.counts.members.wrapping_add(set.count(self.pages)?);
        }
        Ok(true)
    }

    fn check_free_map(&mut self) -> Result<()> {
        let root = &self.base.root;
        self.reach(root.free_map);
        let Some(free) = self.note(self.pages.read_free_map(root.free_map))? else { return Ok(()) };
        self.check_dead_cells(&free.dead);
        let free = free.pages;
        for run in self.reached.clone().extract(&free).runs() {
            self.note_pages(run, "it is both free and in use");
        }
        if self.may_have_missed_blocks {
            return Ok(());
        }
        let mut leaked = Extents::default();
        leaked.insert(FIRST_DATA_PAGE..root.end());
        leaked.extract(&free);
        leaked.extract(&self.reached);
        leaked.runs().for_each(|run| self.note_pages(run, "it is leaked: neither free nor in use"));
        Ok(())
    }

    /// Checks that the dead cells of each shared page are all those that its values leave.
    fn check_dead_cells(&mut self, dead: &CellCounts) {
        let mut unmatched = Vec::new();
        let live = mem::take(&mut self.cells);
        let mut listed = dead.pages_from(PageNo(0)).peekable();
        for (page, live_bytes) in live.pages_from(PageNo(0)) {
            unmatched.extend(iter::from_fn(|| listed.next_if(|(other, _)| *other < page)));
            let dead_bytes = listed.next_if(|(other, _)| *other == page).map_or(0, |dead| dead.1);
            if live_bytes + dead_bytes != PAGE_BYTES as u64 {
                unmatched.push((page, dead_bytes));
            }
            self.reach_pages(page..page.plus(1), page..page.plus(1));
        }
        if !self.may_have_missed_blocks {
            for (page, _) in unmatched.into_iter().chain(listed) {
                self.note_pages(page..page.plus(1), "the count of its dead cells is wrong");
            }
        }
    }

    /// Records that a block or a long value is in use, and says whether this is the first pointer to it.
    fn reach(&mut self, stored: impl Into<ValueRef>) -> bool {
        let stored = stored.into();
        let completed = self.cells.add(stored.bytes());
        self.reach_pages(stored.pages(), completed)
    }

    /// Records a use of `pages`, which leaves no room in the `completed` ones among them.
    fn reach_pages(&mut self, pages: Range<PageNo>, completed: Range<PageNo>) -> bool {
        let is_first = !self.reached.overlaps(&pages);
        if !is_first {
            self.note_pages(pages, "it is used twice");
            self.may_have_missed_blocks = true;
        }
        self.reached.insert(completed);
        is_first
    }

    /// Has the damage that is found next count as affecting `hashes` of the present table.
    fn set_affected(&mut self, hashes: RangeInclusive<u64>) {
        if let Some(affects) = &mut self.affects {
            affects.hashes = hashes;
        }
    }

    fn set_affected_key(&mut self, key: &[u8]) {
        let rank = self.order.rank(key);
        self.set_affected(rank..=rank);
    }
}

/// Where damage starts: in the file, and among the hashes.
fn first_page_and_rank(damage: &Damage) -> Option<(u32, u64)> {
    let Place::Pages { first, .. } = damage.place else { return None };
    Some((first, *damage.affects.as_ref()?.hashes.start()))
}

impl Visitor for Audit<'_> {
    fn bucket(&mut self, walk: Walk<'_>, table: &StoredTable, bucket: Bucket) -> Result<()> {
        let (first, last) = bucket.ranks();
        self.set_affected(first..=last);
        if let Some(trees) = self.note(table.directory.stored_trees(self.pages, bucket))? {
            let found_before = self.found.len();
            self.overflow = trees.overflow;
            walk.bucket(table, bucket, self)?;
            if self.found.len() == found_before {
                self.set_affected(first..=last);
                let hidden =
                    trees.hidden(self.pages, self.order, bucket.span(), table.id.holds_sets());
                let hidden = self.note(hidden)?.unwrap_or_default();
                self.hidden.tally.add(hidden.tally);
                self.hidden.members += hidden.member_count;
            }
        } else {
            self.may_have_missed_blocks = true;
        }
        self.set_affected(0..=u64::MAX);
        Ok(())
    }

    fn node(&mut self, within: Within<'_>, visited: Visited<'_>) -> Result<Children> {
        // All of a large set belongs to one key, whatever the spans of its nodes.
        if within.set_key.is_none() {
            self.set_affected(visited.span.start.rank..=visited.span.last_rank());
        }
        let is_first = self.reach(visited.tree.top);
        let is_sound = match self.note(visited.page.clone())?.filter(|_| is_first) {
            Some(leaf) if visited.tree.height == 0 => self.check_leaf(within, &visited, leaf)?,
            branch => branch.is_some(),
        };
        self.may_have_missed_blocks |= !is_sound;
        Ok(if is_sound { Children::Visit } else { Children::Skip })
    }

    fn long_value(&mut self, key: &[u8], value: ValueRef) -> Result<()> {
        self.set_affected_key(key);
        if self.reach(value) {
            self.note(self.pages.read_pieces(value, &mut |_| Ok(())))?;
        }
        Ok(())
    }

    fn large_set(&mut self, walk: Walk<'_>, key: &[u8], set: LargeSet) -> Result<()> {
        self.set_affected_key(key);
        let found_before = self.found.len();
        let of_table = (mem::replace(&mut self.order, Order::Bytes), mem::take(&mut self.counts));
        walk.large_set(key, set, self)?;
        if self.found.len() == found_before && self.counts.tally.entries != set.count {
            self.note_pages(set.tree.top.pages(), "a set's count is wrong");
        }
        (self.order, self.counts) = of_table;
        Ok(())
    }

    fn directory_block(&mut self, block: BlockRef) -> Result<()> {
        self.reach(block);
        Ok(())
    }
}
