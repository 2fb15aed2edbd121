//! One change to a table, as batches, logs and the bulk loader's spills hold it.
//!
//! ```text
//! record = op:u8 [table:varint] key_len:varint value_len:varint key value
//! ```
//!
//! The op's high bit says that a table follows. A record is an outcome, never a delta or a
//! condition, so applying it twice does no harm.

use crate::model::error::Result;
use crate::model::limits::{MAX_KEY_BYTES, MAX_MULTIMAP_VALUE_BYTES, MAX_VALUE_BYTES, check_size};
use crate::model::mark::Start;
use crate::model::order::Position;
use crate::model::table_id::TableId;

const HAS_TABLE: u8 = 0x80;
/// The length of a pointer to a long value.
pub(crate) const POINTER_BYTES: usize = 12;

/// A *member* is one of the values in a multimap key's set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Insert = 1,
    /// Removes a key with its value, or with its whole set.
    Remove = 2,
    AddMember = 3,
    RemoveMember = 4,
    /// The value is the host's log position.
    HostPosition = 5,
    /// The value closes one write to the log.
    Seal = 6,
    /// An insert whose value says where the bulk loader put the real one. Never in a log.
    InsertSpilled = 7,
    /// An insert whose value is the pointer to a long value that is in the index file already.
    InsertLong = 8,
    /// The key is the new table's name, and the value its fingerprint secret.
    CreateTable = 9,
    /// The key is the table's new name.
    RenameTable = 10,
    /// The key and the value name the table's types.
    SetTypes = 11,
    ClearTable = 12,
    DropTable = 13,
}

impl Op {
    /// The op that stores a key and a value in `table`.
    #[inline(always)]
    pub(crate) fn insert_into(table: TableId) -> Self {
        if table.holds_sets() { Self::AddMember } else { Self::Insert }
    }

    /// The op and the value of the record that takes an entry with `value` out of `table`.
    pub(crate) fn removal_from(table: TableId, value: &[u8]) -> (Self, &[u8]) {
        if table.holds_sets() { (Self::RemoveMember, value) } else { (Self::Remove, &[]) }
    }

    #[inline(always)]
    fn from_byte(byte: u8) -> Option<Self> {
        Some(match byte {
            1 => Self::Insert,
            2 => Self::Remove,
            3 => Self::AddMember,
            4 => Self::RemoveMember,
            5 => Self::HostPosition,
            6 => Self::Seal,
            7 => Self::InsertSpilled,
            8 => Self::InsertLong,
            9 => Self::CreateTable,
            10 => Self::RenameTable,
            11 => Self::SetTypes,
            12 => Self::ClearTable,
            13 => Self::DropTable,
            _ => return None,
        })
    }

    /// Whether the op gives a key its one value.
    #[inline(always)]
    pub(crate) fn sets_value(self) -> bool {
        matches!(self, Self::Insert | Self::InsertLong)
    }

    #[inline]
    pub(crate) fn is_for_member(self) -> bool {
        matches!(self, Self::AddMember | Self::RemoveMember)
    }

    /// Whether the record is about one key of its table.
    #[inline(always)]
    pub(crate) fn changes_table(self) -> bool {
        !matches!(self, Self::HostPosition | Self::Seal) && !self.changes_list()
    }

    /// Whether the record is about a table as a whole, and so changes the list of tables.
    #[inline]
    pub(crate) fn changes_list(self) -> bool {
        self as u8 >= Self::CreateTable as u8
    }

    #[inline]
    pub(crate) fn check_sizes(self, key_len: usize, value_len: usize) -> Result<()> {
        check_size("key", key_len, MAX_KEY_BYTES)?;
        if self.is_for_member() {
            return check_size("multimap value", value_len, MAX_MULTIMAP_VALUE_BYTES);
        }
        check_size("value", value_len, MAX_VALUE_BYTES)
    }
}

/// A key followed by its value. They lie together everywhere, so that one copy moves both.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pair<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) key_len: usize,
}

impl<'a> Pair<'a> {
    #[inline]
    pub(crate) fn key(self) -> &'a [u8] {
        &self.bytes[..self.key_len]
    }

    #[inline]
    pub(crate) fn value(self) -> &'a [u8] {
        &self.bytes[self.key_len..]
    }
}

/// What a record is about: a key, and perhaps a member. Of two with one subject, the later wins.
pub(crate) type Subject<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    pub(crate) op: Op,
    pub(crate) table: TableId,
    pub(crate) pair: Pair<'a>,
}

