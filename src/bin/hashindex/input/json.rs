//! Rows of JSON Lines: objects by their members' names, arrays by number.
//!
//! A string gives its text, and anything else the characters that it was written with.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::columns::{find_name, list, position};
use super::{Cells, Columns, Lines, Row};
use crate::escape::quoted;

pub(super) fn for_each_row(
    mut lines: Lines<'_>,
    columns: Columns<'_>,
    mut visit: impl FnMut(&Row<'_>) -> Result<()>,
) -> Result<()> {
    let picks: Vec<_> = (0..columns.all.len()).collect();
    let (mut bytes, mut ranges) = (Vec::new(), Vec::new());
    while lines.advance()? {
        if !lines.text().trim_ascii().is_empty() {
            let picked = pick(lines.text(), columns, &mut bytes, &mut ranges);
            picked.with_context(|| format!("line {}", lines.number()))?;
            visit(&Row::of_line(&lines, Cells { bytes: &bytes, ranges: &ranges }, &picks))?;
        }
    }
    Ok(())
}

fn pick(
    line: &[u8],
    columns: Columns<'_>,
    bytes: &mut Vec<u8>,
    ranges: &mut Vec<Range<usize>>,
) -> Result<()> {
    let record: Record<'_> = serde_json::from_slice(line).map_err(|error| {
        let problem = error.to_string().replace(" line 1 column", " column");
        anyhow!("{problem}; JSON Lines has one whole object on each line, as `jq -c` writes them")
    })?;
    bytes.clear();
    ranges.clear();
    for (number, column) in columns.all.iter().enumerate() {
        let value = record.get(column)?;
        if number < columns.key_count && value.get() == "null" {
            bail!("the key {} is null; give it a value, or leave the line out", quoted(column));
        }
        let start = bytes.len();
        bytes.extend_from_slice(text_of(value)?.as_bytes());
        ranges.push(start..bytes.len());
    }
    Ok(())
}

fn text_of(value: &RawValue) -> serde_json::Result<Cow<'_, str>> {
    match value.get().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if inner.contains('\\') => serde_json::from_str(value.get()).map(Cow::Owned),
        inner => Ok(inner.unwrap_or(value.get()).into()),
    }
}

/// A line's members in order, repeated names included.
enum Record<'a> {
    Object(Vec<(Cow<'a, str>, &'a RawValue)>),
    Array(Vec<&'a RawValue>),
}

impl<'a> Record<'a> {
    fn get(&self, column: &str) -> Result<&'a RawValue> {
        let missing = || format!("there is no column {}", quoted(column));
        match self {
            Self::Object(members) => {
                let names = members.iter().map(|(name, _)| name.as_bytes());
                let found = find_name(column, names.clone())?;
                Ok(members[found.with_context(|| missing() + " among " + &list(names))?].1)
            }
            Self::Array(items) => {
                let found = position(column).and_then(|position| items.get(position).copied());
                found.with_context(|| {
                    missing() + " in this array; `jq -c '.[]'` puts each item on a line of its own"
                })
            }
        }
    }
}

impl<'a> Deserialize<'a> for Record<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RecordVisitor)
    }
}

struct RecordVisitor;

impl<'a> Visitor<'a> for RecordVisitor {
    type Value = Record<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Record<'a>, M::Error> {
        let mut members = Vec::new();
        while let Some((name, value)) = map.next_entry()? {
            members.push((text_of(name).map_err(serde::de::Error::custom)?, value));
        }
        Ok(Record::Object(members))
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut items: S) -> Result<Record<'a>, S::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Record::Array)
    }
}
