//! Seeing a commit through: providing what the journal needs for it, and doing what it makes due.

use std::sync::Arc;

use super::Engine;
use crate::config::Durability;
use crate::journal::{Commit, Due, Generation, Need, Outcome, RootChange, Turn};
use crate::model::error::{Error, Result};

impl Engine {
    /// Commits under `turn`, if the caller holds it. The turn ends before the sync does.
    #[inline]
    pub(crate) fn commit<'a>(
        self: &'a Arc<Self>,
        mut turn: Option<Turn<'a>>,
        commit: &Commit<'_>,
        durability: Durability,
    ) -> Result<()> {
        if self.is_mostly_long_values(commit)
            && self.commit_long_values(&mut turn, commit, durability)?
        {
            return Ok(());
        }
        loop {
            let need = match self.journal.commit(&mut turn, commit, durability)? {
                Outcome::Done(due) if due == Due::default() => return Ok(()),
                Outcome::Done(due) => return self.do_what_is_due(due),
                Outcome::Needs(need) => need,
            };
            let turn = turn.as_ref().expect("a commit with a need has the turn");
            match need {
                Need::Credit if self.commit_without_log(turn, commit)? => return Ok(()),
                Need::Credit => self.journal.set_credit(self.make_space(turn, commit)?),
                Need::Memory(wanted_bytes) => self.grow_lease(turn, wanted_bytes),
                Need::Generation => self.start_generation(turn)?,
                Need::CheckpointStep => _ = self.journal.stalled(|| self.checkpoint_step())?,
                Need::DirectMerge => return self.merge_directly(turn, commit),
            }
        }
    }

    #[cold]
    pub(super) fn do_what_is_due(self: &Arc<Self>, due: Due) -> Result<()> {
        if due.upkeep {
            self.start_upkeep();
        }
        if let Some(interval) = self.config.sync_interval.filter(|_| due.sync) {
            self.sync_later(interval)?;
        }
        // Whoever holds the store is not waited for: its root will do.
        if !due.root || self.store.is_locked() {
            return Ok(());
        }
        match self.change_store(|_| Ok(())) {
            // The caller's commit is stored, whatever has become of the index since.
            Err(Error::Closed { .. } | Error::WritesStopped { .. }) => Ok(()),
            published => published,
        }
    }

    /// Freezes the active generation, if there is one, and starts the next.
    #[cold]
    pub(super) fn start_generation(self: &Arc<Self>, turn: &Turn<'_>) -> Result<()> {
        let slots = self.journal.take_successor_slots(turn);
        self.freeze(turn)?;
        self.change_store_and_logs(|store| {
            let log = store.start_log(&self.files)?;
            let limit = self.config.generation_limit(store.end(), log.is_mapped());
            let mut generation = Generation::new(log, limit);
            if let Some(slots) = slots {
                generation.start_with(slots);
            }
            Ok(((), RootChange::Started(generation.into(), limit)))
        })?;
        self.start_background_checkpoint();
        Ok(())
    }
}
