//! Decides which unsynced changes reach the disk.
//!
//! Fair coins alone would almost never lose just one write of many, or keep just one. So the
//! odds themselves are drawn, apart for names and for each file's bytes and lengths.

use std::ops::Range;

use fastrand::Rng;

use super::contents::pieces;

pub(super) const SECTOR_BYTES: usize = 512;

/// Which changes of a series land.
#[derive(Clone, Copy)]
pub(super) enum Odds {
    All,
    Nothing,
    AllBut(usize),
    Only(usize),
    Before(usize),
    From(usize),
    InEight(u8),
}

impl Odds {
    pub(super) fn land(self, index: usize, rng: &mut Rng) -> bool {
        match self {
            Self::All => true,
            Self::Nothing => false,
            Self::AllBut(lost) => index != lost,
            Self::Only(kept) => index == kept,
            Self::Before(end) => index < end,
            Self::From(start) => index >= start,
            Self::InEight(chances) => rng.u8(..8) < chances,
        }
    }
}

pub(super) struct Weather {
    pub(super) rng: Rng,
    /// Odds that hold for everything, if any do.
    uniform: Option<Odds>,
    tears_in_eight: u8,
}

impl Weather {
    /// Everything lands, as in a sync.
    pub(super) fn calm() -> Self {
        Self { rng: Rng::with_seed(0), uniform: Some(Odds::All), tears_in_eight: 0 }
    }

    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (uniform, tears_in_eight) = match rng.u8(..12) {
            0 => (Some(Odds::Nothing), 0),
            1 => (Some(Odds::All), 0),
            2..5 => (None, 0),
            5..8 => (None, 1),
            8..10 => (None, 4),
            _ => (None, 8),
        };
        Self { rng, uniform, tears_in_eight }
    }

    /// Draws the odds for a series of `count` changes.
    pub(super) fn odds(&mut self, count: usize) -> Odds {
        let place = self.rng.usize(..count.max(1));
        self.uniform.unwrap_or(match self.rng.u8(..12) {
            0..3 => Odds::All,
            3 => Odds::Nothing,
            4 | 5 => Odds::AllBut(place),
            6 => Odds::Only(place),
            7 => Odds::Before(place),
            8 => Odds::From(place),
            9 => Odds::InEight(1),
            10 => Odds::InEight(4),
            _ => Odds::InEight(7),
        })
    }

    /// The parts of a write that reach the disk: all of it, unless it tears.
    /// A tear matters only within the range that `changed` gives, and so falls there.
    pub(super) fn tear(
        &mut self,
        write: Range<usize>,
        changed: impl FnOnce() -> Option<Range<usize>>,
    ) -> Vec<Range<usize>> {
        let tears = self.rng.u8(..8) < self.tears_in_eight;
        let Some(write) = tears.then(changed).flatten() else { return vec![write] };
        let mut landed = Vec::new();
        let count = pieces(write.clone(), SECTOR_BYTES).count();
        let odds = self.odds(count);
        let split_sector = self.rng.bool().then(|| self.rng.usize(..count));
        for (index, sector) in pieces(write, SECTOR_BYTES).enumerate() {
            if split_sector == Some(index) {
                let cut = self.rng.usize(sector.clone());
                landed.push(match self.rng.u8(..3) {
                    0 => sector.start..cut,
                    1 => cut..sector.end,
                    _ => cut..self.rng.usize(cut..=sector.end),
                });
            } else if odds.land(index, &mut self.rng) {
                landed.push(sector);
            }
        }
        landed
    }
}
