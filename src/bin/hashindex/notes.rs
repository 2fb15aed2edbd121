//! What the command remembers in an index besides its tables' types: which table is the main one.
//!
//! The notes are a named table that the command never shows. An index whose main table is the default
//! one has no such table, unless release 0.1.0 built it, which noted the types there too.

use anyhow::{Context, Result};
use hashindex::kind::Map;
use hashindex::{BulkOptions, Draft, Error, HashIndex, Table, Value};

use crate::layout::Layout;

pub const TABLE: &str = "hashindex.cli";
const MAIN_KEY: &str = "main";

fn open(index: &HashIndex) -> Result<Option<Table>> {
    match index.open_table(TABLE) {
        Err(Error::NoSuchTable { .. }) => Ok(None),
        notes => Ok(Some(notes?)),
    }
}

fn read(index: &HashIndex, key: &str) -> Result<Option<String>> {
    let text = |note: Value| String::from_utf8_lossy(&note).into();
    open(index)?.map_or(Ok(None), |notes| Ok(notes.get(key)?.map(text)))
}

/// How many of the index's entries are notes.
pub fn count(index: &HashIndex) -> Result<u64> {
    open(index)?.map_or(Ok(0), |notes| Ok(notes.len()?))
}

/// The name of the table that commands use unless they are given another.
pub fn main_table(index: &HashIndex) -> Result<String> {
    let is_there = |name: &String| index.tables().iter().any(|table| table.name == *name);
    Ok(read(index, MAIN_KEY)?.filter(is_there).unwrap_or_default())
}

/// The types that release 0.1.0 noted for `table`, or else text.
pub fn layout(index: &HashIndex, table: &str) -> Result<Layout> {
    let layout = read(index, &format!("types of {table}"))?.map(|note| note.parse()).transpose();
    Ok(layout.with_context(|| format!("cannot read the table {TABLE}"))?.unwrap_or_default())
}

/// Notes the main table of an index that is being built.
pub fn add_main_table(draft: Draft, options: &BulkOptions, name: &str) -> Result<Draft> {
    if name.is_empty() {
        return Ok(draft);
    }
    let mut loader = options.add_draft_table::<Map>(draft, TABLE)?;
    loader.add(MAIN_KEY, name)?;
    Ok(loader.finish()?)
}
