//! Multimaps with and without one huge key, and fingerprint tables.

use std::cell::LazyCell;
use std::time::Duration;

use anyhow::{Result, ensure};
use harness::keys::{KeyType, Keys, scramble};
use hashindex::kind::{Fingerprints, Multi, MultiValued};
use hashindex::{Batch, BulkOptions, Durability, Snapshot, Table};

use crate::fixture::{Data, Fixture, STEP, Scratch, number, scattered};
use crate::suite::{Case, Suite, timed};

const HUGE_KEY: u64 = u64::MAX;
const VALUES_PER_SMALL_KEY: u64 = 4;

type Pair = ([u8; 8], [u8; 8]);

/// How the pairs numbered from zero are spread over keys. A pair's value is twice its number,
/// which leaves room for new values between the old ones.
#[derive(Clone, Copy)]
enum Spread {
    SmallKeys,
    HugeKey,
}

impl Spread {
    const VARIANTS: [(&str, Self); 2] =
        [("small keys", Self::SmallKeys), ("one huge key", Self::HugeKey)];

    #[inline]
    fn pair(self, number: u64, is_new: bool) -> Pair {
        let key = match self {
            Self::SmallKeys => number / VALUES_PER_SMALL_KEY,
            Self::HugeKey => HUGE_KEY,
        };
        (key.to_be_bytes(), (2 * number + u64::from(is_new)).to_be_bytes())
    }
}

pub fn run(suite: &mut Suite) {
    skew(suite);
    let data = Data { key_type: KeyType::Text, entries: suite.size(400_000) };
    let keys = LazyCell::new(|| (data.keys(), data.probes(0..data.entries)));
    long_keys::<Multi>(suite, "multimap", data, || &keys);
    long_keys::<Fingerprints>(suite, "fingerprints", data, || &keys);
}

fn skew(suite: &mut Suite) {
    let pairs = suite.size(10_000_000);
    let data = harness::count(pairs as f64);
    let case = |operation| Case::new(operation, &data, STEP as u64);
    let both = [Spread::SmallKeys, Spread::HugeKey];
    let tables = both.map(|spread| Fixture::new(move |scratch| load(scratch, &[spread], pairs)));
    let mixed = Fixture::new(|scratch| load(scratch, &both, pairs));

    for (variant, table) in [("alone", &tables[0]), ("beside a huge key", &mixed)] {
        suite.time(
            &case("multimap_other_keys"),
            variant,
            || table.get(),
            |table, step| {
                let table = table.snapshot();
                for key in draw(step, pairs / VALUES_PER_SMALL_KEY) {
                    let mut values = 0;
                    table.for_each_value(key.to_be_bytes(), |_| values += 1)?;
                    ensure!(values == VALUES_PER_SMALL_KEY, "key {key} has {values} values");
                }
                Ok(())
            },
        );
    }
    for ((variant, spread), table) in Spread::VARIANTS.into_iter().zip(&tables) {
        suite.time(
            &case("multimap_test_pair"),
            variant,
            || table.get(),
            |table, step| {
                let table = table.snapshot();
                for (key, value) in draw(step, pairs).map(|number| spread.pair(number, false)) {
                    ensure!(table.contains_pair(key, value)?, "a pair is missing");
                }
                Ok(())
            },
        );
        let steps = (pairs / 100).div_ceil(STEP as u64);
        for (operation, adds) in [("multimap_add_pair", true), ("multimap_remove_pair", false)] {
            let case = Case::new(operation, &data, steps * STEP as u64);
            let mut numbers = scattered(pairs);
            suite.time_part(&case, variant, || {
                let numbers = numbers.by_ref().take(case.elements as usize);
                let changed: Vec<_> = numbers.map(|number| spread.pair(number, adds)).collect();
                let time = change(table.get(), &changed, adds)?;
                // Undone off the clock, so that every iteration meets the same pairs.
                change(table.get(), &changed, !adds)?;
                Ok(time)
            });
        }
    }
}

/// One step's random numbers below `end`.
fn draw(step: u64, end: u64) -> impl Iterator<Item = u64> {
    (step * STEP as u64..).take(STEP).map(move |n| scramble(n) % end)
}

fn load(scratch: &Scratch, spreads: &[Spread], pairs: u64) -> Result<Table<Multi>> {
    let mut loader = BulkOptions::new().create_with_table(scratch.path(), "pairs")?;
    for spread in spreads {
        for (key, value) in (0..pairs).map(|number| spread.pair(number, false)) {
            loader.add(key, value)?;
        }
    }
    let table = loader.finish()?;
    for (key, value) in (0..pairs).step_by(20).map(|number| spreads[0].pair(number, false)) {
        table.contains_pair(key, value)?;
    }
    Ok(table)
}

/// Adds or removes pairs, and merges that into the pages, where skew would show.
fn change(table: &Table<Multi>, pairs: &[Pair], adds: bool) -> Result<Duration> {
    let (index, mut batch) = (table.index(), Batch::new());
    let time = timed(|| {
        for pairs in pairs.chunks(STEP) {
            batch.clear();
            for (key, value) in pairs {
                match adds {
                    true => batch.table(table).insert(key, value),
                    false => batch.table(table).remove_pair(key, value),
                }
            }
            index.commit_with(&batch, Durability::Deferred)?;
        }
        index.checkpoint()
    })?;
    let (key, value) = pairs[0];
    ensure!(table.contains_pair(key, value)? == adds, "a change was lost");
    Ok(time)
}

fn long_keys<'a, K: MultiValued>(
    suite: &mut Suite,
    variant: &'static str,
    data: Data,
    keys_and_probes: impl Fn() -> &'a (Keys, Keys),
) {
    let build = |scratch: &Scratch, keys: &Keys| -> Result<Snapshot<K>> {
        let mut loader = BulkOptions::new().create_with_table(scratch.path(), "rows")?;
        keys.all().try_for_each(|(key, row)| loader.add(key, row.to_be_bytes()))?;
        Ok(loader.finish()?.snapshot())
    };
    suite.time_part(&Case::new("long_keys_build", data, data.entries), variant, || {
        let (scratch, (keys, _)) = (Scratch::new()?, keys_and_probes());
        timed(|| build(&scratch, keys))
    });
    let table = Fixture::new(|scratch| build(scratch, &keys_and_probes().0));
    let case = Case::new("long_keys_lookup", data, STEP as u64);
    suite.time(
        &case,
        variant,
        || (table.get(), &keys_and_probes().1),
        |(table, probes), step| {
            for (key, row) in probes.chunk(step, STEP) {
                let mut is_there = false;
                table.for_each_value(key, |value| is_there |= number(value) == row)?;
                ensure!(is_there, "row {row} is not among its key's values");
            }
            Ok(())
        },
    );
}
