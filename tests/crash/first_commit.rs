//! The commit that goes straight to the pages, after a writer that made only one.

use fastrand::Rng;
use hashindex::Durability::{Flushed, Synced};
use hashindex::storage::sim::Fault;
use hashindex::{Batch, Error};

use crate::campaign::Tally;
use crate::machine::{Machine, PATH, Scene, Setup, is_log};
use crate::operations::Operation::*;
use crate::power_cuts::{Effort, explore};
use crate::rig::{Rig, holds, put};
use crate::verdict::OrPanic;
use crate::write_order::story;

/// Rigs whose index was closed after one commit, of the key 0.
fn rigs() -> [Rig; 2] {
    let rigs = Rig::each();
    rigs.iter().for_each(|rig| put(&rig.open(), 0..1, 1, Synced));
    rigs
}

#[test]
fn a_short_first_commit_needs_no_log_and_leaves_closing_nothing_to_sync() {
    for rig in rigs() {
        for key in 1..3 {
            let index = rig.open();
            let calls = rig.changes_of(|| put(&index, key..key + 1, 1, Flushed));
            assert_eq!(story(&calls), "pages sync root sync root sync");
            assert!(holds(&index, 0..key + 1, 1));
            assert_eq!(story(&rig.changes_of(|| index.close().unwrap())), "remove");
        }
    }
}

#[test]
fn a_long_commit_a_second_one_and_the_first_after_a_busier_writer_go_to_the_log() {
    for rig in rigs() {
        let (long, second) = (rig.killed(), rig.open());
        let index = long.open();
        put(&index, 1..20, 1, Synced);
        assert_eq!(long.logs().len(), 1);

        for (key, log_count) in [(1, 0), (2, 1)] {
            put(&second, key..key + 1, 1, Synced);
            assert_eq!(rig.logs().len(), log_count);
        }
        second.close().unwrap();
        let index = rig.open();
        put(&index, 3..4, 1, Synced);
        assert!(rig.logs().len() == 1 && holds(&rig.killed().open(), 0..4, 1));
    }
}

#[test]
fn a_first_commit_that_meets_a_damaged_page_goes_to_the_log() {
    for rig in rigs() {
        let mut bytes = rig.disk.read_file(PATH).unwrap();
        let value = bytes.windows(200).position(|bytes| bytes == [1; 200]).unwrap();
        bytes[value] ^= 1;
        rig.disk.replace_file(PATH, &bytes);
        let index = rig.open();
        put(&index, 0..1, 2, Synced);
        assert_eq!(rig.killed().open().get(0_u32.to_be_bytes()).unwrap().unwrap(), [2; 200]);
    }
}

#[test]
fn a_first_commit_of_which_a_call_fails_is_stored_wholly_or_not_at_all() {
    let mut batch = Batch::new();
    (0..2_u32).for_each(|key| batch.insert(key.to_be_bytes(), [2; 200]));
    for rig in rigs() {
        let trial = rig.killed();
        let index = trial.open();
        for call in trial.changes_of(|| index.commit(&batch).unwrap()) {
            let rig = rig.killed();
            let index = rig.open();
            rig.disk.fail_at(call.step, Fault::Partial);
            assert!(matches!(index.commit(&batch), Err(Error::Io { .. })), "{call:?}");
            assert!(holds(&index, 0..1, 1) && index.metrics().has_stopped_writes);
            let index = rig.killed().open();
            assert!(holds(&index, 0..1, 1) || holds(&index, 0..2, 2));
        }
    }
}

#[test]
fn openings_of_one_commit_each_survive_a_power_cut_at_any_step() {
    for seed in 0..2 {
        let mut machine = Machine::new(Setup::of_seed(seed), seed);
        machine.run(&[Open, CreateTable, Grow, Close]).or_panic();
        let mut machine = machine.recording();
        machine.run(&[Open, Transaction, Close].repeat(16)).or_panic();
        let has_no_log = |scene: &&Scene| !scene.disk.files().iter().any(|file| is_log(file));
        let mut commits = machine.scenes.iter().filter(has_no_log);
        assert!(commits.any(|scene| scene.operation == Transaction && scene.call.is_none()));
        let (mut rng, efforts) =
            (Rng::with_seed(seed), [Effort { cuts_per_scene: 2, ..Effort::LAST }]);
        explore(&machine.scenes, &efforts, &mut rng, &mut Tally::default()).or_panic();
    }
}
