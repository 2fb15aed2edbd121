//! A read costs what it returns, and not what was written before it. Costs are counted in steps.

use super::{PATH, key, options};
use crate::kind::{Map, Multi, Ordered, SingleValued};
use crate::model::limits::Geometry;
use crate::model::work::steps_of;
use crate::{HashIndex, Iter, Table, TransactionTable, Value};

fn new_index() -> HashIndex {
    options(Geometry::default()).open_or_create(PATH).unwrap()
}

fn sets(index: &HashIndex) -> Table<Multi> {
    index.open_or_create_table("sets").unwrap()
}

fn first_key(mut entries: Iter) -> Option<Value> {
    entries.next().map(|entry| entry.unwrap().0)
}

fn values(table: &TransactionTable<'_, '_, Multi>, key: &[u8]) -> usize {
    let mut count = 0;
    table.for_each_value(key, |_| count += 1).unwrap();
    count
}

/// Asserts that eight times the rounds take under twice the steps a round. Sorting makes a round
/// somewhat dearer, and a loop that is quadratic makes it eight times dearer.
#[track_caller]
fn assert_linear_in(geometry: Geometry, run: impl Fn(&HashIndex, u64)) {
    let [few, many] = [1500, 12_000].map(|rounds| {
        let index = options(geometry).open_or_create(PATH).unwrap();
        steps_of(|| run(&index, rounds)) / rounds
    });
    assert!(many < 2 * few, "a round took {few} steps, and then {many}");
}

#[track_caller]
fn assert_linear(run: impl Fn(&HashIndex, u64)) {
    assert_linear_in(Geometry::default(), run);
}

/// Asserts that a loop is linear on a hash table and on a B-tree.
macro_rules! assert_linear_on_both {
    (|$table:ident, $rounds:ident| $body:expr) => {
        assert_linear_on_both!(Map, |$table, $rounds| $body);
        assert_linear_on_both!(Ordered, |$table, $rounds| $body);
    };
    ($kind:ty, |$table:ident, $rounds:ident| $body:expr) => {
        assert_linear(|index, $rounds| {
            let $table = &index.open_or_create_table::<$kind>("table").unwrap();
            $body
        })
    };
}

fn fill(table: &Table<impl SingleValued>, count: u64) {
    (0..count).for_each(|n| table.insert(key(n), "").unwrap());
}

#[test]
fn a_queue_is_linear_whichever_way_its_keys_come() {
    for order in [|n: u64| n, |n: u64| !n, |n: u64| n.reverse_bits()] {
        assert_linear_on_both!(|table, rounds| for n in 0..rounds {
            table.insert(key(order(n)), "").unwrap();
            table.remove(first_key(table.iter()).unwrap()).unwrap();
            assert!(table.is_empty().unwrap());
        });
    }
}

#[test]
fn reading_a_queue_through_snapshots_that_lag_is_linear() {
    assert_linear_on_both!(|table, rounds| {
        let mut snapshots = std::collections::VecDeque::new();
        for n in 0..rounds {
            table.insert(key(n), "").unwrap();
            snapshots.push_back((n, table.snapshot()));
            table.remove(first_key(table.iter()).unwrap()).unwrap();
            if let Some((n, snapshot)) = snapshots.pop_front_if(|(taken, _)| *taken + 20 == n) {
                assert_eq!(first_key(snapshot.iter()).unwrap(), key(n));
            }
        }
    });
}

#[test]
fn emptying_a_stored_table_from_the_front_is_linear() {
    assert_linear_on_both!(|table, rounds| {
        fill(table, rounds);
        table.index().checkpoint().unwrap();
        (0..rounds).for_each(|_| table.remove(first_key(table.iter()).unwrap()).unwrap());
        assert!(table.is_empty().unwrap());
    });
}

