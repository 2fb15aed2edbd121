//! Vacuuming: removing the entries that a predicate rejects, a bounded step at a time.

use crate::api::calls::{Owned, Target};
use crate::api::iter::Mark;
use crate::api::snapshot::Moment;
use crate::codec::{owned, with_entry};
use crate::kind::AnyKind;
use crate::model::order::Position;
use crate::model::record::Op;
use crate::tree::{Stop, finished};
use crate::{CompositeKey, Result, Table, Transaction, Value};

const ENTRIES_PER_STEP: usize = 16_384;
/// A step ends early once it holds this much of the entries that are to go.
const BYTES_PER_STEP: usize = 1 << 20;

/// How far [`Table::retain_step`] or [`Table::extract_step`] has come. It is a place in the table's order, so it stays
/// right through splits, checkpoints and reopenings of the same file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RetainCursor(Option<Mark>);

impl Default for RetainCursor {
    fn default() -> Self {
        Self::new()
    }
}

impl RetainCursor {
    /// A cursor at the start of a table.
    pub fn new() -> Self {
        Self(Some(Mark::first_of(0)))
    }

    /// Whether the whole table has been seen.
    pub fn is_done(&self) -> bool {
        self.0.is_none()
    }

    /// The cursor as bytes, for the host to store.
    pub fn to_bytes(&self) -> Vec<u8> {
        let fields = match &self.0 {
            Some(mark) => CompositeKey::new()
                .field(mark.at.rank.to_le_bytes())
                .field(&mark.at.key)
                .field(&mark.member),
            None => CompositeKey::new().null(),
        };
        fields.as_ref().to_vec()
    }

    /// Reads what [`Self::to_bytes`] gave, or returns `None` if `bytes` are something else.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        match CompositeKey::fields(bytes)?[..] {
            [None] => Some(Self(None)),
            [Some(rank), Some(key), Some(member)] => {
                let rank = u64::from_le_bytes(rank.try_into().ok()?);
                Some(Self(Some(Mark::new(Position { rank, key }, member))))
            }
            _ => None,
        }
    }
}

/// The entries that a call has taken out of a table of the kind `K`.
pub(super) type Removed<K> = Vec<(Owned<<K as AnyKind>::ListedKey>, Owned<<K as AnyKind>::Value>)>;

pub(super) fn decode_entries<K: AnyKind>(entries: Vec<(Value, Value)>) -> Result<Removed<K>> {
    let decode = |(key, value): (Value, Value)| {
        Ok((owned::<K::ListedKey>(&*key)?, owned::<K::Value>(&*value)?))
    };
    entries.into_iter().map(decode).collect()
}

/// Removal by predicate, beside other writes.
///
/// An entry that is written again after the predicate saw it stays. In the rare case that a checkpoint
/// or a load has hidden whether it was, the predicate is asked again while other writers wait. So do not
/// act on an entry from within the predicate: act on those that `extract_if` or `extract_step` returns.
impl<K: AnyKind> Table<K> {
    /// Removes the entries for which `keep` is false, in many commits, and returns how many.
    ///
    /// # Errors
    /// As for [`Self::retain_step`].
    pub fn retain(
        &self,
        mut keep: impl FnMut(&Target<K::ListedKey>, &Target<K::Value>) -> bool,
    ) -> Result<u64> {
        let (mut cursor, mut removed) = (RetainCursor::new(), 0);
        while !cursor.is_done() {
            removed += self.retain_step(&mut cursor, ENTRIES_PER_STEP, &mut keep)?;
        }
        Ok(removed)
    }

    /// Shows `keep` up to `max_entries` entries from `cursor` on, at least one, removes those that
    /// it rejects in one commit, and returns how many.
    ///
    /// # Errors
    /// As for [any write](crate::HashIndex#errors). The cursor has then not moved.
    pub fn retain_step(
        &self,
        cursor: &mut RetainCursor,
        max_entries: usize,
        mut keep: impl FnMut(&Target<K::ListedKey>, &Target<K::Value>) -> bool,
    ) -> Result<u64> {
        Ok(self.extract_step(cursor, max_entries, |key, value| !keep(key, value))?.len() as u64)
    }

