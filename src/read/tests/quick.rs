//! The quick stage settles nearly all lookups, from one root to the next, within the budget.

use std::ops::Range;

use super::{PATH, key, options};
use crate::model::limits::{Geometry, MIN_MEMORY_BYTES};
use crate::model::table_id::TableId;
use crate::storage::sim::SimDisk;
use crate::storage::{OpenMode, Storage};
use crate::{Batch, Error, HashIndex, Options};

const COUNT: u64 = 30_000;

/// Many small buckets, which have overflows from this size on.
#[expect(unsafe_code, reason = "only mapped reads have a quick stage")]
fn mapped(overflow_above_pages: u64) -> (SimDisk, Options) {
    let geometry = Geometry {
        bucket_pages: 8,
        overflow_above_pages,
        shadow_above_checkpoints: 0,
        ..Geometry::default()
    };
    let disk = SimDisk::new(0);
    // SAFETY: a simulated disk keeps the contract of a storage, and no test changes a file while it
    // has borrowed bytes of it.
    (disk.clone(), unsafe { options(geometry).mapped_storage(disk) })
}

fn merge(index: &HashIndex, keys: Range<u64>, value: impl Fn(u64) -> Vec<u8>) {
    let mut batch = Batch::new();
    keys.for_each(|n| batch.insert(key(n), value(n)));
    index.commit(&batch).unwrap();
    index.checkpoint().unwrap();
}

fn marked(mark: u8) -> impl Fn(u64) -> Vec<u8> {
    move |n| [&key(n)[..], &[mark; 32]].concat()
}

fn assert_holds(index: &HashIndex, keys: Range<u64>, value: impl Fn(u64) -> Vec<u8>) {
    keys.for_each(|n| assert_eq!(index.get(key(n)).unwrap().unwrap(), value(n)));
}

/// The share of the keys that the quick stage settles. Asking checks no further leaf.
fn quick_share(index: &HashIndex, keys: Range<u64>) -> f64 {
    let version = index.engine().journal().version();
    let is_quick = |&n: &u64| {
        version.look_up(TableId::DEFAULT, &key(n), |_| Ok(true), || Ok(Some(false))).unwrap()
            != Some(false)
    };
    keys.clone().filter(is_quick).count() as f64 / keys.count() as f64
}

/// The share of the keys whose buckets have their shortcuts in memory.
fn kept_share(index: &HashIndex) -> f64 {
    let version = index.engine().journal().version();
    let shortcuts = version.base.catalogue.get(TableId::DEFAULT).unwrap().directory.shortcuts();
    let is_kept = |&n: &u64| shortcuts.get(version.base.hasher.hash(&key(n))).is_some();
    (0..COUNT).filter(is_kept).count() as f64 / COUNT as f64
}

#[test]
fn hits_and_misses_are_quick_with_and_without_slots_and_overflows() {
    let varied = |n: u64| vec![1; n as usize % 30];
    for value in [&marked(1) as &dyn Fn(u64) -> Vec<u8>, &varied] {
        let index = mapped(0).1.open_or_create(PATH).unwrap();
        merge(&index, 0..COUNT, value);
        for updated in [0, 500] {
            merge(&index, 0..updated, marked(2));
            assert_holds(&index, 0..updated, marked(2));
            assert_holds(&index, updated..COUNT, value);
            for keys in [0..500, 500..COUNT, COUNT..2 * COUNT] {
                assert!(quick_share(&index, keys) > 0.9);
            }
        }
    }
}

#[test]
fn a_checkpoint_drops_only_the_shortcuts_of_the_buckets_that_it_changes() {
    let index = mapped(u64::MAX).1.open_or_create(PATH).unwrap();
    merge(&index, 0..COUNT, marked(1));
    assert_eq!(kept_share(&index), 0.0);
    assert_holds(&index, 0..COUNT, marked(1));
    assert_eq!(kept_share(&index), 1.0);
    let trees = || {
        let snapshot = index.snapshot();
        let view = snapshot.view().unwrap();
        Vec::from_iter((0..COUNT).map(|n| view.bucket_for(view.sought(&key(n)).at.rank).unwrap().0))
    };
    let before = trees();
    merge(&index, 0..1, marked(2));
    let unchanged_count = before.into_iter().zip(trees()).filter(|(old, new)| old == new).count();
    let unchanged_share = unchanged_count as f64 / COUNT as f64;
    assert!((0.5..1.0).contains(&unchanged_share));
    assert_eq!(kept_share(&index), unchanged_share);
    assert_holds(&index, 0..1, marked(2));
}

