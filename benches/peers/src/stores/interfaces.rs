//! hashindex through its other interfaces: transactions, named tables and multimaps.

use std::path::Path;

use anyhow::Result;
use hashindex::kind::{self, Kind, SingleValued};
use hashindex::{BulkOptions, ReadMode, Snapshot, Table, Transaction};

use super::hashindex::{FILE_NAME, Hash, KeptBatch, open_index};
use super::{Lookup, Multimap, Setup, Store, ValueCheck};
use crate::data::Slice;

const TABLE_NAME: &str = "table";

pub struct Transactions(Hash);

impl Transactions {
    fn transact(
        &self,
        change: impl FnOnce(&mut Transaction) -> hashindex::Result<()>,
    ) -> Result<()> {
        let mut transaction = self.0.index.transaction()?;
        change(&mut transaction)?;
        Ok(transaction.commit()?)
    }
}

impl Store for Transactions {
    fn build(folder: &Path, setup: Setup, entries: Slice) -> Result<Self> {
        Hash::build(folder, setup, entries).map(Self)
    }

    fn open(folder: &Path, setup: Setup) -> Result<Self> {
        Hash::open(folder, setup).map(Self)
    }

    fn close(self) -> Result<()> {
        self.0.close()
    }

    fn holds(&self, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        self.snapshot()?(key, expected)
    }

    fn snapshot(&self) -> Result<impl Lookup> {
        let transaction = self.0.index.transaction()?;
        Ok(move |key: &[u8], expected: Option<&[u8]>| {
            Ok(transaction.get(key)?.as_deref() == expected)
        })
    }

    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        self.0.scan(visit)
    }

    fn commit(&self, entries: Slice) -> Result<()> {
        self.transact(|transaction| {
            entries.iter().try_for_each(|(key, value)| transaction.insert(key, value))
        })
    }

    fn write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.transact(|transaction| match value {
            Some(value) => transaction.insert(key, value),
            None => transaction.remove(key),
        })
    }

    fn drain(&self) -> Result<()> {
        self.0.drain()
    }
}

/// A named table of any kind.
pub struct Named<K> {
    table: Table<K>,
    batch: KeptBatch,
}

impl<K: Kind> Named<K> {
    fn load(folder: &Path, entries: Slice) -> Result<Self> {
        let mut loader =
            BulkOptions::new().create_with_table::<K>(folder.join(FILE_NAME), TABLE_NAME)?;
        entries.iter().try_for_each(|(key, value)| loader.add(key, value))?;
        Ok(Self { table: loader.finish()?, batch: KeptBatch::default() })
    }
}

/// The calls that differ between kinds of table, when each key has one value.
pub trait AsMap: Kind + Sized {
    fn holds(table: &Table<Self>, key: &[u8], expected: Option<&[u8]>) -> Result<bool>;
    fn held(snapshot: &Snapshot<Self>, key: &[u8], expected: Option<&[u8]>) -> Result<bool>;
    fn remove(table: &Table<Self>, key: &[u8]) -> hashindex::Result<()>;
}

/// Being local, this lets the compiler see that the two implementations below do not overlap.
trait Single: SingleValued {}
impl Single for kind::Map {}
impl Single for kind::Ordered {}

impl<K: Single> AsMap for K {
    #[inline]
    fn holds(table: &Table<K>, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        Ok(table.get(key)?.as_deref() == expected)
    }

    #[inline]
    fn held(snapshot: &Snapshot<K>, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        Ok(snapshot.get(key)?.as_deref() == expected)
    }

    fn remove(table: &Table<K>, key: &[u8]) -> hashindex::Result<()> {
        table.remove(key)
    }
}

impl AsMap for kind::Multi {
    fn holds(table: &Table<Self>, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        let mut values = table.get_all(key);
        Ok(values.next().transpose()?.as_deref() == expected && values.next().is_none())
    }

    #[inline]
    fn held(snapshot: &Snapshot<Self>, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        let (mut awaited, mut equal) = (expected, true);
        snapshot.for_each_value(key, |value| equal &= awaited.take() == Some(value))?;
        Ok(equal && awaited.is_none())
    }

    fn remove(table: &Table<Self>, key: &[u8]) -> hashindex::Result<()> {
        table.remove_all(key)
    }
}

impl<K: AsMap + Sync> Store for Named<K> {
    fn build(folder: &Path, _: Setup, entries: Slice) -> Result<Self> {
        Self::load(folder, entries)
    }

    fn open(folder: &Path, setup: Setup) -> Result<Self> {
        let table =
            open_index(folder, setup, ReadMode::Mapped)?.open_or_create_table(TABLE_NAME)?;
        Ok(Self { table, batch: KeptBatch::default() })
    }

    #[inline]
    fn holds(&self, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        K::holds(&self.table, key, expected)
    }

    fn snapshot(&self) -> Result<impl Lookup> {
        let snapshot = self.table.snapshot();
        Ok(move |key: &[u8], expected: Option<&[u8]>| K::held(&snapshot, key, expected))
    }

    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        Ok(self.table.snapshot().for_each(visit)?)
    }

    fn commit(&self, entries: Slice) -> Result<()> {
        self.batch.commit(&self.table.index(), |batch| {
            let mut batch = batch.table(&self.table);
            entries.iter().for_each(|(key, value)| batch.insert(key, value));
        })
    }

    fn write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        Ok(match value {
            Some(value) => self.table.insert(key, value),
            None => K::remove(&self.table, key),
        }?)
    }

    fn drain(&self) -> Result<()> {
        Ok(self.table.index().checkpoint()?)
    }
}

impl Multimap for Named<kind::Multi> {
    fn build(folder: &Path, pairs: Slice) -> Result<Self> {
        Self::load(folder, pairs)
    }

    fn snapshot(&self) -> Result<impl FnMut(Slice) -> Result<bool>> {
        let snapshot = self.table.snapshot();
        Ok(move |expected: Slice| {
            let mut check = ValueCheck::new(expected);
            snapshot.for_each_value(check.key(), |value| check.see(value))?;
            Ok(check.passed())
        })
    }
}
