//! Bytes and text. They are stored as they are, so reads can borrow them.

use std::borrow::Cow;

use super::{Bytes, Cause, Encode, Prefix, Type};
use crate::Value;

macro_rules! byte_string {
    ($type:ty, $owned:ty) => {
        impl Type for $type {
            type Owned = $owned;
            type Borrowed<'a> = Cow<'a, [u8]>;
            type Target = [u8];

            fn stored_name() -> String {
                stringify!($type).into()
            }

            #[inline(always)]
            fn from_stored(bytes: Cow<'_, [u8]>) -> Result<Cow<'_, [u8]>, Cause> {
                Ok(bytes)
            }

            #[inline(always)]
            fn into_owned(bytes: Cow<'_, [u8]>) -> $owned {
                bytes.into()
            }
        }

        impl<B: AsRef<[u8]>> Encode<$type> for B {
            #[inline(always)]
            fn to_stored(&self) -> Result<impl AsRef<[u8]>, Cause> {
                Ok(self.as_ref())
            }

            #[inline(always)]
            fn into_stored(self) -> Result<impl AsRef<[u8]>, Cause> {
                Ok(self)
            }
        }

        impl<B: AsRef<[u8]>> Prefix<$type> for B {
            fn to_prefix(&self) -> Result<impl AsRef<[u8]>, Cause> {
                Ok(self.as_ref())
            }
        }
    };
}

byte_string!(Bytes, Value);
byte_string!(Vec<u8>, Vec<u8>);

impl Type for String {
    type Owned = Self;
    type Borrowed<'a> = Cow<'a, str>;
    type Target = str;

    fn stored_name() -> String {
        "String".into()
    }

    #[inline(always)]
    fn from_stored(bytes: Cow<'_, [u8]>) -> Result<Cow<'_, str>, Cause> {
        Ok(match bytes {
            Cow::Borrowed(bytes) => str::from_utf8(bytes)?.into(),
            Cow::Owned(bytes) => Self::from_utf8(bytes)?.into(),
        })
    }

    #[inline(always)]
    fn into_owned(text: Cow<'_, str>) -> Self {
        text.into_owned()
    }
}

struct Utf8<S>(S);

impl<S: AsRef<str>> AsRef<[u8]> for Utf8<S> {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref().as_bytes()
    }
}

impl<S: AsRef<str>> Encode<String> for S {
    #[inline(always)]
    fn to_stored(&self) -> Result<impl AsRef<[u8]>, Cause> {
        Ok(self.as_ref())
    }

    #[inline(always)]
    fn into_stored(self) -> Result<impl AsRef<[u8]>, Cause> {
        Ok(Utf8(self))
    }
}

impl<S: AsRef<str>> Prefix<String> for S {
    fn to_prefix(&self) -> Result<impl AsRef<[u8]>, Cause> {
        Ok(self.as_ref())
    }
}
