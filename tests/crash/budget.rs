//! Commits and logs that are too large for the memory budget.

use std::sync::Arc;

use hashindex::Durability::{Deferred, Synced};
use hashindex::limits::Geometry;
use hashindex::storage::sim::{Moment, SimDisk};
use hashindex::{Batch, Error, HashIndex, Options, PageRole, ReadMode, TableKind};
use parking_lot::Mutex;

use crate::common::{OnDisk, verify_recovered};
use crate::machine::PATH;
use crate::rig::Rig;

const KEYS: u32 = 500;
const PAGE_BYTES: usize = 4096;

/// Rigs in which only the budget ends a log, each with more changes than that has room for.
fn rigs() -> impl Iterator<Item = (Rig, u32)> {
    Rig::each().into_iter().map(|mut rig| {
        rig.setup.geometry = Geometry::default();
        let changes = if rig.setup.read_mode == ReadMode::Mapped { 330_000 } else { 60_000 };
        (rig, changes)
    })
}

/// Writes each key again and again, so that the order of the parts matters.
fn rewrites(changes: u32) -> Batch {
    let mut batch = Batch::new();
    (0..changes).for_each(|n| batch.insert((n % KEYS).to_be_bytes(), (n / KEYS).to_be_bytes()));
    batch.set_host_position(changes.into());
    batch
}

/// The number of changes in the batch that the index shows, wholly.
fn last_batch(index: &HashIndex) -> u32 {
    let snapshot = index.snapshot();
    let values: Vec<_> = snapshot.iter().map(|entry| entry.unwrap().1.to_vec()).collect();
    assert_eq!(values, vec![values[0].clone(); KEYS as usize]);
    (u32::from_be_bytes(values[0][..].try_into().unwrap()) + 1) * KEYS
}

fn roomy(rig: &Rig) -> Options {
    rig.options().read_mode(ReadMode::Mapped).memory_bytes(64 << 20)
}

/// Runs `work`, and returns what a power cut after each of its syncs, and the call before, leaves.
fn power_cuts_in(
    rig: &Rig,
    watch: impl Fn() + Send + Sync + 'static,
    work: impl FnOnce(),
) -> Vec<Rig> {
    let images: Arc<Mutex<Vec<SimDisk>>> = Arc::default();
    let taken = images.clone();
    rig.disk.observe(move |disk, call, moment| {
        if call.kind.is_sync() {
            watch();
            let seed = 2 * call.step + u64::from(moment == Moment::Before);
            taken.lock().push(disk.after_power_cut(seed));
        }
    });
    work();
    rig.disk.stop_observing();
    let images = std::mem::take(&mut *images.lock());
    images.into_iter().map(|disk| Rig { disk, setup: rig.setup }).collect()
}

/// Recovers, and returns the batch that is left.
fn recover(rig: &Rig) -> u32 {
    let index = rig.open();
    verify_recovered(&index).unwrap();
    assert_eq!(index.durable_host_position(), Some(last_batch(&index).into()));
    last_batch(&index)
}

#[test]
fn a_commit_beyond_the_budget_is_atomic_for_readers_and_in_a_crash() {
    for (rig, changes) in rigs() {
        let index = rig.open();
        index.commit(&rewrites(KEYS)).unwrap();
        let reader = index.clone();
        let left = power_cuts_in(
            &rig,
            move || assert_eq!(last_batch(&reader), KEYS),
            || index.commit_with(&rewrites(changes), Deferred).unwrap(),
        );
        assert_eq!(last_batch(&index), changes);
        assert_eq!(index.stats().unwrap().log_bytes, 0);
        let mut outcomes: Vec<_> = left.iter().map(recover).collect();
        outcomes.dedup();
        assert_eq!(outcomes, [KEYS, changes]);
        index.commit(&rewrites(2 * KEYS)).unwrap();
        assert_eq!(recover(&rig.killed()), 2 * KEYS);
    }
}

#[test]
fn a_commit_beyond_the_budget_changes_the_list_of_tables_with_its_entries() {
    fn lens(index: &HashIndex) -> Vec<(String, u64)> {
        let len = |name: &str| index.open_any_table(name).unwrap().len().unwrap();
        index.tables().into_iter().map(|table| (table.name.clone(), len(&table.name))).collect()
    }
    for (rig, changes) in rigs() {
        let index = rig.open();
        let open = |name| index.open_or_create_any_table(name, TableKind::Map).unwrap();
        let (cleared, dropped) = (open("cleared"), open("dropped"));
        [&cleared, &dropped].into_iter().for_each(|table| table.insert("old", "").unwrap());
        let (before, reader) = (lens(&index), index.clone());
        let mut transaction = index.transaction().unwrap();
        let made = transaction.open_or_create_any_table("made", TableKind::Map).unwrap();
        for n in 0..changes {
            let table = if n % 2 == 0 { &made } else { &cleared };
            transaction.table(table).unwrap().insert((n % KEYS).to_be_bytes(), "").unwrap();
            if n == changes - 11 {
                transaction.table(&cleared).unwrap().clear().unwrap();
            }
        }
        transaction.drop_table("dropped").unwrap();
        let after = vec![("cleared".into(), 5), ("made".into(), u64::from(KEYS / 2))];
        let states = [before, after];
        let allowed = states.clone();
        let watch = move || assert!(allowed.contains(&lens(&reader)));
        let left = power_cuts_in(&rig, watch, || transaction.commit().unwrap());
        assert_eq!(index.stats().unwrap().log_bytes, 0);
        let recovered = |rig: &Rig| {
            let index = rig.open();
            verify_recovered(&index).map(|()| lens(&index)).unwrap()
        };
        let mut outcomes: Vec<_> = left.iter().map(recovered).collect();
        outcomes.dedup();
        assert_eq!(outcomes, states);
    }
}

