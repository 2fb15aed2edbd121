//! How the text of keys and values maps to the bytes that are stored.

use std::fmt;
use std::io::Write;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, ensure};
use clap::ValueEnum;
use hashindex::{BulkOptions, CompositeKey, TableKind, TableTypes};

use crate::escape::{Escaping, quoted, unescape};
use crate::stored_types::{self, Scalar};

/// Starts stored bytes that fit no type of their table, as a library user may have written them.
const MISFIT: &[u8] = br"\!";

/// How one field is stored. Integers are big-endian.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum FieldType {
    #[default]
    Text,
    Hex,
    U32,
    U64,
    #[value(alias = "int")]
    I64,
    /// A number or a `bool` as the library's types store it.
    #[value(skip)]
    Scalar(Scalar),
    /// So many bytes, in hex.
    #[value(skip)]
    Array(usize),
}

impl FieldType {
    fn encode(self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        fn parse<T: FromStr>(text: &[u8]) -> Option<T> {
            str::from_utf8(text).ok()?.parse().ok()
        }
        let encoded = match self {
            Self::Text => out.write_all(text).ok(),
            Self::Array(len) if text.len() != 2 * len => None,
            Self::Hex | Self::Array(_) => {
                let start = out.len();
                out.resize(start + text.len() / 2, 0);
                hex::decode_to_slice(text, &mut out[start..]).ok()
            }
            Self::U32 => parse(text).map(|n| out.extend(u32::to_be_bytes(n))),
            Self::U64 => parse(text).map(|n| out.extend(u64::to_be_bytes(n))),
            Self::I64 => parse(text).map(|n| out.extend(i64::to_be_bytes(n))),
            Self::Scalar(scalar) => scalar.encode(text, out),
        };
        encoded.with_context(|| match self {
            Self::Hex => format!("{} is not an even number of hex digits", quoted(text)),
            Self::Array(len) => format!("{} is not {} hex digits", quoted(text), 2 * len),
            Self::Scalar(_) => format!("{} does not fit the type {self}", quoted(text)),
            _ => format!("{} is not a whole number that fits {self}", quoted(text)),
        })
    }

    fn decode(self, bytes: &[u8], escaping: Escaping, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Text => escaping.write(bytes, out),
            Self::Array(len) if bytes.len() != len => return None,
            Self::Scalar(scalar) => scalar.decode(bytes, out)?,
            Self::Hex | Self::Array(_) => out.extend(hex::encode(bytes).bytes()),
            Self::U32 => write!(out, "{}", u32::from_be_bytes(bytes.try_into().ok()?)).ok()?,
            Self::U64 => write!(out, "{}", u64::from_be_bytes(bytes.try_into().ok()?)).ok()?,
            Self::I64 => write!(out, "{}", i64::from_be_bytes(bytes.try_into().ok()?)).ok()?,
        }
        Some(())
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_possible_value() {
            Some(value) => f.write_str(value.get_name()),
            None => f.write_str(&self.stored_name()),
        }
    }
}

/// The types of a key's or a value's fields. Several make a [`CompositeKey`], or a tuple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields {
    pub types: Vec<FieldType>,
    pub is_tuple: bool,
}

/// Memory that encoding reuses.
#[derive(Default)]
pub struct Scratch {
    field: Vec<u8>,
    composite: CompositeKey,
    tuple: Vec<u8>,
}

impl Scratch {
    /// Keeps a copy of `bytes`.
    pub fn hold(&mut self, bytes: &[u8]) -> &[u8] {
        bytes.clone_into(&mut self.field);
        &self.field
    }
}

impl Fields {
    pub fn new(types: Vec<FieldType>) -> Self {
        Self { types, is_tuple: false }
    }

    pub fn count(&self) -> usize {
        self.types.len()
    }

