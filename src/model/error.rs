//! The crate's one error type.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::damage::{Damage, DamageList, Place};
use crate::model::table_id::{TableKind, TableTypes};

/// The result of a call on an index.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message is complete, and includes its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text explains its fields")]
pub enum Error {
    /// The storage failed to carry out `operation`.
    #[error("cannot {operation} {path}: {cause}")]
    #[non_exhaustive]
    Io { operation: &'static str, path: PathBuf, cause: Arc<io::Error> },

    /// Stored bytes are not what was written: in one place, or in all that `verify` found.
    #[error("{}", DamageList(.0))]
    Damaged(Vec<Damage>),

    /// The file is something else.
    #[error("{path} is not a hashindex file")]
    #[non_exhaustive]
    NotAnIndex { path: PathBuf },

    /// The file is shorter than its root says.
    #[error("{path} is truncated: expected {expected_bytes} bytes, found {found_bytes}")]
    #[non_exhaustive]
    Truncated { path: PathBuf, expected_bytes: u64, found_bytes: u64 },

    /// A later release wrote the file, in a format or with features that this one lacks.
    #[error(
        "{path} has a newer format (version {version}, features {features:#x}); upgrade hashindex"
    )]
    #[non_exhaustive]
    NewerFormat { path: PathBuf, version: u32, features: u32 },

    /// Another handle writes this index, or is building it.
    #[error("{path} is locked by another writer")]
    #[non_exhaustive]
    Locked { path: PathBuf },

    /// A new index would have replaced a file.
    #[error("{path} already exists; choose another path or ask to replace it")]
    #[non_exhaustive]
    AlreadyExists { path: PathBuf },

    /// A new index would have deleted the log at `path`, whose own index has been moved away.
    #[error(
        "{path} holds commits of an index that was moved or removed; move that index back, or move or remove its logs too"
    )]
    #[non_exhaustive]
    OrphanedLog { path: PathBuf },

    /// The handle was inherited through `fork`. Its lock, pins and threads stayed with the parent.
    #[error("{path} was opened before this process forked; open it again here")]
    #[non_exhaustive]
    Forked { path: PathBuf },

    /// The index or its log was removed, replaced or overwritten while it was open.
    #[error("{path} was removed or replaced while it was open; reopen it")]
    #[non_exhaustive]
    Replaced { path: PathBuf },

    /// The handle only reads.
    #[error("{path} is open read-only")]
    #[non_exhaustive]
    ReadOnly { path: PathBuf },

    /// A clone of this handle closed the index.
    #[error("{path} is closed")]
    #[non_exhaustive]
    Closed { path: PathBuf },

    /// An earlier write failed for `cause`. Reads go on; reopening recovers.
    #[error("{path} takes no writes until it is reopened, because: {cause}")]
    #[non_exhaustive]
    WritesStopped { path: PathBuf, cause: Arc<Error> },

    /// A thread panicked in the middle of a write.
    #[error("a thread panicked in the middle of a write")]
    Panicked,

    /// The callback that syncs the host's log failed.
    #[error("the host could not sync its log: {cause}")]
    #[non_exhaustive]
    HostLog { cause: Arc<io::Error> },

    /// A key, value, name, batch or file is past its [limit](crate::limits). Nothing changed.
    #[error("the {what} takes {size_bytes} bytes; the limit is {limit_bytes}")]
    #[non_exhaustive]
    TooLarge { what: &'static str, size_bytes: usize, limit_bytes: usize },

    /// A read-only handle's chosen budget has no room for the writer's log. Either the writer has a
    /// larger budget, or it is merging one commit that is too large for its own. In that case the
    /// same call works once the commit has returned.
    #[error(
        "the log of {path} needs a memory budget of {needed_bytes} bytes, not {memory_bytes}; raise it, or try again once a writer has merged the log"
    )]
    #[non_exhaustive]
    OverBudget { path: PathBuf, memory_bytes: usize, needed_bytes: usize },

    /// The submitted commits that wait leave no room for this one. Nothing changed.
    #[error("too many submitted commits are waiting; await an earlier ticket, and submit again")]
    QueueFull,

    /// An option or argument makes no sense.
    #[error("{problem}")]
    #[non_exhaustive]
    InvalidInput { problem: String },

    /// A bulk load met `key` twice.
    #[error("duplicate key \"{}\"; choose to keep the first or the last", Excerpt(key))]
    #[non_exhaustive]
    DuplicateKey { key: Vec<u8> },

    /// The progress callback stopped a bulk load.
    #[error("the bulk load was cancelled")]
    Cancelled,

    /// No table has this name.
    #[error("there is no table {name:?}")]
    #[non_exhaustive]
    NoSuchTable { name: String },

    /// The table behind a handle was dropped, or is younger than the snapshot.
    #[error("the table was dropped, or did not exist yet")]
    TableGone,

    /// A table already has this name.
    #[error("there is already a table {name:?}")]
    #[non_exhaustive]
    TableExists { name: String },

    /// The table is of another kind.
    #[error("{name:?} is a {found} table, not a {expected} table")]
    #[non_exhaustive]
    WrongKind { name: String, expected: TableKind, found: TableKind },

    /// A [sharded index](crate::sharded) does not agree with its manifest, or has none that makes sense.
    #[error("{path} {problem}")]
    #[non_exhaustive]
    Sharding { path: PathBuf, problem: String },

    /// The table has other [types](crate::codec), or none.
    #[error("{name:?} {}, not the types {expected}", StoredTypes(found.as_deref()))]
    #[non_exhaustive]
    WrongTypes { name: String, expected: Arc<TableTypes>, found: Option<Arc<TableTypes>> },

    /// A [codec](crate::codec::Codec) refused a key or a value. Nothing changed.
    #[error("cannot encode as {type_name}: {cause}")]
    #[non_exhaustive]
    CannotEncode { type_name: String, cause: Arc<dyn std::error::Error + Send + Sync> },

    /// A stored key or value is not of the table's type, as when it was written as plain bytes.
    #[error("cannot decode stored bytes as {type_name}: {cause}")]
    #[non_exhaustive]
    CannotDecode { type_name: String, cause: Arc<dyn std::error::Error + Send + Sync> },

    /// A table was used with an index handle other than the one that opened it.
    #[error("the table belongs to another index, or to an earlier opening of this one")]
    ForeignTable,

    /// The call would have waited for a transaction or load that its own thread holds.
    #[error("this thread holds a transaction; write through it, or end it first")]
    TransactionOpen,

    /// The call would have waited for the write that is running the caller as its callback.
    #[error("a callback of the index may only look up and scan")]
    InCallback,
}

