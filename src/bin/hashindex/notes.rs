//! What the command remembers in an index: each table's types, and which table is the main one.
//!
//! The notes are a named table that the command never shows. An index that has only text, and
//! the default table as its main one, has no such table.

use anyhow::{Context, Result};
use hashindex::kind::Map;
use hashindex::{BulkOptions, Draft, Error, HashIndex, Table, Value};

use crate::layout::Layout;

pub const TABLE: &str = "hashindex.cli";
const MAIN_KEY: &str = "main";

fn layout_key(table: &str) -> String {
    format!("types of {table}")
}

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

pub fn layout(index: &HashIndex, table: &str) -> Result<Layout> {
    let layout = read(index, &layout_key(table))?.map(|note| note.parse()).transpose();
    Ok(layout.with_context(|| format!("cannot read the table {TABLE}"))?.unwrap_or_default())
}

/// The notes for an index that is being built.
#[derive(Default)]
pub struct Notes(Vec<(String, String)>);

impl Notes {
    pub fn add(&mut self, table: &str, layout: &Layout, is_main: bool) {
        if *layout != Layout::default() {
            self.0.push((layout_key(table), layout.to_string()));
        }
        if is_main && !table.is_empty() {
            self.0.push((MAIN_KEY.into(), table.into()));
        }
    }

    pub fn add_to(self, draft: Draft, options: &BulkOptions) -> Result<Draft> {
        if self.0.is_empty() {
            return Ok(draft);
        }
        let mut loader = options.add_draft_table::<Map>(draft, TABLE)?;
        self.0.into_iter().try_for_each(|(key, note)| loader.add(key, note))?;
        Ok(loader.finish()?)
    }
}
