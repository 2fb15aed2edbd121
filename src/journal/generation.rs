//! A log with its buffer, and what freezing, merging and new roots do to the two that are live.

use std::sync::Arc;
use std::time::Instant;

use super::state::State;
use super::{Journal, Status, SyncedLog, Turn};
use crate::buffer::{Buffer, Indexer, Load, SpareSlots};
use crate::read::{Base, Version};
use crate::table::ListChange;
use crate::wal::{Log, LogFile, LogMark, Lsn};

/// How full a generation is when the next one's slots are begun.
const NEARLY_FULL: f64 = 0.75;

/// A log with its buffer.
pub(crate) struct Generation {
    pub(super) log: Log,
    pub(super) indexer: Indexer,
    /// The records before this offset were entered by replay.
    pub(super) replayed: u32,
    /// The last position of the host's that replay met.
    pub(super) replayed_position: Option<LoggedPosition>,
    /// The changes to the list of tables that replay met past the root's mark.
    pub(super) replayed_list_changes: Vec<ListChange>,
    /// Whether the log is too large for the budget, so that the buffer lacks its records.
    pub(super) is_unbuffered: bool,
    /// The syncs of the log that no root knows of yet.
    pub(super) unrecorded: Option<SyncedLog>,
    /// The bytes of the commits since replay that do more than remove.
    pub(super) added_bytes: usize,
    /// For the next generation, which will most likely fill as this one does.
    spare_slots: Option<SpareSlots>,
}

#[derive(Clone, Copy)]
pub(super) struct LoggedPosition {
    pub(super) offset: u32,
    pub(super) position: u64,
}

impl Generation {
    pub(crate) fn new(log: Log, limit: Load) -> Self {
        let indexer = Indexer::new(log.generation(), log.view(), limit.entries);
        Self {
            log,
            indexer,
            replayed: 0,
            replayed_position: None,
            replayed_list_changes: Vec::new(),
            is_unbuffered: false,
            unrecorded: None,
            added_bytes: 0,
            spare_slots: None,
        }
    }

    pub(super) fn raise_limit(&mut self, limit: Load) {
        self.indexer.raise_limit(limit.entries);
        self.spare_slots = None;
    }

    /// Gives a generation that has no entries yet its first slots.
    pub(crate) fn start_with(&mut self, slots: SpareSlots) {
        self.indexer.start_with(slots);
    }

    pub(super) fn buffer(&self) -> &Buffer {
        self.indexer.buffer()
    }

    /// Requires that none is frozen, as the slots take that one's share of the budget.
    pub(super) fn prepare_successor(&mut self, limit: Load) {
        let share = self.load().share_of(limit);
        if share >= NEARLY_FULL {
            let keys = (self.indexer.keys() as f64 / share) as usize;
            self.spare_slots
                .get_or_insert_with(|| SpareSlots::for_about(keys, limit.entries))
                .touch_more();
        }
    }

    fn slots_for_successor(&mut self, limit: Load) -> SpareSlots {
        self.spare_slots
            .take()
            .unwrap_or_else(|| SpareSlots::for_about(self.indexer.keys(), limit.entries))
    }

    #[inline(always)]
    pub(super) fn load(&self) -> Load {
        Load { log_bytes: self.log.view().len() as usize, entries: self.indexer.entries() }
    }
}

/// What a new root means for the logs.
pub(crate) enum RootChange {
    None,
    /// It names the log of this generation, which is full at this load.
    Started(Box<Generation>, Load),
    /// Its pages hold this share of the frozen generation.
    Merged(f64),
    /// Its pages hold all of the frozen generation.
    Retired,
    /// It makes this position of the host's the last, and durable.
    HostPosition(u64),
    /// Its pages hold records that no buffer has, and the logs end here.
    MergedUnbuffered(Lsn),
}

/// How much the live logs hold.
#[derive(Clone, Copy)]
pub(crate) struct LogUsage {
    pub(crate) log_bytes: u64,
    /// The bytes of them that may add to the pages.
    pub(crate) added_bytes: u64,
}

impl Journal {
    /// Shows readers `base`, whose root is durable. Every root of a writer comes this way.
    pub(crate) fn install(&self, base: Arc<Base>, change: RootChange) {
        let mut state = self.lock();
        if !matches!(change, RootChange::MergedUnbuffered(_)) {
            // The root that starts a log merges nothing, although its list of tables may be new.
            let merging =
                state.frozen.as_ref().filter(|_| !matches!(change, RootChange::Started(..)));
            base.succeed(&state.base, merging.map(|frozen| frozen.log.end()));
        }
        match change {
            RootChange::None => {}
            RootChange::Started(generation, limit) => {
                debug_assert!(state.active.is_none());
                (state.visible, state.durable) = (generation.log.end(), generation.log.end());
                (state.active, state.limit) = (Some(*generation), limit);
            }
            RootChange::Merged(share) => {
                let now = Instant::now();
                // Where the host runs the checkpoints, the clock plays no part.
                if state.is_checkpointing {
                    state.pace.catch_up(now);
                }
                state.pace.end_slice(share, now);
            }
            RootChange::Retired => {
                state.frozen = None;
                state.pace.end_checkpoint(Instant::now());
                self.counters.checkpoints.add(1);
            }
            RootChange::HostPosition(position) => state.store_host_position(Some(position)),
            RootChange::MergedUnbuffered(end) => {
                (state.visible, state.durable) = (end, end);
                state.store_host_position(base.root.host_position());
            }
        }
        state.list.rebase(&base);
        state.base = base;
        state.publish_version();
        self.checkpoint_advanced.notify_all();
    }

