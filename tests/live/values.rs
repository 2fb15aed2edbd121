//! Long values lie tightly, stay where they are, and give their space back.
//! `cargo test --test live values -- --nocapture` prints the figures.

use std::collections::BTreeMap;

use fastrand::Rng;
use hashindex::limits::Geometry;
use hashindex::storage::sim::{CallKind, SimDisk};
use hashindex::{
    Batch, BulkOptions, Checkpoints, Durability, Error, HashIndex, IfExists, Options, ReadMode,
};

use crate::common::{OnDisk, load};
use crate::history::PATH;

const KEY_BYTES: usize = 24;

fn options(disk: &SimDisk) -> Options {
    HashIndex::options().hash_secret(7).checkpoints(Checkpoints::Manual).on_disk(disk.clone())
}

fn key(number: usize) -> String {
    format!("{number:0KEY_BYTES$}")
}

/// An index with values of known lengths, each of one repeated byte.
struct Filled {
    disk: SimDisk,
    index: HashIndex,
    values: BTreeMap<usize, (u8, usize)>,
}

impl Filled {
    /// Builds an index of about `total_bytes`.
    fn built(total_bytes: usize, mut len: impl FnMut() -> usize) -> Self {
        let (disk, mut values, mut bytes) = (SimDisk::new(1), BTreeMap::new(), 0);
        while bytes < total_bytes {
            let (number, len) = (values.len(), len());
            values.insert(number, (number as u8, len));
            bytes += KEY_BYTES + len;
        }
        let entries = values.iter().map(|(&number, &(byte, len))| (key(number), vec![byte; len]));
        let loader = BulkOptions::new().index_options(options(&disk)).create(PATH);
        Self { index: load(loader, entries).unwrap(), disk, values }
    }

    /// Gives each of the keys another value of the same length, in one commit, and merges that.
    fn overwrite(&mut self, numbers: impl Iterator<Item = usize>) {
        let mut batch = Batch::new();
        for number in numbers {
            let (byte, len) = self.values.get_mut(&number).unwrap();
            *byte = byte.wrapping_add(1);
            batch.insert(key(number), vec![*byte; *len]);
        }
        self.index.commit(&batch).unwrap();
        self.index.checkpoint().unwrap();
    }

    /// The size of the file over that of the keys and values.
    fn size_ratio(&self) -> f64 {
        let live_bytes: usize = self.values.values().map(|(_, len)| KEY_BYTES + len).sum();
        self.disk.read_file(PATH).unwrap().len() as f64 / live_bytes as f64
    }

    fn check(&self) {
        self.index.verify().unwrap();
        for (&number, &(byte, len)) in &self.values {
            assert!(self.index.get(key(number)).unwrap().unwrap() == vec![byte; len]);
        }
    }

    /// The bytes of the index file in the calls of this kind that `work` makes.
    fn traffic(&mut self, kind: CallKind, work: impl FnOnce(&mut Self)) -> usize {
        self.disk.set_tracing(true);
        let first_step = self.disk.steps();
        work(self);
        let calls = self.disk.trace().into_iter().filter(|call| call.step >= first_step);
        let calls = calls.filter(|call| call.kind == kind && call.path.as_os_str() == PATH);
        calls.map(|call| call.range.unwrap().count()).sum()
    }
}

#[test]
fn a_build_leaves_little_unused_at_any_value_size() {
    let middling = [100, 192, 290, 388, 490, 562, 660, 768];
    for len in middling.into_iter().chain([769, 1000, 1400, 2100, 4100, 6000, 12_300, 17_000]) {
        // The shortest long values come in a number that the loader has to partition.
        let most_entries = if len <= 769 { 24_000 } else { 4000 };
        let filled = Filled::built((most_entries * len).clamp(8 << 20, 18 << 20), || len);
        println!("values of {len} B: {:.3}", filled.size_ratio());
        assert!(filled.size_ratio() < if len <= 768 { 1.08 } else { 1.015 + 30.0 / len as f64 });
        filled.check();
    }
    let mut rng = Rng::with_seed(1);
    let filled = Filled::built(8 << 20, || rng.usize(..4096) >> rng.u8(..4));
    println!("mixed values: {:.3}", filled.size_ratio());
    assert!(filled.size_ratio() < 1.05);
}

