//! Keeping long values out of the sort, which would only move them about.
//!
//! Where a load allows it, each goes straight to the index file, and its record holds the pointer.
//! Otherwise the merge writes it in its key's order. Until then a value of a few pages stays in its
//! record, as it would take a read of its own, and a longer one waits in a spill.

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Job;
use super::producer::Share;
use super::spill::{Reader, Spill, Stretch};
use crate::model::error::{Error, Result};
use crate::model::limits::{MAX_INLINE_VALUE_BYTES, PAGE_BYTES};
use crate::model::record::Op;

/// The longest value that stays in its record.
pub(super) const MOST_CARRIED_BYTES: usize = 3 * PAGE_BYTES;

/// What a leaf holds of a long value.
type Pointer = [u8; 12];

/// Writes a long value to the index file.
pub(crate) type PlaceValue = Box<dyn Fn(&[u8]) -> Result<Pointer> + Send + Sync>;

/// The value of an [`Op::InsertSpilled`].
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct SpilledValue {
    pub(super) producer: U32,
    stretch: Stretch,
}

/// One producer's long values.
#[derive(Default)]
pub(super) struct LongValues {
    pub(super) spill: Option<Spill>,
    pub(super) count: u64,
    /// How much more their records take than pointers would.
    pub(super) excess_bytes: u64,
}

/// Whether a record's value will lie outside its leaf.
#[inline]
pub(super) fn is_long(op: Op, value: &[u8]) -> bool {
    value.len() > MAX_INLINE_VALUE_BYTES && op == Op::Insert
}

/// The bytes that a record's value will take in its leaf.
pub(super) fn leaf_bytes(op: Op, value: &[u8]) -> usize {
    if is_long(op, value) || op == Op::InsertSpilled { size_of::<Pointer>() } else { value.len() }
}

impl LongValues {
    /// Puts a long value away, and returns the op and the value of its record, unless it stays there.
    pub(super) fn put_away(
        &mut self,
        (job, producer, share): (&Job, u32, Share),
        value: &[u8],
    ) -> Result<Option<(Op, Vec<u8>)>> {
        let stand_in = match &job.place_value {
            Some(place) => Some((Op::InsertLong, place(value)?.to_vec())),
            None if value.len() <= MOST_CARRIED_BYTES => None,
            None => {
                let spill = match &mut self.spill {
                    Some(spill) => spill,
                    none => none.insert(Spill::of_values(job, share)?),
                };
                spill.append(value)?;
                let spilled =
                    SpilledValue { producer: producer.into(), stretch: spill.end_stretch() };
                Some((Op::InsertSpilled, spilled.as_bytes().to_vec()))
            }
        };
        let record_bytes = stand_in.as_ref().map_or(value.len(), |(_, bytes)| bytes.len());
        self.count += 1;
        self.excess_bytes += (record_bytes - size_of::<Pointer>()) as u64;
        Ok(stand_in)
    }

    /// Requires a flushed spill.
    pub(super) fn reader(&self, value: SpilledValue) -> Result<Reader<'_>> {
        self.spill.as_ref().map(|spill| spill.reader(value.stretch)).ok_or(Error::Panicked)
    }
}
