//! The calls on one table, written once for the handle, the snapshot, the batch and the transaction.
//!
//! Each macro fills an `impl` block. A type that reads has the field `at`, and the methods `read`, which
//! lends out its view, `look_up`, which is [`Version::look_up`](crate::read::Version::look_up) for it, and
//! `source`, for an iterator to keep. A type that writes has the method `write`.

/// The reads of every kind of table. `K` is the kind.
macro_rules! reads {
    () => {
        /// All entries, in the order of their keys' hashes, or in an `Ordered` table of their keys. A key
        /// with many values comes once with each, and a fingerprint stands in for its key. Later writes
        /// do not change what the iterator gives.
        pub fn iter(&self) -> $crate::Iter<K::ListedKey, K::Value> {
            self.iter_hashes(0..=u64::MAX)
        }

        /// The entries that [`Self::iter`] gives after all those of `key`, which need not be there.
        ///
        /// A key keeps its place in the order through writes, reopenings and backups. So the last key
        /// of one page is all that the next request needs.
        pub fn iter_after(
            &self,
            key: impl Encode<K::ListedKey>,
        ) -> $crate::Iter<K::ListedKey, K::Value> {
            $crate::Iter::new(self.source(), |source| {
                Ok((source.after_key(encode(&key)?.as_ref()), None))
            })
        }

        /// The entries that [`Self::iter`] gives after this one. Where keys have sets, the rest of the
        /// key's values come first.
        pub fn iter_after_entry(
            &self,
            key: impl Encode<K::ListedKey>,
            value: impl Encode<K::Value>,
        ) -> $crate::Iter<K::ListedKey, K::Value> {
            $crate::Iter::new(self.source(), |source| {
                Ok((source.after_entry(encode(&key)?.as_ref(), encode(&value)?.as_ref()), None))
            })
        }

        /// The entries whose keys' hashes, or in an `Ordered` table first eight bytes, lie in `hashes`.
        pub fn iter_hashes(
            &self,
            hashes: std::ops::RangeInclusive<u64>,
        ) -> $crate::Iter<K::ListedKey, K::Value> {
            $crate::Iter::of_ranks(self.source(), hashes)
        }

        /// Visits all that [`Self::iter`] gives, without copying.
        pub fn for_each(
            &self,
            visit: impl FnMut(&Target<K::ListedKey>, &Target<K::Value>),
        ) -> Result<()> {
            self.iter().visit(visit)
        }

        /// As [`Self::for_each`], until `visit` breaks or fails. It returns `Break` if `visit` did.
        pub fn try_for_each<E: From<$crate::Error>>(
            &self,
            visit: impl FnMut(&Target<K::ListedKey>, &Target<K::Value>) -> Result<ControlFlow<()>, E>,
        ) -> Result<ControlFlow<()>, E> {
            self.iter().try_visit(visit)
        }

        /// The number of entries that [`Self::iter`] gives. It looks up the keys that were written
        /// since the table was last counted, by any reader. The first count in the middle of a
        /// checkpoint may look up all that the checkpoint merges.
        pub fn len(&self) -> Result<u64> {
            self.read(|view| view.len())
        }

        /// Whether there is no entry.
        pub fn is_empty(&self) -> Result<bool> {
            self.read(|view| view.is_empty())
        }

        /// What the table holds.
        pub fn kind(&self) -> $crate::TableKind {
            self.at.id.kind()
        }

        /// The names of the table's types, or `None` if it was never given any.
        pub fn types(&self) -> Result<Option<$crate::TableTypes>> {
            self.read(|view| Ok(view.table.types.as_deref().cloned()))
        }
    };
}

