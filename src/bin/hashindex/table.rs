//! Tables whose kind is known only at run time.

use std::path::PathBuf;

use anyhow::{Result, bail};
use hashindex::kind::{Fingerprints, Map, Multi, Ordered};
use hashindex::{HashIndex, Table, TableKind};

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

pub enum AnyTable {
    Map(Table<Map>),
    Multi(Table<Multi>),
    Fingerprints(Table<Fingerprints>),
    Ordered(Table<Ordered>),
}

/// Evaluates `$body` with `$table` bound to the typed table in an [`AnyTable`].
macro_rules! with_table {
    ($any:expr, $table:ident => $body:expr) => {
        match $any {
            $crate::table::AnyTable::Map($table) => $body,
            $crate::table::AnyTable::Multi($table) => $body,
            $crate::table::AnyTable::Fingerprints($table) => $body,
            $crate::table::AnyTable::Ordered($table) => $body,
        }
    };
}
pub(crate) use with_table;

pub struct OpenTable {
    pub name: String,
    pub kind: TableKind,
    pub layout: Layout,
    pub handle: AnyTable,
}

impl OpenTable {
    pub fn open(index: &HashIndex, name: &str) -> Result<Self> {
        let named = index.tables().into_iter().find(|table| table.name == name);
        let kind = match named {
            Some(table) if name != notes::TABLE => table.kind,
            _ if name.is_empty() => TableKind::Map,
            _ => {
                let titles: Vec<_> = names(index).iter().map(|name| title(name)).collect();
                bail!("there is no {}; the index has {}", title(name), titles.join(", "))
            }
        };
        let handle = match kind {
            TableKind::Map => AnyTable::Map(index.open_table(name)?),
            TableKind::Multi => AnyTable::Multi(index.open_table(name)?),
            TableKind::Fingerprints => AnyTable::Fingerprints(index.open_table(name)?),
            TableKind::Ordered => AnyTable::Ordered(index.open_table(name)?),
            _ => bail!("this command cannot read a {kind} table"),
        };
        Ok(Self { name: name.into(), kind, layout: notes::layout(index, name)?, handle })
    }

    /// Visits each value of `key`, and says whether it has any.
    pub fn for_each_value(
        &self,
        key: &[u8],
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<bool> {
        let mut visit_all = |values: &mut dyn Iterator<Item = hashindex::Result<_>>| {
            let mut has_any = false;
            for value in values {
                let value: hashindex::Value = value?;
                visit(&value)?;
                has_any = true;
            }
            Ok(has_any)
        };
        match &self.handle {
            AnyTable::Map(table) => visit_all(&mut table.get(key).transpose().into_iter()),
            AnyTable::Ordered(table) => visit_all(&mut table.get(key).transpose().into_iter()),
            AnyTable::Multi(table) => visit_all(&mut table.get_all(key)),
            AnyTable::Fingerprints(table) => visit_all(&mut table.candidates(key)),
        }
    }
}
