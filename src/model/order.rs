//! The order in which a table keeps its keys.
//!
//! Every key has a 64-bit *rank*, and entries are sorted by rank, then key. A hash table ranks
//! a key by its hash. A B-tree ranks it by its first eight bytes, which is plain byte order.

use std::cmp::Ordering;
use std::ops::Deref;

use xxhash_rust::xxh3::{xxh3_64_with_secret, xxh3_128_with_seed};

const XXH3_SECRET_BYTES: usize = 192;

/// XXH3 under a secret, which makes it hard to choose keys that collide. It is not cryptographic.
#[derive(Clone)]
pub(crate) struct Hasher {
    secret: [u8; XXH3_SECRET_BYTES],
    mask: u64,
}

impl Hasher {
    pub(crate) fn new(seed: u128, mask: u64) -> Self {
        let mut secret = [0; XXH3_SECRET_BYTES];
        for (chunk, number) in secret.chunks_exact_mut(16).zip(0..) {
            chunk.copy_from_slice(&derive_seed(seed, number).to_le_bytes());
        }
        Self { secret, mask }
    }

    #[inline(always)]
    pub(crate) fn hash(&self, bytes: &[u8]) -> u64 {
        xxh3_64_with_secret(bytes, &self.secret) & self.mask
    }

    /// The same. The compiler inlines the hash only for a known length, so keys of one to three
    /// words each get a copy.
    #[inline(always)]
    pub(crate) fn hash_inline(&self, bytes: &[u8]) -> u64 {
        if let Some(word) = bytes.as_array::<8>() {
            return self.hash(word);
        }
        match (bytes.as_array::<16>(), bytes.as_array::<24>()) {
            (Some(words), _) => self.hash(words),
            (_, Some(words)) => self.hash(words),
            _ => self.hash(bytes),
        }
    }
}

/// The `number`th of the seeds that stem from `seed`.
pub(crate) fn derive_seed(seed: u128, number: u64) -> u128 {
    xxh3_128_with_seed(&seed.to_le_bytes(), number)
}

#[derive(Clone, Copy)]
pub(crate) enum Order<'a> {
    Hash(&'a Hasher),
    Bytes,
}

impl Order<'_> {
    #[inline(always)]
    pub(crate) fn rank(self, key: &[u8]) -> u64 {
        match self {
            Self::Hash(hasher) => hasher.hash(key),
            Self::Bytes => prefix_rank(key),
        }
    }

    #[inline(always)]
    pub(crate) fn position(self, key: &[u8]) -> Position<'_> {
        Position { rank: self.rank(key), key }
    }

    #[inline(always)]
    pub(crate) fn is_hash(self) -> bool {
        matches!(self, Self::Hash(_))
    }
}

/// The first eight bytes as a number, with zeros for those that a short key lacks.
#[inline(always)]
pub(crate) fn prefix_rank(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(prefix) => u64::from_be_bytes(*prefix),
        None => key.iter().rev().fold(0, |rank, &byte| rank >> 8 | u64::from(byte) << 56),
    }
}

/// A place in a table's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position<'a> {
    pub(crate) rank: u64,
    pub(crate) key: &'a [u8],
}

impl Position<'_> {
    pub(crate) const START: Self = Self::first_of(0);

    /// The place before every key of this rank.
    #[inline]
    pub(crate) const fn first_of(rank: u64) -> Self {
        Self { rank, key: &[] }
    }

    /// Whether this lies before `end`, where `None` is the end of the table.
    #[inline(always)]
    pub(crate) fn is_before(self, end: Option<Position<'_>>) -> bool {
        end.is_none_or(|end| self < end)
    }
}

impl Ord for Position<'_> {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        if self.rank != other.rank { self.rank.cmp(&other.rank) } else { self.key.cmp(other.key) }
    }
}

impl PartialOrd for Position<'_> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A [`Position`] that owns its key, in a `K`. The default is the start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct OwnedPosition<K = Vec<u8>> {
    pub(crate) rank: u64,
    pub(crate) key: K,
}

impl<K: Deref<Target = [u8]>> OwnedPosition<K> {
    #[inline]
    pub(crate) fn borrowed(&self) -> Position<'_> {
        Position { rank: self.rank, key: &self.key }
    }
}

impl<'a, K: From<&'a [u8]>> From<Position<'a>> for OwnedPosition<K> {
    #[inline]
    fn from(at: Position<'a>) -> Self {
        Self { rank: at.rank, key: at.key.into() }
    }
}

/// The part of the order from `start` up to, but without, `end`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span<'a> {
    pub(crate) start: Position<'a>,
    pub(crate) end: Option<Position<'a>>,
}

impl<'a> Span<'a> {
    pub(crate) const ALL: Self = Self::onward(Position::START);

    pub(crate) const fn onward(start: Position<'a>) -> Self {
        Self { start, end: None }
    }

    #[inline]
    pub(crate) fn last_rank(self) -> u64 {
        self.end.map_or(u64::MAX, |end| end.rank.saturating_sub(end.key.is_empty().into()))
    }
}

/// Checks that positions ascend within a span, as those of a leaf must.
pub(crate) struct OrderCheck<'a> {
    span: Span<'a>,
    last: Option<Position<'a>>,
}

impl<'a> OrderCheck<'a> {
    #[inline]
    pub(crate) fn within(span: Span<'a>) -> Self {
        Self { span, last: None }
    }

    /// Moves on to `at`, and says whether it may come next.
    #[inline(always)]
    pub(crate) fn step_to(&mut self, at: Position<'a>) -> bool {
        self.span.start <= at && at.is_before(self.span.end) && self.last.replace(at) < Some(at)
    }
}

/// Equality that spares the call to `memcmp` on the commonest key lengths.
#[inline(always)]
pub(crate) fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    match left.len() {
        len if len != right.len() => false,
        len @ 8..=16 => left[..8] == right[..8] && left[len - 8..][..8] == right[len - 8..][..8],
        len @ 17..=32 => {
            left[..16] == right[..16] && left[len - 16..][..16] == right[len - 16..][..16]
        }
        _ => left == right,
    }
}