#[test]
fn a_writer_merges_a_log_beyond_its_budget_and_may_crash_meanwhile() {
    for (rig, changes) in rigs() {
        let writer = roomy(&rig).open_or_create(PATH).unwrap();
        writer.commit_with(&rewrites(changes), Synced).unwrap();
        let rig = rig.killed();
        let mut opened = None;
        let left = power_cuts_in(&rig, || (), || opened = Some(rig.open()));
        assert_eq!(opened.unwrap().stats().unwrap().log_bytes, 0);
        left.iter().for_each(|rig| assert_eq!(recover(rig), changes));
    }
}

#[test]
fn a_commit_beyond_the_budget_that_meets_damage_stays_readable_and_stops_writes() {
    for (rig, changes) in rigs() {
        let index = rig.open();
        index.commit(&rewrites(KEYS)).unwrap();
        index.checkpoint().unwrap();
        let pages = (0..index.stats().unwrap().pages as u32).map(|n| index.inspect_page(n));
        let leaf = pages.flatten().find(|page| page.role == PageRole::Data).unwrap();
        index.close().unwrap();
        let mut bytes = rig.disk.read_file(PATH).unwrap();
        bytes[leaf.pages.start as usize * PAGE_BYTES + 20] ^= 1;
        rig.disk.replace_file(PATH, &bytes);

        let check = |index: &HashIndex| {
            for key in 0..KEYS {
                let value = index.get(key.to_be_bytes()).unwrap().unwrap();
                assert_eq!(value[..], (changes / KEYS - 1).to_be_bytes());
            }
            assert_eq!(index.durable_host_position(), Some(changes.into()));
            let refusal = index.insert("key", "value").unwrap_err();
            let Error::WritesStopped { cause, .. } = refusal else { panic!("{refusal}") };
            assert!(matches!(*cause, Error::Damaged(_)));
        };
        let index = rig.open();
        index.commit(&rewrites(changes)).unwrap();
        check(&index);
        drop(index);
        check(&rig.open());
        check(&rig.open());
    }
}

#[test]
fn a_reader_is_told_the_budget_that_a_log_needs_unless_it_chose_none() {
    for (rig, changes) in rigs() {
        let writer = roomy(&rig).open_or_create(PATH).unwrap();
        writer.commit(&rewrites(KEYS)).unwrap();
        let early = rig.options().open_read_only(PATH).unwrap();
        writer.commit(&rewrites(changes)).unwrap();
        assert!(matches!(early.refresh(), Err(Error::OverBudget { .. })));
        assert_eq!(last_batch(&early), KEYS);

        let refusal = rig.options().open_read_only(PATH).unwrap_err();
        let Error::OverBudget { needed_bytes, .. } = refusal else { panic!("{refusal}") };
        let enough = rig.options().memory_bytes(needed_bytes);
        assert_eq!(last_batch(&enough.open_read_only(PATH).unwrap()), changes);
        writer.checkpoint().unwrap();
        early.refresh().unwrap();
        assert_eq!(last_batch(&early), changes);
    }
}

#[test]
fn changes_to_one_key_count_double_against_a_readers_budget() {
    let (rig, _) = rigs().next().unwrap();
    let writer = roomy(&rig).open_or_create(PATH).unwrap();
    writer.commit(&rewrites(60_000)).unwrap();
    assert!(matches!(rig.options().open_read_only(PATH), Err(Error::OverBudget { .. })));
    assert_eq!(recover(&rig.killed()), 60_000);
}

#[test]
fn a_reader_with_no_chosen_budget_opens_a_log_beyond_the_default_one() {
    let all_logged =
        hashindex::limits::Geometry { direct_value_bytes: usize::MAX, ..Default::default() };
    let options = HashIndex::options().geometry(all_logged).on_disk(SimDisk::new(0));
    let writer = options.open_or_create(PATH).unwrap();
    writer.insert("long", vec![7; 30 << 20]).unwrap();
    let unchosen = options.read_mode(ReadMode::Positioned);
    let chosen = unchosen.clone().memory_bytes(hashindex::limits::DEFAULT_MEMORY_BYTES);
    assert!(matches!(chosen.open_read_only(PATH), Err(Error::OverBudget { .. })));
    assert_eq!(
        unchosen.open_read_only(PATH).unwrap().get("long").unwrap().unwrap().len(),
        30 << 20
    );
}
