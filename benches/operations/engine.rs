//! What a host engine uses: many tables, transactions, its own log's position, composite keys,
//! vacuuming, split scans, and loads into an open index.

use std::cell::LazyCell;
use std::hint::black_box;
use std::thread;

use anyhow::{Result, ensure};
use harness::keys::{KeyType, Keys, scramble};
use hashindex::kind::Map;
use hashindex::{Batch, BulkOptions, CompositeKey, Durability, HashIndex, Iter, Table};

use crate::common::layout::Hash;
use crate::fixture::{Data, Fixture, Scratch, number, sum_below, warm_table};
use crate::suite::{Case, Suite, timed};

pub fn run(suite: &mut Suite) {
    many_tables(suite, "1 table", 1);
    many_tables(suite, "5,000 tables", suite.size(500_000) / 100);
    commits(suite);
    split_scans(suite);
    whole_tables(suite);
    suite.time(
        &Case::new("composite_key", "3 fields", 1),
        "encode",
        || (),
        |(), step| {
            black_box(CompositeKey::new().field("Lovelace").null().field(step.to_be_bytes()));
            Ok(())
        },
    );
}

fn many_tables(suite: &mut Suite, variant: &'static str, count: u64) {
    let name = |number: u64| format!("table {number}");
    let open_all = |index: &HashIndex| -> Result<Vec<Table>> {
        (0..count).map(|number| Ok(index.open_or_create_table(&name(number))?)).collect()
    };
    let write = |tables: &[Table], value: u64| {
        let mut batch = Batch::new();
        tables.iter().for_each(|table| batch.table(table).insert("key", value.to_be_bytes()));
        tables[0].index().commit(&batch)
    };
    let closed = Fixture::new(|scratch| {
        let index = HashIndex::open_or_create(scratch.path())?;
        write(&open_all(&index)?, 0)?;
        index.close()?;
        Ok(scratch.path())
    });
    let case = |operation| Case::new(operation, "tiny", 1);
    suite.time_part(&case("tables_open_file"), variant, || {
        let path = closed.get();
        timed(|| HashIndex::open(path)?.open_table::<Map>(&name(count - 1)))
    });

    let open = Fixture::new(|_| open_all(&HashIndex::open(closed.get())?));
    let tables = || &open.get()[..];
    suite.time(&case("tables_commit_to_one"), variant, tables, |tables, step| {
        Ok(write(&tables[(step % count) as usize..][..1], step)?)
    });
    suite.time(&case("tables_create_and_drop"), variant, tables, |tables, _| {
        let index = tables[0].index();
        index.open_or_create_table::<Map>("passing")?;
        Ok(index.drop_table("passing")?)
    });
    for (operation, changed) in [("tables_checkpoint_one", 1), ("tables_checkpoint_all", count)] {
        let mut value = 0;
        suite.time_part(&case(operation), variant, || {
            value += 1;
            write(&tables()[..changed as usize], value)?;
            timed(|| tables()[0].index().checkpoint())
        });
    }
}

/// One unsynced commit each, as a sync would hide all else.
fn commits(suite: &mut Suite) {
    type Commit = fn(&HashIndex, [u8; 8]) -> Result<()>;
    let variants: [(&str, Commit); 5] = [
        ("insert", |index, key| Ok(index.insert(key, key)?)),
        ("with a host position", |index, key| {
            let mut batch = Batch::new();
            batch.insert(key, key);
            batch.set_host_position(index.host_position().unwrap_or(0) + 1);
            Ok(index.commit(&batch)?)
        }),
        ("transaction: get and insert", |index, key| {
            let mut transaction = index.transaction()?;
            let count = transaction.get("counter")?.as_deref().map_or(0, number);
            transaction.insert("counter", (count + 1).to_be_bytes())?;
            transaction.insert(key, key)?;
            Ok(transaction.commit()?)
        }),
        ("transaction: try_insert", |index, key| {
            let mut transaction = index.transaction()?;
            ensure!(transaction.try_insert(key, key)?, "a new key was there");
            Ok(transaction.commit()?)
        }),
        ("transaction: compare_and_swap", |index, key| {
            let mut transaction = index.transaction()?;
            ensure!(transaction.compare_and_swap(key, None, Some(&key))?, "a new key was there");
            Ok(transaction.commit()?)
        }),
    ];
    let options = HashIndex::options().durability(Durability::Deferred);
    for (variant, commit) in variants {
        let index = Fixture::new(|scratch| Ok(options.open_or_create(scratch.path())?));
        suite.time(
            &Case::new("commit", "deferred", 1),
            variant,
            || index.get(),
            |index, step| commit(index, scramble(step).to_be_bytes()),
        );
    }
}

