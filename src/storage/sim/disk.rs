//! The controls of a simulated disk, and the gate that each of its calls passes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::contents::Contents;
use super::names::normalize;
use super::volume::Volume;
use super::weather::Weather;
use super::{Call, CallKind, Fault, Moment};

type Observer = Arc<dyn Fn(&SimDisk, &Call, Moment) + Send + Sync>;

/// A [`Storage`](crate::storage::Storage) in memory that loses power and fails on demand.
///
/// Clones are handles to one disk. Each call of the storage traits is a *step*, counted from
/// zero. The methods below are not steps, and no fault or setting hinders them.
///
/// An *image* is an independent disk that shares unchanged blocks with its source. It inherits
/// what the `set_` methods chose, and starts at step zero with no handles, faults or observer.
#[derive(Clone)]
pub struct SimDisk(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    origin: Origin,
    has_printed_origin: AtomicBool,
}

/// How to make this disk again.
struct Origin {
    seed: u64,
    /// For an image: the method that took it, at which step, and of what.
    source: Option<(&'static str, u64, String)>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Settings {
    pub(super) capacity_bytes: Option<u64>,
    pub(super) short_io: bool,
    pub(super) read_only: bool,
    pub(super) refuses_maps: bool,
    pub(super) refuses_uncached_io: bool,
    tracing: bool,
    /// Goes on in images, so that a recovery never draws a salt that was drawn before the crash.
    pub(super) next_random_seed: u64,
}

pub(super) struct State {
    pub(super) volume: Volume,
    pub(super) settings: Settings,
    pub(super) rng: Rng,
    pub(super) transfer_seed: u64,
    steps: u64,
    faults: BTreeMap<u64, Fault>,
    power_cut_step: Option<u64>,
    observer: Option<Observer>,
    trace: Vec<Call>,
}

impl SimDisk {
    /// An empty disk of unlimited capacity. `seed` decides its short and partial transfers, and
    /// the secrets and salts of the indexes on it.
    pub fn new(seed: u64) -> Self {
        let settings = Settings { next_random_seed: seed, ..Settings::default() };
        Self::assemble(Origin { seed, source: None }, Volume::default(), settings)
    }

    /// An image of what a power cut would leave now. `seed` decides which unsynced changes
    /// survive: some seeds lose all, some none, and most a part.
    pub fn after_power_cut(&self, seed: u64) -> Self {
        self.image("after_power_cut", seed, |volume| volume.after_power_cut(Weather::new(seed)))
    }

    /// An image of what killing the process would leave now: all of the cache, no more synced
    /// than it was, without locks, pins or unnamed files. `seed` is as for [`Self::new`].
    pub fn after_kill(&self, seed: u64) -> Self {
        self.image("after_kill", seed, Volume::after_kill)
    }

    /// An image to damage or to experiment on: [`Self::after_kill`] with this disk's own seed.
    pub fn fork(&self) -> Self {
        self.after_kill(self.0.origin.seed)
    }

    /// Calls `observer` around each call that [changes state](CallKind::changes_state), in place
    /// of any earlier observer. It runs on the caller's thread, with the disk unlocked, unless
    /// that thread is panicking.
    ///
    /// Use the disk that it is given: a captured clone would keep the disk alive for ever.
    pub fn observe(&self, observer: impl Fn(&Self, &Call, Moment) + Send + Sync + 'static) {
        // An observer may own handles, whose drop needs the lock.
        let _earlier = self.state().observer.replace(Arc::new(observer));
    }

    /// Removes the observer.
    pub fn stop_observing(&self) {
        let _earlier = self.state().observer.take();
    }

    /// The number of calls so far, which is the step of the next one.
    pub fn steps(&self) -> u64 {
        self.state().steps
    }

    /// Makes the call at `step` go wrong. An observer may still do so [`Moment::Before`] it.
    pub fn fail_at(&self, step: u64, fault: Fault) {
        self.state().faults.insert(step, fault);
    }

    /// Makes every call from `step` on fail without effect. Go on with [`Self::after_power_cut`].
    pub fn cut_power_at(&self, step: u64) {
        self.state().power_cut_step = Some(step);
    }

    /// Drops clean bytes from the cache. Reads and maps then show what a failed sync left on disk.
    pub fn evict_clean_cache(&self) {
        self.state().volume.evict_clean_cache();
    }

    /// Limits [`Self::used_bytes`]. A write stores what fits, and fails if nothing does.
    pub fn set_capacity(&self, capacity_bytes: Option<u64>) {
        self.state().settings.capacity_bytes = capacity_bytes;
    }

    /// The space that named and open files take, in blocks of 4 KiB. Holes take none.
    pub fn used_bytes(&self) -> u64 {
        self.state().volume.used_bytes()
    }

    /// Whether reads and writes are at times cut short or interrupted. Off at first.
    pub fn set_short_io(&self, enabled: bool) {
        self.state().settings.short_io = enabled;
    }