impl<'a> Record<'a> {
    /// Takes a record off the front of `input`.
    #[inline(always)]
    pub(crate) fn take(input: &mut &'a [u8]) -> Option<Self> {
        let (op, table, key_len, value_len, rest) = match **input {
            [op, key_len, value_len, ref rest @ ..] if (op | key_len | value_len) < 0x80 => {
                (op, 0, key_len.into(), value_len.into(), rest)
            }
            [op, ref rest @ ..] => {
                let mut rest = rest;
                let table = if op & HAS_TABLE != 0 { take_varint(&mut rest)? } else { 0 };
                let (key_len, value_len) = (take_varint(&mut rest)?, take_varint(&mut rest)?);
                (op & !HAS_TABLE, table, key_len as usize, value_len as usize, rest)
            }
            [] => return None,
        };
        let (bytes, rest) = rest.split_at_checked(key_len.checked_add(value_len)?)?;
        let op = Op::from_byte(op)?;
        *input = rest;
        Some(Self { op, table: TableId(table), pair: Pair { bytes, key_len } })
    }

    #[inline(always)]
    pub(crate) fn at(mut bytes: &'a [u8]) -> Option<Self> {
        Self::take(&mut bytes)
    }

    #[inline(always)]
    pub(crate) fn member(self) -> Option<&'a [u8]> {
        self.op.is_for_member().then(|| self.pair.value())
    }

    #[inline(always)]
    pub(crate) fn subject(self) -> Subject<'a> {
        (self.pair.key(), self.member())
    }

    /// The position in the host's log, if this record carries one.
    #[inline]
    pub(crate) fn host_position(self) -> Option<u64> {
        (self.op == Op::HostPosition)
            .then(|| self.pair.value().try_into().ok())?
            .map(u64::from_le_bytes)
    }

    /// Whether a writer could have logged this.
    pub(crate) fn is_loggable(self) -> bool {
        let (key_len, value_len) = (self.pair.key_len, self.pair.value().len());
        self.op.check_sizes(key_len, value_len).is_ok()
            && match self.op {
                Op::Insert => !self.table.holds_sets(),
                Op::AddMember | Op::RemoveMember => self.table.holds_sets(),
                Op::HostPosition => value_len == size_of::<u64>(),
                Op::Remove | Op::Seal => true,
                Op::InsertLong => !self.table.holds_sets() && value_len == POINTER_BYTES,
                Op::InsertSpilled => false,
                // Replay checks these as it decodes them.
                op => op.changes_list(),
            }
    }
}

/// All of a record before its key, built in a register.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    bits: u128,
    len: usize,
}

impl Head {
    pub(crate) const MAX_BYTES: usize = size_of::<u128>();

    /// Requires sizes within the limits.
    #[inline(always)]
    pub(crate) fn new(op: Op, table: TableId, key_len: usize, value_len: usize) -> Self {
        if table == TableId::DEFAULT && key_len | value_len < 0x80 {
            return Self { bits: (op as usize | key_len << 8 | value_len << 16) as u128, len: 3 };
        }
        let head = match table {
            TableId::DEFAULT => Self { bits: op as u128, len: 1 },
            _ => Self { bits: (op as u8 | HAS_TABLE).into(), len: 1 }.with_varint(table.0),
        };
        head.with_varint(key_len as u32).with_varint(value_len as u32)
    }

    /// Seven bits a byte, lowest first.
    #[inline(always)]
    fn with_varint(self, mut number: u32) -> Self {
        let (mut bits, mut len) = (0, 0);
        while number >= 0x80 {
            bits |= u64::from(number as u8 | 0x80) << (8 * len);
            (number, len) = (number >> 7, len + 1);
        }
        bits |= u64::from(number) << (8 * len);
        Self { bits: self.bits | u128::from(bits) << (8 * self.len), len: self.len + len + 1 }
    }

    #[inline]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn padded(self) -> [u8; Self::MAX_BYTES] {
        self.bits.to_le_bytes()
    }

    #[inline(always)]
    fn put(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.padded());
        out.truncate(out.len() - Self::MAX_BYTES + self.len);
    }
}

/// Requires sizes within the limits.
#[inline(always)]
pub(crate) fn put_record(out: &mut Vec<u8>, op: Op, table: TableId, key: &[u8], value: &[u8]) {
    out.reserve(Head::MAX_BYTES + key.len() + value.len());
    Head::new(op, table, key.len(), value.len()).put(out);
    out.extend_from_slice(key);
    out.extend_from_slice(value);
}

#[inline(always)]
pub(crate) fn put_varint(out: &mut Vec<u8>, number: u32) {
    Head { bits: 0, len: 0 }.with_varint(number).put(out);
}

#[inline(always)]
pub(crate) fn take_varint(input: &mut &[u8]) -> Option<u32> {
    let mut number = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *input.split_off_first()?;
        number |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// A record with its key's rank: one step of a sorted stream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Change<'a> {
    pub(crate) rank: u64,
    pub(crate) record: Record<'a>,
}

impl<'a> Change<'a> {
    #[inline(always)]
    pub(crate) fn position(self) -> Position<'a> {
        Position { rank: self.rank, key: self.record.pair.key() }
    }

    #[inline(always)]
    pub(crate) fn place(self) -> Start<'a> {
        Start { at: self.position(), member: self.record.member().unwrap_or_default() }
    }
}
