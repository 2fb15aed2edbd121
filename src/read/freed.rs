//! How much of the file the logged changes will free once they are merged.

use super::Version;
use crate::model::error::Result;
use crate::model::record::{Op, Record};
use crate::pager::ValueRef;
use crate::table::Set;
use crate::wal::Lsn;

/// Looking up the keys of this much log takes a few milliseconds.
const STEP_BYTES: u32 = 64 << 10;
/// A low guess at what a member of a large set takes.
const BYTES_PER_MEMBER: u64 = 8;

impl Version {
    /// Goes through a few of the visible records from `start` on. Returns the bytes of the long values
    /// and large sets that they remove or shorten, and where they end. With none left, it is `None`.
    pub(crate) fn freed_bytes(&self, start: Lsn) -> Result<Option<(u64, Lsn)>> {
        let mut rest = self
            .buffers
            .iter()
            .rev()
            .flatten()
            .map(|buffer| (buffer, buffer.offsets(&(start..self.visible()))));
        let Some((buffer, offsets)) = rest.find(|(_, offsets)| !offsets.is_empty()) else {
            return Ok(None);
        };
        let (mut freed_bytes, mut last) = (0_u64, offsets.start);
        buffer.log().for_each(
            offsets.start..offsets.end.min(offsets.start + STEP_BYTES),
            |offset, record| {
                last = offset;
                if (record.op.sets_value() || record.op == Op::Remove)
                    && self.base.catalogue.get(record.table).is_some()
                {
                    let len = match record.op {
                        Op::InsertLong => ValueRef::parse(record.pair.value()).len(),
                        _ => record.pair.value().len(),
                    };
                    let gain = self.external_bytes(record)?.saturating_sub(len as u64);
                    freed_bytes = freed_bytes.saturating_add(gain);
                }
                Ok(())
            },
        )?;
        Ok(Some((freed_bytes, buffer.lsn(buffer.log().end_of(last)?))))
    }

    /// What the key of `record` has in the pages, outside its leaf.
    fn external_bytes(&self, record: Record<'_>) -> Result<u64> {
        let view = self.view(record.table, Lsn::MAX)?;
        let stored = view.stored(view.order().position(record.pair.key()))?;
        let Some(stored) = stored.filter(|stored| stored.is_external) else { return Ok(0) };
        if !record.table.holds_sets() {
            return Ok(ValueRef::parse(&stored.bytes).len() as u64);
        }
        let members = Set::of(&self.base.pages, Some(&stored))?.count(&self.base.pages)?;
        Ok(members.saturating_mul(BYTES_PER_MEMBER))
    }
}
