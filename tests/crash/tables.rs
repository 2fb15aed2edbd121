//! Tables whose kind is known only as the test runs.

use std::ops::RangeInclusive;

use hashindex::kind::{Fingerprints, Map, Multi, Ordered};
use hashindex::{
    Batch, BulkOptions, Draft, HashIndex, Result, Table, TableKind, Transaction, Value,
};

use crate::model::{Bytes, Change};

pub const KINDS: [TableKind; 4] =
    [TableKind::Map, TableKind::Multi, TableKind::Fingerprints, TableKind::Ordered];

pub enum AnyTable {
    Map(Table<Map>),
    Multi(Table<Multi>),
    Fingerprints(Table<Fingerprints>),
    Ordered(Table<Ordered>),
}

/// Evaluates `$table` for the type that `$kind` names.
macro_rules! of_kind {
    ($kind:expr, $K:ident => $table:expr) => {
        of_kind!($kind, $K, into_any => $table.map(into_any))
    };
    ($kind:expr, $K:ident, $into_any:pat => $body:expr) => {
        of_kind!($kind, $K, $into_any => $body; Map Multi Fingerprints Ordered)
    };
    ($kind:expr, $K:ident, $into_any:pat => $body:expr; $($name:ident)+) => {
        match $kind {
            $(TableKind::$name => {
                type $K = $name;
                let $into_any = AnyTable::$name;
                $body
            })+
            other => panic!("the tests do not know {other} tables"),
        }
    };
}

macro_rules! with_table {
    ($any:expr, $table:ident => $call:expr) => {
        match $any {
            AnyTable::Map($table) => $call,
            AnyTable::Multi($table) => $call,
            AnyTable::Fingerprints($table) => $call,
            AnyTable::Ordered($table) => $call,
        }
    };
}

/// Makes a change through `$writer`, since batches and transactions name their calls alike.
macro_rules! write_change {
    ($any:expr, $change:expr, $table:ident => $writer:expr) => {
        match ($any, $change) {
            (any, Change::Insert(key, value)) => {
                with_table!(any, $table => $writer.insert(key, value))
            }
            (AnyTable::Map($table), Change::RemoveKey(key, _) | Change::RemovePair(key, _)) => $writer.remove(key),
            (AnyTable::Ordered($table), Change::RemoveKey(key, _) | Change::RemovePair(key, _)) => $writer.remove(key),
            (AnyTable::Multi($table), Change::RemoveKey(key, _)) => $writer.remove_all(key),
            (AnyTable::Multi($table), Change::RemovePair(key, value)) => $writer.remove_pair(key, value),
            (AnyTable::Fingerprints($table), Change::RemoveKey(key, value) | Change::RemovePair(key, value)) => {
                $writer.remove_pair(key, value)
            }
        }
    };
}

macro_rules! load {
    ($loader:expr, $pairs:expr) => {
        $loader.and_then(|mut loader| {
            $pairs.iter().try_for_each(|(key, value)| loader.add(key, value))?;
            loader.finish()
        })
    };
}

type Pairs = [(Bytes, Bytes)];

impl AnyTable {
    pub fn open(index: &HashIndex, name: &str, kind: TableKind) -> Result<Self> {
        of_kind!(kind, K => index.open_table::<K>(name))
    }

    pub fn create(index: &HashIndex, name: &str, kind: TableKind) -> Result<Self> {
        of_kind!(kind, K => index.open_or_create_table::<K>(name))
    }

    pub fn load_draft_table(
        options: &BulkOptions,
        draft: Draft,
        (name, kind): (&str, TableKind),
        pairs: &Pairs,
    ) -> Result<Draft> {
        of_kind!(kind, K, _ => load!(options.add_draft_table::<K>(draft, name), pairs))
    }

    pub fn load_new_table(
        options: &BulkOptions,
        index: &HashIndex,
        (name, kind): (&str, TableKind),
        pairs: &Pairs,
    ) -> Result<Self> {
        of_kind!(kind, K => load!(options.add_table::<K>(index, name), pairs))
    }

    pub fn load(&self, options: &BulkOptions, pairs: &Pairs) -> Result<()> {
        with_table!(self, table => load!(options.merge_into(table), pairs).map(drop))
    }

    pub fn for_each(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        with_table!(self, table => table.snapshot().for_each(visit))
    }

    pub fn len(&self) -> Result<u64> {
        with_table!(self, table => table.len())
    }

    pub fn values(&self, key: &[u8]) -> Result<Vec<Value>> {
        match self {
            Self::Map(table) => table.get(key).map(Vec::from_iter),
            Self::Ordered(table) => table.get(key).map(Vec::from_iter),
            Self::Multi(table) => table.get_all(key).collect(),
            Self::Fingerprints(table) => table.candidates(key).collect(),
        }
    }

    pub fn values_of_hashes(&self, hashes: RangeInclusive<u64>) -> Result<Vec<Value>> {
        let entries = with_table!(self, table => table.snapshot().iter_hashes(hashes));
        entries.map(|entry| Ok(entry?.1)).collect()
    }

    pub fn clear(&self) -> Result<()> {
        with_table!(self, table => table.clear())
    }

    pub fn retain(&self, keep: impl Fn(&[u8]) -> bool) -> Result<u64> {
        with_table!(self, table => table.retain(|_, value| keep(value)))
    }

    pub fn add_to_batch(&self, batch: &mut Batch, change: &Change) {
        write_change!(self, change, table => batch.table(table));
    }

    pub fn add_to_transaction(
        &self,
        transaction: &mut Transaction<'_>,
        change: &Change,
    ) -> Result<()> {
        write_change!(self, change, table => transaction.table(table)?)
    }
}
