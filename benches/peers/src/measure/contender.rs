//! One store with one data set: builds it, keeps it open, and routes each measure.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use tempfile::TempDir;

use super::files;
use super::memory_cap::{self, MemoryCap};
use super::writes::{BATCH_LEN, Writer};
use super::{Cold, Contender, Limits, Measure, Turn, rate, reads};
use crate::data::Dataset;
use crate::stores::{Durability, Setup, Store};

/// A build of a few entries is repeated within a turn until this many have been loaded.
const MIN_BUILT_ENTRIES: usize = 20_000;
/// Cold lookups are slow, and need this many times longer to fill the memory allowed.
const COLD_STRETCH: u32 = 4;
const RECOVERED_ENTRIES: usize = 200_000;

pub struct MapContender<'a, S> {
    data: &'a Dataset,
    scratch: &'a Path,
    /// Declared before `folder`, so that the store closes before its files are removed.
    open: Option<(S, Setup)>,
    folder: Option<TempDir>,
    writer: Writer<'a>,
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
            changed_by: None,
        })
    }

    fn setup(&self) -> Setup {
        Setup::new(self.data.len())
    }

    /// Replaces the build with a new one, left closed, and returns the seconds that it took.
    fn build(&mut self, setup: Setup) -> Result<f64> {
        self.close()?;
        self.folder = None;
        let folder = files::fresh_folder(self.scratch)?;
        files::back_memory(self.data.loaded.all());
        let start = Instant::now();
        let store = S::build(folder.path(), setup, self.data.loaded.all())?;
        let seconds = start.elapsed().as_secs_f64();
        reads::spot_check(&store, self.data.loaded.all(), true)?;
        store.settle()?;
        store.close()?;
        self.folder = Some(folder);
        self.writer = Writer::new(self.data);
        Ok(seconds)
    }

    fn build_rate(&mut self, setup: Setup) -> Result<f64> {
        let builds = MIN_BUILT_ENTRIES.div_ceil(self.data.len());
        let seconds: f64 = (0..builds).map(|_| self.build(setup)).sum::<Result<_>>()?;
        Ok((builds * self.data.len()) as f64 / seconds)
    }

    fn close(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), |(store, _)| store.close())
    }

    /// The folder of a finished build that nothing has open.
    fn closed(&mut self) -> Result<PathBuf> {
        self.close()?;
        if self.folder.is_none() {
            self.build(self.setup())?;
        }
        Ok(self.folder.as_ref().expect("just built").path().to_owned())
    }

    fn opened(&mut self, setup: Setup) -> Result<(&S, &mut Writer<'a>)> {
        if self.open.as_ref().is_none_or(|(_, current)| *current != setup) {
            let store = S::open(&self.closed()?, setup)?;
            if S::HAS_OWN_CACHE {
                store.scan(|_, _| ())?;
            }
            self.open = Some((store, setup));
        }
        files::cache(self.folder.as_ref().expect("an open store has files").path())?;
        Ok((&self.open.as_ref().expect("just opened").0, &mut self.writer))
    }

    /// The seconds from nothing to the first answer.
    fn open_time(&mut self, setup: Setup) -> Result<f64> {
        let folder = self.closed()?;
        let start = Instant::now();
        let store = S::open(&folder, setup)?;
        reads::spot_check(&store, self.data.loaded.all().range(0..1), true)?;
        let seconds = start.elapsed().as_secs_f64();
        store.close()?;
        Ok(seconds)
    }

    fn recovery_rate(&mut self) -> Result<f64> {
        let setup = Setup { keep_log: true, ..self.setup() };
        let (store, writer) = self.opened(setup)?;
        store.drain()?;
        let logged = writer.fresh(RECOVERED_ENTRIES);
        logged.all().chunks(BATCH_LEN).try_for_each(|batch| store.commit(batch))?;
        let folder = self.closed()?;
        let start = Instant::now();
        let store = S::open(&folder, setup)?;
        let figure = rate(RECOVERED_ENTRIES, start);
        reads::spot_check(&store, logged.all(), true)?;
        self.open = Some((store, setup));
        Ok(figure)
    }

    fn size_after_churn(&mut self) -> Result<f64> {
        let (store, writer) =
            self.opened(Setup { durability: Durability::Deferred, ..self.setup() })?;
        let live_bytes = writer.churn(store)?;
        Ok(files::disk_bytes(&self.closed()?)? as f64 / live_bytes as f64)
    }

    fn cold(&mut self, cold: Cold, turn: Turn) -> Result<f64> {
        let folder = self.closed()?;
        let memory_bytes = self.data.loaded.all().payload_bytes() / 4;
        let limits = Limits { read_time: turn.limits.read_time * COLD_STRETCH, ..turn.limits };
        let probes = |round| reads::Probes::new(self.data, Turn { round, limits, ..turn });
        let (warming, timed) = (probes(!turn.round), probes(turn.round));
        files::evict(&folder)?;
        let _cap = MemoryCap::enter(memory_bytes)?;
        let store = S::open(&folder, Setup { memory_bytes: Some(memory_bytes), ..self.setup() })?;
        warming.rate(&store)?;
        let (bytes_before, start) = (memory_cap::bytes_read()?, Instant::now());
        let count = timed.look_up(&store)?;
        let figure = match cold {
            Cold::BytesPerHit => (memory_cap::bytes_read()? - bytes_before) as f64 / count as f64,
            _ => rate(count, start),
        };
        store.close()?;
        Ok(figure)
    }
}

impl<'a, S: Store + 'a> Contender for MapContender<'a, S> {
    fn take(&mut self, turn: Turn) -> Result<f64> {
        let (data, setup) = (self.data, self.setup());
        // No row inherits another's growth, tombstones or free list.
        if turn.measure.changes_entries()
            && self.changed_by.replace(turn.measure).is_some_and(|other| other != turn.measure)
        {
            self.build(setup)?;
        }
        match turn.measure {
            Measure::Build => self.build_rate(setup),
            Measure::BuildIn4MiB => self.build_rate(Setup { memory_bytes: Some(4 << 20), ..setup }),
            Measure::Size => Ok(files::disk_bytes(&self.closed()?)? as f64 / data.len() as f64),
            Measure::Hit | Measure::Miss | Measure::GetMany | Measure::HitOnTwoThreads => {
                let (store, _) = self.opened(setup)?;
                reads::Probes::new(data, turn).rate(store)
            }
            Measure::HitThroughHandle => {
                let (store, writer) = self.opened(setup)?;
                writer.fill_buffers(store)?;
                reads::Probes::new(data, turn).rate(store)
            }
            Measure::Scan => reads::scan_rate(self.opened(setup)?.0, data.loaded.all()),
            Measure::Open => self.open_time(setup),
            Measure::Cold(cold) => self.cold(cold, turn),
            Measure::Commits | Measure::LongCommits | Measure::WorstCommit => {
                let (store, writer) = self.opened(setup)?;
                writer.batches(store, turn)
            }
            Measure::SyncedSingles { threads } => {
                let (store, writer) = self.opened(setup)?;
                writer.synced_singles(store, threads, turn.limits.write_time)
            }
            Measure::Unsynced(durability, change) => {
                let (store, writer) = self.opened(Setup { durability, ..setup })?;
                writer.unsynced_singles(store, change, turn.limits.write_time)
            }
            Measure::Recovery => self.recovery_rate(),
            Measure::SizeAfterChurn => self.size_after_churn(),
        }
    }
}
