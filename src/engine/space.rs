//! Keeping room on the volume, so that deleting can always get an index out of a full one.
//!
//! Deleting takes space before it frees any: a log for the removals, and new pages for a slice of
//! the merge. So a commit that adds is refused once it would leave less than a *margin*, after all
//! that is logged has been merged. A commit that only removes may use half of the margin for its
//! log. Against other programs that fill the volume, the margin is allocated past the file's end.

use std::io::{self, ErrorKind};

use super::Engine;
use crate::journal::{Commit, Credit, Journal, LogUsage, Turn, Writes};
use crate::model::error::{Error, Result};
use crate::model::limits::PAGE_BYTES;
use crate::store::Store;
use crate::wal::padding_bytes;

const MIN_MARGIN_BYTES: u64 = 64 << 10;
/// Half of this holds the largest bucket, and so the shortest slice.
const MAX_MARGIN_BYTES: u64 = 4 << 20;
/// The most that is logged between two looks at the volume.
const MAX_CREDIT_BYTES: u64 = 16 << 20;
/// A logged byte takes itself, and its shares of the padding, the pages and the margin.
const ROOM_PER_LOGGED_BYTE: u64 = 6;
/// With less than this available, the room for the merge is allocated too, and a closed index keeps
/// its margin.
const TIGHT_VOLUME_BYTES: u64 = 1 << 30;

/// The room that an index needs on its volume to take one more commit.
#[derive(Clone, Copy)]
struct Needs {
    /// What the index and its logs take now.
    size_bytes: u64,
    /// What the commit adds to the log's file.
    log_growth_bytes: u64,
    /// The logged bytes that may add to the pages.
    added_bytes: u64,
}

impl Needs {
    fn of(journal: &Journal, commit: &Commit<'_>) -> Self {
        let LogUsage { log_bytes, added_bytes } = journal.log_usage();
        let commit_bytes = commit.logged_bytes() as u64;
        Self {
            size_bytes: journal.base().root.end().offset() + log_bytes,
            log_growth_bytes: commit_bytes + padding_bytes(log_bytes + commit_bytes),
            added_bytes: added_bytes + if commit.adds { commit_bytes } else { 0 },
        }
    }

    /// The needs of what is logged already, with no further commit.
    fn of_logs(journal: &Journal) -> Self {
        Self::of(journal, &Writes::default().as_commit())
    }

    /// The new pages that a merge of the logs may take. Entries leave a third of theirs unused at worst.
    fn merge_bytes(self, free_pages: u64) -> u64 {
        (self.added_bytes / 2 * 3).saturating_sub(free_pages * PAGE_BYTES as u64)
    }

    /// The room that the volume must have.
    fn total_bytes(self, free_pages: u64) -> u64 {
        self.log_growth_bytes + self.merge_bytes(free_pages) + margin_bytes(self.size_bytes)
    }

    /// What is allocated past the end of the file, on a volume with this much room. An eighth of
    /// the margin is left out, for the log to use if the volume has overstated its room.
    fn reserve_bytes(self, free_pages: u64, available_bytes: u64) -> u64 {
        let is_tight = available_bytes < TIGHT_VOLUME_BYTES;
        margin_bytes(self.size_bytes) / 8 * 7
            + if is_tight { self.merge_bytes(free_pages) } else { 0 }
    }
}

fn margin_bytes(size_bytes: u64) -> u64 {
    (MIN_MARGIN_BYTES + 2 * size_bytes).min(MAX_MARGIN_BYTES)
}

/// What is done, in this order, until a commit has room. Each ends with freeing the spare logs.
#[derive(Clone, Copy)]
enum Remedy {
    FreeSpareLogs,
    MergeLogs,
    ShrinkFile,
}

impl Engine {
    /// Makes sure that the volume has room for `commit`, and returns a credit that covers it.
    /// A refusal does not stop later writes.
    #[cold]
    pub(super) fn make_space(&self, turn: &Turn<'_>, commit: &Commit<'_>) -> Result<Credit> {
        if let Some(credit) = self.grant(commit, 0) {
            return Ok(credit);
        }
        for remedy in [Remedy::FreeSpareLogs, Remedy::MergeLogs, Remedy::ShrinkFile] {
            match remedy {
                Remedy::FreeSpareLogs => {}
                Remedy::MergeLogs => self.drain(turn)?,
                Remedy::ShrinkFile => self.shrink_for_room()?,
            }
            let credit = self.with_store(|store| {
                store.remove_spare_logs(&self.files)?;
                store.truncate()?;
                // Giving up the reserve resizes the file, which is safe only under the store's lock.
                self.file.set_reserve(0);
                let free_pages = store.unused_space()?.free_pages;
                Ok(self
                    .grant(commit, free_pages)
                    .or_else(|| self.grant_removal(commit, free_pages)))
            })?;
            if let Some(credit) = credit {
                return Ok(credit);
            }
        }
        self.reserve_margin(turn);
        Err(self.volume_is_full())
    }

