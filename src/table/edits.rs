//! Turning a table's changes into edits of its trees.

use zerocopy::IntoBytes;

use super::Changes;
use super::external::{LargeSet, Set, free_external};
use crate::model::error::Result;
use crate::model::limits::{MAX_INLINE_BLOCK_BYTES, MAX_INLINE_SET_BYTES, MAX_INLINE_SET_MEMBERS};
use crate::model::order::{Order, Position, Span, same_bytes};
use crate::model::record::{Change, Op, Pair, put_varint};
use crate::pager::{PageReader, PageWriter};
use crate::tree::{Builder, Edits, Entry, Fill, Merge, Rewrite, Tally};

pub(super) struct TableEdits<'a, C> {
    changes: &'a mut C,
    pages: &'a PageReader,
    /// Present if the table holds sets.
    sets: Option<SetMerger>,
    /// The edits pause, between two keys, once the pager has written this much.
    pause_at_pages: u64,
    is_paused: bool,
}

/// Whether a key has an entry once its changes are applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Present,
    Absent,
}

/// What rewriting one key's set needs, kept from key to key.
struct SetMerger {
    builder: Builder,
    /// The key, and after it any members that were gathered.
    entry: Vec<u8>,
    small_set: Vec<u8>,
    /// Members gained, less members lost.
    growth: u64,
}

impl<'a, C: Changes> TableEdits<'a, C> {
    pub(super) fn new(
        changes: &'a mut C,
        pages: &'a PageReader,
        holds_sets: bool,
        pause_at_pages: u64,
    ) -> Self {
        let sets = holds_sets.then(|| SetMerger {
            builder: Builder::new(Order::Bytes, Fill::Even, Tally::default()),
            entry: Vec::new(),
            small_set: Vec::new(),
            growth: 0,
        });
        Self { changes, pages, sets, pause_at_pages, is_paused: false }
    }

    /// To be added with wrapping, as it may stand for a loss.
    pub(super) fn member_growth(&self) -> u64 {
        self.sets.as_ref().map_or(0, |sets| sets.growth)
    }

    /// The changes that are left.
    pub(super) fn changes(&self) -> &C {
        self.changes
    }

    /// Applies all the changes to the next key, whose entry was `old`.
    #[inline(always)]
    pub(super) fn apply_to_key(
        &mut self,
        old: Option<Entry<'_>>,
        out: &mut Builder,
        pager: &mut PageWriter,
    ) -> Result<Outcome> {
        match &mut self.sets {
            Some(sets) => sets.apply(self.changes, self.pages, old, out, pager),
            None => self.apply_to_value(old, out, pager),
        }
    }

    #[inline(always)]
    fn apply_to_value(
        &mut self,
        old: Option<Entry<'_>>,
        out: &mut Builder,
        pager: &mut PageWriter,
    ) -> Result<Outcome> {
        let Some(change) = self.changes.current() else { return Ok(Outcome::Absent) };
        let pair = change.record.pair;
        match old {
            Some(old) if !self.changes.replaces_old_value()? => {
                out.push(pager, change.rank, old)?;
                return self.changes.advance().map(|()| Outcome::Present);
            }
            Some(old) if old.is_external => {
                free_external(self.pages, pager, false, old.pair.value())?
            }
            _ => {}
        }
        match change.record.op {
            Op::Insert if pair.value().len() <= C::MAX_INLINE_BYTES => {
                out.push(pager, change.rank, Entry { pair, is_external: false })?;
            }
            Op::Insert | Op::InsertSpilled | Op::InsertLong => {
                let pointer = self.changes.write_value(pager)?;
                out.push_apart(pager, change.position(), pointer.as_bytes(), true)?;
            }
            _ => return self.changes.advance().map(|()| Outcome::Absent),
        }
        self.changes.advance().map(|()| Outcome::Present)
    }
}

impl<C: Changes> Edits for TableEdits<'_, C> {
    #[inline(always)]
    fn next(&self) -> Option<Position<'_>> {
        self.changes.current().filter(|_| !self.is_paused).map(Change::position)
    }

    #[inline(always)]
    fn apply(
        &mut self,
        old: Option<Entry<'_>>,
        out: &mut Builder,
        pager: &mut PageWriter,
    ) -> Result<()> {
        self.apply_to_key(old, out, pager)?;
        self.is_paused = pager.written_pages() >= self.pause_at_pages;
        Ok(())
    }
}

