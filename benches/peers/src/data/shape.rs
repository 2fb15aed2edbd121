//! The kinds of data: where keys come from, and how long keys and values are.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Shape {
    /// Random 8-byte keys, 8-byte values
    Small,
    /// Random 24-byte keys, 150-byte values
    Large,
    /// Random 8-byte keys, no values
    KeysOnly,
    /// Random 24-byte keys, 490-byte values
    #[value(name = "490b")]
    Bytes490,
    /// Random 24-byte keys, 1,400-byte values
    #[value(name = "1400b")]
    Bytes1400,
    /// Random 24-byte keys, 2,100-byte values
    HalfPage,
    /// Random 16-byte keys, 3,000-byte values
    #[value(name = "3kb")]
    Kb3,
    /// Random 24-byte keys, 100,000-byte values
    #[value(name = "100kb")]
    Kb100,
    /// Random 24-byte keys, 4,100-byte values
    #[value(name = "4100b")]
    Bytes4100,
    /// Random 24-byte keys, 12,300-byte values
    #[value(name = "12300b")]
    Bytes12300,
    /// Random 24-byte keys, 64 KiB values
    #[value(name = "64kib")]
    Kib64,
    /// Random 24-byte keys, 1 MiB values
    #[value(name = "1mib")]
    Mib1,
    /// Random keys of 8 to 71 bytes, values of 0 to 4,095, most of them short
    Mixed,
    /// Big-endian integers that arrive in order, 8-byte values
    Sequential,
    /// English words, 8-byte values
    Words,
    /// Paths from Debian's Contents index, 8-byte values
    Paths,
    /// A multimap from each path to its packages
    PathToPackages,
    /// A multimap from each package to its paths
    PackageToPaths,
    /// As small, but generated in key order while it is loaded
    SmallStreamed,
    /// As large, but generated in key order while it is loaded
    LargeStreamed,
}

/// Shapes of one family can stand in for one another.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Map,
    Multimap,
    Streamed,
}

impl Shape {
    pub fn family(self) -> Family {
        match self {
            Self::PathToPackages | Self::PackageToPaths => Family::Multimap,
            Self::SmallStreamed | Self::LargeStreamed => Family::Streamed,
            _ => Family::Map,
        }
    }

    /// The length of a generated key. `dice` are random bits.
    pub(super) fn key_len(self, dice: u64) -> usize {
        match self {
            Self::Large | Self::LargeStreamed | Self::HalfPage | Self::Kib64 | Self::Mib1 => 24,
            Self::Kb3 => 16,
            Self::Kb100 => 24,
            Self::Bytes490 | Self::Bytes1400 | Self::Bytes4100 | Self::Bytes12300 => 24,
            Self::Mixed => 8 + dice as usize % 64,
            _ => 8,
        }
    }

    pub(super) fn value_len(self, dice: u64) -> usize {
        match self {
            Self::KeysOnly => 0,
            Self::Large | Self::LargeStreamed => 150,
            Self::Bytes490 => 490,
            Self::Bytes1400 => 1400,
            Self::HalfPage => 2100,
            Self::Kb3 => 3000,
            Self::Kb100 => 100_000,
            Self::Bytes4100 => 4100,
            Self::Bytes12300 => 12_300,
            Self::Kib64 => 64 << 10,
            Self::Mib1 => 1 << 20,
            Self::Mixed => (dice >> 52) as usize >> (dice % 12),
            _ => 8,
        }
    }
}
