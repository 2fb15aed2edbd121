//! Commits whose long values go straight to their pages, while the log takes only the pointers.
//!
//! The pages are *lent* to the active log by a root, many commits' worth at a time. So a commit
//! seldom waits for the store, and every reader of that root knows the pages.
//!
//! | Cut after | A crash leaves |
//! |---|---|
//! | a root lends pages | a loan that is not written to again, and that ends with its log |
//! | the values are written and synced | the same |
//! | the pointers are logged and synced | the commit |

use std::sync::Arc;

use super::Engine;
use crate::config::Durability;
use crate::journal::{Commit, Credit, Need, Outcome, Turn};
use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;
use crate::pager::{PageWriter, ValueRef};

/// The budget of the values' page writer, which stages a 16th of it. That stays in the processor's cache.
const STAGING_BUDGET_BYTES: usize = 4 << 20;

/// Writes the long values of commits. Only the holder of the turn uses it.
#[derive(Default)]
pub(super) struct ValueWriter {
    loan: Option<Loan>,
    /// All that this opening has written, which says how much is worth borrowing ahead.
    written_bytes: u64,
}

/// What is left of the pages that were lent last.
struct Loan {
    generation: u64,
    pager: PageWriter,
    /// All that has been lent to the generation.
    lent_bytes: u64,
}

impl Engine {
    /// Whether writing the commit's long values once is worth a second sync.
    #[inline(always)]
    pub(super) fn is_mostly_long_values(&self, commit: &Commit<'_>) -> bool {
        commit.long_bytes >= self.config.geometry.direct_value_bytes
            && commit.logged_bytes() - commit.long_bytes
                <= commit.long_bytes.min(self.config.memory_bytes / 16)
    }