    /// Hands the active generation, if there is one, to the checkpoint.
    /// Requires that its log is synced, and that none is frozen.
    pub(crate) fn freeze(&self, _turn: &Turn<'_>) {
        let mut state = self.lock();
        debug_assert!(state.durable == state.applied());
        state.was_refused_memory = false;
        if let Some(mut active) = state.active.take() {
            active.spare_slots = None;
            active.log.release_tail();
            active.indexer.freeze(active.log.view());
            assert!(state.frozen.replace(active).is_none());
            state.pace.start_checkpoint(Instant::now());
            state.publish_version();
        }
    }

    /// The slots that the generation after the active one is to start with.
    pub(crate) fn take_successor_slots(&self, _turn: &Turn<'_>) -> Option<SpareSlots> {
        let State { active, limit, .. } = &mut *self.lock();
        active.as_mut().map(|active| active.slots_for_successor(*limit))
    }

    /// Gives up the active log, which is empty, to a caller that will write and merge it.
    pub(crate) fn take_empty_log(&self, _turn: &Turn<'_>) -> Log {
        let mut state = self.lock();
        state.credit = Default::default();
        state.active.take().expect("the turn has kept it active").log
    }

    /// The number of the generation that takes commits, if there is one.
    pub(crate) fn active_generation(&self) -> Option<u64> {
        self.lock().active.as_ref().map(|active| active.log.generation())
    }

    pub(crate) fn has_frozen(&self) -> bool {
        self.lock().frozen.is_some()
    }

    /// The frozen generation's buffer, and its log with the mark that it ends at.
    pub(crate) fn frozen(&self) -> Option<(Buffer, LogFile, LogMark)> {
        let state = self.lock();
        let frozen = state.frozen.as_ref()?;
        Some((frozen.buffer().clone(), frozen.log.file().clone(), frozen.log.mark()))
    }

    /// Says whether the caller is to start a thread that merges the frozen generation. Commits then
    /// wait for that thread, until it has called [`Self::end_checkpointing`].
    pub(crate) fn begin_checkpointing(&self) -> bool {
        let mut state = self.lock();
        state.frozen.is_some() && !std::mem::replace(&mut state.is_checkpointing, true)
    }

    /// Says whether the checkpoint's thread is to end: because it `must`, or as nothing is frozen.
    pub(crate) fn end_checkpointing(&self, must: bool) -> bool {
        let mut state = self.lock();
        state.is_checkpointing = !must && state.frozen.is_some();
        self.checkpoint_advanced.notify_all();
        !state.is_checkpointing
    }

    /// How far commits are visible, for the upkeep. With `None` that is to end: writes have, or nothing
    /// has happened since `rested_at`, and the next commit will make it due again.
    pub(crate) fn watch(&self, rested_at: Option<Lsn>) -> Option<Lsn> {
        let mut state = self.lock();
        state.is_watched = rested_at != Some(state.visible);
        let takes_writes = matches!(state.status, Status::Writable) && !state.is_closing;
        (state.is_watched && takes_writes).then_some(state.visible)
    }

    /// The current version, unless a checkpoint or the closing is about to make work on it pointless.
    pub(crate) fn lasting_version(&self) -> Option<Arc<Version>> {
        let state = self.lock();
        (state.frozen.is_none() && !state.is_closing).then(|| state.version.clone())
    }

    pub(crate) fn log_usage(&self) -> LogUsage {
        let state = self.lock();
        let sum = |bytes: fn(&Generation) -> usize| {
            state.generations().map(|known| bytes(known) as u64).sum()
        };
        LogUsage {
            log_bytes: sum(|known| known.load().log_bytes),
            // What replay has read may all add.
            added_bytes: sum(|known| known.replayed as usize + known.added_bytes),
        }
    }

    /// The heap of the next generation's slots, which no version holds.
    pub(crate) fn spare_slot_bytes(&self) -> usize {
        self.lock().spare_slot_bytes()
    }
}

impl State {
    pub(super) fn spare_slot_bytes(&self) -> usize {
        let spares = self.active.iter().flat_map(|g| [g.spare_slots.as_ref(), g.indexer.larger()]);
        spares.flatten().map(SpareSlots::heap_bytes).sum()
    }
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use crate::model::limits::Geometry;
    use crate::storage::sim::SimDisk;
    use crate::{Checkpoints, HashIndex};

    #[test]
    fn the_reported_memory_includes_the_next_generations_slots() {
        let options = HashIndex::options().storage(SimDisk::new(0)).geometry(Geometry::TINY);
        let index = options.checkpoints(Checkpoints::Manual).open_or_create("/index").unwrap();
        let keys = (1..10_000_usize).find(|key| {
            index.insert(key.to_le_bytes(), "").unwrap();
            index.engine().journal().lock().active.as_ref().unwrap().spare_slots.is_some()
        });
        let in_use = index.engine().journal().version().heap_bytes();
        assert!(index.stats().unwrap().memory_bytes >= in_use + keys.unwrap() * size_of::<u64>());
    }
}