#[test]
fn emptying_a_table_from_the_back_is_linear() {
    for is_stored in [false, true] {
        assert_linear_on_both!(|table, rounds| {
            fill(table, rounds);
            if is_stored {
                table.index().checkpoint().unwrap();
            }
            (0..rounds)
                .for_each(|_| table.remove(table.iter().next_back().unwrap().unwrap().0).unwrap());
            assert!(table.iter().next_back().is_none());
        });
    }
}

#[test]
fn many_queues_in_ranges_of_one_table_are_linear() {
    assert_linear(|index, rounds| {
        let table = index.open_or_create_table::<Ordered>("table").unwrap();
        for (n, queue) in (0..rounds).zip((0..10).cycle()) {
            table.insert(key(queue << 32 | n), "").unwrap();
            let first = first_key(table.range(key(queue << 32)..key((queue + 1) << 32)));
            table.remove(first.unwrap()).unwrap();
        }
    });
}

#[test]
fn scanning_a_much_updated_key_is_linear() {
    assert_linear_on_both!(|table, rounds| for n in 0..rounds {
        table.insert("key", key(n)).unwrap();
        assert_eq!(table.iter().count(), 1);
    });
}

#[test]
fn scanning_after_a_clear_is_linear() {
    assert_linear_on_both!(|table, rounds| {
        fill(table, 8 * rounds);
        table.clear().unwrap();
        for n in 0..rounds {
            table.insert("key", key(n)).unwrap();
            assert_eq!((table.iter().count(), table.len().unwrap()), (1, 1));
        }
    });
}

#[test]
fn reading_old_snapshots_and_the_table_by_turns_is_linear() {
    assert_linear_on_both!(|table, rounds| {
        let old = [1, 2, 3].map(|count| {
            fill(table, 200 * count);
            (count..200 * count).for_each(|n| table.remove(key(n)).unwrap());
            (count, table.snapshot())
        });
        for n in 0..rounds {
            let lagging = table.snapshot();
            table.insert(key(n + 3), "").unwrap();
            table.insert(key(0), key(n)).unwrap();
            assert!(!table.is_empty().unwrap());
            assert_eq!((table.len().unwrap(), lagging.len().unwrap()), (n + 4, n + 3));
            let (count, snapshot) = &old[n as usize % old.len()];
            assert_eq!((snapshot.len().unwrap(), snapshot.iter().count() as u64), (*count, *count));
        }
    });
}

#[test]
fn iterating_an_old_snapshot_passes_each_later_record_once() {
    assert_linear_on_both!(|table, rounds| {
        fill(table, 4 * rounds);
        table.index().checkpoint().unwrap();
        table.insert(key(0), "").unwrap();
        let old = table.snapshot();
        fill(table, 4 * rounds);
        assert!(!table.is_empty().unwrap());
        let steps = steps_of(|| assert_eq!(old.iter().count() as u64, 4 * rounds));
        assert!(steps < 8 * rounds, "{steps}");
    });
}

#[test]
fn counting_many_snapshots_from_the_newest_back_is_linear() {
    assert_linear_on_both!(|table, rounds| {
        let take = |n| table.insert(key(n), [0; 100]).map(|()| table.snapshot()).unwrap();
        let snapshots: Vec<_> = (0..rounds).map(take).collect();
        for (n, snapshot) in snapshots.iter().enumerate().rev() {
            assert_eq!(snapshot.len().unwrap(), n as u64 + 1);
        }
    });
}

#[test]
fn an_old_snapshot_finds_a_much_updated_key_in_few_steps() {
    let index = new_index();
    let mut snapshots = Vec::new();
    for n in 0..200_000 {
        index.insert(key(n % 4), key(n)).unwrap();
        snapshots.extend((n % 1001 == 0).then(|| (n, index.snapshot())));
    }
    for (n, snapshot) in snapshots {
        let steps = steps_of(|| assert_eq!(*snapshot.get(key(n % 4)).unwrap().unwrap(), key(n)));
        assert!(steps < 1000, "{steps} steps after record {n}");
    }
}

