//! The write-ahead log.
//!
//! ```text
//! log   = "hashilog" seal write* 0x00
//! write = record+ seal
//! ```
//!
//! A write holds one or more whole commits, and counts only if its seal is intact. Each
//! log is one *generation*. Two files take turns, so at most two generations are alive: the
//! frozen one that a checkpoint is merging, and the active one.

mod log;
mod parts;
mod replay;
mod seal;
mod view;
mod witness;
mod write;

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub(crate) use self::log::{Log, LogFile, TailSize};
pub(crate) use parts::PartSize;
pub(crate) use replay::{Reach, Replay};
pub(crate) use view::{LogView, Tail};
pub(crate) use witness::Witness;
pub(crate) use write::padding_bytes;

const MAGIC: [u8; 8] = *b"hashilog";
/// Follows the last write, and the next one covers it. It spares a reader the search for more.
const END_BYTE: u8 = 0;
/// Where the first record starts.
pub(crate) const HEADER_BYTES: u32 = (MAGIC.len() + seal::SEAL_BYTES) as u32;
/// What a log takes besides the records of its first write.
pub(crate) const FRAME_BYTES: usize = HEADER_BYTES as usize + seal::SEAL_BYTES;
/// The bits of an offset in a log. The buffer keeps an offset and a flag in 32 bits.
pub(crate) const OFFSET_BITS: u32 = 31;

/// Encoded records, in up to three pieces, so that a single one need not be put together first.
pub(crate) type Records<'a> = [&'a [u8]; 3];

/// A position in the sequence of all logs: a generation, and an offset in its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lsn(pub(crate) u64);

impl Lsn {
    pub(crate) const MAX: Self = Self(u64::MAX);
    pub(crate) const LAST_GENERATION: u64 = u64::MAX >> OFFSET_BITS;

    #[inline(always)]
    pub(crate) fn new(generation: u64, offset: u32) -> Self {
        Self(generation << OFFSET_BITS | u64::from(offset))
    }

    pub(crate) fn generation(self) -> u64 {
        self.0 >> OFFSET_BITS
    }

    /// The offset that divides the log of `generation` into what lies before this and what not.
    #[inline(always)]
    pub(crate) fn offset_in(self, generation: u64) -> u32 {
        self.0.saturating_sub(generation << OFFSET_BITS).min(u32::MAX.into()) as u32
    }
}

/// What a root knows of a log: which one it is, and how far it must reach.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
    Unaligned,
)]
#[repr(C)]
pub(crate) struct LogMark {
    pub(crate) id: U64,
    /// Seals past `len` carry this. A recovery picks a new one, which kills the dropped tail.
    pub(crate) salt: U64,
    pub(crate) len: U32,
    /// The CRC of the first `len` bytes.
    pub(crate) crc: U32,
}
