//! hashindex itself: the default table, the B-tree and a multimap.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use hashindex::kind::{Kind, Map, Multi, Ordered, SingleValued};
use hashindex::limits::DEFAULT_MEMORY_BYTES;
use hashindex::{Batch, BulkLoader, BulkOptions, HashIndex, ReadMode, Table};

use super::{Durability, Lookup, Multimap, Setup, Store, Streamed, ValueCheck};
use crate::data::{Dataset, Slice};

const FILE_NAME: &str = "data.idx";

/// A kind of table, and the name that it has in the file.
pub trait Named: Kind + Sync {
    const TABLE: &str = "table";
}

impl Named for Map {
    /// The empty name is the default table's.
    const TABLE: &str = "";
}
impl Named for Ordered {}
impl Named for Multi {}

pub struct Ours<K, const POSITIONED: bool = false> {
    table: Table<K>,
    index: HashIndex,
    /// The batch is kept between commits for its memory.
    batch: Mutex<Batch>,
}

impl<K: Named, const POSITIONED: bool> Ours<K, POSITIONED> {
    fn new(table: Table<K>) -> Self {
        Self { index: table.index(), table, batch: Mutex::default() }
    }

    fn loader(folder: &Path, options: BulkOptions) -> Result<BulkLoader<Table<K>>> {
        Ok(options.create_with_table(folder.join(FILE_NAME), K::TABLE)?)
    }

    fn load(folder: &Path, options: BulkOptions, entries: Slice) -> Result<Self> {
        let mut loader = Self::loader(folder, options)?;
        entries.iter().try_for_each(|(key, value)| loader.add(key, value))?;
        Ok(Self::new(loader.finish()?))
    }
}

impl<K: Named + SingleValued, const POSITIONED: bool> Store for Ours<K, POSITIONED> {
    const HAS_OWN_CACHE: bool = POSITIONED;

    fn build(folder: &Path, setup: Setup, entries: Slice) -> Result<Self> {
        let within = |bytes| BulkOptions::new().memory_bytes(bytes);
        Self::load(folder, setup.memory_bytes.map_or_else(BulkOptions::new, within), entries)
    }

    fn open(folder: &Path, setup: Setup) -> Result<Self> {
        let durability = match setup.durability {
            Durability::Synced => hashindex::Durability::Synced,
            Durability::Flushed => hashindex::Durability::Flushed,
            Durability::Deferred => hashindex::Durability::Deferred,
        };
        let read_mode = if POSITIONED { ReadMode::Positioned } else { ReadMode::Mapped };
        let options = HashIndex::options().durability(durability).keep_log(setup.keep_log);
        let options = options.memory_bytes(setup.budget_bytes.unwrap_or(DEFAULT_MEMORY_BYTES));
        let index = options.read_mode(read_mode).open(folder.join(FILE_NAME))?;
        Ok(Self::new(index.open_table(K::TABLE)?))
    }

    fn close(self) -> Result<()> {
        Ok(self.index.close()?)
    }

    #[inline]
    fn holds(&self, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        Ok(self.table.get(key)?.as_deref() == expected)
    }

    fn snapshot(&self) -> Result<impl Lookup> {
        let snapshot = self.table.snapshot();
        Ok(move |key: &[u8], expected: Option<&[u8]>| Ok(snapshot.get(key)?.as_deref() == expected))
    }

    fn holds_all(&self, entries: Slice) -> Result<bool> {
        let snapshot = self.table.snapshot();
        let found = snapshot.get_many(entries.iter().map(|(key, _)| key))?;
        Ok(found.iter().map(Option::as_deref).eq(entries.iter().map(|(_, value)| Some(value))))
    }

    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        Ok(self.table.snapshot().for_each(visit)?)
    }

    fn commit(&self, entries: Slice) -> Result<()> {
        let mut batch = self.batch.lock().expect("an earlier commit panicked");
        batch.clear();
        let mut table = batch.table(&self.table);
        entries.iter().for_each(|(key, value)| table.insert(key, value));
        Ok(self.index.commit(&batch)?)
    }

    fn write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        Ok(match value {
            Some(value) => self.table.insert(key, value),
            None => self.table.remove(key),
        }?)
    }

    fn drain(&self) -> Result<()> {
        Ok(self.index.checkpoint()?)
    }
}

impl Streamed for Ours<Map> {
    fn build_streamed(folder: &Path, _: Setup, data: &Dataset) -> Result<Self> {
        let mut loader = Self::loader(folder, BulkOptions::new())?;
        data.stream(0..data.len(), |key, value| Ok(loader.add(key, value)?))?;
        Ok(Self::new(loader.finish()?))
    }

    fn replace(&self, old: Slice, new: Slice) -> Result<()> {
        let mut batch = self.batch.lock().expect("an earlier commit panicked");
        batch.clear();
        old.iter().for_each(|(key, _)| batch.remove(key));
        new.iter().for_each(|(key, value)| batch.insert(key, value));
        Ok(self.index.commit(&batch)?)
    }
}

impl Multimap for Ours<Multi> {
    fn build(folder: &Path, pairs: Slice) -> Result<Self> {
        Self::load(folder, BulkOptions::new(), pairs)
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