#[test]
fn keys_with_equal_hashes_are_linear() {
    assert_linear_in(Geometry { hash_mask: 0, ..Geometry::default() }, |index, rounds| {
        let sets = sets(index);
        for n in 0..rounds {
            index.insert(key(n), key(n)).unwrap();
            sets.insert("key", key(n)).unwrap();
            assert_eq!(index.get(key(n / 2)).unwrap().unwrap(), key(n / 2));
            assert!(!index.contains_key(key(n + 1)).unwrap());
            assert!(sets.contains_pair("key", key(n / 2)).unwrap());
        }
    });
}

#[test]
fn replacing_the_value_of_a_set_is_linear() {
    for is_removed_whole in [false, true] {
        assert_linear(|index, rounds| {
            let table = sets(index);
            for (n, name) in (0..rounds).zip(["a", "b", "c"].into_iter().cycle()) {
                match table.get_all(name).next() {
                    Some(old) if !is_removed_whole => table.remove_pair(name, old.unwrap()),
                    _ => table.remove_all(name),
                }
                .unwrap();
                table.insert(name, key(n.reverse_bits())).unwrap();
                assert_eq!((table.get_all(name).count(), table.count(name).unwrap()), (1, 1));
                assert_eq!(table.iter().count() as u64, table.len().unwrap());
            }
        });
    }
}

#[test]
fn emptying_a_stored_set_from_the_front_is_linear() {
    assert_linear(|index, rounds| {
        let table = sets(index);
        (0..rounds).for_each(|n| table.insert("key", key(n)).unwrap());
        index.checkpoint().unwrap();
        for n in 0..rounds {
            assert_eq!(table.get_all("key").next().unwrap().unwrap(), key(n));
            table.remove_pair("key", key(n)).unwrap();
        }
    });
}

#[test]
fn an_old_snapshot_of_a_growing_set_is_linear() {
    assert_linear(|index, rounds| {
        let table = sets(index);
        (0..100).for_each(|n| table.insert("key", key(n)).unwrap());
        (1..100).for_each(|n| table.remove_pair("key", key(n)).unwrap());
        let old = table.snapshot();
        for n in 1..rounds {
            table.insert("key", key(n)).unwrap();
            assert!(table.get_all("key").next().is_some());
            assert_eq!((table.count("key").unwrap(), old.count("key").unwrap()), (n + 1, 1));
            assert_eq!(old.get_all("key").count(), 1);
        }
    });
}

#[test]
fn sets_are_linear_in_one_long_transaction_and_in_many_short_ones() {
    for rounds_per_transaction in [1, u64::MAX] {
        assert_linear(|index, rounds| {
            let (sets, mut transaction) = (sets(index), index.transaction().unwrap());
            for n in 1..=rounds {
                let mut table = transaction.table(&sets).unwrap();
                table.insert("growing", key(n)).unwrap();
                table.remove_pair("replaced", key(n - 1)).unwrap();
                table.insert("replaced", key(n)).unwrap();
                assert_eq!((table.count("growing").unwrap(), values(&table, b"replaced")), (n, 1));
                if n % rounds_per_transaction == 0 {
                    transaction.commit().unwrap();
                    transaction = index.transaction().unwrap();
                }
            }
        });
    }
}

#[test]
fn scanning_and_rolling_back_after_each_write_of_a_long_transaction_is_linear() {
    assert_linear_on_both!(|table, rounds| {
        let index = table.index();
        let mut transaction = index.transaction().unwrap();
        for n in 0..rounds {
            transaction.table(table).unwrap().insert(key(n), "").unwrap();
            let savepoint = transaction.savepoint();
            let mut rows = transaction.table(table).unwrap();
            rows.remove(first_key(rows.iter()).unwrap()).unwrap();
            assert_eq!(rows.len().unwrap(), n);
            transaction.rollback_to(&savepoint).unwrap();
        }
    });
}

