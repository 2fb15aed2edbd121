//! Deciding which of a bucket's [two trees](crate::table::Trees) takes each change of a checkpoint.

use std::borrow::Cow;

use super::{Plan, StoredTable};
use crate::buffer::{Load, Overlay};
use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;
use crate::model::order::Order;
use crate::model::record::Change;
use crate::pager::{Check, PageReader};
use crate::table::{Bucket, Trees};
use crate::tree::{Leaf, Stored, Tally};

/// Beyond this share of the main tree, an overflow saves few writes and slows many lookups.
const LARGEST_MEAN_SHARE: f64 = 1.0 / 3.0;
/// Bounds the memory that one bucket's changes take.
const MOST_CHANGES: usize = 4096;
/// The guides mistake one in fifty absent keys for a stored one, and never nearly this many.
const CHANGES_PER_FALSE_ALARM: usize = 16;
/// An overflow of this many entries is worth keeping beside any main tree.
const FEWEST_ENTRIES: u64 = 4;
/// How many changes ahead the main tree's entries are fetched.
const LOOKAHEAD: usize = 8;

/// What a table's overflows may take.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    /// The size at which an overflow is folded, as a mean share of its main tree.
    share: f64,
    /// Whether they take changes to stored keys too, which slows lookups.
    may_shadow: bool,
}

impl Allowance {
    /// Say each checkpoint changes a share `f` of the table, and an overflow is folded at a share
    /// `s`. A checkpoint then rewrites `s / 2 + f / s` of the table, which is least at `√(2f)`.
    pub(super) fn of(table: &StoredTable, plan: Plan<'_>, generation: Load) -> Option<Self> {
        let share = |part: usize, whole: u64| part as f64 / whole as f64;
        let changed = share(generation.entries, table.len())
            .min(share(generation.log_bytes, table.tally.bytes.get()));
        let has_overflows =
            table.id.order(plan.hasher).is_hash() && table.tally.pages > plan.overflow_above_pages;
        has_overflows.then(|| Self {
            share: (2.0 * changed).sqrt().min(LARGEST_MEAN_SHARE),
            may_shadow: changed.recip() >= plan.shadow_above_checkpoints as f64,
        })
    }

    /// What an overflow has room for. Tombstones are short, so entries count as well as bytes.
    ///
    /// The limit rises along the table, so that each checkpoint folds some stretches and not all.
    fn room(self, bucket: Bucket, main: Tally, overflow: Tally) -> Option<Load> {
        let share = self.share * (0.5 + bucket.ranks().0 as f64 / u64::MAX as f64);
        let left = |whole: u64, least: u64, used: u64| {
            ((share * whole as f64) as u64).max(least).checked_sub(used).map(|left| left as usize)
        };
        Some(Load {
            log_bytes: left(main.bytes.get(), PAGE_BYTES as u64, overflow.bytes.get())?,
            entries: left(main.entries.get(), FEWEST_ENTRIES, overflow.entries.get())?
                .min(MOST_CHANGES),
        })
    }
}

/// One bucket's changes, by the tree that they belong to.
#[derive(Default)]
pub(super) struct Routed<'a> {
    pub(super) of_main: Vec<Change<'a>>,
    pub(super) of_overflow: Vec<Change<'a>>,
    /// For each of the overflow's changes, the value that the main tree has for its key.
    pub(super) shadowed: Vec<Option<Cow<'a, [u8]>>>,
    pub(super) overflow_pages: u64,
}

/// Routes the changes of one table.
#[derive(Clone, Copy)]
pub(super) struct Router<'a> {
    pub(super) pages: &'a PageReader,
    pub(super) order: Order<'a>,
    pub(super) holds_sets: bool,
    pub(super) allowance: Allowance,
}

impl<'a> Router<'a> {
    /// Takes the bucket's changes, or none if it is better folded: because its overflow is
    /// full, or because the changes would rewrite much of the main tree anyway.
    pub(super) fn take<'c: 'a>(
        self,
        changes: &mut Overlay<'c>,
        bucket: Bucket,
        trees: Trees,
    ) -> Result<Option<Routed<'a>>> {
        let pages = self.pages;
        pages.will_read_if_cold(trees.both().map(|tree| tree.top));
        let (Some(main), Some(overflow)) = (trees.main.tally(pages)?, trees.overflow.tally(pages)?)
        else {
            return Ok(None);
        };
        let Some(room) = self.allowance.room(bucket, main, overflow) else { return Ok(None) };
        let may_shadow = self.allowance.may_shadow || trees.shadows;
        let most_in_place = main.pages.get().div_ceil(4) as usize;

        let (mut rest, mut taken) = (changes.clone(), Vec::new());
        let (mut added_bytes, mut suspect_count) = (0, 0);
        while let Some(change) = rest.current().filter(|change| change.rank <= bucket.ranks().1) {
            added_bytes += change.record.pair.bytes.len();
            let most_suspects = most_in_place + taken.len() / CHANGES_PER_FALSE_ALARM;
            if !(Load { log_bytes: added_bytes, entries: taken.len() + 1 }).fits_in(room)
                || !may_shadow && suspect_count > most_suspects
            {
                return Ok(None);
            }
            let leaf =
                trees.main.leaf_for(pages, change.position(), bucket.fraction(change.rank))?;
            suspect_count += usize::from(leaf.needed_block().is_some());
            taken.push((change, leaf));
            rest.advance()?;
        }

        let mut routed = Routed { overflow_pages: overflow.pages.get(), ..Routed::default() };
        let mut shadowed_bytes = 0;
        let route = |change, stored: Option<Stored<'a>>| match stored {
            Some(stored) if stored.is_external || !may_shadow => routed.of_main.push(change),
            _ => {
                shadowed_bytes += stored.as_ref().map_or(0, |stored| stored.bytes.len());
                routed.of_overflow.push(change);
                routed.shadowed.push(stored.map(|stored| stored.bytes));
            }
        };
        pages.paced(|is_cold| {
            if is_cold {
                pages.will_read(taken.iter().filter_map(|(_, leaf)| leaf.needed_block()));
            }
            self.look_up(trees, &taken, route)
        })?;
        if shadowed_bytes > room.log_bytes {
            return Ok(None);
        }
        *changes = rest;
        Ok(Some(routed))
    }

    /// Visits each change with what the main tree has for its key, given the leaf that would hold it.
    ///
    /// A block may have been damaged since it was checked. To find a key in it proves the key all the
    /// same, so it is checked again only to trust a miss, or a set whose members will be copied.
    fn look_up(
        self,
        trees: Trees,
        taken: &[(Change<'a>, Leaf)],
        mut visit: impl FnMut(Change<'a>, Option<Stored<'a>>),
    ) -> Result<()> {
        let pages = self.pages;
        taken.iter().take(LOOKAHEAD).for_each(|(_, leaf)| leaf.prefetch(pages));
        let (mut checked, mut has_missed) = (None, false);
        for (index, &(change, leaf)) in taken.iter().enumerate() {
            if let Some((_, ahead)) = taken.get(index + LOOKAHEAD) {
                ahead.prefetch(pages);
            }
            let stored = leaf.find(pages, self.order, change.position())?;
            if let Some(block) = leaf.needed_block().filter(|_| stored.is_none() || self.holds_sets)
                && checked.replace(block) != Some(block)
            {
                pages.read(block, Check::Always)?;
            }
            has_missed |= stored.is_none();
            visit(change, stored);
        }
        if has_missed && !trees.main.is_empty() {
            pages.read(trees.main.top, Check::Always)?;
        }
        Ok(())
    }
}