#[test]
fn a_long_value_is_not_rewritten_when_its_neighbours_change() {
    let mut filled = Filled::built(8 << 20, || 2100);
    let count = filled.values.len();
    let written =
        filled.traffic(CallKind::Write, |filled| filled.overwrite((0..count).step_by(20)));
    assert!(written < (8 << 20) / 10, "{written}");
    filled.check();
}

#[test]
fn a_cold_lookup_reads_one_leaf_and_the_value() {
    let mut filled = Filled::built(1 << 20, || 6000);
    let reader =
        options(&filled.disk).read_mode(ReadMode::Positioned).open_read_only(PATH).unwrap();
    reader.get("absent").unwrap();
    let read = filled.traffic(CallKind::Read, |_| _ = reader.get(key(5)).unwrap().unwrap());
    assert!((6000..=6000 + 4096).contains(&read), "{read}");
}

#[test]
fn steady_overwriting_keeps_the_file_within_bounds() {
    for (shortest, longest) in [(800, 800), (2100, 2100), (4100, 4100), (800, 20_000)] {
        let mut rng = Rng::with_seed(2);
        let mut filled = Filled::built(8 << 20, || rng.usize(shortest..=longest));
        let (count, mut worst) = (filled.values.len(), 0.0_f64);
        let written = filled.traffic(CallKind::Write, |filled| {
            for _ in 0..60 {
                filled.overwrite((0..count / 10).map(|_| rng.usize(..count)));
                worst = worst.max(filled.size_ratio());
            }
        });
        filled.index.compact().unwrap();
        let (compacted, writes) = (filled.size_ratio(), written as f64 / f64::from(48 << 20));
        println!(
            "{shortest} to {longest} B: {worst:.2} at worst, {compacted:.2} compacted, \
             each byte written {writes:.1} times"
        );
        assert!(worst < 2.2 && compacted < 1.15 && writes < 4.5);
        filled.check();
    }
}

#[test]
fn the_space_of_removed_values_comes_back_though_each_page_keeps_one() {
    for closes in [false, true] {
        let mut filled = Filled::built(8 << 20, || 1000);
        let mut batch = Batch::new();
        let kept_one_in = if closes { 2 } else { 5 };
        let removed = filled.values.extract_if(.., |number, _| number % kept_one_in != 0);
        removed.for_each(|(number, _)| batch.remove(key(number)));
        filled.index.commit(&batch).unwrap();
        filled.index.checkpoint().unwrap();
        filled.check();
        if closes {
            filled.index.clone().close().unwrap();
        }
        println!("one in {kept_one_in} kept: {:.2}", filled.size_ratio());
        assert!(filled.size_ratio() < 1.5);
    }
}

/// An open index whose log may take a mebibyte, and a value that goes straight to its pages.
fn with_short_logs(disk: &SimDisk) -> (HashIndex, impl Fn(u8) -> Vec<u8> + use<>) {
    let geometry = Geometry { min_log_bytes: 1 << 20, ..Geometry::default() };
    let index = options(disk).geometry(geometry).open_or_create(PATH).unwrap();
    (index, move |byte| vec![byte; geometry.direct_value_bytes + 1000])
}

#[test]
fn a_synced_commit_writes_its_long_values_once() {
    let mut filled = Filled::built(1 << 20, || 2100);
    let count = filled.values.len();
    let written_before = filled.index.metrics().bytes_written;
    filled.overwrite(0..count);
    let written = filled.index.metrics().bytes_written - written_before;
    assert!(written < (1 << 20) / 4 * 5, "{written}");
    filled.check();
}

#[test]
fn values_that_are_superseded_within_a_log_do_not_pile_up() {
    let disk = SimDisk::new(1);
    let (index, value) = with_short_logs(&disk);
    for byte in 0..100 {
        index.insert("key", value(byte)).unwrap();
        assert!(disk.read_file(PATH).unwrap().len() < 6 << 20);
    }
    assert!(index.get("key").unwrap().unwrap() == value(99));
    index.verify().unwrap();
    index.close().unwrap();
    assert!(disk.read_file(PATH).unwrap().len() < value(0).len() / 2 * 3);
}

