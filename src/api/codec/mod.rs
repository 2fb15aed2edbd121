//! Keys and values as Rust types: `Map<u64, String>` in place of plain `Map`.
//!
//! A typed table stores the names of its two types, and opening it with others fails.
//!
//! | Type | Calls take | A handle gives | A snapshot gives | Stored as |
//! |---|---|---|---|---|
//! | [`Bytes`], the default | `AsRef<[u8]>` | [`Value`] | `Cow<[u8]>` | the bytes |
//! | `Vec<u8>` | `AsRef<[u8]>` | `Vec<u8>` | `Cow<[u8]>` | the bytes |
//! | `String` | `AsRef<str>` | `String` | `Cow<str>` | UTF-8 |
//! | Integers, floats, `bool`, `()`, `[u8; N]` | `T` or `&T` | `T` | `T` | big-endian, in their order |
//! | Tuples of two to four of these | a tuple of what the fields take | a tuple | a tuple | field by field, in their order |
//! | `Postcard<T>`, with the feature `postcard` | `T` or `&T` | `T` | `T` | serde's data, as `postcard` writes it |
//! | Your own [`Codec`] | its `Item`, or a reference | its `Item` | its `Item` | as it chooses |
//!
//! The stored bytes of all but the last two sort as the values do. So an
//! [`Ordered`](crate::kind::Ordered) table keeps such keys in order, and a multimap such values.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let index = hashindex::HashIndex::open_or_create(folder.path().join("users.idx"))?;
//! use hashindex::kind::Map;
//!
//! let born = index.open_or_create_table::<Map<String, u16>>("born")?;
//! born.insert("ada", 1815)?;
//! assert_eq!(born.get("ada")?, Some(1815));
//! assert!(index.open_table::<Map<String, u64>>("born").is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod scalars;
#[cfg(feature = "postcard")]
mod serde;
mod strings;
mod tuples;

use std::borrow::{Borrow, Cow};

#[cfg(feature = "postcard")]
pub use self::serde::Postcard;
use crate::{Error, Result, Value};

/// Why a value has no bytes, or bytes have no value.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Keys or values without a type. It opens those of any type, as the bytes that are stored.
#[derive(Clone, Copy, Debug)]
pub enum Bytes {}

/// How to store a type of your own. Implement it for that type, or for a marker that stands for it.
///
/// Equal keys must have equal bytes, as the index compares nothing else.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let index = hashindex::HashIndex::open_or_create(folder.path().join("hosts.idx"))?;
/// use hashindex::codec::{Cause, Codec};
/// use hashindex::kind::Map;
/// use std::net::Ipv4Addr;
///
/// enum Address {}
///
/// impl Codec for Address {
///     type Item = Ipv4Addr;
///     type Encoded = [u8; 4];
///     const WIDTH: Option<usize> = Some(4);
///
///     fn name() -> String {
///         "Ipv4Addr".into()
///     }
///     fn encode(address: &Ipv4Addr) -> Result<[u8; 4], Cause> {
///         Ok(address.octets())
///     }
///     fn decode(bytes: &[u8]) -> Result<Ipv4Addr, Cause> {
///         Ok(<[u8; 4]>::try_from(bytes)?.into())
///     }
/// }
///
/// let hosts = index.open_or_create_table::<Map<String, Address>>("hosts")?;
/// hosts.insert("localhost", Ipv4Addr::LOCALHOST)?;
/// assert_eq!(hosts.get("localhost")?, Some(Ipv4Addr::LOCALHOST));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Codec: 'static {
    /// What calls take and give.
    type Item;
    /// What holds an item's bytes. An array spares an allocation.
    type Encoded: AsRef<[u8]>;
    /// The length of every item's bytes, if they all have one. A tuple then stores no end for the field.
    const WIDTH: Option<usize> = None;

    /// The name that a table stores, of up to 255 bytes. Change it when the bytes change their meaning.
    fn name() -> String;

    /// The bytes to store.
    ///
    /// # Errors
    /// The call then fails with [`Error::CannotEncode`].
    fn encode(item: &Self::Item) -> Result<Self::Encoded, Cause>;

    /// The item that `bytes` stand for.
    ///
    /// # Errors
    /// The call then fails with [`Error::CannotDecode`].
    fn decode(bytes: &[u8]) -> Result<Self::Item, Cause>;
}

