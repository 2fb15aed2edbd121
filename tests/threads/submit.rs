//! Commits that do not block, and the timer that syncs.

use std::pin::Pin;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use hashindex::kind::Map;
use hashindex::storage::sim::{CallKind, Fault, Moment, SimDisk};
use hashindex::{Batch, Durability, Error, HashIndex, Result, Ticket};

use crate::common::OnDisk;
use crate::{PATH, is_on_log, tiny_on};

fn batch_of(key: u32, value: impl AsRef<[u8]>) -> Batch {
    let mut batch = Batch::new();
    batch.insert(key.to_be_bytes(), value);
    batch
}

/// An index with a log, whose generation has room for all that a test commits.
fn open(disk: &SimDisk) -> HashIndex {
    let index = HashIndex::options().on_disk(disk.clone()).open_or_create(PATH).unwrap();
    index.insert("first", "").unwrap();
    index
}

fn len_after_power_cut(disk: &SimDisk, seed: u64) -> u64 {
    let options = HashIndex::options().on_disk(disk.after_power_cut(seed));
    options.open_read_only(PATH).unwrap().len().unwrap()
}

/// Submits the key 0, and holds up its sync until the sender is used or dropped.
fn submit_and_hold_sync(disk: &SimDisk, index: &HashIndex) -> (Ticket, Sender<Fault>) {
    let ((to_test, has_started), (to_disk, may_end)) = (channel(), channel());
    let may_end = Mutex::new(may_end);
    disk.observe(move |disk, call, moment| {
        if (call.kind, moment) == (CallKind::Sync, Moment::Before) && is_on_log(call) {
            disk.stop_observing();
            to_test.send(()).unwrap();
            may_end.lock().unwrap().iter().take(1).for_each(|fault| disk.fail_at(call.step, fault));
        }
    });
    let ticket = index.submit(&batch_of(0, "")).unwrap();
    has_started.recv().unwrap();
    (ticket, to_disk)
}

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn poll(ticket: &mut Ticket, on_wake: impl Fn() + Send + Sync + 'static) -> Poll<Result<()>> {
    Pin::new(ticket).poll(&mut Context::from_waker(&Waker::from(Arc::new(OnWake(on_wake)))))
}

/// Polls a ticket that must not be ready, and returns what its waking sends to.
fn watch(ticket: &mut Ticket) -> Receiver<()> {
    let (sender, woken) = channel();
    assert!(poll(ticket, move || sender.send(()).unwrap()).is_pending());
    woken
}

#[test]
fn submitting_goes_on_during_a_sync_and_all_that_came_meanwhile_share_the_next() {
    let disk = SimDisk::new(1);
    let index = open(&disk);
    let (mut first, held) = submit_and_hold_sync(&disk, &index);
    let syncs = index.metrics().syncs;
    let later = Vec::from_iter((1..500).map(|key| index.submit(&batch_of(key, "")).unwrap()));
    let (replaced, woken) = (watch(&mut first), watch(&mut first));
    assert_eq!(index.len().unwrap(), 1);

    drop(held);
    woken.recv().unwrap();
    assert!(matches!(poll(&mut first, || ()), Poll::Ready(Ok(()))) && replaced.recv().is_err());
    later.into_iter().for_each(|ticket| ticket.wait().unwrap());
    assert_eq!((index.len().unwrap(), index.metrics().syncs - syncs), (501, 1));
    assert!((0..20).all(|seed| len_after_power_cut(&disk, seed) == 501));
}

#[test]
fn a_full_queue_refuses_a_batch_and_takes_it_once_there_is_room() {
    let disk = SimDisk::new(1);
    let index = open(&disk);
    let (_first, held) = submit_and_hold_sync(&disk, &index);
    let submit = |key| index.submit(&batch_of(key, [1; 100_000]));
    let tickets = Vec::from_iter((1..1000).map_while(|key| submit(key).ok()));
    let refused = tickets.len() as u32 + 1;
    assert!((30..50).contains(&refused) && matches!(submit(refused), Err(Error::QueueFull)));

    drop(held);
    tickets.into_iter().for_each(|ticket| ticket.wait().unwrap());
    assert!(!index.contains_key(refused.to_be_bytes()).unwrap());
    // An empty queue takes a batch of any size.
    index.submit(&batch_of(refused, vec![1; 10 << 20])).unwrap().wait().unwrap();
    assert!(index.contains_key(refused.to_be_bytes()).unwrap());
}

#[test]
fn a_failed_sync_fails_its_tickets_and_those_behind_and_nobody_sees_their_commits() {
    let disk = SimDisk::new(1);
    let index = open(&disk);
    let (first, held) = submit_and_hold_sync(&disk, &index);
    let second = index.submit(&batch_of(1, "")).unwrap();
    held.send(Fault::Io).unwrap();
    assert!(matches!(first.wait(), Err(Error::Io { operation: "sync", .. })));
    assert!(matches!(second.wait(), Err(Error::WritesStopped { .. })));
    assert!(matches!(index.submit(&batch_of(2, "")), Err(Error::WritesStopped { .. })));
    assert_eq!(index.len().unwrap(), 1);
}