impl SetMerger {
    /// Applies all the changes to the current key.
    #[inline(never)]
    fn apply(
        &mut self,
        changes: &mut impl Changes,
        pages: &PageReader,
        old: Option<Entry<'_>>,
        out: &mut Builder,
        pager: &mut PageWriter,
    ) -> Result<Outcome> {
        let Some(Change { rank, record }) = changes.current() else { return Ok(Outcome::Absent) };
        let key_len = record.pair.key_len;
        record.pair.key().clone_into(&mut self.entry);
        let mut set = match old {
            Some(old) => Set::read(pages, old.pair.value(), old.is_external)?,
            None => {
                let count = gather_first_members(changes, rank, &mut self.entry)?;
                self.growth = self.growth.wrapping_add(count);
                let pair = Pair { bytes: &self.entry, key_len };
                let at = Position { rank, key: pair.key() };
                if changes.current().is_none_or(|next| next.position() != at) {
                    out.push(pager, rank, Entry { pair, is_external: false })?;
                    return Ok(Outcome::Present);
                }
                Set::Small(pair.value())
            }
        };
        let at = Position { rank, key: &self.entry[..key_len] };
        self.growth = self.growth.wrapping_sub(set.count(pages)?);
        if changes.current().is_some_and(|next| next.record.op == Op::Remove) {
            if let Some(old) = old.filter(|old| old.is_external) {
                free_external(pages, pager, true, old.pair.value())?;
            }
            set = Set::EMPTY;
            changes.advance()?;
        }

        merge_members(set, &mut MemberEdits::new(changes, at), pages, pager, &mut self.builder)?;

        self.small_set.clear();
        let mut count = 0;
        let is_small = self.builder.take_if_small(stays_inline, |member| {
            put_varint(&mut self.small_set, member.pair.key_len as u32);
            self.small_set.extend_from_slice(member.pair.key());
            count += 1;
        });
        if !is_small {
            let set = LargeSet {
                tree: self.builder.finish_compactly(pager)?,
                count: self.builder.tally.entries,
            };
            count = set.count.get();
            out.push_apart(pager, at, set.as_bytes(), true)?;
        } else if count > 0 {
            out.push_apart(pager, at, &self.small_set, false)?;
        }
        self.growth = self.growth.wrapping_add(count);
        Ok(if count > 0 { Outcome::Present } else { Outcome::Absent })
    }
}

/// Appends the members that are added to a new key to `entry`, which holds that key, for as long
/// as they make a small set. Most sets are complete then, and need no merge. Returns their number.
#[inline(always)]
fn gather_first_members(changes: &mut impl Changes, rank: u64, entry: &mut Vec<u8>) -> Result<u64> {
    let (key_len, mut count, mut weight) = (entry.len(), 0, 0);
    while let Some(Change { record, .. }) = changes.current().filter(|next| next.rank == rank) {
        let member = record.pair.value();
        weight += member.len() + 1;
        if record.op != Op::AddMember
            || count > 0 && !same_bytes(record.pair.key(), &entry[..key_len])
            || !stays_inline(count + 1, weight)
        {
            break;
        }
        put_varint(entry, member.len() as u32);
        entry.extend_from_slice(member);
        count += 1;
        changes.advance()?;
    }
    Ok(count as u64)
}

/// Whether a set stays in its bucket, given its members' bytes and one more for each.
pub(super) fn stays_inline(member_count: usize, bytes: usize) -> bool {
    bytes
        <= if member_count <= MAX_INLINE_SET_MEMBERS {
            MAX_INLINE_BLOCK_BYTES
        } else {
            MAX_INLINE_SET_BYTES
        }
}

/// Pushes the members of `set`, edited, and leaves their number to the builder's tally.
fn merge_members(
    set: Set<'_>,
    edits: &mut impl Edits,
    pages: &PageReader,
    pager: &mut PageWriter,
    out: &mut Builder,
) -> Result<()> {
    out.tally = Tally::default();
    out.start_at(Position::START);
    let mut merge = Merge { pages, order: Order::Bytes, rewrite: Rewrite::Nothing, pager, out };
    match set {
        Set::Small(bytes) => {
            merge.entries(Set::small_members(bytes).map(member_entry), None, edits)
        }
        Set::Large(set) => {
            merge.out.tally.entries = set.count;
            merge.tree(set.tree, Span::ALL, edits)
        }
    }
}

#[inline]
fn member_entry(member: &[u8]) -> Entry<'_> {
    Entry { pair: Pair { bytes: member, key_len: member.len() }, is_external: false }
}

/// The changes to one key's members, as edits of its set.
struct MemberEdits<'a, C> {
    changes: &'a mut C,
    key: Position<'a>,
    is_at_key: bool,
}

impl<'a, C: Changes> MemberEdits<'a, C> {
    fn new(changes: &'a mut C, key: Position<'a>) -> Self {
        let mut edits = Self { changes, key, is_at_key: false };
        edits.look();
        edits
    }

    #[inline(always)]
    fn look(&mut self) {
        self.is_at_key = self.changes.current().is_some_and(|next| next.position() == self.key);
    }
}

impl<C: Changes> Edits for MemberEdits<'_, C> {
    #[inline(always)]
    fn next(&self) -> Option<Position<'_>> {
        let change = self.changes.current().filter(|_| self.is_at_key)?;
        Some(Order::Bytes.position(change.record.pair.value()))
    }

    #[inline(always)]
    fn apply(
        &mut self,
        _: Option<Entry<'_>>,
        out: &mut Builder,
        pager: &mut PageWriter,
    ) -> Result<()> {
        if let Some(change) = self.changes.current().filter(|next| next.record.op == Op::AddMember)
        {
            let member = change.record.pair.value();
            out.push(pager, Order::Bytes.rank(member), member_entry(member))?;
        }
        self.changes.advance()?;
        self.look();
        Ok(())
    }
}
