//! One store at a size too large to lay out: built, read or changed, and removed.

use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;

use super::memory_cap::MemoryCap;
use super::meter::{Meter, PLAIN};
use super::reads::{Probes, touch_pages};
use super::steady::{Memory, Series, Work};
use super::writes::Writer;
use super::{Contender, Measure, Turn, files};
use crate::data::Dataset;
use crate::stores::{Setup, Streamed};

pub struct StreamedContender<'a, S> {
    data: &'a Dataset,
    scratch: &'a Path,
    built: Option<(S, TempDir)>,
    warmed: bool,
}

impl<'a, S: Streamed + 'a> StreamedContender<'a, S> {
    pub fn boxed(data: &'a Dataset, scratch: &'a Path) -> Box<dyn Contender + 'a> {
        Box::new(Self { data, scratch, built: None, warmed: false })
    }

    fn build_rate(&mut self, meter: &Meter) -> Result<f64> {
        let (folder, len) = (files::fresh_folder(self.scratch)?, self.data.len());
        meter.rate(|| {
            let store = S::build_streamed(folder.path(), Setup::new(len), self.data)?;
            meter.note_files(folder.path())?;
            self.built = Some((store, folder));
            Ok(len)
        })
    }

    /// Uses the build up.
    fn steady_rate(&mut self, work: Work, memory: Memory, turn: Turn) -> Result<f64> {
        let (store, folder) = self.built.take().expect("there is a build");
        store.settle()?;
        store.close()?;
        let (mut setup, mut _cap) = (Setup::new(self.data.len()), None);
        match memory {
            Memory::Ample => files::cache(folder.path())?,
            Memory::SmallBudget => {
                files::cache(folder.path())?;
                setup.budget_bytes = Some(32 << 20);
            }
            Memory::Beyond => {
                let memory_bytes = self.data.payload_bytes() / 4;
                files::evict(folder.path())?;
                (setup.memory_bytes, _cap) =
                    (Some(memory_bytes), Some(MemoryCap::enter(memory_bytes)?));
            }
        }
        // Closing need not merge what is about to be removed.
        let store = S::open(folder.path(), Setup { keep_log: true, ..setup })?;
        let figure = Series::new(self.data, work).rate(&store, turn)?;
        turn.meter.note_files(folder.path())?;
        Ok(figure)
    }
}

impl<'a, S: Streamed + 'a> Contender for StreamedContender<'a, S> {
    fn take(&mut self, turn: Turn) -> Result<f64> {
        if turn.measure == Measure::Build {
            return self.build_rate(turn.meter);
        }
        if self.built.is_none() {
            self.build_rate(&PLAIN)?;
        }
        if let Measure::Steady(work, memory) = turn.measure {
            return self.steady_rate(work, memory, turn);
        }
        let (store, folder) = self.built.as_ref().expect("just built");
        let figure = if turn.measure == Measure::Ingest {
            store.settle()?;
            Writer::new(self.data).batches(store, turn)?
        } else {
            if !std::mem::replace(&mut self.warmed, true) {
                files::cache(folder.path())?;
                touch_pages(store, self.data)?;
            }
            Probes::new(self.data, turn).rate(store)?
        };
        turn.meter.note_files(folder.path())?;
        if turn.measure == Measure::Ingest {
            // The next store needs the page cache.
            self.built = None;
        }
        Ok(figure)
    }
}
