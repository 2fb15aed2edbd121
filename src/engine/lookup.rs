//! Looking up keys: the buffers from newest to oldest, then the bucket, then one page.

use std::array::from_fn;
use std::borrow::Cow;

use super::View;
use super::version::Found;
use crate::buffer::Probe;
use crate::catalogue::{Set, read_value};
use crate::error::Result;
use crate::hash::Trees;
use crate::order::{Order, Position, prefix_rank};
use crate::record::{Op, Record};
use crate::tree::{Entry, Fraction, Leaf, Stored, Tree};
use crate::wal::Lsn;

/// How many lookups of `get_many` wait for memory together.
const GROUP_KEYS: usize = 32;

/// A key, with what is derived from it.
#[derive(Clone, Copy)]
pub(super) struct Sought<'k> {
    pub(super) at: Position<'k>,
    pub(super) probe: Probe<'k>,
}

impl<'a> View<'a> {
    #[inline(always)]
    pub(super) fn sought<'k>(&self, key: &'k [u8]) -> Sought<'k> {
        self.sought_by_hash(key, self.base.hasher.hash(key))
    }

    #[inline(always)]
    fn sought_by_hash<'k>(&self, key: &'k [u8], hash: u64) -> Sought<'k> {
        let rank = if self.order().is_hash() { hash } else { prefix_rank(key) };
        Sought { at: Position { rank, key }, probe: Probe::key(self.table.id, key, hash) }
    }

    #[inline(always)]
    pub(super) fn may_be_buffered(&self, probe: &Probe<'_>) -> bool {
        self.buffers.iter().any(|buffer| buffer.is_some_and(|buffer| buffer.may_hold(probe)))
    }

    #[inline(always)]
    fn buffered(&self, probe: &Probe<'_>) -> Result<Option<(Lsn, Record<'a>)>> {
        if self.may_be_buffered(probe) { self.search_buffers(probe) } else { Ok(None) }
    }

    #[inline(never)]
    fn search_buffers(&self, probe: &Probe<'_>) -> Result<Option<(Lsn, Record<'a>)>> {
        for buffer in self.newest_first().filter(|buffer| buffer.may_hold(probe)) {
            if let Some((offset, record)) = buffer.newest(probe, &self.span)? {
                return Ok(Some((Lsn::new(buffer.generation(), offset), record)));
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn bucket_for(&self, rank: u64) -> Result<(Trees, Fraction)> {
        let bucket = self.table.directory.count().bucket_of(rank);
        Ok((self.table.directory.trees(&self.base.pages, bucket)?, bucket.fraction(rank)))
    }

    #[inline(always)]
    pub(super) fn stored(&self, at: Position<'_>) -> Result<Option<Stored<'a>>> {
        let (pages, (trees, fraction)) = (&self.base.pages, self.bucket_for(at.rank)?);
        for tree in trees.both().into_iter().filter(|tree| !tree.is_empty()) {
            let leaf = tree.leaf_for(pages, at, fraction)?;
            leaf.prefetch(pages);
            let found = match leaf.quick_find(pages, self.order(), at) {
                Some(found) => found.map(Stored::from),
                None => leaf.find(pages, self.order(), at)?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: &[u8]) -> Result<Found<'a>> {
        let hash = self.base.hasher.hash(key);
        let quick = self.quick_bucket(hash).and_then(|(trees, fraction)| {
            let get_in = |tree: Tree| {
                let leaf = tree.quick_branch(&self.base.pages, fraction)?.listed(hash)?.leaf(hash);
                leaf.prefetch(&self.base.pages);
                self.quick_get(&leaf, key, hash)
            };
            let Trees { main: mut tree, mut overflow } = *trees;
            loop {
                match get_in(tree)? {
                    None if !overflow.is_empty() => tree = std::mem::take(&mut overflow),
                    found => return Some(found),
                }
            }
        });
        match quick {
            Some(value) => Ok(value.map(Cow::Borrowed)),
            None => self.get_in_full(key, hash),
        }
    }

    /// The usual way of a lookup is kept short, and free of errors and allocations. These two
    /// give `None` for any other way.
    #[inline(always)]
    fn quick_bucket(&self, hash: u64) -> Option<(&'a Trees, Fraction)> {
        let bucket = self.table.directory.count().bucket_of(hash);
        Some((self.table.directory.loaded_trees(bucket)?, bucket.fraction(hash)))
    }

    #[inline(always)]
    fn quick_get(&self, leaf: &Leaf, key: &[u8], hash: u64) -> Option<Option<&'a [u8]>> {
        if self.may_be_buffered(&Probe::key(self.table.id, key, hash)) {
            return None;
        }
        let (order, at) = (Order::Hash(&self.base.hasher), Position { rank: hash, key });
        match leaf.quick_find(&self.base.pages, order, at)? {
            Some(Entry { is_external: true, .. }) => None,
            found => Some(found.map(|entry| entry.pair.value())),
        }
    }

    #[inline(never)]
    fn get_in_full(&self, key: &[u8], hash: u64) -> Result<Found<'a>> {
        let Sought { at, probe } = self.sought_by_hash(key, hash);
        if let Some((_, record)) = self.buffered(&probe)? {
            return Ok((record.op == Op::Insert).then(|| Cow::Borrowed(record.pair.value())));
        }
        self.stored(at)?.map(|stored| read_value(&self.base.pages, stored)).transpose()
    }

    /// For a table of single values. Does not read a long one.
    pub(crate) fn contains_key(&self, key: &[u8]) -> Result<bool> {
        let Sought { at, probe } = self.sought(key);
        match self.buffered(&probe)? {
            Some((_, record)) => Ok(record.op == Op::Insert),
            None => Ok(self.stored(at)?.is_some()),
        }
    }

    /// For a table of sets.
    pub(crate) fn contains_pair(&self, key: &[u8], member: &[u8]) -> Result<bool> {
        let Sought { at, probe } = self.sought(key);
        if self.may_be_buffered(&probe) {
            let changed = self.buffered(&probe.member(member, &self.base.hasher))?;
            let removed = self.buffered(&probe.removals())?;
            if let Some((_, last)) = changed.into_iter().chain(removed).max_by_key(|(lsn, _)| *lsn)
            {
                return Ok(last.op == Op::AddMember);
            }
        }
        Set::of(&self.base.pages, self.stored(at)?.as_ref())?.contains(&self.base.pages, member)
    }

    /// Whether a buffer has a record about this key, or this member of it, from `since` on.
    pub(crate) fn was_written_since(
        &self,
        since: Lsn,
        key: &[u8],
        member: Option<&[u8]>,
    ) -> Result<bool> {
        let probe = self.sought(key).probe;
        let probe = member.map_or(probe, |member| probe.member(member, &self.base.hasher));
        Ok(self.buffered(&probe)?.is_some_and(|(at, _)| at >= since))
    }

    /// What `keep` makes of each key's value, in the keys' order.
    #[inline]
    pub(crate) fn get_many<T>(
        &self,
        mut keys: impl Iterator<Item: AsRef<[u8]>>,
        keep: impl Fn(Cow<'a, [u8]>) -> T,
    ) -> Result<Vec<Option<T>>> {
        let mut values = Vec::with_capacity(keys.size_hint().0);
        let mut group = Vec::with_capacity(GROUP_KEYS);
        loop {
            group.clear();
            group.extend(
                keys.by_ref()
                    .take(GROUP_KEYS)
                    .map(|key| (self.base.hasher.hash(key.as_ref()), key)),
            );
            if group.is_empty() {
                return Ok(values);
            }
            self.base.pages.paced(|is_cold| {
                if is_cold {
                    self.read_ahead(&group)?;
                }
                self.get_group(&group, &mut |found| values.push(found.map(&keep)))
            })?;
        }
    }

    /// Takes all keys one step further in each pass, and fetches what their next step needs.
    #[inline]
    fn get_group(
        &self,
        group: &[(u64, impl AsRef<[u8]>)],
        visit: &mut impl FnMut(Found<'a>),
    ) -> Result<()> {
        let buckets: [_; GROUP_KEYS] = from_fn(|index| self.quick_bucket(group.get(index)?.0));
        for buffer in self.newest_first() {
            group
                .iter()
                .for_each(|&(hash, _)| buffer.prefetch(&Probe::key(self.table.id, &[], hash)));
        }
        let mut leaves =
            self.quick_leaves(group, |index| buckets[index].map(|(trees, at)| (trees.main, at)));
        let overflow_of = |index: usize| {
            let (trees, fraction) = buckets[index]?;
            (!trees.overflow.is_empty()).then_some((trees.overflow, fraction))
        };
        // Whether absence from the leaf settles the matter.
        let mut is_last: [_; GROUP_KEYS] = from_fn(|index| overflow_of(index).is_none());
        if is_last.contains(&false) {
            let is_ruled_out = |leaf: Leaf| leaf.needed_block().is_none();
            let others = self.quick_leaves(group, |index| {
                overflow_of(index).filter(|_| leaves[index].is_some_and(is_ruled_out))
            });
            for (index, other) in others.into_iter().enumerate().filter(|(_, o)| o.is_some()) {
                (leaves[index], is_last[index]) = (other, true);
            }
        }
        for (((hash, key), leaf), is_last) in group.iter().zip(&leaves).zip(is_last) {
            let quick = leaf.as_ref().and_then(|leaf| self.quick_get(leaf, key.as_ref(), *hash));
            visit(match quick.filter(|value| is_last || value.is_some()) {
                Some(value) => value.map(Cow::Borrowed),
                None => self.get_in_full(key.as_ref(), *hash)?,
            });
        }
        Ok(())
    }

    /// Each key's leaf in the tree that `tree_of` gives for its index.
    #[inline(always)]
    fn quick_leaves(
        &self,
        group: &[(u64, impl AsRef<[u8]>)],
        tree_of: impl Fn(usize) -> Option<(Tree, Fraction)>,
    ) -> [Option<Leaf>; GROUP_KEYS] {
        let pages = &self.base.pages;
        let branches: [_; GROUP_KEYS] = from_fn(|index| {
            let (tree, fraction) = tree_of(index)?;
            tree.quick_branch(pages, fraction).inspect(|branch| branch.prefetch_children())
        });
        let listed: [_; GROUP_KEYS] = from_fn(|index| branches[index]?.listed(group[index].0));
        from_fn(|index| Some(listed[index]?.leaf(group[index].0)).inspect(|l| l.prefetch(pages)))
    }

    /// Asks the disk for all of a group's branches at once, and then for all of its leaves.
    #[cold]
    fn read_ahead(&self, group: &[(u64, impl AsRef<[u8]>)]) -> Result<()> {
        let pages = &self.base.pages;
        let places = group.iter().map(|(hash, key)| self.sought_by_hash(key.as_ref(), *hash).at);
        let buckets =
            places.map(|at| Ok((at, self.bucket_for(at.rank)?))).collect::<Result<Vec<_>>>()?;
        pages.will_read(
            buckets.iter().flat_map(|(_, (trees, _))| trees.both()).map(|tree| tree.root),
        );
        // An error waits for the lookup that it belongs to, which a buffer may yet answer.
        let leaves = buckets.iter().flat_map(|&(at, (trees, fraction))| {
            trees.both().into_iter().filter_map(move |tree| tree.leaf_for(pages, at, fraction).ok())
        });
        pages.will_read(leaves.filter_map(|leaf| leaf.needed_block()));
        Ok(())
    }
}
