//! The rules on the order of writes that docs/durability.md lists, one by one.

use std::sync::mpsc::channel;
use std::time::Duration;

use hashindex::Durability::{Flushed, Synced};
use hashindex::kind::Map;
use hashindex::storage::sim::{Call, CallKind, Moment};
use hashindex::storage::{IfExists, Storage};
use hashindex::{BulkOptions, Duplicates, Error};

use crate::machine::{PATH, is_log, is_witness};
use crate::rig::{Rig, holds, put};

/// One word for each call, and for a run of like calls. The witness has tests of its own.
pub fn story(calls: &[Call]) -> String {
    let word = |call: &Call| match (call.kind, is_log(&call.path), &call.range) {
        (CallKind::Write, true, Some(range)) if range.start == 0 => "header",
        (CallKind::Write, true, _) => "log",
        (CallKind::Write, false, Some(range)) if range.start < 8192 => "root",
        (CallKind::Write, ..) => "pages",
        (CallKind::Sync, true, _) => "sync-log",
        (CallKind::Sync, ..) => "sync",
        (CallKind::SyncDirectory, ..) => "sync-directory",
        (CallKind::Create, ..) => "create",
        (CallKind::Remove, ..) => "remove",
        (CallKind::SetSize, ..) => "truncate",
        _ => "other",
    };
    let mut words: Vec<_> = calls.iter().filter(|call| !is_witness(call)).map(word).collect();
    words.dedup();
    words.join(" ")
}

#[test]
fn pages_and_then_each_root_copy_are_synced_before_the_log_goes() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..5, 1, Synced);
        let calls = rig.changes_of(|| index.close().unwrap());
        assert_eq!(story(&calls), "pages sync root sync root sync remove");
    }
}

#[test]
fn the_file_is_cut_only_after_both_root_copies_are_synced() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..200, 1, Synced);
        index.checkpoint().unwrap();
        index.default_table().clear().unwrap();
        let story = story(&rig.changes_of(|| index.compact().unwrap()));
        let cuts = story.matches("truncate").count();
        assert!(
            cuts > 0 && story.matches("root sync root sync truncate").count() == cuts,
            "{story}"
        );
    }
}

#[test]
fn opening_secures_the_good_root_copy_before_it_touches_the_other() {
    for rig in Rig::each() {
        rig.open().close().unwrap();
        for (bad_offset, good_offset) in [(0, 4096), (4096, 0)] {
            let mut bytes = rig.disk.read_file(PATH).unwrap();
            bytes[bad_offset as usize + 30] ^= 1;
            rig.disk.replace_file(PATH, &bytes);
            let calls = rig.changes_of(|| rig.open().verify().unwrap());
            assert!(story(&calls).starts_with("root sync root sync sync-directory"));
            let offsets = calls.iter().filter_map(|call| Some(call.range.as_ref()?.start));
            assert!(offsets.eq([good_offset, bad_offset]));
        }
    }
}

#[test]
fn opening_secures_two_equal_root_copies_with_one_sync() {
    for rig in Rig::each() {
        rig.open().close().unwrap();
        let calls = rig.changes_of(|| drop(rig.open()));
        assert_eq!(story(&calls), "root sync sync-directory remove");
        assert_eq!(calls[0].range, Some(0..8192));
    }
}

#[test]
fn a_log_its_name_and_both_roots_are_durable_before_the_first_commit() {
    for rig in Rig::each() {
        let index = rig.open();
        assert_eq!(
            story(&rig.changes_of(|| put(&index, 0..1, 1, Synced))),
            "remove create header sync-log sync-directory root sync root sync log sync-log"
        );
    }
}

#[test]
fn an_index_that_was_not_closed_needs_its_log_and_a_closed_one_ignores_any() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..5, 1, Synced);
        let (killed, log_path, old_log) = (rig.killed(), rig.logs().remove(0), rig.first_log());
        killed.disk.remove_file(&log_path);
        let refusal = killed.options().open(PATH).unwrap_err();
        assert!(matches!(&refusal, Error::Damaged(all) if all[0].path == log_path), "{refusal}");

        put(&index, 0..5, 2, Synced);
        index.close().unwrap();
        rig.disk.replace_file(&log_path, &old_log);
        assert!(holds(&rig.open(), 0..5, 2));
    }
}

#[test]
fn a_handle_whose_file_was_replaced_leaves_the_new_logs_alone() {
    for (rig, commits_again) in Rig::each().into_iter().zip([true, false]) {
        let old = rig.open();
        rig.options().open_or_create("/data/new").unwrap().close().unwrap();
        rig.disk.rename("/data/new".as_ref(), PATH.as_ref(), IfExists::Replace).unwrap();
        let new = rig.open();
        put(&new, 0..5, 1, Synced);
        let refusal = if commits_again { old.insert("key", "value") } else { old.close() };
        assert!(matches!(refusal, Err(Error::Replaced { .. })), "{refusal:?}");
        assert!(holds(&rig.killed().open(), 0..5, 1));
    }
}

