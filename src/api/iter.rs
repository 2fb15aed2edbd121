//! Iterators. Each reads a chunk, marks where it stopped, and scans on from there when it needs
//! more, so it borrows nothing and stays small.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::fmt;
use std::iter::FusedIterator;
use std::ops::{Bound, ControlFlow, RangeBounds, RangeInclusive};
use std::sync::Arc;

use crate::api::calls::Visitor;
use crate::buffer::Buffer;
use crate::codec::{Bytes, Encode, Prefix, Type, cannot_encode, encode, owned, with_entry};
use crate::model::order::Position;
use crate::model::table_id::TableId;
use crate::read::{Start, Version, View};
use crate::tree::{Flow, Stop, finished};
use crate::wal::Lsn;
use crate::{Error, Result, Value};

/// Chunks grow from the first size to the last, so that a short read does little.
const FIRST_CHUNK_ENTRIES: usize = 8;
const LAST_CHUNK_ENTRIES: usize = 512;
const CHUNK_BYTES: usize = 256 << 10;

/// A mark that allocates only for a long key.
pub(crate) type Mark = crate::model::mark::Mark<Value>;

impl Mark {
    pub(crate) fn of_entry(view: &View<'_>, key: &[u8], value: &[u8]) -> Self {
        let Start { at, member } = view.place_of(key, value);
        Self::new(at, member)
    }
}

/// One table at one moment, which an iterator keeps.
pub(crate) struct Source {
    pub(crate) version: Arc<Version>,
    pub(crate) until: Lsn,
    /// A transaction's own writes.
    pub(crate) own: Option<Box<Buffer>>,
    pub(crate) table: TableId,
}

impl Source {
    #[inline]
    fn view(&self) -> Result<View<'_>> {
        Ok(self.version.view(self.table, self.until)?.with_own(self.own.as_deref()))
    }

    #[inline]
    pub(crate) fn at_key(&self, key: &[u8]) -> Mark {
        Mark::new(self.table.order(&self.version.base.hasher).position(key), &[])
    }

    /// The first place past `key`. No byte string lies between another and that one with a zero.
    pub(crate) fn after_key(&self, key: &[u8]) -> Mark {
        let mut mark = self.at_key(key);
        mark.at.key.append(&[0]);
        mark
    }

    pub(crate) fn after_entry(&self, key: &[u8], value: &[u8]) -> Mark {
        if !self.table.holds_sets() {
            return self.after_key(key);
        }
        let mut mark = Mark { member: value.into(), ..self.at_key(key) };
        mark.member.append(&[0]);
        mark
    }
}

/// What both iterators share.
struct Chunks<T> {
    source: Source,
    ready: VecDeque<T>,
    /// The first entry that is not in `ready`, if there may be one.
    next: Option<Mark>,
    /// It follows all that is ready, and ends the iterator.
    failure: Option<Box<Error>>,
    chunk_entries: usize,
}

impl<T> Chunks<T> {
    #[inline]
    fn new(source: Source, start: Result<Mark>) -> Self {
        let (next, failure) = match start {
            Ok(start) => (Some(start), None),
            Err(error) => (None, Some(error.into())),
        };
        Self { source, ready: VecDeque::new(), next, failure, chunk_entries: FIRST_CHUNK_ENTRIES }
    }

    /// Has `scan` offer entries until the chunk is full, and keeps what `copy` makes of them.
    #[inline(never)]
    fn refill(
        &mut self,
        scan: impl FnOnce(&View<'_>, Start<'_>, &mut dyn FnMut(&[u8], &[u8]) -> Flow) -> Flow,
        copy: impl Fn(&[u8], &[u8]) -> Result<T>,
    ) {
        let Some(start) = self.next.take() else { return };
        let mut chunk_bytes = 0;
        let scanned = self.source.view().and_then(|view| {
            finished(scan(&view, start.start(), &mut |key, value| {
                if self.ready.len() >= self.chunk_entries || chunk_bytes >= CHUNK_BYTES {
                    self.next = Some(Mark::of_entry(&view, key, value));
                    return Err(Stop::Satisfied);
                }
                chunk_bytes += key.len() + value.len();
                self.ready.push_back(copy(key, value)?);
                Ok(())
            }))?;
            match self.next.take_if(|next| next.start() <= start.start()) {
                Some(_) => Err(view.out_of_order()),
                None => Ok(()),
            }
        });
        self.failure = scanned.err().map(Box::new);
        self.chunk_entries = (self.chunk_entries * 4).min(LAST_CHUNK_ENTRIES);
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Result<T>> {
        self.ready.pop_front().map(Ok).or_else(|| self.failure.take().map(|error| Err(*error)))
    }
}

/// The keys and values of a table at one moment. It ends after an error.
#[must_use]
pub struct Iter<K: Type = Bytes, V: Type = Bytes> {
    chunks: Chunks<(K::Owned, V::Owned)>,
    end: Option<Mark>,
}

impl<K: Type, V: Type> Iter<K, V> {
    /// `bounds` gives the first place, and the one that the iterator stops before.
    pub(crate) fn new(
        source: Source,
        bounds: impl FnOnce(&Source) -> Result<(Mark, Option<Mark>)>,
    ) -> Self {
        let (start, end) = match bounds(&source) {
            Ok((start, end)) => (Ok(start), end),
            Err(error) => (Err(error), None),
        };
        Self { chunks: Chunks::new(source, start), end }
    }

