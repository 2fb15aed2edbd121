//! Space comes back. `cargo test --test live space -- --nocapture` prints the figures.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use hashindex::kind::{Kind, Map, Multi, Ordered};
use hashindex::limits::Geometry;
use hashindex::storage::sim::{CallKind, SimDisk};
use hashindex::{Batch, BulkOptions, Checkpoints, Durability, HashIndex, IfExists, Options, Table};
use tempfile::TempDir;

use crate::history::{self, COPY, PAGE_BYTES, PATH};

const TARGET_RATIO: f64 = 1.5;

/// An index with the default sizes, in a real file.
struct Churned {
    index: HashIndex,
    path: PathBuf,
    _folder: TempDir,
}

fn options() -> Options {
    HashIndex::options().durability(Durability::Deferred).hash_secret(7)
}

impl Churned {
    fn new(options: &Options) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("index");
        Self { index: options.open_or_create(&path).unwrap(), path, _folder: folder }
    }

    fn filled(keys: Range<u64>, value_len: impl FnMut(u64) -> usize) -> Self {
        let churned = Self::new(&options());
        insert(&churned.index, keys, value_len);
        churned.index.checkpoint().unwrap();
        churned
    }

    fn file_bytes(&self) -> u64 {
        self.path.metadata().unwrap().len()
    }

    #[track_caller]
    fn check_closed_size(self, label: &str) {
        let mut live_bytes = 0;
        let mut add = |key: &[u8], value: &[u8]| live_bytes += key.len() + value.len();
        self.index.snapshot().for_each(&mut add).unwrap();
        for table in self.index.tables() {
            let sets = self.index.open_table::<Multi>(&table.name).unwrap();
            sets.snapshot().for_each(&mut add).unwrap();
        }
        self.index.clone().close().unwrap();
        let ratio = self.file_bytes() as f64 / live_bytes as f64;
        println!("{label}: {ratio:.2} times {live_bytes} live bytes");
        HashIndex::open_read_only(&self.path).unwrap().verify().unwrap();
        assert!(ratio <= TARGET_RATIO, "{label}: {ratio}");
    }
}

fn insert(index: &HashIndex, keys: impl Iterator<Item = u64>, mut len: impl FnMut(u64) -> usize) {
    keys.for_each(|key| index.insert(key.to_be_bytes(), vec![1; len(key)]).unwrap());
}

fn remove(index: &HashIndex, keys: impl Iterator<Item = u64>) {
    keys.for_each(|key| index.remove(key.to_be_bytes()).unwrap());
}

fn nine_in_ten(keys: Range<u64>) -> impl Iterator<Item = u64> + Clone {
    keys.filter(|key| key % 10 != 0)
}

#[test]
fn removing_nine_keys_in_ten_joins_buckets_and_shrinks_the_file() {
    let churned = Churned::filled(0..1_000_000, |_| 8);
    let buckets = churned.index.stats().unwrap().buckets;
    remove(&churned.index, nine_in_ten(0..1_000_000));
    churned.index.checkpoint().unwrap();
    assert!(churned.index.stats().unwrap().buckets <= buckets / 4);
    churned.check_closed_size("90% of 8+8 B removed");
}

#[test]
fn sparse_changes_leave_a_small_file() {
    for (label, lens) in [("8+8 B", 8..9), ("8+8 or 9 B", 8..10), ("8+8 to 100 B", 8..101)] {
        let mut rng = Rng::with_seed(1);
        let churned = Churned::filled(0..110_000, |_| rng.usize(lens.clone()));
        for round in 0..60 {
            insert(&churned.index, (0..30).map(|n| 200_000 + round * 30 + n), |_| lens.start);
            remove(&churned.index, (0..30).map(|_| rng.u64(..110_000)));
            churned.index.checkpoint().unwrap();
        }
        churned.check_closed_size(&format!("sparse changes to {label}"));
    }
}

#[test]
fn values_of_awkward_sizes_leave_a_small_file() {
    type Len = fn(&mut Rng) -> usize;
    let cases: [(&str, u64, Len); 8] = [
        ("mixed sizes", 30_000, |rng| (8 << rng.u8(..9)) + rng.usize(..8)),
        ("just over a third of a page", 5000, |_| 1350),
        ("just over half a page", 5000, |_| 2050),
        ("just over a page", 3000, |_| 4100),
        ("just over two pages", 2000, |_| 8200),
        ("one to three pages", 2000, |rng| rng.usize(4000..12_000)),
        ("just over three pages", 1000, |_| 12_289),
        ("long values", 600, |rng| rng.usize(12_289..100_000)),
    ];
    for (label, count, len) in cases {
        let mut rng = Rng::with_seed(2);
        let churned = Churned::filled(0..count, |_| len(&mut rng));
        for round in 0..12 {
            let keys = (round..count).step_by(60);
            insert(&churned.index, keys.clone(), |_| len(&mut rng));
            remove(&churned.index, keys.map(|key| key + 30));
            churned.index.checkpoint().unwrap();
        }
        churned.check_closed_size(label);
    }
}

