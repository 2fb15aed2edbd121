//! Looking up keys in groups, which wait for memory, or for the disk, together.
//!
//! Each pass over a group takes all its keys one step further, and fetches what their next step
//! needs. A key that leaves the usual way is looked up alone.

use std::array::from_fn;
use std::borrow::Cow;

use super::View;
use super::version::Found;
use crate::buffer::Probe;
use crate::model::error::Result;
use crate::model::order::Order;
use crate::pager::Mapped;
use crate::tree::{Expect, NotFound, Search};

const GROUP_KEYS: usize = 32;

struct Hashed<K> {
    hash: u64,
    key: K,
}

/// What the pages hold for each key of a group.
type Outcomes<'a> = [Search<&'a [u8]>; GROUP_KEYS];

impl<'a> View<'a> {
    /// What `keep` makes of each key's value, in the keys' order.
    #[inline]
    pub(crate) fn get_many<T>(
        &self,
        keys: impl Iterator<Item: AsRef<[u8]>>,
        keep: impl Fn(Cow<'a, [u8]>) -> T,
    ) -> Result<Vec<Option<T>>> {
        let mut keys = keys.map(|key| Hashed { hash: self.base.hasher.hash(key.as_ref()), key });
        let mut values = Vec::with_capacity(keys.size_hint().0);
        let mut group = Vec::with_capacity(GROUP_KEYS);
        loop {
            group.clear();
            group.extend(keys.by_ref().take(GROUP_KEYS));
            if group.is_empty() {
                return Ok(values);
            }
            self.base.pages.paced(|is_cold| {
                if is_cold {
                    self.read_ahead(&group);
                }
                // Beside the reads of a single hit, those that second tags spare do not count.
                let has_hit = values.iter().rev().take(GROUP_KEYS).any(Option::is_some);
                let expect = if has_hit && !is_cold { Expect::Hit } else { Expect::Miss };
                self.get_group(&group, expect, &mut |found| values.push(found.map(&keep)))
            })?;
        }
    }

    #[inline]
    fn get_group(
        &self,
        group: &[Hashed<impl AsRef<[u8]>>],
        expect: Expect,
        visit: &mut impl FnMut(Found<'a>),
    ) -> Result<()> {
        for buffer in self.newest_first() {
            for Hashed { hash, .. } in group {
                buffer.prefetch(&Probe::key(self.table.id, &[], *hash));
            }
        }
        let mut outcomes = [Err(NotFound::Unknown); GROUP_KEYS];
        match (self.base.pages.mapped(), self.order()) {
            (Some(map), Order::Hash(_)) => self.find_guided(map, group, expect, &mut outcomes),
            (Some(map), Order::Bytes) => self.find_plain(map, group, &mut outcomes),
            (None, _) => {}
        }
        for (Hashed { hash, key }, outcome) in group.iter().zip(&outcomes) {
            visit(match self.check_unbuffered(*hash).and(*outcome) {
                Ok(value) => Some(value.into()),
                Err(not_found) => not_found.settle(|| self.get_in_full(key.as_ref()))?,
            });
        }
        Ok(())
    }

    /// Takes the steps of a single lookup, each for all keys.
    #[inline(always)]
    fn find_guided(
        &self,
        map: &'a Mapped,
        group: &[Hashed<impl AsRef<[u8]>>],
        expect: Expect,
        outcomes: &mut Outcomes<'a>,
    ) {
        let (pages, shortcuts) = (&self.base.pages, self.table.directory.shortcuts());
        let hashes = || group.iter().map(|key| key.hash);
        let mut places = [None; GROUP_KEYS];
        for (places, hash) in places.iter_mut().zip(hashes()) {
            *places = match shortcuts.get(hash) {
                Some((bucket, fraction)) => bucket.places(map, fraction, hash),
                None => (self.table.make_shortcut(pages, hash))
                    .and_then(|(bucket, fraction)| bucket.places(map, fraction, hash)),
            };
            if let Some(places) = places {
                places.prefetch();
            }
        }
        // Reading a child again takes fewer instructions than keeping what was read.
        for (places, hash) in places.iter().zip(hashes()) {
            if let Some(places) = places
                && let Some(leaves) = places.listed(hash)
            {
                leaves.prefetch_groups();
                leaves.prefetch_tags();
            }
        }
        let mut leads = [None; GROUP_KEYS];
        for ((lead, places), hash) in leads.iter_mut().zip(&places).zip(hashes()) {
            if let Some(places) = places
                && let Some(leaves) = places.listed(hash)
            {
                *lead = leaves.lead(expect);
            }
        }
        // A short loop keeps more of these under way at once.
        for lead in leads.iter().flatten().filter(|lead| !lead.is_empty()) {
            lead.prefetch(map);
        }
        for ((outcome, lead), Hashed { key, .. }) in outcomes.iter_mut().zip(&leads).zip(group) {
            if let Some(lead) = lead {
                *outcome = lead.follow(map, key.as_ref());
            }
        }
    }

    /// For a B-tree.
    fn find_plain(
        &self,
        map: &'a Mapped,
        group: &[Hashed<impl AsRef<[u8]>>],
        outcomes: &mut Outcomes<'a>,
    ) {
        if let Some(tree) = self.table.directory.sole_tree() {
            let positions =
                from_fn(|index| Some(Order::Bytes.position(group.get(index)?.key.as_ref())));
            *outcomes = tree.quick_find_all(map, positions);
        }
    }

    /// Asks the disk for all of a group's branches at once, and then for all of its leaves. An
    /// error waits for the lookup that it belongs to, which a buffer may yet answer.
    #[cold]
    fn read_ahead(&self, group: &[Hashed<impl AsRef<[u8]>>]) {
        let pages = &self.base.pages;
        let mut starts = Vec::with_capacity(group.len());
        for Hashed { hash, key } in group {
            let at = self.sought_by_hash(key.as_ref(), *hash).at;
            if let Ok((trees, fraction)) = self.bucket_for(at.rank) {
                starts.extend(trees.both().map(|tree| (tree, at, fraction)));
            }
        }
        pages.will_read(starts.iter().map(|(tree, ..)| tree.top));
        pages.will_read(starts.iter().filter_map(|&(tree, at, fraction)| {
            tree.leaf_for(pages, at, fraction).ok()?.needed_block()
        }));
    }
}
