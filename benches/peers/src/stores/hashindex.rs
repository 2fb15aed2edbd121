//! hashindex itself: its default table, its B-tree and its multimap.

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, bail};
use hashindex::{Batch, BulkOptions, HashIndex, Table, kind};

use super::{Durability, Lookup, Multimap, Setup, Store, ValueCheck};
use crate::data::Slice;

const FILE_NAME: &str = "data.idx";
const TABLE_NAME: &str = "table";

fn open_index(folder: &Path, setup: Setup) -> Result<HashIndex> {
    let durability = match setup.durability {
        Durability::Synced => hashindex::Durability::Synced,
        Durability::Flushed => hashindex::Durability::Flushed,
        Durability::Deferred => hashindex::Durability::Deferred,
    };
    let options = HashIndex::options().durability(durability).keep_log(setup.keep_log);
    Ok(options.open(folder.join(FILE_NAME))?)
}

pub struct Hash {
    index: HashIndex,
    /// Kept between commits for its memory.
    batch: Mutex<Batch>,
}

impl Hash {
    fn new(index: HashIndex) -> Self {
        Self { index, batch: Mutex::new(Batch::new()) }
    }
}

impl Store for Hash {
    fn build(folder: &Path, setup: Setup, entries: Slice) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let mut loader = match setup.memory_bytes {
            Some(bytes) => BulkOptions::new().memory_bytes(bytes).create(path)?,
            None => HashIndex::bulk_loader(path)?,
        };
        entries.iter().try_for_each(|(key, value)| loader.add(key, value))?;
        Ok(Self::new(loader.finish()?))
    }

    fn open(folder: &Path, setup: Setup) -> Result<Self> {
        open_index(folder, setup).map(Self::new)
    }

    fn close(self) -> Result<()> {
        Ok(self.index.close()?)
    }

    #[inline]
    fn holds(&self, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        Ok(self.index.get(key)?.as_deref() == expected)
    }

    fn snapshot(&self) -> Result<impl Lookup> {
        let snapshot = self.index.snapshot();
        Ok(move |key: &[u8], expected: Option<&[u8]>| Ok(snapshot.get(key)?.as_deref() == expected))
    }

    fn holds_all(&self, entries: Slice) -> Result<bool> {
        let snapshot = self.index.snapshot();
        let found = snapshot.get_many(entries.iter().map(|(key, _)| key))?;
        Ok(found.iter().map(Option::as_deref).eq(entries.iter().map(|(_, value)| Some(value))))
    }

    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        Ok(self.index.snapshot().for_each(visit)?)
    }

    fn commit(&self, entries: Slice) -> Result<()> {
        let mut batch = self.batch.lock().expect("an earlier commit panicked");
        batch.clear();
        for (key, value) in entries.iter() {
            batch.insert(key, value);
        }
        self.index.commit(&batch)?;
        Ok(())
    }

    fn write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        match value {
            Some(value) => self.index.insert(key, value)?,
            None => self.index.remove(key)?,
        }
        Ok(())
    }

    fn drain(&self) -> Result<()> {
        Ok(self.index.checkpoint()?)
    }
}

/// The B-tree takes part in builds and lookups only.
pub struct Btree(Table<kind::Ordered>);

impl Store for Btree {
    fn build(folder: &Path, _: Setup, entries: Slice) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let mut loader = BulkOptions::new().create_with_table::<kind::Ordered>(path, TABLE_NAME)?;
        entries.iter().try_for_each(|(key, value)| loader.add(key, value))?;
        Ok(Self(loader.finish()?))
    }

    fn open(folder: &Path, setup: Setup) -> Result<Self> {
        Ok(Self(open_index(folder, setup)?.open_or_create_table(TABLE_NAME)?))
    }

    fn holds(&self, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        self.snapshot()?(key, expected)
    }

    fn snapshot(&self) -> Result<impl Lookup> {
        let snapshot = self.0.snapshot();
        Ok(move |key: &[u8], expected: Option<&[u8]>| Ok(snapshot.get(key)?.as_deref() == expected))
    }

    fn scan(&self, _: impl FnMut(&[u8], &[u8])) -> Result<()> {
        bail!("no row scans the B-tree")
    }

    fn commit(&self, _: Slice) -> Result<()> {
        bail!("no row writes to the B-tree")
    }

    fn write(&self, _: &[u8], _: Option<&[u8]>) -> Result<()> {
        bail!("no row writes to the B-tree")
    }

    fn drain(&self) -> Result<()> {
        Ok(())
    }
}

pub struct Multi(Table<kind::Multi>);

impl Multimap for Multi {
    fn build(folder: &Path, pairs: Slice) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let mut loader = BulkOptions::new().create_with_table::<kind::Multi>(path, TABLE_NAME)?;
        pairs.iter().try_for_each(|(key, value)| loader.add(key, value))?;
        Ok(Self(loader.finish()?))
    }

    fn snapshot(&self) -> Result<impl FnMut(Slice) -> Result<bool>> {
        let snapshot = self.0.snapshot();
        Ok(move |expected: Slice| {
            let mut check = ValueCheck::new(expected);
            snapshot.for_each_value(check.key(), |value| check.see(value))?;
            Ok(check.passed())
        })
    }
}
