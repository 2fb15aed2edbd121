//! The quick stage of a lookup, which settles nearly all.
//!
//! It reads only mapped blocks that were checked before, and neither fails nor allocates. Where the
//! answer takes more, such as a buffer's record, a long value or a second candidate, it says
//! [`NotFound::Unknown`], and [the full lookup](super::lookup) starts again.

use std::cell::Cell;

use super::{Base, Version, View};
use crate::buffer::Probe;
use crate::model::error::Result;
use crate::model::order::{Order, Position, prefix_rank};
use crate::model::table_id::{TableId, TableKind};
use crate::pager::Mapped;
use crate::table::{BucketShortcut, InTrees, StoredTable};
use crate::tree::NotFound::{Absent, Unknown};
use crate::tree::{Expect, Fraction, Listed, Search};
use crate::wal::Lsn;

/// A thread expects hits until so many of its lookups in a row have missed.
const MISSES_TO_EXPECT_MORE: u32 = 8;

thread_local! {
    /// How many more misses it takes until this thread expects them.
    static PATIENCE: Cell<u32> = const { Cell::new(MISSES_TO_EXPECT_MORE) };
}

/// Takes the one of two searches that suits what this thread's last lookups came to.
#[inline(always)]
fn predicted<T>(
    for_hit: impl FnOnce() -> Search<T>,
    for_miss: impl FnOnce() -> Search<T>,
) -> Search<T> {
    let found = if PATIENCE.get() > 0 { for_hit() } else { for_miss() };
    PATIENCE.with(|patience| match found {
        Ok(_) => patience.set(MISSES_TO_EXPECT_MORE),
        Err(Absent) => patience.set(patience.get().saturating_sub(1)),
        Err(Unknown) => {}
    });
    found
}

impl Version {
    /// What `keep` makes of the value of `key` in a table of single values, or else what `in_full` says.
    ///
    /// The former holds at any moment of this version, as no buffer has a record about the key.
    #[inline(always)]
    pub(crate) fn look_up<'a, T>(
        &'a self,
        table: TableId,
        key: &[u8],
        keep: impl FnOnce(&'a [u8]) -> Result<T>,
        in_full: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let found = match table.kind() {
            TableKind::Ordered => self.find_in_order(table, key),
            _ => predicted(|| self.find::<true>(table, key), || self.find::<false>(table, key)),
        };
        match found {
            Ok(value) => keep(value).map(Some),
            Err(not_found) => not_found.settle(in_full),
        }
    }

    /// A B-tree needs the key's hash only to ask the buffers.
    #[inline(never)]
    fn find_in_order(&self, table: TableId, key: &[u8]) -> Search<&[u8]> {
        let base = &*self.base;
        let table = base.catalogue.get(table).filter(|_| base.is_quiet()).ok_or(Unknown)?;
        if self.buffers.iter().any(Option::is_some) {
            self.view_of(base, table, Lsn::MAX).check_unbuffered(base.hasher.hash(key))?;
        }
        let (tree, map) = table.directory.sole_tree().zip(base.pages.mapped()).ok_or(Unknown)?;
        tree.quick_find(map, Order::Bytes, Order::Bytes.position(key))
    }

    /// Has the search inline for the simplest kind of bucket, for which it is short and keeps all
    /// that it needs in registers.
    #[inline(never)]
    fn find<const EXPECTS_HIT: bool>(&self, table: TableId, key: &[u8]) -> Search<&[u8]> {
        let base = &*self.base;
        let map = base.pages.mapped().ok_or(Unknown)?;
        let hash = base.hasher.hash_inline(key);
        let table = base.catalogue.get(table).filter(|_| base.is_quiet()).ok_or(Unknown)?;
        self.view_of(base, table, Lsn::MAX).check_unbuffered(hash)?;
        if let Some((bucket, fraction)) = table.directory.shortcuts().get(hash)
            && let Some(sizes) = bucket.sizes_for(key.len())
        {
            let place = bucket.main.place_by_cell(map, fraction).ok_or(Unknown)?;
            let leaf = place.listed_here(hash, sizes).ok_or(Unknown)?;
            return find_in_leaves::<EXPECTS_HIT>(map, leaf.into(), key);
        }
        find_in_table::<EXPECTS_HIT>(base, table, hash, key)
    }
}

