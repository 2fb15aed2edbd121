//! Looking up keys: the buffers from newest to oldest, then the bucket, then one page.
//!
//! Each lookup tries the [quick stage](super::quick) first. The functions here settle the rest: they
//! can read, check and fail.

use super::View;
use super::version::Found;
use crate::buffer::Probe;
use crate::model::error::Result;
use crate::model::order::{Position, prefix_rank};
use crate::model::record::{Op, Record};
use crate::table::{Set, Trees, read_value};
use crate::tree::{Entry, Fraction, Stored};
use crate::wal::Lsn;

/// A key, with what is derived from it.
#[derive(Clone, Copy)]
pub(crate) struct LookupKey<'k> {
    pub(crate) at: Position<'k>,
    pub(crate) probe: Probe<'k>,
}

impl<'a> View<'a> {
    #[inline(always)]
    pub(crate) fn sought<'k>(&self, key: &'k [u8]) -> LookupKey<'k> {
        self.sought_by_hash(key, self.base.hasher.hash(key))
    }

    #[inline(always)]
    pub(crate) fn sought_by_hash<'k>(&self, key: &'k [u8], hash: u64) -> LookupKey<'k> {
        let rank = if self.order().is_hash() { hash } else { prefix_rank(key) };
        LookupKey { at: Position { rank, key }, probe: Probe::key(self.table.id, key, hash) }
    }

    #[inline(always)]
    pub(crate) fn may_be_buffered(&self, probe: &Probe<'_>) -> bool {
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
                return Ok(Some((buffer.lsn(offset), record)));
            }
        }
        Ok(None)
    }

    #[inline]
    pub(crate) fn bucket_for(&self, rank: u64) -> Result<(Trees, Fraction)> {
        let bucket = self.table.directory.count().bucket_of(rank);
        Ok((self.table.directory.trees(&self.base.pages, bucket)?, bucket.fraction(rank)))
    }

    /// What the pages hold, whatever the buffers do.
    #[inline]
    pub(crate) fn stored(&self, at: Position<'_>) -> Result<Option<Stored<'a>>> {
        // A B-tree's quick stage needs no hash, and in any other table the rank is the hash.
        match self.quick_stored(at.key, at.rank) {
            Ok(value) => Ok(Some(Stored { bytes: value.into(), is_external: false })),
            Err(not_found) => not_found.settle(|| self.stored_in_full(at)),
        }
    }

    #[inline(never)]
    fn stored_in_full(&self, at: Position<'_>) -> Result<Option<Stored<'a>>> {
        let (pages, order) = (&self.base.pages, self.order());
        let (trees, fraction) = self.bucket_for(at.rank)?;
        for tree in std::iter::successors(Some(trees.first()), |tree| trees.after(tree)) {
            if let Some(found) = tree.leaf_for(pages, at, fraction)?.find(pages, order, at)? {
                return Ok(Some(found).filter(|found| !found.is_tombstone()));
            }
        }
        Ok(None)
    }

    /// Settles any lookup in a table of single values. Does not read a long one.
    #[inline]
    pub(crate) fn stored_or_buffered(&self, key: &[u8]) -> Result<Option<Stored<'a>>> {
        let LookupKey { at, probe } = self.sought(key);
        if !self.may_be_buffered(&probe) {
            return self.stored_in_full(at);
        }
        match self.search_buffers(&probe)? {
            Some((_, Record { op, pair, .. })) => {
                let is_external = op == Op::InsertLong;
                Ok(op.sets_value().then(|| Entry { pair, is_external }.into()))
            }
            None => self.stored(at),
        }
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Found<'a>> {
        self.look_up(key, |value| Ok(value.into()), || self.get_in_full(key))
    }

    #[inline(never)]
    pub(crate) fn get_in_full(&self, key: &[u8]) -> Result<Found<'a>> {
        let stored = self.stored_or_buffered(key)?;
        stored.map(|stored| read_value(&self.base.pages, stored)).transpose()
    }

    /// For a table of single values. Does not read a long one.
    pub(crate) fn contains_key(&self, key: &[u8]) -> Result<bool> {
        let in_full = || Ok(self.stored_or_buffered(key)?.map(drop));
        Ok(self.look_up(key, |_| Ok(()), in_full)?.is_some())
    }

    /// For a table of sets.
    pub(crate) fn contains_pair(&self, key: &[u8], member: &[u8]) -> Result<bool> {
        let LookupKey { at, probe } = self.sought(key);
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
}
