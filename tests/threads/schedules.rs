//! The engine under shuttle, which switches threads at each lock, atomic, write and sync.
//!
//! A deadlock fails a test too. `SCHEDULES` sets how many each scheduler tries.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};

use hashindex::Durability::{Deferred, Flushed, Synced};
use hashindex::limits::Geometry;
use hashindex::storage::sim::{CallKind, Fault, Moment, SimDisk};
use hashindex::{Checkpoints, Durability, Error, HashIndex, Options, ReadMode, Snapshot};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::thread::{self, JoinHandle};
use shuttle::{Config, Runner};

use crate::bank::{Bank, number};
use crate::{PATH, is_on_log, tiny_on};

/// A few transfers fill a log, and a checkpoint takes several slices.
const BANK: Bank = Bank { account_count: 12, account_bytes: 1000 };

fn explore(scenario: fn(SimDisk)) {
    let count = std::env::var("SCHEDULES").map_or(300, |count| count.parse().unwrap());
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    config.failure_persistence = shuttle::FailurePersistence::Print;
    let run = move || {
        let disk = SimDisk::new(1);
        disk.observe(|_, _, _| switch_threads());
        scenario(disk);
    };
    Runner::new(RandomScheduler::new_from_seed(1, count), config.clone()).run(run);
    Runner::new(PctScheduler::new_from_seed(1, 4, count), config).run(run);
}

fn switch_threads() {
    thread::sleep(std::time::Duration::ZERO);
}

fn spawn<T: Send + 'static>(
    index: &HashIndex,
    work: impl FnOnce(HashIndex) -> T + Send + 'static,
) -> JoinHandle<T> {
    let index = index.clone();
    thread::spawn(move || work(index))
}

fn open_bank(options: Options) -> HashIndex {
    let geometry = Geometry { slice_pages: 1, min_log_bytes: 5000, ..Geometry::TINY };
    let index = options.geometry(geometry).open_or_create(PATH).unwrap();
    BANK.open_accounts(&index);
    index
}

/// Returns the number of its last transfer that succeeded.
fn teller(index: &HashIndex, seed: u64, durability: Durability) -> JoinHandle<i64> {
    spawn(index, move |index| {
        let transfer = |n| BANK.transfer(&index, seed * 10 + n, durability).ok();
        (0..3).map_while(transfer).last().unwrap_or(0)
    })
}

fn join_tellers(tellers: impl IntoIterator<Item = JoinHandle<i64>>) -> i64 {
    tellers.into_iter().map(|teller| teller.join().unwrap()).max().unwrap()
}

fn audit_after_power_cut(disk: &SimDisk, seed: u64) -> i64 {
    let options = tiny_on(&disk.after_power_cut(seed)).checkpoints(Checkpoints::Manual);
    BANK.audit_stored(&options.keep_log(true), PATH)
}

fn any_seed() -> u64 {
    shuttle::rand::RngCore::next_u64(&mut shuttle::rand::thread_rng())
}

/// What a reader saw, and what a power cut would then have left.
struct Sighting {
    snapshot: Snapshot,
    image: SimDisk,
}

/// Takes a sighting at some of the syncs. One at each would leave no page to reuse.
struct Watch(SimDisk, Receiver<Sighting>);

impl Watch {
    fn start(disk: &SimDisk, index: &HashIndex) -> Self {
        let (index, (sender, receiver)) = (index.clone(), channel());
        disk.observe(move |disk, call, moment| {
            switch_threads();
            if call.kind.is_sync() && moment == Moment::Before && any_seed().is_multiple_of(6) {
                let (snapshot, image) = (index.snapshot(), disk.after_power_cut(any_seed()));
                sender.send(Sighting { snapshot, image }).unwrap_or_default();
            }
        });
        Self(disk.clone(), receiver)
    }

    fn end(self) -> Vec<Sighting> {
        self.0.observe(|_, _, _| switch_threads());
        self.1.try_iter().collect()
    }
}

