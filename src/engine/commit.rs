//! Commits: append to the log, enter into the buffer, and wait for as much as was asked.
//!
//! A commit is *applied* once it is in the buffer, and the writer's turn ends there. Whoever then
//! finds no sync under way writes and syncs all that is applied, so commits share syncs.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Durability, Engine, Locked, State, Status, Version, Writes};
use crate::buffer::Load;
use crate::error::{Error, Result};
use crate::sync::thread;
use crate::wal::{HEADER_BYTES, Lsn};

/// The share of a generation that writers may fill before the checkpoint has made any progress.
const HEAD_START: f64 = 0.25;

/// The sole right to apply commits. It stays on its thread, which is how it knows a deadlock.
pub(crate) struct Turn<'a> {
    engine: &'a Engine,
    on_one_thread: PhantomData<*const ()>,
}

impl Turn<'_> {
    fn end(self, state: &mut State) {
        self.engine.end_turn(state);
        std::mem::forget(self);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.engine.end_turn(&mut self.engine.lock());
    }
}

impl State {
    /// Whether the active generation takes `load` now. Beside a checkpoint, writers get room as
    /// it advances, so that they are slowed a little rather than stopped for long.
    #[inline(always)]
    fn admits(&self, load: Load) -> bool {
        let Some(used) = self.active.as_ref().map(|active| active.load()) else { return false };
        let share = match self.frozen {
            Some(_) => HEAD_START + (1.0 - HEAD_START) * self.checkpoint_share,
            None => 1.0,
        };
        let fits = |amount: usize, limit: usize| amount as f64 <= limit as f64 * share;
        used.log_bytes == HEADER_BYTES as usize
            || fits(used.log_bytes + load.log_bytes, self.limit.log_bytes)
                && fits(used.entries + load.entries, self.limit.entries)
    }
}