#[test]
fn holes_too_short_for_the_last_values_are_closed_all_the_same() {
    let churned = Churned::filled(0..2000, |_| 12_289);
    insert(&churned.index, 2000..2020, |_| 400_000);
    churned.index.checkpoint().unwrap();
    remove(&churned.index, (0..2000).step_by(2));
    churned.check_closed_size("long values behind short holes");
}

#[test]
fn a_power_cut_while_blocks_slide_or_an_open_file_shrinks_loses_nothing() {
    let disk = SimDisk::new(1);
    let index = in_small_slices(&disk).open_or_create(PATH).unwrap();
    insert(&index, 0..200, |_| 12_289);
    index.checkpoint().unwrap();
    insert(&index, 200..201, |_| 400_000);
    index.checkpoint().unwrap();
    let kept: [fn(u64) -> bool; 2] = [|key| key % 2 == 0, |key| key % 40 == 0 && key < 200];
    for (is_kept, is_compacted) in kept.into_iter().zip([true, false]) {
        disk.stop_observing();
        remove(&index, (0..201).filter(|&key| !is_kept(key)));
        index.sync().unwrap();
        let expected_len = (0..201).filter(|&key| is_kept(key)).count();
        let before = disk.read_file(PATH).unwrap().len();
        disk.observe(move |disk, call, _| {
            let recovered = in_small_slices(&disk.after_power_cut(call.step));
            let recovered = recovered.open_read_only(PATH).unwrap();
            assert_eq!(recovered.iter().map(Result::unwrap).count(), expected_len);
        });
        if is_compacted { index.compact() } else { index.checkpoint() }.unwrap();
        assert!(disk.read_file(PATH).unwrap().len() < before * 6 / 10);
    }
}

#[test]
fn multimaps_leave_a_small_file() {
    for (value_len, set_len) in
        [(8, 1), (8, 20), (8, 260), (8, 100_000), (40, 55), (40, 105), (40, 2000)]
    {
        let churned = Churned::new(&options());
        let sets = churned.index.open_or_create_table::<Multi>("sets").unwrap();
        let pair = |n: u64| ((n / 2 / set_len).to_be_bytes(), format!("{n:0value_len$}"));
        (0..200_000).map(pair).for_each(|(key, value)| sets.insert(key, value).unwrap());
        churned.index.checkpoint().unwrap();
        let removed = (0..200_000).step_by(2).map(pair);
        removed.for_each(|(key, value)| sets.remove_pair(key, value).unwrap());
        churned.check_closed_size(&format!("sets of {set_len} values of {value_len} B"));
    }
}

#[test]
fn a_dropped_table_gives_its_space_back_at_once() {
    let churned = Churned::new(&options());
    let dropped = churned.index.open_or_create_table::<Map>("dropped").unwrap();
    (0..100_000_u64).for_each(|key| dropped.insert(key.to_be_bytes(), [0; 100]).unwrap());
    churned.index.checkpoint().unwrap();
    insert(&churned.index, 0..100_000, |_| 8);
    churned.index.checkpoint().unwrap();
    let before = churned.file_bytes();
    churned.index.drop_table("dropped").unwrap();
    assert!(churned.file_bytes() < before / 5);
    churned.check_closed_size("a table dropped");
}

#[test]
fn an_open_file_comes_down_once_a_checkpoint_has_freed_most_of_it() {
    let churned = Churned::filled(0..100_000, |_| 100);
    let before = churned.file_bytes();
    remove(&churned.index, nine_in_ten(0..100_000));
    churned.index.checkpoint().unwrap();
    println!("open, 90% removed: from {before} to {} bytes", churned.file_bytes());
    assert!(churned.file_bytes() < before / 8);
}

#[test]
fn an_open_file_comes_down_with_no_call_but_commits() {
    let geometry = Geometry { min_log_bytes: 256 << 10, ..Geometry::default() };
    let churned = Churned::new(&options().geometry(geometry));
    insert(&churned.index, 0..50_000, |_| 100);
    churned.index.checkpoint().unwrap();
    let before = churned.file_bytes();
    // One commit that is larger than the log, so that the next starts its checkpoint.
    let mut batch = Batch::new();
    nine_in_ten(0..50_000).cycle().take(400_000).for_each(|key| batch.remove(key.to_be_bytes()));
    churned.index.commit(&batch).unwrap();
    churned.index.insert("one", "more").unwrap();
    let has_come_down = (0..6000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        churned.file_bytes() < before / 5
    });
    assert!(has_come_down);
}

const SLICE_PAGES: u64 = 128;

