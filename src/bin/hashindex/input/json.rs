//! Rows of JSON Lines: objects by their members' names, arrays by number.
//!
//! A string gives its text, and anything else the characters that it was written with.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::{Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::blocks::VisitRow;
use super::columns::{find_name, fold, list, position};
use super::{Cells, Columns, Lines, Row};
use crate::escape::quoted;

/// Past this many members, an object keeps only those that may have been asked for.
const KEPT_MEMBERS: usize = 1 << 12;

pub(super) fn for_each_row(
    lines: &mut Lines<'_>,
    columns: Columns<'_>,
    visit: &mut VisitRow<'_>,
) -> Result<()> {
    let picks: Vec<_> = (0..columns.all.len()).collect();
    let (mut bytes, mut ranges) = (Vec::new(), Vec::new());
    while lines.advance_to_row()? {
        if lines.text().trim_ascii().is_empty() {
            continue;
        }
        let mut record = Record::parse(lines.text(), columns);
        // A CR inside an object is white space.
        if record.as_ref().is_err_and(serde_json::Error::is_eof) && lines.ending() == b"\r" {
            lines.extend_to_line_feed()?;
            record = Record::parse(lines.text(), columns);
        }
        let picked = (record.map_err(explain))
            .and_then(|record| pick(&record, columns, &mut bytes, &mut ranges));
        picked.with_context(|| format!("line {}", lines.number()))?;
        visit(&Row::of_line(lines, Cells { bytes: &bytes, ranges: &ranges }, &picks))?;
    }
    Ok(())
}

fn explain(error: serde_json::Error) -> anyhow::Error {
    let problem = error.to_string().replace(" line 1 column", " column");
    anyhow!("{problem}; JSON Lines has one whole object on each line, as `jq -c` writes them")
}

fn pick(
    record: &Record<'_>,
    columns: Columns<'_>,
    bytes: &mut Vec<u8>,
    ranges: &mut Vec<Range<usize>>,
) -> Result<()> {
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

/// The parts of a line that may have been asked for. Keeping all would take many times its size.
enum Record<'a> {
    /// Members in order, repeated names included.
    Object(Vec<(Cow<'a, str>, &'a RawValue)>),
    /// Items with their positions.
    Array(Vec<(usize, &'a RawValue)>),
}

impl<'a> Record<'a> {
    fn parse(line: &'a [u8], columns: Columns<'_>) -> serde_json::Result<Self> {
        let mut parser = serde_json::Deserializer::from_slice(line);
        let record = parser.deserialize_any(RecordVisitor { columns: columns.all })?;
        parser.end().map(|()| record)
    }

    fn get(&self, column: &str) -> Result<&'a RawValue> {
        let missing = || format!("there is no column {}", quoted(column));
        match self {
            Self::Object(members) => {
                let names = members.iter().map(|(name, _)| name.as_bytes());
                let found = find_name(column, names.clone())?;
                Ok(members[found.with_context(|| missing() + " among " + &list(names))?].1)
            }
            Self::Array(items) => {
                let found = items.iter().find(|(at, _)| position(column) == Some(*at));
                found.map(|&(_, item)| item).with_context(|| {
                    missing() + " in this array; `jq -c '.[]'` puts each item on a line of its own"
                })
            }
        }
    }
}

struct RecordVisitor<'c> {
    columns: &'c [String],
}

impl<'a> Visitor<'a> for RecordVisitor<'_> {
    type Value = Record<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Record<'a>, M::Error> {
        let names = LazyCell::new(|| {
            self.columns.iter().map(|column| fold(column.as_bytes())).collect::<Vec<_>>()
        });
        let mut members = Vec::new();
        while let Some((name, value)) = map.next_entry()? {
            let name = text_of(name).map_err(M::Error::custom)?;
            if members.len() < KEPT_MEMBERS || names.contains(&fold(name.as_bytes())) {
                members.push((name, value));
            }
            if members.len() > 2 * KEPT_MEMBERS {
                return Err(M::Error::custom("thousands of members have the same name"));
            }
        }
        Ok(Record::Object(members))
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut items: S) -> Result<Record<'a>, S::Error> {
        let positions: Vec<_> = self.columns.iter().filter_map(|column| position(column)).collect();
        let (mut kept, mut at) = (Vec::new(), 0);
        while let Some(item) = items.next_element()? {
            kept.extend(positions.contains(&at).then_some((at, item)));
            at += 1;
        }
        Ok(Record::Array(kept))
    }
}
