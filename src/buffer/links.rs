//! The links that chain a subject's older records behind its newest.
//!
//! They lie in the order of their making, in segments that are allocated as they are reached. So
//! they take memory only where keys repeat, and the newest of them stay in the cache.
//!
//! One link in each group has a pseudorandom height, and a *jump* to the nearest higher link
//! behind it in its chain. An old snapshot so passes `n` newer records in about `log² n` steps.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use super::probe::GOLDEN_RATIO;
use crate::model::work::count_step;
use crate::wal::OFFSET_BITS;

const SEGMENT_LINKS: usize = 1024;
const GROUP_LINKS: usize = 16;
/// Marks a history that is a link's number rather than an offset.
const LINKED: u32 = 1 << OFFSET_BITS;

/// A subject's records, newest first: the offset of the only one, or the number of a link.
#[derive(Clone, Copy)]
pub(super) struct History(pub(super) u32);

impl History {
    #[inline(always)]
    fn link(self) -> Option<usize> {
        (self.0 & LINKED != 0).then_some((self.0 & !LINKED) as usize)
    }
}

struct Segment {
    /// Each is an offset above the history that came before it, or zero until it is made.
    links: [AtomicU64; SEGMENT_LINKS],
    jumps: [AtomicU32; SEGMENT_LINKS / GROUP_LINKS],
}

impl Segment {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            links: [const { AtomicU64::new(0) }; _],
            jumps: [const { AtomicU32::new(0) }; _],
        })
    }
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

    fn reached_segments(&self) -> usize {
        self.0.partition_point(|segment| segment.get().is_some())
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.0) + self.reached_segments() * size_of::<Segment>()
    }

    #[inline(always)]
    fn segment(&self, number: usize) -> &Segment {
        self.0[number / SEGMENT_LINKS].get().expect("a slot leads to a filled link")
    }

    #[inline(always)]
    fn get(&self, number: usize) -> (u32, History) {
        count_step();
        let (offset, rest) =
            halves(self.segment(number).links[number % SEGMENT_LINKS].load(Relaxed));
        (offset, History(rest))
    }

    fn jump(&self, number: usize) -> &AtomicU32 {
        count_step();
        &self.segment(number).jumps[number % SEGMENT_LINKS / GROUP_LINKS]
    }

    /// Makes link `number`, which must be the next, and returns `rest` with `offset` in front.
    #[inline(always)]
    pub(super) fn push(&self, number: usize, offset: u32, rest: History) -> History {
        let segment = self.0[number / SEGMENT_LINKS].get_or_init(Segment::new);
        segment.links[number % SEGMENT_LINKS].store(word(offset, rest.0), Relaxed);
        if let Some(height) = height(number) {
            self.jump(number).store(self.first_higher(rest, height).0, Relaxed);
        }
        History(LINKED | number as u32)
    }

    /// The history from its first link above `least` on, or else its oldest record.
    #[inline(never)]
    fn first_higher(&self, mut history: History, least: u32) -> History {
        while let Some(number) = history.link() {
            history = match height(number) {
                Some(height) if height > least => break,
                Some(_) => History(self.jump(number).load(Relaxed)),
                None => self.get(number).1,
            };
        }
        history
    }

    #[inline(always)]
    fn newest(&self, history: History) -> u32 {
        history.link().map_or(history.0, |number| self.get(number).0)
    }

    /// The part of `history` that lies before `end`, after its newest offset.
    #[inline(always)]
    pub(super) fn before(&self, history: History, end: u32) -> Option<(u32, History)> {
        match self.newest(history) {
            offset if offset < end => Some((offset, history)),
            _ => self.pass_newer(history, end),
        }
    }

    #[inline(never)]
    fn pass_newer(&self, mut history: History, end: u32) -> Option<(u32, History)> {
        while let Some(number) = history.link() {
            let (offset, rest) = self.get(number);
            if offset < end {
                return Some((offset, history));
            }
            let jump = height(number).map(|_| History(self.jump(number).load(Relaxed)));
            history = jump.filter(|&jump| self.newest(jump) >= end).unwrap_or(rest);
        }
        (history.0 < end).then_some((history.0, history))
    }

    /// The offsets of `history`, newest first.
    pub(super) fn offsets(&self, history: Option<History>) -> impl Iterator<Item = u32> + Clone {
        std::iter::successors(history, |history| Some(self.get(history.link()?).1))
            .map(|history| self.newest(history))
    }

    /// Each link of a record in `offsets`, in the log's order: its offset, and the one behind it.
    pub(super) fn within(&self, offsets: Range<u32>) -> impl Iterator<Item = (u32, u32)> {
        let Range { start, end } = offsets;
        let is_earlier = |link: &AtomicU64| (1..start).contains(&halves(link.load(Relaxed)).0);
        let reached = self.reached_segments();
        let whole = self.0[..reached].partition_point(|segment| {
            segment.get().is_some_and(|segment| is_earlier(&segment.links[SEGMENT_LINKS - 1]))
        });
        let segment = self.0.get(whole).and_then(OnceLock::get);
        let within = segment.map_or(0, |segment| segment.links.partition_point(is_earlier));
        (whole * SEGMENT_LINKS + within..reached * SEGMENT_LINKS)
            .map(|number| self.get(number))
            .take_while(move |(offset, _)| (1..end).contains(offset))
            .map(|(offset, rest)| (offset, self.newest(rest)))
    }
}

/// The height of the link, if it is the one of its group that has a jump.
#[inline(always)]
fn height(number: usize) -> Option<u32> {
    let mixed = ((number / GROUP_LINKS) as u64).wrapping_mul(GOLDEN_RATIO);
    let (chosen, height) = halves((mixed ^ mixed >> 32).wrapping_mul(GOLDEN_RATIO));
    (chosen as usize % GROUP_LINKS == number % GROUP_LINKS).then_some(height)
}

#[inline(always)]
pub(super) fn word(upper: u32, lower: u32) -> u64 {
    u64::from(upper) << 32 | u64::from(lower)
}

#[inline]
pub(super) fn halves(word: u64) -> (u32, u32) {
    ((word >> 32) as u32, word as u32)
}