    /// The credit for `commit` and more, if it leaves the margin whole.
    fn grant(&self, commit: &Commit<'_>, free_pages: u64) -> Option<Credit> {
        let (needs, available_bytes) =
            (Needs::of(&self.journal, commit), self.file.available_bytes());
        let spare_bytes = available_bytes.checked_sub(needs.total_bytes(free_pages))?;
        let most_bytes = (needs.size_bytes / 4).clamp(MIN_MARGIN_BYTES, MAX_CREDIT_BYTES);
        let credit = (spare_bytes / ROOM_PER_LOGGED_BYTE).min(most_bytes);
        let later = Needs { added_bytes: needs.added_bytes + credit, ..needs };
        self.file.set_reserve(later.reserve_bytes(free_pages, available_bytes));
        Some(Credit { bytes: commit.logged_bytes() + credit as usize, is_for_removals_only: false })
    }

    /// The credit for `commit` and more like it, if it only removes and leaves half of the margin.
    fn grant_removal(&self, commit: &Commit<'_>, free_pages: u64) -> Option<Credit> {
        let needs = Needs::of(&self.journal, commit);
        let (available_bytes, merge_bytes) =
            (self.file.available_bytes(), needs.merge_bytes(free_pages));
        // Where another program has taken the room for the merge, only removals can make that fit.
        let merge_bytes = if merge_bytes > available_bytes { 0 } else { merge_bytes };
        if commit.adds_nothing_to_merge() && available_bytes >= needs.log_growth_bytes {
            // Clearing or dropping a table frees pages without a merge, so it may use all the margin.
            return Some(Credit { bytes: commit.logged_bytes(), is_for_removals_only: true });
        }
        let needed_bytes =
            needs.log_growth_bytes + merge_bytes + margin_bytes(needs.size_bytes) / 2;
        let spare_bytes = available_bytes.checked_sub(needed_bytes)?;
        let bytes = commit.logged_bytes() + (spare_bytes / ROOM_PER_LOGGED_BYTE) as usize;
        (!commit.adds).then_some(Credit { bytes, is_for_removals_only: true })
    }

    /// Whether the volume has room to merge all that is logged.
    pub(super) fn can_merge_logs(&self) -> bool {
        let needs = Needs::of_logs(&self.journal);
        self.file.available_bytes() >= needs.merge_bytes(0)
    }

    /// Whether the volume can spare `bytes` for a loan, and as much again. On a fuller one, commits go
    /// through the log, where each is weighed against the margin.
    pub(super) fn has_room_to_lend(&self, bytes: u64) -> bool {
        let needed_bytes = Needs::of_logs(&self.journal).total_bytes(0) + MAX_MARGIN_BYTES;
        self.file.available_bytes() >= needed_bytes + 2 * bytes
    }

    /// Fails if a load has used up the margin.
    pub(super) fn check_margin(&self, store: &Store) -> Result<()> {
        let has_grown = store.end() > store.base().root.end();
        let margin_bytes = margin_bytes(store.end().offset());
        if has_grown && self.file.available_bytes() < margin_bytes {
            return Err(self.volume_is_full());
        }
        Ok(())
    }

    /// Allocates the reserve again, as far as the volume has room. Requires the turn, as a commit
    /// could be counting on that room.
    fn reserve_margin(&self, _turn: &Turn<'_>) {
        let (needs, available_bytes) = (Needs::of_logs(&self.journal), self.file.available_bytes());
        self.file.set_reserve(needs.reserve_bytes(0, available_bytes).min(available_bytes).max(1));
    }

    /// Leaves a closed index its margin only on a volume that may soon be full.
    pub(super) fn settle_reserve(&self, turn: &Turn<'_>) -> Result<()> {
        self.with_store(|_| {
            self.file.set_reserve(0);
            if self.is_volume_tight() {
                self.reserve_margin(turn);
            }
            Ok(())
        })
    }

    pub(super) fn is_volume_tight(&self) -> bool {
        self.file.available_bytes() < TIGHT_VOLUME_BYTES
    }

    fn volume_is_full(&self) -> Error {
        let cause = "No space left on device, beyond the margin that is kept for deleting";
        Error::io("grow", self.path(), io::Error::new(ErrorKind::StorageFull, cause))
    }
}
