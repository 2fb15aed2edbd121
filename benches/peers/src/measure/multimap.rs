//! Builds of a multimap, and lookups that read all of a key's values.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use tempfile::TempDir;

use super::files;
use super::meter::{Meter, PLAIN};
use super::{Contender, Measure, Turn};
use crate::data::{self, Entries, Shape, Slice, Sorted};
use crate::stores::Multimap;

/// Pairs in which those of one key stand together.
#[derive(Default)]
struct Groups {
    pairs: Entries,
    ranges: Vec<Range<usize>>,
}

impl Groups {
    fn push(&mut self, group: impl Iterator<Item = impl AsRef<[u8]>>, key: &[u8]) {
        let start = self.pairs.all().len();
        group.for_each(|value| self.pairs.push((key, value.as_ref())));
        self.ranges.push(start..self.pairs.all().len());
    }

    fn get(&self, position: usize) -> Slice<'_> {
        self.pairs.all().range(self.ranges[position].clone())
    }

    /// Looks up every key, and returns the keys a second.
    fn lookup_rate(&self, store: &impl Multimap, meter: &Meter) -> Result<f64> {
        let mut holds = store.snapshot()?;
        meter.rate(|| {
            for group in (0..self.ranges.len()).map(|position| self.get(position)) {
                ensure!(holds(group)?, "wrong values for {}", group.get(0).0.escape_ascii());
            }
            Ok(self.ranges.len())
        })
    }
}

pub struct Pairs {
    shuffled: Entries,
    by_key: Groups,
}

impl Pairs {
    pub fn new(shape: Shape, line_limit: usize) -> Result<Self> {
        let shuffled = data::pairs(shape, line_limit)?;
        let sorted: Vec<_> = Sorted::new(shuffled.all()).iter().collect();
        let mut by_key = Groups::default();
        for group in sorted.chunk_by(|a, b| a.0 == b.0) {
            by_key.push(group.iter().map(|pair| pair.1), group[0].0);
        }
        Ok(Self { shuffled, by_key })
    }

    pub fn len(&self) -> usize {
        self.shuffled.all().len()
    }

    /// Random keys, each as likely as any other, until their values number the turn's probes.
    fn probes(&self, turn: Turn) -> Groups {
        let (mut rng, mut probes) = (Rng::with_seed(turn.round), Groups::default());
        while probes.pairs.all().len() < turn.schedule.probes {
            let group = self.by_key.get(rng.usize(..self.by_key.ranges.len()));
            probes.push(group.iter().map(|pair| pair.1), group.get(0).0);
        }
        probes
    }
}

pub struct MultimapContender<'a, M> {
    pairs: &'a Pairs,
    scratch: &'a Path,
    built: Option<(M, TempDir)>,
    warmed: bool,
}

impl<'a, M: Multimap + 'a> MultimapContender<'a, M> {
    pub fn boxed(pairs: &'a Pairs, scratch: &'a Path) -> Box<dyn Contender + 'a> {
        Box::new(Self { pairs, scratch, built: None, warmed: false })
    }

    fn build_rate(&mut self, meter: &Meter) -> Result<f64> {
        self.built = None;
        let folder = files::fresh_folder(self.scratch)?;
        meter.rate(|| {
            self.built = Some((M::build(folder.path(), self.pairs.shuffled.all())?, folder));
            Ok(self.pairs.len())
        })
    }
}

impl<'a, M: Multimap + 'a> Contender for MultimapContender<'a, M> {
    fn take(&mut self, turn: Turn) -> Result<f64> {
        if turn.measure == Measure::Build {
            return self.build_rate(turn.meter);
        }
        if self.built.is_none() {
            self.build_rate(&PLAIN)?;
        }
        let (store, folder) = self.built.as_ref().expect("just built");
        files::cache(folder.path())?;
        if !std::mem::replace(&mut self.warmed, true) {
            self.pairs.by_key.lookup_rate(store, &PLAIN)?;
        }
        self.pairs.probes(turn).lookup_rate(store, turn.meter)
    }
}
