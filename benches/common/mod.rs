//! The shared code that needs the index. The rest is in the `harness` package.

#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod accounts;
pub mod layout;

/// Where results and scratch files go unless a flag says otherwise.
pub const OUT: &str = env!("CARGO_TARGET_TMPDIR");
