//! Embeddable, crash-safe on-disk hash indexes.

pub mod storage;