    /// Tries to commit with the long values in their pages, and says whether it has. If not, nothing
    /// is applied, and the commit is to go through the log.
    #[inline(never)]
    pub(super) fn commit_long_values<'a>(
        self: &'a Arc<Self>,
        turn: &mut Option<Turn<'a>>,
        commit: &Commit<'_>,
        durability: Durability,
    ) -> Result<bool> {
        // A commit that memory cannot keep is synced whatever it asks for.
        let is_synced = durability == Durability::Synced
            || commit.logged_bytes() > self.config.tail_size(true).most_bytes;
        if !is_synced {
            return Ok(false);
        }
        let held = match turn {
            Some(turn) => turn,
            None => turn.insert(self.journal.take_turn()?),
        };
        self.journal.check_writable()?;
        // A later commit must not take itself for the first, and pass this one by.
        if self.commit_without_log(held, commit)? {
            return Ok(true);
        }
        let mut records = Vec::new();
        let Some((generation, pointers)) = self.write_values(held, commit, &mut records)? else {
            return Ok(false);
        };
        // The values count only for the log that their pages were lent to.
        while self.journal.active_generation() == Some(generation) {
            let need = match self.journal.commit(turn, &pointers, Durability::Synced)? {
                Outcome::Done(due) => return self.do_what_is_due(due).map(|()| true),
                Outcome::Needs(need) => need,
            };
            let turn = turn.as_ref().expect("a commit with a need has the turn");
            match need {
                Need::Credit => self.journal.set_credit(self.make_space(turn, &pointers)?),
                Need::Memory(wanted_bytes) => self.grow_lease(turn, wanted_bytes),
                Need::CheckpointStep => _ = self.journal.stalled(|| self.checkpoint_step())?,
                Need::Generation | Need::DirectMerge => break,
            }
        }
        Ok(false)
    }

    /// Writes and syncs the long values. Returns the generation whose pages they are in, and the commit
    /// of their pointers, which `records` holds. With `None`, the volume is too full to lend pages.
    fn write_values<'c>(
        self: &Arc<Self>,
        turn: &Turn<'_>,
        commit: &Commit<'c>,
        records: &'c mut Vec<u8>,
    ) -> Result<Option<(u64, Commit<'c>)>> {
        let mut writer = self.value_writer.lock();
        let mut left_bytes = commit.long_bytes as u64;
        if !self.has_room_to_lend(left_bytes) {
            return Ok(None);
        }
        let generation = self.generation_to_lend_to(turn, &mut writer)?;
        let _watch = self.journal.watch_for_panic();
        let stop = |error| self.journal.stop(error);
        self.journal.base().check_not_overwritten().map_err(stop)?;
        let pointers = commit.with_pointers(records, |value| {
            let pointer = self.write_value(&mut writer, generation, value, left_bytes)?;
            left_bytes -= value.len() as u64;
            Ok(pointer)
        })?;
        writer.flush().and_then(|()| self.file.sync()).map_err(stop)?;
        Ok(Some((generation, pointers)))
    }

    /// The active generation, which is a new one if the last has been lent as much as a log may hold.
    /// That bounds the space of values that are superseded within one log.
    fn generation_to_lend_to(
        self: &Arc<Self>,
        turn: &Turn<'_>,
        writer: &mut ValueWriter,
    ) -> Result<u64> {
        let active = self.journal.active_generation();
        writer.loan.take_if(|loan| Some(loan.generation) != active);
        if let Some(generation) = active {
            let lent_bytes = match &mut writer.loan {
                Some(loan) => loan.lent_bytes - loan.pager.space.free_bytes(),
                None => self.with_store(|store| Ok(store.lent_bytes(generation)))?,
            };
            if lent_bytes < self.most_lent_bytes() {
                return Ok(generation);
            }
            // The checkpoint before is advanced a step with each commit, and not waited for.
            if self.journal.stalled(|| self.checkpoint_step())? {
                return Ok(generation);
            }
            writer.loan = None;
        }
        self.start_generation(turn)?;
        Ok(self.journal.active_generation().expect("the turn keeps the new generation active"))
    }

    fn most_lent_bytes(&self) -> u64 {
        self.config.generation_limit(self.journal.base().root.end(), true).log_bytes as u64
    }

    /// Writes one value, of the `left_bytes` that its commit has yet to write.
    fn write_value(
        &self,
        writer: &mut ValueWriter,
        generation: u64,
        value: &[u8],
        left_bytes: u64,
    ) -> Result<ValueRef> {
        let stop = |error| self.journal.stop(error);
        if !writer.loan.as_mut().is_some_and(|loan| loan.pager.has_room_for(value.len())) {
            writer.flush().map_err(stop)?;
            let wanted_bytes = left_bytes + left_bytes / 64 + PAGE_BYTES as u64;
            let with_ahead = wanted_bytes + self.bytes_to_borrow_ahead(writer);
            let bytes = if self.has_room_to_lend(with_ahead) { with_ahead } else { wanted_bytes };
            writer.loan = Some(self.borrow(generation, bytes, value.len())?);
        }
        writer.written_bytes += value.len() as u64;
        let loan = writer.loan.as_mut().expect("pages were lent above");
        loan.pager.write_value(value).map_err(stop)
    }

    /// Each loan takes a root, so loans double within a generation. But one that goes unused must not
    /// be much of the file.
    fn bytes_to_borrow_ahead(&self, writer: &ValueWriter) -> u64 {
        let lent_bytes = writer.loan.as_ref().map_or(0, |loan| loan.lent_bytes);
        let share_of_file = self.journal.base().root.end().offset() / 16;
        lent_bytes.max(share_of_file).min(writer.written_bytes).min(self.most_lent_bytes() / 2)
    }

    /// Has a root lend `bytes`, with room for a value of `len` in one piece.
    fn borrow(&self, generation: u64, bytes: u64, len: usize) -> Result<Loan> {
        let (space, lent_bytes) = self.change_store(|store| {
            Ok((store.lend(generation, bytes, len)?, store.lent_bytes(generation)))
        })?;
        // The file has grown over its reserve, which the next commit renews.
        self.journal.set_credit(Credit::default());
        let pages = self.journal.base().pages.clone();
        let pager =
            PageWriter::new(pages, space, self.config.memory_bytes.min(STAGING_BUDGET_BYTES));
        Ok(Loan { generation, pager, lent_bytes })
    }
}

impl ValueWriter {
    fn flush(&mut self) -> Result<()> {
        self.loan.as_mut().map_or(Ok(()), |loan| loan.pager.flush())
    }
}
