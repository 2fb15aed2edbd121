//! Looking up keys: the buffers from newest to oldest, then the bucket, then one page.
//!
//! The usual way of a lookup is kept short, and free of errors and allocations. Functions named
//! `quick_` take it, and give up where the answer takes more than mapped blocks that were checked before.

use std::cell::Cell;

use super::View;
use super::version::Found;
use crate::buffer::Probe;
use crate::model::error::Result;
use crate::model::order::{Position, prefix_rank};
use crate::model::record::{Op, Record};
use crate::table::{Set, Trees, read_value};
use crate::tree::{Entry, Expect, Fraction, Quick, Stored};
use crate::wal::Lsn;

thread_local! {
    /// Hits and misses come in runs, so the last lookup says what to expect of the next.
    static EXPECTED: Cell<Expect> = const { Cell::new(Expect::Hit) };
}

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

    #[inline(always)]
    pub(crate) fn bucket_for(&self, rank: u64) -> Result<(Trees, Fraction)> {
        let bucket = self.table.directory.count().bucket_of(rank);
        Ok((self.table.directory.trees(&self.base.pages, bucket)?, bucket.fraction(rank)))
    }

    #[inline(always)]
    pub(crate) fn quick_bucket(&self, rank: u64) -> Option<(&'a Trees, Fraction)> {
        let bucket = self.table.directory.count().bucket_of(rank);
        Some((self.table.directory.loaded_trees(bucket)?, bucket.fraction(rank)))
    }

    #[inline(always)]
    fn quick_entry(&self, at: Position<'_>) -> Quick<'a> {
        if !self.order().is_hash() {
            return Quick::Unchecked;
        }
        let Some((trees, fraction)) = self.quick_bucket(at.rank) else { return Quick::Unchecked };
        let (pages, expect) = (&self.base.pages, EXPECTED.get());
        let mut tree = trees.first();
        loop {
            let Some(branch) = tree.quick_branch(pages, fraction) else { return Quick::Unchecked };
            let Some(listed) = branch.listed(at.rank) else { return Quick::Unchecked };
            if expect == Expect::Hit {
                listed.prefetch_guess(pages, at.rank);
            }
            match listed.quick_find(pages, at, expect) {
                Quick::Found(entry) if entry.is_tombstone() => return Quick::Absent,
                Quick::Found(entry) => {
                    EXPECTED.set(Expect::Hit);
                    return Quick::Found(entry);
                }
                Quick::Absent => {}
                Quick::Unchecked => return Quick::Unchecked,
            }
            let Some(next) = trees.after(tree) else {
                EXPECTED.set(Expect::Miss);
                return Quick::Absent;
            };
            tree = next;
        }
    }

    /// What the pages hold, whatever the buffers do.
    #[inline(always)]
    pub(crate) fn stored(&self, at: Position<'_>) -> Result<Option<Stored<'a>>> {
        match self.quick_entry(at) {
            Quick::Found(entry) => Ok(Some(entry.into())),
            Quick::Absent => Ok(None),
            Quick::Unchecked => self.stored_in_full(at),
        }
    }

    #[inline(never)]
    fn stored_in_full(&self, at: Position<'_>) -> Result<Option<Stored<'a>>> {
        let (pages, (trees, fraction)) = (&self.base.pages, self.bucket_for(at.rank)?);
        for tree in std::iter::successors(Some(trees.first()), |tree| trees.after(tree)) {
            let found = tree.leaf_for(pages, at, fraction)?.find(pages, self.order(), at)?;
            if let Some(found) = found {
                return Ok(Some(found).filter(|found| !found.is_tombstone()));
            }
        }
        Ok(None)
    }

    /// The quick stage of a lookup: `ask_pages` settles it, unless a buffer may have the key.
    #[inline(always)]
    fn quick_look_up(
        &self,
        key: &[u8],
        hash: u64,
        ask_pages: impl FnOnce() -> Quick<'a>,
    ) -> Quick<'a> {
        if self.may_be_buffered(&Probe::key(self.table.id, key, hash)) {
            return Quick::Unchecked;
        }
        ask_pages()
    }

    /// The stage that settles any lookup in a table of single values.
    #[inline(always)]
    fn look_up_in_full(&self, key: &[u8], hash: u64) -> Result<Option<Stored<'a>>> {
        let LookupKey { at, probe } = self.sought_by_hash(key, hash);
        match self.buffered(&probe)? {
            Some((_, Record { op, pair, .. })) => {
                let is_external = op == Op::InsertLong;
                Ok(op.sets_value().then(|| Entry { pair, is_external }.into()))
            }
            None => self.stored_in_full(at),
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: &[u8]) -> Result<Found<'a>> {
        let hash = self.base.hasher.hash(key);
        self.get_through(
            key,
            hash,
            #[inline(always)]
            || self.quick_entry(Position { rank: hash, key }),
        )
    }

    /// The value of `key`, where `ask_pages` is the quick way to what the pages hold for it.
    #[inline(always)]
    pub(super) fn get_through(
        &self,
        key: &[u8],
        hash: u64,
        ask_pages: impl FnOnce() -> Quick<'a>,
    ) -> Result<Found<'a>> {
        match self.quick_look_up(key, hash, ask_pages) {
            Quick::Found(Entry { pair, is_external: false }) => Ok(Some(pair.value().into())),
            Quick::Absent => Ok(None),
            _ => self.get_in_full(key, hash),
        }
    }

    #[inline(never)]
    fn get_in_full(&self, key: &[u8], hash: u64) -> Result<Found<'a>> {
        let stored = self.look_up_in_full(key, hash)?;
        stored.map(|stored| read_value(&self.base.pages, stored)).transpose()
    }

    /// For a table of single values. Does not read a long one.
    #[inline(always)]
    pub(crate) fn contains_key(&self, key: &[u8]) -> Result<bool> {
        let hash = self.base.hasher.hash(key);
        match self.quick_look_up(
            key,
            hash,
            #[inline(always)]
            || self.quick_entry(Position { rank: hash, key }),
        ) {
            Quick::Found(_) => Ok(true),
            Quick::Absent => Ok(false),
            Quick::Unchecked => Ok(self.look_up_in_full(key, hash)?.is_some()),
        }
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
