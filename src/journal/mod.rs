//! Commits: their order, their way to the disk, and the moment that readers see them.
//!
//! The journal keeps up to two generations, each a log with its buffer, and shows them to readers
//! over a [`Base`] that the engine hands it. It neither reads nor writes a page.
//!
//! A commit is first *applied*: it is in the log's tail and in the buffer, and the next writer
//! builds on it. It is *durable* once the log is synced past it, and *visible* once readers see it.
//!
//! ```text
//! durable <= visible <= applied
//! ```
//!
//! `visible` never passes a commit that awaits its sync. One mutex guards all of this. It is not
//! held across a sync or a callback, and across a write only while a large commit is being entered.

mod callback;
mod commit;
mod contention;
mod flush;
mod generation;
mod list;
mod pace;
mod replay;
mod state;
mod submissions;
mod turn;
mod writes;

use std::ops::Deref;
use std::sync::Arc;

pub(crate) use commit::{Credit, Due, Need, Outcome};
use contention::Contention;
pub(crate) use flush::SyncedLog;
pub(crate) use generation::{Generation, LogUsage, RootChange};
pub(crate) use replay::LogToReplay;
pub use replay::Recovery;
use state::{State, Status};
use submissions::Submissions;
pub(crate) use submissions::{Promise, Submission};
pub(crate) use turn::Turn;
pub(crate) use writes::{Commit, OwnWrites, Writes, WritesMark};

use crate::config::Config;
use crate::model::counters::JournalCounters;
use crate::model::error::{Error, Result};
use crate::model::order::Hasher;
use crate::model::table_id::TableId;
use crate::read::{Base, Version};
use crate::storage::File;
use crate::sync::{ArcSwap, Condvar, Mutex};
use crate::table::Catalogue;
use crate::wal::{LogFile, LogMark, Lsn, Witness};

/// The commits of one opening of an index.
pub(crate) struct Journal {
    config: Config,
    /// The index file. The journal asks whether it is still this process's, under its name, and
    /// writes nothing to it but the witness.
    file: Arc<File>,
    witness: Arc<Witness>,
    hasher: Hasher,
    /// What readers load, without a lock. It is replaced only under `state`.
    version: ArcSwap<Version>,
    state: Mutex<State>,
    contention: Contention,
    submissions: Submissions,
    counters: JournalCounters,
    /// Signalled when a write of the log ends.
    write_ended: Condvar,
    /// Signalled when a sync of the log ends.
    sync_ended: Condvar,
    /// Signalled when the checkpoint makes room for more commits.
    checkpoint_advanced: Condvar,
}

/// The host's position as of the last commit, and as of the last durable one.
#[derive(Clone, Copy, Default)]
pub(crate) struct HostPositions {
    pub(crate) applied: Option<u64>,
    pub(crate) durable: Option<u64>,
}

/// The index at one moment, for the tools that read all of it.
pub(crate) struct Capture {
    pub(crate) version: Arc<Version>,
    pub(crate) until: Lsn,
    /// The live logs, each with what has been written of it.
    pub(crate) logs: Vec<(LogFile, LogMark)>,
    /// Whether this handle writes, so that no other can be changing the files.
    pub(crate) is_writable: bool,
}

impl Journal {
    /// A writer's journal with no log yet.
    pub(crate) fn writable(base: Arc<Base>, witness: Arc<Witness>, config: Config) -> Self {
        Self::new(Status::Writable, base, witness, config)
    }

    /// A reader's journal with no log yet.
    pub(crate) fn read_only(base: Arc<Base>, config: Config) -> Self {
        Self::new(Status::ReadOnly, base, Arc::new(Witness::new()), config)
    }

    fn new(status: Status, base: Arc<Base>, witness: Arc<Witness>, config: Config) -> Self {
        let (file, hasher) = (base.pages.file().clone(), base.hasher.clone());
        let counters = JournalCounters::default();
        counters.refuses_writes.set(matches!(status, Status::ReadOnly).into());
        let state = State::new(status, base, &config);
        Self {
            config,
            file,
            witness,
            hasher,
            version: ArcSwap::new(state.version.clone()),
            state: Mutex::new(state),
            contention: Contention::new(),
            submissions: Submissions::new(),
            counters,
            write_ended: Condvar::new(),
            sync_ended: Condvar::new(),
            checkpoint_advanced: Condvar::new(),
        }
    }

    /// The current version, for a read that is over at once.
    #[inline]
    pub(crate) fn version(&self) -> impl Deref<Target = Arc<Version>> {
        self.version.load()
    }

    /// The current version, to keep.
    #[inline]
    pub(crate) fn kept_version(&self) -> Arc<Version> {
        self.version.load_full()
    }

    pub(crate) fn counters(&self) -> &JournalCounters {
        &self.counters
    }

    /// The newest base, which readers may not have been shown yet.
    pub(crate) fn base(&self) -> Arc<Base> {
        self.lock().base.clone()
    }

    /// Fails if the index is closed or out of reach, which would pass for one without tables.
    pub(crate) fn capture(&self) -> Result<Capture> {
        self.check_caller()?;
        let state = self.lock();
        let logs = state.generations().map(|known| (known.log.file().clone(), known.log.mark()));
        let capture = Capture {
            version: state.version.clone(),
            until: state.version.visible(),
            logs: logs.collect(),
            is_writable: matches!(state.status, Status::Writable),
        };
        drop(state);
        capture.version.view(TableId::DEFAULT, capture.until)?;
        Ok(capture)
    }

    pub(crate) fn host_positions(&self) -> HostPositions {
        if self.is_inherited() { HostPositions::default() } else { self.lock().host_positions }
    }

    pub(crate) fn is_read_only(&self) -> bool {
        matches!(self.lock().status, Status::ReadOnly)
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        self.lock().check_writable()
    }

    /// Refuses all later writes, as nobody knows what the files now hold. Returns `cause`.
    pub(crate) fn stop(&self, cause: Error) -> Error {
        self.lock().stop(cause)
    }

    /// Fails if the index file has lost its name, unless it is being closed.
    pub(crate) fn check_name(&self) -> Result<()> {
        let is_closing = self.lock().is_closing;
        if is_closing { Ok(()) } else { self.file.check_name() }
    }

    /// Starts to close, and says whether that has let stopped writes go on.
    ///
    /// An index that has lost its name, or its log's, is still merged. It may only have been moved,
    /// and would otherwise lack the commits in the logs that it left behind.
    pub(crate) fn begin_closing(&self, _turn: &Turn<'_>) -> bool {
        let mut state = self.lock();
        state.is_closing = true;
        let resumes = matches!(&state.status, Status::Stopped(cause) if matches!(**cause, Error::Replaced { .. }))
            && state.base.check_not_overwritten().is_ok();
        if resumes {
            state.set_status(Status::Writable);
        }
        resumes
    }

    /// Lets go of the logs and the tables. Afterwards the journal writes nothing more.
    pub(crate) fn close(&self, _turn: &Turn<'_>) {
        let mut state = self.lock();
        state.set_status(Status::Closed);
        // A write that landed later could harm the log of the next writer.
        while state.is_writing {
            state.wait(&self.write_ended);
        }
        let Base { root, pages, .. } = &*state.base;
        state.base = Arc::new(Base::new(*root, pages.clone(), Catalogue::default()));
        state.list = list::TableList::new(&state.base, Vec::new());
        (state.active, state.frozen) = (None, None);
        state.publish_version();
    }
}
