//! The kinds of table, as types. A table's kind decides which calls it has.
//!
//! Each kind takes the [types](crate::codec) of its keys and values, as in `Map<u64, String>`. Plain
//! `Map` holds bytes, and opens a typed table as bytes too.

use std::marker::PhantomData;

use crate::TableKind;
use crate::codec::{Bytes, Type};

mod sealed {
    pub trait Sealed {}
}

/// A [`Schema`], or [`Any`]. The calls that every table has are bound by this.
pub trait AnyKind: sealed::Sealed + 'static {
    /// The type of the keys.
    type Key: Type;
    /// The type of the keys that a scan gives: the same, but bytes for a fingerprint.
    type ListedKey: Type;
    /// The type of the values.
    type Value: Type;
}

/// A kind of table, with any types.
pub trait Schema: AnyKind {
    /// The kind, as a value.
    const TABLE_KIND: TableKind;
}

/// The kinds in which a key has one value, with any types.
pub trait OneValue: Schema {}

/// The kinds in which a key has a set of values, with any types.
pub trait ManyValues: Schema {}

/// A kind of table that holds bytes.
pub trait Kind: Schema<Key = Bytes, ListedKey = Bytes, Value = Bytes> {
    /// The same, as a value.
    const KIND: TableKind = Self::TABLE_KIND;
}

/// The kinds that hold bytes, and in which a key has one value.
pub trait SingleValued: Kind + OneValue {}

/// The kinds that hold bytes, and in which a key has a set of values.
pub trait MultiValued: Kind + ManyValues {}

/// One value for each key: a unique index. The default table is of this kind.
#[derive(Clone, Copy, Debug)]
pub struct Map<K = Bytes, V = Bytes>(PhantomData<fn() -> (K, V)>);

/// A sorted set of values for each key: a secondary index. A set may be of any size.
#[derive(Clone, Copy, Debug)]
pub struct Multi<K = Bytes, V = Bytes>(PhantomData<fn() -> (K, V)>);

/// A multimap that stores a 64-bit hash in place of each key, however long.
///
/// Two keys may share a fingerprint, so a lookup gives *candidates* that the host checks
/// against its own rows. The values must identify those rows. No call treats a fingerprint as
/// one key, because a collision would then lose data.
#[derive(Clone, Copy, Debug)]
pub struct Fingerprints<K = Bytes, V = Bytes>(PhantomData<fn() -> (K, V)>);

/// One value for each key, in the keys' order: a B+tree, with ranges and prefixes in both directions.
/// Its lookups are slower than a [`Map`]'s.
#[derive(Clone, Copy, Debug)]
pub struct Ordered<K = Bytes, V = Bytes>(PhantomData<fn() -> (K, V)>);

/// Stands for whichever kind a table turns out to have. See [`AnyTable`](crate::AnyTable).
#[derive(Clone, Copy, Debug)]
pub enum Any {}

impl sealed::Sealed for Any {}

impl AnyKind for Any {
    type Key = Bytes;
    type ListedKey = Bytes;
    type Value = Bytes;
}

macro_rules! impl_kind {
    ($kind:ident: $values:ident + $byte_values:ident, listing $listed_key:ident) => {
        impl<K, V> sealed::Sealed for $kind<K, V> {}

        impl<K: Type, V: Type> AnyKind for $kind<K, V> {
            type Key = K;
            type ListedKey = $listed_key;
            type Value = V;
        }

        impl<K: Type, V: Type> Schema for $kind<K, V> {
            const TABLE_KIND: TableKind = TableKind::$kind;
        }

        impl<K: Type, V: Type> $values for $kind<K, V> {}
        impl Kind for $kind {}
        impl $byte_values for $kind {}
    };
}

impl_kind!(Map: OneValue + SingleValued, listing K);
impl_kind!(Multi: ManyValues + MultiValued, listing K);
impl_kind!(Fingerprints: ManyValues + MultiValued, listing Bytes);
impl_kind!(Ordered: OneValue + SingleValued, listing K);
