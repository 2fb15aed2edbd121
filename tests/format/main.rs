//! `docs/format.md` is enough to read an index.
//!
//! The modules `bytes`, `tree`, `log` and `reader` follow that page, and use nothing of the
//! crate's. A test that fails here means that the format changed, and the page must too.

mod bytes;
#[path = "../common/mod.rs"]
mod common;
mod golden;
mod history;
mod log;
mod reader;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use hashindex::kind::Fingerprints;
use hashindex::limits::Geometry;
use hashindex::{BulkOptions, HashIndex, TableKind};
use history::{History, TABLES};
use reader::Reader;
use tree::{CELL_BYTES, PAGE_BYTES};

/// Builds an index under the secret 1, and reads it.
fn build(entries: impl IntoIterator<Item = (impl AsRef<[u8]>, impl AsRef<[u8]>)>) -> Reader {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("test.idx");
    let options = BulkOptions::new().index_options(HashIndex::options().hash_secret(1));
    let mut loader = options.create(&path).unwrap();
    entries.into_iter().for_each(|(key, value)| loader.add(key, value).unwrap());
    loader.finish().unwrap().close().unwrap();
    Reader::open(&path)
}

/// Checks the pages alone, after two checkpoints of which the second frees some.
fn read_checkpointed(geometry: Geometry, key_count: usize) -> Reader {
    let mut history = History::new(geometry);
    history.insert(0..key_count, 1);
    history.index.checkpoint().unwrap();
    history.insert(0..10, 2);
    history.remove(100..130);
    history.index.checkpoint().unwrap();

    let reader = history.read_back();
    assert_eq!((reader.log_count, reader.host_position), (0, Some(2)));
    for name in TABLES {
        assert_eq!(reader.table(name).stored_len, history.len(name));
    }
    // Looking up every key has read every block in use.
    let (free, used) = (reader.free_pages(), reader.file.pages_read.borrow().clone());
    assert!(!free.is_empty() && free.is_disjoint(&used));
    assert_eq!(&free | &used, (2..reader.page_count).collect::<BTreeSet<_>>());
    reader
}

#[test]
fn every_kind_of_table_reads_back_and_every_page_is_used_or_free() {
    let reader = read_checkpointed(Geometry::default(), 5000);
    assert!(reader.table("").buckets.len() > 1);
    assert!(reader.table("ordered").buckets[0].main.height > 1);
}

#[test]
fn a_directory_of_several_segments_reads_back() {
    let reader = read_checkpointed(Geometry { bucket_pages: 2, ..Geometry::default() }, 12_000);
    assert!(reader.table("").buckets.len() > 256);
}

#[test]
fn buckets_with_overflows_read_back() {
    let mut history = History::new(Geometry { overflow_above_pages: 0, ..Geometry::default() });
    for (keys, round) in [(0..4000, 1), (4010..4400, 2), (4390..4450, 3)] {
        history.insert(keys, round);
        history.remove(4100..4105);
        history.index.checkpoint().unwrap();
    }
    let reader = history.read_back();
    for name in ["", "multi", "fingerprints"] {
        let table = reader.table(name);
        assert!(table.buckets.iter().any(|bucket| bucket.overflow.height == 1), "{name:?}");
        assert_eq!(table.stored_len, history.len(name));
    }
}

#[test]
fn overflows_with_updates_and_tombstones_read_back() {
    let geometry = Geometry { bucket_pages: 128, min_log_bytes: 64 << 20, ..Geometry::TINY };
    let mut history = History::new(geometry);
    for (keys, round) in [(0..4000, 1), (0..100, 2), (50..160, 3)] {
        history.insert(keys, round);
        history.remove(70 * usize::from(round)..220);
        history.index.checkpoint().unwrap();
    }
    let reader = history.read_back();
    for name in ["", "multi", "fingerprints"] {
        let table = reader.table(name);
        assert!(table.buckets.iter().any(|bucket| bucket.shadows), "{name:?}");
        assert_eq!(table.stored_len, history.len(name));
    }
    history.index.verify().unwrap();
}

#[test]
fn keys_whose_hashes_collide_read_back() {
    for hash_mask in [0, 0xf000_0000_0000_0001] {
        read_checkpointed(Geometry { hash_mask, ..Geometry::default() }, 1000);
    }
}

