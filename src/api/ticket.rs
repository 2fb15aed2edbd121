//! Commits that do not block.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::engine::Engine;
use crate::journal::Promise;
use crate::{Batch, Durability, HashIndex, Result};

/// The outcome of a [submitted](HashIndex::submit) commit: a future for any runtime, or for none.
///
/// It gives what [`HashIndex::commit`] would have returned. Dropping it does not cancel the commit.
#[must_use = "only the ticket tells whether the commit was stored"]
pub struct Ticket {
    engine: Arc<Engine>,
    outcome: Arc<Promise>,
}

impl HashIndex {
    /// Starts to commit a copy of `batch`, at the index's durability, and returns at once.
    ///
    /// A thread of the index takes all submitted commits to the disk together. They are applied in
    /// the order of their calls, and before any write or `sync` that is called later. Readers are
    /// sure to see one once its ticket is ready.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let index = hashindex::HashIndex::open_or_create(folder.path().join("test.idx"))?;
    /// let mut batch = hashindex::Batch::new();
    /// batch.insert("ada", "1815");
    /// let ticket = index.submit(&batch)?;
    /// ticket.wait()?; // In a task: `ticket.await?`.
    /// assert!(index.contains_key("ada")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::QueueFull`](crate::Error::QueueFull) if too much is waiting already, and as for
    /// [any write](Self#errors). Nothing is then committed. Later failures come with the ticket.
    pub fn submit(&self, batch: &Batch) -> Result<Ticket> {
        self.submit_with(batch, self.engine().config.durability)
    }

    /// As [`Self::submit`], at a durability of its own.
    ///
    /// # Errors
    /// As there.
    pub fn submit_with(&self, batch: &Batch, durability: Durability) -> Result<Ticket> {
        let outcome = self.engine().submit(batch.writes_for(&self.table.at)?, durability)?;
        Ok(Ticket { engine: self.engine().clone(), outcome })
    }
}

impl Ticket {
    /// Blocks until the commit has come as far as it was asked to, or has failed.
    ///
    /// # Errors
    /// As for [any write](HashIndex#errors). If the commit could be waiting for this very thread, the
    /// error is [`TransactionOpen`](crate::Error::TransactionOpen) or
    /// [`InCallback`](crate::Error::InCallback), and the commit goes on.
    pub fn wait(self) -> Result<()> {
        self.engine.journal().wait_for(&self.outcome)
    }
}

impl Future for Ticket {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.engine.journal().check_caller()?;
        self.outcome.poll(context.waker())
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ticket").field(&self.engine.path()).finish()
    }
}
