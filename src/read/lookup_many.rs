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
use crate::table::{BucketCount, Trees};
use crate::tree::{Expect, Fraction, Leaf, Quick, Tree};

const GROUP_KEYS: usize = 32;

struct Hashed<K> {
    hash: u64,
    key: K,
}

/// Where the search for a [`Lead`] starts.
struct Descent<'a> {
    tree: &'a Tree,
    fraction: Fraction,
    is_last: bool,
}

impl<'a> Descent<'a> {
    #[inline(always)]
    fn first((trees, fraction): (&'a Trees, Fraction)) -> Self {
        Self { tree: trees.first(), fraction, is_last: trees.after(trees.first()).is_none() }
    }

    #[inline(always)]
    fn second((trees, fraction): (&'a Trees, Fraction)) -> Option<Self> {
        let tree = trees.after(trees.first())?;
        Some(Self { tree, fraction, is_last: trees.after(tree).is_none() })
    }
}

/// The first leaf that may hold a key.
#[derive(Clone, Copy)]
struct Lead {
    leaf: Leaf,
    /// No other may.
    is_last: bool,
}

type Leads = [Option<Lead>; GROUP_KEYS];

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
        let leads = match self.order() {
            _ if !self.base.pages.is_mapped() => [None; GROUP_KEYS],
            Order::Hash(_) => self.guided_leads(group, expect),
            Order::Bytes => self.plain_leads(group),
        };
        for (Hashed { hash, key }, lead) in group.iter().zip(&leads) {
            let (key, hash) = (key.as_ref(), *hash);
            visit(self.get_through(
                key,
                hash,
                #[inline(always)]
                || self.follow(lead.as_ref(), key, hash),
            )?);
        }
        Ok(())
    }

    #[inline(always)]
    fn follow(&self, lead: Option<&Lead>, key: &[u8], hash: u64) -> Quick<'a> {
        let Some(Lead { leaf, is_last }) = lead else { return Quick::Unchecked };
        match leaf.quick_find(&self.base.pages, self.order(), self.sought_by_hash(key, hash).at) {
            Quick::Absent if !is_last => Quick::Unchecked,
            Quick::Found(entry) if entry.is_tombstone() => Quick::Absent,
            settled => settled,
        }
    }

    #[inline(always)]
    fn guided_leads(&self, group: &[Hashed<impl Sized>], expect: Expect) -> Leads {
        let buckets: [_; GROUP_KEYS] = from_fn(|index| self.quick_bucket(group.get(index)?.hash));
        let mut leads = self.leads_in(group, expect, |index| buckets[index].map(Descent::first));
        let is_ruled_out = |lead: &Lead| !lead.is_last && lead.leaf.needed_block().is_none();
        if leads.iter().flatten().any(is_ruled_out) {
            let in_overflows = self.leads_in(group, expect, |index| {
                Descent::second(leads[index].filter(is_ruled_out).and(buckets[index])?)
            });
            leads = from_fn(|index| in_overflows[index].or(leads[index]));
        }
        leads
    }

    /// Each key's leaf in the tree that `start_of` gives for its index.
    #[inline(always)]
    fn leads_in(
        &self,
        group: &[Hashed<impl Sized>],
        expect: Expect,
        start_of: impl Fn(usize) -> Option<Descent<'a>>,
    ) -> Leads {
        let pages = &self.base.pages;
        let mut branches = [None; GROUP_KEYS];
        for (index, branch) in branches.iter_mut().enumerate() {
            *branch = start_of(index).and_then(|Descent { tree, fraction, is_last }| {
                let branch = tree.quick_branch(pages, fraction)?;
                branch.prefetch_children();
                Some((branch, is_last))
            });
        }
        let mut listed = [None; GROUP_KEYS];
        for ((listed, branch), Hashed { hash, .. }) in listed.iter_mut().zip(&branches).zip(group) {
            *listed = branch.and_then(|(branch, is_last)| Some((branch.listed(*hash)?, is_last)));
        }
        let mut leads = [None; GROUP_KEYS];
        for ((lead, listed), Hashed { hash, .. }) in leads.iter_mut().zip(&listed).zip(group) {
            *lead =
                listed.map(|(listed, is_last)| Lead { leaf: listed.leaf(*hash, expect), is_last });
        }
        // Apart, as a short loop keeps more of these under way at once.
        leads.iter().flatten().for_each(|lead| lead.leaf.prefetch(pages));
        leads
    }

    /// For a B-tree, which has one bucket.
    fn plain_leads(&self, group: &[Hashed<impl AsRef<[u8]>>]) -> Leads {
        let is_whole = self.table.directory.count() == BucketCount::ONE;
        let bucket = self.quick_bucket(0).filter(|_| is_whole);
        let Some(Descent { tree, is_last, .. }) = bucket.map(Descent::first) else {
            return [None; GROUP_KEYS];
        };
        let positions =
            from_fn(|index| Some(self.order().position(group.get(index)?.key.as_ref())));
        let leaves = tree.quick_leaves(&self.base.pages, positions);
        leaves.map(|leaf| Some(Lead { leaf: leaf?, is_last }))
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
