//! How a check ends. Checks return rather than panic, so that a test can require one to fail.

use std::fmt;

pub type Verdict<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// A call on the index failed, which is right only if the disk was made to.
    Call(hashindex::Error),
    BrokenPromise(String),
}

impl From<hashindex::Error> for Failure {
    fn from(error: hashindex::Error) -> Self {
        Self::Call(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(error) => error.fmt(f),
            Self::BrokenPromise(problem) => f.write_str(problem),
        }
    }
}

pub trait Context<T> {
    /// Makes any failure a broken promise, and says where it came about.
    fn context(self, place: impl FnOnce() -> String) -> Verdict<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn context(self, place: impl FnOnce() -> String) -> Verdict<T> {
        self.map_err(|failure| Failure::BrokenPromise(format!("{failure}\n  {}", place())))
    }
}

pub trait OrPanic<T> {
    /// As `unwrap`, with a message that can be read.
    fn or_panic(self) -> T;
}

impl<T> OrPanic<T> for Verdict<T> {
    #[track_caller]
    fn or_panic(self) -> T {
        match self {
            Ok(value) => value,
            Err(failure) => panic!("{failure}"),
        }
    }
}

macro_rules! ensure {
    ($holds:expr, $($problem:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            return Err($crate::verdict::Failure::BrokenPromise(format!($($problem)+)));
        }
    }};
}
pub(crate) use ensure;
