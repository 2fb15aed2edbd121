//! Making, renaming, clearing and dropping tables as part of a commit.

use std::sync::{Arc, Mutex};

use hashindex::kind::Map;
use hashindex::limits::Geometry;
use hashindex::storage::sim::Moment;
use hashindex::{Batch, Durability, Error, HashIndex, IfExists, PageRole, TableKind};

use crate::common::OnDisk;
use crate::{PATH, assert_fails, fill, key, simulated, tiny_index};

/// Each named table with its length.
fn listed(index: &HashIndex) -> Vec<(String, u64)> {
    let len = |name: &str| index.open_any_table(name).unwrap().len().unwrap();
    index.tables().into_iter().map(|table| (table.name.clone(), len(&table.name))).collect()
}

/// Makes the table `name` with `count` entries, in one commit.
fn make(index: &HashIndex, name: &str, count: u64) {
    let mut transaction = index.transaction().unwrap();
    let table = transaction.open_or_create_any_table(name, TableKind::Map).unwrap();
    (0..count).for_each(|n| transaction.table(&table).unwrap().insert(key(n), name).unwrap());
    transaction.commit().unwrap();
}

#[test]
fn a_table_of_an_aborted_transaction_is_gone_and_its_handle_reaches_no_other() {
    let index = tiny_index();
    let mut transaction = index.transaction().unwrap();
    let aborted = transaction.open_or_create_any_table("t", TableKind::Map).unwrap();
    transaction.table(&aborted).unwrap().insert("k", "v").unwrap();
    assert!(index.tables().is_empty());
    assert_fails!(aborted.len(), Error::TableGone);
    drop(transaction);

    make(&index, "t", 1);
    assert_fails!(aborted.insert("k", "v"), Error::TableGone);
    assert_eq!(listed(&index), [("t".into(), 1)]);
}

#[test]
fn readers_get_a_new_list_only_once_its_commit_is_synced() {
    let (disk, options) = simulated(Geometry::default());
    let index = options.open_or_create(PATH).unwrap();
    make(&index, "live", 1);
    let (reader, seen) = (index.clone(), Arc::new(Mutex::new(Vec::new())));
    let during_syncs = seen.clone();
    disk.observe(move |_, call, moment| {
        if call.kind.is_sync() && moment == Moment::Before {
            during_syncs.lock().unwrap().push(listed(&reader));
        }
    });
    let mut transaction = index.transaction().unwrap();
    transaction.open_or_create_any_table("next", TableKind::Map).unwrap();
    transaction.swap_tables("live", "next").unwrap();
    transaction.commit().unwrap();
    disk.stop_observing();
    assert_eq!(*seen.lock().unwrap(), [[("live".into(), 1)]]);
    assert_eq!(listed(&index), [("next".into(), 1), ("live".into(), 0)]);
}

#[test]
fn followers_backups_salvage_and_recovery_see_the_changes_that_only_the_log_has() {
    let (disk, options) = simulated(Geometry::default());
    let options = options.durability(Durability::Flushed);
    let index = options.open_or_create(PATH).unwrap();
    make(&index, "a", 1);
    let follower = options.open_read_only(PATH).unwrap();
    let before = follower.snapshot();
    make(&index, "b", 2);
    make(&index, "c", 3);
    index.swap_tables("a", "b").unwrap();
    index.open_table::<Map>("c").unwrap().clear().unwrap();
    make(&index, "d", 4);
    index.drop_table("d").unwrap();

    let killed = options.clone().on_disk(disk.after_kill(0));
    killed.salvage(PATH, "/salvaged", IfExists::Fail).unwrap();
    follower.refresh().unwrap();
    follower.backup("/backup", IfExists::Fail).unwrap();
    let copies = [options.open("/backup"), killed.open("/salvaged"), killed.open(PATH)];
    for index in copies.map(Result::unwrap).into_iter().chain([index, follower]) {
        assert_eq!(listed(&index), [("b".into(), 1), ("a".into(), 2), ("c".into(), 0)]);
        index.verify().unwrap();
    }
    assert_eq!(before.tables().len(), 1);
}

#[test]
fn a_clear_takes_its_place_among_the_changes_of_a_batch() {
    let index = tiny_index();
    fill(&index, 0..1000, 0);
    index.checkpoint().unwrap();
    let (before, mut batch) = (index.snapshot(), Batch::new());
    batch.insert("earlier", "");
    batch.table(index.default_table()).clear();
    batch.insert("later", "");
    index.commit(&batch).unwrap();
    for _ in 0..2 {
        let keys: Vec<_> = index.iter().map(|entry| entry.unwrap().0).collect();
        assert_eq!(keys, ["later"]);
        assert_eq!((index.len().unwrap(), before.len().unwrap()), (1, 1000));
        index.compact().and_then(|()| index.verify()).unwrap();
    }
}

#[test]
fn a_damaged_table_can_be_dropped_and_a_backup_leaves_the_damage_behind() {
    let (disk, options) = simulated(Geometry::default());
    let index = options.open_or_create(PATH).unwrap();
    make(&index, "damaged", 1000);
    index.checkpoint().unwrap();
    let pages = (0..index.stats().unwrap().pages as u32).map(|n| index.inspect_page(n).unwrap());
    let leaf = pages.into_iter().find(|page| page.role == PageRole::Data).unwrap();
    index.close().unwrap();
    let mut bytes = disk.read_file(PATH).unwrap();
    bytes[leaf.pages.start as usize * 4096 + 20] ^= 1;
    disk.replace_file(PATH, &bytes);

    let index = options.open(PATH).unwrap();
    index.drop_table("damaged").unwrap();
    make(&index, "damaged", 1);
    assert_fails!(index.verify(), Error::Damaged(all) if all.len() == 1 && all[0].affects.is_none());
    index.backup("/backup", IfExists::Fail).unwrap();
    index.close().unwrap();
    options.open("/backup").unwrap().verify().unwrap();
}

#[test]
fn unsynced_changes_to_the_list_are_stored_in_a_root_before_they_are_many() {
    let (disk, options) = simulated(Geometry::default());
    let index = options.clone().durability(Durability::Deferred).open_or_create(PATH).unwrap();
    for position in 0..1500 {
        let mut batch = Batch::new();
        batch.table(index.default_table()).clear();
        batch.set_host_position(position);
        index.commit(&batch).unwrap();
    }
    let reopened = options.on_disk(disk.after_power_cut(0)).open(PATH).unwrap();
    assert!(reopened.host_position() >= Some(1000));
}

#[test]
fn a_snapshot_opens_tables_by_the_names_that_they_had() {
    let index = tiny_index();
    index.open_or_create_table::<Map>("old").unwrap().insert("key", "value").unwrap();
    let before = index.snapshot();
    index.rename_table("old", "new").and_then(|()| index.drop_table("new")).unwrap();
    index.open_or_create_table::<Map>("new").unwrap();
    assert!(before.open_table::<Map>("old").unwrap().contains_key("key").unwrap());
    assert!(matches!(before.open_table::<Map>("new"), Err(Error::NoSuchTable { .. })));
    assert!(matches!(before.open_table::<Map<u8, u8>>("old"), Err(Error::WrongTypes { .. })));
}
