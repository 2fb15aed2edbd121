//! The locks, atomics and threads of the engine, named in one place.
//!
//! Under `--cfg hashindex_shuttle` they are shuttle's, whose scheduler then decides each switch.

use std::num::NonZero;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

#[cfg(hashindex_shuttle)]
pub(crate) use scheduled::*;
#[cfg(not(hashindex_shuttle))]
pub(crate) use {
    arc_swap::ArcSwap,
    parking_lot::{Condvar, Mutex, MutexGuard},
    std::sync::atomic::AtomicU64,
    std::{thread, thread_local},
};

/// Starts a named thread in `scope`.
pub(crate) fn spawn_in<'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) -> std::io::Result<()> {
    #[cfg(not(hashindex_shuttle))]
    thread::Builder::new().name(name.into()).spawn_scoped(scope, work)?;
    #[cfg(hashindex_shuttle)]
    let _ = (name, scope.spawn(work));
    Ok(())
}

/// Keeps the core busy until `is_done`, or for `longest`. With one core nobody else could get done.
pub(crate) fn spin_until(longest: Duration, is_done: impl Fn() -> bool) {
    if cfg!(hashindex_shuttle) || core_count() == 1 {
        return;
    }
    let start = Instant::now();
    while !is_done() && start.elapsed() < longest {
        std::hint::spin_loop();
    }
}

pub(crate) fn core_count() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    *CORES
}

/// Shuttle's primitives, with the signatures of the real ones.
#[cfg(hashindex_shuttle)]
mod scheduled {
    use std::ops::{Deref, DerefMut};
    use std::sync::Arc;

    pub(crate) use shuttle::sync::atomic::AtomicU64;
    pub(crate) use shuttle::{thread, thread_local};

    #[derive(Debug)]
    pub(crate) struct Mutex<T>(shuttle::sync::Mutex<T>);

    pub(crate) struct MutexGuard<'a, T> {
        mutex: &'a Mutex<T>,
        held: Option<shuttle::sync::MutexGuard<'a, T>>,
    }

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(shuttle::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            let held = self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            MutexGuard { mutex: self, held: Some(held) }
        }

        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            Some(MutexGuard { mutex: self, held: Some(self.0.try_lock().ok()?) })
        }

        pub(crate) fn is_locked(&self) -> bool {
            self.0.try_lock().is_err()
        }
    }

    impl<T> MutexGuard<'_, T> {
        pub(crate) fn unlock_fair(_guard: Self) {}

        pub(crate) fn unlocked<U>(guard: &mut Self, work: impl FnOnce() -> U) -> U {
            guard.held = None;
            let done = work();
            *guard = guard.mutex.lock();
            done
        }
    }

    impl<T> Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.held.as_ref().expect("the lock is held")
        }
    }

    impl<T> DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.held.as_mut().expect("the lock is held")
        }
    }

    pub(crate) struct Condvar(shuttle::sync::Condvar);

    impl Condvar {
        pub(crate) fn new() -> Self {
            Self(shuttle::sync::Condvar::new())
        }

        pub(crate) fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
            guard.held = guard.held.take().and_then(|held| self.0.wait(held).ok());
        }

        pub(crate) fn wait_for<T>(
            &self,
            guard: &mut MutexGuard<'_, T>,
            time: std::time::Duration,
        ) -> shuttle::sync::WaitTimeoutResult {
            let held = guard.held.take().expect("the lock is held");
            let (held, result) =
                self.0.wait_timeout(held, time).unwrap_or_else(|poisoned| poisoned.into_inner());
            guard.held = Some(held);
            result
        }

        pub(crate) fn notify_one(&self) {
            self.0.notify_one();
        }

        pub(crate) fn notify_all(&self) {
            self.0.notify_all();
        }
    }

    pub(crate) struct ArcSwap<T>(Mutex<Arc<T>>);

    impl<T> ArcSwap<T> {
        pub(crate) fn new(value: Arc<T>) -> Self {
            Self(Mutex::new(value))
        }

        pub(crate) fn load(&self) -> Box<Arc<T>> {
            Box::new(self.load_full())
        }

        pub(crate) fn load_full(&self) -> Arc<T> {
            self.0.lock().clone()
        }

        pub(crate) fn store(&self, value: Arc<T>) {
            *self.0.lock() = value;
        }
    }
}