/// What a table's keys or values can be. Every [`Codec`] is one.
///
/// Implement this and [`Encode`] in place of `Codec` for a type that borrows from the file.
pub trait Type: 'static {
    /// What a handle, a transaction or an iterator gives.
    type Owned;
    /// What a snapshot's lookups give.
    type Borrowed<'a>: Borrow<Self::Target>;
    /// What visitors and predicates get a reference to.
    type Target: ?Sized;
    /// As [`Codec::WIDTH`].
    const STORED_WIDTH: Option<usize> = None;

    /// As [`Codec::name`].
    fn stored_name() -> String;

    /// What `bytes` stand for.
    ///
    /// # Errors
    /// The call then fails with [`Error::CannotDecode`].
    fn from_stored(bytes: Cow<'_, [u8]>) -> Result<Self::Borrowed<'_>, Cause>;

    /// Copies what is borrowed.
    fn into_owned(borrowed: Self::Borrowed<'_>) -> Self::Owned;
}

/// What calls take for a key or a value of the type `T`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not what a table takes for `{T}`")]
#[expect(clippy::missing_errors_doc, reason = "they are those of `Codec::encode`")]
pub trait Encode<T> {
    /// The bytes to store.
    fn to_stored(&self) -> Result<impl AsRef<[u8]>, Cause>;

    /// The same bytes, with no reference to `self`. The default copies them.
    #[inline]
    fn into_stored(self) -> Result<impl AsRef<[u8]>, Cause>
    where
        Self: Sized,
    {
        self.to_stored().map(|bytes| Value::from(bytes.as_ref()))
    }
}

/// What [`prefix`](crate::Snapshot::prefix) takes for keys of the type `T`: the start of a string
/// or of bytes, or a tuple's first fields, as in `("ada",)`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a prefix of `{T}`")]
#[expect(clippy::missing_errors_doc, reason = "they are those of `Codec::encode`")]
pub trait Prefix<T> {
    /// The bytes that the keys start with.
    fn to_prefix(&self) -> Result<impl AsRef<[u8]>, Cause>;
}

impl<C: Codec> Type for C {
    type Owned = C::Item;
    type Borrowed<'a> = C::Item;
    type Target = C::Item;
    const STORED_WIDTH: Option<usize> = C::WIDTH;

    fn stored_name() -> String {
        C::name()
    }

    #[inline(always)]
    fn from_stored(bytes: Cow<'_, [u8]>) -> Result<C::Item, Cause> {
        C::decode(&bytes)
    }

    #[inline]
    fn into_owned(item: C::Item) -> C::Item {
        item
    }
}

impl<C: Codec, B: Borrow<C::Item>> Encode<C> for B {
    #[inline(always)]
    fn to_stored(&self) -> Result<impl AsRef<[u8]>, Cause> {
        C::encode(self.borrow())
    }

    #[inline(always)]
    fn into_stored(self) -> Result<impl AsRef<[u8]>, Cause> {
        C::encode(self.borrow())
    }
}

#[inline(always)]
pub(crate) fn encode<T: Type>(input: &impl Encode<T>) -> Result<impl AsRef<[u8]>> {
    input.to_stored().map_err(cannot_encode::<T>)
}

#[inline(always)]
pub(crate) fn borrowed<'a, T: Type>(bytes: impl Into<Cow<'a, [u8]>>) -> Result<T::Borrowed<'a>> {
    T::from_stored(bytes.into()).map_err(cannot_decode::<T>)
}

#[inline(always)]
pub(crate) fn owned<'a, T: Type>(bytes: impl Into<Cow<'a, [u8]>>) -> Result<T::Owned> {
    Ok(T::into_owned(borrowed::<T>(bytes)?))
}

/// Shows `visit` an entry as its types.
#[inline(always)]
pub(crate) fn with_entry<K: Type, V: Type, R>(
    key: &[u8],
    value: &[u8],
    visit: impl FnOnce(&K::Target, &V::Target) -> R,
) -> Result<R> {
    Ok(visit(borrowed::<K>(key)?.borrow(), borrowed::<V>(value)?.borrow()))
}

#[cold]
pub(crate) fn cannot_encode<T: Type>(cause: Cause) -> Error {
    Error::CannotEncode { type_name: T::stored_name(), cause: cause.into() }
}

#[cold]
fn cannot_decode<T: Type>(cause: Cause) -> Error {
    Error::CannotDecode { type_name: T::stored_name(), cause: cause.into() }
}
