//! What a merge is fed: a checkpoint's buffer, a bulk load, or a copy of another table.

use crate::buffer::Overlay;
use crate::model::error::Result;
use crate::model::limits::{MAX_INLINE_BLOCK_BYTES, MAX_INLINE_VALUE_BYTES};
use crate::model::order::prefix_rank;
use crate::model::record::{Change, Op, Record};
use crate::pager::{PageWriter, ValueRef};

/// Changes to one table, in its order, with at most one for each subject.
pub(crate) trait Changes {
    /// The longest value that goes into its leaf.
    const MAX_INLINE_BYTES: usize = MAX_INLINE_VALUE_BYTES;

    fn current(&self) -> Option<Change<'_>>;

    fn advance(&mut self) -> Result<()>;

    /// Writes the current value, a long one, unless it is in the pager's file already.
    fn write_value(&self, pager: &mut PageWriter) -> Result<ValueRef> {
        let Record { op, pair, .. } = self.current().expect("a change is being applied").record;
        match op {
            Op::InsertLong => pager.keep_value(ValueRef::parse(pair.value())),
            _ => pager.write_value(pair.value()),
        }
    }

    /// Whether the current change wins over the value that its key already has.
    #[inline(always)]
    fn replaces_old_value(&self) -> Result<bool> {
        Ok(true)
    }
}

impl Changes for Overlay<'_> {
    #[inline(always)]
    fn current(&self) -> Option<Change<'_>> {
        Overlay::current(self)
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<()> {
        Overlay::advance(self)
    }
}

impl Changes for &[Change<'_>] {
    #[inline(always)]
    fn current(&self) -> Option<Change<'_>> {
        self.first().copied()
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<()> {
        self.split_off_first();
        Ok(())
    }
}

/// The catalogue's records, in byte order.
pub(super) struct Listed<'a>(pub(super) &'a [u8]);

impl Changes for Listed<'_> {
    /// Opening reads every descriptor, so a second read would only slow it.
    const MAX_INLINE_BYTES: usize = MAX_INLINE_BLOCK_BYTES;

    fn current(&self) -> Option<Change<'_>> {
        Record::at(self.0).map(|record| Change { rank: prefix_rank(record.pair.key()), record })
    }

    fn advance(&mut self) -> Result<()> {
        Record::take(&mut self.0);
        Ok(())
    }
}
