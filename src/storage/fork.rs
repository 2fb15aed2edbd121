//! Keeping a child of `fork` away from the indexes that its parent has open.
//!
//! A child inherits descriptors and maps, and through them shares the parent's lock and pins. It
//! inherits none of the threads, and perhaps mutexes that they held. So the child loses its copies
//! of the descriptors and maps at once, and whatever it inherited refuses to work.
#![cfg_attr(unix, expect(unsafe_code, reason = "handlers that run around a fork"))]

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::model::error::{Error, Result};

/// The number of forks between the first process that used this crate and this one.
static FORK_DEPTH: AtomicU32 = AtomicU32::new(0);

/// The process that made a value. It is far cheaper to ask for than a process id.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Process(u32);

impl Process {
    pub(crate) fn current() -> Self {
        #[cfg(unix)]
        handlers::install();
        Self(FORK_DEPTH.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.0 == FORK_DEPTH.load(Relaxed)
    }

    /// Fails in a child of this process, and names the file at `path` as the one it inherited.
    #[inline]
    pub(crate) fn check(self, path: &Path) -> Result<()> {
        if self.is_current() { Ok(()) } else { Err(Error::Forked { path: path.into() }) }
    }
}

/// An open file that no child of `fork` shares.
#[derive(Debug)]
pub(super) struct Descriptor(File);

impl Descriptor {
    /// Calls `open`, and again if another thread forked before the file could be listed.
    pub(super) fn open(open: impl Fn() -> io::Result<File>) -> io::Result<Self> {
        #[cfg(unix)]
        return handlers::open_and_list(open).map(Self);
        #[cfg(not(unix))]
        open().map(Self)
    }
}

impl Deref for Descriptor {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

#[cfg(unix)]
impl Drop for Descriptor {
    fn drop(&mut self) {
        handlers::unlist(&self.0);
    }
}

/// Runs `work` while no thread can fork.
pub(super) fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(unix)]
    let _listed = handlers::lock();
    work()
}

#[cfg(unix)]
mod handlers {
    use std::cell::Cell;
    use std::collections::BTreeSet;
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsRawFd, RawFd};
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::sync::{Mutex, MutexGuard, PoisonError};

    pub(super) struct OpenFiles {
        descriptors: BTreeSet<RawFd>,
        fork_count: u64,
    }

    /// The mutex is std's, because unlocking parking_lot's may wait for a thread that a child lacks.
    static OPEN_FILES: Mutex<OpenFiles> =
        Mutex::new(OpenFiles { descriptors: BTreeSet::new(), fork_count: 0 });

    thread_local! {
        /// The lock on the list, which the forking thread holds across the fork.
        static HELD: Cell<Option<MutexGuard<'static, OpenFiles>>> = const { Cell::new(None) };
    }

    pub(super) fn install() {
        static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
        // A `Once` would hang a child that was forked while another thread ran it.
        if !IS_INSTALLED.load(Relaxed) && !IS_INSTALLED.swap(true, Relaxed) {
            // SAFETY: the handlers are plain functions that live as long as the program.
            unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        }
    }

    pub(super) fn lock() -> MutexGuard<'static, OpenFiles> {
        install();
        OPEN_FILES.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn open_and_list(open: impl Fn() -> io::Result<File>) -> io::Result<File> {
        let fork_count = lock().fork_count;
        let mut file = open()?;
        let mut listed = lock();
        if listed.fork_count != fork_count {
            // Forks wait only for this second try, so a slow file system seldom holds them up.
            drop(file);
            file = open()?;
        }
        listed.descriptors.insert(file.as_raw_fd());
        Ok(file)
    }

    pub(super) fn unlist(file: &File) {
        lock().descriptors.remove(&file.as_raw_fd());
    }

    extern "C" fn before() {
        let _ = HELD.try_with(|held| held.set(Some(lock())));
    }

    extern "C" fn in_parent() {
        if let Ok(Some(mut listed)) = HELD.try_with(Cell::take) {
            listed.fork_count += 1;
        }
    }

    extern "C" fn in_child() {
        super::FORK_DEPTH.fetch_add(1, Relaxed);
        if let Ok(Some(listed)) = HELD.try_with(Cell::take) {
            listed.descriptors.iter().copied().for_each(disconnect);
        }
    }

    /// Points `descriptor` at a directory, where reads and writes fail. Merely closing it would
    /// let its owner reach whichever file got the number next.
    fn disconnect(descriptor: RawFd) {
        // SAFETY: these calls are safe between fork and exec, and no other thread runs. The
        // descriptor is open before and after them, as its owner expects.
        unsafe {
            libc::close(descriptor);
            let directory = libc::open(c"/".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
            if directory != descriptor {
                libc::dup2(directory, descriptor);
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
                libc::close(directory);
            }
        }
    }
}
