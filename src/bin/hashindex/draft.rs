//! A new index that takes its name only once all its tables are whole.
//!
//! It is made in the folder `NAME.hashindex-draft`, which goes away on success, on failure and
//! on Ctrl-C. The next draft of that name clears up after a killed one.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use hashindex::storage::{FileSystem, OpenMode, Storage, StorageFile};
use hashindex::{Error, HashIndex, IfExists};
use parking_lot::Mutex;
use same_file::Handle;

use crate::output::say;
use crate::progress::Progress;
use crate::{notes, table};

const INTERRUPTED: i32 = 130;

/// Which old index a new one may replace. It never replaces any other file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replace {
    None,
    /// One that is readable and has no table but its main one.
    SingleTable,
    Any,
}

impl Replace {
    pub fn or_any_if(self, is_forced: bool) -> Self {
        if is_forced { Self::Any } else { self }
    }
}

pub struct Draft {
    target: PathBuf,
    if_exists: IfExists,
    folder: PathBuf,
    /// Whether the draft is published or removed. Ctrl-C waits for either to end.
    is_settled: Arc<Mutex<bool>>,
    _lock: File,
}

impl Draft {
    /// Starts the index `target`, to be made from the file `source`. Once for each process.
    pub fn begin(
        target: &Path,
        source: &Handle,
        replace: Replace,
        progress: &Progress,
    ) -> Result<Self> {
        let cannot_create = || format!("cannot create {}", target.display());
        let mut if_exists = IfExists::Fail;
        if target.try_exists().with_context(cannot_create)? {
            check_replaceable(target, source, replace)?;
            if_exists = IfExists::Replace;
        }
        let resolved = FileSystem.resolve(target).with_context(cannot_create)?;
        let suffix = resolved.extension().unwrap_or_default().to_string_lossy();
        ensure!(!suffix.starts_with("hashindex-"), "indexes keep .{suffix} for their own files");
        let folder = resolved.with_added_extension("hashindex-draft");

        let is_settled = Arc::new(Mutex::new(true));
        let mut settled = is_settled.lock();
        remove_on_interrupt(folder.clone(), is_settled.clone(), progress.clone())?;
        let lock = create_lock_file(&folder).with_context(cannot_create)?;
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => {
                bail!("{} is being built already", target.display())
            }
            locked => locked.with_context(cannot_create)?,
        }
        *settled = false;
        drop(settled);

        let draft = Self { target: resolved, if_exists, folder, is_settled, _lock: lock };
        remove_all_but_the_lock(&draft.folder).with_context(cannot_create)?;
        Ok(draft)
    }

    /// Where to make the index.
    pub fn path(&self) -> PathBuf {
        self.folder.join("index")
    }

    /// Where to keep scratch files.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn replaces_an_index(&self) -> bool {
        self.if_exists == IfExists::Replace
    }

    /// Makes the index as private as the one that it replaces.
    pub fn inherit_permissions(&self) -> Result<()> {
        if self.replaces_an_index() {
            let copied = FileSystem.copy_permissions(&self.target, &self.path());
            copied.with_context(|| {
                format!("cannot keep the permissions of {}", self.target.display())
            })?;
        }
        Ok(())
    }

    /// Gives the index its name, durably. Requires that it is synced and closed.
    pub fn publish(self) -> Result<()> {
        let mut is_settled = self.is_settled.lock();
        // A writer of the old file would go on to commit into nothing.
        let old_file = self.replaces_an_index().then(|| lock_index(&self.target)).transpose()?;
        self.rename().with_context(|| format!("cannot write {}", self.target.display()))?;
        *is_settled = true;
        remove(&self.folder);
        if old_file.is_some() {
            // Closing removes any logs that the old index left. Until then they are ignored.
            let _ = HashIndex::open(&self.target).and_then(HashIndex::close);
        }
        Ok(())
    }

    fn rename(&self) -> io::Result<()> {
        FileSystem.rename(&self.path(), &self.target, self.if_exists)?;
        FileSystem.sync_directory(self.target.parent().unwrap_or(&self.target))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !std::mem::replace(&mut *self.is_settled.lock(), true) {
            remove(&self.folder);
        }
    }
}

fn check_replaceable(path: &Path, source: &Handle, replace: Replace) -> Result<()> {
    let name = path.display();
    let not_an_index = || format!("{name} exists and is not an index; choose another name");
    ensure!(path.is_file(), not_an_index());
    ensure!(*source != open_handle(path)?, "{name} is the input too; choose another name");
    match (HashIndex::open_read_only(path), replace) {
        (Err(Error::NotAnIndex { .. }), _) => bail!(not_an_index()),
        (Err(error @ Error::Io { .. }), _) => return Err(error.into()),
        (_, Replace::None) => bail!("{name} already exists; --force replaces it"),
        (old, Replace::SingleTable) => {
            let checked = old.map_err(Into::into).and_then(|old| check_single_table(&old));
            checked.with_context(|| format!("will not replace {name} without --force"))?;
        }
        (_, Replace::Any) => {}
    }
    // Refuse now what would be refused after all the work.
    lock_index(path).map(drop)
}

pub fn open_handle(path: &Path) -> Result<Handle> {
    Handle::from_path(path).with_context(|| format!("cannot open {}", path.display()))
}

fn check_single_table(index: &HashIndex) -> Result<()> {
    let main = notes::main_table(index)?;
    for name in table::names(index).iter().filter(|name| **name != main) {
        ensure!(name.is_empty() && index.is_empty()?, "{} would be lost", table::title(name));
    }
    Ok(())
}

fn lock_index(path: &Path) -> Result<Box<dyn StorageFile>> {
    let cannot_lock = || format!("cannot lock {}", path.display());
    let file = FileSystem.open(path, OpenMode::Read).with_context(cannot_lock)?;
    ensure!(file.try_lock().with_context(cannot_lock)?, Error::Locked { path: path.into() });
    Ok(file)
}

fn create_lock_file(folder: &Path) -> io::Result<File> {
    let mut builder = DirBuilder::new();
    // The index that it replaces may be private.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    match builder.create(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && !folder.is_symlink() => {}
        created => created?,
    }
    File::options().create(true).append(true).read(true).open(folder.join("lock"))
}

fn remove_all_but_the_lock(folder: &Path) -> io::Result<()> {
    folder.read_dir()?.try_for_each(|entry| match entry? {
        entry if entry.file_name() == "lock" => Ok(()),
        entry => fs::remove_file(entry.path()),
    })
}

fn remove(folder: &Path) {
    // On Ctrl-C the build goes on, and may put a file there meanwhile.
    if let Err(error) = fs::remove_dir_all(folder).or_else(|_| fs::remove_dir_all(folder)) {
        say(format_args!("hashindex: cannot remove {}: {error}", folder.display()));
    }
}

fn remove_on_interrupt(
    folder: PathBuf,
    is_settled: Arc<Mutex<bool>>,
    progress: Progress,
) -> Result<()> {
    let handler = move || {
        let is_settled = is_settled.lock();
        if !*is_settled {
            progress.clear();
            remove(&folder);
            say("hashindex: interrupted; nothing was changed");
            std::process::exit(INTERRUPTED);
        }
    };
    ctrlc::set_handler(handler).context("cannot prepare for Ctrl-C")
}
