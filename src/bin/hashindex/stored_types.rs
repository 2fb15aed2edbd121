//! The names of types that a table stores, and the fields that the command reads them as.
//!
//! A type that only its program can decode is shown as one field, in hex.

use std::fmt::Display;
use std::str::FromStr;

use hashindex::codec::{Codec, Encode, Type};

use crate::layout::{FieldType, Fields};

const COMPOSITE: &str = "CompositeKey";
/// The library's `i64` has its sign flipped, so that it sorts. That of `--key-type i64` does not.
const NAMES: [(FieldType, &str); 6] = [
    (FieldType::Text, "String"),
    (FieldType::Text, "Bytes"),
    (FieldType::Hex, "Vec<u8>"),
    (FieldType::U32, "u32"),
    (FieldType::U64, "u64"),
    (FieldType::I64, "RawI64"),
];

/// A field of any length, and all that follows it in a tuple.
type Delimited = (Vec<u8>, Vec<u8>);

/// The library's codec for one type, between text and bytes.
struct TextCodec {
    name: fn() -> String,
    width: usize,
    encode: fn(&str) -> Option<Vec<u8>>,
    decode: fn(&[u8]) -> Option<String>,
}

const fn codec<T: Codec<Item = T> + FromStr + Display>() -> TextCodec {
    TextCodec {
        name: T::name,
        width: size_of::<T>(),
        encode: |text| Some(T::encode(&text.parse().ok()?).ok()?.as_ref().to_vec()),
        decode: |bytes| Some(T::decode(bytes).ok()?.to_string()),
    }
}

static SCALARS: [TextCodec; 11] = [
    codec::<u8>(),
    codec::<u16>(),
    codec::<u128>(),
    codec::<i8>(),
    codec::<i16>(),
    codec::<i32>(),
    codec::<i64>(),
    codec::<i128>(),
    codec::<f32>(),
    codec::<f64>(),
    codec::<bool>(),
];

/// A place in [`SCALARS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar(usize);

impl Scalar {
    pub fn encode(self, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
        (SCALARS[self.0].encode)(str::from_utf8(text).ok()?).map(|bytes| out.extend(bytes))
    }

    /// Refuses bytes that their text would not give back, such as most NaNs.
    pub fn decode(self, bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let TextCodec { encode, decode, .. } = SCALARS[self.0];
        let text = decode(bytes).filter(|text| encode(text).is_some_and(|again| again == bytes));
        text.map(|text| out.extend(text.bytes()))
    }
}

impl FieldType {
    pub fn stored_name(self) -> String {
        match self {
            Self::Scalar(Scalar(index)) => (SCALARS[index].name)(),
            Self::Array(len) => format!("[u8; {len}]"),
            _ => NAMES.iter().find(|(named, _)| *named == self).expect("it has a name").1.into(),
        }
    }

    fn named(name: &str) -> Option<Self> {
        let listed = NAMES.iter().find(|(_, known)| *known == name).map(|&(named, _)| named);
        let scalar = || SCALARS.iter().position(|codec| (codec.name)() == name).map(Scalar);
        let array = || match name {
            "()" => Some(0),
            _ => name.strip_prefix("[u8; ")?.strip_suffix(']')?.parse::<u32>().ok(),
        };
        listed
            .or_else(|| scalar().map(Self::Scalar))
            .or_else(|| Some(Self::Array(array()? as usize)))
    }

    fn width(self) -> Option<usize> {
        match self {
            Self::Text | Self::Hex => None,
            Self::U32 => Some(4),
            Self::U64 | Self::I64 => Some(8),
            Self::Scalar(Scalar(index)) => Some(SCALARS[index].width),
            Self::Array(len) => Some(len),
        }
    }

    pub fn put_in_tuple(self, field: &[u8], is_last: bool, tuple: &mut Vec<u8>) {
        if is_last || self.width().is_some() {
            return tuple.extend(field);
        }
        let pair = (field, b"");
        tuple.extend(Encode::<Delimited>::to_stored(&pair).expect("bytes always encode").as_ref());
    }
}

impl Fields {
    pub fn stored_name(&self) -> String {
        let names: Vec<_> = self.types.iter().map(|field| field.stored_name()).collect();
        match &names[..] {
            [only] => only.clone(),
            _ => format!("{}({})", if self.is_tuple { "" } else { COMPOSITE }, names.join(", ")),
        }
    }

    pub fn split_tuple(&self, stored: &[u8]) -> Option<Vec<Vec<u8>>> {
        let mut fields = vec![stored.to_vec()];
        for field in &self.types[..self.count() - 1] {
            let rest = fields.pop()?;
            fields.extend(<[_; 2]>::from(match field.width() {
                Some(width) => rest.split_at_checked(width).map(|(a, b)| (a.into(), b.into()))?,
                None => Delimited::from_stored(rest.into()).ok()?,
            }));
        }
        Some(fields)
    }
}

pub fn fields_of(name: &str) -> Fields {
    let several = || {
        let list = name.strip_prefix(COMPOSITE);
        let names = list.unwrap_or(name).strip_prefix('(')?.strip_suffix(')')?.split(", ");
        Some(Fields {
            types: names.map(FieldType::named).collect::<Option<_>>()?,
            is_tuple: list.is_none(),
        })
    };
    let single = FieldType::named(name).map(|field| Fields::new(vec![field]));
    single.or_else(several).unwrap_or_else(|| Fields::new(vec![FieldType::Hex]))
}
