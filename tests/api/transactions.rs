//! Transactions, and the host's log position.

use std::sync::{Arc, Mutex};

use hashindex::kind::{Map, Multi, Ordered};
use hashindex::limits::Geometry;
use hashindex::{Batch, Durability, Error, Result};

use crate::common::OnDisk;
use crate::{PATH, assert_fails, fill, key, simulated, tiny_index};

#[test]
fn a_transaction_sees_its_own_writes_and_nobody_else_does() {
    let index = tiny_index();
    index.insert("taken", "1").unwrap();
    let mut transaction = index.transaction().unwrap();
    assert!(!transaction.try_insert("taken", "2").unwrap());
    assert!(
        transaction.try_insert("free", "2").unwrap()
            && !transaction.try_insert("free", "3").unwrap()
    );
    assert!(!transaction.compare_and_swap("free", None, Some(b"4")).unwrap());
    assert!(transaction.compare_and_swap("taken", Some(b"1"), None).unwrap());
    assert_eq!(transaction.get("taken").unwrap(), None);
    assert_eq!(index.get("free").unwrap(), None);
    drop(transaction);
    assert_eq!((index.get("taken").unwrap().unwrap(), index.len().unwrap()), (b"1"[..].into(), 1));
}

#[test]
fn writing_around_ones_own_transaction_is_an_error_and_no_deadlock() {
    let index = tiny_index();
    let mut transaction = index.transaction().unwrap();
    assert_fails!(index.insert("k", "v"), Error::TransactionOpen);
    assert_fails!(index.transaction(), Error::TransactionOpen);
    assert_fails!(index.checkpoint(), Error::TransactionOpen);
    assert_fails!(index.default_table().clear(), Error::TransactionOpen);
    assert_fails!(index.clone().close(), Error::TransactionOpen);
    transaction.insert("k", "v").unwrap();
    transaction.commit().unwrap();
    assert_eq!(index.get("k").unwrap().unwrap(), "v");
}

#[test]
fn concurrent_increments_lose_nothing() {
    let index = tiny_index();
    let increment = || {
        let mut transaction = index.transaction().unwrap();
        let count = transaction
            .get("count")
            .unwrap()
            .map_or(0, |bytes| u64::from_be_bytes(bytes[..].try_into().unwrap()));
        transaction.insert("count", key(count + 1)).unwrap();
        transaction.commit().unwrap();
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| (0..300).for_each(|_| increment()))))
    });
    assert_eq!(index.get("count").unwrap().unwrap(), key(1200));
}

#[test]
fn the_host_syncs_once_for_each_log_write_and_learns_what_is_durable() {
    let (disk, options) = simulated(Geometry::default());
    let calls = Arc::new(Mutex::new(Vec::new()));
    let seen = calls.clone();
    let hosted = options.clone().sync_host_log(move |position| {
        seen.lock().unwrap().push(position);
        Ok(())
    });
    let index = hosted.open_or_create(PATH).unwrap();
    let commit_empty = |position, durability| {
        let mut batch = Batch::new();
        batch.set_host_position(position);
        index.commit_with(&batch, durability).unwrap();
    };
    (1..=5).for_each(|position| commit_empty(position, Durability::Deferred));
    assert_eq!((index.host_position(), index.durable_host_position()), (Some(5), None));
    index.sync().unwrap();
    commit_empty(6, Durability::Flushed);
    commit_empty(7, Durability::Deferred);
    assert_eq!(*calls.lock().unwrap(), [5, 6]);
    assert_eq!(index.durable_host_position(), Some(5));
    assert_eq!(options.on_disk(disk.after_kill(0)).open(PATH).unwrap().host_position(), Some(6));
}