#[test]
fn asking_each_snapshot_for_its_host_position_is_linear() {
    assert_linear(|index, rounds| {
        let take = |n| index.insert(key(n), [0; 100]).map(|()| index.snapshot()).unwrap();
        let snapshots: Vec<_> = (0..rounds).map(take).collect();
        let in_turn = snapshots.iter().rev().chain(&snapshots);
        in_turn.for_each(|snapshot| assert_eq!(snapshot.host_position().unwrap(), None));
    });
}

#[test]
fn counting_before_each_insert_costs_the_same_over_many_keys() {
    const KEYS: u64 = 400;
    let index = new_index();
    let sets = sets(&index);
    let steps: Vec<_> = (0..256)
        .map(|count| {
            steps_of(|| {
                for name in (0..KEYS).map(key) {
                    let mut transaction = index.transaction().unwrap();
                    let mut table = transaction.table(&sets).unwrap();
                    assert_eq!(table.count(name).unwrap(), count);
                    table.insert(name, key(count)).unwrap();
                    transaction.commit().unwrap();
                }
            })
        })
        .collect();
    let [early, late] = [&steps[32..64], &steps[224..]].map(|steps| steps.iter().sum::<u64>());
    assert!(late < early * 3 / 2, "{early} steps, and then {late}");
}

#[test]
fn a_reader_that_counts_after_each_refresh_is_linear() {
    let [few, many] = [250, 2000].map(|rounds| {
        let options = options(Geometry { syncs_per_root: 2, ..Geometry::default() });
        let writer = options.open_or_create(PATH).unwrap();
        let reader = options.open_read_only(PATH).unwrap();
        let count = |n| {
            writer.insert(key(n), "").and_then(|()| writer.sync()).unwrap();
            reader.refresh().unwrap();
            steps_of(|| assert_eq!(reader.len().unwrap() + writer.len().unwrap(), 2 * n + 2))
        };
        (0..rounds).map(count).sum::<u64>() / rounds
    });
    assert!(many < 2 * few, "a round took {few} steps, and then {many}");
}

#[test]
fn after_counting_ahead_len_costs_only_what_was_written_since() {
    let geometry = Geometry { min_log_bytes: 200 << 10, slice_pages: 4, ..Geometry::TINY };
    let index = options(geometry).open_or_create(PATH).unwrap();
    let (sets, mut slice_count) = (sets(&index), 0);
    let count_ahead = || while !index.engine().journal().version().count_ahead().unwrap() {};
    for n in 1..=20_000 {
        index.insert(key(n), key(n)).unwrap();
        sets.insert(key(n % 7), key(n)).unwrap();
        if n % 100 == 0 {
            let steps = steps_of(count_ahead);
            assert!(steps < 10_000, "{steps} steps to count 200 records");
            slice_count += u32::from(index.checkpoint_step().unwrap());
            index.remove("absent").unwrap();
            let steps =
                steps_of(|| assert_eq!([index.len(), sets.len()].map(Result::unwrap), [n; 2]));
            assert!(steps < 20, "{steps} steps after {n} rounds");
        }
    }
    assert!(slice_count > 10, "{slice_count}");
}

#[test]
fn known_gaps_keep_within_their_share_of_memory() {
    let index = new_index();
    let table = index.open_or_create_table::<Ordered>("table").unwrap();
    let long_key = |n| [&key(n)[..], &[0; 1000]].concat();
    for n in 0..20_000 {
        if n % 40 == 0 { table.insert(long_key(n), "") } else { table.remove(long_key(n)) }
            .unwrap();
    }
    let heap_bytes = || index.engine().journal().version().heap_bytes();
    assert!(!table.is_empty().unwrap());
    let before = heap_bytes();
    assert_eq!(table.iter().count(), 500);
    assert!((before + 1..before + (70 << 10)).contains(&heap_bytes()));
}
