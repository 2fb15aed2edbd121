//! Tuples, stored so that their bytes sort by the first field, then by the second, and so on.
//!
//! The last field, and any field of a fixed width, is stored as it is. Any other has each `00`
//! written as `00 ff`, and ends in `00 00`. That end sorts before every longer field.

use std::borrow::Cow;

use super::scalars::wrong_width;
use super::{Cause, Encode, Prefix, Type};
use crate::Value;

const END: [u8; 2] = [0, 0];
const ZERO: [u8; 2] = [0, 0xff];

/// Appends a field that is not the last.
#[inline(always)]
fn put_field<T: Type>(field: &impl Encode<T>, out: &mut Value) -> Result<(), Cause> {
    let stored = field.to_stored()?;
    let bytes = stored.as_ref();
    match T::STORED_WIDTH {
        Some(width) if width != bytes.len() => return Err(wrong_width(width, bytes.len())),
        Some(_) => out.append(bytes),
        None => put_delimited(bytes, out),
    }
    Ok(())
}

fn put_delimited(mut bytes: &[u8], out: &mut Value) {
    while let Some(zero) = memchr::memchr(0, bytes) {
        out.append(&bytes[..zero]);
        out.append(&ZERO);
        bytes = &bytes[zero + 1..];
    }
    out.append(bytes);
    out.append(&END);
}

/// Takes a field that is not the last off the front of `rest`.
#[inline(always)]
fn take_field<T: Type>(rest: &mut &[u8]) -> Result<T::Owned, Cause> {
    let bytes = match T::STORED_WIDTH {
        Some(width) => rest.split_off(..width).map(Cow::Borrowed),
        None => take_delimited(rest),
    };
    T::from_stored(bytes.ok_or("a field of the tuple has no end")?).map(T::into_owned)
}

fn take_delimited<'a>(rest: &mut &'a [u8]) -> Option<Cow<'a, [u8]>> {
    let mut unescaped = Vec::new();
    loop {
        let piece = rest.split_off(..memchr::memchr(0, rest)?)?;
        match *rest.split_off(..END.len())?.first_chunk()? {
            END if unescaped.is_empty() => return Some(piece.into()),
            END => return Some([&unescaped, piece].concat().into()),
            ZERO => unescaped.extend(piece.iter().chain(&[0])),
            _ => return None,
        }
    }
}

const fn total_width(widths: &[Option<usize>]) -> Option<usize> {
    match widths {
        [] => Some(0),
        [first, rest @ ..] => match (first, total_width(rest)) {
            (Some(first), Some(rest)) => Some(*first + rest),
            _ => None,
        },
    }
}

/// Each field is given as its type, the type of what calls take for it, and its index.
macro_rules! tuple {
    ($($T:ident $In:ident $n:tt),+; $Last:ident $LastIn:ident $last:tt) => {
        impl<$($T: Type,)+ $Last: Type> Type for ($($T,)+ $Last) {
            type Owned = ($($T::Owned,)+ $Last::Owned);
            type Borrowed<'a> = Self::Owned;
            type Target = Self::Owned;
            const STORED_WIDTH: Option<usize> = total_width(&[$($T::STORED_WIDTH,)+ $Last::STORED_WIDTH]);

            fn stored_name() -> String {
                format!("({})", [$($T::stored_name(),)+ $Last::stored_name()].join(", "))
            }

            #[inline(always)]
            fn from_stored(bytes: Cow<'_, [u8]>) -> Result<Self::Owned, Cause> {
                let mut rest = &*bytes;
                Ok(($(take_field::<$T>(&mut rest)?,)+ $Last::into_owned($Last::from_stored(rest.into())?)))
            }

            #[inline]
            fn into_owned(fields: Self::Owned) -> Self::Owned {
                fields
            }
        }

        impl<$($T: Type, $In: Encode<$T>,)+ $Last: Type, $LastIn: Encode<$Last>>
            Encode<($($T,)+ $Last)> for ($($In,)+ $LastIn)
        {
            #[inline(always)]
            fn to_stored(&self) -> Result<impl AsRef<[u8]>, Cause> {
                let mut out = Value::empty();
                $(put_field::<$T>(&self.$n, &mut out)?;)+
                out.append(self.$last.to_stored()?.as_ref());
                Ok(out)
            }
        }

        impl<$($T: Type, $In: Encode<$T>,)+ $Last: Type, $LastIn: Encode<$Last>>
            Encode<($($T,)+ $Last)> for &($($In,)+ $LastIn)
        {
            #[inline(always)]
            fn to_stored(&self) -> Result<impl AsRef<[u8]>, Cause> {
                Encode::<($($T,)+ $Last)>::to_stored(*self)
            }
        }
    };
}

/// Makes the first fields, which are given as above, a prefix of the tuple that goes on with `Rest`.
macro_rules! prefix {
    ($($T:ident $In:ident $n:tt),+; $($Rest:ident)+) => {
        impl<$($T: Type, $In: Encode<$T>,)+ $($Rest),+> Prefix<($($T,)+ $($Rest),+)> for ($($In,)+) {
            fn to_prefix(&self) -> Result<impl AsRef<[u8]>, Cause> {
                let mut out = Value::empty();
                $(put_field::<$T>(&self.$n, &mut out)?;)+
                Ok(out)
            }
        }
    };
}

tuple!(A W 0; B X 1);
tuple!(A W 0, B X 1; C Y 2);
tuple!(A W 0, B X 1, C Y 2; D Z 3);
prefix!(A W 0; B);
prefix!(A W 0; B C);
prefix!(A W 0; B C D);
prefix!(A W 0, B X 1; C);
prefix!(A W 0, B X 1; C D);
prefix!(A W 0, B X 1, C Y 2; D);
