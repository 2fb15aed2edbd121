//! Commits: find room, append to the log, enter into the buffer, and wait for as much as was asked.

use std::time::{Duration, Instant};

use super::state::{Locked, State};
use super::{Commit, Generation, Journal, Turn};
use crate::buffer::{Load, Probe};
use crate::config::Durability;
use crate::model::error::{Error, Result};
use crate::wal::{HEADER_BYTES, Lsn};

/// A commit that is ahead of the checkpoint asks for room this often.
const PACING_STEP: Duration = Duration::from_millis(1);
/// Entering this many changes takes long enough to have the disk write them meanwhile.
const OVERLAPPED_ENTRIES: usize = 256;
/// How far changes to the list of tables may take a log past its limit.
const LIST_CHANGE_BYTES: usize = 16 << 10;
/// A root records the log's length at least this often, however few syncs that takes.
const SYNCED_BYTES_PER_ROOT: u32 = 16 << 20;
/// With a shorter log and a smaller file, the upkeep would have nothing worth a thread.
const WATCHED_LOG_BYTES: u32 = 32 << 10;
const WATCHED_FILE_BYTES: u64 = 16 << 20;

/// What became of a commit that did not fail.
pub(crate) enum Outcome {
    Done(Due),
    /// Nothing is applied. The caller has the turn now, and is to try again once it has met the need.
    Needs(Need),
}

/// What only the engine can provide for a commit.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    /// A [`Credit`] that covers it.
    Credit,
    /// A lease of so many bytes, if the pool has them.
    Memory(usize),
    /// A new active generation.
    Generation,
    /// Progress of a checkpoint that no thread is running.
    CheckpointStep,
    /// Another way to the pages, as no buffer within the budget can hold it.
    DirectMerge,
}

/// The work that a commit has made due.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Due {
    /// A root should record how far the log is synced.
    pub(crate) root: bool,
    /// The upkeep should start, and [watch](Journal::watch) the commits.
    pub(crate) upkeep: bool,
    /// The timer should be set that [syncs](Journal::sync_as_scheduled) the log.
    pub(crate) sync: bool,
}

/// What may be logged before the volume's free space is looked at again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Credit {
    pub(crate) bytes: usize,
    pub(crate) is_for_removals_only: bool,
}

impl Credit {
    #[inline(always)]
    fn covers(self, commit: &Commit<'_>) -> bool {
        commit.logged_bytes() <= self.bytes && !(commit.adds && self.is_for_removals_only)
    }
}

impl Journal {
    pub(crate) fn set_credit(&self, credit: Credit) {
        self.lock().credit = credit;
    }

    /// Counts a commit that did not come through [`Self::commit`].
    pub(crate) fn count_commit(&self, _turn: &Turn<'_>) {
        self.counters.commits.add(1);
    }

    /// Runs `wait`, and counts its time as lost by a commit to the checkpoint.
    pub(crate) fn stalled<T>(&self, wait: impl FnOnce() -> T) -> T {
        let (start, done) = (Instant::now(), wait());
        self.counters.stalled_nanos.add(start.elapsed().as_nanos() as u64);
        done
    }

