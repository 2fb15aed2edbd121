//! The log files that roots name, from their creation to their removal.
//!
//! | While a log is started, after | A crash leaves |
//! |---|---|
//! | the old log is synced | one log, whole |
//! | the new log's header and name are synced | the same, and a file that nothing names |
//! | a root names both | two logs, the first with its end fixed |
//!
//! A retired log's file is kept as a *spare* for the generation after next, because writing over
//! a file is quicker than growing one. A file that is removed instead takes up its space for as
//! long as anyone reads a root that names it.

use std::ops::Range;
use std::sync::Arc;

use super::Store;
use crate::model::error::Result;
use crate::storage::IndexFiles;
use crate::table::ListChange;
use crate::wal::{Log, LogFile, LogMark, Lsn, Witness};

#[derive(Default)]
pub(super) struct LogFiles {
    /// For each of the two file names, the first root that names its present log, or 0 if unknown.
    first_roots: [u64; 2],
    spares: [Option<Retired<LogFile>>; 2],
    /// The sizes of the removed files.
    removed: Vec<Retired<u64>>,
}

struct Retired<T> {
    log: T,
    /// The roots that name the log.
    roots: Range<u64>,
}

fn name_of(generation: u64) -> usize {
    (generation % 2) as usize
}

impl Store {
    /// Starts the next generation's log, durably, and has the next root name it.
    pub(crate) fn start_log(&mut self, files: &IndexFiles) -> Result<Log> {
        let (generation, pages) = (self.root.next_generation(), self.pager.pages());
        let is_mapped = pages.is_mapped();
        let limit = self.config.generation_limit(pages.end(), is_mapped);
        let log = match self.take_spare_log(generation, 2 * limit.log_bytes as u64)? {
            Some(spare) => Log::start(spare, generation, files.random_bits()?)?,
            None => {
                // Once another file has the index's name, the logs' names are that file's too.
                self.file().check_name()?;
                let file = LogFile::new(files.create_log(generation)?, is_mapped);
                let log = Log::start(file, generation, files.random_bits()?)?;
                files.sync_directory().map(|()| log)?
            }
        };
        self.logs.first_roots[name_of(generation)] = self.root.sequence.get() + 1;
        self.root.set_log(generation, log.mark());
        self.root.had_one_commit = 0;
        Ok(log)
    }

    /// Has the next root say how far a live log is synced, and have the host's position and the list
    /// of tables as of that point. `list_changes` are all that the published root lacks.
    pub(crate) fn record_log_length(
        &mut self,
        generation: u64,
        mark: LogMark,
        host_position: Option<u64>,
        list_changes: &[ListChange],
    ) {
        self.apply_list_changes(list_changes, Lsn::new(generation, mark.len.get()));
        self.root.set_log(generation, mark);
        self.root.set_host_position(host_position);
    }

    /// Has the next root let go of the oldest log, which is in `file`.
    pub(crate) fn retire_log(&mut self, file: LogFile) {
        let name = name_of(self.root.first_generation.get());
        let roots = self.logs.first_roots[name]..self.root.sequence.get() + 1;
        self.logs.spares[name] = Some(Retired { log: file, roots });
        self.pager.space.end_loan(self.root.first_generation.get());
        self.root.retire_log();
        self.has_merged_a_log = true;
    }

    /// Has the next root tell the next writer that this one closed after a single commit.
    pub(crate) fn note_single_commit(&mut self) {
        self.root.had_one_commit = 1;
    }

    /// Takes note that the edits so far hold a commit that was in no log.
    pub(crate) fn skip_log(&mut self) {
        self.has_merged_a_log = true;
    }

    pub(crate) fn witness(&self) -> Arc<Witness> {
        self.witness.clone()
    }

    /// Has the next root name a page for the witness, if it names a log.
    pub(super) fn place_witness(&mut self) {
        let has_log = self.root.logs().next().is_some();
        self.root.set_witness_page(has_log.then(|| self.pager.space.keep_page()).flatten());
    }

    /// Has the witness follow the root that was just published.
    pub(super) fn move_witness(&mut self) -> Result<()> {
        match self.root.witness_offset() {
            Some(offset) => return self.witness.move_to(self.file(), offset),
            None => self.witness.end(),
        }
        self.pager.space.release_page();
        Ok(())
    }

    /// Frees the witness's page, which would keep the file long. The next root gives it the lowest.
    pub(super) fn withdraw_witness(&mut self) {
        self.witness.pause();
        self.pager.space.release_page();
    }

    /// The file that `generation` may write over, if it is no larger than `most_bytes`. Without
    /// one, the caller is to remove whatever has the name.
    fn take_spare_log(&mut self, generation: u64, most_bytes: u64) -> Result<Option<LogFile>> {
        let Some(Retired { log, roots }) = self.logs.spares[name_of(generation)].take() else {
            return Ok(None);
        };
        let size_bytes = log.file.size()?;
        if self.is_read(roots.clone())? {
            self.logs.removed.push(Retired { log: size_bytes, roots });
            return Ok(None);
        }
        Ok((size_bytes <= most_bytes && !log.file.is_replaced()?).then_some(log))
    }

    /// Removes the log files that the published root does not name, if the names are still its own.
    pub(crate) fn remove_spare_logs(&mut self, files: &IndexFiles) -> Result<()> {
        self.file().check_name()?;
        for generation in self.root.next_generation()..self.root.first_generation.get() + 2 {
            self.take_spare_log(generation, 0)?;
            files.remove_log(generation)?;
        }
        Ok(())
    }

    /// Forgets the removed files that nobody reads any more.
    pub(super) fn forget_removed_logs(&mut self) -> Result<()> {
        for index in (0..self.logs.removed.len()).rev() {
            if !self.is_read(self.logs.removed[index].roots.clone())? {
                self.logs.removed.swap_remove(index);
            }
        }
        Ok(())
    }

    /// The bytes of the removed files that were still read at the last [`Self::reclaim`].
    pub(super) fn pinned_log_bytes(&self) -> u64 {
        self.logs.removed.iter().map(|removed| removed.log).sum()
    }
}
