//! Handing the tools a consistent picture of the index.

use std::path::Path;

use super::Engine;
use crate::model::error::Result;
use crate::storage::{File, IfExists};
use crate::store::UnusedSpace;
use crate::tools::{self, Verification};

impl Engine {
    /// Fails with all the damage that there is.
    pub(crate) fn verify(&self) -> Result<()> {
        // No root is half published while the store is locked.
        let store = self.lock_store()?;
        let verification = Verification::begin(self.journal.capture()?)?;
        drop(store);
        verification.finish(|| self.journal.check_log_end())
    }

    pub(crate) fn backup(&self, path: &Path, if_exists: IfExists) -> Result<()> {
        let capture = self.journal.capture()?;
        // The copy would take the permissions of whatever now has the path.
        self.file.check_name()?;
        tools::backup(capture, &self.files, &self.config, path, if_exists)
    }

    /// What a writer's log files take beyond the records that are not merged yet.
    pub(crate) fn spare_log_bytes(&self) -> Result<u64> {
        let logs = if self.journal.is_read_only() { Vec::new() } else { self.files.find_logs()? };
        let file_bytes = logs.iter().map(File::size).sum::<Result<u64>>()?;
        Ok(file_bytes.saturating_sub(self.journal.log_usage().log_bytes))
    }

    pub(crate) fn unused_space(&self) -> Result<UnusedSpace> {
        if let Some(store) = self.lock_store()?.as_mut() {
            return store.unused_space();
        }
        let base = self.journal.capture()?.version.base.clone();
        let free_pages = base.pages.read_free_map(base.root.free_map)?.pages.page_count().into();
        Ok(UnusedSpace { free_pages, ..UnusedSpace::default() })
    }
}
