//! Opening an index for writing, and recovering it.
//!
//! Recovery replays the logs into buffers and merges nothing, so it takes time by the logs' size
//! alone. A writer then makes what it accepted durable, and publishes a root that vouches for it.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::generation::Generation;
use super::root::Root;
use super::version::Base;
use super::{Config, Engine, NewFile, State, Status, Store};
use crate::damage::Place;
use crate::error::{Error, Result};
use crate::limits::check_memory;
use crate::pager::{PageNo, Pages};
use crate::storage::{File, Home, IfExists};
use crate::sync::{ArcSwap, Condvar, Mutex};
use crate::wal::{Log, LogFile, LogMark, Lsn, Search};

/// What opening found in the log of an index that was not closed, or was closed with its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// The bytes of log that were replayed.
    pub log_bytes: u64,
    /// Whether the log ended in writes that were not whole. They were never known to be
    /// durable, and are dropped. Damage to the last commits before a crash looks the same.
    pub dropped_torn_tail: bool,
}

impl Config {
    pub(crate) fn home(&self, path: &Path) -> Result<Home> {
        check_memory(self.memory_bytes)?;
        Home::new(self.storage.clone(), path)
    }
}

impl Engine {
    pub(crate) fn open_or_create(path: &Path, config: Config) -> Result<Arc<Self>> {
        match Self::open(path, config.clone()) {
            Err(Error::Io { operation: "open", cause, .. })
                if cause.kind() == ErrorKind::NotFound => {}
            opened => return opened,
        }
        match NewFile::begin(path, config.clone(), IfExists::Fail).and_then(NewFile::finish) {
            Err(Error::AlreadyExists { .. }) => Self::open(path, config),
            created => created,
        }
    }

    pub(crate) fn open(path: &Path, config: Config) -> Result<Arc<Self>> {
        let home = config.home(path)?;
        let lock = home.lock()?;
        let (root, first_copy) = Root::read(lock.file())?;
        check_length(lock.file(), &root)?;
        let base = Arc::new(Base::load(root, config.open_pages(lock.file().clone(), root.end())?)?);
        let mut store = Store::new(base.clone(), first_copy, &config)?;
        store.lock = Some(lock);
        let mut state =
            State::new(Status::Writable, base.clone(), config.generation_limit(&base.pages));
        let recovery = state.adopt(&home, base, Search::Whole)?;

        // After a kill or a failed sync, the root that was read may be in the cache alone. The
        // other copy is then the only one on the disk, and must stay until this one is there too.
        let file = store.base().pages.file().clone();
        root.rewrite(&file, PageNo(1 - first_copy.0))?;
        if recovery.is_some() {
            for Generation { log, .. } in
                [&mut state.frozen, &mut state.active].into_iter().flatten()
            {
                log.settle(home.random_bits()? as u64)?;
                store.root.set_log(log.generation(), log.mark());
            }
            store.root.set_host_position(state.host_position);
            store.change(|_| Ok(()))?;
            (state.base, state.durable_host_position) = (store.base().clone(), state.host_position);
        } else {
            root.rewrite(&file, first_copy)?;
        }
        // The file's name may not be on the disk either.
        home.sync_directory()?;

        let engine = Self::assemble(config, home, state, Some(store), recovery);
        engine.start_background_checkpoint();
        Ok(engine)
    }

    pub(super) fn assemble(
        config: Config,
        home: Home,
        mut state: State,
        store: Option<Store>,
        recovery: Option<Recovery>,
    ) -> Arc<Self> {
        if recovery.is_some_and(|recovery| recovery.dropped_torn_tail) {
            log::warn!("dropped a torn write at the end of the log of {}", home.path().display());
        }
        state.renew_version();
        Arc::new(Self {
            config,
            home,
            hasher: state.base.hasher.clone(),
            recovery,
            version: ArcSwap::new(state.version.clone()),
            file: state.base.pages.file().clone(),
            checkpoint: Mutex::new(None),
            store: Mutex::new(store),
            state: Mutex::new(state),
            turn_ended: Condvar::new(),
            sync_ended: Condvar::new(),
            checkpoint_advanced: Condvar::new(),
        })
    }
}

impl State {
    /// Moves to `base` and replays what is new in its logs. A failure leaves what is visible.
    pub(super) fn adopt(
        &mut self,
        home: &Home,
        base: Arc<Base>,
        search: Search,
    ) -> Result<Option<Recovery>> {
        let mut recovery = Recovery::default();
        let mut opened = Vec::new();
        for (number, mark) in base.root.logs() {
            let limit = self.limit;
            let generation = match self.generation_slot(number) {
                Some(Some(known)) => known,
                _ => opened
                    .push_mut(Generation::new(open_log(home, &base.pages, number, mark)?, limit)),
            };
            let is_last = number + 1 == base.root.next_generation();
            let replay =
                generation.log.catch_up(mark, if is_last { search } else { Search::ToMark })?;
            generation.replay(&base.hasher)?;
            recovery.log_bytes += generation.load().log_bytes as u64;
            recovery.dropped_torn_tail |= replay.has_torn_tail;
        }

        opened.extend([self.frozen.take(), self.active.take()].into_iter().flatten());
        let mut live = base
            .root
            .logs()
            .filter_map(|(number, mark)| {
                let index =
                    opened.iter().position(|generation| generation.log.generation() == number)?;
                Some((opened.swap_remove(index), mark))
            })
            .collect::<Vec<_>>();
        self.host_position = base.root.host_position();
        self.visible = Lsn::new(base.root.next_generation(), 0);
        if let Some((active, mark)) = live.pop() {
            let later = active.replayed_position.filter(|(offset, _)| *offset >= mark.len.get());
            self.host_position = later.map(|(_, position)| position).or(self.host_position);
            self.visible = active.log.end();
            self.active = Some(active);
        }
        self.frozen = live.pop().map(|(frozen, _)| frozen);
        self.durable = self.visible;
        self.base = base;
        Ok(self.active.as_ref().map(|_| recovery))
    }

    fn generation_slot(&mut self, number: u64) -> Option<&mut Option<Generation>> {
        [&mut self.frozen, &mut self.active].into_iter().find(|slot| {
            slot.as_ref().is_some_and(|generation| generation.log.generation() == number)
        })
    }
}

fn open_log(home: &Home, pages: &Pages, generation: u64, mark: LogMark) -> Result<Log> {
    let path = home.log_path(generation);
    let file = home.open(&path, pages.file().mode()).map_err(|error| match error.io_kind() {
        Some(ErrorKind::NotFound) => Error::damaged(
            &path,
            Place::Log { offset: 0 },
            "the index was not closed, and this log of it is missing",
        ),
        _ => error,
    })?;
    Log::open(LogFile::new(file, pages.is_mapped())?, generation, mark)
}

pub(super) fn check_length(file: &File, root: &Root) -> Result<()> {
    match (root.end().offset(), file.size()?) {
        (expected, found) if found < expected => Err(file.truncated(expected, found)),
        _ => Ok(()),
    }
}