impl Error {
    #[cold]
    pub(crate) fn io(operation: &'static str, path: &Path, cause: io::Error) -> Self {
        Self::Io { operation, path: path.into(), cause: Arc::new(cause) }
    }

    #[cold]
    pub(crate) fn damaged(path: &Path, place: Place, problem: &'static str) -> Self {
        Self::Damaged(vec![Damage { path: path.into(), place, problem, affects: None }])
    }

    /// Logs the failure of a destructor. A child of `fork` is meant to fail there, and its logger
    /// may be locked for good.
    #[cold]
    pub(crate) fn warn(self) {
        if !matches!(self, Self::Forked { .. }) {
            log::warn!("{self}");
        }
    }

    /// Whether a file could not be opened for want of a descriptor, which leaves no doubt about
    /// what the files hold.
    pub(crate) fn lacks_descriptor(&self) -> bool {
        #[cfg(unix)]
        const CODES: [i32; 2] = [libc::EMFILE, libc::ENFILE];
        #[cfg(not(unix))]
        const CODES: [i32; 1] = [4]; // ERROR_TOO_MANY_OPEN_FILES
        matches!(self, Self::Io { cause, .. } if cause.raw_os_error().is_some_and(|code| CODES.contains(&code)))
    }

    /// The kind of I/O error behind this one, if any: `NotFound` or `StorageFull`, say.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { cause, .. } | Self::HostLog { cause } => Some(cause.kind()),
            Self::WritesStopped { cause, .. } => cause.io_kind(),
            _ => None,
        }
    }
}

struct StoredTypes<'a>(Option<&'a TableTypes>);

impl fmt::Display for StoredTypes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(types) => write!(f, "has the types {types}"),
            None => f.write_str("holds plain bytes until `set_table_types` is called"),
        }
    }
}

/// The start of a key, made safe to print.
struct Excerpt<'a>(&'a [u8]);

impl fmt::Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.0[..self.0.len().min(200)];
        for chunk in shown.utf8_chunks() {
            write!(f, "{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii())?;
        }
        f.write_str(if shown.len() < self.0.len() { "…" } else { "" })
    }
}
