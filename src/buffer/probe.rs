//! What a buffer is asked about: a key, a member of its set, or the removals of that set.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::model::order::{Hasher, same_bytes};
use crate::model::record::Record;
use crate::model::table_id::TableId;

pub(super) const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
/// The bits by which the codes of a set's removals, and of its members, differ from their key's.
const REMOVALS: u32 = 1;
const MEMBER: u32 = 2;

/// A question that a slot answers. The three kinds never share a code for one key.
#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    pub(super) code: u32,
    table: TableId,
    key: &'a [u8],
    member: Option<&'a [u8]>,
}

impl<'a> Probe<'a> {
    /// Asks for every record about `key`, whose hash is `hash`.
    #[inline(always)]
    pub(crate) fn key(table: TableId, key: &'a [u8], hash: u64) -> Self {
        // Neither one key in many tables, nor keys that come in hash order, may crowd one place.
        let mixed = hash ^ u64::from(table.0).wrapping_mul(GOLDEN_RATIO);
        Self::coded(table, key, mixed as u32)
    }

    #[inline]
    pub(super) fn coded(table: TableId, key: &'a [u8], code: u32) -> Self {
        Self { code, table, key, member: None }
    }

    /// Asks for the removals of this multimap key's whole set.
    #[inline]
    pub(crate) fn removals(self) -> Self {
        Self { code: self.code ^ REMOVALS, ..self }
    }

    /// Asks for the records about one member of this multimap key.
    #[inline]
    pub(crate) fn member(self, member: &'a [u8], hasher: &Hasher) -> Self {
        // The key gave its low bits. A member equal to it must not cancel them.
        let code = self.code ^ ((hasher.hash(member) >> 32) as u32 | MEMBER);
        Self { code, member: Some(member), ..self }
    }

    /// A code that owes nothing to the key's hash, but for the bits that tell the kinds apart.
    #[cold]
    pub(super) fn second_code(&self) -> u32 {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let hash = HASHER.hash_one((self.table, self.key, self.member)) as u32;
        hash & !(REMOVALS | MEMBER) | self.code & (REMOVALS | MEMBER)
    }

    #[inline(always)]
    pub(super) fn matches(&self, record: Record<'_>) -> bool {
        record.table == self.table
            && same_bytes(record.pair.key(), self.key)
            && self.member.is_none_or(|member| member == record.pair.value())
    }
}