    /// Applies `commit`, and waits until it has come as far as `durability` asks.
    ///
    /// The caller may hold the `turn`. A commit that cannot be applied at once waits for it, and
    /// leaves it there if it fails or has a need.
    #[inline]
    pub(crate) fn commit<'a>(
        &'a self,
        turn: &mut Option<Turn<'a>>,
        commit: &Commit<'_>,
        durability: Durability,
    ) -> Result<Outcome> {
        self.check_caller()?;
        if turn.is_none() && !commit.is_submitted {
            self.follow_submissions()?;
        }
        let only_key = commit.only_key(&self.hasher);
        let mut state = self.lock_for_commit(durability, turn.is_some());
        if let Some((active, key)) = state.active.as_ref().zip(only_key.as_ref()) {
            active.indexer.prefetch(key);
        }
        let is_ready = (turn.is_some() || state.turns.is_open())
            && state.credit.covers(commit)
            && state.admits(commit.load)
            && state.tail_takes(commit);
        if !is_ready {
            if turn.is_none() {
                *turn = Some(state.wait_for_turn()?);
            }
            if let Some(need) = state.wait_for_room(commit)? {
                return Ok(Outcome::Needs(need));
            }
            state.was_refused_memory = false;
        }
        state.check_commit(commit)?;
        state.credit.bytes -= commit.logged_bytes().min(state.credit.bytes);
        if is_ready || state.tail_takes(commit) {
            if let Some(turn) = turn.take() {
                turn.end(&mut state);
            }
            state.apply(commit, only_key, durability).map_err(|error| state.stop(error))?;
            let end = state.applied();
            if commit.is_submitted {
                state.submitted = end;
                if durability == Durability::Synced {
                    state.awaited = end;
                }
                return Ok(Outcome::Done(Due::default()));
            }
            state.wait_for_durability(end, durability)?;
        } else {
            // It is read through the map from the start, so not even a transaction may see it
            // before it is synced.
            state.apply_unkept(commit).map_err(|error| state.stop(error))?;
            let end = state.applied();
            state.wait_for_durability(end, Durability::Synced)?;
        }
        Ok(Outcome::Done(state.take_due()))
    }

    /// Waits until the submitted commits that are applied have come as far as `durability` asks.
    pub(crate) fn store_submissions(&self, durability: Durability) -> Result<Due> {
        let mut state = self.lock();
        let end = state.submitted;
        state.wait_for_durability(end, durability).map(|()| state.take_due())
    }

    /// Lets the active generation use a lease that has grown.
    pub(crate) fn follow_budget(&self, _turn: &Turn<'_>) {
        let State { active, base, limit, was_refused_memory, .. } = &mut *self.lock();
        *was_refused_memory = false;
        if let Some(active) = active {
            *limit = self.config.generation_limit(base.pages.end(), active.log.is_mapped());
            active.raise_limit(*limit);
        }
    }
}

impl State {
    /// Whether the active generation takes `load` now. Beside a checkpoint, the pace decides.
    #[inline(always)]
    fn admits(&self, load: Load) -> bool {
        let share = if self.frozen.is_some() { self.pace.granted() } else { 1.0 };
        let Some(used) = self.active.as_ref().map(|active| active.load()) else { return false };
        let fits = |amount: usize, limit: usize| amount as f64 <= limit as f64 * share;
        fits(used.log_bytes + load.log_bytes, self.limit.log_bytes)
            && fits(used.entries + load.at_worst().entries, self.limit.entries)
    }

    /// Clearing and dropping tables must work where the volume has no room for a checkpoint.
    fn lets_past_limit(&self, commit: &Commit<'_>) -> bool {
        let used = self.active.as_ref().map(|active| active.load().log_bytes);
        let room = self.limit.log_bytes + LIST_CHANGE_BYTES;
        commit.adds_nothing_to_merge()
            && used.is_some_and(|used| used + commit.load.log_bytes <= room)
    }

    /// An empty generation takes whatever the budget has room for.
    fn has_empty_log(&self) -> bool {
        self.active.as_ref().is_some_and(|active| active.log.view().len() == HEADER_BYTES)
    }
}

