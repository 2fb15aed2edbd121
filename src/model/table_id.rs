//! How tables are told apart.

use std::fmt;

use crate::model::error::{Error, Result};
use crate::model::limits::{MAX_NAME_BYTES, check_size};
use crate::model::order::{Hasher, Order};

/// What a table holds. The types in [`kind`](crate::kind) say the same at compile time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TableKind {
    /// One value for each key.
    Map = 0,
    /// A set of values for each key.
    Multi = 1,
    /// A set of values for each key's 64-bit hash.
    Fingerprints = 2,
    /// One value for each key, in key order: the B-tree.
    Ordered = 3,
}

impl fmt::Display for TableKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Map => "map",
            Self::Multi => "multimap",
            Self::Fingerprints => "fingerprint",
            Self::Ordered => "B-tree",
        })
    }
}

/// The names of a table's key and value [types](crate::codec), as the file stores them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableTypes {
    /// The name of the keys' type, such as `(String, u64)`.
    pub key: String,
    /// The name of the values' type.
    pub value: String,
}

impl TableTypes {
    pub(crate) fn check_sizes(&self) -> Result<()> {
        check_size("type name", self.key.len().max(self.value.len()), MAX_NAME_BYTES)
    }
}

impl fmt::Display for TableTypes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}, {}>", self.key, self.value)
    }
}

/// A table's serial number, with its kind in the two low bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TableId(pub(crate) u32);

impl TableId {
    pub(crate) const DEFAULT: Self = Self(0);
    /// No serial up to this is given out twice. Those above it are *spare*: no record and no handle
    /// names them, and they hold the pages of cleared and dropped tables until those are freed.
    const LAST_SERIAL: u32 = 1_000_000_000;

    /// Stands in for a table that has no id yet.
    pub(crate) fn of_kind(kind: TableKind) -> Self {
        Self(kind as u32)
    }

    /// The id of a new table, in a file that has given out the serials up to `last_serial`.
    pub(crate) fn after(last_serial: u32, kind: TableKind) -> Result<Self> {
        if last_serial >= Self::LAST_SERIAL {
            let problem = "this file has used up its table ids; a backup of it starts anew".into();
            return Err(Error::InvalidInput { problem });
        }
        Ok(Self((last_serial + 1) << 2 | kind as u32))
    }

    /// A spare id above this one.
    pub(crate) fn next_spare(self, kind: TableKind) -> Self {
        Self((self.serial().max(Self::LAST_SERIAL) + 1) << 2 | kind as u32)
    }

    pub(crate) fn serial(self) -> u32 {
        self.0 >> 2
    }

    pub(crate) fn is_spare(self) -> bool {
        self.serial() > Self::LAST_SERIAL
    }

    #[inline(always)]
    pub(crate) fn kind(self) -> TableKind {
        match self.0 % 4 {
            0 => TableKind::Map,
            1 => TableKind::Multi,
            2 => TableKind::Fingerprints,
            _ => TableKind::Ordered,
        }
    }

    #[inline]
    pub(crate) fn holds_sets(self) -> bool {
        matches!(self.kind(), TableKind::Multi | TableKind::Fingerprints)
    }

    #[inline(always)]
    pub(crate) fn order(self, hasher: &Hasher) -> Order<'_> {
        if self.kind() == TableKind::Ordered { Order::Bytes } else { Order::Hash(hasher) }
    }
}