#[test]
fn a_commit_is_visible_when_it_returns_and_a_synced_one_is_durable_when_seen() {
    explore(|disk| {
        let index = tiny_on(&disk).open_or_create(PATH).unwrap();
        let watch = Watch::start(&disk, &index);
        let commits = [("a", Synced), ("b", Synced), ("c", Flushed), ("d", Deferred)];
        let writers = commits.map(|(key, durability)| {
            spawn(&index, move |index| {
                let mut batch = hashindex::Batch::new();
                batch.insert(key, 1_i64.to_le_bytes());
                index.commit_with(&batch, durability).unwrap();
                assert_eq!(number(&index.get(key).unwrap().unwrap()), 1);
            })
        });
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        for Sighting { snapshot, image } in watch.end() {
            let seen = snapshot.get_many(["a", "b"]).unwrap();
            let stored =
                tiny_on(&image).open_read_only(PATH).unwrap().get_many(["a", "b"]).unwrap();
            assert!(seen.iter().zip(stored).all(|(seen, kept)| seen.is_none() || kept.is_some()));
        }
    });
}

#[test]
fn no_commit_passes_a_transaction_and_what_it_read_is_visible_when_it_ends() {
    explore(|disk| {
        let index = tiny_on(&disk).open_or_create(PATH).unwrap();
        index.insert("first", "").unwrap();
        let writer = spawn(&index, |index| index.insert("key", "").unwrap());
        let transaction = index.transaction().unwrap();
        let was_there = transaction.contains_key("key").unwrap();
        switch_threads();
        assert_eq!(transaction.contains_key("key").unwrap(), was_there);
        drop(transaction);
        assert!(!was_there || index.contains_key("key").unwrap());
        writer.join().unwrap();
    });
}

#[test]
fn transactions_are_serial_and_what_readers_see_survives_a_power_cut() {
    explore(|disk| {
        let index = open_bank(tiny_on(&disk));
        let watch = Watch::start(&disk, &index);
        assert_eq!(join_tellers([1, 2].map(|seed| teller(&index, seed, Synced))), 6);
        for Sighting { snapshot, image } in watch.end() {
            assert!(BANK.audit(&snapshot) <= audit_after_power_cut(&image, 0));
        }
        assert_eq!(audit_after_power_cut(&disk, any_seed()), 6);
    });
}

fn keep_snapshots_beside_upkeep(disk: &SimDisk, options: Options) {
    let index = open_bank(options);
    let watch = Watch::start(disk, &index);
    let tellers = [teller(&index, 1, Deferred), teller(&index, 2, Flushed)];
    let keeper = spawn(&index, |index| index.compact().unwrap());
    BANK.audit(&index.snapshot());
    assert_eq!(join_tellers(tellers), 6);
    keeper.join().unwrap();
    let sightings = watch.end();
    index.verify().unwrap();
    index.close().unwrap();
    assert!(sightings.iter().map(|sighting| BANK.audit(&sighting.snapshot)).is_sorted());
}

#[test]
fn no_mapped_page_or_log_is_reused_under_a_snapshot() {
    explore(|disk| keep_snapshots_beside_upkeep(&disk, tiny_on(&disk)));
}

#[test]
fn no_page_is_reused_under_a_snapshot_while_commits_do_the_checkpoints() {
    explore(|disk| {
        let options = tiny_on(&disk).read_mode(ReadMode::Positioned);
        keep_snapshots_beside_upkeep(&disk, options.checkpoints(Checkpoints::Manual));
    });
}

#[test]
fn a_reader_with_a_handle_of_its_own_follows_the_writer() {
    explore(|disk| {
        let index = open_bank(tiny_on(&disk));
        let tellers = [teller(&index, 1, Flushed), teller(&index, 2, Synced)];
        let reader = tiny_on(&disk).open_read_only(PATH).unwrap();
        let first = reader.snapshot();
        let seen = BANK.audit(&first);
        reader.refresh().unwrap();
        assert!(BANK.audit(&reader.snapshot()) >= seen);
        join_tellers(tellers);
        index.close().unwrap();
        reader.refresh().unwrap();
        assert_eq!((BANK.audit(&first), BANK.audit(&reader.snapshot())), (seen, 6));
    });
}

#[test]
fn closing_beside_writers_keeps_exactly_the_commits_that_succeeded() {
    explore(|disk| {
        let index = open_bank(tiny_on(&disk));
        let tellers = [teller(&index, 1, Synced), teller(&index, 2, Deferred)];
        let keeper = spawn(&index, |index| index.checkpoint());
        index.close().unwrap();
        assert!(matches!(keeper.join().unwrap(), Ok(()) | Err(Error::Closed { .. })));
        assert_eq!(join_tellers(tellers), audit_after_power_cut(&disk, any_seed()));
    });
}

