//! Choosing and opening the tables that a command is about.

use std::path::PathBuf;

use anyhow::{Result, bail};
use hashindex::{AnyTable, HashIndex};

use crate::escape::quoted;
use crate::layout::Layout;
use crate::notes;

// Which table of which index a command is about. A doc comment would replace the command's help.
#[derive(clap::Args)]
pub struct TableArgs {
    /// The index file
    pub index: PathBuf,
    /// A table other than the main one; '' is the default table
    #[arg(short, long, value_name = "NAME")]
    pub table: Option<String>,
}

impl TableArgs {
    pub fn open_in(&self, index: &HashIndex) -> Result<OpenTable> {
        match &self.table {
            Some(name) => OpenTable::open(index, name),
            None => OpenTable::open(index, &notes::main_table(index)?),
        }
    }

    /// The chosen table, or all if none was chosen.
    pub fn open_all_in(&self, index: &HashIndex) -> Result<Vec<OpenTable>> {
        let names = self.table.clone().map_or_else(|| names(index), |name| vec![name]);
        names.iter().map(|name| OpenTable::open(index, name)).collect()
    }
}

/// The names of the user's tables, the default one's first.
pub fn names(index: &HashIndex) -> Vec<String> {
    let named = index.tables().into_iter().map(|table| table.name);
    [String::new()].into_iter().chain(named.filter(|name| name != notes::TABLE)).collect()
}

/// What to call a table in a sentence.
pub fn title(name: &str) -> String {
    if name.is_empty() { "the default table".into() } else { format!("table {}", quoted(name)) }
}

pub struct OpenTable {
    pub name: String,
    pub layout: Layout,
    pub handle: AnyTable,
}

impl OpenTable {
    pub fn open(index: &HashIndex, name: &str) -> Result<Self> {
        let names = names(index);
        if !names.iter().any(|known| known == name) {
            let titles: Vec<_> = names.iter().map(|name| title(name)).collect();
            bail!("there is no {}; the index has {}", title(name), titles.join(", "))
        }
        let handle = index.open_any_table(name)?;
        let stored = handle.types()?.map(Layout::of_types);
        let layout = stored.map_or_else(|| notes::layout(index, name), Ok)?;
        Ok(Self { name: name.into(), layout, handle })
    }
}
