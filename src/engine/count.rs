//! Counting. Only merges keep counts, so buffered changes are resolved against the pages here.

use super::View;
use crate::catalogue::Set;
use crate::error::Result;
use crate::order::Position;
use crate::record::Op;

impl View<'_> {
    /// The keys, or for a table of sets the pairs.
    pub(crate) fn len(&self) -> Result<u64> {
        let known = self.base.lens.try_lock().and_then(|lens| lens.get(&self.table.id).copied());
        let known = known.filter(|(at, _)| *at <= self.span.end);
        let (since, mut len) = known.unwrap_or((self.span.start, self.table.len()));
        let before = Self { span: self.span.start..since, ..self.clone() };
        self.with_overlay(&(since..self.span.end), Position::START, |mut overlay| {
            while let Some(change) = overlay.current() {
                let key = change.record.pair.key();
                len = len.wrapping_add(self.count(key)?).wrapping_sub(before.count(key)?);
                while overlay.current().is_some_and(|next| next.position() == change.position()) {
                    overlay.advance()?;
                }
            }
            Ok(())
        })?;
        // A transaction's view has no end, and its count is nobody else's.
        if self.span.end != crate::wal::Lsn::MAX
            && let Some(mut lens) = self.base.lens.try_lock()
        {
            lens.insert(self.table.id, (self.span.end.max(self.span.start), len));
        }
        Ok(len)
    }

    /// The number of values that `key` has.
    pub(crate) fn count(&self, key: &[u8]) -> Result<u64> {
        if !self.table.id.holds_sets() {
            return Ok(self.contains_key(key)?.into());
        }
        let sought = self.sought(key);
        let stored = self.stored(sought.at)?;
        self.with_overlay_of(sought, |mut overlay| {
            let set = if overlay.take_removal(sought.at)? {
                Set::EMPTY
            } else {
                Set::of(stored.as_ref())
            };
            let mut count = set.count();
            while let Some((op, member)) = overlay.member_change(sought.at) {
                let was_there = set.contains(&self.base.pages, member)?;
                count =
                    count.wrapping_add((op == Op::AddMember).into()).wrapping_sub(was_there.into());
                overlay.advance()?;
            }
            Ok(count)
        })
    }
}
