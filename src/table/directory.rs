//! Where each bucket's trees are.
//!
//! The directory is an array indexed by bucket, and cut into *segments* of one page.
//! A segment is read when it is first needed, and copied when it changes. A table of one bucket
//! has no segment on disk, so a tiny table costs one page in all.

use std::sync::{Arc, OnceLock};

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::shortcuts::Shortcuts;
use super::{Bucket, BucketCount, Trees};
use crate::model::error::Result;
use crate::pager::{BlockRef, Check, PageReader, PageWriter, Zone};
use crate::tree::Tree;

pub(super) const SEGMENT_BUCKETS: u32 = 128;
/// Set in the stored height of an overflow that [shadows](Trees::shadows).
const SHADOWS: u8 = 0x80;

/// A bucket as the file holds it: the main tree, then the overflow.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct StoredTrees([Tree; 2]);

impl From<Trees> for StoredTrees {
    fn from(Trees { main, overflow, shadows }: Trees) -> Self {
        Self([
            main,
            Tree { height: overflow.height | if shadows { SHADOWS } else { 0 }, ..overflow },
        ])
    }
}

impl From<StoredTrees> for Trees {
    fn from(StoredTrees([main, overflow]): StoredTrees) -> Self {
        let shadows = overflow.height & SHADOWS != 0;
        Self { main, overflow: Tree { height: overflow.height & !SHADOWS, ..overflow }, shadows }
    }
}

#[derive(Clone, Default)]
struct Segment {
    /// None while the segment has unwritten changes.
    block: BlockRef,
    /// Buckets past its end are empty.
    trees: OnceLock<Vec<Trees>>,
}

impl Segment {
    #[inline(always)]
    fn trees(&self, pages: &PageReader) -> Result<&[Trees]> {
        self.trees.get().map_or_else(|| self.load(pages), |trees| Ok(trees))
    }

    #[cold]
    fn load(&self, pages: &PageReader) -> Result<&[Trees]> {
        let trees = if self.block.is_none() { Vec::new() } else { self.read(pages)? };
        Ok(self.trees.get_or_init(|| trees))
    }

    fn read(&self, pages: &PageReader) -> Result<Vec<Trees>> {
        let bytes = pages.read(self.block, Check::Always)?;
        let stored = <[StoredTrees]>::ref_from_bytes(&bytes);
        Ok(stored.map_err(|_| pages.malformed(self.block))?.iter().map(|&one| one.into()).collect())
    }
}

#[derive(Clone)]
pub(crate) struct Directory {
    count: BucketCount,
    /// Starts with the segment of bucket `count`, the lowest there is.
    segments: Vec<Arc<Segment>>,
    shortcuts: Shortcuts,
}

fn segment_count(count: BucketCount) -> usize {
    ((2 * count.0 - 1) / SEGMENT_BUCKETS - count.0 / SEGMENT_BUCKETS + 1) as usize
}

impl Directory {
    pub(crate) fn of_one_bucket(trees: Trees) -> Self {
        let segment = Segment { trees: vec![Trees::default(), trees].into(), ..Segment::default() };
        Self::new(BucketCount::ONE, vec![Arc::new(segment)])
    }

    fn new(count: BucketCount, segments: Vec<Arc<Segment>>) -> Self {
        Self { count, segments, shortcuts: Shortcuts::new(count) }
    }

    /// Reads what [`Self::save`] gave.
    pub(crate) fn decode(count: u32, bytes: &[u8]) -> Option<Self> {
        if count == 1 {
            return Some(Self::of_one_bucket(StoredTrees::read_from_bytes(bytes).ok()?.into()));
        }
        let count = (2..=BucketCount::MAX.0).contains(&count).then_some(BucketCount(count))?;
        let blocks = <[BlockRef]>::ref_from_bytes_with_elems(bytes, segment_count(count)).ok()?;
        let segments =
            blocks.iter().map(|&block| Arc::new(Segment { block, trees: OnceLock::new() }));
        blocks.iter().all(|block| !block.is_none()).then(|| Self::new(count, segments.collect()))
    }