#[test]
fn every_read_of_a_transaction_sees_its_writes() {
    let index = tiny_index();
    let numbers = index.open_or_create_table::<Ordered<u32, u32>>("numbers").unwrap();
    (0..4).for_each(|n| numbers.insert(n, n).unwrap());
    let mut transaction = index.transaction().unwrap();
    let tags = transaction.open_or_create_table::<Multi<String, u8>>("tags").unwrap();
    [2, 1].into_iter().for_each(|n| transaction.table(&tags).unwrap().insert("a", n).unwrap());
    let values = transaction.table(&tags).unwrap().get_all("a");
    assert_eq!(values.collect::<Result<Vec<_>>>().unwrap(), [1, 2]);

    let mut table = transaction.table(&numbers).unwrap();
    assert_eq!([table.take(1), table.take(1)].map(Result::unwrap), [Some(1), None]);
    assert_eq!(table.update(2, |n| n.map(|n| n + 10)).unwrap(), Some(12));
    assert_eq!(table.update(0, |_| None::<u32>).unwrap(), None);
    assert!(table.compare_and_swap(5, None, Some(&50)).unwrap());
    assert_eq!(table.get_many([1, 2, 3]).unwrap(), [None, Some(12), Some(3)]);
    assert_eq!(table.range(..5).collect::<Result<Vec<_>>>().unwrap(), [(2, 12), (3, 3)]);
    assert_eq!(table.extract_if(|_, &value| value > 10).unwrap(), [(2, 12), (5, 50)]);
    assert_eq!((table.len().unwrap(), numbers.len().unwrap()), (1, 4));
}

#[test]
fn an_iterator_of_a_transaction_keeps_its_moment_even_past_the_end() {
    let index = tiny_index();
    fill(&index, 0..20, 0);
    let mut transaction = index.transaction().unwrap();
    transaction.insert(key(20), key(20)).unwrap();
    let kept = transaction.iter();
    for entry in transaction.iter() {
        let (key, value) = entry.unwrap();
        transaction.insert([&key[..], b"+"].concat(), value).unwrap();
    }
    assert_eq!(transaction.len().unwrap(), 42);
    drop(transaction);
    fill(&index, 10..30, 1);
    assert_eq!(kept.map(Result::unwrap).filter(|(key, value)| key == value).count(), 21);
}

#[test]
fn a_rollback_undoes_entries_tables_and_the_host_position() {
    let index = tiny_index();
    let old = index.open_or_create_table::<Map>("old").unwrap();
    let foreign = index.transaction().unwrap().savepoint();
    let mut transaction = index.transaction().unwrap();
    transaction.insert("kept", "").and_then(|()| transaction.set_host_position(1)).unwrap();
    let outer = transaction.savepoint();
    for _ in 0..2 {
        transaction.default_table().clear().unwrap();
        let inner = transaction.savepoint();
        let new = transaction.open_or_create_table::<Multi>("new").unwrap();
        transaction.drop_table("old").and_then(|()| transaction.set_host_position(2)).unwrap();
        assert!(transaction.is_empty().unwrap());
        transaction.rollback_to(&outer).unwrap();
        assert_fails!(transaction.table(&new), Error::TableGone);
        assert_fails!(transaction.rollback_to(&inner), Error::InvalidInput { .. });
        assert_fails!(transaction.rollback_to(&foreign), Error::InvalidInput { .. });
        assert!(transaction.contains_key("kept").unwrap());
    }
    transaction.commit().unwrap();
    assert_eq!((index.len().unwrap(), old.len().unwrap(), index.tables().len()), (1, 0, 1));
    assert_eq!(index.host_position(), Some(1));
}

#[test]
fn try_transaction_gives_nothing_while_the_turn_is_taken() {
    let index = tiny_index();
    let first = index.try_transaction().unwrap().unwrap();
    let is_refused = || index.try_transaction().unwrap().is_none();
    assert!(is_refused() && std::thread::scope(|scope| scope.spawn(is_refused).join().unwrap()));
    drop(first);
    assert!(!is_refused());
}

#[test]
fn extraction_returns_only_what_it_removed_although_the_predicate_chose_more() {
    let index = tiny_index();
    let chunks = index.open_or_create_table::<Map<u8, u8>>("chunks").unwrap();
    (0..4).for_each(|chunk| chunks.insert(chunk, 0).unwrap());
    let mut removed = chunks
        .extract_if(|&chunk, &users| {
            if chunk == 2 && users == 0 {
                chunks.update(2, |users| users.map(|users| users + 1)).unwrap();
            }
            users == 0
        })
        .unwrap();
    removed.sort();
    assert_eq!(removed, [(0, 0), (1, 0), (3, 0)]);
    assert_eq!(chunks.take(2).unwrap(), Some(1));
}