impl Engine {
    /// Waits for the turn, whether or not the engine takes writes.
    pub(super) fn wait_for_turn(&self) -> Result<Turn<'_>> {
        self.check_not_in_callback()?;
        let (mut state, this_thread) = (self.lock(), thread::current().id());
        while let Some(holder) = state.turn_holder {
            if holder == this_thread {
                return Err(Error::TransactionOpen);
            }
            state.wait(&self.turn_ended);
        }
        state.turn_holder = Some(this_thread);
        Ok(Turn { engine: self, on_one_thread: PhantomData })
    }

    pub(crate) fn take_turn(&self) -> Result<Turn<'_>> {
        let turn = self.wait_for_turn()?;
        let writable = self.lock().check_writable();
        writable.map(|()| turn)
    }

    pub(super) fn end_turn(&self, state: &mut State) {
        state.turn_holder = None;
        self.turn_ended.notify_one();
    }

    /// A version that holds all that is applied, for the holder of the turn.
    pub(crate) fn applied_version(&self, _turn: &Turn<'_>) -> Arc<Version> {
        self.lock().version.clone()
    }

    #[inline]
    pub(crate) fn commit(self: &Arc<Self>, writes: &Writes, durability: Durability) -> Result<()> {
        self.check_not_in_callback()?;
        let state = self.lock();
        if state.turn_holder.is_none() && state.admits(writes.load()) {
            return self.apply_and_wait(state, writes, durability);
        }
        drop(state);
        self.commit_in_turn(self.take_turn()?, writes, durability)
    }

    pub(crate) fn commit_in_turn(
        self: &Arc<Self>,
        turn: Turn<'_>,
        writes: &Writes,
        durability: Durability,
    ) -> Result<()> {
        let mut state = self.lock();
        while !writes.records.is_empty() && !state.admits(writes.load()) {
            state.check_writable()?;
            if state.frozen.is_none() || state.active.is_none() {
                state.unlocked(|| self.start_generation(&turn))?;
            } else if state.is_checkpointing {
                state.wait(&self.checkpoint_advanced);
            } else {
                state.unlocked(|| self.checkpoint_step())?;
            }
        }
        turn.end(&mut state);
        self.apply_and_wait(state, writes, durability)
    }

    /// Ends a turn that wrote nothing. What it read must be visible before it acts on that.
    pub(crate) fn abandon_turn(&self, turn: Turn<'_>) -> Result<()> {
        let mut state = self.lock();
        turn.end(&mut state);
        let end = state.applied();
        self.wait_until_visible(&mut state, end)
    }

    #[inline]
    fn apply_and_wait(
        &self,
        mut state: Locked<'_>,
        writes: &Writes,
        durability: Durability,
    ) -> Result<()> {
        state.check_writable()?;
        if writes.tables.iter().any(|&table| state.base.catalogue.get(table).is_none()) {
            return Err(Error::TableGone);
        }
        self.apply(&mut state, writes, durability).map_err(|error| state.fail(error))?;
        let end = state.applied();
        if durability == Durability::Synced {
            state.awaited = end;
            self.sync_to(&mut state, end)?;
        }
        self.wait_until_visible(&mut state, end)
    }

    #[inline]
    fn apply(&self, state: &mut Locked<'_>, writes: &Writes, durability: Durability) -> Result<()> {
        let load = writes.load();
        let Some(active) = &state.active else { return Ok(()) };
        if !active.log.has_room(load.log_bytes) || !active.indexer.has_room(load.entries) {
            self.renew_memory(state, load)?;
        }
        let State { active: Some(active), host_position, .. } = &mut **state else { return Ok(()) };
        let start = active.log.view().len();
        active.log.append(&writes.records);
        active.indexer.enter(start..active.log.view().len(), &self.hasher)?;
        *host_position = writes.host_position.or(*host_position);
        if load.log_bytes > self.config.tail_bytes() {
            // The tail was made for this commit alone, and need not stay in memory.
            self.write_log(state)?;
            self.renew_memory(state, Load::default())?;
        } else if durability == Durability::Flushed {
            self.write_log(state)?;
        }
        Ok(())
    }

    /// Gives the log's tail and the buffer room for `load`, and shows readers where they are now.
    #[inline(never)]
    fn renew_memory(&self, state: &mut Locked<'_>, load: Load) -> Result<()> {
        if state.active.as_ref().is_some_and(|active| !active.log.has_room(load.log_bytes)) {
            self.write_log(state)?;
        }
        if let Some(active) = &mut state.active {
            if !active.log.has_room(load.log_bytes) {
                active.log.make_room(load.log_bytes, self.config.tail_bytes());
            }
            active.indexer.make_room(active.log.view(), load.entries);
        }
        state.publish_version();
        Ok(())
    }

    fn write_log(&self, state: &mut State) -> Result<()> {
        let Some(active) = state.active.as_mut().filter(|active| active.log.unwritten_bytes() > 0)
        else {
            return Ok(());
        };
        if self.config.sync_host_log.is_some() {
            let _calling_back =
                self.calling_back(Some((state.host_position, state.durable_host_position)));
            self.config.sync_host_log(state.host_position)?;
        }
        active.log.write()
    }

    #[inline]
    fn wait_until_visible(&self, state: &mut Locked<'_>, end: Lsn) -> Result<()> {
        while state.visible < end {
            state.check_writable()?;
            if state.awaited > state.durable {
                state.wait(&self.sync_ended);
            } else {
                let applied = state.applied();
                state.show(applied);
            }
        }
        Ok(())
    }

    /// Makes all that is applied durable.
    pub(crate) fn sync(&self) -> Result<()> {
        self.check_not_in_callback()?;
        let mut state = self.lock();
        state.check_writable()?;
        let end = state.applied();
        self.sync_to(&mut state, end)
    }

    fn sync_to(&self, state: &mut Locked<'_>, end: Lsn) -> Result<()> {
        while state.durable < end {
            state.check_writable()?;
            if state.is_syncing {
                state.wait(&self.sync_ended);
            } else {
                self.lead_sync(state).map_err(|error| state.fail(error))?;
            }
        }
        Ok(())
    }

    /// Requires an active generation with something unsynced.
    fn lead_sync(&self, state: &mut Locked<'_>) -> Result<()> {
        self.write_log(state)?;
        let log = &state.active.as_ref().expect("only the active log is unsynced").log;
        let (file, end, host_position) = (log.file().file.clone(), log.end(), state.host_position);
        state.is_syncing = true;
        let synced = state.unlocked(|| file.sync());
        state.is_syncing = false;
        synced.inspect_err(|_| self.stop_trusting_log_cache(state))?;
        if let Some(active) = &mut state.active {
            active.log.synced_to(end);
        }
        (state.durable, state.durable_host_position) = (end, host_position);
        let nobody_awaits_more = state.awaited <= end && matches!(state.status, Status::Writable);
        let visible = if nobody_awaits_more { state.applied() } else { end.max(state.visible) };
        state.show(visible);
        self.sync_ended.notify_all();
        Ok(())
    }
}