#[test]
fn a_shared_write_has_stored_each_commit_that_returns_and_is_never_ahead_of_the_host() {
    explore(|disk| {
        let host_synced = Arc::new(AtomicU64::new(0));
        let synced = host_synced.clone();
        let options = tiny_on(&disk).sync_host_log(move |position| {
            switch_threads();
            synced.fetch_max(position, Relaxed);
            Ok(())
        });
        let index = options.open_or_create(PATH).unwrap();
        let writers = [Flushed, Flushed, Synced].map(|durability| {
            let (disk, host_synced) = (disk.clone(), host_synced.clone());
            spawn(&index, move |index| {
                let mut transaction = index.transaction().unwrap();
                let position = index.host_position().unwrap_or(0) + 1;
                transaction.set_host_position(position).unwrap();
                transaction.commit_with(durability).unwrap();
                let (killed, most) = (disk.after_kill(0), host_synced.load(Relaxed));
                let stored = tiny_on(&killed).open_read_only(PATH).unwrap().host_position();
                assert!((position..=most).contains(&stored.unwrap()));
                let durable = index.durable_host_position();
                let cut = tiny_on(&disk.after_power_cut(any_seed())).open_read_only(PATH).unwrap();
                assert!(cut.host_position() >= durable);
            })
        });
        writers.into_iter().for_each(|writer| writer.join().unwrap());
    });
}

#[test]
fn a_ticket_is_ready_once_its_commit_is_durable_and_later_calls_keep_their_order() {
    explore(|disk| {
        let index = tiny_on(&disk).open_or_create(PATH).unwrap();
        let watch = Watch::start(&disk, &index);
        let submitters = ["a", "b"].map(|key| {
            let disk = disk.clone();
            spawn(&index, move |index| {
                let mut batch = hashindex::Batch::new();
                batch.insert(key, "submitted");
                let ticket = index.submit(&batch).unwrap();
                assert!(index.transaction().unwrap().contains_key(key).unwrap());
                ticket.wait().unwrap();
                let cut = tiny_on(&disk.after_power_cut(any_seed())).open_read_only(PATH).unwrap();
                assert!(index.contains_key(key).unwrap() && cut.contains_key(key).unwrap());
            })
        });
        let deferred = commit_deferred(&index, "c");
        submitters.into_iter().chain([deferred]).for_each(|thread| thread.join().unwrap());
        for Sighting { snapshot, image } in watch.end() {
            let stored = tiny_on(&image).open_read_only(PATH).unwrap();
            let is_kept =
                |key| snapshot.contains_key(key).unwrap() <= stored.contains_key(key).unwrap();
            assert!(is_kept("a") && is_kept("b"));
        }
    });
}

fn commit_deferred(index: &HashIndex, key: &'static str) -> JoinHandle<()> {
    spawn(index, move |index| {
        let mut batch = hashindex::Batch::new();
        batch.insert(key, "");
        index.commit_with(&batch, Deferred).unwrap();
    })
}

#[test]
fn closing_beside_submissions_keeps_exactly_those_whose_tickets_succeed() {
    explore(|disk| {
        let options = tiny_on(&disk).sync_every(std::time::Duration::ZERO);
        let index = options.open_or_create(PATH).unwrap();
        let submitter = spawn(&index, |index| {
            let tickets =
                [("a", Deferred), ("b", Synced), ("c", Flushed)].map(|(key, durability)| {
                    let mut batch = hashindex::Batch::new();
                    batch.insert(key, "");
                    index.submit_with(&batch, durability)
                });
            tickets.into_iter().flatten().filter_map(|ticket| ticket.wait().ok()).count()
        });
        index.close().unwrap();
        let stored_count = submitter.join().unwrap() as u64;
        let cut = tiny_on(&disk.after_power_cut(any_seed())).open_read_only(PATH).unwrap();
        assert_eq!(cut.len().unwrap(), stored_count);
    });
}

