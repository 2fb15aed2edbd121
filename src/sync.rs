//! The locks, atomics and threads of the engine, named in one place.

pub(crate) use std::sync::atomic::AtomicU64;
pub(crate) use std::thread;

pub(crate) use arc_swap::ArcSwap;
pub(crate) use parking_lot::{Condvar, Mutex, MutexGuard};
