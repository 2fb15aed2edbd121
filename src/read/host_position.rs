//! The host's position at one moment: the root's, unless a record past the root's mark has one.

use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::Mutex;

use super::Version;
use crate::model::error::Result;
use crate::wal::Lsn;

/// A position is kept for good once in so many bytes of the log. One in between gives way to the next.
const BYTES_PER_KNOWN: u64 = 16 << 10;

/// The host's positions that readers have found over one root, each as of a place in the log.
#[derive(Default)]
pub(super) struct KnownPositions(Mutex<BTreeMap<Lsn, Option<u64>>>);

impl KnownPositions {
    fn latest(&self, until: Lsn) -> Option<(Lsn, Option<u64>)> {
        self.0.try_lock()?.range(..=until).next_back().map(|(&at, &position)| (at, position))
    }

    fn note(&self, at: Lsn, position: Option<u64>) {
        let Some(mut known) = self.0.try_lock() else { return };
        let earlier = known.range(..at).next_back().map(|(&earlier, _)| earlier);
        if let Some(earlier) =
            earlier.filter(|old| old.0 / BYTES_PER_KNOWN == at.0 / BYTES_PER_KNOWN)
        {
            known.remove(&earlier);
        }
        known.insert(at, position);
    }
}

impl Version {
    pub(crate) fn host_position(&self, until: Lsn) -> Result<Option<u64>> {
        let (root, known) = (&self.base.root, &self.base.known_positions);
        let (start, mut position) =
            known.latest(until).unwrap_or((root.last_mark(), root.host_position()));
        let mut last = start;
        self.for_each_position(start..until, |at, logged| {
            if at.0 / BYTES_PER_KNOWN > last.0 / BYTES_PER_KNOWN {
                known.note(at, position);
            }
            (last, position) = (at, logged.or(position));
        })?;
        known.note(until.max(start), position);
        Ok(position)
    }

    /// Visits the place of each record in `span`, with the position that it carries.
    pub(crate) fn for_each_position(
        &self,
        span: Range<Lsn>,
        mut visit: impl FnMut(Lsn, Option<u64>),
    ) -> Result<()> {
        self.buffers.iter().rev().flatten().try_for_each(|buffer| {
            buffer.log().for_each(buffer.offsets(&span), |offset, record| {
                visit(buffer.lsn(offset), record.host_position());
                Ok(())
            })
        })
    }
}