#[test]
fn indexes_in_a_full_pool_take_room_from_each_other_without_waiting_for_ever() {
    explore(|disk| {
        let options = tiny_on(&disk).memory_pool(&hashindex::MemoryPool::new(4 << 20));
        let indexes = ["/a", "/b", "/c"].map(|path| options.open_or_create(path).unwrap());
        let writers = [[0, 1], [1, 2], [2, 0]].map(|numbers| {
            let own = numbers.map(|number| indexes[number].clone());
            thread::spawn(move || {
                // One such commit asks for more than half of what the pool lends.
                let insert = |index: &HashIndex| index.insert([numbers[0] as u8], [1; 40_000]);
                own.iter().try_for_each(insert).unwrap();
            })
        });
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        assert!(indexes.iter().all(|index| index.len().unwrap() == 2));
    });
}

#[test]
fn no_write_lands_after_closing_even_when_writes_have_stopped() {
    explore(|disk| {
        let index = tiny_on(&disk).durability(Flushed).open_or_create(PATH).unwrap();
        index.insert("first", "").unwrap();
        disk.observe(|disk, call, moment| {
            if (call.kind, moment) == (CallKind::Sync, Moment::Before) {
                disk.fail_at(call.step, Fault::Io);
            }
            switch_threads();
        });
        let writer = spawn(&index, |index| drop(index.insert("second", "")));
        assert!(index.sync().is_err() && index.close().is_err());
        let contents = || Vec::from_iter(disk.files().iter().map(|file| disk.read_file(file)));
        let closed = contents();
        writer.join().unwrap();
        assert!(contents() == closed);
    });
}

#[test]
fn closing_merges_a_log_that_has_lost_its_name_whatever_sync_is_under_way() {
    explore(|disk| {
        let index = tiny_on(&disk).open_or_create(PATH).unwrap();
        index.insert("first", "").unwrap();
        disk.remove_file(format!("{PATH}.hashindex-log0"));
        let writer = spawn(&index, |index| drop(index.insert("second", "")));
        index.close().unwrap();
        writer.join().unwrap();
        assert!(tiny_on(&disk).open(PATH).unwrap().contains_key("first").unwrap());
    });
}

#[test]
fn a_backup_beside_a_refresh_holds_a_state_that_the_index_has_had() {
    explore(|disk| {
        let index = tiny_on(&disk).checkpoints(Checkpoints::Manual).open_or_create(PATH).unwrap();
        index.insert("old", [0; 200]).unwrap();
        let reader = tiny_on(&disk).open_read_only(PATH).unwrap();
        index.default_table().clear().unwrap();
        index.insert("new", "").unwrap();
        let refreshing = spawn(&reader, |reader| reader.refresh().unwrap());
        reader.backup("/backup", hashindex::IfExists::Fail).unwrap();
        refreshing.join().unwrap();
        assert_eq!(tiny_on(&disk).open("/backup").unwrap().len().unwrap(), 1);
    });
}

#[test]
fn threads_that_build_pages_give_the_bytes_that_one_does() {
    explore(|disk| {
        let merge = |disk: &SimDisk, checkpoints| {
            let geometry = Geometry { slice_pages: 12, min_log_bytes: 1 << 20, ..Geometry::TINY };
            let options = tiny_on(disk).geometry(geometry).checkpoints(checkpoints);
            let (index, mut batch) =
                (options.open_or_create(PATH).unwrap(), hashindex::Batch::new());
            (0..250_u8).for_each(|key| batch.insert([key], [key; 300]));
            for _ in ["new", "updated"] {
                index.commit(&batch).unwrap();
                index.checkpoint().unwrap();
            }
            disk.read_file(PATH)
        };
        assert!(
            merge(&disk, Checkpoints::Background) == merge(&SimDisk::new(1), Checkpoints::Manual)
        );
    });
}

#[test]
fn a_failed_sync_wakes_every_waiter_and_shows_nothing_that_it_lost() {
    explore(|disk| {
        let index = open_bank(tiny_on(&disk));
        let (seed, syncs) = (any_seed(), AtomicU64::new(0));
        disk.observe(move |disk, call, moment| {
            if (call.kind, moment, is_on_log(call))
                == (CallKind::Sync, Moment::Before, seed % 2 == 0)
                && syncs.fetch_add(1, Relaxed) == seed / 2 % 6
            {
                disk.fail_at(call.step, Fault::Io);
            }
            switch_threads();
        });
        let acknowledged = join_tellers([1, 2, 3].map(|seed| teller(&index, seed, Synced)));
        let seen = BANK.audit(&index.snapshot());
        assert!(acknowledged <= seen && seen <= audit_after_power_cut(&disk, seed));
    });
}