impl<'a> View<'a> {
    /// As [`Version::look_up`].
    #[inline]
    pub(crate) fn look_up<T>(
        &self,
        key: &[u8],
        keep: impl FnOnce(&'a [u8]) -> Result<T>,
        in_full: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let hash = self.base.hasher.hash(key);
        match self.check_unbuffered(hash).and_then(|()| self.quick_stored(key, hash)) {
            Ok(value) => keep(value).map(Some),
            Err(not_found) => not_found.settle(in_full),
        }
    }

    /// Lets the pages answer for the key with this hash, unless a buffer may have it.
    #[inline(always)]
    pub(super) fn check_unbuffered(&self, hash: u64) -> Search<()> {
        let may_be_buffered = self.buffers.iter().any(Option::is_some)
            && self.may_be_buffered(&Probe::key(self.table.id, &[], hash));
        if may_be_buffered { Err(Unknown) } else { Ok(()) }
    }

    /// What the pages hold for `key`, whatever the buffers do.
    #[inline]
    pub(super) fn quick_stored(&self, key: &[u8], hash: u64) -> Search<&'a [u8]> {
        let Self { base, table, .. } = *self;
        predicted(
            || find_in_table::<true>(base, table, hash, key),
            || find_in_table::<false>(base, table, hash, key),
        )
    }
}

#[inline(never)]
fn find_in_table<'a, const EXPECTS_HIT: bool>(
    base: &'a Base,
    table: &StoredTable,
    hash: u64,
    key: &[u8],
) -> Search<&'a [u8]> {
    let map = base.pages.mapped().ok_or(Unknown)?;
    match table.directory.shortcuts().get(hash) {
        Some((bucket, fraction)) if bucket.has_overflow() => {
            find_in_bucket::<EXPECTS_HIT>(map, (bucket, fraction), hash, key)
        }
        Some((bucket, fraction)) => {
            let place = bucket.main.place(map, fraction, hash).ok_or(Unknown)?;
            find_in_leaves::<EXPECTS_HIT>(map, place.listed(hash).ok_or(Unknown)?.into(), key)
        }
        None => find_without_shortcut::<EXPECTS_HIT>(base, table, hash, key),
    }
}

/// For a bucket's first lookup, a table too large for all its shortcuts, a table of one leaf, and a B-tree.
#[inline(never)]
fn find_without_shortcut<'a, const EXPECTS_HIT: bool>(
    base: &'a Base,
    table: &StoredTable,
    hash: u64,
    key: &[u8],
) -> Search<&'a [u8]> {
    let (pages, order) = (&base.pages, table.id.order(&base.hasher));
    let map = pages.mapped().ok_or(Unknown)?;
    if order.is_hash()
        && let Some((bucket, fraction)) = table.make_shortcut(pages, hash)
    {
        return find_in_bucket::<EXPECTS_HIT>(map, (&bucket, fraction), hash, key);
    }
    let at = Position { rank: if order.is_hash() { hash } else { prefix_rank(key) }, key };
    let tree = table.directory.sole_tree().filter(|tree| !order.is_hash() || tree.height == 0);
    tree.ok_or(Unknown)?.quick_find(map, order, at)
}

#[inline(always)]
fn find_in_bucket<'a, const EXPECTS_HIT: bool>(
    map: &'a Mapped,
    (bucket, fraction): (&BucketShortcut, Fraction),
    hash: u64,
    key: &[u8],
) -> Search<&'a [u8]> {
    let places = bucket.places(map, fraction, hash).ok_or(Unknown)?;
    find_in_leaves::<EXPECTS_HIT>(map, places.listed(hash).ok_or(Unknown)?, key)
}

#[inline(always)]
fn find_in_leaves<'a, const EXPECTS_HIT: bool>(
    map: &'a Mapped,
    leaves: InTrees<Listed<'a>>,
    key: &[u8],
) -> Search<&'a [u8]> {
    if EXPECTS_HIT {
        leaves.main.prefetch_guess(map);
    }
    leaves.prefetch_tags();
    let lead = leaves.lead(if EXPECTS_HIT { Expect::Hit } else { Expect::Miss }).ok_or(Unknown)?;
    // Without slots, the reads of the entry follow at once and need no announcing.
    if !lead.is_empty() && lead.has_slots() {
        lead.prefetch(map);
    }
    lead.follow(map, key)
}
