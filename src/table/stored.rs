//! One stored table: its descriptor, and the work on all of its buckets.
//!
//! A B-tree is a table in byte order whose one bucket never splits.

use std::sync::Arc;

use zerocopy::little_endian::{U32, U64, U128};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::address::BucketCount;
use super::external;
use super::walk::{EachBlock, Walk};
use crate::model::error::Result;
use crate::model::order::Hasher;
use crate::model::table_id::{TableId, TableTypes};
use crate::pager::{PageWriter, Zone};
use crate::table::{Directory, Splitter, Trees};
use crate::tree::{Fill, Tally};
use crate::wal::Lsn;

/// The bits of a descriptor's flags.
const HAS_NAME: u8 = 1;
const HAS_TYPES: u8 = 2;

/// The name, the types if there are any, and the directory follow it.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Descriptor {
    tally: Tally,
    member_count: U64,
    cleared_at: U64,
    fingerprint_secret: U128,
    bucket_count: U32,
    flags: u8,
}

#[derive(Clone)]
pub(crate) struct StoredTable {
    pub(crate) id: TableId,
    /// Empty for the default table. It is absent while a bulk load is still filling a new table, and
    /// for the pages of a cleared or dropped one.
    pub(crate) name: Option<Arc<str>>,
    pub(crate) types: Option<Arc<TableTypes>>,
    pub(crate) directory: Directory,
    pub(crate) tally: Tally,
    /// The members of all sets.
    pub(crate) member_count: u64,
    /// Log records before this belong to what the table held before it was cleared.
    pub(crate) cleared_at: Lsn,
    pub(crate) fingerprint_secret: u128,
}

/// How to merge into a table.
#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    pub(crate) hasher: &'a Hasher,
    pub(crate) bucket_pages: u64,
    pub(crate) overflow_above_pages: u64,
    pub(crate) shadow_above_checkpoints: u64,
    /// The work pauses once the pager has written this much.
    pub(crate) pause_at_pages: u64,
    /// The fill of leaves that are rewritten in bulk.
    pub(crate) fill: Fill,
    /// The most threads that may build pages.
    pub(crate) most_threads: usize,
}

impl Plan<'_> {
    /// The threads for work that could keep `useful_count` busy. Each takes a bucket at a time.
    pub(super) fn threads_for(self, useful_count: u64, buckets: BucketCount) -> usize {
        (useful_count.min(buckets.get().into()) as usize).clamp(1, self.most_threads)
    }
}

impl StoredTable {
    pub(crate) fn new(id: TableId, name: Option<&str>, fingerprint_secret: u128) -> Self {
        Self {
            id,
            name: name.map(Arc::from),
            types: None,
            directory: Directory::of_one_bucket(Trees::default()),
            tally: Tally::default(),
            member_count: 0,
            cleared_at: Lsn::default(),
            fingerprint_secret,
        }
    }

    pub(crate) fn decode(id: TableId, bytes: &[u8]) -> Option<Self> {
        let (descriptor, mut rest) = Descriptor::ref_from_prefix(bytes).ok()?;
        let mut text = || {
            let len = usize::from(*rest.split_off_first()?);
            str::from_utf8(rest.split_off(..len)?).ok()
        };
        let name = text()?;
        let types = match descriptor.flags & HAS_TYPES {
            0 => None,
            _ => Some(Arc::new(TableTypes { key: text()?.into(), value: text()?.into() })),
        };
        Some(Self {
            id,
            name: (descriptor.flags & HAS_NAME != 0 || id == TableId::DEFAULT).then(|| name.into()),
            types,
            directory: Directory::decode(descriptor.bucket_count.get(), rest)?,
            tally: descriptor.tally,
            member_count: descriptor.member_count.get(),
            cleared_at: Lsn(descriptor.cleared_at.get()),
            fingerprint_secret: descriptor.fingerprint_secret.get(),
        })
    }

