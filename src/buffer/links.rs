//! The links that chain a subject's older records behind its newest.
//!
//! They lie in the order of their making, in segments that are allocated as they are reached. So
//! they take memory only where keys repeat, and the newest of them stay in the cache.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

const SEGMENT_LINKS: usize = 1024;

type Segment = [AtomicU64; SEGMENT_LINKS];

pub(super) struct Link {
    pub(super) offset: u32,
    /// The history that came before it.
    pub(super) rest: u32,
}

#[derive(Default)]
pub(super) struct Links(Box<[OnceLock<Arc<Segment>>]>);

impl Links {
    /// Shares the segments that there are, and has room for `link_count` links.
    pub(super) fn grown(&self, link_count: usize) -> Self {
        let mut segments = self.0.to_vec();
        segments.resize(link_count.div_ceil(SEGMENT_LINKS).max(segments.len()), OnceLock::new());
        Self(segments.into())
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let reached = self.0.partition_point(|segment| segment.get().is_some());
        size_of_val(&*self.0) + reached * size_of::<Segment>()
    }

    #[inline(always)]
    pub(super) fn get(&self, number: usize) -> Link {
        let segment = self.0[number / SEGMENT_LINKS].get().expect("a slot leads to a filled link");
        let (offset, rest) = halves(segment[number % SEGMENT_LINKS].load(Relaxed));
        Link { offset, rest }
    }

    #[inline(always)]
    pub(super) fn set(&self, number: usize, link: Link) {
        let segment = self.0[number / SEGMENT_LINKS]
            .get_or_init(|| Arc::new([const { AtomicU64::new(0) }; SEGMENT_LINKS]));
        segment[number % SEGMENT_LINKS].store(word(link.offset, link.rest), Relaxed);
    }
}

#[inline(always)]
pub(super) fn word(upper: u32, lower: u32) -> u64 {
    u64::from(upper) << 32 | u64::from(lower)
}

#[inline(always)]
pub(super) fn halves(word: u64) -> (u32, u32) {
    ((word >> 32) as u32, word as u32)
}
