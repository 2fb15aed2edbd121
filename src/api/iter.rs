//! Iterators. Each reads a chunk, marks where it stopped, and scans on from there when it needs
//! more, so it borrows nothing and stays small.

use std::borrow::Cow;
use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::ops::{Bound, ControlFlow, RangeBounds, RangeInclusive};
use std::sync::Arc;

use crate::api::calls::Visitor;
use crate::api::chunk::{CHUNK_BYTES, Chunk, Part, scan_between};
use crate::buffer::Buffer;
use crate::codec::{Bytes, Encode, Prefix, Type, cannot_encode, encode, owned, with_entry};
use crate::model::order::Position;
use crate::model::table_id::TableId;
use crate::read::{Start, Version, View};
use crate::tree::{Stop, finished};
use crate::wal::Lsn;
use crate::{Error, Result, Value};

/// Chunks grow from the first size to the last, so that a short read does little.
const FIRST_CHUNK_ENTRIES: usize = 16;
const LAST_CHUNK_ENTRIES: usize = 512;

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

/// What both iterators share. The entries come in the order `front`, `next` up to `end`, and `back`.
struct Chunks {
    source: Source,
    front: Chunk,
    /// The first entry that is yet to be scanned, if there may be one.
    next: Option<Mark>,
    end: Option<Mark>,
    back: Chunk,
    /// It follows `front`, and ends the iterator.
    failure: Option<Box<Error>>,
    chunk_entries: usize,
}

impl Chunks {
    #[inline]
    fn new(source: Source, bounds: Result<(Mark, Option<Mark>)>) -> Self {
        let (next, end, failure) = match bounds {
            Ok((start, end)) => (Some(start), end, None),
            Err(error) => (None, None, Some(error.into())),
        };
        let (front, back) = Default::default();
        Self { source, front, next, end, back, failure, chunk_entries: FIRST_CHUNK_ENTRIES }
    }

