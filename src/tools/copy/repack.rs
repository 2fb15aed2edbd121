//! Packing a table by merging its own entries into it again.
//!
//! That reaches the pages of large sets too, and can pause anywhere, even within a set or within
//! a B-tree's one bucket.

use std::sync::Arc;

use super::{Losses, StoredChanges};
use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;
use crate::model::order::{OwnedPosition, Position};
use crate::model::record::Change;
use crate::pager::{PageWriter, ValueRef};
use crate::read::{Base, Start, View};
use crate::table::{Changes, Plan, StoredTable};

/// Where a pass over a table goes on. The default is its start.
#[derive(Default)]
pub(crate) struct Bookmark {
    pub(crate) at: OwnedPosition,
    member: Vec<u8>,
}

impl Bookmark {
    pub(crate) fn first_of(rank: u64) -> Self {
        Self { at: Position::first_of(rank).into(), member: Vec::new() }
    }
}

/// Packs one slice of `table`, and returns where the next starts, if one is needed. Requires that
/// `published` reaches all the table's pages.
pub(crate) fn repack(
    published: &Arc<Base>,
    table: &mut StoredTable,
    pager: &mut PageWriter,
    plan: Plan<'_>,
    from: &Bookmark,
) -> Result<Option<Bookmark>> {
    // The table may have been cleared since `published`.
    let old = table.clone();
    let (view, mut losses) = (View::of_pages(published, &old), Losses::Refused);
    let start = Start { at: from.at.borrowed(), member: &from.member };
    let room_pages = plan.pause_at_pages.saturating_sub(pager.written_pages()).max(1);
    let mut slice = Slice {
        stored: StoredChanges::new(&view, start, &mut losses)?,
        room_bytes: room_pages.saturating_mul(PAGE_BYTES as u64),
    };
    table.merge(pager, plan, &mut slice, u64::MAX)?;
    Ok(slice.stored.current().map(|change| Bookmark {
        at: change.position().into(),
        member: change.record.member().unwrap_or_default().into(),
    }))
}

/// Ends early, as the merge itself pauses only between keys.
struct Slice<'a> {
    stored: StoredChanges<'a>,
    room_bytes: u64,
}

impl Changes for Slice<'_> {
    fn current(&self) -> Option<Change<'_>> {
        self.stored.current().filter(|_| self.room_bytes > 0)
    }

    fn advance(&mut self) -> Result<()> {
        let value_len = self.current().map_or(0, |change| change.record.pair.value().len());
        self.room_bytes = self.room_bytes.saturating_sub(value_len as u64);
        self.stored.advance()
    }

    fn write_value(&self, pager: &mut PageWriter) -> Result<ValueRef> {
        self.stored.write_value(pager)
    }
}