/// The lookups where a key has one value. They give an `$output`, which `$decode` makes.
macro_rules! value_reads {
    ($decode:ident -> $output:ty) => {
        /// The value of `key`.
        #[inline(always)]
        pub fn get(&self, key: impl Encode<K::Key>) -> Result<Option<$output>> {
            self.get_stored(encode(&key)?.as_ref())
        }

        #[inline(always)]
        fn get_stored(&self, key: &[u8]) -> Result<Option<$output>> {
            use $crate::codec::$decode as decode;
            self.look_up(
                key,
                #[inline(always)]
                |value| decode::<K::Value>(std::borrow::Cow::Borrowed(value)),
                |view| view.get_in_full(key)?.map(decode::<K::Value>).transpose(),
            )
        }

        /// The values of many keys as of one moment, in the keys' order. The lookups wait for memory
        /// together, which makes this several times faster than a `get` for each.
        pub fn get_many(
            &self,
            keys: impl IntoIterator<Item: Encode<K::Key>>,
        ) -> Result<Vec<Option<$output>>> {
            self.read(|view| {
                let decode = $crate::codec::$decode::<K::Value>;
                $crate::api::calls::get_many(view, keys.into_iter(), decode)
            })
        }

        /// Whether `key` has a value. It does not read a long one.
        #[inline]
        pub fn contains_key(&self, key: impl Encode<K::Key>) -> Result<bool> {
            self.contains_stored(encode(&key)?.as_ref())
        }

        #[inline]
        fn contains_stored(&self, key: &[u8]) -> Result<bool> {
            let found =
                self.look_up(key, |_| Ok(()), |view| Ok(view.stored_or_buffered(key)?.map(drop)));
            found.map(|found| found.is_some())
        }
    };
}

/// The reads where a key has a set.
macro_rules! set_reads {
    () => {
        /// Whether `value` is in the set of `key`.
        pub fn contains_pair(
            &self,
            key: impl Encode<K::Key>,
            value: impl Encode<K::Value>,
        ) -> Result<bool> {
            let (key, value) = (encode(&key)?, encode(&value)?);
            let contains = |key: &[u8]| self.read(|view| view.contains_pair(key, value.as_ref()));
            self.at.key_form.with(key.as_ref(), contains)
        }

        /// Visits the values, or the candidates, of `key` in order, without copying.
        #[inline]
        pub fn for_each_value(
            &self,
            key: impl Encode<K::Key>,
            mut visit: impl FnMut(&Target<K::Value>),
        ) -> Result<()> {
            let visit = |value: &Target<K::Value>| {
                visit(value);
                Ok(ControlFlow::Continue(()))
            };
            self.try_for_each_value(key, visit).map(drop)
        }

        /// As [`Self::for_each_value`], until `visit` breaks or fails. It returns `Break` if `visit` did.
        #[inline]
        pub fn try_for_each_value<E: From<$crate::Error>>(
            &self,
            key: impl Encode<K::Key>,
            mut visit: impl FnMut(&Target<K::Value>) -> Result<ControlFlow<()>, E>,
        ) -> Result<ControlFlow<()>, E> {
            let mut visitor = $crate::api::calls::Visitor::default();
            self.at.key_form.with(encode(&key)?.as_ref(), |key| {
                self.read(|view| {
                    $crate::tree::finished(view.scan_members(key, &[], &mut |value| {
                        let value = $crate::codec::borrowed::<K::Value>(value)?;
                        visitor.take(visit(std::borrow::Borrow::borrow(&value)))
                    }))
                })
            })?;
            visitor.outcome()
        }
    };
}

