//! Pages that are built on several threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;

use fastrand::Rng;
use hashindex::kind::{Map, Multi};
use hashindex::limits::Geometry;
use hashindex::storage::sim::{Fault, Moment, SimDisk};
use hashindex::{Batch, BulkOptions, Checkpoints, Duplicates, Error, HashIndex, IfExists};

use crate::{PATH, tiny_on};

/// Checkpoints run only when asked for, and take several slices of several buckets.
fn open(disk: &SimDisk, checkpoints: Checkpoints) -> HashIndex {
    let geometry = Geometry { slice_pages: 40, min_log_bytes: 64 << 20, ..Geometry::TINY };
    tiny_on(disk).geometry(geometry).checkpoints(checkpoints).open_or_create(PATH).unwrap()
}

/// Commits new keys, updates and removals, with some long values and a large set.
fn change(index: &HashIndex, count: usize, rng: &mut Rng) {
    let (sets, mut batch) = (index.open_or_create_table::<Multi>("sets").unwrap(), Batch::new());
    for _ in 0..count {
        let key = rng.u32(..20_000).to_le_bytes();
        match rng.u16(..500) {
            0 => batch.insert(key, [1; 13_000]),
            1..100 => batch.remove(key),
            100..150 => batch.table(&sets).insert("large", key.repeat(8)),
            150..250 => batch.table(&sets).insert(key, key.repeat(8)),
            _ => batch.insert(key, vec![2; rng.usize(..100)]),
        }
    }
    index.commit(&batch).unwrap();
}

fn is_helping() -> bool {
    thread::current().name() == Some("hashindex-merge")
}

/// Asserts that `run` gives the same on one thread as on many. It also says whether a further thread
/// wrote pages. On a busy machine none may get to, and the run is then repeated.
fn assert_same_on_one_thread_and_on_many<T: PartialEq>(run: impl Fn(Checkpoints) -> (T, bool)) {
    let (expected, was_helped) = run(Checkpoints::Manual);
    assert!(!was_helped);
    let has_cores = thread::available_parallelism().unwrap().get() > 1;
    assert!((0..50).any(|_| {
        let (found, was_helped) = run(Checkpoints::Background);
        assert!(found == expected);
        was_helped == has_cores
    }));
}

#[test]
fn the_file_has_the_same_bytes_on_one_thread_and_on_many() {
    assert_same_on_one_thread_and_on_many(|checkpoints| {
        let (disk, was_helped) = (SimDisk::new(1), Arc::new(AtomicBool::new(false)));
        let helped = was_helped.clone();
        disk.observe(move |_, _, _| _ = helped.fetch_or(is_helping(), Relaxed));
        let (index, mut rng) = (open(&disk, checkpoints), Rng::with_seed(1));
        for count in [20_000, 3_000, 500, 500, 8_000, 500] {
            change(&index, count, &mut rng);
            index.checkpoint().unwrap();
        }
        index.compact().unwrap();
        index.verify().unwrap();
        (disk.read_file(PATH).unwrap(), was_helped.load(Relaxed))
    });
}

#[test]
fn loads_and_backups_have_the_same_bytes_on_one_thread_and_on_many() {
    assert_same_on_one_thread_and_on_many(|checkpoints| {
        let (disk, helped_count) = (SimDisk::new(1), Arc::new(AtomicU64::new(0)));
        let count = helped_count.clone();
        disk.observe(move |_, _, _| _ = count.fetch_add(is_helping().into(), Relaxed));
        let (index, mut rng) = (open(&disk, checkpoints), Rng::with_seed(1));
        let options = BulkOptions::new().duplicates(Duplicates::KeepLast);
        let mut loader = options.add_table::<Map>(&index, "loaded").unwrap();
        for _ in 0..2 {
            for _ in 0..20_000 {
                let len = if rng.u16(..500) == 0 { 13_000 } else { rng.usize(..100) };
                loader.add(rng.u32(..30_000).to_le_bytes(), vec![3; len]).unwrap();
            }
            loader = options.merge_into(&loader.finish().unwrap()).unwrap();
        }
        let was_load_helped = helped_count.swap(0, Relaxed) > 0;
        let loaded = disk.read_file(PATH).unwrap();
        change(&index, 3_000, &mut rng);
        index.backup("/copy", IfExists::Fail).unwrap();
        let was_helped = was_load_helped && helped_count.load(Relaxed) > 0;
        index.verify().unwrap();
        ([loaded, disk.read_file("/copy").unwrap()], was_helped)
    });
}

#[test]
fn a_failure_or_a_panic_on_any_of_the_threads_stops_writes_and_loses_nothing() {
    let (start, mut rng) = (SimDisk::new(1), Rng::with_seed(1));
    let index = open(&start, Checkpoints::Manual);
    change(&index, 8_000, &mut rng);
    index.checkpoint().unwrap();
    change(&index, 8_000, &mut rng);
    let entries = |index: &HashIndex| index.iter().collect::<Result<Vec<_>, _>>().unwrap();
    let expected = entries(&index);
    for (calls_before, panics) in (0..60).map(|calls| (calls, calls % 3 == 0)) {
        let (disk, calls) = (start.fork(), AtomicU64::new(0));
        let index = open(&disk, Checkpoints::Background);
        disk.observe(move |disk, call, moment| {
            if moment == Moment::Before && calls.fetch_add(1, Relaxed) == calls_before {
                assert!(!panics, "in the checkpoint");
                disk.fail_at(call.step, Fault::Io);
            }
        });
        let result = thread::scope(|scope| scope.spawn(|| index.checkpoint()).join());
        assert!(matches!(result, Err(_) | Ok(Err(Error::Io { .. }))) && result.is_err() == panics);
        assert!(matches!(index.insert("key", ""), Err(Error::WritesStopped { .. })));
        assert!(entries(&index) == expected);
        drop(index);
        disk.stop_observing();
        assert!(entries(&open(&disk, Checkpoints::Manual)) == expected);
    }
}
