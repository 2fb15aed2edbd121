//! Commits and syncs that a background thread sees through.
//!
//! The thread applies all the submitted commits without waiting for any, and then takes them to the
//! disk together. So any number of tickets share one sync, and no thread waits for each.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use crate::config::Durability;
use crate::journal::{Promise, Submission, Writes};
use crate::model::error::{Error, Result};

/// How often a step goes back for the submissions that came while it applied others.
const MOST_ROUNDS: usize = 8;

impl Engine {
    pub(crate) fn submit(
        self: &Arc<Self>,
        writes: &Writes,
        durability: Durability,
    ) -> Result<Arc<Promise>> {
        self.journal.submit(writes, durability, || {
            let engine = self.clone();
            let step = move || engine.commit_submissions().then_some(Duration::ZERO);
            let started = self.workers.submit.start(self.owner(), Duration::ZERO, step);
            started.map_err(|cause| Error::io("start a thread for", self.path(), cause))
        })
    }

    /// Sees one group of submissions through, and says whether more wait.
    fn commit_submissions(self: &Arc<Self>) -> bool {
        let (mut outcomes, mut strongest) = (Vec::new(), Durability::Deferred);
        let mut apply = |Submission { writes, durability, outcome }| {
            let commit = writes.as_commit().submitted();
            outcomes.push((outcome, or_panicked(|| self.commit_writes(None, &commit, durability))));
            strongest = strongest.stronger(durability);
        };
        (0..MOST_ROUNDS).find(|_| self.journal.apply_submissions(&mut apply) == 0);

        let stored =
            or_panicked(|| self.do_what_is_due(self.journal.store_submissions(strongest)?));
        let mut wakers = Vec::new();
        for (outcome, applied) in outcomes {
            wakers.extend(outcome.keep(applied.and_then(|()| stored.clone())));
        }
        for waker in wakers {
            // A waker that panics must not leave the other tickets waiting.
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
        self.journal.has_more_submissions()
    }

    /// Has the log synced once `pause` has passed.
    pub(super) fn sync_later(self: &Arc<Self>, pause: Duration) -> Result<()> {
        let engine = self.clone();
        let step = move || {
            // The failure has stopped the writes, so the next one reports it.
            if let Err(
                error @ (Error::Io { .. } | Error::HostLog { .. } | Error::Replaced { .. }),
            ) = engine.journal.sync_as_scheduled()
            {
                log::error!("{error}");
            }
            None
        };
        // Without a thread, only a sync at once keeps the bound.
        self.workers
            .sync
            .start(self.owner(), pause, step)
            .or_else(|_| self.journal.sync_as_scheduled())
    }
}

fn or_panicked<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Error::Panicked))
}
