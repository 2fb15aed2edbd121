//! Opening a file for writing, and making sure that the root which was read is on the disk.
//!
//! After a kill or a failed sync, that root may be in the cache alone. The other copy is then the
//! only one on the disk, and must stay until this one is there too.

use std::sync::Arc;

use super::{Root, Store};
use crate::config::Config;
use crate::model::error::Result;
use crate::pager::PageNo;
use crate::read::Base;
use crate::storage::WriteLock;

impl Store {
    /// Reads the newest root of the file that `lock` is on. It writes nothing.
    pub(crate) fn open(lock: WriteLock, config: Config) -> Result<Self> {
        let (root, first_copy) = Root::read(lock.file())?;
        root.check_length(lock.file())?;
        let base = Base::load(root, config.open_pages(lock.file().clone(), root.end()))?;
        Ok(Self { lock: Some(lock), ..Self::new(Arc::new(base), first_copy, config)? })
    }

    /// Publishes the root that ends a recovery. It may have a new catalogue, which goes into any hole
    /// rather than make the file longer: the volume may be full.
    pub(crate) fn publish_recovery(&mut self) -> Result<()> {
        self.change(|store| {
            store.pager.space.pack_tightly();
            Ok(())
        })
    }

    /// Makes the root that was read durable. If it names logs, the caller goes on to publish another,
    /// which mends the other copy. If not, that is mended here.
    pub(crate) fn secure_root(&self) -> Result<()> {
        let (root, file) = (&self.published.root, self.file());
        if Root::bad_copies(file, root.sequence.get())?.is_empty() {
            // One of them is on the disk already, and writing the same bytes cannot tear it.
            file.write(&root.encode().repeat(2), 0)?;
            return file.sync();
        }
        root.rewrite(file, PageNo(1 - self.first_copy.0))?;
        if root.logs().next().is_none() {
            root.rewrite(file, self.first_copy)?;
        }
        Ok(())
    }
}
