//! Saying what a page is, by searching from the root for whatever points to it.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use crate::model::error::{Error, Result};
use crate::pager::{BlockRef, FIRST_DATA_PAGE, PageNo, ValueRef};
use crate::read::Base;
use crate::store::Root;
use crate::table::walk::{Children, External, Visitor, Walk, Within};
use crate::table::{Bucket, StoredTable};
use crate::tree::Visited;

/// What a page is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PageRole {
    /// One of the root's two copies.
    Root,
    /// A part of the list of tables.
    Catalogue,
    /// The list of free pages.
    FreeMap,
    /// A part of a table's list of buckets.
    Directory,
    /// A bucket's list of its pages.
    Branch,
    /// A table's entries.
    Data,
    /// A value that is too long for a data page. Others may share its first and last page.
    LongValue,
    /// A part of one key's large set of values.
    LargeSet,
    /// A page that is ready for reuse, once no old snapshot reads it.
    Free,
    /// A page that nothing readable points to, because it lies behind damage.
    Unreached,
    /// A page that is kept for the long values of commits that are not merged yet. It counts as free.
    Lent,
}

/// A page, together with the other pages of its block, which is read and written as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PageInfo {
    /// The numbers of the block's pages.
    pub pages: Range<u32>,
    /// What the pages are for.
    pub role: PageRole,
    /// The table that the pages belong to.
    pub table: Option<String>,
    /// The hashes of the keys that the pages are for.
    pub hashes: Option<RangeInclusive<u64>>,
    /// The bytes in use in the pages.
    pub used_bytes: usize,
    /// The keys in a data page, or the values in a page of a large set.
    pub keys: Vec<Vec<u8>>,
    /// The pages that a branch lists, or in which a data page's long values and large sets start.
    pub children: Vec<u32>,
    /// Whether the pages fail their checksum or are malformed. No keys or children are then shown.
    pub is_damaged: bool,
}

impl Base {
    pub(crate) fn describe_page(&self, number: u32) -> Result<PageInfo> {
        let page = PageNo(number);
        let single_page = |role| PageInfo::new(role, page..page.plus(1));
        if page < FIRST_DATA_PAGE {
            let is_damaged = Root::bad_copies(self.pages.file(), 0)?.contains(&page);
            let used_bytes = size_of::<Root>();
            return Ok(PageInfo { is_damaged, used_bytes, ..single_page(PageRole::Root) });
        }
        let free = unless_damaged(self.pages.read_free_map(self.root.free_map))?;
        if let Some(free) = free.filter(|free| free.pages.overlaps(&(page..page.plus(1)))) {
            let is_lent = free.loans.overlaps(&(page..page.plus(1)));
            return Ok(single_page(if is_lent { PageRole::Lent } else { PageRole::Free }));
        }
        let mut search = PageSearch { base: self, page, table: None, found: None };
        search.try_block(self.root.free_map, PageRole::FreeMap, None)?;
        unless_damaged(Walk(&self.pages).catalogue(self.root.catalogue, &mut search))?;
        for table in self.catalogue.tables() {
            search.table = Some(table);
            Walk(&self.pages).table(table, &mut search)?;
        }
        Ok(search.found.unwrap_or_else(|| single_page(PageRole::Unreached)))
    }
}

impl PageInfo {
    fn new(role: PageRole, pages: Range<PageNo>) -> Self {
        let pages = pages.start.0..pages.end.0;
        let (table, hashes, keys, children) = Default::default();
        Self { pages, role, table, hashes, used_bytes: 0, keys, children, is_damaged: false }
    }
}

/// The visitor that looks for the block that holds one page. It passes over damage.
struct PageSearch<'a> {
    base: &'a Base,
    page: PageNo,
    /// The table that is being walked, or `None` while the catalogue is.
    table: Option<&'a StoredTable>,
    found: Option<PageInfo>,
}