impl Locked<'_> {
    #[inline(always)]
    fn check_commit(&self, commit: &Commit<'_>) -> Result<()> {
        self.check_writable()?;
        match commit.tables.iter().all(|&table| self.list.has(table)) {
            true => Ok(()),
            false => Err(Error::TableGone),
        }
    }

    /// Whether memory can hold `commit` along with all else that is unsynced.
    #[inline(always)]
    fn tail_takes(&self, commit: &Commit<'_>) -> bool {
        let (len, size) = (commit.load.log_bytes, self.journal.config.tail_size(true));
        len == 0 || self.active.as_ref().is_none_or(|active| active.log.can_keep(len, size))
    }

    /// The lease that would let the active generation take `commit`, if the present one does not.
    fn lease_for(&self, commit: &Commit<'_>) -> Option<usize> {
        let (used, fresh) = (self.active.as_ref().map(Generation::load), commit.load.at_worst());
        let Load { log_bytes, entries } = used.unwrap_or_default();
        let load =
            Load { log_bytes: log_bytes + fresh.log_bytes, entries: entries + fresh.entries };
        let unsynced_bytes =
            self.applied().0.saturating_sub(self.durable.0) as usize + fresh.log_bytes;
        let is_mapped = self.base.pages.is_mapped();
        self.journal
            .config
            .lease_for(load, unsynced_bytes, is_mapped)
            .filter(|_| !commit.is_empty())
    }

    /// Waits until the active generation takes `commit`, or says what that needs. Requires the turn.
    #[inline(never)]
    fn wait_for_room(&mut self, commit: &Commit<'_>) -> Result<Option<Need>> {
        self.check_commit(commit)?;
        let capacity = self.journal.config.buffer_capacity(self.base.pages.is_mapped());
        if !self.credit.covers(commit) {
            return Ok(Some(Need::Credit));
        } else if let Some(bytes) = self.lease_for(commit).filter(|_| !self.was_refused_memory) {
            self.was_refused_memory = true;
            return Ok(Some(Need::Memory(bytes)));
        } else if !commit.load.at_worst().fits_in(capacity) {
            return Ok(Some(Need::DirectMerge));
        }
        let goes_past_limit = self.lets_past_limit(commit);
        while !(commit.is_empty()
            || goes_past_limit
            || self.has_empty_log()
            || self.admits(commit.load))
        {
            self.check_writable()?;
            if self.frozen.is_none() || self.active.is_none() {
                return Ok(Some(Need::Generation));
            } else if !self.is_checkpointing {
                return Ok(Some(Need::CheckpointStep));
            }
            let (now, used) = (Instant::now(), self.active.as_ref().map(Generation::load));
            let used = used.unwrap_or_default().share_of(self.limit);
            self.pace.allow_for(used, now);
            self.pace.catch_up(now);
            if !self.admits(commit.load) {
                let journal = self.journal;
                journal.stalled(|| self.wait_for(&journal.checkpoint_advanced, PACING_STEP));
            }
        }
        if !self.tail_takes(commit) {
            let end = self.applied();
            self.sync_to(end)?;
            // If the map cannot reach past the commit, the tail has to take it after all.
            self.active_log().map_ahead(commit.load.log_bytes);
        }
        Ok(None)
    }

    /// Appends `commit` to the log's tail, and enters it into the buffer.
    #[inline(always)]
    fn apply(
        &mut self,
        commit: &Commit<'_>,
        only_key: Option<Probe<'_>>,
        durability: Durability,
    ) -> Result<()> {
        let Some(active) = self.active.as_mut().filter(|_| !commit.is_empty()) else {
            return Ok(());
        };
        let (start, Load { log_bytes, entries }) = (active.log.view().len(), commit.load);
        if !(active.log.has_room(log_bytes) && active.indexer.has_room(entries)) {
            self.make_room(commit.load);
        }
        self.active_log().append(commit.records);
        self.host_positions.applied = commit.host_position.or(self.host_positions.applied);
        if entries >= OVERLAPPED_ENTRIES && durability == Durability::Synced {
            self.write_early()?;
        }
        self.enter(commit, only_key, start)
    }

    /// Writes `commit` to the log's file alone, and enters it into the buffer. Requires the turn,
    /// and that all before it is synced.
    #[cold]
    fn apply_unkept(&mut self, commit: &Commit<'_>) -> Result<()> {
        let host_position = commit.host_position.or(self.host_positions.applied);
        let (start, write) =
            (self.active_log().view().len(), self.active_log().write_unkept(commit.records));
        let mark = self.lead_write(host_position, write)?;
        self.active_log().finish_unkept(mark);
        self.host_positions.applied = host_position;
        self.renew_buffer(commit.load.entries);
        self.enter(commit, None, start)
    }

    #[inline(always)]
    fn enter(
        &mut self,
        commit: &Commit<'_>,
        only_key: Option<Probe<'_>>,
        start: u32,
    ) -> Result<()> {
        let (Journal { hasher, counters, .. }, len) = (self.journal, commit.load.log_bytes);
        counters.commits.set(counters.commits.get() + 1);
        let active = self.active.as_mut().expect("the commit is in the active log");
        active.added_bytes += if commit.adds { len } else { 0 };
        match only_key {
            Some(key) => active.indexer.enter_one(&key, start)?,
            None => active.indexer.enter(start..start + len as u32, hasher)?,
        }
        if commit.changes_list {
            let start = active.indexer.buffer().lsn(start);
            self.list.apply(commit, start);
        }
        Ok(())
    }

    /// Has the disk start on a large commit before it is entered into the buffer. Nobody may see the
    /// log meanwhile, so this keeps the lock, and is skipped if it would wait for a leader or the host.
    fn write_early(&mut self) -> Result<()> {
        if self.is_writing || self.is_syncing || self.journal.config.sync_host_log.is_some() {
            return Ok(());
        }
        let write = self.active_log().seal(0);
        write.run()?;
        self.active_log().finish(write);
        self.written_host_position = self.host_positions.applied;
        Ok(())
    }

    /// Moves the log's tail, or the buffer, to memory that has room for `load`.
    #[inline(never)]
    fn make_room(&mut self, load: Load) {
        let (config, log) = (&self.journal.config, self.active_log());
        if !log.has_room(load.log_bytes) {
            log.map_ahead(load.log_bytes);
            log.make_room(load.log_bytes, config.tail_size(log.is_mapped()));
        }
        self.renew_buffer(load.entries);
    }

    /// Has the buffer follow the log, gives it room for `entries`, and shows readers where both are.
    fn renew_buffer(&mut self, entries: usize) {
        let config = &self.journal.config;
        if let State { active: Some(active), frozen, limit, .. } = &mut **self {
            // A log whose map could not grow is in memory, and must end sooner.
            let capacity = config.buffer_capacity(active.log.is_mapped());
            limit.log_bytes = limit.log_bytes.min(capacity.log_bytes);
            active.indexer.make_room(active.log.view(), entries);
            active.indexer.prepare_growth();
            if frozen.is_none() {
                active.prepare_successor(*limit);
            }
        }
        self.publish_version();
    }

    /// Takes the log up to `end` as far as `durability` asks, and has readers see it.
    #[inline(always)]
    fn wait_for_durability(&mut self, end: Lsn, durability: Durability) -> Result<()> {
        let tail_bytes = self.journal.config.tail_bytes();
        let unsealed_bytes = self.active.as_ref().map_or(0, |active| active.log.unsealed_bytes());
        match durability {
            Durability::Synced => {
                self.awaited = self.awaited.max(end);
                self.sync_to(end)?;
            }
            Durability::Deferred if unsealed_bytes < tail_bytes => {}
            Durability::Deferred => self.write_deferred(end, tail_bytes)?,
            Durability::Flushed => self.write_to(end, tail_bytes)?,
        }
        self.wait_until_visible(end)
    }

    /// All writers wait for the sync that a full tail needs. So where another could commit
    /// meanwhile, the one that writes also syncs, before the tail is full.
    #[cold]
    fn write_deferred(&mut self, end: Lsn, tail_bytes: usize) -> Result<()> {
        self.write_to(end, tail_bytes)?;
        let unsynced_bytes = end.0.saturating_sub(self.durable.0) as usize;
        if unsynced_bytes >= self.journal.config.tail_size(true).most_bytes / 2
            && !self.is_syncing
            && self.journal.contention.take_waiting_writer()
        {
            self.sync_to(end)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn take_due(&mut self) -> Due {
        let Some(active) = &self.active else { return Due::default() };
        let most_syncs = self.journal.config.geometry.syncs_per_root;
        let root = active.unrecorded.is_some_and(|log| {
            log.sync_count >= most_syncs || log.synced_bytes >= SYNCED_BYTES_PER_ROOT
        });
        let upkeep = !self.is_watched
            && (active.log.view().len() >= WATCHED_LOG_BYTES
                || self.base.root.end().offset() >= WATCHED_FILE_BYTES);
        self.is_watched |= upkeep;
        let sync = self.journal.config.sync_interval.is_some()
            && !self.is_sync_scheduled
            && self.durable < self.applied();
        self.is_sync_scheduled |= sync;
        Due { root, upkeep, sync }
    }
}