    pub(crate) fn of_ranks(source: Source, ranks: RangeInclusive<u64>) -> Self {
        let end = ranks.end().checked_add(1).map(Mark::first_of);
        Self::new(source, |_| Ok((Mark::first_of(*ranks.start()), end)))
    }

    pub(crate) fn of_range<B: Encode<K>>(source: Source, keys: impl RangeBounds<B>) -> Self {
        Self::new(source, |source| {
            let start = match keys.start_bound() {
                Bound::Included(key) => source.at_key(encode(key)?.as_ref()),
                Bound::Excluded(key) => source.after_key(encode(key)?.as_ref()),
                Bound::Unbounded => Mark::new(Position::START, &[]),
            };
            let end = match keys.end_bound() {
                Bound::Included(key) => Some(source.after_key(encode(key)?.as_ref())),
                Bound::Excluded(key) => Some(source.at_key(encode(key)?.as_ref())),
                Bound::Unbounded => None,
            };
            Ok((start, end))
        })
    }

    pub(crate) fn of_prefix(source: Source, prefix: impl Prefix<K>) -> Self {
        Self::new(source, |source| {
            let stored = prefix.to_prefix().map_err(cannot_encode::<K>)?;
            let prefix = stored.as_ref();
            // The keys end where the last byte that can be raised is.
            let end = prefix.iter().rposition(|&byte| byte < u8::MAX).map(|last| {
                let mut next = Value::from(&prefix[..last]);
                next.append(&[prefix[last] + 1]);
                source.at_key(&next)
            });
            Ok((source.at_key(prefix), end))
        })
    }

    /// Visits the remaining entries without copying them.
    ///
    /// # Errors
    /// The one that the iterator would have ended with.
    pub fn visit(self, mut visit: impl FnMut(&K::Target, &V::Target)) -> Result<()> {
        let visited = self.try_visit(|key, value| {
            visit(key, value);
            Ok(ControlFlow::Continue(()))
        });
        visited.map(drop)
    }

    /// As [`Self::visit`], until `visit` breaks or fails. It returns `Break` if `visit` did.
    ///
    /// # Errors
    /// That of `visit`, or the one that the iterator would have ended with.
    pub fn try_visit<E: From<Error>>(
        self,
        mut visit: impl FnMut(&K::Target, &V::Target) -> Result<ControlFlow<()>, E>,
    ) -> Result<ControlFlow<()>, E> {
        let Chunks { source, ready, next, failure, .. } = self.chunks;
        let (mut visitor, end) = (Visitor::default(), self.end.as_ref().map(|end| end.start().at));
        let scan = || {
            (ready.iter())
                .try_for_each(|(key, value)| visitor.take(visit(key.borrow(), value.borrow())))?;
            failure.map_or(Ok(()), |error| Err(Stop::Failed(error)))?;
            let Some(next) = next else { return Ok(()) };
            source.view()?.scan(next.start(), end, &mut |key, value| {
                visitor.take(with_entry::<K, V, _>(key, value, &mut visit)?)
            })
        };
        finished(scan())?;
        visitor.outcome()
    }
}

impl<K: Type, V: Type> Iterator for Iter<K, V> {
    type Item = Result<(K::Owned, V::Owned)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.chunks.ready.is_empty() {
            let end = self.end.as_ref().map(|end| end.start().at);
            self.chunks.refill(
                |view, start, mut offer| view.scan(start, end, &mut offer),
                |key, value| Ok((owned::<K>(key)?, owned::<V>(value)?)),
            );
        }
        self.chunks.pop()
    }
}

impl<K: Type, V: Type> FusedIterator for Iter<K, V> {}

/// The values of one multimap key at one moment, in the order of their bytes. It ends after an error.
#[must_use]
pub struct Values<V: Type = Bytes>(Chunks<V::Owned>);

impl<V: Type> Values<V> {
    #[inline]
    pub(crate) fn new(source: Source, start: impl FnOnce(&Source) -> Result<Mark>) -> Self {
        let start = start(&source);
        Self(Chunks::new(source, start))
    }
}

impl<V: Type> Iterator for Values<V> {
    type Item = Result<V::Owned>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.ready.is_empty() {
            self.0.refill(
                |view, Start { at, member }, offer| {
                    view.scan_members(at.key, member, &mut |value| offer(at.key, value))
                },
                |_, value| owned::<V>(value),
            );
        }
        self.0.pop()
    }
}

impl<V: Type> FusedIterator for Values<V> {}

impl<K: Type, V: Type> fmt::Debug for Iter<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

impl<V: Type> fmt::Debug for Values<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Values").finish_non_exhaustive()
    }
}
