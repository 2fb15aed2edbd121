//! Tests that `verify` finds faults under sound checksums, which only a mistake in the engine could store.

use crate::kind::{Map, Multi};
use crate::model::order::{Order, Position};
use crate::model::table_id::TableId;
use crate::pager::{Check, ValueRef};
use crate::storage::sim::SimDisk;
use crate::store::Store;
use crate::table::{Directory, Set, StoredTable, Trees};
use crate::tree::{Builder, Entry, Fill, Tally, Tree};
use crate::{Checkpoints, Error, HashIndex, Place, Result};

/// Has `forge` spoil an index of four small tables. Expects `problem` at the place it returns.
fn assert_reported(problem: &str, forge: impl FnOnce(&mut Store) -> Result<Place>) {
    let options = HashIndex::options().storage(SimDisk::new(0)).checkpoints(Checkpoints::Manual);
    let index = options.open_or_create("index").unwrap();
    index.insert("key", "value").unwrap();
    index.open_or_create_table::<Map>("other").unwrap().insert("another key", "value").unwrap();
    let long = index.open_or_create_table::<Map>("long").unwrap();
    [b"long", b"next"].into_iter().for_each(|key| long.insert(key, [0; 1000]).unwrap());
    let large = index.open_or_create_table::<Map>("large").unwrap();
    (0..100).for_each(|key| large.insert([key], [0; 100]).unwrap());
    index.checkpoint().unwrap();
    index.verify().unwrap();

    let place = index.engine().change_store(forge).unwrap();
    for index in [index, options.open_read_only("index").unwrap()] {
        let Err(Error::Damaged(found)) = index.verify() else { panic!("nothing is reported") };
        let found: Vec<_> = found.iter().map(|damage| (damage.place, damage.problem)).collect();
        assert_eq!(found, [(place, problem)]);
    }
}

fn table<'a>(store: &'a mut Store, name: &str) -> &'a mut StoredTable {
    let id = store.catalogue.named(name).map_or(TableId::DEFAULT, |table| table.id);
    store.catalogue.get_mut(id).unwrap()
}

fn only_tree(store: &mut Store, name: &str) -> Result<Tree> {
    let directory = table(store, name).directory.clone();
    Ok(directory.trees(store.pager.pages(), directory.count().bucket_of(0))?.main)
}

#[test]
fn leaked_pages_are_reported() {
    assert_reported("it is leaked: neither free nor in use", |store| {
        Ok(store.pager.write(&[1; 10_000])?.place())
    });
}

#[test]
fn a_page_that_is_free_and_in_use_is_reported() {
    assert_reported("it is both free and in use", |store| {
        let block = only_tree(store, "")?.top;
        store.pager.free(block);
        Ok(block.place())
    });
}

#[test]
fn cells_that_are_dead_and_in_use_are_reported() {
    assert_reported("the count of its dead cells is wrong", |store| {
        let base = store.base().clone();
        let stored =
            only_tree(store, "long")?.find(&base.pages, Order::Hash(&base.hasher), b"long")?;
        let value = ValueRef::parse(&stored.unwrap().bytes);
        store.pager.free(value);
        Ok(value.place())
    });
}

#[test]
fn a_page_in_two_tables_is_reported() {
    assert_reported("it is used twice", |store| {
        let shared = only_tree(store, "")?;
        table(store, "other").directory = Directory::of_one_bucket(shared.into());
        Ok(shared.top.place())
    });
}

#[test]
fn a_wrong_count_is_reported() {
    assert_reported("a table's counts are wrong", |store| {
        table(store, "other").tally.entries += 1;
        store.catalogue.save(&mut store.pager)?;
        Ok(store.catalogue.tree.top.place())
    });
}

