//! The bulk loader.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use hashindex::kind::{Map, Multi};
use hashindex::limits::Geometry;
use hashindex::storage::sim::{CallKind, SimDisk};
use hashindex::{BulkOptions, Draft, Duplicates, Error, HashIndex, IfExists, Options, Result};

use crate::{PATH, assert_fails, assert_holds, fill, key, simulated, tiny_index};

fn build(options: &BulkOptions, count: u64, offset: u64) -> Result<HashIndex> {
    let mut loader = options.create(PATH)?;
    (0..count).try_for_each(|n| loader.add(key(n), key(n + offset)))?;
    loader.finish()
}

fn bulk(options: &Options) -> BulkOptions {
    BulkOptions::new().index_options(options.clone())
}

#[test]
fn the_same_entries_give_the_same_bytes_at_any_budget_thread_count_and_order() {
    let value =
        |n: u64| vec![n as u8; if n.is_multiple_of(5000) { 20_000 } else { n as usize % 90 }];
    let setups =
        [(1, usize::MAX, false), (3, usize::MAX, true), (2, 600_000, false), (1, 9000, true)];
    let files = setups.map(|(producers, max_sort_bytes, is_reversed)| {
        let (disk, options) = simulated(Geometry { max_sort_bytes, ..Geometry::default() });
        let memory_bytes = if is_reversed { 4 << 20 } else { 64 << 20 };
        let options = bulk(&options.hash_secret(7)).producers(producers).memory_bytes(memory_bytes);
        let mut loader = options.create(PATH).unwrap();
        std::thread::scope(|scope| {
            for (first, producer) in (0..).zip(loader.producers()) {
                let keys = (first..40_000)
                    .step_by(producers)
                    .map(move |n| if is_reversed { 39_999 - n } else { n });
                scope.spawn(move || keys.for_each(|n| producer.add(key(n), value(n)).unwrap()));
            }
        });
        let index = loader.finish().unwrap();
        assert!((0..40_000).all(|n| index.get(key(n)).unwrap().unwrap() == value(n)));
        index.verify().unwrap();
        index.close().unwrap();
        disk.read_file(PATH).unwrap()
    });
    assert!(files.iter().all(|file| *file == files[0]));
}

#[test]
fn first_and_last_go_by_producer_and_then_by_order_added() {
    let dealt = Geometry { max_sort_bytes: 600_000, ..Geometry::default() };
    for geometry in [Geometry::default(), dealt, Geometry { hash_mask: 0, ..Geometry::TINY }] {
        for (duplicates, kept) in [(Duplicates::KeepFirst, 0), (Duplicates::KeepLast, 5)] {
            let mut loader = bulk(&simulated(geometry).1)
                .producers(2)
                .duplicates(duplicates)
                .create(PATH)
                .unwrap();
            for (producer, offsets) in [(1, 3..6), (0, 0..3)] {
                let producer = loader.producers().nth(producer).unwrap();
                offsets.for_each(|offset| {
                    (0..700).for_each(|n| producer.add(key(n), key(n + offset)).unwrap())
                });
            }
            assert_holds(&loader.finish().unwrap(), 0..700, kept);
        }
    }
}

