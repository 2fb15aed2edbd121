//! RocksDB.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use harness::in_parallel;
use rayon::prelude::*;
use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamilyDescriptor, DB, DBCompressionType, DBRecoveryMode,
    DEFAULT_COLUMN_FAMILY_NAME, DataBlockIndexType, IngestExternalFileOptions, Options,
    ReadOptions, SstFileWriter, WriteBatch, WriteOptions,
};

use super::{Durability, Setup, Store, Streamed, loader_count, wait_while};
use crate::data::{Dataset, Slice, Sorted};

/// The size that RocksDB gives its own table files.
const TABLE_FILE_BYTES: usize = 64 << 20;
/// A recycled log is longer than a turn of synced single commits makes it.
const RECYCLED_LOG_BYTES: usize = 32 << 20;

/// With `BLOBS`, flushes put values into files of their own, which compactions do not copy.
pub struct RocksDb<const BLOBS: bool = false> {
    database: DB,
    options: Options,
    read_options: ReadOptions,
    write_options: WriteOptions,
}

fn options(setup: Setup) -> Result<Options> {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(setup.cache_bytes())?);
    table.set_bloom_filter(10.0, false);
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::None);
    options.increase_parallelism(rayon::current_num_threads() as i32);
    options.set_memtable_whole_key_filtering(true);
    options.set_memtable_prefix_bloom_ratio(0.02);
    if setup.durability == Durability::Synced {
        // Overwriting an old log spares each sync an update of the file's length. RocksDB 7.8
        // recycles logs in this recovery mode alone, which changes only how a damaged log is read.
        options.set_recycle_log_file_num(4);
        options.set_wal_recovery_mode(DBRecoveryMode::SkipAnyCorruptedRecord);
    }
    Ok(options)
}

impl<const BLOBS: bool> RocksDb<BLOBS> {
    fn write_table(
        &self,
        number: usize,
        fill: impl FnOnce(&mut SstFileWriter) -> Result<()>,
    ) -> Result<PathBuf> {
        let path = self.database.path().join(format!("part-{number}"));
        let mut writer = SstFileWriter::create(&self.options);
        writer.open(&path)?;
        fill(&mut writer)?;
        writer.finish()?;
        Ok(path)
    }

    fn ingest(self, tables: Vec<PathBuf>) -> Result<Self> {
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        self.database.ingest_external_file_opts(&options, tables)?;
        Ok(self)
    }
}

impl Streamed for RocksDb {
    fn build_streamed(folder: &Path, setup: Setup, data: &Dataset) -> Result<Self> {
        let store = Self::open(folder, setup)?;
        let tables = data.runs(TABLE_FILE_BYTES).into_par_iter().map(|run| {
            store.write_table(run.start, |table| {
                data.stream(run, |key, value| Ok(table.put(key, value)?))
            })
        });
        let tables = tables.collect::<Result<_>>()?;
        store.ingest(tables)
    }

    fn replace(&self, old: Slice, new: Slice) -> Result<()> {
        let mut batch = WriteBatch::default();
        Sorted::new(old).iter().for_each(|(key, _)| batch.delete(key));
        Sorted::new(new).iter().for_each(|(key, value)| batch.put(key, value));
        Ok(self.database.write_opt(batch, &self.write_options)?)
    }
}

impl<const BLOBS: bool> Store for RocksDb<BLOBS> {
    const HAS_OWN_CACHE: bool = true;

    fn build(folder: &Path, setup: Setup, entries: Slice) -> Result<Self> {
        let store = Self::open(folder, setup)?;
        let sorted = Sorted::new(entries);
        let parts = sorted.split(loader_count(entries)).enumerate();
        let tables = in_parallel(parts, |(number, mut part)| {
            store.write_table(number, |table| {
                Ok(part.try_for_each(|(key, value)| table.put(key, value))?)
            })
        })?;
        store.ingest(tables)
    }

    fn open(folder: &Path, setup: Setup) -> Result<Self> {
        let mut options = options(setup)?;
        options.set_enable_blob_files(BLOBS);
        let mut write_options = WriteOptions::default();
        write_options.set_sync(setup.durability == Durability::Synced);
        write_options.disable_wal(setup.durability == Durability::Deferred);
        // The batched `MultiGet` wants a handle on the column family, which takes naming it here.
        let family = ColumnFamilyDescriptor::new(DEFAULT_COLUMN_FAMILY_NAME, options.clone());
        let database = DB::open_cf_descriptors(&options, folder, [family])?;
        Ok(Self { database, options, read_options: ReadOptions::default(), write_options })
    }

    fn holds(&self, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        Ok(self.database.get_pinned_opt(key, &self.read_options)?.as_deref() == expected)
    }

    fn holds_all(&self, entries: Slice) -> Result<bool> {
        let family = self.database.cf_handle(DEFAULT_COLUMN_FAMILY_NAME).context("no family")?;
        let keys = entries.iter().map(|(key, _)| key);
        let found = self.database.batched_multi_get_cf_opt(family, keys, false, &self.read_options);
        let mut pairs = found.into_iter().zip(entries.iter());
        pairs
            .try_fold(true, |all, (found, (_, value))| Ok(all & (found?.as_deref() == Some(value))))
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut cursor = self.database.raw_iterator();
        cursor.seek_to_first();
        while let Some((key, value)) = cursor.item() {
            visit(key, value);
            cursor.next();
        }
        Ok(cursor.status()?)
    }

    fn commit(&self, entries: Slice) -> Result<()> {
        let mut batch = WriteBatch::default();
        // The memtable takes keys faster in order.
        Sorted::new(entries).iter().for_each(|(key, value)| batch.put(key, value));
        Ok(self.database.write_opt(batch, &self.write_options)?)
    }

    fn write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        Ok(match value {
            Some(value) => self.database.put_opt(key, value, &self.write_options),
            None => self.database.delete_opt(key, &self.write_options),
        }?)
    }

    fn drain(&self) -> Result<()> {
        Ok(self.database.flush()?)
    }

    /// A store that has just opened has no old log to recycle. So this fills two logs in turn, with
    /// removals of one absent key, and the second flush brings the first log back into use.
    fn prepare_log(&self) -> Result<()> {
        // Writes longer than a page would be cached in large folios, each written back whole.
        let key = [0xff; 2048];
        for _ in 0..2 {
            (0..RECYCLED_LOG_BYTES / key.len()).try_for_each(|_| self.database.delete(key))?;
            self.database.flush_wal(true)?;
            self.drain()?;
        }
        // RocksDB drops the option without a word if it dislikes another, so the result is checked.
        let files: io::Result<Vec<_>> = self.database.path().read_dir()?.collect();
        let paths = files?.into_iter().map(|file| file.path());
        let newest = paths.filter(|path| path.extension() == Some("log".as_ref())).max();
        let log_bytes = newest.context("RocksDB has no log")?.metadata()?.len();
        ensure!(log_bytes >= RECYCLED_LOG_BYTES as u64, "RocksDB did not recycle its log");
        self.settle()
    }

    fn settle(&self) -> Result<()> {
        let running = || self.database.property_int_value("rocksdb.num-running-compactions");
        wait_while(|| Ok(running()? > Some(0)))
    }
}