    /// Ends the iterator with `error`.
    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        (self.front, self.next, self.back, self.failure) = Default::default();
        error
    }

    /// Gives the empty `front` the next entries, if there are any.
    #[inline(never)]
    fn refill_front(&mut self, is_of_set: bool) -> Result<()> {
        if let Some(start) = self.next.take() {
            let (view, start) = (self.source.view()?, start.start());
            let part = if is_of_set {
                Part::Set
            } else {
                Part::Before(self.end.as_ref().map(Mark::start))
            };
            match self.front.fill(&view, (start, part), (self.chunk_entries, CHUNK_BYTES)) {
                Ok(Some(next)) if next.start() <= start => {
                    self.failure = Some(view.out_of_order().into())
                }
                Ok(next) => self.next = next,
                Err(error) => self.failure = Some(error.into()),
            }
            self.chunk_entries = (self.chunk_entries * 4).min(LAST_CHUNK_ENTRIES);
        }
        if self.front.is_empty() {
            self.failure.take().map_or(Ok(()), |error| Err(*error))?;
            std::mem::swap(&mut self.front, &mut self.back);
        }
        Ok(())
    }

    /// Gives the empty `back` the last piece that has entries, if one has.
    #[inline(never)]
    fn refill_back(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), |error| Err(*error))?;
        let Self { source, next: next @ Some(_), end, back, chunk_entries: count, .. } = self
        else {
            return Ok(());
        };
        let (view, first_end) = (source.view()?, end.clone());
        let (layers, mut empty_count) = (view.layers()?, 0);
        while back.is_empty()
            && let Some(first) = next.as_ref().map(Mark::start)
        {
            let piece_end = end.as_ref().map(Mark::start);
            let start = layers.step_back(piece_end, *count)?.filter(|start| start.start() > first);
            let piece =
                (start.as_ref().map_or(first, |start| start.start()), Part::Before(piece_end));
            // One step back leaves a single entry or a small set, and no piece can be less.
            let most_bytes = if *count == 1 { usize::MAX } else { CHUNK_BYTES };
            if back.fill(&view, piece, (usize::MAX, most_bytes))?.is_some() {
                back.clear();
                *count = (*count / 4).max(1);
                continue;
            }
            empty_count += usize::from(back.is_empty());
            if empty_count > 1 && (start.is_none() || !back.is_empty()) {
                // A scan across the empty pieces notes them as one gap, which spares the next reader them.
                let (empty, end) =
                    (piece_end.unwrap_or(first), first_end.as_ref().map(Mark::start));
                finished(scan_between(&view, empty, end, |_, _| Ok(())))?;
            }
            if back.size_bytes < CHUNK_BYTES / 2 {
                *count = (*count * 2).min(LAST_CHUNK_ENTRIES);
            }
            match start {
                Some(start) => *end = Some(Mark::new(start.at.borrowed(), &start.member)),
                None => *next = None,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn next<T>(
        &mut self,
        is_of_set: bool,
        decode: impl FnOnce(&[u8], Cow<'_, [u8]>) -> Result<T>,
    ) -> Option<Result<T>> {
        if self.front.is_empty()
            && let Err(error) = self.refill_front(is_of_set)
        {
            return Some(Err(self.fail(error)));
        }
        let (key, value) = self.front.pop_front()?;
        match decode(key, value) {
            Ok(item) => Some(Ok(item)),
            Err(error) => Some(Err(self.fail(error))),
        }
    }
}

/// The keys and values of a table at one moment, from either end. It ends after an error.
#[must_use]
pub struct Iter<K = Bytes, V = Bytes>(Chunks, PhantomData<fn() -> (K, V)>);

impl<K: Type, V: Type> Iter<K, V> {
    /// `bounds` gives the first place, and the one that the iterator stops before.
    pub(crate) fn new(
        source: Source,
        bounds: impl FnOnce(&Source) -> Result<(Mark, Option<Mark>)>,
    ) -> Self {
        let bounds = bounds(&source);
        Self(Chunks::new(source, bounds), PhantomData)
    }

    #[inline(always)]
    fn decode((key, value): (&[u8], Cow<'_, [u8]>)) -> Result<(K::Owned, V::Owned)> {
        Ok((owned::<K>(key)?, owned::<V>(value)?))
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
        let Chunks { source, front, next, end, back, failure, .. } = self.0;
        let mut visitor = Visitor::default();
        let mut visit =
            |key: &[u8], value: &[u8]| visitor.take(with_entry::<K, V, _>(key, value, &mut visit)?);
        let scan = || {
            front.visit(&mut visit)?;
            failure.map_or(Ok(()), |error| Err(Stop::Failed(error)))?;
            if let Some(next) = &next {
                scan_between(
                    &source.view()?,
                    next.start(),
                    end.as_ref().map(Mark::start),
                    &mut visit,
                )?;
            }
            back.visit(&mut visit)
        };
        finished(scan())?;
        visitor.outcome()
    }
}

impl<K: Type, V: Type> Iterator for Iter<K, V> {
    type Item = Result<(K::Owned, V::Owned)>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next(
            false,
            #[inline(always)]
            |key, value| Self::decode((key, value)),
        )
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl<K: Type, V: Type> DoubleEndedIterator for Iter<K, V> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let chunks = &mut self.0;
        if chunks.back.is_empty()
            && let Err(error) = chunks.refill_back()
        {
            return Some(Err(chunks.fail(error)));
        }
        let chunk = if chunks.back.is_empty() { &mut chunks.front } else { &mut chunks.back };
        let decoded = Self::decode(chunk.pop_back()?);
        Some(decoded.map_err(|error| chunks.fail(error)))
    }
}

impl<K: Type, V: Type> FusedIterator for Iter<K, V> {}

/// The values of one multimap key at one moment, in the order of their bytes. It ends after an error.
#[must_use]
pub struct Values<V = Bytes>(Chunks, PhantomData<fn() -> V>);

impl<V: Type> Values<V> {
    #[inline]
    pub(crate) fn new(source: Source, start: impl FnOnce(&Source) -> Result<Mark>) -> Self {
        let bounds = start(&source).map(|start| (start, None));
        Self(Chunks::new(source, bounds), PhantomData)
    }
}

impl<V: Type> Iterator for Values<V> {
    type Item = Result<V::Owned>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next(
            true,
            #[inline(always)]
            |_, value| owned::<V>(value),
        )
    }
}

impl<V: Type> FusedIterator for Values<V> {}

impl<K, V> fmt::Debug for Iter<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

impl<V> fmt::Debug for Values<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Values").finish_non_exhaustive()
    }
}
