//! What an index should hold, kept in memory in the plainest way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashindex::kind::Multi;
use hashindex::{AnyTable, Batch, Result, TableKind, Transaction};

pub type Bytes = Arc<[u8]>;

/// The default has no tables, and stands for an index that does not exist.
#[derive(Clone, Default)]
pub struct State {
    pub tables: BTreeMap<String, TableState>,
    pub position: Option<u64>,
}

#[derive(Clone)]
pub struct TableState {
    pub kind: TableKind,
    pub pairs: BTreeSet<(Bytes, Bytes)>,
}

#[derive(Clone)]
pub enum Change {
    Insert(Bytes, Bytes),
    /// In a fingerprint table, where no call removes a key, the pair alone goes.
    RemoveKey(Bytes, Bytes),
    /// In a table of single values, this is a removal of the key.
    RemovePair(Bytes, Bytes),
}

impl Change {
    pub fn add_to_batch(&self, batch: &mut Batch, table: &AnyTable) {
        match (self, table.typed::<Multi>()) {
            (Self::Insert(key, value), _) => batch.table(table).insert(key, value),
            (Self::RemoveKey(key, _), Some(sets)) => batch.table(&sets).remove_all(key),
            (Self::RemoveKey(key, value) | Self::RemovePair(key, value), _) => {
                batch.table(table).remove_entry(key, value)
            }
        }
    }

    pub fn add_to_transaction(
        &self,
        transaction: &mut Transaction<'_>,
        table: &AnyTable,
    ) -> Result<()> {
        match (self, table.typed::<Multi>()) {
            (Self::Insert(key, value), _) => transaction.table(table)?.insert(key, value),
            (Self::RemoveKey(key, _), Some(sets)) => transaction.table(&sets)?.remove_all(key),
            (Self::RemoveKey(key, value) | Self::RemovePair(key, value), _) => {
                transaction.table(table)?.remove_entry(key, value)
            }
        }
    }
}

impl State {
    pub fn empty_index() -> Self {
        Self::of_tables([("", TableKind::Map)])
    }

    /// An index whose tables are all empty.
    pub fn of_tables(tables: impl IntoIterator<Item = (impl Into<String>, TableKind)>) -> Self {
        let tables = tables.into_iter().map(|(name, kind)| (name.into(), TableState::new(kind)));
        Self { tables: tables.collect(), position: None }
    }

    pub fn exists(&self) -> bool {
        !self.tables.is_empty()
    }

    pub fn swap_tables(&mut self, name: &str, other_name: &str) {
        let table = self.table(name).clone();
        *self.table(name) = std::mem::replace(self.table(other_name), table);
    }

    pub fn table(&mut self, name: &str) -> &mut TableState {
        self.tables.get_mut(name).expect("operations choose among the model's tables")
    }
}

impl TableState {
    pub fn new(kind: TableKind) -> Self {
        Self { kind, pairs: BTreeSet::new() }
    }

    pub fn holds_sets(&self) -> bool {
        matches!(self.kind, TableKind::Multi | TableKind::Fingerprints)
    }

    /// The values of `key`, in byte order.
    pub fn values_of(&self, key: &[u8]) -> impl Iterator<Item = &Bytes> {
        let onward = self.pairs.range((key.into(), Bytes::default())..);
        onward.take_while(move |pair| *pair.0 == *key).map(|(_, value)| value)
    }

    pub fn apply(&mut self, change: &Change) {
        let (Change::Insert(key, value)
        | Change::RemoveKey(key, value)
        | Change::RemovePair(key, value)) = change;
        let pair = (key.clone(), value.clone());
        if !self.holds_sets()
            || matches!((change, self.kind), (Change::RemoveKey(..), TableKind::Multi))
        {
            let old: Vec<_> = self.values_of(key).cloned().collect();
            old.into_iter().for_each(|value| _ = self.pairs.remove(&(key.clone(), value)));
        }
        match change {
            Change::Insert(..) => self.pairs.insert(pair),
            Change::RemoveKey(..) | Change::RemovePair(..) => self.pairs.remove(&pair),
        };
    }
}
