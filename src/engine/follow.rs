//! Read-only handles: opening without a write, and following another process's writer.

use std::path::Path;
use std::sync::Arc;

use super::Engine;
use crate::config::Config;
use crate::journal::{Journal, Recovery};
use crate::model::error::{Error, Result};
use crate::read::{Base, Pin};
use crate::storage::{IndexFiles, OpenMode};
use crate::store::Root;
use crate::wal::{Lsn, Reach};

/// How often a reader starts again because a writer moved on under it.
const READ_ATTEMPTS: usize = 256;

impl Engine {
    pub(crate) fn open_read_only(path: &Path, config: Config) -> Result<Arc<Self>> {
        let files = config.files_at(path)?;
        for _ in 0..READ_ATTEMPTS {
            let (file, nothing) = (files.open(files.path(), OpenMode::Read)?, Root::new(0, 0));
            let base = Base::load(nothing, config.open_pages(Arc::new(file), nothing.end()))?;
            let journal = Journal::read_only(Arc::new(base), config.clone());
            match (Follower { journal: &journal, config: &config, files: &files })
                .follow(Reach::Whole)
            {
                Err(Error::Replaced { .. }) => {}
                recovery => return Ok(Self::new(config, files, journal, None, recovery?)),
            }
        }
        Err(Error::Replaced { path: files.path().into() })
    }

    /// Has a read-only handle see all that the writer had written when this was called.
    pub(crate) fn refresh(&self) -> Result<()> {
        self.journal.check_caller()?;
        if !self.journal.is_read_only() {
            return Ok(());
        }
        // A reader has no store, but the lock keeps out other refreshes, and `close`.
        let _alone = self.store.lock();
        if self.journal.is_read_only() {
            let Self { journal, config, files, .. } = self;
            Follower { journal, config, files }.follow(Reach::Recent)?;
            self.charge_replayed_logs();
        }
        Ok(())
    }
}

/// Takes a read-only journal on to what the files hold now.
struct Follower<'a> {
    journal: &'a Journal,
    config: &'a Config,
    files: &'a IndexFiles,
}

impl Follower<'_> {
    /// Takes up the newest root, and its logs to their end, and shows them to readers.
    fn follow(&self, reach: Reach) -> Result<Option<Recovery>> {
        let file = self.journal.base().pages.file().clone();
        self.journal.base().check_not_overwritten()?;
        // A reader cannot tell how much of a log is on the disk, beyond what such a root says.
        let durable_root = Root::read_durable(&file)?;
        let followed = self.follow_root(reach).and_then(|recovery| {
            // A load may have added a table between that root and the last record read.
            // A root from after that record knows.
            self.follow_root(Reach::ToMark).map(|_| recovery)
        });
        // A file that was replaced only seems damaged: the logs under its names are the new file's.
        if matches!(followed, Err(Error::Damaged(_))) && file.is_replaced()? {
            return Err(file.replaced());
        }
        let (recovery, durable) = (followed?, self.journal.host_positions().durable);
        self.journal.show_replayed(durable_root.map_or(durable, |root| root.host_position()));
        Ok(recovery)
    }

    fn follow_root(&self, reach: Reach) -> Result<Option<Recovery>> {
        let file = self.journal.base().pages.file().clone();
        let mut root = Root::read(&file).map(|(root, _)| root);
        for _ in 0..READ_ATTEMPTS {
            let replayed = root
                .clone()
                .and_then(|root| self.journal.replay(self.files, self.base_for(root)?, reach));
            if replayed.is_ok() {
                return replayed;
            }
            // A failure counts only if it is not from reading while the writer published.
            let earlier = std::mem::replace(&mut root, Root::read(&file).map(|(root, _)| root));
            if earlier.as_ref().ok() == root.as_ref().ok() {
                return replayed;
            }
        }
        Err(Error::Locked { path: self.files.path().into() })
    }

    /// Opens and pins `root`, unless the present base has it.
    fn base_for(&self, root: Root) -> Result<Arc<Base>> {
        let present = self.journal.base();
        if root.sequence <= present.root.sequence {
            return Ok(present);
        }
        let mut pages = present.pages.clone();
        if pages.map().is_some_and(|map| !root.is_shown_by(map)) {
            // A writer has had overlayfs copy the file up, and old handles map the lower one.
            let file = self.files.open(self.files.path(), OpenMode::Read)?;
            pages.file().check_name()?;
            pages = self.config.open_pages(Arc::new(file), root.end());
        }
        // A writer looks for pins only after it has published another root. So a pin holds if its
        // root is still the newest afterwards.
        let pin = Pin::new(pages.file(), &root)?;
        if Root::read(pages.file())?.0 != root {
            return Err(Error::Locked { path: self.files.path().into() });
        }
        root.check_length(pages.file())?;
        pages.set_end(root.end());
        // The same catalogue and logs lead to the same pages, so all that lookups know of them holds.
        let has_same_tables = root.catalogue == present.root.catalogue;
        let has_same_logs = root.first_generation == present.root.first_generation;
        if present.root.is_published() && !(has_same_tables && has_same_logs) {
            pages.forget_free(root.free_map);
        }
        let base = match has_same_tables {
            true => Base::new(root, pages, present.stored().catalogue.clone()),
            false => Base::load(root, pages)?,
        };
        base.keep(pin);
        base.succeed(&present, Some(Lsn::MAX));
        Ok(Arc::new(base))
    }
}