#[test]
fn a_duplicate_key_is_named_and_the_old_file_stays() {
    let (disk, options) = simulated(Geometry::default());
    build(&bulk(&options), 10, 1).unwrap();
    assert_fails!(bulk(&options).create(PATH), Error::AlreadyExists { .. });
    let before = disk.read_file(PATH);

    let mut loader = bulk(&options).if_exists(IfExists::Replace).create(PATH).unwrap();
    ["Zoë\n", "bob", "Zoë\n"].iter().for_each(|name| loader.add(name, "").unwrap());
    let message = loader.finish().unwrap_err().to_string();
    assert!(message.starts_with(r#"duplicate key "Zoë\n""#), "{message}");
    assert!(disk.read_file(PATH) == before && disk.files().len() == 1);
}

#[test]
fn a_file_is_replaced_only_when_asked_and_never_under_its_writer() {
    let options = simulated(Geometry::default()).1;
    let replacing = bulk(&options).if_exists(IfExists::Replace);
    let old = build(&replacing, 10, 1).unwrap();
    assert_fails!(build(&replacing, 20, 2), Error::Locked { .. });
    drop(old);
    build(&replacing, 20, 2).unwrap();
    assert_holds(&options.open(PATH).unwrap(), 0..20, 2);
}

fn add_to_draft(options: &BulkOptions, draft: Draft, name: &str, count: u64) -> Result<Draft> {
    let mut loader = options.add_draft_table::<Map>(draft, name)?;
    (0..count).try_for_each(|n| loader.add(key(n), key(n + count)))?;
    loader.finish()
}

#[test]
fn a_draft_appears_with_all_its_tables_and_not_before() {
    let tables = [("small", 10), ("", 70_000), ("empty", 0), ("large", 80_000)];
    for first in 0..2 {
        let options = simulated(Geometry::default()).1;
        let replacing = bulk(&options).if_exists(IfExists::Replace);
        build(&replacing, 10, 1).unwrap();
        let mut draft = replacing.draft(PATH).unwrap();
        for &(name, count) in &tables[first..] {
            draft = add_to_draft(&replacing, draft, name, count).unwrap();
            assert_holds(&options.open_read_only(PATH).unwrap(), 0..10, 1);
        }
        let index = draft.publish().unwrap();
        assert_holds(&index, 0..70_000, 70_000);
        for &(name, count) in &tables[first..] {
            assert_eq!(index.open_table::<Map>(name).unwrap().len().unwrap(), count);
        }
        index.verify().unwrap();
    }
}

#[test]
fn a_draft_refuses_a_table_twice_and_then_leaves_nothing() {
    for name in ["", "named"] {
        let (disk, options) = simulated(Geometry::default());
        let options = bulk(&options);
        let draft = add_to_draft(&options, options.draft(PATH).unwrap(), name, 10).unwrap();
        assert_fails!(add_to_draft(&options, draft, name, 0), Error::TableExists { .. });
        assert_eq!(disk.files().len(), 0);
    }
}

#[test]
fn the_next_build_clears_what_a_killed_one_left() {
    let (disk, options) = simulated(Geometry::default());
    disk.replace_file("/test.idx.hashindex-new", &[7; 100_000]);
    build(&bulk(&options), 10, 1).unwrap().verify().unwrap();
    assert_eq!(disk.files().len(), 1);
    assert!(disk.read_file(PATH).unwrap().len() < 100_000);
}

#[test]
fn progress_rises_to_the_whole_and_can_cancel_at_any_report() {
    let run = |stop_at: usize| {
        let (disk, options) = simulated(Geometry::default());
        let reports = Arc::new(Mutex::new(Vec::new()));
        let seen = reports.clone();
        let options = bulk(&options).on_progress(move |progress| {
            let mut seen = seen.lock().unwrap();
            seen.push((progress.added, progress.written));
            if seen.len() == stop_at { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        (build(&options, 60_000, 0).map(drop), disk.files().len(), reports.lock().unwrap().clone())
    };
    let (result, _, reports) = run(0);
    result.unwrap();
    assert!(reports.is_sorted() && reports.len() > 4, "{reports:?}");
    assert_eq!(reports.last(), Some(&(60_000, 60_000)));
    for stop_at in [1, 4, reports.len() - 1] {
        let (result, file_count, _) = run(stop_at);
        assert_fails!(result, Error::Cancelled);
        assert_eq!(file_count, 0);
    }
}

#[test]
fn a_load_that_lost_an_entry_cannot_finish() {
    let (disk, options) = simulated(Geometry::TINY);
    let mut loader = bulk(&options).create(PATH).unwrap();
    disk.set_capacity(Some(0));
    let error = (0..10_000).try_for_each(|n| loader.add(key(n), "")).unwrap_err();
    assert_eq!(error.io_kind(), Some(std::io::ErrorKind::StorageFull));
    disk.set_capacity(None);
    assert_fails!(loader.add("more", ""), Error::Io { .. });
    assert_fails!(loader.finish(), Error::Io { .. });
}

#[test]
fn a_disk_that_fills_during_a_long_write_fails_the_load() {
    let load = |memory_bytes: usize, capacity: Option<u64>| {
        let (disk, options) = simulated(Geometry::default());
        disk.set_capacity(capacity);
        let mut loader = bulk(&options).memory_bytes(memory_bytes).create(PATH).unwrap();
        let added = (0..14_000).try_for_each(|n| loader.add(key(n), [n as u8; 1000]));
        (added.and_then(|()| loader.finish()?.verify()), disk)
    };
    // The smaller budget spills.
    for memory_bytes in [12 << 20, 64 << 20] {
        load(memory_bytes, None).0.unwrap();
        for capacity_mib in [1, 3, 7, 13] {
            let (result, disk) = load(memory_bytes, Some(capacity_mib << 20));
            assert_eq!(result.unwrap_err().io_kind(), Some(std::io::ErrorKind::StorageFull));
            assert_eq!(disk.files().len(), 0);
        }
    }
}

#[test]
fn a_load_writes_each_page_once_whatever_the_sizes_of_its_entries() {
    for (least_bytes, spread) in [(8, 1), (0, 40), (40, 80), (100, 900), (1100, 1)] {
        let mut loader = bulk(&simulated(Geometry::default()).1).create(PATH).unwrap();
        for n in 0..8_000_000 / (16 + least_bytes + spread / 2) {
            loader.add(key(n), &[0; 1100][..(least_bytes + n % spread) as usize]).unwrap();
        }
        // A bucket that is split afterwards leaves its old branch behind.
        let free_pages = loader.finish().unwrap().stats().unwrap().free_pages;
        assert!(free_pages <= 2, "{free_pages} pages are free at {least_bytes} bytes");
    }
}

#[test]
fn a_load_writes_each_page_once_however_often_its_keys_repeat() {
    for repeats in [3, 10, 100, 5000] {
        let options = bulk(&simulated(Geometry::default()).1).duplicates(Duplicates::KeepLast);
        let mut sets = options.create_with_table::<Multi>(PATH, "sets").unwrap();
        let mut map = options.create("/map.idx").unwrap();
        for n in 0..400_000 {
            sets.add(key(n / repeats), key(n)).unwrap();
            map.add(key(n / repeats), [0; 30]).unwrap();
        }
        for stats in [sets.finish().unwrap().stats(), map.finish().unwrap().stats()] {
            let free_pages = stats.unwrap().free_pages;
            assert!(free_pages <= 3, "{free_pages} pages are free at {repeats} repeats");
        }
    }
}

#[test]
fn sets_give_the_same_bytes_however_they_are_shared_among_producers() {
    let files = [1, 3].map(|producers| {
        let (disk, options) = simulated(Geometry { bucket_pages: 2, ..Geometry::default() });
        let options = bulk(&options.hash_secret(7)).producers(producers);
        let mut loader = options.create_with_table::<Multi>(PATH, "sets").unwrap();
        for (first, producer) in (0..).zip(loader.producers()) {
            let mut own = (first..100_000).step_by(producers);
            own.try_for_each(|n| producer.add(key(n / 2), key(n))).unwrap();
        }
        drop(loader.finish().unwrap());
        disk.read_file(PATH).unwrap()
    });
    assert!(files[0] == files[1]);
}

#[test]
fn pages_are_as_full_as_asked() {
    for fill_factor in [0.5, 1.0] {
        let index =
            build(&bulk(&simulated(Geometry::default()).1).fill_factor(fill_factor), 50_000, 0)
                .unwrap();
        let fill = index.stats().unwrap().fill;
        assert!((fill - fill_factor).abs() < 0.04, "{fill}");
    }
}

#[test]
fn a_new_table_appears_only_when_it_is_whole_and_writes_go_on_until_then() {
    let index = tiny_index();
    let mut loader =
        BulkOptions::new().host_position(9).add_table::<Multi>(&index, "sets").unwrap();
    (0..3000).for_each(|n| loader.add(key(n % 3), key(n)).unwrap());
    fill(&index, 0..100, 0);
    assert_eq!(index.tables(), []);
    assert_eq!(loader.finish().unwrap().count(key(2)).unwrap(), 1000);
    assert_eq!(index.durable_host_position(), Some(9));
    assert_holds(&index, 0..100, 0);

    let mut failing = BulkOptions::new().add_table::<Map>(&index, "other").unwrap();
    (0..3000).chain([2999]).for_each(|n| failing.add(key(n), "").unwrap());
    assert_fails!(failing.finish(), Error::DuplicateKey { .. });
    assert_eq!(index.tables().len(), 1);
    index.verify().unwrap();
}

fn long_value(n: u64) -> Vec<u8> {
    vec![
        n as u8;
        [8, 769, 3000, 12_289, 40_000, 600_000][(n % 301 % 6) as usize] >> (n % 301 / 6 % 2 * 5)
    ]
}

/// The bytes that were written to the index's files, and to spills.
fn written_bytes(disk: &SimDisk) -> [usize; 2] {
    let writes = disk.trace().into_iter().filter(|call| call.kind == CallKind::Write);
    writes.fold([0, 0], |mut sums, call| {
        sums[usize::from(call.path.file_name().is_none())] += call.range.unwrap().count();
        sums
    })
}

#[test]
fn long_values_are_written_once_from_any_number_of_producers() {
    for producers in [1, 3] {
        let (disk, options) = simulated(Geometry::default());
        disk.set_tracing(true);
        let mut loader = bulk(&options).producers(producers).create(PATH).unwrap();
        std::thread::scope(|scope| {
            for (first, producer) in (0..).zip(loader.producers()) {
                let own = (first..400).step_by(producers);
                scope.spawn(move || own.for_each(|n| producer.add(key(n), long_value(n)).unwrap()));
            }
        });
        let index = loader.finish().unwrap();
        let value_bytes: usize = (0..400).map(|n| long_value(n).len()).sum();
        let [to_index, to_spills] = written_bytes(&disk);
        assert!(to_spills == 0 && (value_bytes..value_bytes * 103 / 100).contains(&to_index));
        assert!((0..400).all(|n| index.get(key(n)).unwrap().unwrap() == long_value(n)));
        index.verify().unwrap();
    }
}

#[test]
fn long_values_that_duplicates_displace_take_no_room() {
    let (disk, options) = simulated(Geometry::default());
    let mut loader = bulk(&options).duplicates(Duplicates::KeepLast).create(PATH).unwrap();
    (0..300).for_each(|n| loader.add(key(n % 30), long_value(n)).unwrap());
    let index = loader.finish().unwrap();
    assert!((270..300).all(|n| index.get(key(n % 30)).unwrap().unwrap() == long_value(n)));
    let value_bytes: usize = (270..300).map(|n| long_value(n).len()).sum();
    assert!(disk.read_file(PATH).unwrap().len() < value_bytes * 11 / 10);
}

#[test]
fn loads_and_backups_give_the_same_bytes_past_the_cache_and_where_that_is_refused() {
    let setups = [(u64::MAX, true, false), (0, true, false), (0, true, true), (0, false, true)];
    let files = setups.map(|(max_cached_bytes, takes_uncached_io, has_short_io)| {
        let (disk, options) = simulated(Geometry { max_cached_bytes, ..Geometry::default() });
        disk.set_uncached_io(takes_uncached_io);
        disk.set_short_io(has_short_io);
        disk.set_tracing(true);
        let mut loader = bulk(&options.hash_secret(7)).memory_bytes(4 << 20).create(PATH).unwrap();
        (0..30_000).for_each(|n| loader.add(key(n), [n as u8; 200]).unwrap());
        loader.finish().unwrap().backup("/copy.idx", IfExists::Fail).unwrap();
        // The stretches of a spill have any length, and only an uncached read rounds them.
        let reads = disk.trace().into_iter().filter(|call| call.kind == CallKind::Read);
        let of_spills = reads.filter(|call| call.path.file_name().is_none());
        let whole_count =
            of_spills.filter(|call| call.range.clone().unwrap().count() % 4096 == 0).count();
        assert_eq!(whole_count > 100, max_cached_bytes == 0 && takes_uncached_io);
        [PATH, "/copy.idx"].map(|path| disk.read_file(path).unwrap())
    });
    assert!(files.iter().all(|file| *file == files[0]));
}

#[test]
fn real_files_that_were_written_past_the_cache_read_back_whole() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options::new().geometry(Geometry { max_cached_bytes: 0, ..Geometry::default() });
    let options = bulk(&options).memory_bytes(8 << 20).duplicates(Duplicates::KeepLast);
    let value = |n: u64, round: u64| (n + round).to_le_bytes().repeat(30);
    let mut loader = options.create_with_table::<Map>(folder.path().join("i"), "t").unwrap();
    for round in 0..3 {
        (0..40_000).for_each(|n| loader.add(key(n), value(n, round)).unwrap());
        let table = loader.finish().unwrap();
        // The last round overwrites pages that these lookups have mapped.
        assert!((0..40_000).all(|n| table.get(key(n)).unwrap().unwrap() == value(n, round)));
        table.index().verify().unwrap();
        loader = options.merge_into(&table).unwrap();
    }
}

#[cfg(feature = "btree")]
#[test]
fn keys_that_come_in_order_are_not_sorted_on_disk() {
    let load = |keys: &mut dyn Iterator<Item = u64>| {
        let (disk, options) = simulated(Geometry::default());
        disk.set_tracing(true);
        let options = bulk(&options.hash_secret(7)).memory_bytes(8 << 20);
        let mut loader = options.create_with_table::<hashindex::kind::Ordered>(PATH, "t")?;
        for n in keys {
            loader.add(format!("the same front {n:07}"), &[1; 9][..n as usize % 10])?;
        }
        drop(loader.finish()?);
        Ok((disk.read_file(PATH).unwrap(), written_bytes(&disk)[1]))
    };
    let (in_order, spilled_bytes) = load(&mut (0..120_000)).unwrap();
    let (nearly, nearly_spilled_bytes) = load(&mut (1..120_000).chain([0])).unwrap();
    assert!(in_order == nearly && spilled_bytes == 0 && nearly_spilled_bytes > 0);
    assert_fails!(load(&mut (0..120_000).chain([119_999])), Error::DuplicateKey { .. });
}
