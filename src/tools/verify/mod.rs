//! Checking a whole index: both copies of the root, the logs, and all pages.

mod audit;
mod leaf;

use std::sync::Arc;

use audit::Audit;

use crate::journal::Capture;
use crate::model::error::Result;
use crate::pager::PageNo;
use crate::read::{Base, Version};
use crate::store::Root;
use crate::wal::{LogFile, LogMark, Lsn};

/// A check of a whole index, which has looked at the copies of the root so far.
pub(crate) struct Verification {
    base: Arc<Base>,
    version: Arc<Version>,
    until: Lsn,
    logs: Vec<(LogFile, LogMark)>,
    bad_copies: Vec<PageNo>,
}

impl Verification {
    /// Requires that this handle publishes no root meanwhile.
    pub(crate) fn begin(
        Capture { version, until, logs, is_writable, .. }: Capture,
    ) -> Result<Self> {
        let base = version.base.stored().clone();
        base.check_not_overwritten()?;
        let (file, sequence) = (base.pages.file(), base.root.sequence.get());
        let mut bad_copies = Root::bad_copies(file, sequence - u64::from(!is_writable))?;
        if !is_writable {
            // Another process, or a crash, may be between the two copies or within one.
            let still_bad = Root::bad_copies(file, sequence - 1)?;
            bad_copies.retain(|page| still_bad.contains(page));
        }
        Ok(Self { base, version, until, logs, bad_copies })
    }

    /// Fails with all the damage that there is. `check_log_end` runs last, which gives a live writer
    /// the most time to complete a write.
    pub(crate) fn finish(self, check_log_end: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut audit = Audit::new(&self.base);
        for page in self.bad_copies {
            audit.note_pages(page..page.plus(1), "this copy of the root is not intact");
        }
        let mut are_logs_intact = true;
        for (file, mark) in self.logs {
            are_logs_intact &= audit.note(file.check(mark))?.is_some();
        }
        audit.all_pages()?;
        if are_logs_intact {
            audit.logged_values(&self.version, self.until)?;
        }
        audit.note(check_log_end())?;
        audit.finish()
    }
}
