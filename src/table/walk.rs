//! The one walk over stored blocks, which verifying, inspecting and freeing share.
//!
//! ```text
//! table ─┬─ directory block
//!        └─ bucket ── main tree, overflow ── branch ── leaf ─┬─ long value
//!                                                            └─ large set ── branch ── leaf
//! ```
//!
//! [`Walk`] knows what points to what, and meets parents before their children. A [`Visitor`]
//! decides what to do at each block, and whether damage ends the walk.

use super::{Bucket, LargeSet, Set, StoredTable, makes_sense};
use crate::model::error::Result;
use crate::model::order::Span;
use crate::pager::{BlockRef, PageReader, ValueRef};
use crate::tree::{Entry, Node, Tree, Visited};

/// Whether the walk goes on to the blocks that a node points to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Children {
    Visit,
    Skip,
}

/// The whole tree that a node is part of.
#[derive(Clone, Copy)]
pub(crate) struct Within<'a> {
    pub(crate) tree: Tree,
    /// For the tree of a large set, the key whose set it is.
    pub(crate) set_key: Option<&'a [u8]>,
    /// Whether the values in the tree's leaves are sets.
    pub(crate) holds_sets: bool,
}

impl Within<'_> {
    /// The long values and large sets of a leaf with their keys, and `None` for a malformed entry.
    pub(crate) fn externals(
        self,
        leaf: Node<'_>,
    ) -> impl Iterator<Item = Option<(&[u8], External)>> {
        // Only a leaf with slots can mark an entry as external.
        let entries =
            (0..if leaf.has_slots() { leaf.len() } else { 0 }).map(move |n| leaf.entry(n));
        let points_out = |entry: Entry<'_>| entry.is_external && !entry.is_tombstone();
        entries.filter(move |entry| entry.is_none_or(points_out)).map(move |entry| {
            let pair = entry.filter(|&entry| makes_sense(entry, self.holds_sets))?.pair;
            let external = match Set::new(pair.value(), self.holds_sets) {
                Set::Large(set) => External::LargeSet(set),
                Set::Small(pointer) => External::LongValue(ValueRef::parse(pointer)),
            };
            Some((pair.key(), external))
        })
    }
}

/// What a walk does at each block. An error from any method ends the walk.
///
/// A visitor overrides `bucket` or `large_set` to do something before and after that part, or to
/// leave it out.
pub(crate) trait Visitor: Sized {
    /// Meets a leaf or a branch, even an unreadable one. Going on from a leaf that has a malformed
    /// entry ends the walk with that damage.
    fn node(&mut self, within: Within<'_>, visited: Visited<'_>) -> Result<Children>;

    /// Meets the long value of `key`, which the walk does not read.
    fn long_value(&mut self, _key: &[u8], _value: ValueRef) -> Result<()> {
        Ok(())
    }

    /// Meets a block of a table's directory.
    fn directory_block(&mut self, _block: BlockRef) -> Result<()> {
        Ok(())
    }

    fn bucket(&mut self, walk: Walk<'_>, table: &StoredTable, bucket: Bucket) -> Result<()> {
        walk.bucket(table, bucket, self)
    }

    fn large_set(&mut self, walk: Walk<'_>, key: &[u8], set: LargeSet) -> Result<()> {
        walk.large_set(key, set, self)
    }
}

/// What an external entry of a leaf points to.
#[derive(Clone, Copy)]
pub(crate) enum External {
    LongValue(ValueRef),
    LargeSet(LargeSet),
}

/// A walk over the blocks of one file. Each method starts it at another place.
#[derive(Clone, Copy)]
pub(crate) struct Walk<'a>(pub(crate) &'a PageReader);

impl Walk<'_> {
    /// Walks the catalogue's own tree, and not the tables that it lists.
    pub(crate) fn catalogue(self, tree: Tree, visitor: &mut impl Visitor) -> Result<()> {
        self.tree(Within { tree, set_key: None, holds_sets: false }, Span::ALL, visitor)
    }

    pub(crate) fn table(self, table: &StoredTable, visitor: &mut impl Visitor) -> Result<()> {
        let mut buckets = table.directory.count().buckets_from(0);
        buckets.try_for_each(|bucket| visitor.bucket(self, table, bucket))?;
        table.directory.blocks().try_for_each(|block| visitor.directory_block(block))
    }

    /// Fails with the damage if the directory cannot say where the bucket is.
    pub(crate) fn bucket(
        self,
        table: &StoredTable,
        bucket: Bucket,
        visitor: &mut impl Visitor,
    ) -> Result<()> {
        let holds_sets = table.id.holds_sets();
        table.directory.trees(self.0, bucket)?.both().into_iter().try_for_each(|tree| {
            self.tree(Within { tree, set_key: None, holds_sets }, bucket.span(), visitor)
        })
    }

    pub(crate) fn large_set(
        self,
        key: &[u8],
        set: LargeSet,
        visitor: &mut impl Visitor,
    ) -> Result<()> {
        let within = Within { tree: set.tree, set_key: Some(key), holds_sets: false };
        self.tree(within, Span::ALL, visitor)
    }

    fn tree(self, within: Within<'_>, span: Span<'_>, visitor: &mut impl Visitor) -> Result<()> {
        within.tree.walk(self.0, span, &mut |visited| {
            let Tree { top, height } = visited.tree;
            let leaf = visited.page.as_ref().ok().copied().filter(|_| height == 0);
            if visitor.node(within, visited)? == Children::Skip {
                return Ok(false);
            }
            for external in leaf.iter().flat_map(|&leaf| within.externals(leaf)) {
                match external.ok_or_else(|| self.0.malformed(top))? {
                    (key, External::LongValue(value)) => visitor.long_value(key, value)?,
                    (key, External::LargeSet(set)) => visitor.large_set(self, key, set)?,
                }
            }
            Ok(true)
        })
    }
}

/// The visitor that hands every block and long value to a function, and fails at the first damage.
pub(crate) struct EachBlock<F>(pub(crate) F);

impl<F: FnMut(ValueRef)> Visitor for EachBlock<F> {
    fn node(&mut self, _: Within<'_>, visited: Visited<'_>) -> Result<Children> {
        visited.page?;
        self.0(visited.tree.top.into());
        Ok(Children::Visit)
    }

    fn long_value(&mut self, _: &[u8], value: ValueRef) -> Result<()> {
        self.0(value);
        Ok(())
    }

    fn directory_block(&mut self, block: BlockRef) -> Result<()> {
        self.0(block.into());
        Ok(())
    }
}
