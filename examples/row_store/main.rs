//! A row store with its own heap and log, and two indexes that recover in step with them.
//!
//! Only the host's log is ever waited for. The indexes commit unsynced, each commit with its
//! position in that log, and after a crash the host replays what they lack.

mod files;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use files::{Change, File, Row};
use hashindex::kind::{Map, Multi};
use hashindex::storage::Storage;
use hashindex::storage::sim::SimDisk;
use hashindex::{Batch, Durability, HashIndex, Table};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct RowStore {
    heap: File,
    /// Rows that have changed since the last checkpoint.
    dirty: BTreeMap<u64, Row>,
    row_count: u64,
    log: Arc<File>,
    position: u64,
    index: HashIndex,
    by_email: Table<Map>,
    by_country: Table<Multi>,
}

impl RowStore {
    fn open(storage: impl Storage + 'static, folder: &Path) -> Result<Self> {
        let heap = File::open(&storage, &folder.join("heap"))?;
        let log = Arc::new(File::open(&storage, &folder.join("log"))?);
        let log_to_sync = log.clone();
        let index = HashIndex::options()
            .storage(storage)
            .durability(Durability::Deferred)
            // The indexes never hold a change that the host's log could lose.
            .sync_host_log(move |_position| log_to_sync.sync())
            .open_or_create(folder.join("indexes"))?;
        let mut store = Self {
            row_count: heap.row_count()?,
            position: index.host_position().unwrap_or(0),
            by_email: index.open_or_create_table("by email")?,
            by_country: index.open_or_create_table("by country")?,
            dirty: BTreeMap::new(),
            heap,
            log,
            index,
        };
        store.log.recover()?.into_iter().try_for_each(|change| store.apply(change))?;
        Ok(store)
    }

    /// Adds a row, or moves the one with this email to another country.
    fn upsert(&mut self, row: Row) -> Result<()> {
        let (row_id, old_country) = match self.find(&row.email)? {
            Some(row_id) => (row_id, self.row(row_id)?.country),
            None => (self.row_count, row.country),
        };
        let (position, row_id) = ((self.position + 1).into(), row_id.into());
        let change = Change { position, row_id, row, old_country };
        self.log.append(change)?;
        self.apply(change)
    }

    fn apply(&mut self, Change { position, row_id, row, old_country }: Change) -> Result<()> {
        self.dirty.insert(row_id.get(), row);
        self.row_count = self.row_count.max(row_id.get() + 1);
        // In recovery, the indexes have the changes up to their own position already.
        if position > self.position {
            let (mut batch, row_id) = (Batch::new(), row_id.get().to_be_bytes());
            batch.table(&self.by_email).insert(row.email, row_id);
            batch.table(&self.by_country).remove_pair(old_country, row_id);
            batch.table(&self.by_country).insert(row.country, row_id);
            batch.set_host_position(position.get());
            self.index.commit(&batch)?;
            self.position = position.get();
        }
        Ok(())
    }

    /// Makes all changes so far durable, with one sync.
    fn commit(&self) -> Result<()> {
        Ok(self.log.sync()?)
    }

    /// Empties the log, once neither the heap nor the indexes need it.
    fn checkpoint(&mut self) -> Result<()> {
        self.log.sync()?;
        for (row_id, row) in std::mem::take(&mut self.dirty) {
            self.heap.write_row(row_id, row)?;
        }
        self.heap.sync()?;
        if self.index.durable_host_position() < Some(self.position) {
            self.index.sync()?;
        }
        Ok(self.log.keep_records(0)?)
    }

    fn find(&self, email: &[u8]) -> Result<Option<u64>> {
        let Some(row_id) = self.by_email.get(email)? else { return Ok(None) };
        Ok(Some(u64::from_be_bytes((*row_id).try_into()?)))
    }

    fn row(&self, row_id: u64) -> Result<Row> {
        Ok(self.dirty.get(&row_id).copied().map_or_else(|| self.heap.read_row(row_id), Ok)?)
    }

    /// Checks that each index has an entry for each row, and no other.
    fn check(&self) -> Result<()> {
        for row_id in 0..self.row_count {
            let row = self.row(row_id)?;
            assert_eq!(self.find(&row.email)?, Some(row_id));
            assert!(self.by_country.contains_pair(row.country, row_id.to_be_bytes())?);
        }
        assert_eq!([self.by_email.len()?, self.by_country.len()?], [self.row_count; 2]);
        Ok(())
    }
}

/// Nine users in ten live in one country, and some users come again from another.
fn random_user(rng: &mut fastrand::Rng) -> Result<Row> {
    let email = format!("user{:08}@example.org", rng.u32(..20_000)).as_bytes().try_into()?;
    let country = if rng.u8(..10) > 0 { *b"US" } else { [b'A', rng.u8(b'A'..=b'Z')] };
    Ok(Row { email, country })
}

fn main() -> Result<()> {
    let (mut disk, mut rng) = (SimDisk::new(1), fastrand::Rng::with_seed(1));
    let mut committed = 0;
    for cut in 0..8 {
        let mut store = RowStore::open(disk.clone(), Path::new("/"))?;
        assert!(store.position >= committed, "a committed change is lost");
        store.check()?;
        let (position, in_us) = (store.position, store.by_country.count("US")?);
        println!(
            "{cut} power cuts: at {position}, with {} rows, {in_us} in the US",
            store.row_count
        );

        for _ in 0..rng.u32(2000..3000) {
            store.upsert(random_user(&mut rng)?)?;
            if rng.u32(..200) == 0 {
                store.commit()?;
                committed = store.position;
            }
            if rng.u32(..2000) == 0 {
                store.checkpoint()?;
            }
        }
        disk = disk.after_power_cut(cut);
    }
    Ok(())
}