impl PageSearch<'_> {
    /// Makes `block` the answer if it holds the page, and then returns the answer to be added to.
    fn try_block(
        &mut self,
        block: impl Into<ValueRef>,
        role: PageRole,
        hashes: Option<RangeInclusive<u64>>,
    ) -> Result<Option<&mut PageInfo>> {
        let block = block.into();
        if !block.pages().contains(&self.page) {
            return Ok(None);
        }
        let read = unless_damaged(self.base.pages.read_pieces(block, &mut |_| Ok(())))?;
        Ok(Some(self.found.insert(PageInfo {
            table: self.table.and_then(|table| table.name.as_deref()).map(String::from),
            hashes,
            used_bytes: block.len(),
            is_damaged: read.is_none(),
            ..PageInfo::new(role, block.pages())
        })))
    }

    /// The range that holds only the hash of `key`, or `None` in the catalogue.
    fn hashes_of(&self, key: &[u8]) -> Option<RangeInclusive<u64>> {
        let rank = self.table?.id.order(&self.base.hasher).rank(key);
        Some(rank..=rank)
    }
}

impl Visitor for PageSearch<'_> {
    fn bucket(&mut self, walk: Walk<'_>, table: &StoredTable, bucket: Bucket) -> Result<()> {
        if self.found.is_none() {
            unless_damaged(walk.bucket(table, bucket, self))?;
        }
        Ok(())
    }

    fn node(&mut self, within: Within<'_>, visited: Visited<'_>) -> Result<Children> {
        let Visited { tree, span, page, .. } = visited;
        let (node, is_leaf) = (unless_damaged(page)?, tree.height == 0);
        let span_hashes = Some(span.start.rank..=span.last_rank());
        let (role, hashes) = match (self.table, within.set_key) {
            (None, _) => (PageRole::Catalogue, None),
            (_, Some(key)) => (PageRole::LargeSet, self.hashes_of(key)),
            _ if is_leaf => (PageRole::Data, span_hashes),
            _ => (PageRole::Branch, span_hashes),
        };
        match (self.try_block(tree.top, role, hashes)?, node) {
            (None, _) => {}
            (Some(info), None) => info.is_damaged = true,
            (Some(info), Some(branch)) if !is_leaf => {
                let children = (0..branch.len()).filter_map(|index| branch.child_block(index));
                info.children = children.map(|block| block.first_page().0).collect();
            }
            (Some(info), Some(leaf)) => {
                let externals = within.externals(leaf).flatten();
                info.children = externals.map(|(_, external)| first_page(external).0).collect();
                if role != PageRole::Catalogue {
                    let entries = (0..leaf.len()).filter_map(|index| leaf.entry(index));
                    info.keys = entries.map(|entry| entry.pair.key().to_vec()).collect();
                }
            }
        }
        Ok(if node.is_some() && self.found.is_none() { Children::Visit } else { Children::Skip })
    }

    fn long_value(&mut self, key: &[u8], value: ValueRef) -> Result<()> {
        let role = if self.table.is_some() { PageRole::LongValue } else { PageRole::Catalogue };
        self.try_block(value, role, self.hashes_of(key)).map(drop)
    }

    fn directory_block(&mut self, block: BlockRef) -> Result<()> {
        self.try_block(block, PageRole::Directory, None).map(drop)
    }
}

/// The page in which a long value, or the top of a large set, starts.
fn first_page(external: External) -> PageNo {
    match external {
        External::LongValue(value) => value.pages().start,
        External::LargeSet(set) => set.tree.top.first_page(),
    }
}

/// Turns damage into `None`, and passes on any other failure.
fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl fmt::Display for PageRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Root => "a copy of the root",
            Self::Catalogue => "list of tables",
            Self::FreeMap => "list of free pages",
            Self::Directory => "directory",
            Self::Branch => "branch",
            Self::Data => "data",
            Self::LongValue => "long value",
            Self::LargeSet => "large set",
            Self::Free => "free",
            Self::Lent => "lent to a log",
            Self::Unreached => "out of reach, behind damage",
        })
    }
}
