//! A log with its buffer, and the change from one such generation to the next.
//!
//! | After | A crash leaves |
//! |---|---|
//! | the old log is synced | one log, whole |
//! | the new log's header and name are synced | the same, and a file that nothing names |
//! | a root names both | two logs, the first with its end fixed |

use std::sync::Arc;

use super::{Engine, Locked, Turn};
use crate::buffer::{Indexer, Load};
use crate::error::{Error, Result};
use crate::order::Hasher;
use crate::record::Op;
use crate::wal::{Log, LogFile};

pub(super) struct Generation {
    pub(super) log: Log,
    pub(super) indexer: Indexer,
    /// The records before this offset are in the buffer. Kept only for logs that are replayed.
    replayed: u32,
    /// The last position of the host's that replay met, and its offset.
    pub(super) replayed_position: Option<(u32, u64)>,
}

impl Generation {
    pub(super) fn new(log: Log, limit: Load) -> Self {
        let indexer = Indexer::new(log.generation(), log.view(), limit.entries);
        Self { log, indexer, replayed: 0, replayed_position: None }
    }

    #[inline(always)]
    pub(super) fn load(&self) -> Load {
        Load { log_bytes: self.log.view().len() as usize, entries: self.indexer.entries() }
    }

    /// Enters the records that the log has caught up with into the buffer.
    pub(super) fn replay(&mut self, hasher: &Hasher) -> Result<()> {
        let (view, mut entries) = (self.log.view(), 0);
        let offsets = self.replayed..view.len();
        view.for_each(offsets.clone(), |offset, record| {
            if !record.is_loggable() {
                return Err(view.malformed(offset));
            }
            if let (Op::HostPosition, Ok(bytes)) = (record.op, record.pair.value().try_into()) {
                self.replayed_position = Some((offset, u64::from_le_bytes(bytes)));
            }
            entries += Load::entries_of(record.op, record.table);
            Ok(())
        })?;
        self.indexer.make_room(view, entries);
        self.indexer.enter(offsets.clone(), hasher)?;
        self.replayed = offsets.end;
        Ok(())
    }
}

impl Engine {
    /// Syncs the log, and has the next root say that it reaches this far.
    pub(super) fn vouch_for_log(&self, _turn: &Turn<'_>) -> Result<()> {
        self.sync()?;
        self.with_store(|store| {
            let state = self.lock();
            if let Some(Generation { log, .. }) = &state.active {
                store.root.set_log(log.generation(), log.mark());
                store.root.set_host_position(state.host_position);
            }
            Ok(())
        })
    }

    /// A sync of the active log has failed, so the cache may forget what it did not store.
    #[cold]
    pub(super) fn stop_trusting_log_cache(&self, state: &mut Locked<'_>) {
        if let Some(Generation { log, indexer, .. }) = &mut state.active {
            log.detach_unsynced(self.config.memory_bytes / 4);
            indexer.read_only_through(log.view());
            state.publish_version();
        }
    }

    /// Hands the active generation, if there is one, to the checkpoint. Requires none frozen.
    pub(super) fn freeze(&self, turn: &Turn<'_>) -> Result<()> {
        self.vouch_for_log(turn)?;
        let mut state = self.lock();
        if let Some(active) = state.active.take() {
            assert!(state.frozen.replace(active).is_none());
            state.checkpoint_share = 0.0;
            state.publish_version();
        }
        Ok(())
    }

    /// Freezes the active generation, if there is one, and starts the next.
    pub(super) fn start_generation(self: &Arc<Self>, turn: &Turn<'_>) -> Result<()> {
        let last_entries = self.lock().active.as_ref().map_or(0, |active| active.indexer.entries());
        self.freeze(turn)?;
        self.change_store_then(
            |store| {
                let (number, pages) = (store.root.next_generation(), store.pager.pages());
                let (limit, is_mapped) = (self.config.generation_limit(pages), pages.is_mapped());
                let log = match store.spare_logs[number as usize % 2].take() {
                    Some((spare, retired_by))
                        if !store.is_read_below(retired_by)?
                            && spare.file.size()? / 2 <= limit.log_bytes as u64
                            && !spare.file.is_replaced()? =>
                    {
                        Log::start(spare, number, self.home.random_bits()?)?
                    }
                    _ => self.create_log(number, is_mapped)?,
                };
                store.root.set_log(number, log.mark());
                let mut generation = Generation::new(log, limit);
                // It will most likely fill as the last did, and growing would stall a commit.
                generation.indexer.reserve(last_entries);
                Ok((generation, limit))
            },
            |state, (generation, limit)| {
                (state.visible, state.durable) = (generation.log.end(), generation.log.end());
                (state.active, state.limit) = (Some(generation), limit);
            },
        )?;
        self.start_background_checkpoint();
        Ok(())
    }

    fn create_log(&self, generation: u64, map: bool) -> Result<Log> {
        self.check_not_replaced()?;
        let file = LogFile::new(self.home.create_log(generation)?, map)?;
        let log = Log::start(file, generation, self.home.random_bits()?)?;
        self.home.sync_directory()?;
        Ok(log)
    }

    /// Once another file has the index's name, the logs' names are that file's too.
    pub(super) fn check_not_replaced(&self) -> Result<()> {
        if self.is_replaced()? { Err(Error::Replaced { path: self.path().into() }) } else { Ok(()) }
    }
}
