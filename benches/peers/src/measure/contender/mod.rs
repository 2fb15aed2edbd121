//! One store with one data set: builds it, keeps it open, and routes each measure.

mod openings;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use tempfile::TempDir;

use super::first_build::Rates;
use super::meter::{Meter, PLAIN};
use super::reads::{self, Probes};
use super::writes::{self, Writer};
use super::{Contender, Measure, Turn, files, ycsb};
use crate::data::Dataset;
use crate::stores::{Durability, Setup, Store};

/// A new build is asked for so many keys, or for so many bytes if that is fewer.
const FIRST_LOOKUPS: usize = 300_000;
const FIRST_LOOKUP_BYTES: usize = 1 << 30;

pub struct MapContender<'a, S> {
    data: &'a Dataset,
    scratch: &'a Path,
    /// Declared before `folder`, so that the store closes before its files are removed.
    open: Option<(S, Setup)>,
    folder: Option<TempDir>,
    writer: Writer<'a>,
    client: ycsb::Client,
    /// The measure that has changed this build's entries, if any has.
    changed_by: Option<Measure>,
}

impl<'a, S: Store + 'a> MapContender<'a, S> {
    pub fn boxed(data: &'a Dataset, scratch: &'a Path) -> Box<dyn Contender + 'a> {
        Box::new(Self {
            data,
            scratch,
            open: None,
            folder: None,
            writer: Writer::new(data),
            client: ycsb::Client::default(),
            changed_by: None,
        })
    }

    fn setup(&self) -> Setup {
        Setup::new(self.data.len())
    }

    fn unsynced(&self, durability: Durability) -> Setup {
        Setup { durability, ..self.setup() }
    }

    fn folder(&self) -> &Path {
        self.folder.as_ref().expect("the store has been built").path()
    }

    fn discard(&mut self) -> Result<()> {
        self.close()?;
        self.folder = None;
        (self.writer, self.client) = (Writer::new(self.data), ycsb::Client::default());
        Ok(())
    }

    /// Makes a build, looks up `lookup_count` random keys in it, and leaves it closed.
    fn build(&mut self, setup: Setup, meter: &Meter, lookup_count: usize) -> Result<Rates> {
        let (folder, entries) = (files::fresh_folder(self.scratch)?, self.data.loaded.all());
        let mut built = None;
        let alone = meter.rate(|| {
            built = Some(S::build(folder.path(), setup, entries)?);
            Ok(entries.len())
        })?;
        let (store, start) = (built.expect("just built"), Instant::now());
        reads::look_up_random(&store, entries, lookup_count)?;
        let seconds = entries.len() as f64 / alone + start.elapsed().as_secs_f64();
        reads::spot_check(&store, entries, true)?;
        store.settle()?;
        store.close()?;
        self.folder = Some(folder);
        Ok(Rates { alone, with_lookups: entries.len() as f64 / seconds })
    }

    fn close(&mut self) -> Result<()> {
        self.writer.buffers_filled = false;
        self.open.take().map_or(Ok(()), |(store, _)| store.close())
    }

    /// The folder of a finished build that nothing has open.
    fn closed(&mut self) -> Result<PathBuf> {
        self.close()?;
        if self.folder.is_none() {
            self.build(self.setup(), &PLAIN, 0)?;
        }
        Ok(self.folder().to_owned())
    }

    /// A watching meter has the store opened anew, to see all the memory that it takes.
    fn opened(&mut self, setup: Setup, meter: &Meter) -> Result<(&S, &mut Writer<'a>)> {
        if meter.is_watching() || self.open.as_ref().is_none_or(|(_, current)| *current != setup) {
            let folder = self.closed()?;
            let store = meter.follow_heap(|| {
                let store = S::open(&folder, setup)?;
                if S::HAS_OWN_CACHE {
                    store.scan(|_, _| ())?;
                } else if meter.is_watching() {
                    reads::touch_pages(&store, self.data)?;
                }
                Ok(store)
            })?;
            self.open = Some((store, setup));
        }
        files::cache(self.folder())?;
        Ok((&self.open.as_ref().expect("just opened").0, &mut self.writer))
    }

    fn size_after_churn(&mut self, meter: &Meter) -> Result<f64> {
        let data = self.data;
        let (store, _) = self.opened(self.unsynced(Durability::Deferred), meter)?;
        let live_bytes = writes::churn(store, data)?;
        Ok(files::disk_bytes(&self.closed()?)? as f64 / live_bytes as f64)
    }

    /// Whether `next` would inherit another row's growth, tombstones or free list.
    fn is_spoilt_for(&self, next: Measure) -> bool {
        use Measure::{HitDuringIngest, SizeAfterChurn, Ycsb};
        match (self.changed_by, next) {
            (None, _) | (Some(Ycsb(_)), Ycsb(_)) => false,
            (Some(last), _) if last == next => false,
            (Some(Ycsb(_) | HitDuringIngest), _) | (_, SizeAfterChurn) => true,
            // Slow stores change few entries, and take long to build.
            _ => self.writer.changes > self.data.len() / 20,
        }
    }

    fn measure(&mut self, turn: Turn) -> Result<f64> {
        let (data, setup, meter) = (self.data, self.setup(), turn.meter);
        match turn.measure {
            Measure::Build | Measure::BuildIn4MiB => Ok(self.first_build(turn)?.alone),
            Measure::BuildAndLookups => Ok(self.first_build(turn)?.with_lookups),
            Measure::Size => Ok(files::disk_bytes(&self.closed()?)? as f64 / data.len() as f64),
            Measure::Hit
            | Measure::Miss
            | Measure::HitOrMiss
            | Measure::WaitingHit
            | Measure::GetMany
            | Measure::HitOnTwoThreads => {
                let (store, _) = self.opened(setup, meter)?;
                Probes::new(data, turn).rate(store)
            }
            Measure::HitThroughHandle => {
                let (store, writer) = self.opened(setup, meter)?;
                meter.follow_heap(|| writer.fill_buffers(store))?;
                Probes::new(data, turn).rate(store)
            }
            Measure::Scan => {
                reads::scan_rate(self.opened(setup, meter)?.0, data.loaded.all(), meter)
            }
            Measure::Open => self.open_time(setup),
            Measure::HitAfterReopen => self.reopened_rate(turn),
            Measure::Cold(cold) => self.cold(cold, turn),
            Measure::Ycsb(mix) => {
                self.opened(self.unsynced(Durability::Flushed), meter)?;
                self.client.run(&self.open.as_ref().expect("just opened").0, data, mix, turn)
            }
            Measure::HitDuringIngest => {
                let (store, writer) = self.opened(setup, meter)?;
                writer.reads_beside(store, turn)
            }
            Measure::Cycles => self.cycle_rate(turn),
            Measure::Commits | Measure::Growth | Measure::Ingest | Measure::WorstCommit => {
                let (store, writer) = self.opened(setup, meter)?;
                writer.batches(store, turn)
            }
            Measure::SyncedSingles { threads } => {
                let (store, writer) = self.opened(setup, meter)?;
                writer.synced_singles(store, threads, turn)
            }
            Measure::Unsynced(durability, change) => {
                let (store, writer) = self.opened(self.unsynced(durability), meter)?;
                writer.unsynced_singles(store, change, turn)
            }
            Measure::Steady(..) => unreachable!("only streamed data has steady rows"),
            Measure::Recovery => self.recovery_rate(meter),
            Measure::SizeAfterChurn => self.size_after_churn(meter),
        }
    }
}

impl<'a, S: Store + 'a> Contender for MapContender<'a, S> {
    fn take(&mut self, turn: Turn) -> Result<f64> {
        if turn.measure.changes_entries() {
            if self.is_spoilt_for(turn.measure) {
                self.discard()?;
            }
            self.changed_by = Some(turn.measure);
        }
        let figure = self.measure(turn)?;
        turn.meter.note_files(self.folder())?;
        if turn.measure == Measure::Growth {
            self.discard()?;
        }
        Ok(figure)
    }

    fn first_build(&mut self, turn: Turn) -> Result<Rates> {
        self.discard()?;
        let memory_bytes = (turn.measure == Measure::BuildIn4MiB).then_some(4 << 20);
        let lookup_count = FIRST_LOOKUPS.min(self.data.count_in(FIRST_LOOKUP_BYTES));
        self.build(Setup { memory_bytes, ..self.setup() }, turn.meter, lookup_count)
    }
}
