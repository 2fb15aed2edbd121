//! Changing an overflow, whose entries may shadow those of the main tree.

use std::borrow::Cow;

use super::TableEdits;
use super::edits::Outcome;
use crate::model::error::Result;
use crate::model::order::Position;
use crate::model::record::{Change, Pair};
use crate::pager::PageWriter;
use crate::tree::{Builder, Edits, Entry};

/// A table's edits, as edits of an overflow.
pub(super) struct OverflowEdits<'e, 'a> {
    edits: TableEdits<'e, &'a [Change<'a>]>,
    /// For each change, the value that the main tree has for its key.
    shadowed: &'a [Option<Cow<'a, [u8]>>],
    /// The main tree's entry for the current key.
    older: Vec<u8>,
}

impl<'e, 'a> OverflowEdits<'e, 'a> {
    pub(super) fn new(
        edits: TableEdits<'e, &'a [Change<'a>]>,
        shadowed: &'a [Option<Cow<'a, [u8]>>],
    ) -> Self {
        Self { edits, shadowed, older: Vec::new() }
    }

    pub(super) fn member_growth(&self) -> u64 {
        self.edits.member_growth()
    }
}

impl Edits for OverflowEdits<'_, '_> {
    #[inline]
    fn next(&self) -> Option<Position<'_>> {
        self.edits.next()
    }

    #[inline]
    fn apply(
        &mut self,
        old: Option<Entry<'_>>,
        out: &mut Builder,
        pager: &mut PageWriter,
    ) -> Result<()> {
        let left: &[Change<'_>] = self.edits.changes();
        let at = left[0].position();
        let Some(value) = &self.shadowed[self.shadowed.len() - left.len()] else {
            return self.edits.apply(old, out, pager);
        };
        let seen = match old {
            Some(old) if old.is_tombstone() => {
                out.tally.count_entry(1, at.key.len());
                None
            }
            Some(old) => Some(old),
            None => {
                at.key.clone_into(&mut self.older);
                self.older.extend_from_slice(value);
                out.tally.count_entry(-1, self.older.len());
                let pair = Pair { bytes: &self.older, key_len: at.key.len() };
                Some(Entry { pair, is_external: false })
            }
        };
        if self.edits.apply_to_key(seen, out, pager)? == Outcome::Absent {
            out.tally.count_entry(-1, at.key.len());
            out.push(pager, at.rank, Entry::tombstone(at.key))?;
        }
        Ok(())
    }
}
