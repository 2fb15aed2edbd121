//! Work that commits leave to a thread of its own, which lives for as long as they keep coming.
//!
//! A commit does not read what it replaces. So it leaves two things unknown, which this thread
//! finds out by looking its keys up: the tables' lengths, and the space that a checkpoint would free.
//! It works in short steps under the store's lock, so it never holds pages that a new root has freed.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use crate::config::Checkpoints;
use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;
use crate::read::Version;
use crate::store::external_pages;
use crate::sync::Mutex;
use crate::wal::Lsn;

/// The thread waits this long before each round, and ends after a round without commits.
const PAUSE: Duration = Duration::from_millis(100);
/// Counting waits for a pause in which less than this was logged, so that it slows no busy writer.
const QUIET_BYTES: u64 = 64 << 10;
/// A checkpoint is due once it would free this much, and an eighth of the file.
const LEAST_FREED_BYTES: u64 = 16 << 20;

/// What the rounds have found.
pub(super) struct Upkeep {
    freed: Mutex<Freed>,
}

/// What a checkpoint would free, going by the records before `until`.
#[derive(Default)]
struct Freed {
    /// The oldest live generation at the time. The count is void once that has been merged.
    first_generation: u64,
    until: Lsn,
    bytes: u64,
}

impl Upkeep {
    pub(super) fn new() -> Self {
        Self { freed: Mutex::new(Freed::default()) }
    }

    /// Whether the log has left so much of the file unused that a checkpoint is due. Its size cannot
    /// tell, as a removal takes a few bytes however long its value was. Each call looks at a few more
    /// records, and gives `None` until it knows.
    fn is_checkpoint_due(&self, version: &Version) -> Result<Option<bool>> {
        let (root, catalogue) = (&version.base.root, &version.base.catalogue);
        let least_bytes = (root.end().offset() / 8).max(LEAST_FREED_BYTES);
        if external_pages(root.end().0, catalogue) < (least_bytes / PAGE_BYTES as u64) as f64 {
            return Ok(Some(false));
        }
        let (mut freed, first_generation) = (self.freed.lock(), root.first_generation.get());
        if freed.first_generation != first_generation {
            *freed = Freed { first_generation, ..Freed::default() };
        }
        let Some((bytes, until)) = version.freed_bytes(freed.until)? else {
            return Ok(Some(freed.bytes >= least_bytes));
        };
        (freed.bytes, freed.until) = (freed.bytes.saturating_add(bytes), until);
        Ok((freed.bytes >= least_bytes).then_some(true))
    }
}

impl Engine {
    /// If no thread starts, `len` does its own counting, and space waits for the next checkpoint.
    pub(super) fn start_upkeep(self: &Arc<Self>) {
        if self.config.checkpoints == Checkpoints::Manual {
            return;
        }
        let Some(mut start) = self.journal.watch(None) else { return };
        let (engine, mut has_warned) = (self.clone(), false);
        let step =
            move || engine.keep_up(start, &mut has_warned).map(|next| start = next).map(|()| PAUSE);
        if let Err(error) = self.workers.upkeep.start(self.owner(), PAUSE, step) {
            log::warn!("no thread starts for the upkeep of {}: {error}", self.path().display());
        }
    }

    /// Runs a round for what has been logged since `start`. Returns the next one's start, if there is one.
    fn keep_up(&self, start: Lsn, has_warned: &mut bool) -> Option<Lsn> {
        let logged = start..self.journal.watch(None)?;
        let rested_at = (logged.is_empty() && !self.journal.has_frozen()).then_some(logged.end);
        if let Err(error) = self.run_round(logged)
            && self.journal.check_writable().is_ok()
            && !std::mem::replace(has_warned, true)
        {
            log::warn!("the upkeep of {} failed: {error}", self.path().display());
        }
        self.journal.watch(rested_at)
    }

    fn run_round(&self, logged: Range<Lsn>) -> Result<()> {
        if self.in_steps(|version| self.upkeep.is_checkpoint_due(version))? == Some(true) {
            return self.checkpoint();
        }
        let is_quiet = |version: &Version| version.visible().0 - logged.start.0 < QUIET_BYTES;
        // Counting reads a leaf for each new key, which is not worth a trip to the disk unasked.
        if self.journal.version().base.pages.fits_in_memory() {
            self.in_steps(|version| {
                Ok((!is_quiet(version) || version.count_ahead()?).then_some(()))
            })?;
        }
        Ok(())
    }

    /// Runs `step` until it has a result, or a checkpoint or the closing comes between.
    fn in_steps<T>(&self, step: impl Fn(&Version) -> Result<Option<T>>) -> Result<Option<T>> {
        loop {
            let _store = self.store.lock();
            let Some(version) = self.journal.lasting_version() else { return Ok(None) };
            if let Some(result) = step(&version)? {
                return Ok(Some(result));
            }
        }
    }
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use crate::model::work::steps_of;
    use crate::storage::sim::SimDisk;
    use crate::{Durability, HashIndex};

    #[test]
    fn the_length_is_counted_once_the_writers_rest() {
        let options =
            HashIndex::options().storage(SimDisk::new(0)).durability(Durability::Deferred);
        let index = options.open_or_create("/index").unwrap();
        for keys in [0..20_000_u64, 10_000..30_000] {
            keys.clone().for_each(|key| index.insert(key.to_le_bytes(), "").unwrap());
            // The thread ends after a round in which nothing was written.
            index.engine().workers.upkeep.finish(index.engine().owner());
            assert!(steps_of(|| assert_eq!(index.len().unwrap(), keys.end)) < 100);
        }
    }
}
