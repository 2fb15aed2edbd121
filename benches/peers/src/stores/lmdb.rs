//! LMDB, through heed.

use std::path::Path;

use anyhow::Result;
use heed::types::Bytes;
use heed::{CommitOrAbort, Database, DatabaseFlags, Env, EnvFlags, EnvOpenOptions, PutFlags};

use super::{Durability, Lookup, Multimap, Setup, Store, ValueCheck};
use crate::data::{Slice, Sorted};

const MAP_BYTES: usize = 64 << 30;

pub struct Lmdb {
    env: Env,
    table: Database<'static, Bytes, Bytes>,
}

impl Lmdb {
    fn open_with(folder: &Path, flags: EnvFlags, table_flags: DatabaseFlags) -> Result<Self> {
        // SAFETY: nothing else touches the folder, and no run outlives a crash.
        let env = unsafe { EnvOpenOptions::new().map_size(MAP_BYTES).flags(flags).open(folder)? };
        let created = env.create_databases_and_commit(env.write_txn()?, |opener, txn| {
            let table = opener.database_options().types().flags(table_flags).create(txn);
            table.map(CommitOrAbort::<_, ()>::Commit)
        })?;
        let table = created.unwrap_commit();
        Ok(Self { env, table })
    }
}

impl Store for Lmdb {
    fn build(folder: &Path, _: Setup, entries: Slice) -> Result<Self> {
        let store = Self::open_with(folder, EnvFlags::WRITE_MAP, DatabaseFlags::empty())?;
        let mut txn = store.env.write_txn()?;
        let mut cursor = store.table.iter_mut(&mut txn)?;
        for (key, value) in Sorted::new(entries).iter() {
            // SAFETY: neither the key nor the value is borrowed from the database.
            unsafe { cursor.put_current_with_options::<Bytes>(PutFlags::APPEND, key, value)? };
        }
        drop(cursor);
        txn.commit()?;
        Ok(store)
    }

    fn open(folder: &Path, setup: Setup) -> Result<Self> {
        let mut flags = EnvFlags::empty();
        flags.set(EnvFlags::NO_SYNC | EnvFlags::WRITE_MAP, setup.durability != Durability::Synced);
        flags.set(EnvFlags::NO_READ_AHEAD, setup.memory_bytes.is_some());
        Self::open_with(folder, flags, DatabaseFlags::empty())
    }

    fn holds(&self, key: &[u8], expected: Option<&[u8]>) -> Result<bool> {
        Store::snapshot(self)?(key, expected)
    }

    fn snapshot(&self) -> Result<impl Lookup> {
        let txn = self.env.read_txn()?;
        Ok(move |key: &[u8], expected: Option<&[u8]>| Ok(self.table.get(&txn, key)? == expected))
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let txn = self.env.read_txn()?;
        for entry in self.table.iter(&txn)? {
            let (key, value) = entry?;
            visit(key, value);
        }
        Ok(())
    }

    fn commit(&self, entries: Slice) -> Result<()> {
        let mut txn = self.env.write_txn()?;
        entries.iter().try_for_each(|(key, value)| self.table.put(&mut txn, key, value))?;
        Ok(txn.commit()?)
    }

    fn write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let mut txn = self.env.write_txn()?;
        match value {
            Some(value) => self.table.put(&mut txn, key, value)?,
            None => _ = self.table.delete(&mut txn, key)?,
        }
        Ok(txn.commit()?)
    }

    fn drain(&self) -> Result<()> {
        Ok(self.env.force_sync()?)
    }
}

impl Multimap for Lmdb {
    fn build(folder: &Path, pairs: Slice) -> Result<Self> {
        let store = Self::open_with(folder, EnvFlags::WRITE_MAP, DatabaseFlags::DUP_SORT)?;
        let mut txn = store.env.write_txn()?;
        let mut cursor = store.table.iter_mut(&mut txn)?;
        let mut previous = None;
        for (key, value) in Sorted::new(pairs).iter() {
            let repeated = previous.replace(key) == Some(key);
            let flags = if repeated { PutFlags::APPEND_DUP } else { PutFlags::APPEND };
            // SAFETY: neither the key nor the value is borrowed from the database.
            unsafe { cursor.put_current_with_options::<Bytes>(flags, key, value)? };
        }
        drop(cursor);
        txn.commit()?;
        Ok(store)
    }

    fn snapshot(&self) -> Result<impl FnMut(Slice) -> Result<bool>> {
        let txn = self.env.read_txn()?;
        Ok(move |expected: Slice| {
            let mut check = ValueCheck::new(expected);
            for pair in self.table.get_duplicates(&txn, check.key())?.into_iter().flatten() {
                check.see(pair?.1);
            }
            Ok(check.passed())
        })
    }
}
