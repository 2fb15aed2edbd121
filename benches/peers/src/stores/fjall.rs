//! fjall.

use std::path::Path;

use anyhow::Result;
use fjall::config::CompressionPolicy;
use fjall::{
    CompressionType, Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, PersistMode,
    Readable,
};

use super::{Durability, Lookup, Setup, Store, Streamed, wait_while};
use crate::data::{Dataset, Slice, Sorted};

/// With `BLOBS`, flushes put values into files of their own, which compactions do not copy.
pub struct Fjall<const BLOBS: bool = false> {
    keyspace: Keyspace,
    database: Database,
    persist_mode: Option<PersistMode>,
}

impl<const BLOBS: bool> Store for Fjall<BLOBS> {
    const HAS_OWN_CACHE: bool = true;

    fn build(folder: &Path, setup: Setup, entries: Slice) -> Result<Self> {
        let store = Self::open(folder, setup)?;
        let mut ingestion = store.keyspace.start_ingestion()?;
        Sorted::new(entries).iter().try_for_each(|(key, value)| ingestion.write(key, value))?;
        ingestion.finish()?;
        Ok(store)
    }

    fn open(folder: &Path, setup: Setup) -> Result<Self> {
        let database = Database::builder(folder)
            .cache_size(setup.cache_bytes() as u64)
            .journal_compression(CompressionType::None)
            .open()?;
        let keyspace = database.keyspace("map", || {
            KeyspaceCreateOptions::default()
                .manual_journal_persist(true)
                .with_kv_separation(
                    BLOBS
                        .then(|| KvSeparationOptions::default().compression(CompressionType::None)),
                )
                .data_block_compression_policy(CompressionPolicy::disabled())
        })?;
        let persist_mode = match setup.durability {
            Durability::Synced => Some(PersistMode::SyncData),
            Durability::Flushed => Some(PersistMode::Buffer),
            Durability::Deferred => None,
        };
        Ok(Self { keyspace, database, persist_mode })
    }

    fn holds(&self, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        Ok(self.keyspace.get(key)?.as_deref() == expected)
    }

    fn snapshot(&self) -> Result<impl Lookup> {
        let snapshot = self.database.snapshot();
        Ok(move |key: &[u8], expected: Option<&[u8]>| {
            Ok(snapshot.get(&self.keyspace, key)?.as_deref() == expected)
        })
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for entry in self.keyspace.iter() {
            let (key, value) = entry.into_inner()?;
            visit(&key, &value);
        }
        Ok(())
    }

    fn commit(&self, entries: Slice) -> Result<()> {
        let mut batch = self.database.batch().durability(self.persist_mode);
        // The memtable takes keys faster in order.
        Sorted::new(entries)
            .iter()
            .for_each(|(key, value)| batch.insert(&self.keyspace, key, value));
        Ok(batch.commit()?)
    }

    fn write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        match value {
            Some(value) => self.keyspace.insert(key, value)?,
            None => self.keyspace.remove(key)?,
        }
        Ok(self.persist_mode.map_or(Ok(()), |mode| self.database.persist(mode))?)
    }

    fn drain(&self) -> Result<()> {
        Ok(self.keyspace.rotate_memtable_and_wait()?)
    }

    fn settle(&self) -> Result<()> {
        wait_while(|| Ok(self.database.active_compactions() > 0))
    }
}

impl Streamed for Fjall {
    fn build_streamed(folder: &Path, setup: Setup, data: &Dataset) -> Result<Self> {
        let store = Self::open(folder, setup)?;
        let mut ingestion = store.keyspace.start_ingestion()?;
        data.stream(0..data.len(), |key, value| Ok(ingestion.write(key, value)?))?;
        ingestion.finish()?;
        Ok(store)
    }

    fn replace(&self, old: Slice, new: Slice) -> Result<()> {
        let mut batch = self.database.batch().durability(self.persist_mode);
        Sorted::new(old).iter().for_each(|(key, _)| batch.remove(&self.keyspace, key));
        Sorted::new(new).iter().for_each(|(key, value)| batch.insert(&self.keyspace, key, value));
        Ok(batch.commit()?)
    }
}
