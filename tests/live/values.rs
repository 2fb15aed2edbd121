//! Long values lie tightly, stay where they are, and give their space back.
//! `cargo test --test live values -- --nocapture` prints the figures.

use std::collections::BTreeMap;

use fastrand::Rng;
use hashindex::storage::sim::{CallKind, SimDisk};
use hashindex::{Batch, BulkOptions, Checkpoints, HashIndex, Options, ReadMode};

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