    /// The bytes to store for the fields whose texts `text_of` gives.
    #[inline(always)]
    pub fn encode<'a>(
        &self,
        text_of: impl Fn(usize) -> &'a [u8],
        scratch: &'a mut Scratch,
    ) -> Result<&'a [u8]> {
        if self.types == [FieldType::Text] {
            return Ok(text_of(0));
        }
        scratch.composite.clear();
        scratch.tuple.clear();
        for (number, field_type) in self.types.iter().enumerate() {
            scratch.field.clear();
            field_type.encode(text_of(number), &mut scratch.field)?;
            if self.count() == 1 {
                return Ok(&scratch.field);
            } else if self.is_tuple {
                let is_last = number + 1 == self.count();
                field_type.put_in_tuple(&scratch.field, is_last, &mut scratch.tuple);
            } else {
                scratch.composite.push(Some(&scratch.field));
            }
        }
        Ok(if self.is_tuple { &scratch.tuple } else { scratch.composite.as_ref() })
    }

    /// The bytes to store for one text for each field.
    pub fn parse(&self, texts: &[&[u8]], is_escaped: bool) -> Result<Vec<u8>> {
        let plain = |text: &[u8]| -> Result<Vec<u8>> {
            let mut plain = Vec::with_capacity(text.len());
            if is_escaped {
                unescape(text, &mut plain)?
            } else {
                plain.extend(text)
            }
            Ok(plain)
        };
        if let ([text], true) = (texts, is_escaped)
            && let Some(stored) = text.strip_prefix(MISFIT)
        {
            return plain(stored);
        }
        let count = self.count();
        ensure!(texts.len() == count, "the key has {count} fields ({self}), not {}", texts.len());
        if self.types == [FieldType::Text] {
            return plain(texts[0]);
        }
        let texts = texts.iter().map(|text| plain(text)).collect::<Result<Vec<_>>>()?;
        Ok(self.encode(|number| &texts[number], &mut Scratch::default())?.to_vec())
    }

    /// As [`Self::parse`], with tabs between the fields. The last takes the rest of the line.
    pub fn parse_line(&self, line: &[u8], is_escaped: bool) -> Result<Vec<u8>> {
        if self.count() == 1 {
            return self.parse(&[line], is_escaped);
        }
        let texts: Vec<_> = line.splitn(self.count(), |&byte| byte == b'\t').collect();
        self.parse(&texts, is_escaped)
    }

    /// Appends the text of `stored`, with tabs between the fields.
    pub fn write(&self, stored: &[u8], escaping: Escaping, out: &mut Vec<u8>) {
        let start = out.len();
        if self.decode(stored, escaping, out).is_none() {
            out.truncate(start);
            out.extend(MISFIT);
            Escaping::Reversible.write(stored, out);
        }
    }

    fn decode(&self, stored: &[u8], escaping: Escaping, out: &mut Vec<u8>) -> Option<()> {
        if let [only] = self.types[..] {
            return only.decode(stored, escaping, out);
        }
        if self.is_tuple {
            for (field_type, field) in self.types.iter().zip(self.split_tuple(stored)?) {
                field_type.decode(&field, escaping, out)?;
                out.push(b'\t');
            }
            return out.pop().map(drop);
        }
        let fields = CompositeKey::fields(stored).filter(|fields| fields.len() == self.count())?;
        let mut canonical = CompositeKey::new();
        for (field_type, field) in self.types.iter().zip(fields) {
            field_type.decode(field?, escaping, out)?;
            out.push(b'\t');
            canonical.push(field);
        }
        out.pop();
        (canonical.as_ref() == stored).then_some(())
    }

    /// `stored`, for a message.
    pub fn quoted(&self, stored: &[u8]) -> String {
        let mut text = Vec::new();
        self.write(stored, Escaping::None, &mut text);
        quoted(text)
    }
}

impl Default for Fields {
    fn default() -> Self {
        Self::new(vec![FieldType::Text])
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.types.iter().map(FieldType::to_string).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for Fields {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |name| {
            FieldType::from_str(name, false).map_err(|_| anyhow!("{} is no type", quoted(name)))
        };
        text.split(',').map(parse).collect::<Result<_>>().map(Self::new)
    }
}

/// The types of one table, written as `text,u64:hex`. Types that `build` has no flags for are written
/// as a JSON array of their two stored names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub key: Fields,
    pub value: Fields,
    /// What the table stores. A table of text alone stores none.
    pub types: Option<TableTypes>,
}

impl Layout {
    pub fn new(key: Fields, value: Fields) -> Self {
        let is_text = key == Fields::default() && value == Fields::default();
        let types = TableTypes { key: key.stored_name(), value: value.stored_name() };
        Self { key, value, types: (!is_text).then_some(types) }
    }

    pub fn of_types(types: TableTypes) -> Self {
        let [key, value] = [&types.key, &types.value].map(|name| stored_types::fields_of(name));
        Self { key, value, types: Some(types) }
    }

    /// `options`, for loading a table with these types.
    pub fn add_to(&self, options: BulkOptions) -> BulkOptions {
        self.types.iter().cloned().fold(options, BulkOptions::table_types)
    }

    /// The types of what a table of this kind lists: a fingerprint stands in for its key.
    pub fn as_stored_in(&self, kind: TableKind) -> Self {
        match kind {
            TableKind::Fingerprints => {
                Self { key: Fields::new(vec![FieldType::Hex]), ..self.clone() }
            }
            _ => self.clone(),
        }
    }

    /// The key and the value in a line that has a tab after each of the key's fields.
    pub fn parse_entry(&self, line: &[u8], is_escaped: bool) -> Result<(Vec<u8>, Vec<u8>)> {
        let key_fields = if is_escaped && line.starts_with(MISFIT) { 1 } else { self.key.count() };
        let tab = memchr::memchr_iter(b'\t', line).nth(key_fields - 1);
        let tab = tab.context("expected a tab after each field of the key, and then the value")?;
        let key = self.key.parse_line(&line[..tab], is_escaped)?;
        Ok((key, self.value.parse_line(&line[tab + 1..], is_escaped)?))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = format!("{}:{}", self.key, self.value);
        match &self.types {
            Some(TableTypes { key, value }) if short.parse().ok().as_ref() != Some(self) => {
                write!(f, "{}", serde_json::json!([key, value]))
            }
            _ => f.write_str(&short),
        }
    }
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.starts_with('[') {
            let (key, value) = serde_json::from_str(text).context("expected two names of types")?;
            return Ok(Self::of_types(TableTypes { key, value }));
        }
        let (key, value) = text.split_once(':').context("expected types such as hex:text")?;
        Ok(Self::new(key.parse()?, value.parse()?))
    }
}