    /// Whether the disk is mounted read-only. Off at first.
    pub fn set_read_only(&self, enabled: bool) {
        self.state().settings.read_only = enabled;
    }

    /// Whether files can be mapped. On at first; when off, `map` returns `None`.
    pub fn set_mapping(&self, enabled: bool) {
        self.state().settings.refuses_maps = !enabled;
    }

    /// Whether files take uncached reads and writes, which count as plain ones. On at first.
    pub fn set_uncached_io(&self, enabled: bool) {
        self.state().settings.refuses_uncached_io = !enabled;
    }

    /// Whether calls are added to the [trace](Self::trace). Off at first.
    pub fn set_tracing(&self, enabled: bool) {
        self.state().settings.tracing = enabled;
    }

    /// The calls made while [tracing](Self::set_tracing) was on, failed ones too, in step order.
    pub fn trace(&self) -> Vec<Call> {
        self.state().trace.clone()
    }

    /// The paths of all files, sorted.
    pub fn files(&self) -> Vec<PathBuf> {
        self.state().volume.paths().map(Path::to_owned).collect()
    }

    /// A whole file as reads would see it, if it exists.
    pub fn read_file(&self, path: impl AsRef<Path>) -> Option<Vec<u8>> {
        let volume = &mut self.state().volume;
        let id = volume.find(&normalize(path.as_ref())).ok()?;
        let cache = volume.file(id).cache();
        let mut bytes = vec![0; cache.len()];
        cache.read(&mut bytes, 0);
        Some(bytes)
    }

    /// Creates a file or replaces its contents, and syncs it and its directory. Open handles
    /// and maps see the new bytes.
    pub fn replace_file(&self, path: impl AsRef<Path>, bytes: &[u8]) {
        let path = normalize(path.as_ref());
        let mut contents = Contents::default();
        contents.write(bytes, 0);
        let volume = &mut self.state().volume;
        let id = volume.find_or_create(&path);
        volume.file(id).replace_durably(contents);
        volume.sync_directory(path.parent().unwrap_or(&path));
    }

    /// Removes a file and syncs its directory. Returns whether it existed.
    pub fn remove_file(&self, path: impl AsRef<Path>) -> bool {
        let path = normalize(path.as_ref());
        let volume = &mut self.state().volume;
        let existed = volume.remove(&path).is_ok();
        volume.sync_directory(path.parent().unwrap_or(&path));
        existed
    }

    fn assemble(origin: Origin, volume: Volume, settings: Settings) -> Self {
        let state = Mutex::new(State {
            volume,
            settings,
            rng: Rng::with_seed(origin.seed),
            transfer_seed: Rng::with_seed(!origin.seed).u64(..),
            steps: 0,
            faults: BTreeMap::new(),
            power_cut_step: None,
            observer: None,
            trace: Vec::new(),
        });
        Self(Arc::new(Shared { state, origin, has_printed_origin: AtomicBool::new(false) }))
    }

    fn image(&self, method: &'static str, seed: u64, take: impl FnOnce(&Volume) -> Volume) -> Self {
        let state = self.state();
        let source = Some((method, state.steps, format!("{self:?}")));
        Self::assemble(Origin { seed, source }, take(&state.volume), state.settings)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// Counts, traces and shows a call. With the power on, `action` performs it under the lock.
    #[track_caller]
    pub(super) fn step<T>(
        &self,
        kind: CallKind,
        path: Arc<Path>,
        range: Option<Range<u64>>,
        action: impl FnOnce(&mut State, Option<Fault>) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut state = self.state();
        let caller = kind.is_sync().then_some(Location::caller());
        let call = Call { step: state.steps, kind, path, range, caller };
        state.steps += 1;
        if state.settings.tracing {
            state.trace.push(call.clone());
        }
        // An observer that failed again, in a destructor's I/O, would abort the process.
        let is_observed = kind.changes_state() && !std::thread::panicking();
        let observer = is_observed.then(|| state.observer.clone()).flatten();
        if let Some(observer) = &observer {
            MutexGuard::unlocked(&mut state, || observer(self, &call, Moment::Before));
        }
        let fault = state.faults.remove(&call.step);
        let outcome = match state.power_cut_step {
            Some(cut) if call.step >= cut => Err(io::Error::other("simulated power cut")),
            _ => action(&mut state, fault),
        };
        drop(state);
        if let Some(observer) = &observer {
            observer(self, &call, Moment::After);
        }
        outcome
    }
}

/// Shows the seeds and steps that make this disk again.
impl fmt::Debug for SimDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Origin { seed, source } = &self.0.origin;
        match source {
            None => write!(f, "SimDisk::new({seed})"),
            Some((method, steps, source)) => write!(f, "{source}, {steps} steps, {method}({seed})"),
        }
    }
}

impl Drop for SimDisk {
    fn drop(&mut self) {
        // Any handle will do: the last may belong to a thread that is not panicking.
        if std::thread::panicking() && !self.0.has_printed_origin.swap(true, Ordering::Relaxed) {
            eprintln!("to replay the simulated disk: {self:?}");
        }
    }
}
