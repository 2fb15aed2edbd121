//! One table within a transaction.

use std::fmt;
use std::marker::PhantomData;

use super::work::Work;
use crate::api::calls::{NO_BYTES, Owned, Target, impl_reads, impl_writes};
use crate::api::handle::TableRef;
use crate::api::iter::Source;
use crate::api::retain::{Removed, decode_entries};
use crate::codec::{Encode, encode, with_entry};
use crate::kind::{AnyKind, OneValue};
use crate::model::order::Position;
use crate::model::record::Op;
use crate::read::View;
use crate::table::ListEdit;
use crate::tree::finished;
use crate::{Result, Value};

/// One table within a [`Transaction`](crate::Transaction), with the calls of [`Table`](crate::Table).
///
/// Reads see the transaction's own writes. An iterator shows those that were made before it, and
/// borrows nothing, so the transaction can write while it lives.
pub struct TransactionTable<'t, 'a, K> {
    work: &'t mut Work<'a>,
    at: &'t TableRef,
    kind: PhantomData<K>,
}

impl_reads!(TransactionTable<'_, '_>, owned -> Owned<K::Value>);
impl_writes!(TransactionTable<'_, '_>, [&mut] -> Result<()>);

#[expect(clippy::missing_errors_doc, reason = "the transaction's text lists them")]
impl<'t, 'a, K: AnyKind> TransactionTable<'t, 'a, K> {
    pub(super) fn new(work: &'t mut Work<'a>, at: &'t TableRef) -> Self {
        Self { work, at, kind: PhantomData }
    }

    #[inline(always)]
    fn read<T>(&self, read: impl FnOnce(&View<'_>) -> Result<T>) -> Result<T> {
        read(&self.work.view(self.at.id)?)
    }

    #[inline(always)]
    fn look_up<T>(
        &self,
        key: &[u8],
        keep: impl FnOnce(&[u8]) -> Result<T>,
        in_full: impl FnOnce(&View<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.read(|view| view.look_up(key, keep, || in_full(view)))
    }

    fn source(&self) -> Source {
        self.work.source(self.at.id)
    }

    #[inline]
    fn write(
        &mut self,
        op: Op,
        key: Result<impl AsRef<[u8]>>,
        value: Result<impl AsRef<[u8]>>,
    ) -> Result<()> {
        let (key, value) = (key?, value?);
        self.at
            .key_form
            .with(key.as_ref(), |key| self.work.push(op, self.at.id, key, value.as_ref()))
    }

    /// Removes every entry.
    pub fn clear(&mut self) -> Result<()> {
        self.work.edit_list([(self.at.id, ListEdit::Clear)])
    }

    /// Removes the entries for which `keep` is false, and returns how many.
    pub fn retain(
        &mut self,
        mut keep: impl FnMut(&Target<K::ListedKey>, &Target<K::Value>) -> bool,
    ) -> Result<u64> {
        Ok(self.extract_if(|key, value| !keep(key, value))?.len() as u64)
    }

    /// Removes the entries that `is_chosen`, and returns them. They are gone once the transaction commits.
    pub fn extract_if(
        &mut self,
        mut is_chosen: impl FnMut(&Target<K::ListedKey>, &Target<K::Value>) -> bool,
    ) -> Result<Removed<K>> {
        let (id, mut chosen) = (self.at.id, Vec::<(Value, Value)>::new());
        finished(self.work.view(id)?.scan(Position::START.into(), None, &mut |key, value| {
            if with_entry::<K::ListedKey, K::Value, _>(key, value, &mut is_chosen)? {
                chosen.push((key.into(), value.into()));
            }
            Ok(())
        }))?;
        self.work.all_or_none(|work| {
            for (key, value) in &chosen {
                let (op, member) = Op::removal_from(id, value);
                work.push(op, id, key, member)?;
            }
            decode_entries::<K>(chosen)
        })
    }
}

/// Writes that read first.
#[expect(clippy::missing_errors_doc, reason = "the transaction's text lists them")]
impl<K: OneValue> TransactionTable<'_, '_, K> {
    fn set(&mut self, key: &[u8], value: Option<&impl Encode<K::Value>>) -> Result<()> {
        match value {
            Some(value) => self.write(Op::Insert, Ok(key), encode(value)),
            None => self.write(Op::Remove, Ok(key), NO_BYTES),
        }
    }

    /// Inserts only if `key` has no value, and says whether it did.
    pub fn try_insert(
        &mut self,
        key: impl Encode<K::Key>,
        value: impl Encode<K::Value>,
    ) -> Result<bool> {
        let key = encode(&key)?;
        if self.contains_stored(key.as_ref())? {
            return Ok(false);
        }
        self.set(key.as_ref(), Some(&value)).map(|()| true)
    }

    /// Sets `key` to `new` only if it is `expected`, and says whether it did. `None` is absence.
    pub fn compare_and_swap(
        &mut self,
        key: impl Encode<K::Key>,
        expected: Option<&Target<K::Value>>,
        new: Option<&Target<K::Value>>,
    ) -> Result<bool>
    where
        for<'v> &'v Target<K::Value>: Encode<K::Value>,
    {
        let (key, expected) =
            (encode(&key)?, expected.as_ref().map(encode::<K::Value>).transpose()?);
        let expected = expected.as_ref().map(AsRef::as_ref);
        if self.read(|view| Ok(view.get(key.as_ref())?.as_deref() != expected))? {
            return Ok(false);
        }
        self.set(key.as_ref(), new.as_ref()).map(|()| true)
    }

    /// Gives `key` what `change` makes of its value, and returns that. `None` is absence.
    pub fn update<V: Encode<K::Value>>(
        &mut self,
        key: impl Encode<K::Key>,
        change: impl FnOnce(Option<Owned<K::Value>>) -> Option<V>,
    ) -> Result<Option<V>> {
        let key = encode(&key)?;
        let old = self.get_stored(key.as_ref())?;
        let was_there = old.is_some();
        let new = change(old);
        if was_there || new.is_some() {
            self.set(key.as_ref(), new.as_ref())?;
        }
        Ok(new)
    }

    /// Removes `key`, and returns the value that it had.
    pub fn take(&mut self, key: impl Encode<K::Key>) -> Result<Option<Owned<K::Value>>> {
        let key = encode(&key)?;
        let old = self.get_stored(key.as_ref())?;
        if old.is_some() {
            self.write(Op::Remove, Ok(key), NO_BYTES)?;
        }
        Ok(old)
    }
}

impl<K: AnyKind> fmt::Debug for TransactionTable<'_, '_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TransactionTable").field(&self.at.id.kind()).finish()
    }
}