    /// Writes the directory, and returns the descriptor.
    pub(super) fn save(&mut self, pager: &mut PageWriter) -> Result<Vec<u8>> {
        let name = self.name.as_deref().unwrap_or_default();
        let descriptor = Descriptor {
            tally: self.tally,
            member_count: self.member_count.into(),
            cleared_at: self.cleared_at.0.into(),
            fingerprint_secret: self.fingerprint_secret.into(),
            bucket_count: self.directory.count().get().into(),
            flags: self.name.as_ref().map_or(0, |_| HAS_NAME)
                | self.types.as_ref().map_or(0, |_| HAS_TYPES),
        };
        let mut bytes = descriptor.as_bytes().to_vec();
        let types = self.types.iter().flat_map(|types| [&*types.key, &*types.value]);
        for text in [name].into_iter().chain(types) {
            bytes.push(text.len() as u8);
            bytes.extend(text.bytes());
        }
        self.directory.save(pager, &mut bytes)?;
        Ok(bytes)
    }

    /// The stored keys, or for a table of sets the stored pairs.
    pub(crate) fn len(&self) -> u64 {
        if self.id.holds_sets() { self.member_count } else { self.tally.entries.get() }
    }

    /// Readies an empty table for about this many pages, [weighed](super::TableSize::weight).
    pub(crate) fn reserve(
        &mut self,
        pager: &mut PageWriter,
        plan: Plan<'_>,
        page_count: u64,
    ) -> Result<()> {
        self.splitter(pager, plan).map_or(Ok(()), |mut splitter| splitter.grow_to_hold(page_count))
    }

    /// Splits or joins buckets to suit the table's size.
    pub(crate) fn rebalance(&mut self, pager: &mut PageWriter, plan: Plan<'_>) -> Result<()> {
        self.splitter(pager, plan).map_or(Ok(()), |mut splitter| splitter.rebalance())
    }

    fn splitter<'a>(
        &'a mut self,
        pager: &'a mut PageWriter,
        plan: Plan<'a>,
    ) -> Option<Splitter<'a>> {
        let Plan { hasher, bucket_pages, .. } = plan;
        let Self { directory, tally, id, .. } = self;
        id.order(hasher).is_hash().then_some(Splitter {
            directory,
            tally,
            hasher,
            pager,
            bucket_pages,
        })
    }

    /// Moves blocks out of `zone`, from the bucket that holds `rank` on. Returns where to go on, if
    /// it paused.
    pub(crate) fn relocate(
        &mut self,
        pager: &mut PageWriter,
        plan: Plan<'_>,
        zone: Zone,
        rank: u64,
    ) -> Result<Option<u64>> {
        let (pages, holds_sets) = (&pager.pages().clone(), self.id.holds_sets());
        // Reading takes time too, and the writer may be waiting.
        let most_buckets =
            plan.pause_at_pages.saturating_sub(pager.written_pages()) / plan.bucket_pages + 1;
        let mut buckets = self.directory.count().buckets_from(rank);
        for bucket in buckets.by_ref().take(most_buckets as usize) {
            let (old, span) = (self.directory.trees(pages, bucket)?, bucket.span());
            let mut moved = |tree| external::relocate(tree, span, holds_sets, pages, pager, zone);
            let trees = Trees { main: moved(old.main)?, overflow: moved(old.overflow)?, ..old };
            if trees != old {
                self.directory.set_trees(pager, bucket, trees)?;
            }
            if pager.written_pages() >= plan.pause_at_pages {
                break;
            }
        }
        self.directory.relocate(pager, zone)?;
        Ok(buckets.next().map(|bucket| bucket.ranks().0))
    }

    pub(crate) fn has_pages(&self) -> bool {
        self.tally.pages > 0 || self.directory.count().get() > 1
    }

    pub(crate) fn free_pages(self, pager: &mut PageWriter) -> Result<()> {
        let pages = &pager.pages().clone();
        Walk(pages).table(&self, &mut EachBlock(|block| pager.free(block)))
    }
}
