//! A host with an index on a simulated disk, and the moments at which it could crash.

use std::fmt;
use std::ops::Range;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use hashindex::limits::{Geometry, MIN_MEMORY_BYTES};
use hashindex::storage::sim::{Call, CallKind, Fault, Moment, SimDisk};
use hashindex::{Checkpoints, HashIndex, Options, ReadMode};
use parking_lot::Mutex;

use crate::common::OnDisk;
use crate::common::model::State;
use crate::ledger::Ledger;
use crate::operations::Operation;
use crate::verdict::Verdict;

pub const PATH: &str = "/data/index";
/// In a directory of its own, whose syncs do nothing for the index.
pub const COPY_PATH: &str = "/copies/index";
pub const PAGE_BYTES: usize = 4096;
pub const READ_MODES: [ReadMode; 2] = [ReadMode::Mapped, ReadMode::Positioned];

pub fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| suffix == "hashindex-log0" || suffix == "hashindex-log1")
}

/// The witness is the only thing in the index file that is read or written 20 bytes at a time.
pub fn is_witness(call: &Call) -> bool {
    let is_at_page = |at: &Range<u64>| at.start.is_multiple_of(PAGE_BYTES as u64);
    call.path.starts_with(PATH)
        && call.range.as_ref().is_some_and(|at| is_at_page(at) && at.end - at.start == 20)
}

/// Where the root of an index that has a log says that its witness is.
pub fn witness_bytes(index: &[u8]) -> Range<usize> {
    let start = u32::from_le_bytes(*index[160..].first_chunk().unwrap()) as usize * PAGE_BYTES;
    start..start + 20
}

/// Takes the witness, as a power cut may.
pub fn erase_witness(disk: &SimDisk) {
    let mut index = disk.read_file(PATH).unwrap();
    let witness = witness_bytes(&index);
    index.get_mut(witness).unwrap_or_default().fill(0);
    disk.replace_file(PATH, &index);
}

/// A load's spill files have no name. They go by their directory, and no crash leaves them.
pub fn is_spill(call: &Call) -> bool {
    call.kind != CallKind::SyncDirectory && Path::new(PATH).parent() == Some(&call.path)
}

pub fn exists(disk: &SimDisk, path: &str) -> bool {
    disk.files().iter().any(|file| file == path)
}

/// The line of the library that asks for a sync.
pub type SyncSite = &'static Location<'static>;

/// What stays the same through all the crashes of one run.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub read_mode: ReadMode,
    pub geometry: Geometry,
    /// The syncs that do nothing, as if their line were deleted.
    pub dropped_sync: Option<SyncSite>,
}

impl Setup {
    pub fn new(read_mode: ReadMode) -> Self {
        Self { read_mode, geometry: Geometry::TINY, dropped_sync: None }
    }

    /// Even seeds read through a map, and odd ones by position. A few make most hashes collide.
    pub fn of_seed(seed: u64) -> Self {
        let mut setup = Self::new(READ_MODES[seed as usize % 2]);
        // With two pages to a bucket, only empty buckets would ever merge.
        setup.geometry.bucket_pages = 3;
        if seed % 11 == 10 {
            setup.geometry.hash_mask = 3 << 62;
        }
        setup
    }

    pub fn options(self, disk: &SimDisk) -> Options {
        (HashIndex::options().on_disk(disk.clone()).geometry(self.geometry))
            .read_mode(self.read_mode)
            .memory_bytes(MIN_MEMORY_BYTES)
            .checkpoints(Checkpoints::Manual)
    }
}

/// The disk and its cache at one moment, and what had been promised by then.
#[derive(Clone)]
pub struct Scene {
    pub disk: SimDisk,
    pub ledger: Ledger,
    pub setup: Setup,
    pub operation: Operation,
    /// The call that has just ended, or `None` if the operation has.
    pub call: Option<Call>,
    /// Whether both copies of the root must be whole on the disk, so that one can be spared.
    pub has_spare_root: bool,
}

impl Scene {
    pub fn after_power_cut(&self, rng: &mut Rng) -> Self {
        let disk = self.disk.after_power_cut(rng.u64(..));
        Self { disk, ledger: self.ledger.without_cache(), call: self.call.clone(), ..*self }
    }
}

impl fmt::Display for Scene {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.call {
            Some(Call { step, kind, path, range, .. }) => {
                write!(f, "in {:?}, after step {step}: {kind:?} {path:?} {range:?}", self.operation)
            }
            None => write!(f, "after {:?}", self.operation),
        }
    }
}

