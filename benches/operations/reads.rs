//! Hits, misses, batched lookups and scans, through a snapshot.

use std::cell::LazyCell;

use anyhow::{Result, ensure};
use harness::keys::{KeyType, Keys};
use hashindex::Snapshot;

use crate::common::layout::{BTree, BTreeOverHash, Hash, Layout};
use crate::fixture::{Data, Fixture, STEP, number, sum_below, warm_table};
use crate::suite::{Case, Suite};

/// Linear hashing is at its most uneven between powers of two.
const SIZES: [(KeyType, &[u64]); 4] = [
    (KeyType::Integer, &[1 << 10, 1 << 16, 3 << 15, 1 << 20, 3 << 19, 10_000_000]),
    (KeyType::Sequential, &[100_000, 10_000_000]),
    (KeyType::Uuid, &[100_000, 10_000_000]),
    (KeyType::Text, &[100_000, 10_000_000]),
];

type Lazy<'a> = &'a dyn std::ops::Deref<Target = Keys>;

pub fn run(suite: &mut Suite) {
    for (key_type, sizes) in SIZES {
        for &entries in sizes {
            let data = Data { key_type, entries: suite.size(entries) };
            let keys: [Lazy; 3] = [
                &LazyCell::new(|| data.keys()),
                &LazyCell::new(|| data.probes(0..data.entries)),
                &LazyCell::new(|| data.probes(data.entries..2 * data.entries)),
            ];
            layout::<Hash>(suite, data, keys);
            layout::<BTree>(suite, data, keys);
            layout::<BTreeOverHash>(suite, data, keys);
        }
    }
}

fn layout<L: Layout>(suite: &mut Suite, data: Data, [all, present, absent]: [Lazy; 3]) {
    let table = Fixture::new(|scratch| Ok(warm_table::<L>(scratch, all)?.snapshot()));
    let case = |operation| Case::new(operation, data, STEP as u64);
    let with_present = || (table.get(), &**present);
    suite.time(&case("hit"), L::NAME, with_present, hits::<L>);
    suite.time(&case("get_many"), L::NAME, with_present, batched_hits::<L>);
    suite.time(&case("miss"), L::NAME, || (table.get(), &**absent), misses::<L>);
    suite.time(
        &Case::new("scan", data, data.entries),
        L::NAME,
        || table.get(),
        |table, _| {
            let mut sum = 0;
            table.for_each(|_, value| sum += number(value))?;
            ensure!(sum == sum_below(data.entries), "a scan gave other entries");
            Ok(())
        },
    );
}

pub type Probes<'a, L> = (&'a Snapshot<<L as Layout>::Kind>, &'a Keys);

pub fn hits<L: Layout>((table, keys): Probes<L>, step: u64) -> Result<()> {
    for (key, expected) in keys.chunk(step, STEP) {
        let found = table.get(L::stored(key))?;
        ensure!(found.as_deref().map(number) == Some(expected), "key {expected} has {found:?}");
    }
    Ok(())
}

fn misses<L: Layout>((table, keys): Probes<L>, step: u64) -> Result<()> {
    for (key, absent) in keys.chunk(step, STEP) {
        ensure!(table.get(L::stored(key))?.is_none(), "key {absent} was found");
    }
    Ok(())
}

fn batched_hits<L: Layout>((table, keys): Probes<L>, step: u64) -> Result<()> {
    let found = table.get_many(keys.chunk(step, STEP).map(|(key, _)| L::stored(key)))?;
    let expected = keys.chunk(step, STEP).map(|(_, expected)| Some(expected));
    ensure!(found.iter().map(|value| value.as_deref().map(number)).eq(expected), "wrong values");
    Ok(())
}
