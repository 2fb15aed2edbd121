//! Typed tables, transactions and paging, beside redb.
//!
//! Both stores hold the same tables, and get the same requests. Each request returns a sum of what it
//! read, and the two stores' sums must agree. Every commit is synced.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use harness::stats::median;
use harness::text::{significant, times};
use harness::{Markdown, take_turns};
use hashindex::kind::{Map, Ordered};
use hashindex::{HashIndex, Table};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

const ENTRIES: u64 = 1_000_000;
const EVENTS_PER_USER: u64 = 10;
const ROUNDS: usize = 5;

const NUMBERS: TableDefinition<u64, u64> = TableDefinition::new("numbers");
const NAMES: TableDefinition<u64, &str> = TableDefinition::new("names");
const EVENTS: TableDefinition<(u64, u64), u64> = TableDefinition::new("events");
const SCRATCH: TableDefinition<u64, u64> = TableDefinition::new("scratch");

struct Ours {
    index: HashIndex,
    numbers: Table<Map<u64, u64>>,
    names: Table<Map<u64, String>>,
    events: Table<Ordered<(u64, u64), u64>>,
}

/// What is timed, how many requests a round has, and how each store serves them.
type Row =
    (&'static str, usize, fn(&Ours, &[u64]) -> Result<u64>, fn(&Database, &[u64]) -> Result<u64>);

fn sum(keys: &[u64], mut request: impl FnMut(u64) -> Result<u64>) -> Result<u64> {
    keys.iter().map(|&key| request(key)).sum()
}

fn user_of(key: u64) -> u64 {
    key / EVENTS_PER_USER
}

fn redb_numbers(database: &Database, keys: &[u64]) -> Result<u64> {
    let table = database.begin_read()?.open_table(NUMBERS)?;
    sum(keys, |key| Ok(table.get(key)?.context("absent")?.value()))
}

fn redb_names(database: &Database, keys: &[u64]) -> Result<u64> {
    let table = database.begin_read()?.open_table(NAMES)?;
    sum(keys, |key| Ok(table.get(key)?.context("absent")?.value().len() as u64))
}

const ROWS: &[Row] = &[
    (
        "Lookup of a `u64`",
        300_000,
        |ours, keys| {
            let table = ours.numbers.snapshot();
            sum(keys, |key| table.get(key)?.context("absent"))
        },
        redb_numbers,
    ),
    (
        "The same table, opened as bytes",
        300_000,
        |ours, keys| {
            let table = ours.index.open_table::<Map>("numbers")?.snapshot();
            sum(keys, |key| {
                Ok(u64::from_be_bytes(
                    table.get(key.to_be_bytes())?.context("absent")?[..].try_into()?,
                ))
            })
        },
        redb_numbers,
    ),
    (
        "Lookup of a borrowed `String`",
        300_000,
        |ours, keys| {
            let table = ours.names.snapshot();
            sum(keys, |key| Ok(table.get(key)?.context("absent")?.len() as u64))
        },
        redb_names,
    ),
    (
        "The same table, opened as bytes",
        300_000,
        |ours, keys| {
            let table = ours.index.open_table::<Map>("names")?.snapshot();
            sum(keys, |key| Ok(table.get(key.to_be_bytes())?.context("absent")?.len() as u64))
        },
        redb_names,
    ),
    (
        "A page of 100 after a key",
        10_000,
        |ours, keys| {
            sum(keys, |key| {
                let page = ours.events.iter_after((user_of(key), key)).take(100);
                page.map(|entry| Ok(entry?.1)).sum()
            })
        },
        |database, keys| {
            sum(keys, |key| {
                let table = database.begin_read()?.open_table(EVENTS)?;
                let page = table.range((user_of(key), key + 1)..)?.take(100);
                page.map(|entry| Ok(entry?.1.value())).sum()
            })
        },
    ),
    (
        "The last entry under a prefix",
        50_000,
        |ours, keys| {
            let table = ours.events.snapshot();
            sum(keys, |key| Ok(table.prefix((user_of(key),)).next_back().context("absent")??.1))
        },
        |database, keys| {
            let table = database.begin_read()?.open_table(EVENTS)?;
            sum(keys, |key| {
                let mut events = table.range((user_of(key), 0)..(user_of(key) + 1, 0))?;
                Ok(events.next_back().context("absent")??.1.value())
            })
        },
    ),
    (
        "`update`, 1,000 to a transaction",
        10_000,
        |ours, keys| {
            let update = |keys| {
                let mut transaction = ours.index.transaction()?;
                let mut table = transaction.table(&ours.numbers)?;
                let total = sum(keys, |key| table.update(key, |n| Some(n? + 1))?.context("absent"));
                transaction.commit().map(|()| total)?
            };
            keys.chunks(1000).map(update).sum()
        },
        |database, keys| {
            let update = |keys| {
                let transaction = database.begin_write()?;
                let mut table = transaction.open_table(NUMBERS)?;
                let total = sum(keys, |key| {
                    let mut entry = table.get_mut(key)?.context("absent")?;
                    let raised = entry.value() + 1;
                    Ok(entry.insert(raised).map(|()| raised)?)
                });
                drop(table);
                transaction.commit().map(|()| total)?
            };
            keys.chunks(1000).map(update).sum()
        },
    ),
    (
        "`take`, then scan 10, 1,000 to a transaction",
        10_000,
        |ours, keys| {
            let take = |keys| {
                let mut transaction = ours.index.transaction()?;
                let mut table = transaction.table(&ours.events)?;
                let total = sum(keys, |key| {
                    let taken = table.take((user_of(key), key))?.unwrap_or(0);
                    let next = table.range((user_of(key), key)..).take(10);
                    next.map(|entry| Ok(entry?.1)).chain([Ok(taken)]).sum()
                });
                transaction.commit().map(|()| total)?
            };
            keys.chunks(1000).map(take).sum()
        },
        |database, keys| {
            let take = |keys| {
                let transaction = database.begin_write()?;
                let mut table = transaction.open_table(EVENTS)?;
                let total = sum(keys, |key| {
                    let taken = table.remove((user_of(key), key))?.map_or(0, |old| old.value());
                    let next = table.range((user_of(key), key)..)?.take(10);
                    next.map(|entry| Ok(entry?.1.value())).chain([Ok(taken)]).sum()
                });
                drop(table);
                transaction.commit().map(|()| total)?
            };
            keys.chunks(1000).map(take).sum()
        },
    ),
    (
        "A savepoint, a write, a rollback and an abort",
        2000,
        |ours, keys| {
            sum(keys, |key| {
                let mut transaction = ours.index.transaction()?;
                let savepoint = transaction.savepoint();
                transaction.table(&ours.numbers)?.insert(key, 0)?;
                transaction.rollback_to(&savepoint)?;
                transaction.table(&ours.numbers)?.get(key)?.context("absent")
            })
        },
        |database, keys| {
            sum(keys, |key| {
                let mut transaction = database.begin_write()?;
                let savepoint = transaction.ephemeral_savepoint()?;
                transaction.open_table(NUMBERS)?.insert(key, 0)?;
                transaction.restore_savepoint(&savepoint)?;
                let value = transaction.open_table(NUMBERS)?.get(key)?.context("absent")?.value();
                Ok(transaction.abort().map(|()| value)?)
            })
        },
    ),
    (
        "A transaction that drops a table and makes it anew",
        100,
        |ours, keys| {
            ours.index.open_or_create_table::<Map<u64, u64>>("scratch")?;
            sum(keys, |key| {
                let mut transaction = ours.index.transaction()?;
                transaction.drop_table("scratch")?;
                let table = transaction.open_or_create_table::<Map<u64, u64>>("scratch")?;
                let is_new = transaction.table(&table)?.try_insert(0, key)?;
                Ok(transaction.commit().map(|()| is_new.into())?)
            })
        },
        |database, keys| {
            sum(keys, |key| {
                let transaction = database.begin_write()?;
                transaction.delete_table(SCRATCH)?;
                let is_new = transaction.open_table(SCRATCH)?.insert(0, key)?.is_none();
                Ok(transaction.commit().map(|()| is_new.into())?)
            })
        },
    ),
    (
        "`extract_if` of one in 1,000, from the whole table",
        1,
        |ours, keys| {
            let removed = ours.names.extract_if(|key, _| key % 1000 == keys[0] % 1000)?;
            Ok(removed.iter().map(|(key, _)| key).sum())
        },
        |database, keys| {
            let transaction = database.begin_write()?;
            let mut table = transaction.open_table(NAMES)?;
            let removed = table.extract_if(.., |key, _| key % 1000 == keys[0] % 1000)?;
            let total = removed.map(|entry| Ok(entry?.0.value())).sum();
            drop(table);
            transaction.commit().map(|()| total)?
        },
    ),
];

fn fill(index: HashIndex, database: &Database) -> Result<Ours> {
    let (numbers, names) =
        (index.open_or_create_table("numbers")?, index.open_or_create_table("names")?);
    let ours = Ours { numbers, names, events: index.open_or_create_table("events")?, index };
    let (mut batch, transaction) = (hashindex::Batch::new(), database.begin_write()?);
    let (mut numbers, mut names) =
        (transaction.open_table(NUMBERS)?, transaction.open_table(NAMES)?);
    let mut events = transaction.open_table(EVENTS)?;
    for key in 0..ENTRIES {
        let name = format!("the name of row {key}");
        batch.table(&ours.numbers).insert(key, key);
        batch.table(&ours.names).insert(key, &name);
        batch.table(&ours.events).insert((user_of(key), key), key);
        numbers.insert(key, key)?;
        names.insert(key, &*name)?;
        events.insert((user_of(key), key), key)?;
    }
    drop((numbers, names, events));
    transaction.commit()?;
    ours.index.commit(&batch)?;
    ours.index.checkpoint()?;
    Ok(ours)
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let database = Database::create(folder.path().join("data.redb"))?;
    let ours = fill(HashIndex::open_or_create(folder.path().join("data.idx"))?, &database)?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut table = Markdown::new("Microseconds for each", ["hashindex", "redb", "Ratio"]);
    for &(name, count, on_ours, on_redb) in ROWS {
        let mut micros = [Vec::new(), Vec::new()];
        // The first round is a warm-up.
        for round in 0..=ROUNDS {
            let keys: Vec<_> = (0..count).map(|_| random.u64(..ENTRIES)).collect();
            let mut sums = [0; 2];
            let figures = take_turns(round, 2, |store| {
                let start = Instant::now();
                sums[store] =
                    if store == 0 { on_ours(&ours, &keys) } else { on_redb(&database, &keys) }?;
                Ok(start.elapsed().as_secs_f64() * 1e6 / count as f64)
            })?;
            ensure!(sums[0] == sums[1], "{name}: the stores disagree");
            micros.iter_mut().zip(figures).for_each(|(all, figure)| all.push(figure));
        }
        let [ours, redb] = micros.map(|figures| median(&figures[1..]));
        table.row(name, [significant(ours), significant(redb), times(redb / ours)]);
    }
    println!("{table}");
    Ok(())
}