pub struct Machine {
    pub disk: SimDisk,
    pub setup: Setup,
    pub ledger: Ledger,
    pub rng: Rng,
    pub index: Option<HashIndex>,
    pub keeps_log: bool,
    pub checkpoints: Checkpoints,
    /// One for each call that changed the disk, and for each operation's end, while recording.
    pub scenes: Vec<Scene>,
    is_recording: bool,
    host_synced: Arc<AtomicU64>,
    observed: Arc<Mutex<Vec<(SimDisk, Call, u64)>>>,
}

impl Machine {
    /// With an empty disk.
    pub fn new(setup: Setup, seed: u64) -> Self {
        Self::on(SimDisk::new(seed), Ledger::starting_at(State::default()), setup, seed)
    }

    /// With a disk that another machine left.
    pub fn on(disk: SimDisk, ledger: Ledger, setup: Setup, seed: u64) -> Self {
        Self {
            host_synced: Arc::new(ledger.host_synced.into()),
            disk,
            setup,
            ledger,
            rng: Rng::with_seed(seed),
            index: None,
            keeps_log: false,
            checkpoints: Checkpoints::Manual,
            scenes: Vec::new(),
            is_recording: false,
            observed: Arc::default(),
        }
    }

    /// Takes scenes from now on, and drops the syncs that the setup names.
    pub fn recording(mut self) -> Self {
        let (observed, host_synced) = (self.observed.clone(), self.host_synced.clone());
        let dropped_sync = self.setup.dropped_sync;
        let has_thread = self.checkpoints == Checkpoints::Background;
        self.disk.observe(move |disk, call, moment| match moment {
            Moment::Before if call.caller.is_some() && call.caller == dropped_sync => {
                disk.fail_at(call.step, Fault::DroppedSync);
            }
            Moment::After if !is_spill(call) => {
                observed.lock().push((disk.fork(), call.clone(), host_synced.load(Relaxed)));
                if has_thread {
                    // Lets the calls of a checkpoint fall between those of commits.
                    std::thread::yield_now();
                }
            }
            Moment::Before | Moment::After => {}
        });
        self.is_recording = true;
        self
    }

    pub fn options(&self) -> Options {
        let host_synced = self.host_synced.clone();
        let options = self.setup.options(&self.disk).checkpoints(self.checkpoints);
        options.keep_log(self.keeps_log).sync_host_log(move |position| {
            host_synced.fetch_max(position, Relaxed);
            Ok(())
        })
    }

    /// Makes way for a new copy. The checkpoint's thread may just have caused scenes that will
    /// count as the new copy's, so the old one goes from those too.
    pub fn remove_copy(&self) {
        self.disk.remove_file(COPY_PATH);
        self.observed.lock().iter().for_each(|(disk, ..)| _ = disk.remove_file(COPY_PATH));
    }

    pub fn index(&self) -> HashIndex {
        self.index.clone().expect("scripts open the index before they use it")
    }

    pub fn run(&mut self, script: &[Operation]) -> Verdict {
        script.iter().try_for_each(|&operation| self.perform(operation))
    }

    pub fn perform(&mut self, operation: Operation) -> Verdict {
        let was_open = self.index.is_some();
        let promised = self.start(operation);
        let observed = std::mem::take(&mut *self.observed.lock());
        for (disk, call, host_synced) in observed {
            let writes_root = call.path.starts_with(PATH)
                && call.range.as_ref().is_some_and(|range| range.start < 2 * PAGE_BYTES as u64);
            self.ledger.host_synced = host_synced;
            let scene = self.scene(operation);
            let has_spare_root =
                scene.has_spare_root && was_open && !writes_root && promised.is_ok();
            self.scenes.push(Scene { disk, call: Some(call), has_spare_root, ..scene });
        }
        self.ledger.host_synced = self.host_synced.load(Relaxed);
        let promised = promised?;
        match &self.index {
            Some(index) if operation == Operation::Open => self.ledger.settle_on(index)?,
            _ => self.ledger.acknowledge(promised),
        }
        if let Some(index) = &self.index {
            self.ledger.acknowledge_position(index.durable_host_position())?;
        }
        if self.is_recording {
            self.scenes.push(self.scene(operation));
        }
        Ok(())
    }

    /// The present moment, at the end of `operation`.
    pub fn scene(&self, operation: Operation) -> Scene {
        let (disk, ledger) = (self.disk.fork(), self.ledger.clone());
        // A thread may be writing a root at any time, and salvage mends none.
        let has_spare_root =
            self.checkpoints == Checkpoints::Manual && operation != Operation::Salvage;
        Scene { disk, ledger, setup: self.setup, operation, call: None, has_spare_root }
    }
}

impl Drop for Machine {
    /// Spares the work of closing the index.
    fn drop(&mut self) {
        self.disk.stop_observing();
        self.disk.cut_power_at(0);
    }
}
