//! redb.

use std::marker::PhantomData;
use std::ops::Bound;
use std::path::Path;

use anyhow::Result;
use redb::{Database, Key, ReadableDatabase, ReadableTable, Table, TableDefinition};

use super::{Durability, Lookup, Setup, Store};
use crate::data::{Slice, Sorted};

pub type Bytes = &'static [u8];

/// A type that redb keeps keys or values in. One of fixed width spares it their lengths.
pub trait Column: Key + 'static {
    /// Requires bytes of the type's width, if it has one.
    fn encode(bytes: &[u8]) -> Self::SelfType<'_>;

    fn decode<'a>(stored: Self::SelfType<'a>) -> impl AsRef<[u8]> + 'a;
}

impl Column for Bytes {
    fn encode(bytes: &[u8]) -> &[u8] {
        bytes
    }

    fn decode<'a>(stored: Self::SelfType<'a>) -> impl AsRef<[u8]> + 'a {
        stored
    }
}

impl<const N: usize> Column for &'static [u8; N] {
    fn encode(bytes: &[u8]) -> &[u8; N] {
        bytes.try_into().expect("the shape has this width")
    }

    fn decode<'a>(stored: Self::SelfType<'a>) -> impl AsRef<[u8]> + 'a {
        stored
    }
}

/// Big-endian, so that the numbers sort as their bytes do.
impl Column for u64 {
    fn encode(bytes: &[u8]) -> u64 {
        u64::from_be_bytes(*<&[u8; 8]>::encode(bytes))
    }

    fn decode<'a>(stored: Self::SelfType<'a>) -> impl AsRef<[u8]> + 'a {
        stored.to_be_bytes()
    }
}

pub struct Redb<K, V> {
    database: Database,
    durability: Durability,
    columns: PhantomData<fn() -> (K, V)>,
}

impl<K: Column, V: Column> Redb<K, V> {
    const MAP: TableDefinition<'static, K, V> = TableDefinition::new("map");

    fn transact(&self, change: impl FnOnce(&mut Table<K, V>) -> Result<()>) -> Result<()> {
        let mut txn = self.database.begin_write()?;
        if self.durability == Durability::Deferred {
            txn.set_durability(redb::Durability::None)?;
        }
        change(&mut txn.open_table(Self::MAP)?)?;
        Ok(txn.commit()?)
    }
}

impl<K: Column, V: Column> Store for Redb<K, V> {
    const HAS_OWN_CACHE: bool = true;

    fn build(folder: &Path, setup: Setup, entries: Slice) -> Result<Self> {
        let store = Self::open(folder, setup)?;
        store.transact(|table| {
            let mut cursor = table.upper_bound_mut(Bound::<K::SelfType<'_>>::Unbounded)?;
            Sorted::new(entries).iter().try_for_each(|(key, value)| {
                cursor.insert_before(K::encode(key), V::encode(value))
            })?;
            Ok(cursor.close()?)
        })?;
        Ok(store)
    }

    fn open(folder: &Path, setup: Setup) -> Result<Self> {
        let path = folder.join("data.redb");
        let database = Database::builder().set_cache_size(setup.cache_bytes()).create(path)?;
        Ok(Self { database, durability: setup.durability, columns: PhantomData })
    }

    fn close(self) -> Result<()> {
        Ok(self.database.close()?)
    }

    fn holds(&self, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        self.snapshot()?(key, expected)
    }

    fn snapshot(&self) -> Result<impl Lookup> {
        let table = self.database.begin_read()?.open_table(Self::MAP)?;
        Ok(move |key: &[u8], expected: Option<&[u8]>| {
            let found = table.get(K::encode(key))?;
            let value = found.as_ref().map(|found| V::decode(found.value()));
            Ok(value.as_ref().map(AsRef::as_ref) == expected)
        })
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let table = self.database.begin_read()?.open_table(Self::MAP)?;
        for entry in table.iter()? {
            let (key, value) = entry?;
            visit(K::decode(key.value()).as_ref(), V::decode(value.value()).as_ref());
        }
        Ok(())
    }

    fn commit(&self, entries: Slice) -> Result<()> {
        self.transact(|table| {
            Ok(entries.iter().try_for_each(|(key, value)| {
                table.insert(K::encode(key), V::encode(value)).map(drop)
            })?)
        })
    }

    fn write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.transact(|table| {
            match value {
                Some(value) => table.insert(K::encode(key), V::encode(value))?,
                None => table.remove(K::encode(key))?,
            };
            Ok(())
        })
    }

    fn drain(&self) -> Result<()> {
        Ok(self.database.begin_write()?.commit()?)
    }
}