    /// Removes the entries that `is_chosen` in one commit, and returns exactly those that it removed.
    /// They are held in memory, so take many with [`Self::extract_step`].
    ///
    /// # Errors
    /// As for [any write](crate::HashIndex#errors).
    pub fn extract_if(
        &self,
        is_chosen: impl FnMut(&Target<K::ListedKey>, &Target<K::Value>) -> bool,
    ) -> Result<Removed<K>> {
        self.extract(&mut RetainCursor::new(), (usize::MAX, usize::MAX), is_chosen)
    }

    /// Shows `is_chosen` up to `max_entries` entries from `cursor` on, at least one, removes those
    /// that it chooses in one commit, and returns exactly those that it removed.
    ///
    /// # Errors
    /// As for [any write](crate::HashIndex#errors). The cursor has then not moved.
    pub fn extract_step(
        &self,
        cursor: &mut RetainCursor,
        max_entries: usize,
        is_chosen: impl FnMut(&Target<K::ListedKey>, &Target<K::Value>) -> bool,
    ) -> Result<Removed<K>> {
        self.extract(cursor, (max_entries.max(1), BYTES_PER_STEP), is_chosen)
    }

    fn extract(
        &self,
        cursor: &mut RetainCursor,
        (most_entries, most_bytes): (usize, usize),
        mut is_chosen: impl FnMut(&Target<K::ListedKey>, &Target<K::Value>) -> bool,
    ) -> Result<Removed<K>> {
        let mut is_chosen = |key: &[u8], value: &[u8]| {
            with_entry::<K::ListedKey, K::Value, _>(key, value, &mut is_chosen)
        };
        let Some(start) = &cursor.0 else { return Ok(Vec::new()) };
        let snapshot = self.snapshot();
        let view = snapshot.view()?;
        let (mut chosen, mut next) = (Vec::new(), None);
        let (mut seen, mut chosen_bytes) = (0, 0);
        finished(view.scan(start.start(), None, &mut |key, value| {
            if seen >= most_entries || chosen_bytes >= most_bytes {
                next = Some(Mark::of_entry(&view, key, value));
                return Err(Stop::Satisfied);
            }
            seen += 1;
            if is_chosen(key, value)? {
                chosen_bytes += key.len() + value.len() + size_of::<(Value, Value)>();
                chosen.push((key.into(), value.into()));
            }
            Ok(())
        }))?;
        if next.as_ref().is_some_and(|next| next.start() <= start.start()) {
            return Err(view.out_of_order());
        }
        let removed = match chosen.is_empty() {
            true => Vec::new(),
            false => self.remove_unchanged(snapshot.moment, chosen, is_chosen)?,
        };
        cursor.0 = next;
        Ok(removed)
    }

    fn remove_unchanged(
        &self,
        seen_at: Moment,
        chosen: Vec<(Value, Value)>,
        mut is_chosen: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<Removed<K>> {
        let (mut transaction, id) = (Transaction::begin(&self.handle)?, self.at.id);
        let work = transaction.work();
        let knows_all_writes = work.version.buffers_all_since(&seen_at.version, id);
        let mut removed = Vec::new();
        for (key, value) in chosen {
            let (view, member) = (work.view(id)?, id.holds_sets().then_some(&*value));
            let is_there = match member {
                Some(member) => view.contains_pair(&key, member)?,
                None => view.get(&key)?.is_some_and(|current| value == current),
            };
            if is_there
                && !view.was_written_since(seen_at.until, &key, member)?
                && (knows_all_writes || is_chosen(&key, &value)?)
            {
                let (op, member) = Op::removal_from(id, &value);
                work.push(op, id, &key, member)?;
                removed.push((key, value));
            }
        }
        let removed = decode_entries::<K>(removed)?;
        // On a full volume, the commit needs the pages that only this moment still holds.
        drop(seen_at);
        transaction.commit().map(|()| removed)
    }
}