#[test]
fn a_batch_that_is_refused_fails_only_its_own_ticket() {
    let disk = SimDisk::new(1);
    let index = open(&disk);
    let mut late = Batch::new();
    late.table(&index.open_or_create_table::<Map>("gone").unwrap()).insert("key", "");
    index.drop_table("gone").unwrap();
    let (_first, held) = submit_and_hold_sync(&disk, &index);
    let [refused, stored] = [late, batch_of(1, "")].map(|batch| index.submit(&batch).unwrap());
    drop(held);
    assert!(matches!(refused.wait(), Err(Error::TableGone)) && stored.wait().is_ok());
}

#[test]
fn later_writes_syncs_and_closing_follow_the_submissions_whose_tickets_were_dropped() {
    let disk = SimDisk::new(1);
    let index = tiny_on(&disk).durability(Durability::Deferred).open_or_create(PATH).unwrap();
    for key in 0..200_u32 {
        let submit = |value| drop(index.submit(&batch_of(key, value)).unwrap());
        ["first", "second"].into_iter().for_each(submit);
        assert_eq!(index.transaction().unwrap().get(key.to_be_bytes()).unwrap().unwrap(), "second");
        submit("third");
        index.remove(key.to_be_bytes()).unwrap();
    }
    drop(index.submit(&batch_of(1, "")));
    index.sync().unwrap();
    assert!((0..20).all(|seed| len_after_power_cut(&disk, seed) == 1));
    let last = index.submit(&batch_of(2, "")).unwrap();
    index.clone().close().unwrap();
    assert!(last.wait().is_ok() && len_after_power_cut(&disk, 0) == 2);
    assert!(matches!(index.submit(&batch_of(3, "")), Err(Error::Closed { .. })));
    let reader = tiny_on(&disk).open_read_only(PATH).unwrap();
    assert!(matches!(reader.submit(&batch_of(3, "")), Err(Error::ReadOnly { .. })));
}

#[test]
fn a_thread_that_holds_a_transaction_may_submit_but_not_wait() {
    let index = open(&SimDisk::new(1));
    let mut transaction = index.transaction().unwrap();
    transaction.insert(0_u32.to_be_bytes(), "earlier").unwrap();
    let ticket = index.submit(&batch_of(0, "later")).unwrap();
    for waited in [ticket.wait(), index.sync(), index.insert("key", "")] {
        assert!(matches!(waited, Err(Error::TransactionOpen)));
    }
    transaction.commit().unwrap();
    index.sync().unwrap();
    assert_eq!(index.get(0_u32.to_be_bytes()).unwrap().unwrap(), "later");
}

#[test]
fn a_waker_may_panic_write_and_close_the_index() {
    let disk = SimDisk::new(1);
    let index = open(&disk);
    let (_first, held) = submit_and_hold_sync(&disk, &index);
    let mut tickets = [1, 2].map(|key| index.submit(&batch_of(key, "")).unwrap());
    let (to_test, results) = channel();
    assert!(poll(&mut tickets[0], || panic!("a task fails")).is_pending());
    let task = move || {
        let waited = index.submit(&batch_of(3, "")).unwrap().wait();
        to_test.send((waited, index.insert("inline", ""), index.clone().close())).unwrap();
    };
    assert!(poll(&mut tickets[1], task).is_pending());
    drop(held);
    assert!(matches!(results.recv().unwrap(), (Err(Error::InCallback), Ok(()), Ok(()))));
    assert_eq!(len_after_power_cut(&disk, 0), 5);
}

#[test]
fn a_host_that_panics_fails_the_ticket() {
    let options = tiny_on(&SimDisk::new(1)).sync_host_log(|_| panic!("the host fails"));
    let (index, mut batch) = (options.open_or_create(PATH).unwrap(), Batch::new());
    batch.set_host_position(1);
    assert!(matches!(index.submit(&batch).unwrap().wait(), Err(Error::Panicked)));
    assert!(matches!(index.close(), Err(Error::WritesStopped { .. })));
}

#[test]
fn the_timer_syncs_each_unsynced_commit_with_no_further_call() {
    let disk = SimDisk::new(1);
    let options = tiny_on(&disk).sync_every(Duration::from_millis(2));
    let index = options.open_or_create(PATH).unwrap();
    for position in 1..=6 {
        let mut batch = batch_of(position as u32, "");
        batch.set_host_position(position);
        match position % 3 {
            0 => index.commit_with(&batch, Durability::Deferred).unwrap(),
            1 => index.commit_with(&batch, Durability::Flushed).unwrap(),
            _ => drop(index.submit_with(&batch, Durability::Deferred).unwrap()),
        }
        while index.durable_host_position() != Some(position) {
            thread::sleep(Duration::from_millis(1));
        }
        assert!((0..10).all(|seed| len_after_power_cut(&disk, seed) == position));
    }
}

#[test]
fn the_timer_syncs_nothing_early_and_closing_does_not_wait_for_it() {
    let options = tiny_on(&SimDisk::new(1)).durability(Durability::Deferred);
    let index = options.sync_every(Duration::MAX).open_or_create(PATH).unwrap();
    index.insert("first", "").unwrap();
    let syncs = index.metrics().syncs;
    (0..100).for_each(|key| index.commit(&batch_of(key, "")).unwrap());
    assert_eq!(index.metrics().syncs, syncs);
    index.close().unwrap();
}