fn in_small_slices(disk: &SimDisk) -> Options {
    let options = options().storage(disk.clone()).checkpoints(Checkpoints::Manual);
    options.geometry(Geometry { slice_pages: SLICE_PAGES, ..Geometry::default() })
}

/// Checks that compacting needs room for one slice, and packs the file as a new copy is.
fn check_compaction(disk: &SimDisk, index: &HashIndex) {
    let pages_of = |path| (disk.read_file(path).unwrap().len() / PAGE_BYTES) as u64;
    index.backup(COPY, IfExists::Fail).unwrap();
    let (before, packed) = (pages_of(PATH), pages_of(COPY));
    let peak_bytes = Arc::new(AtomicU64::new(0));
    let peak = peak_bytes.clone();
    disk.observe(move |_, call, _| {
        if call.kind == CallKind::Write {
            peak.fetch_max(call.range.as_ref().unwrap().end, Relaxed);
        }
    });
    index.compact().unwrap();
    index.verify().unwrap();
    let (peak, after) = (peak_bytes.load(Relaxed) / PAGE_BYTES as u64, pages_of(PATH));
    println!("compact: {before} pages, at most {peak}, then {after}; a copy takes {packed}");
    // A slice may end only with a bucket.
    assert!(peak <= before + SLICE_PAGES + 2 * Geometry::default().bucket_pages);
    assert!(before > packed * 105 / 100 && after < packed * 102 / 100);
}

fn loosely_loaded<K: Kind>(disk: &SimDisk) -> Table<K> {
    let loading = BulkOptions::new().fill_factor(0.8).index_options(in_small_slices(disk));
    let mut loader = loading.create_with_table::<K>(PATH, "table").unwrap();
    (0..200_000_u64).for_each(|key| loader.add(key.to_be_bytes(), [1; 40]).unwrap());
    loader.finish().unwrap()
}

#[test]
fn compacting_packs_each_kind_of_table_with_room_for_one_slice() {
    fn check<K: Kind>() {
        let disk = SimDisk::new(1);
        let table = loosely_loaded::<K>(&disk);
        check_compaction(&disk, &table.index());
        assert_eq!(table.iter().count(), 200_000);
    }
    check::<Map>();
    check::<Multi>();
    check::<Ordered>();
}

#[test]
fn compacting_packs_a_large_set_with_room_for_one_slice() {
    let disk = SimDisk::new(1);
    let index = in_small_slices(&disk).open_or_create(PATH).unwrap();
    let sets = index.open_or_create_table::<Multi>("sets").unwrap();
    for step in [2, 451] {
        (0..200_000).step_by(step).for_each(|n| sets.insert("key", format!("{n:0100}")).unwrap());
        index.checkpoint().unwrap();
    }
    let count = sets.count("key").unwrap();
    index.close().unwrap();
    let index = in_small_slices(&disk).open(PATH).unwrap();
    let sets = index.open_table::<Multi>("sets").unwrap();
    check_compaction(&disk, &index);
    assert_eq!(sets.get_all("key").count() as u64, count);
}

#[test]
fn closing_keeps_the_room_that_a_load_was_asked_to_leave() {
    let disk = SimDisk::new(1);
    loosely_loaded::<Map>(&disk).index().close().unwrap();
    let index = in_small_slices(&disk).open_read_only(PATH).unwrap();
    assert!(index.open_table::<Map>("table").unwrap().stats().unwrap().fill < 0.82);
}

#[test]
fn compacting_goes_on_beside_commits_and_old_snapshots() {
    let disk = history::closed_index(100);
    let index = history::on(&disk).checkpoints(Checkpoints::Background).open(PATH).unwrap();
    let old = index.snapshot();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| history::commit(&index, 101..=250));
        while !writer.is_finished() {
            index.compact().unwrap();
        }
    });
    assert_eq!(history::check_snapshot(&index, &old), 100);
    assert_eq!(history::check(&index), 250);
}

#[test]
fn small_changes_do_not_each_repack_a_table_that_cannot_be_made_small() {
    let (disk, mut rng) = (SimDisk::new(1), Rng::with_seed(3));
    let options = options().storage(disk.clone());
    let value_len = |_| if rng.u16(..300) == 0 { 900 } else { rng.usize(5..9) };
    insert(&options.open_or_create(PATH).unwrap(), 0..300_000, value_len);
    disk.set_tracing(true);
    (0..10).for_each(|key| insert(&options.open(PATH).unwrap(), key..key + 1, |_| 8));
    let writes = disk.trace().into_iter().filter(|call| call.kind == CallKind::Write);
    let written_bytes: usize = writes.map(|call| call.range.unwrap().count()).sum();
    assert!(written_bytes < 8 * disk.read_file(PATH).unwrap().len(), "{written_bytes}");
}
