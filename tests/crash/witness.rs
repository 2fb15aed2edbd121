//! The witness of how far the log is synced.

use hashindex::Durability::{Flushed, Synced};
use hashindex::limits::Geometry;
use hashindex::storage::sim::{CallKind, Moment};
use hashindex::{Error, HashIndex, IfExists, Place};

use crate::common::OnDisk;
use crate::machine::{COPY_PATH, PATH, erase_witness, is_log, is_witness, witness_bytes};
use crate::rig::{Rig, holds, put};

/// What a kill would leave now, with the last `lost_bytes` of its only log gone.
fn killed_with_log_short_of(rig: &Rig, index: &HashIndex, lost_bytes: usize) -> Rig {
    let (killed, log_bytes) = (rig.killed(), index.metrics().log_bytes as usize);
    assert_eq!(killed.logs().len(), 1);
    killed.edit_first_log(|bytes| bytes.truncate(log_bytes - lost_bytes));
    killed
}

fn is_refused(rig: &Rig) -> bool {
    matches!(rig.options().open_read_only(PATH), Err(Error::Damaged(_)))
}

#[test]
fn a_log_that_has_lost_any_synced_commit_fails_the_opening_and_salvage_lists_it() {
    for mut rig in Rig::each() {
        rig.setup.geometry = Geometry::default();
        let index = rig.open();
        (0..250).for_each(|key| put(&index, key..key + 1, 1, Synced));
        let (len, write_bytes) = (rig.first_log().len(), (index.metrics().log_bytes - 31) / 250);
        for (kept_count, zeroes) in [0, 17, 249].into_iter().flat_map(|n| [(n, false), (n, true)]) {
            let (killed, kept) = (rig.killed(), 31 + kept_count * write_bytes as u32);
            killed.edit_first_log(|bytes| {
                bytes.truncate(kept as usize);
                bytes.resize(if zeroes { len } else { kept as usize }, 0);
            });
            let options = killed.options();
            let report = options.salvage(PATH, COPY_PATH, IfExists::Fail).unwrap();
            assert!(!report.dropped_torn_tail);
            assert!(holds(&options.open(COPY_PATH).unwrap(), 0..kept_count, 1));
            for opened in [options.open(PATH), options.open_read_only(PATH)] {
                let Err(Error::Damaged(found)) = opened else { panic!("{kept_count} were kept") };
                assert_eq!(found, report.missing_commits);
                assert_eq!(found[0].place, Place::Log { offset: kept });
            }
        }
    }
}

#[test]
fn the_witness_is_written_after_the_sync_and_knows_of_no_later_commit() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..1, 1, Synced);
        let calls = rig.changes_of(|| put(&index, 1..2, 1, Synced));
        let [.., sync, witness] = &calls[..] else { panic!("{calls:?}") };
        assert!(sync.kind == CallKind::Sync && is_log(&sync.path) && is_witness(witness));
        put(&index, 2..3, 1, Flushed);
        assert!(holds(&killed_with_log_short_of(&rig, &index, 1).open(), 0..2, 1));
    }
}

#[test]
fn a_witness_that_is_torn_cut_off_or_of_an_earlier_writer_says_nothing() {
    for rig in Rig::each() {
        let index = rig.open();
        (0..2).for_each(|key| put(&index, key..key + 1, 1, Synced));
        let file = rig.disk.read_file(PATH).unwrap();
        let witness = witness_bytes(&file);
        let flip = |at: usize| [&file[..at], &[!file[at]], &file[at + 1..]].concat();
        for harmed in witness.clone().flat_map(|at| [flip(at), file[..at].to_vec()]) {
            let killed = killed_with_log_short_of(&rig, &index, 1);
            assert!(is_refused(&killed));
            killed.disk.replace_file(PATH, &harmed);
            assert!(holds(&killed.open(), 0..1, 1));
        }

        // The next writer has the same log under another salt, and here with less in it.
        let second = killed_with_log_short_of(&rig, &index, 1);
        erase_witness(&second.disk);
        let _writer = second.open();
        let third = second.killed();
        let mut stale = third.disk.read_file(PATH).unwrap();
        assert_eq!(witness_bytes(&stale), witness);
        stale[witness.clone()].copy_from_slice(&file[witness]);
        third.disk.replace_file(PATH, &stale);
        assert!(holds(&third.open(), 0..1, 1));
    }
}

#[test]
fn the_witness_moves_out_of_the_way_of_a_shrinking_file_and_still_counts() {
    for mut rig in Rig::each() {
        rig.setup.geometry.syncs_per_root = u32::MAX;
        let index = rig.open();
        put(&index, 0..8000, 1, Synced);
        index.compact().unwrap();
        // No page is free now, so this log's witness lies at the end.
        index.remove("absent").unwrap();
        index.default_table().clear().unwrap();
        put(&index, 0..1, 2, Synced);
        assert!(rig.disk.read_file(PATH).unwrap().len() < 64 << 10);
        assert!(is_refused(&killed_with_log_short_of(&rig, &index, 1)));
    }
}

#[test]
fn a_root_records_the_log_after_16_mib_however_few_syncs_that_takes() {
    let [rig, _] = Rig::each();
    let index = HashIndex::options().on_disk(rig.disk.clone()).open_or_create(PATH).unwrap();
    (0..17_u8).for_each(|key| index.insert([key], vec![key; 1 << 20]).unwrap());
    let killed = killed_with_log_short_of(&rig, &index, index.metrics().log_bytes as usize / 8);
    erase_witness(&killed.disk);
    assert!(is_refused(&killed));
}

#[test]
fn no_power_cut_leaves_a_witness_that_is_ahead_of_its_log() {
    for rig in Rig::each() {
        let (index, setup) = (rig.open(), rig.setup);
        rig.disk.observe(move |disk, _, moment| {
            for seed in (0..20).filter(|_| moment == Moment::After) {
                setup.options(&disk.after_power_cut(seed)).open_read_only(PATH).unwrap();
            }
        });
        (0..6).for_each(|key| put(&index, key..key + 1, 1, [Synced, Flushed][key as usize % 2]));
        rig.disk.stop_observing();
    }
}