#[test]
fn a_full_log_is_synced_and_its_end_recorded_before_the_next_is_written() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..30, 1, Flushed);
        let story = story(&rig.changes_of(|| put(&index, 30..60, 1, Flushed)));
        assert!(story.starts_with("sync-log remove create header"), "{story}");

        // This leaves a log that looks whole, and is one commit short.
        let killed = rig.killed();
        killed.edit_first_log(|bytes| bytes.truncate(31));
        assert!(matches!(killed.options().open(PATH), Err(Error::Damaged(_))));
    }
}

#[test]
fn only_the_last_slice_of_a_checkpoint_lets_go_of_the_log() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..200, 0, Synced);
        index.checkpoint().unwrap();
        put(&index, 0..200, 1, Synced);
        put(&index, 200..201, 1, Synced);
        let mut slices = 1;
        while index.checkpoint_step().unwrap() {
            assert!(holds(&rig.killed().open(), 0..201, 1));
            slices += 1;
        }
        assert!(slices > 2);
    }
}

#[test]
fn a_dropped_commit_does_not_come_back_when_its_predecessor_is_repeated() {
    for rig in Rig::each() {
        let index = rig.open();
        let calls = rig.changes_of(|| put(&index, 0..1, 1, Flushed));
        // The write's last byte marks the end, and the next write covers it.
        let end = calls.last().and_then(|call| call.range.clone()).unwrap().end as usize - 1;
        put(&index, 1..2, 1, Flushed);
        let (first_life, killed) = (rig.first_log(), rig.killed());
        killed.edit_first_log(|bytes| bytes[100] ^= 1);

        let index = killed.open();
        assert!(index.is_empty().unwrap());
        put(&index, 0..1, 1, Flushed);
        let killed = killed.killed();
        killed.edit_first_log(|bytes| bytes[end] = first_life[end]);
        assert!(holds(&killed.open(), 0..1, 1));
    }
}

#[test]
fn only_a_transaction_sees_a_commit_before_its_sync_and_it_waits_for_that() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..1, 1, Synced);
        let (to_test, sync_started) = channel();
        let (to_disk, may_sync) = channel();
        let may_sync = parking_lot::Mutex::new(may_sync);
        rig.disk.observe(move |disk, call, moment| {
            if call.kind == CallKind::Sync && moment == Moment::Before {
                disk.stop_observing();
                to_test.send(()).unwrap();
                let may_sync = may_sync.lock();
                may_sync.recv().unwrap();
                // Time for an abort that does not wait to show itself. One that waits runs it out.
                let _ = may_sync.recv_timeout(Duration::from_millis(50));
            }
        });
        std::thread::scope(|scope| {
            let to_disk = to_disk;
            scope.spawn(|| index.insert("key", "value").unwrap());
            sync_started.recv().unwrap();
            assert!(!index.contains_key("key").unwrap());
            let transaction = index.transaction().unwrap();
            assert!(transaction.contains_key("key").unwrap());
            to_disk.send(()).unwrap();
            transaction.abort().unwrap();
            assert!(index.contains_key("key").unwrap());
        });
    }
}

#[test]
fn older_commits_in_the_log_do_not_hide_a_merged_load() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..5, 1, Synced);
        let options = BulkOptions::new().duplicates(Duplicates::KeepLast);
        let mut loader = options.merge_into(index.default_table()).unwrap();
        (0..5_u32).for_each(|key| loader.add(key.to_be_bytes(), [2; 200]).unwrap());
        loader.finish().unwrap();
        assert!(holds(&index, 0..5, 2) && holds(&rig.killed().open(), 0..5, 2));
    }
}

#[test]
fn replay_does_not_refill_a_cleared_table_or_the_successor_of_a_dropped_one() {
    for rig in Rig::each() {
        let index = rig.open();
        index.insert("key", "cleared").unwrap();
        index.default_table().clear().unwrap();
        index.open_or_create_table::<Map>("t").unwrap().insert("key", "dropped").unwrap();
        index.drop_table("t").unwrap();
        index.open_or_create_table::<Map>("t").unwrap();

        let index = rig.killed().open();
        assert!(index.is_empty().unwrap());
        assert!(index.open_table::<Map>("t").unwrap().is_empty().unwrap());
    }
}

#[test]
fn later_writers_spare_the_pages_and_the_log_that_a_reader_has_pinned() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..100, 1, Synced);
        index.checkpoint().unwrap();
        put(&index, 100..120, 1, Synced);
        let reader = rig.options().open_read_only(PATH).unwrap();
        (2..6).for_each(|filler| put(&index, 0..120, filler, Synced));
        index.close().unwrap();

        let index = rig.open();
        put(&index, 0..120, 6, Synced);
        index.compact().unwrap();
        assert!(holds(&reader, 0..120, 1));
    }
}
