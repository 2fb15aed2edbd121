//! Going on after a key or a value, and visitors that stop or fail.

use std::ops::ControlFlow::{Break, Continue};

use hashindex::kind::{Multi, Ordered};
use hashindex::limits::Geometry;
use hashindex::{Batch, BulkOptions, Durability, Error, IfExists, Result, Value};

use crate::{PATH, fill, key, simulated, tiny_index};

#[test]
fn pages_give_each_lasting_key_once_through_writes_reopenings_and_a_backup() {
    let options = simulated(Geometry::TINY).1;
    fill(&options.open_or_create(PATH).unwrap(), 0..1000, 0);
    let (mut path, mut seen, mut last) = (PATH, Vec::new(), None::<Value>);
    for round in 1.. {
        let index = options.open(path).unwrap();
        let entries = last.as_ref().map_or_else(|| index.iter(), |last| index.iter_after(last));
        let page: Vec<_> = entries.take(200).map(|entry| entry.unwrap().0).collect();
        let Some(end) = page.last() else { break };
        index.remove(end).unwrap();
        fill(&index, 1000 * round..1000 * round + 100, 0);
        last = Some(end.clone());
        seen.extend(page.into_iter().filter(|found| **found < key(1000)[..]));
        if round == 3 {
            path = "/backup";
            index.backup(path, IfExists::Fail).unwrap();
        }
    }
    seen.sort();
    assert_eq!(seen, (0..1000).map(key).collect::<Vec<_>>());
}

#[test]
fn a_page_can_end_within_a_set() {
    let index = tiny_index();
    let sets = index.open_or_create_table::<Multi<u8, u16>>("sets").unwrap();
    for values in [0..700, 700..720] {
        index.checkpoint().unwrap();
        let mut batch = Batch::new();
        values.for_each(|n| (0..3).for_each(|set| batch.table(&sets).insert(set, n)));
        index.commit(&batch).unwrap();
    }
    let all: Vec<_> = sets.iter().map(Result::unwrap).collect();
    for (at, &(set, value)) in all.iter().enumerate().step_by(239) {
        assert!(
            sets.iter_after_entry(set, value).map(Result::unwrap).eq(all[at + 1..].iter().copied())
        );
        assert!(sets.get_all_after(set, value).map(Result::unwrap).eq(value + 1..720));
        assert_eq!(sets.iter_after(set).count(), 720 * (2 - at / 720));
    }
}

#[test]
fn long_values_and_large_sets_come_backward_too() {
    let index = tiny_index();
    let long = index.open_or_create_table::<Ordered<u8, Vec<u8>>>("long").unwrap();
    let sets = index.open_or_create_table::<Multi<u8, u32>>("sets").unwrap();
    let mut batch = Batch::new();
    (0..20).for_each(|n| batch.table(&long).insert(n, vec![n; 20_000 * usize::from(n)]));
    (0..20_000).for_each(|n| batch.table(&sets).insert(0, n));
    index.commit(&batch).unwrap();
    for _ in 0..2 {
        let lens = long.range(1..).rev().map(|entry| entry.unwrap().1.len() / 20_000);
        assert!(lens.eq((1..20).rev()));
        assert!(sets.iter().rev().map(|entry| entry.unwrap().1).eq((0..20_000).rev()));
        index.checkpoint().unwrap();
    }
}

#[test]
fn a_visitor_can_stop_and_can_fail_with_an_error_of_its_own() {
    let index = tiny_index();
    let sets = index.open_or_create_table::<Multi<u8, u8>>("sets").unwrap();
    (0..20).for_each(|n| sets.insert(0, n).unwrap());
    let mut seen = Vec::new();
    let mut until = |last: u8, &value: &u8| {
        seen.push(value);
        Ok::<_, Error>(if value == last { Break(()) } else { Continue(()) })
    };
    assert!(sets.try_for_each(|_, value| until(1, value)).unwrap().is_break());
    assert!(sets.try_for_each_value(0, |value| until(2, value)).unwrap().is_break());
    let mut rest = sets.iter();
    rest.nth(16);
    assert!(rest.try_visit(|_, value| until(99, value)).unwrap().is_continue());
    assert_eq!(seen, [0, 1, 0, 1, 2, 17, 18, 19]);

    let failed = sets.snapshot().try_for_each(|_, value| Err(anyhow::anyhow!("at {value}")));
    assert_eq!(failed.unwrap_err().to_string(), "at 0");
}

#[test]
fn a_snapshot_knows_the_host_position_of_its_moment() {
    let options = simulated(Geometry { min_log_bytes: 100 << 10, ..Geometry::TINY }).1;
    let index = options.durability(Durability::Deferred).open_or_create(PATH).unwrap();
    let (mut expected, mut snapshots) = (None, vec![(index.snapshot(), None)]);
    for n in 0..1500 {
        let mut batch = Batch::new();
        batch.insert(key(n), [0; 200]);
        if n % 7 == 3 {
            batch.set_host_position(n);
            expected = Some(n);
        }
        index.commit(&batch).unwrap();
        if n == 700 {
            let loader = BulkOptions::new().host_position(n).merge_into(index.default_table());
            loader.unwrap().finish().unwrap();
            expected = Some(n);
        }
        snapshots.push((index.snapshot(), expected));
    }
    fastrand::Rng::with_seed(1).shuffle(&mut snapshots);
    for (snapshot, expected) in snapshots {
        assert_eq!(snapshot.host_position().unwrap(), expected);
    }
}
