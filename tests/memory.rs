//! The heap stays within the budget. One test, as the allocator counts for the whole process.
//!
//! `ENTRIES=300000000 BUDGET_MIB=256 cargo test --release --test memory -- --nocapture` runs it large.
#![expect(unsafe_code, reason = "a counting allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hashindex::kind::Multi;
use hashindex::{Batch, BulkOptions, Durability, HashIndex, MemoryPool, ReadMode};

struct Counting;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

fn count(layout: Layout) {
    PEAK.fetch_max(IN_USE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
}

// SAFETY: each call is passed on to the system's allocator as it came.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout);
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn the_heap_stays_within_the_budget() {
    let (count, budget) = (setting("ENTRIES", 1_500_000) as u64, setting("BUDGET_MIB", 4) << 20);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("map.idx");
    let mut excesses = Vec::new();
    let mut measure = |what: &str, work: &mut dyn FnMut()| {
        let outside = IN_USE.load(Relaxed);
        PEAK.store(outside, Relaxed);
        let start = std::time::Instant::now();
        work();
        let peak = PEAK.load(Relaxed) - outside;
        println!("{what}: {:.1} MiB, {:.1?}", peak as f64 / f64::from(1 << 20), start.elapsed());
        excesses.extend((peak > budget).then(|| format!("{what}: {peak} bytes")));
    };
    let bulk = BulkOptions::new().memory_bytes(budget);
    let options =
        HashIndex::options().memory_bytes(budget).durability(Durability::Flushed).keep_log(true);

    measure("build", &mut || {
        let mut loader = bulk.create(&path).unwrap();
        (0..count).for_each(|n| loader.add(n.to_be_bytes(), n.to_le_bytes()).unwrap());
        assert_eq!(loader.finish().unwrap().len().unwrap(), count);
    });
    let part = (count / 8).min(budget as u64 / 20);
    measure("build with one key", &mut || {
        let mut loader =
            bulk.create_with_table::<Multi>(folder.path().join("sets.idx"), "sets").unwrap();
        (0..part * 4).for_each(|n| loader.add("key", n.to_le_bytes()).unwrap());
        assert_eq!(loader.finish().unwrap().count("key").unwrap(), part * 4);
    });
    measure("ingest", &mut || ingest(&options.open(&path).unwrap(), count..count + part));
    measure("recovery", &mut || assert!(options.open(&path).unwrap().recovery().is_some()));
    measure("verify", &mut || options.open_read_only(&path).unwrap().verify().unwrap());
    measure("compaction", &mut || options.open(&path).unwrap().compact().unwrap());
    measure("positioned reads and ingest", &mut || {
        let index = options.clone().read_mode(ReadMode::Positioned).open(&path).unwrap();
        (0..part / 16).for_each(|n| {
            assert_eq!(index.get(n.to_be_bytes()).unwrap().unwrap(), n.to_le_bytes())
        });
        ingest(&index, 0..part / 8);
    });
    let mut huge = Batch::new();
    (0..(count / 3).min(budget as u64 / 8))
        .for_each(|n| huge.insert(n.to_be_bytes(), n.to_le_bytes()));
    for mode in [ReadMode::Mapped, ReadMode::Positioned] {
        let options = options.clone().read_mode(mode);
        measure(&format!("one huge commit, {mode:?}"), &mut || {
            options.open(&path).unwrap().commit(&huge).unwrap()
        });
        let roomy = options.clone().read_mode(ReadMode::Mapped).memory_bytes(64 * budget);
        roomy.open(&path).unwrap().commit(&huge).unwrap();
        measure(&format!("recovery of a larger budget's log, {mode:?}"), &mut || {
            assert!(options.open(&path).unwrap().recovery().is_some())
        });
    }
    for mode in [ReadMode::Mapped, ReadMode::Positioned] {
        let options = HashIndex::options().memory_pool(&MemoryPool::new(budget)).read_mode(mode);
        let options = options.durability(Durability::Deferred);
        measure(&format!("twenty indexes in a pool, {mode:?}"), &mut || {
            let open = |n| options.open_or_create(folder.path().join(format!("{mode:?}{n}")));
            let indexes = Vec::from_iter((0..20).map(|n| open(n).unwrap()));
            indexes.iter().for_each(|index| ingest(index, 0..part / 20));
            for index in &indexes {
                assert!(
                    (0..part / 20).step_by(8).all(|n| index.contains_key(n.to_be_bytes()).unwrap())
                );
            }
        });
    }
    assert_eq!(excesses, [""; 0]);
}

fn ingest(index: &HashIndex, keys: std::ops::Range<u64>) {
    let mut batch = Batch::new();
    for first in keys.step_by(500) {
        batch.clear();
        (first..first + 500).for_each(|n| batch.insert(n.to_be_bytes(), n.to_le_bytes()));
        index.commit(&batch).unwrap();
    }
}
