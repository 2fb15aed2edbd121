//! The newest part of a log: what the cache may forget of it, and what the disk may lose unseen
//! where a power cut has taken the witness.

use hashindex::Durability::{Flushed, Synced};
use hashindex::limits::Geometry;
use hashindex::storage::sim::{Call, CallKind};
use hashindex::{Error, HashIndex, IfExists};

use crate::common::OnDisk;
use crate::machine::{COPY_PATH, PATH, erase_witness, is_log};
use crate::rig::{Rig, holds, put};

#[test]
fn unsynced_commits_stay_readable_when_the_cache_loses_them() {
    for mut rig in Rig::each() {
        rig.setup.geometry = Geometry { log_tail_bytes: 1 << 10, ..Geometry::default() };
        let index = rig.open();
        put(&index, 0..10, 1, Synced);
        let on_disk = rig.first_log();
        (10..200).for_each(|key| put(&index, key..key + 1, 1, Flushed));
        let reader = rig.options().open_read_only(PATH).unwrap();
        // What a failed writeback and an eviction leave, before any sync has told of it.
        rig.overwrite_first_log(on_disk.len(), &vec![0; rig.first_log().len() - on_disk.len()]);
        assert!(holds(&index, 0..200, 1) && holds(&reader, 0..200, 1));
    }
}

#[test]
fn a_reader_keeps_a_long_commit_that_it_does_not_know_to_be_synced() {
    for rig in Rig::each() {
        let options = HashIndex::options().on_disk(rig.disk.clone());
        let index = options.open_or_create(PATH).unwrap();
        index.insert("long", vec![1; 5 << 20]).unwrap();
        erase_witness(&rig.disk);
        let reader = options.open_read_only(PATH).unwrap();
        rig.overwrite_first_log(4096, &[0; 4096]);
        assert!(reader.get("long").unwrap().unwrap().iter().all(|&byte| byte == 1));
    }
}

#[test]
fn a_log_cut_short_is_reported_unless_only_its_last_few_syncs_are_gone() {
    for rig in Rig::each() {
        let index = rig.open();
        let mut lengths = Vec::new();
        for key in 0..30 {
            let calls = rig.changes_of(|| put(&index, key..key + 1, 1, Synced));
            let is_commit = |call: &&Call| is_log(&call.path) && call.kind == CallKind::Write;
            let write =
                calls.iter().filter(is_commit).find(|call| call.range.as_ref().unwrap().start > 0);
            lengths.push(write.unwrap().range.as_ref().unwrap().start as usize);
            let Some(first_lost) = key.checked_sub(rig.setup.geometry.syncs_per_root - 1) else {
                continue;
            };
            let killed = rig.killed();
            erase_witness(&killed.disk);
            killed.edit_first_log(|bytes| bytes.truncate(lengths[first_lost as usize]));
            assert!(matches!(killed.options().open(PATH), Err(Error::Damaged(_))), "{key}");
        }
    }
}

#[test]
fn verify_and_salvage_report_a_log_that_is_cut_anywhere_or_zeroed_within_a_write() {
    for mut rig in Rig::each() {
        rig.setup.geometry = Geometry::default();
        let index = rig.open();
        (0..5).for_each(|key| put(&index, key..key + 1, 1, Synced));
        let log = rig.first_log();
        let end =
            rig.options().open_read_only(PATH).unwrap().recovery().unwrap().log_bytes as usize;
        let write_bytes = (end - 31) / 5;
        let cuts = (0..5).flat_map(|n| [0, 1, write_bytes - 1].map(|at| 31 + n * write_bytes + at));
        let zeroed = (0..5).map(|n| (31 + n * write_bytes + 2, log.len()));
        for (kept, len) in cuts.map(|kept| (kept, kept)).chain(zeroed) {
            let killed = rig.killed();
            erase_witness(&killed.disk);
            killed.edit_first_log(|bytes| {
                bytes.truncate(kept);
                bytes.resize(len, 0);
            });
            let options = killed.options();
            let report = options.salvage(PATH, COPY_PATH, IfExists::Fail).unwrap();
            assert!(!report.is_complete() && report.missing_commits.len() == 1, "{kept}");
            for writes in [false, true] {
                let index = if writes { options.open(PATH) } else { options.open_read_only(PATH) };
                let Err(Error::Damaged(found)) = index.unwrap().verify() else { panic!("{kept}") };
                assert_eq!(found, report.missing_commits);
            }
        }
    }
}
