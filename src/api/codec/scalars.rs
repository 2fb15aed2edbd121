//! The types of a fixed width. Their bytes sort as their values do.

use super::{Cause, Codec, Prefix};

#[inline(always)]
fn array<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Cause> {
    bytes.try_into().map_err(|_| wrong_width(N, bytes.len()))
}

#[cold]
pub(super) fn wrong_width(expected: usize, found: usize) -> Cause {
    format!("expected {expected} bytes, found {found}").into()
}

/// Implements `Codec` for a type, given how it turns into an array and back.
macro_rules! scalar {
    ($type:ty, |$item:ident| $encode:expr, |$bytes:ident| $decode:expr) => {
        impl Codec for $type {
            type Item = Self;
            type Encoded = [u8; size_of::<Self>()];
            const WIDTH: Option<usize> = Some(size_of::<Self>());

            fn name() -> String {
                stringify!($type).into()
            }

            #[inline(always)]
            fn encode(&$item: &Self) -> Result<Self::Encoded, Cause> {
                Ok($encode)
            }

            #[inline(always)]
            fn decode(bytes: &[u8]) -> Result<Self, Cause> {
                let $bytes: Self::Encoded = array(bytes)?;
                Ok($decode)
            }
        }
    };
}

/// Flipping the bits of `MIN` puts negative numbers first, and leaves unsigned ones as they are.
macro_rules! integers {
    ($($type:ty)*) => {$(
        scalar!($type, |n| (n ^ Self::MIN).to_be_bytes(), |bytes| Self::from_be_bytes(bytes) ^ Self::MIN);
    )*};
}

/// A negative float has all its bits flipped, and any other its sign: the order of `total_cmp`.
macro_rules! floats {
    ($($type:ty as $bits:ty),*) => {$(
        scalar!(
            $type,
            |x| if x.is_sign_negative() { !x.to_bits() } else { (-x).to_bits() }.to_be_bytes(),
            |bytes| match <$bits>::from_be_bytes(bytes) {
                bits if bits.leading_zeros() > 0 => Self::from_bits(!bits),
                bits => -Self::from_bits(bits),
            }
        );
    )*};
}

integers!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128);
floats!(f32 as u32, f64 as u64);
scalar!((), |_unit| [], |_bytes| ());
scalar!(bool, |is_true| [is_true.into()], |bytes| match bytes {
    [byte @ (0 | 1)] => byte == 1,
    [byte] => return Err(format!("expected 0 or 1, found {byte}").into()),
});

impl<const N: usize> Codec for [u8; N] {
    type Item = Self;
    type Encoded = Self;
    const WIDTH: Option<usize> = Some(N);

    fn name() -> String {
        format!("[u8; {N}]")
    }

    #[inline(always)]
    fn encode(item: &Self) -> Result<Self, Cause> {
        Ok(*item)
    }

    #[inline(always)]
    fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        array(bytes)
    }
}

impl<const N: usize, B: AsRef<[u8]>> Prefix<[u8; N]> for B {
    fn to_prefix(&self) -> Result<impl AsRef<[u8]>, Cause> {
        Ok(self.as_ref())
    }
}