/// Iterating over one key's set, under the names that its kind has for that. `K` and `V` are the types.
macro_rules! set_iterators {
    ($(#[$doc:meta])* $all:ident, $after:ident) => {
        $(#[$doc])*
        pub fn $all(&self, key: impl Encode<K>) -> $crate::Values<V> {
            $crate::Values::new(self.source(), |source| {
                Ok(self.at.key_form.with(encode(&key)?.as_ref(), |key| source.at_key(key)))
            })
        }

        #[doc = concat!("What [`Self::", stringify!($all), "`] gives after `value`, which need not be there.")]
        pub fn $after(&self, key: impl Encode<K>, value: impl Encode<V>) -> $crate::Values<V> {
            $crate::Values::new(self.source(), |source| {
                let (key, value) = (encode(&key)?, encode(&value)?);
                Ok(self.at.key_form.with(key.as_ref(), |key| source.after_entry(key, value.as_ref())))
            })
        }
    };
}

/// All the reads of a type, which is given by its path and its lifetimes.
macro_rules! impl_reads {
    ($table:ident<$($life:lifetime),*>, $decode:ident -> $output:ty) => {
        #[expect(clippy::missing_errors_doc, reason = "the type's own text lists them")]
        const _: () = {
            use std::ops::{ControlFlow, RangeBounds};

            use $crate::api::calls::{Target, reads, set_iterators, set_reads, value_reads};
            use $crate::codec::{Encode, Prefix, Type, encode};
            use $crate::kind::{AnyKind, Fingerprints, ManyValues, Multi, OneValue, Ordered};
            use $crate::Result;

            impl<K: AnyKind> $table<$($life,)* K> {
                reads!();
            }

            impl<K: OneValue> $table<$($life,)* K> {
                value_reads!($decode -> $output);
            }

            impl<K: ManyValues> $table<$($life,)* K> {
                set_reads!();
            }

            impl<K: Type, V: Type> $table<$($life,)* Multi<K, V>> {
                set_iterators! {
                    /// The values of `key` in order, read as they are needed.
                    get_all, get_all_after
                }

                /// The number of values that `key` has. It looks up those written since the last count.
                pub fn count(&self, key: impl Encode<K>) -> Result<u64> {
                    self.read(|view| view.count(encode(&key)?.as_ref()))
                }
            }

            impl<K: Type, V: Type> $table<$($life,)* Fingerprints<K, V>> {
                set_iterators! {
                    /// The values of `key`, and of any other key with the same fingerprint, in order.
                    candidates, candidates_after
                }

                /// What a copy of the table needs: see
                /// [`BulkOptions::fingerprints_under`](crate::BulkOptions::fingerprints_under).
                pub fn fingerprint_secret(&self) -> Result<u128> {
                    self.read(|view| Ok(view.table.fingerprint_secret))
                }
            }

            impl<K: Type, V: Type> $table<$($life,)* Ordered<K, V>> {
                /// The entries whose keys lie in `keys`, in ascending order. `rev` turns that around.
                pub fn range<B: Encode<K>>(&self, keys: impl RangeBounds<B>) -> $crate::Iter<K, V> {
                    $crate::Iter::of_range(self.source(), keys)
                }

                /// The entries whose keys start with `prefix`, in ascending order.
                pub fn prefix(&self, prefix: impl Prefix<K>) -> $crate::Iter<K, V> {
                    $crate::Iter::of_prefix(self.source(), prefix)
                }
            }

            impl $table<$($life,)* $crate::kind::Any> {
                /// The values of `key` in byte order: at most one in a map or an `Ordered` table, all
                /// of them in a multimap, and the candidates in a fingerprint table.
                pub fn values_of(&self, key: impl AsRef<[u8]>) -> $crate::AnyValues {
                    let key = key.as_ref();
                    let start = |source: &_| Ok(self.at.key_form.with(key, |key| $crate::api::iter::Source::at_key(source, key)));
                    $crate::AnyValues::new(
                        self.at.id,
                        || self.read(|view| Ok(view.get(key)?.map($crate::Value::from))),
                        || $crate::Values::new(self.source(), start),
                    )
                }
            }
        };
    };
}

/// All the writes that do not read, for a type whose calls take `self` by `&` or `&mut`, and give `$output`.
macro_rules! impl_writes {
    ($table:ident<$($life:lifetime),*>, [$($by:tt)+] $(-> $output:ty)?) => {
        #[allow(clippy::missing_errors_doc, reason = "the type's own text lists them")]
        const _: () = {
            use $crate::api::calls::NO_BYTES;
            use $crate::codec::{Encode, Type, encode};
            use $crate::kind::{Any, AnyKind, ManyValues, Multi, OneValue};
            use $crate::model::record::Op;

            impl<K: AnyKind> $table<$($life,)* K> {
                /// Sets the value of `key`, or adds `value` to its set.
                #[inline]
                pub fn insert($($by)+ self, key: impl Encode<K::Key>, value: impl Encode<K::Value>) $(-> $output)? {
                    self.write(Op::insert_into(self.at.id), encode(&key), encode(&value))
                }
            }

            impl<K: OneValue> $table<$($life,)* K> {
                /// Removes `key` if it is there.
                #[inline]
                pub fn remove($($by)+ self, key: impl Encode<K::Key>) $(-> $output)? {
                    self.write(Op::Remove, encode(&key), NO_BYTES)
                }
            }

            impl<K: ManyValues> $table<$($life,)* K> {
                /// Takes `value` out of the set of `key`, if it is there.
                pub fn remove_pair($($by)+ self, key: impl Encode<K::Key>, value: impl Encode<K::Value>) $(-> $output)? {
                    self.write(Op::RemoveMember, encode(&key), encode(&value))
                }
            }

            impl<K: Type, V: Type> $table<$($life,)* Multi<K, V>> {
                /// Removes `key` with all its values.
                pub fn remove_all($($by)+ self, key: impl Encode<K>) $(-> $output)? {
                    self.write(Op::Remove, encode(&key), NO_BYTES)
                }
            }

            impl $table<$($life,)* Any> {
                /// Takes out the entry that `insert(key, value)` made. Where a key has one value, the key
                /// goes whatever its value is. Where it has a set, only `value` goes.
                pub fn remove_entry($($by)+ self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) $(-> $output)? {
                    let (op, member) = Op::removal_from(self.at.id, value.as_ref());
                    self.write(op, Ok(key), Ok(member))
                }
            }
        };
    };
}

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::ControlFlow;

pub(super) use {impl_reads, impl_writes, reads, set_iterators, set_reads, value_reads};

use crate::Result;
use crate::codec::{Encode, Type, cannot_encode};
use crate::read::View;
use crate::tree::{Flow, Stop};

pub(super) type Owned<T> = <T as Type>::Owned;
pub(super) type Target<T> = <T as Type>::Target;

pub(super) const NO_BYTES: Result<&[u8]> = Ok(&[]);

/// The bytes of a key, or none in place of a key that could not be encoded.
struct OrEmpty<B>(Option<B>);

impl<B: AsRef<[u8]>> AsRef<[u8]> for OrEmpty<B> {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], B::as_ref)
    }
}

