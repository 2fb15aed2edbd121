//! Looking up keys: the buffers from newest to oldest, then the bucket, then one page.

use std::borrow::Cow;

use super::View;
use super::version::Found;
use crate::buffer::Probe;
use crate::catalogue::{Set, read_value};
use crate::error::Result;
use crate::order::{Order, Position, prefix_rank};
use crate::record::{Op, Record};
use crate::tree::{Leaf, Ranks, Stored, Tree};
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
    fn bucket_for(&self, rank: u64) -> Result<(Tree, Ranks)> {
        let bucket = self.table.directory.count().bucket_of(rank);
        Ok((self.table.directory.tree(&self.base.pages, bucket)?, bucket.ranks()))
    }

    #[inline(always)]
    fn leaf_for(&self, at: Position<'_>) -> Result<Leaf> {
        let (tree, ranks) = self.bucket_for(at.rank)?;
        tree.leaf_for(&self.base.pages, self.order(), at, ranks)
    }

    #[inline(always)]
    pub(super) fn stored(&self, at: Position<'_>) -> Result<Option<Stored<'a>>> {
        let (pages, leaf) = (&self.base.pages, self.leaf_for(at)?);
        if let Order::Hash(_) = self.order() {
            leaf.prefetch_tags(pages);
            leaf.prefetch_guess(pages, at.rank);
        }
        leaf.find(pages, self.order(), at)
    }

    /// The value of `key`: a buffered one, or else the one that `stored` finds.
    #[inline(always)]
    fn value_of(
        &self,
        probe: &Probe<'_>,
        stored: impl FnOnce() -> Result<Option<Stored<'a>>>,
    ) -> Result<Found<'a>> {
        if let Some((_, record)) = self.buffered(probe)? {
            return Ok((record.op == Op::Insert).then(|| Cow::Borrowed(record.pair.value())));
        }
        stored()?.map(|stored| read_value(&self.base.pages, stored)).transpose()
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: &[u8]) -> Result<Found<'a>> {
        let Sought { at, probe } = self.sought(key);
        self.value_of(&probe, || self.stored(at))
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
        Set::of(self.stored(at)?.as_ref()).contains(&self.base.pages, member)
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
            group.extend(keys.by_ref().take(GROUP_KEYS));
            if group.is_empty() {
                return Ok(values);
            }
            self.get_group(&group, &mut |found| values.push(found.map(&keep)))?;
        }
    }

    /// Takes all keys one step further in each pass, and fetches what their next step needs.
    #[inline]
    fn get_group<K: AsRef<[u8]>>(
        &self,
        keys: &[K],
        visit: &mut impl FnMut(Found<'a>),
    ) -> Result<()> {
        let (pages, order) = (&self.base.pages, self.order());
        let mut steps = [(0, Tree::default(), (0, 0), Leaf::default()); GROUP_KEYS];
        for (key, (hash, tree, ranks, _)) in keys.iter().zip(&mut steps) {
            *hash = self.base.hasher.hash(key.as_ref());
            let Sought { at, probe } = self.sought_by_hash(key.as_ref(), *hash);
            self.newest_first().for_each(|buffer| buffer.prefetch(&probe));
            (*tree, *ranks) = self.bucket_for(at.rank)?;
            tree.prefetch_branch(pages, at.rank, *ranks);
        }
        for (key, (hash, tree, ranks, leaf)) in keys.iter().zip(&mut steps) {
            *leaf =
                tree.leaf_for(pages, order, self.sought_by_hash(key.as_ref(), *hash).at, *ranks)?;
            leaf.prefetch_tags(pages);
        }
        for (hash, .., leaf) in &steps[..keys.len()] {
            leaf.prefetch_entry(pages, *hash);
        }
        for (key, (hash, .., leaf)) in keys.iter().zip(&steps) {
            let Sought { at, probe } = self.sought_by_hash(key.as_ref(), *hash);
            visit(self.value_of(&probe, || leaf.find(pages, order, at))?);
        }
        Ok(())
    }
}
