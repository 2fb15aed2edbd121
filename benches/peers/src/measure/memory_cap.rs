//! Caps this process's memory, page cache included, with a Linux control group.
//!
//! Memory stays charged to the group that allocated it, so the cap covers the store opened under
//! it and not the data laid out beforehand.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const GROUP_NAME: &str = "hashindex-peers";

/// Lifts the cap when dropped.
pub struct MemoryCap {
    home: PathBuf,
    capped: PathBuf,
}

impl MemoryCap {
    pub fn enter(bytes: usize) -> Result<Self> {
        Self::try_enter(bytes).context("cannot cap memory: this row needs to make a control group")
    }

    fn try_enter(bytes: usize) -> Result<Self> {
        let groups = fs::read_to_string("/proc/self/cgroup")?;
        let own_group = |marker| groups.lines().find_map(|line| Some(line.split_once(marker)?.1));
        let (cap, limit_file) = if let Some(group) = own_group(":memory:/") {
            let home = Path::new("/sys/fs/cgroup/memory").join(group);
            (Self { capped: home.join(GROUP_NAME), home }, "memory.limit_in_bytes")
        } else {
            // In version 2 a group that has processes cannot limit its children: make a sibling.
            let group = Path::new(own_group("0::/").context("no memory controller")?);
            let root = Path::new("/sys/fs/cgroup");
            let capped = root.join(group.with_file_name(GROUP_NAME));
            (Self { home: root.join(group), capped }, "memory.max")
        };
        fs::create_dir_all(&cap.capped)?;
        fs::write(cap.capped.join(limit_file), bytes.to_string())?;
        join(&cap.capped)?;
        Ok(cap)
    }
}

impl Drop for MemoryCap {
    fn drop(&mut self) {
        if let Err(error) = join(&self.home).and_then(|()| fs::remove_dir(&self.capped)) {
            eprintln!("cannot remove {}: {error}", self.capped.display());
        }
    }
}

fn join(group: &Path) -> std::io::Result<()> {
    fs::write(group.join("cgroup.procs"), std::process::id().to_string())
}
