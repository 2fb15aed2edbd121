//! New keys, updates and removals in a table that has outgrown its log.

use hashindex::limits::Geometry;
use hashindex::storage::sim::{CallKind, SimDisk};
use hashindex::storage::{OpenMode, Storage};
use hashindex::{Batch, Error, HashIndex, IfExists};

use crate::{PATH, assert_fails, assert_holds, fill, key, simulated};

const BUILT: u64 = 200_000;
const ALL: u64 = 240_000;

/// Adds a fifth in twenty checkpoints. Returns the bytes written to the index file for that.
fn ingest(overflow_above_pages: u64) -> (HashIndex, u64) {
    let (disk, options) = simulated(Geometry { overflow_above_pages, ..Geometry::default() });
    let index = options.open_or_create(PATH).unwrap();
    fill(&index, 0..BUILT, 0);
    index.checkpoint().unwrap();
    disk.set_tracing(true);
    for first in (BUILT..ALL).step_by(2000) {
        fill(&index, first..first + 2000, 0);
        index.checkpoint().unwrap();
    }
    (index, written_bytes(&disk))
}

fn written_bytes(disk: &SimDisk) -> u64 {
    let writes = disk.trace().into_iter();
    let writes = writes.filter(|call| call.kind == CallKind::Write && call.path.ends_with(PATH));
    writes.filter_map(|call| call.range).map(|range| range.end - range.start).sum()
}

/// An index of the keys below `BUILT`, whose overflows shadow from this size on.
fn built(shadow_above_checkpoints: u64) -> (SimDisk, HashIndex) {
    let geometry =
        Geometry { overflow_above_pages: 0, shadow_above_checkpoints, ..Geometry::default() };
    let (disk, options) = simulated(geometry);
    let index = options.open_or_create(PATH).unwrap();
    fill(&index, 0..BUILT, 0);
    index.checkpoint().unwrap();
    (disk, index)
}

fn remove_and_merge(index: &HashIndex, keys: impl Iterator<Item = u64>) {
    let mut batch = Batch::new();
    keys.for_each(|n| batch.remove(key(n)));
    index.commit(&batch).unwrap();
    index.checkpoint().unwrap();
}

#[test]
fn overflows_spare_most_of_the_writing() {
    let [with, without] = [0, u64::MAX].map(|pages| ingest(pages).1);
    assert!(3 * with < without, "{with} bytes against {without}");
}

#[test]
fn every_way_of_reading_sees_both_trees() {
    let (index, _) = ingest(0);
    assert_holds(&index, 0..ALL, 0);
    let found = index.get_many((0..ALL + 5000).map(key)).unwrap();
    assert!((0..).zip(found).all(|(n, value)| value == (n < ALL).then(|| key(n)[..].into())));
    let mut scanned: Vec<_> = index.iter().map(|entry| entry.unwrap().0).collect();
    scanned.sort();
    assert!(scanned.into_iter().eq((0..ALL).map(key)));
    index.verify().unwrap();
}

#[test]
fn a_key_is_changed_in_whichever_tree_it_is() {
    let (index, _) = ingest(0);
    // The first are in main trees, and the last in overflows.
    for n in (0..20).chain(ALL - 20..ALL) {
        index.insert(key(n), "changed").unwrap();
        index.remove(key(n ^ 32)).unwrap();
    }
    index.checkpoint().unwrap();
    assert_eq!(index.len().unwrap(), ALL - 40);
    for n in (0..20).chain(ALL - 20..ALL) {
        assert_eq!(index.get(key(n)).unwrap().unwrap(), "changed");
        assert_eq!(index.get(key(n ^ 32)).unwrap(), None);
    }
    index.verify().unwrap();
}

