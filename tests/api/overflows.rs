//! New keys in a table that has outgrown its log.

use hashindex::limits::Geometry;
use hashindex::storage::sim::CallKind;
use hashindex::storage::{OpenMode, Storage};
use hashindex::{Error, HashIndex};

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
    let writes = disk.trace().into_iter();
    let writes = writes.filter(|call| call.kind == CallKind::Write && call.path.ends_with(PATH));
    (index, writes.filter_map(|call| call.range).map(|range| range.end - range.start).sum())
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