#[test]
fn a_guide_that_hides_an_entry_is_reported() {
    assert_reported("it leads lookups astray", |store| {
        let tree = only_tree(store, "large")?;
        let mut branch = store.pager.pages().read(tree.top, Check::Always)?.to_vec();
        // A branch ends in the tag of its last entry.
        *branch.last_mut().unwrap() ^= 1;
        store.pager.free(tree.top);
        let tree = Tree { top: store.pager.write(&branch)?, ..tree };
        table(store, "large").directory = Directory::of_one_bucket(tree.into());
        Ok(tree.top.place())
    });
}

#[test]
fn a_page_of_nonsense_is_reported() {
    assert_reported("the contents make no sense", |store| {
        let tree = Tree { top: store.pager.write(&[0xff; 100])?, ..only_tree(store, "other")? };
        table(store, "other").directory = Directory::of_one_bucket(tree.into());
        Ok(tree.top.place())
    });
}

#[test]
fn a_key_in_both_trees_of_a_bucket_is_reported() {
    assert_reported("a key is stored twice", |store| {
        let main = only_tree(store, "other")?;
        let leaf = store.pager.pages().read(main.top, Check::Always)?.to_vec();
        let overflow = Tree { top: store.pager.write(&leaf)?, ..main };
        table(store, "other").directory =
            Directory::of_one_bucket(Trees { overflow, ..main.into() });
        Ok(overflow.top.place())
    });
}

/// Gives the table "other" an overflow that shadows, or a main tree, of one tombstone for `key`.
fn put_tombstone(store: &mut Store, key: &[u8], is_in_overflow: bool) -> Result<Place> {
    let (main, hasher) = (only_tree(store, "other")?, store.published.hasher.clone());
    let mut builder = Builder::new(Order::Hash(&hasher), Fill::FULL, Tally::default());
    builder.start_at(Position::START);
    builder.push(&mut store.pager, hasher.hash(key), Entry::tombstone(key))?;
    let forged = builder.finish(&mut store.pager)?;
    let trees = if is_in_overflow {
        Trees { main, overflow: forged, shadows: true }
    } else {
        store.pager.free(main.top);
        forged.into()
    };
    table(store, "other").directory = Directory::of_one_bucket(trees);
    Ok(forged.top.place())
}

#[test]
fn a_tombstone_that_shadows_nothing_is_reported() {
    assert_reported("a tombstone stands for no key", |store| put_tombstone(store, b"absent", true));
    assert_reported("the contents make no sense", |store| put_tombstone(store, b"absent", false));
}

#[test]
fn a_malformed_set_is_an_error_and_never_reads_as_smaller() {
    let options = HashIndex::options().storage(SimDisk::new(0)).checkpoints(Checkpoints::Manual);
    let index = options.open_or_create("index").unwrap();
    let sets = index.open_or_create_table::<Multi>("sets").unwrap();
    sets.insert("key", "member").unwrap();
    index.checkpoint().unwrap();
    let lengthen_member = |store: &mut Store| {
        let tree = only_tree(store, "sets")?;
        let mut leaf = store.pager.pages().read(tree.top, Check::Always)?.to_vec();
        let member = memchr::memmem::find(&leaf, b"member").unwrap();
        leaf[member - 1] += 1;
        store.pager.free(tree.top);
        let tree = Tree { top: store.pager.write(&leaf)?, ..tree };
        table(store, "sets").directory = Directory::of_one_bucket(tree.into());
        Ok(())
    };
    index.engine().change_store(lengthen_member).unwrap();

    let pages = index.engine().journal().version().base.pages.clone();
    let results = [
        Set::read(&pages, b"no pointer", true).map(drop),
        Set::read(&pages, b"", false).map(drop),
        sets.count("key").map(drop),
        sets.contains_pair("key", "member").map(drop),
        sets.iter().try_for_each(|entry| entry.map(drop)),
        index.verify(),
        sets.insert("key", "other").and_then(|()| index.checkpoint()),
    ];
    results.iter().for_each(|result| assert!(matches!(result, Err(Error::Damaged(_)))));
}
