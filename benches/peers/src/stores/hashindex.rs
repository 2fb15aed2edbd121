//! hashindex itself: its default table, through the handle and snapshots.

use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;
use hashindex::{Batch, BulkOptions, HashIndex, ReadMode};

use super::{Durability, Lookup, Setup, Store, Streamed};
use crate::data::{Dataset, Slice};

pub const FILE_NAME: &str = "data.idx";

pub fn open_index(folder: &Path, setup: Setup, read_mode: ReadMode) -> Result<HashIndex> {
    let durability = match setup.durability {
        Durability::Synced => hashindex::Durability::Synced,
        Durability::Flushed => hashindex::Durability::Flushed,
        Durability::Deferred => hashindex::Durability::Deferred,
    };
    let options = HashIndex::options().durability(durability).keep_log(setup.keep_log);
    Ok(options.read_mode(read_mode).open_or_create(folder.join(FILE_NAME))?)
}

/// A batch that is kept between commits for its memory.
#[derive(Default)]
pub struct KeptBatch(Mutex<Batch>);

impl KeptBatch {
    pub fn commit(&self, index: &HashIndex, fill: impl FnOnce(&mut Batch)) -> Result<()> {
        let mut batch = self.0.lock().expect("an earlier commit panicked");
        batch.clear();
        fill(&mut batch);
        Ok(index.commit(&batch)?)
    }
}

pub type Hash = DefaultTable<false>;
pub type Positioned = DefaultTable<true>;

pub struct DefaultTable<const POSITIONED: bool> {
    pub(super) index: HashIndex,
    batch: KeptBatch,
}

impl<const POSITIONED: bool> DefaultTable<POSITIONED> {
    fn new(index: HashIndex) -> Self {
        Self { index, batch: KeptBatch::default() }
    }

    pub fn open_read_only(folder: &Path) -> Result<Self> {
        Ok(Self::new(HashIndex::open_read_only(folder.join(FILE_NAME))?))
    }
}

impl Streamed for Hash {
    fn build_streamed(folder: &Path, _: Setup, data: &Dataset) -> Result<Self> {
        let mut loader = HashIndex::bulk_loader(folder.join(FILE_NAME))?;
        data.stream(0..data.len(), |key, value| Ok(loader.add(key, value)?))?;
        Ok(Self::new(loader.finish()?))
    }
}

impl<const POSITIONED: bool> Store for DefaultTable<POSITIONED> {
    const HAS_OWN_CACHE: bool = POSITIONED;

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
        let read_mode = if POSITIONED { ReadMode::Positioned } else { ReadMode::Mapped };
        open_index(folder, setup, read_mode).map(Self::new)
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
        self.batch.commit(&self.index, |batch| {
            entries.iter().for_each(|(key, value)| batch.insert(key, value));
        })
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