#[test]
fn a_shortcut_that_an_old_snapshot_makes_misleads_no_later_root() {
    let index = mapped(u64::MAX).1.open_or_create(PATH).unwrap();
    merge(&index, 0..COUNT, marked(1));
    // This leaves a chunk with empty slots, which both roots will start from.
    assert_holds(&index, 0..1, marked(1));
    let old = index.snapshot();
    merge(&index, 0..200, marked(2));
    (0..COUNT).for_each(|n| assert_eq!(old.get(key(n)).unwrap().unwrap(), marked(1)(n)));
    assert_holds(&index, 0..200, marked(2));
}

#[test]
fn a_table_with_too_many_shortcuts_keeps_what_the_budget_allows() {
    let options = mapped(u64::MAX).1.geometry(Geometry { bucket_pages: 3, ..Geometry::default() });
    let value = |n: u64| key(n).repeat(40);
    merge(&options.open_or_create(PATH).unwrap(), 0..COUNT, value);
    let index = options.memory_bytes(MIN_MEMORY_BYTES).open_read_only(PATH).unwrap();
    index.snapshot().for_each(|_, _| ()).unwrap();
    let heap_bytes = || index.engine().journal().version().heap_bytes();
    let before = heap_bytes();
    assert_holds(&index, 0..COUNT, value);
    let found = index.get_many((0..COUNT).map(key)).unwrap();
    assert!((0..COUNT).zip(found).all(|(n, found)| found.unwrap() == value(n)));
    assert!((1..=MIN_MEMORY_BYTES / 32).contains(&(heap_bytes() - before)));
    assert!(kept_share(&index) < 0.9 && quick_share(&index, 0..COUNT) > 0.9);
}

#[test]
fn a_reader_keeps_its_checks_of_the_pages_that_a_checkpoint_left() {
    let options = mapped(u64::MAX).1;
    let writer = options.open_or_create(PATH).unwrap();
    merge(&writer, 0..COUNT, marked(1));
    let reader = options.open_read_only(PATH).unwrap();
    assert_holds(&reader, 0..COUNT, marked(1));

    writer.insert("later", "").unwrap();
    writer.sync().unwrap();
    reader.refresh().unwrap();
    assert_eq!(kept_share(&reader), 1.0);

    merge(&writer, 0..1, marked(2));
    reader.refresh().unwrap();
    assert!(quick_share(&reader, 0..COUNT) > 0.9);
    assert_holds(&reader, 0..1, marked(2));
}

#[test]
fn a_reader_checks_a_page_again_once_the_writer_has_reused_it() {
    let (disk, options) = mapped(u64::MAX);
    let writer = options.open_or_create(PATH).unwrap();
    let reader = options.open_read_only(PATH).unwrap();
    for mark in 1..6 {
        merge(&writer, 0..3000, marked(mark));
        reader.refresh().unwrap();
        assert_holds(&reader, 0..3000, marked(mark));
    }
    let earlier = disk.read_file(PATH).unwrap();
    merge(&writer, 0..3000, marked(6));

    let (file, mut reused_count) = (disk.open(PATH.as_ref(), OpenMode::Write).unwrap(), 0);
    let (bytes, damaged) = (disk.read_file(PATH).unwrap(), [0, 1000, 2000]);
    for n in damaged {
        let entry = [&key(n)[..], &marked(6)(n)].concat();
        let at = bytes.windows(entry.len()).position(|bytes| bytes == entry).unwrap();
        reused_count += usize::from(at < earlier.len());
        file.write_at(&[7], at as u64 + 20).unwrap();
    }
    assert!(reused_count > 0);
    reader.refresh().unwrap();
    for n in damaged {
        assert!(matches!(reader.get(key(n)), Err(Error::Damaged(_))));
    }
}
