//! Builds, inserts, updates and removals. Each iteration starts from a new table, and ends with
//! everything in its pages and on the disk.

use std::cell::LazyCell;
use std::time::Duration;

use anyhow::{Result, ensure};
use harness::keys::{KeyType, Keys};
use hashindex::{Batch, Durability};

use crate::common::layout::{BTree, BTreeOverHash, Hash, Layout};
use crate::fixture::{Data, STEP, Scratch, number, scattered};
use crate::suite::{Case, Suite, timed};

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Insert,
    Update,
    Remove,
}

pub fn run(suite: &mut Suite) {
    let larger = [(KeyType::Integer, 3_000_000)];
    for (key_type, entries) in KeyType::ALL.map(|keys| (keys, 400_000)).into_iter().chain(larger) {
        let data = Data { key_type, entries: suite.size(entries) };
        let keys = LazyCell::new(|| data.keys());
        let case = Case::new("build", data, data.entries);
        suite.time_part(&case, Hash::NAME, || build::<Hash>(data, &keys));
        suite.time_part(&case, BTree::NAME, || build::<BTree>(data, &keys));
        suite.time_part(&case, BTreeOverHash::NAME, || build::<BTreeOverHash>(data, &keys));
    }
    for key_type in KeyType::ALL {
        let data = Data { key_type, entries: suite.size(200_000) };
        for (operation, change) in
            [("insert", Change::Insert), ("update", Change::Update), ("remove", Change::Remove)]
        {
            let work = LazyCell::new(|| Work::new(data, change));
            let case = Case::new(operation, data, Work::steps(data) * STEP as u64);
            suite.time_part(&case, Hash::NAME, || work.apply::<Hash>());
            suite.time_part(&case, BTree::NAME, || work.apply::<BTree>());
            suite.time_part(&case, BTreeOverHash::NAME, || work.apply::<BTreeOverHash>());
        }
    }
}

fn build<L: Layout>(data: Data, keys: &Keys) -> Result<Duration> {
    let (scratch, mut entries) = (Scratch::new()?, 0);
    let time = timed(|| {
        let table = scratch.build::<L>(keys)?;
        entries = table.len()?;
        anyhow::Ok(table)
    })?;
    ensure!(entries == data.entries, "a build holds {entries} entries");
    Ok(time)
}

/// Changes to a quarter as many keys as the table has, which is when a large one checkpoints.
struct Work {
    data: Data,
    change: Change,
    initial: Keys,
    changed: Keys,
}

impl Work {
    fn steps(data: Data) -> u64 {
        (data.entries / 4).div_ceil(STEP as u64)
    }

    fn new(data: Data, change: Change) -> Self {
        let count = Self::steps(data) as usize * STEP;
        let changed = match change {
            Change::Insert => Keys::new(data.key_type, (data.entries..).take(count)),
            _ => Keys::new(data.key_type, scattered(data.entries).take(count)),
        };
        Self { data, change, initial: data.keys(), changed }
    }

    fn apply<L: Layout>(&self) -> Result<Duration> {
        let scratch = Scratch::new()?;
        let table = scratch.build::<L>(&self.initial)?;
        let (index, mut batch) = (table.index(), Batch::new());
        let new_value = |number: u64| (self.change != Change::Remove).then_some(!number);
        // The first commit makes the log.
        index.insert("log", "made")?;
        let time = timed(|| {
            for step in 0..Self::steps(self.data) {
                batch.clear();
                let mut changes = batch.table(&table);
                for (key, number) in self.changed.chunk(step, STEP) {
                    match new_value(number) {
                        Some(value) => changes.insert(L::stored(key), value.to_be_bytes()),
                        None => changes.remove(L::stored(key)),
                    }
                }
                index.commit_with(&batch, Durability::Deferred)?;
            }
            index.checkpoint()
        })?;
        for (key, changed) in self.changed.all().step_by(97) {
            let found = table.get(L::stored(key))?;
            ensure!(found.as_deref().map(number) == new_value(changed), "a change was lost");
        }
        Ok(time)
    }
}