    /// Writes the changed segments, and appends the pointers to all of them to `out`.
    pub(crate) fn save(&mut self, pager: &mut PageWriter, out: &mut Vec<u8>) -> Result<()> {
        if self.count == BucketCount::ONE {
            let trees = self.trees(pager.pages(), Bucket(1))?;
            out.extend_from_slice(StoredTrees::from(trees).as_bytes());
            return Ok(());
        }
        for segment in &mut self.segments {
            if segment.block.is_none() {
                let trees = segment.trees(pager.pages())?.to_vec();
                let stored = Vec::from_iter(trees.iter().copied().map(StoredTrees::from));
                *segment = Arc::new(Segment {
                    block: pager.write(stored.as_bytes())?,
                    trees: trees.into(),
                });
            }
            out.extend_from_slice(segment.block.as_bytes());
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn count(&self) -> BucketCount {
        self.count
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = BlockRef> {
        self.segments.iter().map(|segment| segment.block).filter(|block| !block.is_none())
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let loaded = self.segments.iter().filter_map(|segment| segment.trees.get());
        loaded.map(|trees| size_of_val(&trees[..])).sum::<usize>()
            + self.segments.len() * size_of::<Segment>()
            + self.shortcuts.heap_bytes()
    }

    #[inline(always)]
    fn locate(&self, bucket: Bucket) -> (usize, usize) {
        let segment = bucket.0 / SEGMENT_BUCKETS - self.count.0 / SEGMENT_BUCKETS;
        (segment as usize, (bucket.0 % SEGMENT_BUCKETS) as usize)
    }

    #[inline(always)]
    pub(crate) fn trees(&self, pages: &PageReader, bucket: Bucket) -> Result<Trees> {
        let (segment, index) = self.locate(bucket);
        Ok(self.segments[segment].trees(pages)?.get(index).copied().unwrap_or_default())
    }

    /// The tree that holds all the table's entries, if one does. A B-tree's does.
    #[inline]
    pub(crate) fn sole_tree(&self) -> Option<Tree> {
        let loaded =
            self.segments.first().filter(|_| self.count == BucketCount::ONE)?.trees.get()?;
        loaded.get(1).filter(|trees| trees.overflow.is_empty()).map(|trees| trees.main)
    }

    #[inline]
    pub(crate) fn shortcuts(&self) -> &Shortcuts {
        &self.shortcuts
    }

    /// As [`Self::trees`], but checks the stored segment even if it is loaded.
    pub(crate) fn stored_trees(&self, pages: &PageReader, bucket: Bucket) -> Result<Trees> {
        let segment = &self.segments[self.locate(bucket).0];
        if !segment.block.is_none() {
            segment.read(pages)?;
        }
        self.trees(pages, bucket)
    }

    pub(crate) fn set_trees(
        &mut self,
        pager: &mut PageWriter,
        bucket: Bucket,
        new: Trees,
    ) -> Result<()> {
        let (segment, index) = self.locate(bucket);
        let trees = self.change(pager, segment)?;
        trees.resize(trees.len().max(index + 1), Trees::default());
        trees[index] = new;
        self.shortcuts.forget(bucket);
        Ok(())
    }

    /// Has the next [`Self::save`] rewrite the segments that lie in `zone`.
    pub(crate) fn relocate(&mut self, pager: &mut PageWriter, zone: Zone) -> Result<()> {
        for segment in 0..self.segments.len() {
            if zone.moves(self.segments[segment].block, &mut pager.space) {
                self.change(pager, segment)?;
            }
        }
        Ok(())
    }

    fn change(&mut self, pager: &mut PageWriter, segment: usize) -> Result<&mut Vec<Trees>> {
        self.segments[segment].trees(pager.pages())?;
        let segment = Arc::make_mut(&mut self.segments[segment]);
        pager.free(std::mem::take(&mut segment.block));
        Ok(segment.trees.get_mut().expect("the segment was just loaded"))
    }

    /// Moves to one bucket more or fewer. Requires that the buckets that go were set empty.
    pub(super) fn resize(&mut self, count: BucketCount) {
        match (count.0 / SEGMENT_BUCKETS).cmp(&(self.count.0 / SEGMENT_BUCKETS)) {
            std::cmp::Ordering::Greater => drop(self.segments.remove(0)),
            std::cmp::Ordering::Less => self.segments.insert(0, Arc::default()),
            std::cmp::Ordering::Equal => {}
        }
        self.segments.resize_with(segment_count(count), Arc::default);
        self.shortcuts.resize(count);
        self.count = count;
    }
}
