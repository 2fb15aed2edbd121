//! What happens while a sync is under way, shown by holding one up.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;

use hashindex::storage::sim::{CallKind, Fault, Moment, SimDisk};
use hashindex::{Batch, Durability, Error, HashIndex, Result};

use crate::{PATH, is_on_log, tiny_on};

const WRITER_COUNT: u64 = 8;

struct Outcome {
    index: HashIndex,
    /// The first commit's, and then the others'.
    results: Vec<Result<()>>,
    sync_count: usize,
}

fn commit(index: &HashIndex, number: u64, durability: Durability) -> Result<()> {
    let mut batch = Batch::new();
    batch.insert(number.to_le_bytes(), "");
    batch.set_host_position(number);
    index.commit_with(&batch, durability)
}

fn commit_synced(index: &HashIndex, number: u64) -> Result<()> {
    commit(index, number, Durability::Synced)
}

fn transact(index: &HashIndex, number: u64) -> Result<()> {
    let mut transaction = index.transaction()?;
    assert!(transaction.contains_key((number - 1).to_le_bytes())?);
    transaction.insert(number.to_le_bytes(), "")?;
    transaction.set_host_position(number)?;
    transaction.commit()
}

/// Holds up the sync of commit 1 until `write` has applied the next ones, a thread for each.
/// Checks that no reader sees any of them and that no call returns. Then the sync ends in `fault`.
fn queue_behind_a_sync(write: fn(&HashIndex, u64) -> Result<()>, fault: Option<Fault>) -> Outcome {
    let disk = SimDisk::new(1);
    let index = tiny_on(&disk).open_or_create(PATH).unwrap();
    commit_synced(&index, 0).unwrap();
    let (gate, sync_count) = (Arc::new(Barrier::new(2)), Arc::new(AtomicUsize::new(0)));
    let (held, syncs) = (gate.clone(), sync_count.clone());
    disk.observe(move |disk, call, moment| {
        if (call.kind, moment) == (CallKind::Sync, Moment::Before)
            && syncs.fetch_add(1, SeqCst) == 0
        {
            assert!(is_on_log(call));
            held.wait();
            fault.inspect(|&fault| disk.fail_at(call.step, fault));
        }
    });
    let results = thread::scope(|scope| {
        let start = |number| {
            let (index, write) = (&index, if number == 1 { commit_synced } else { write });
            let writer = scope.spawn(move || write(index, number));
            while index.host_position() != Some(number) {
                thread::yield_now();
            }
            writer
        };
        let writers: Vec<_> = (1..=WRITER_COUNT).map(start).collect();
        let (seen, durable) = (index.len(), index.durable_host_position());
        let has_returned = writers.iter().any(|writer| writer.is_finished());
        gate.wait();
        assert_eq!((seen.unwrap(), durable, has_returned), (1, Some(0), false));
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });
    Outcome { index, results, sync_count: sync_count.load(SeqCst) }
}

fn syncs_taken_by(write: fn(&HashIndex, u64) -> Result<()>) -> usize {
    let Outcome { index, results, sync_count } = queue_behind_a_sync(write, None);
    results.into_iter().for_each(Result::unwrap);
    assert_eq!(index.len().unwrap(), 1 + WRITER_COUNT);
    sync_count
}

#[test]
fn commits_that_arrive_during_a_sync_share_the_next() {
    assert_eq!(syncs_taken_by(commit_synced), 2);
}

#[test]
fn transactions_build_on_unsynced_commits_and_share_the_next_sync() {
    assert_eq!(syncs_taken_by(transact), 2);
}

#[test]
fn deferred_commits_wait_for_an_earlier_sync_and_need_none_of_their_own() {
    assert_eq!(syncs_taken_by(|index, number| commit(index, number, Durability::Deferred)), 1);
}

#[test]
fn a_failed_sync_fails_all_commits_behind_it_and_nobody_ever_sees_them() {
    for write in [commit_synced, transact] {
        let Outcome { index, results, sync_count } = queue_behind_a_sync(write, Some(Fault::Io));
        assert!(matches!(results[0], Err(Error::Io { operation: "sync", .. })));
        assert!(
            results[1..].iter().all(|result| matches!(result, Err(Error::WritesStopped { .. })))
        );
        assert_eq!((index.len().unwrap(), sync_count), (1, 1));
    }
}