/// Looks up typed keys. A codec's first error waits until the end, which keeps it out of the loops.
#[inline(always)]
pub(super) fn get_many<'a, K: Type, T>(
    view: &View<'a>,
    keys: impl Iterator<Item: Encode<K>>,
    decode: impl Fn(Cow<'a, [u8]>) -> Result<T>,
) -> Result<Vec<Option<T>>> {
    let failure = OnceCell::new();
    let fail = |error| _ = failure.set(error);
    let keys =
        keys.map(|key| OrEmpty(key.into_stored().map_err(cannot_encode::<K>).map_err(fail).ok()));
    let values = view.get_many(keys, |value| decode(value).map_err(fail).ok())?;
    failure.into_inner().map_or(Ok(values.into_iter().map(Option::flatten).collect()), Err)
}

/// Keeps what a user's visitor ended a scan with.
pub(super) struct Visitor<E>(Result<ControlFlow<()>, E>);

impl<E> Default for Visitor<E> {
    fn default() -> Self {
        Self(Ok(ControlFlow::Continue(())))
    }
}

impl<E> Visitor<E> {
    /// Takes what the visitor returned for one entry.
    #[inline(always)]
    pub(super) fn take(&mut self, returned: Result<ControlFlow<()>, E>) -> Flow {
        if let Ok(ControlFlow::Continue(())) = returned {
            return Ok(());
        }
        self.0 = returned;
        Err(Stop::Satisfied)
    }

    pub(super) fn outcome(self) -> Result<ControlFlow<()>, E> {
        self.0
    }
}