#[test]
fn damage_after_a_page_was_checked_sends_no_change_to_the_wrong_tree() {
    let (disk, options) = simulated(Geometry { overflow_above_pages: 0, ..Geometry::default() });
    let index = options.open_or_create(PATH).unwrap();
    fill(&index, 0..50_000, 0);
    index.checkpoint().unwrap();
    assert_holds(&index, 0..50_000, 0);

    let entry = [key(12_345), key(12_345)].concat();
    let at = disk.read_file(PATH).unwrap().windows(entry.len()).position(|bytes| bytes == entry);
    disk.open(PATH.as_ref(), OpenMode::Write).unwrap().write_at(&[1], at.unwrap() as u64).unwrap();
    index.remove(key(12_345)).unwrap();
    assert_fails!(index.checkpoint(), Error::Damaged(_));
}

#[test]
fn overflows_spare_most_of_the_writing_of_updates_and_removals() {
    let [with, without] = [0, u64::MAX].map(|checkpoints| {
        let (disk, index) = built(checkpoints);
        disk.set_tracing(true);
        for first in (0..40_000).step_by(2000) {
            fill(&index, first..first + 1000, 7);
            remove_and_merge(&index, first + 1000..first + 2000);
        }
        written_bytes(&disk)
    });
    assert!(3 * with < without, "{with} bytes against {without}");
}

#[test]
fn every_way_of_reading_sees_the_newer_of_two_entries() {
    let (_, index) = built(0);
    fill(&index, 0..3000, 7);
    remove_and_merge(&index, 3000..6000);
    // A shadowing entry becomes a tombstone, and a tombstone an entry.
    fill(&index, 3000..4000, 7);
    remove_and_merge(&index, 0..1000);

    let expected = |n| match n {
        ..1000 | 4000..6000 => None,
        1000..4000 => Some(key(n + 7)),
        _ => Some(key(n)),
    };
    let check = |index: &HashIndex| {
        let many = index.get_many((0..BUILT).map(key)).unwrap();
        for (n, found) in (0..BUILT).zip(many) {
            let value = expected(n).map(|value| value[..].into());
            assert_eq!((index.get(key(n)).unwrap(), found), (value.clone(), value));
            assert_eq!(index.contains_key(key(n)).unwrap(), expected(n).is_some());
        }
        let mut scanned: Vec<_> = index.iter().map(Result::unwrap).collect();
        scanned.sort();
        let all = (0..BUILT).filter_map(|n| Some((key(n)[..].into(), expected(n)?[..].into())));
        assert!(scanned.into_iter().eq(all));
        assert_eq!(index.len().unwrap(), BUILT - 3000);
        index.verify().unwrap();
    };
    check(&index);
    index.compact().unwrap();
    check(&index);
}

#[test]
fn tombstones_give_the_space_of_their_entries_back() {
    let (_, index) = built(0);
    let full_pages = index.stats().unwrap().data_pages;
    for first in (0..BUILT / 10 * 9).step_by(4000) {
        remove_and_merge(&index, first..first + 4000);
    }
    assert_holds(&index, BUILT / 10 * 9..BUILT, 0);
    assert!(index.stats().unwrap().data_pages < full_pages / 5);
}

#[test]
fn salvage_brings_back_nothing_that_a_damaged_overflow_shadowed() {
    let (disk, index) = built(0);
    fill(&index, 0..3000, 1 << 40);
    remove_and_merge(&index, 3000..6000);
    let options = HashIndex::options().storage(disk.clone());
    drop(index);

    let entry = [key(5), key(5 + (1 << 40))].concat();
    let at = disk.read_file(PATH).unwrap().windows(entry.len()).position(|bytes| bytes == entry);
    disk.open(PATH.as_ref(), OpenMode::Write).unwrap().write_at(&[1], at.unwrap() as u64).unwrap();
    options.salvage(PATH, "/saved.idx", IfExists::Fail).unwrap();
    let saved = options.open("/saved.idx").unwrap();
    assert_eq!(saved.get(key(5)).unwrap(), None);
    for n in 0..6000 {
        assert!(saved.get(key(n)).unwrap().is_none_or(|value| value == key(n + (1 << 40))));
    }
    assert!(saved.len().unwrap() > BUILT / 10 * 9);
}