fn split_scans(suite: &mut Suite) {
    let data = Data { key_type: KeyType::Integer, entries: suite.size(3_000_000) };
    let table = Fixture::new(|scratch| Ok(warm_table::<Hash>(scratch, &data.keys())?.snapshot()));
    let sum = |part: Iter| {
        let mut sum = 0;
        part.visit(|_, value| sum += number(value)).map(|()| sum)
    };
    for (variant, threads) in [("1 thread", 1), ("2 threads", 2), ("4 threads", 4)] {
        let case = Case::new("split_scan", data, data.entries);
        suite.time(
            &case,
            variant,
            || table.get(),
            |table, _| {
                let total: hashindex::Result<u64> = thread::scope(|scope| {
                    let parts = table.split(threads).into_iter();
                    let scans: Vec<_> = parts.map(|part| scope.spawn(|| sum(part))).collect();
                    scans.into_iter().map(|scan| scan.join().expect("a scan panicked")).sum()
                });
                ensure!(total? == sum_below(data.entries), "the parts hold other entries");
                Ok(())
            },
        );
    }
}

/// Each iteration changes a new table, and counts what comes of it.
fn whole_tables(suite: &mut Suite) {
    type Change<'a> = &'a dyn Fn(&Table, &Keys) -> Result<Table>;
    let data = Data { key_type: KeyType::Integer, entries: suite.size(400_000) };
    let entries = data.entries;
    let load = |mut loader: hashindex::BulkLoader<Table>, keys: &Keys| {
        keys.all().try_for_each(|(key, number)| loader.add(key, number.to_be_bytes()))?;
        anyhow::Ok(loader.finish()?)
    };
    let changes: [(_, _, u64, Change); 4] = [
        ("retain", "keep all", entries, &|table, _| retain(table, |_| true)),
        ("retain", "remove a tenth", entries / 10 * 9, &|table, _| retain(table, |n| n % 10 > 0)),
        ("load_into_open_index", "new table", entries, &|table, keys| {
            load(BulkOptions::new().add_table(&table.index(), "new")?, keys)
        }),
        ("load_into_open_index", "merge", 2 * entries, &|table, keys| {
            load(BulkOptions::new().merge_into(table)?, keys)
        }),
    ];
    let keys = LazyCell::new(|| (data.keys(), Keys::new(data.key_type, entries..2 * entries)));
    for (operation, variant, expected, change) in changes {
        suite.time_part(&Case::new(operation, data, entries), variant, || {
            let (scratch, (old, new)) = (Scratch::new()?, &*keys);
            let (table, mut found) = (scratch.build::<Hash>(old)?, 0);
            let time = timed(|| {
                found = change(&table, new)?.len()?;
                anyhow::Ok(())
            })?;
            ensure!(found == expected, "{found} entries in place of {expected}");
            Ok(time)
        });
    }
}

fn retain(table: &Table, keep: fn(u64) -> bool) -> Result<Table> {
    table.retain(|_, value| keep(number(value)))?;
    table.index().checkpoint()?;
    Ok(table.clone())
}
