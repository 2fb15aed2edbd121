//! Indexes that share a memory pool. `tests/memory.rs` measures their heap.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use hashindex::storage::sim::{Moment, SimDisk};
use hashindex::{Batch, Durability, Error, HashIndex, MemoryPool, Options};

use crate::common::{OnDisk, tiny};

const POOL_BYTES: usize = 8 << 20;

fn pooled(disk: &SimDisk) -> (MemoryPool, Options) {
    let pool = MemoryPool::new(POOL_BYTES);
    let options = HashIndex::options().on_disk(disk.clone()).durability(Durability::Deferred);
    (pool.clone(), options.memory_pool(&pool))
}

fn open_many(options: &Options, count: usize) -> Vec<HashIndex> {
    (0..count).map(|number| options.open_or_create(format!("/{number}")).unwrap()).collect()
}

fn batch_of(keys: Range<u64>) -> Batch {
    let mut batch = Batch::new();
    keys.for_each(|key| batch.insert(key.to_be_bytes(), key.to_le_bytes()));
    batch
}

fn fill(index: &HashIndex, keys: Range<u64>) {
    keys.step_by(100).for_each(|first| index.commit(&batch_of(first..first + 100)).unwrap());
}

#[test]
fn indexes_that_would_outgrow_the_pool_merge_their_logs_and_lose_nothing() {
    let (pool, options) = pooled(&SimDisk::new(1));
    let indexes = open_many(&options, 40);
    assert_eq!(pool.leased_bytes(), 0);
    for round in 0..2 {
        for index in &indexes {
            fill(index, round * 5000..(round + 1) * 5000);
            let heap_bytes: usize = indexes.iter().map(|index| index.metrics().memory_bytes).sum();
            assert!(heap_bytes.max(pool.leased_bytes()) <= POOL_BYTES);
        }
    }
    assert!(indexes.iter().any(|index| index.metrics().log_bytes == 0));
    for index in indexes {
        assert_eq!(index.len().unwrap(), 10_000);
        index.close().unwrap();
    }
    assert_eq!(pool.leased_bytes(), 0);
}

#[test]
fn a_busy_index_gets_the_room_of_idle_ones() {
    let (_pool, options) = pooled(&SimDisk::new(1));
    let mut idle = open_many(&options, 101);
    let busy = idle.pop().unwrap();
    idle.iter().for_each(|index| fill(index, 0..100));
    // An equal share would be a hundredth of the pool.
    let mut rounds = (0..2000).map(|round| round * 1000..(round + 1) * 1000);
    let got_room = rounds.any(|keys| {
        fill(&busy, keys);
        thread::sleep(Duration::from_millis(1));
        busy.metrics().memory_bytes > POOL_BYTES / 16
    });
    assert!(got_room && idle.iter().all(|index| index.len().unwrap() == 100));
}

#[test]
fn a_chosen_budget_caps_the_lease_and_a_log_beyond_the_pool_still_opens() {
    let (disk, pool) = (SimDisk::new(1), MemoryPool::new(1 << 30));
    let options = HashIndex::options().on_disk(disk.clone()).memory_pool(&pool).keep_log(true);
    let capped = options.clone().memory_bytes(4 << 20).open_or_create("/0").unwrap();
    capped.commit(&batch_of(0..100_000)).unwrap();
    assert_eq!((capped.len().unwrap(), pool.leased_bytes()), (100_000, 4 << 20));

    // This log is too large for the small pool.
    options.open_or_create("/1").unwrap().commit(&batch_of(0..200_000)).unwrap();
    let (small, options) = pooled(&disk);
    let reader = options.open_read_only("/1").unwrap();
    assert!(small.leased_bytes() > 200_000 * 8 && reader.len().unwrap() == 200_000);
    drop(reader);
    assert_eq!(options.open("/1").unwrap().len().unwrap(), 200_000);
    assert_eq!(small.leased_bytes(), 0);

    let refusal = options.memory_pool(&MemoryPool::new(1 << 20)).open("/1");
    assert!(matches!(refusal, Err(Error::InvalidInput { .. })));
}

#[test]
fn an_open_transaction_is_not_waited_for_when_the_pool_is_full() {
    let (_pool, options) = pooled(&SimDisk::new(1));
    let indexes = open_many(&options, 100);
    let mut transactions = Vec::new();
    for index in &indexes {
        fill(index, 0..100);
        transactions.push(index.transaction().unwrap());
    }
    assert!(indexes.iter().all(|index| index.metrics().log_bytes > 0));
}

#[test]
fn writers_on_many_indexes_take_room_from_each_other_and_share_a_few_threads() {
    let (disk, threads) = (SimDisk::new(1), Arc::new(Mutex::new(HashSet::new())));
    let options = tiny().on_disk(disk.clone()).memory_pool(&MemoryPool::new(4 << 20));
    let indexes = open_many(&options.sync_every(Duration::from_millis(1)), 60);
    let (seen, most_at_once) = (threads.clone(), Arc::new(Mutex::new(0)));
    let most = most_at_once.clone();
    disk.observe(move |_, _, moment| {
        if thread::current().name() == Some("hashindex-submit") {
            let (mut seen, id) = (seen.lock().unwrap(), thread::current().id());
            _ = if moment == Moment::Before { seen.insert(id) } else { seen.remove(&id) };
            let mut most = most.lock().unwrap();
            *most = seen.len().max(*most);
        }
        thread::yield_now();
    });
    thread::scope(|scope| {
        for (writer, indexes) in [&indexes; 3].into_iter().enumerate() {
            scope.spawn(move || {
                for first in (0..4).map(|round| (3 * round + writer as u64) * 100) {
                    let batch = batch_of(first..first + 100);
                    let tickets: Vec<_> = match writer {
                        0 => indexes.iter().map(|index| index.submit(&batch).unwrap()).collect(),
                        _ => Vec::new(),
                    };
                    if writer > 0 {
                        let commit =
                            |index: &HashIndex| index.commit_with(&batch, Durability::Deferred);
                        indexes.iter().try_for_each(commit).unwrap();
                    }
                    tickets.into_iter().for_each(|ticket| ticket.wait().unwrap());
                }
            });
        }
    });
    assert!((1..=16).contains(&*most_at_once.lock().unwrap()));
    for index in indexes {
        assert_eq!(index.len().unwrap(), 1200);
        index.verify().unwrap();
    }
}