#[test]
fn leaves_without_slots_read_back() {
    let entries = || (0..5000_u64).map(|n| (n.to_be_bytes(), (n * n).to_le_bytes()));
    let reader = build(entries());
    for (key, value) in entries() {
        assert_eq!(reader.get("", &key), [value.to_vec()].into());
    }
    assert!((5000..6000_u64).all(|n| reader.get("", &n.to_be_bytes()).is_empty()));
}

#[test]
fn packed_values_read_back_and_every_cell_of_their_pages_is_used_or_dead() {
    let history = History::new(Geometry::default());
    let value = |n: usize| vec![n as u8; 769 + n * n % 9000];
    (0..300_usize).for_each(|n| history.index.insert(n.to_be_bytes(), value(n)).unwrap());
    history.index.checkpoint().unwrap();
    (0..300_usize).step_by(7).for_each(|n| history.index.remove(n.to_be_bytes()).unwrap());
    history.index.checkpoint().unwrap();

    let reader = Reader::open(&history.path);
    for n in 0..300_usize {
        assert_eq!(
            reader.get("", &n.to_be_bytes()),
            BTreeSet::from_iter((n % 7 != 0).then(|| value(n)))
        );
    }
    let mut unread = BTreeMap::new();
    for offset in reader.file.cells_read.borrow().iter() {
        *unread.entry(offset / PAGE_BYTES).or_insert(PAGE_BYTES / CELL_BYTES) -= 1;
    }
    let unread = unread.into_iter().filter(|&(_, count)| count > 0);
    let dead = reader.dead_cells();
    assert!(dead.len() > 40 && unread.eq(dead.into_iter().map(|(page, n)| (page, n.into()))));
}

#[test]
fn values_that_a_log_points_to_read_back_from_its_lent_pages() {
    let history = History::new(Geometry::default());
    let values = [vec![1; 1000], vec![2; 300_000], vec![3; 600_000]];
    let mut batch = hashindex::Batch::new();
    values.iter().for_each(|value| batch.insert(&value[..1], value));
    history.index.commit_with(&batch, hashindex::Durability::Synced).unwrap();

    let reader = Reader::open(&history.path);
    let (lent, free) = (reader.lent_pages(), reader.free_pages());
    let read_before = reader.file.pages_read.borrow().clone();
    for value in values {
        assert!(reader.get("", &value[..1]) == [value.clone()].into());
    }
    let read = &*reader.file.pages_read.borrow() - &read_before;
    assert!(read.len() > 220 && read.is_subset(&lent) && lent.is_subset(&free));
}

#[test]
fn a_kept_log_replays_over_the_pages() {
    let mut history = History::new(Geometry::default());
    history.insert(0..300, 1);
    history.index.checkpoint().unwrap();
    history.insert(200..400, 2);
    history.clear_multimap();
    history.insert(250..260, 3);
    history.remove(190..255);
    history.index.clone().close().unwrap();

    let reader = history.read_back();
    assert_eq!((reader.log_count, reader.host_position), (1, Some(3)));
}

#[test]
fn changes_to_the_list_of_tables_replay_past_the_mark() {
    let mut history = History::new(Geometry::default());
    history.insert(0..300, 1);
    let mut transaction = history.index.transaction().unwrap();
    for name in ["a", "b", "c", "dropped"] {
        let table = transaction.open_or_create_any_table(name, TableKind::Fingerprints).unwrap();
        transaction.table(&table).unwrap().insert("made as", name).unwrap();
    }
    transaction.set_table_types::<Fingerprints<String, String>>("a").unwrap();
    transaction.swap_tables("a", "b").unwrap();
    transaction.rename_table("c", "d").unwrap();
    transaction.drop_table("dropped").unwrap();
    transaction.commit().unwrap();
    history.clear_multimap();
    history.insert(250..260, 2);

    for is_merged in [false, true] {
        let reader = history.read_back();
        assert_eq!(reader.names().len(), TABLES.len() + 3);
        assert_eq!(reader.table("b").types, Some([b"String".into(), b"String".into()]));
        for (name, made_as) in [("a", "b"), ("b", "a"), ("d", "c")] {
            assert_eq!(reader.get(name, b"made as"), [made_as.into()].into());
            assert_eq!(reader.table(name).stored_len, u64::from(is_merged));
        }
        history.index.checkpoint().unwrap();
    }
}