#[test]
fn openings_that_keep_their_log_do_not_pile_up_loans() {
    let disk = SimDisk::new(1);
    let (geometry, value) =
        (Geometry { min_log_bytes: 1 << 20, ..Geometry::default() }, vec![7; 400_000]);
    for _ in 0..40 {
        let index = options(&disk).geometry(geometry).keep_log(true).open_or_create(PATH).unwrap();
        index.insert("key", &value).unwrap();
        index.close().unwrap();
        assert!(disk.read_file(PATH).unwrap().len() < 6 << 20);
    }
}

#[test]
fn another_handle_keeps_a_logged_value_while_the_writer_moves_on() {
    for read_mode in [ReadMode::Mapped, ReadMode::Positioned] {
        let disk = SimDisk::new(1);
        let (index, value) = with_short_logs(&disk);
        let reader = options(&disk).read_mode(read_mode).open_read_only(PATH).unwrap();
        index.insert("key", value(0)).unwrap();
        reader.refresh().unwrap();
        let (theirs, ours) = (reader.snapshot(), index.snapshot());
        for byte in 1..40 {
            index.insert("key", value(byte)).unwrap();
            reader.refresh().unwrap();
            assert!(reader.get("key").unwrap().unwrap() == value(byte));
        }
        index.compact().unwrap();
        for snapshot in [theirs, ours] {
            assert!(snapshot.get("key").unwrap().unwrap() == value(0));
        }
    }
}

#[test]
fn an_aborted_transaction_and_an_unsynced_commit_write_no_page() {
    let mut filled = Filled::built(1 << 10, || 8);
    filled.index.insert("first", "").unwrap();
    let written = filled.traffic(CallKind::Write, |Filled { index, .. }| {
        let mut transaction = index.transaction().unwrap();
        transaction.insert("aborted", vec![1; 1 << 20]).unwrap();
        transaction.abort().unwrap();
        let mut batch = Batch::new();
        batch.insert("flushed", vec![1; 1 << 20]);
        index.commit_with(&batch, Durability::Flushed).unwrap();
    });
    assert_eq!(written, 0);
}

#[test]
fn a_damaged_logged_value_is_reported_and_salvage_does_not_bring_back_the_one_before() {
    let disk = SimDisk::new(1);
    let (index, value) = with_short_logs(&disk);
    index.insert("damaged", "older").unwrap();
    index.checkpoint().unwrap();
    index.insert("damaged", value(0xd1)).unwrap();
    index.insert("sound", value(0x50)).unwrap();
    let (disk, mut bytes) = (disk.fork(), disk.read_file(PATH).unwrap());
    let offset = bytes.windows(64).position(|bytes| bytes == [0xd1; 64]).unwrap();
    bytes[offset] ^= 1;
    disk.replace_file(PATH, &bytes);

    let reader = options(&disk).open_read_only(PATH).unwrap();
    for result in
        [reader.get("damaged").map(drop), reader.verify(), reader.backup("/b", IfExists::Fail)]
    {
        assert!(matches!(result, Err(Error::Damaged(all)) if all.len() == 1));
    }
    drop(reader);
    let report = options(&disk).salvage(PATH, "/copy", IfExists::Fail).unwrap();
    assert_eq!((report.entries, report.missing_keys.len()), (1, 1));
    let copy = options(&disk).open("/copy").unwrap();
    assert!(copy.get("sound").unwrap().unwrap() == value(0x50));
    copy.verify().unwrap();
}

#[test]
fn long_values_that_fill_the_volume_are_refused_and_can_then_be_removed() {
    let disk = SimDisk::new(1);
    disk.set_capacity(Some(24 << 20));
    let (index, value) = with_short_logs(&disk);
    let count = (0..=255).take_while(|&byte| index.insert([byte], value(byte)).is_ok()).count();
    let refusal = index.insert("more", value(0)).unwrap_err();
    assert_eq!(refusal.io_kind(), Some(std::io::ErrorKind::StorageFull));
    assert!(count > 35, "{count}");
    (0..count as u8).for_each(|byte| assert!(index.get([byte]).unwrap().unwrap() == value(byte)));
    (0..count as u8).for_each(|byte| index.remove([byte]).unwrap());
    index.insert("more", value(0)).unwrap();
    index.verify().unwrap();
}
