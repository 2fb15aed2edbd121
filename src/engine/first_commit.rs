//! Taking the first commit of an opening straight to the pages, if it is short.
//!
//! Many programs open an index, make one change and close it. A log would cost them eight syncs:
//! four to start it, one for the commit and three to merge it. Without one, the merge is all there
//! is. For a program that goes on committing that merge is wasted, so it is tried only where the last
//! writer closed after a single commit.

use std::sync::atomic::Ordering::Relaxed;

use super::Engine;
use crate::buffer::{Buffer, Sorted};
use crate::journal::{Commit, RootChange, Turn};
use crate::model::error::{Error, Result};
use crate::store::Unmerged;
use crate::wal::{Lsn, Tail};

impl Engine {
    /// Says whether `commit` is now durable and visible. If not, nothing has changed.
    #[cold]
    pub(super) fn commit_without_log(&self, turn: &Turn<'_>, commit: &Commit<'_>) -> Result<bool> {
        // On a volume that may run full, only a commit to the log is sure to be refused in time.
        if !self.may_skip_log.swap(false, Relaxed) || !commit.is_short() || self.is_volume_tight() {
            return Ok(false);
        }
        let mut tail = Tail::in_memory();
        let start = tail.view().len();
        tail.grow(commit.logged_bytes(), usize::MAX);
        tail.append_records(commit.records);
        let buffer = Buffer::without_slots(Lsn::LAST_GENERATION, tail.view());
        let sorted = Sorted::of(tail.view(), start..tail.view().len(), &self.hasher, 1)?;
        let merged = self.change_store_and_logs(|store| {
            let mut unmerged = Some(Unmerged::all());
            while let Some(start) = unmerged {
                unmerged = store.merge_slice(&buffer, &sorted, start)?;
            }
            store.skip_log();
            store.record_host_position(commit.host_position)?;
            Ok(((), commit.host_position.map_or(RootChange::None, RootChange::HostPosition)))
        });
        match merged {
            // The log takes the commit whatever state the pages are in.
            Err(Error::Damaged(_)) => Ok(false),
            merged => merged.map(|()| self.journal.count_commit(turn)).map(|()| true),
        }
    }
}