#[test]
fn two_logs_replay_over_a_checkpoint_that_is_half_done() {
    let mut history = History::new(Geometry { min_log_bytes: 256 << 10, ..Geometry::TINY });
    history.insert(0..600, 1);
    history.insert(590..610, 2);
    assert!(history.index.checkpoint_step().unwrap());
    history.remove(585..595);
    history.insert(700..710, 3);

    let reader = history.read_back();
    assert_eq!((reader.log_count, reader.host_position), (2, Some(3)));
    assert!((1..600).contains(&reader.table("").stored_len));
}

#[test]
fn the_witness_lies_in_no_block_and_says_how_far_the_log_is_synced() {
    let mut history = History::new(Geometry::default());
    for round in 1..4 {
        history.insert(0..300, round);
        history.index.sync().unwrap();
        let synced_bytes = history.index.stats().unwrap().log_bytes as usize;
        history.remove(0..10);
        assert_eq!(history.read_back().witnessed, Some(synced_bytes));
        history.index.checkpoint().unwrap();
    }
}

#[test]
fn a_write_past_the_mark_counts_only_under_an_intact_seal() {
    let history = History::new(Geometry::default());
    history.index.insert("ada", "1815").unwrap();
    history.index.insert("alan", "1912").unwrap();
    let log_path = history.path.with_added_extension("hashindex-log0");
    let log = fs::read(&log_path).unwrap();
    let seal = log.windows(4).position(|bytes| bytes == b"1912").unwrap() + 4;

    let copy = history.path.with_file_name("copy.idx");
    fs::copy(&history.path, &copy).unwrap();
    // The value, then the seal's id, crc, synced and check, then the byte behind it.
    for flipped in [seal - 1, seal + 3, seal + 11, seal + 15, seal + 19, seal + 23] {
        let mut log = log.clone();
        log[flipped] ^= 1;
        fs::write(copy.with_added_extension("hashindex-log0"), log).unwrap();
        let (ours, theirs) = (Reader::open(&copy), HashIndex::open_read_only(&copy).unwrap());
        assert_eq!(ours.get("", b"ada"), [b"1815".to_vec()].into());
        assert_eq!(!ours.get("", b"alan").is_empty(), flipped == seal + 23);
        assert_eq!(theirs.contains_key("alan").unwrap(), flipped == seal + 23);
    }
}

#[test]
fn the_worked_example_is_the_file_that_the_crate_writes() {
    let (_, example) = include_str!("../../docs/format.md").split_once("## An example").unwrap();
    let listing = example.split("```").nth(1).unwrap();
    let mut expected = vec![0; 4 * PAGE_BYTES];
    for (fields, _remark) in listing.lines().filter_map(|line| line.split_once('|')) {
        let mut fields = fields.split_whitespace();
        let offset: usize = fields.next().unwrap().parse().unwrap();
        for (byte, hex) in expected[offset..].iter_mut().zip(fields) {
            *byte = u8::from_str_radix(hex, 16).unwrap();
        }
    }
    expected.copy_within(..PAGE_BYTES, PAGE_BYTES);
    assert!(build([("ada", "1815"), ("alan", "1912")]).file.bytes == expected);
}

/// The hashes are from xxHash's C library, one for each of XXH3's ranges of lengths.
#[test]
fn the_hash_and_the_checksum_give_their_pinned_values() {
    let vectors = [
        (b"".to_vec(), 0x7977_9b0e_7d51_5c76),
        (b"ada".to_vec(), 0xdba6_df67_51a1_5575),
        (b"alan".to_vec(), 0x246d_6d4e_355a_671e),
        (vec![b'k'; 16], 0x9f5a_2bc2_2d34_4102),
        (vec![b'k'; 100], 0x89a4_ec6d_8319_1379),
        (vec![b'k'; 200], 0x2dcc_b1e2_6e35_2cda),
        (vec![b'k'; 2000], 0xa466_c4a2_da47_8231),
    ];
    let folder = tempfile::tempdir().unwrap();
    let index = HashIndex::options().hash_secret(1).open_or_create(folder.path().join("test.idx"));
    let index = index.unwrap();
    for (key, hash) in vectors {
        assert_eq!(bytes::hash(&1_u128.to_le_bytes(), &key), hash);
        index.insert(&key, "").unwrap();
        assert_eq!(index.snapshot().iter_hashes(hash..=hash).next().unwrap().unwrap().0, key);
    }
    assert_eq!(crc32fast::hash(b"123456789"), 0xcbf4_3926);
}
