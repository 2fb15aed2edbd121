//! A panic in the user's code, or in the background thread, neither hangs nor corrupts.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use hashindex::Durability::Synced;
use hashindex::kind::Map;
use hashindex::storage::sim::SimDisk;
use hashindex::{Batch, BulkOptions, Error, HashIndex, Options, Result};

use crate::bank::Bank;
use crate::{PATH, tiny_on};

const BANK: Bank = Bank { account_count: 100, account_bytes: 200 };

fn open_bank(options: Options) -> HashIndex {
    let index = options.open_or_create(PATH).unwrap();
    BANK.open_accounts(&index);
    index
}

fn expect_panic<T>(work: impl FnOnce() -> T) {
    assert!(catch_unwind(AssertUnwindSafe(work)).is_err(), "the panic must reach the caller");
}

fn assert_stopped_by_panic(result: Result<i64>) {
    match result {
        Err(Error::WritesStopped { cause, .. }) if matches!(*cause, Error::Panicked) => {}
        other => panic!("writes should have stopped, but gave {other:?}"),
    }
}

fn assert_all_goes_on_after<T>(panicking: impl FnOnce(&HashIndex) -> T) {
    let disk = SimDisk::new(1);
    let index = open_bank(tiny_on(&disk));
    expect_panic(|| panicking(&index));
    assert_eq!(BANK.transfer(&index, 1, Synced).unwrap(), 1);
    index.close().unwrap();
    assert_eq!(BANK.audit_stored(&tiny_on(&disk), PATH), 1);
}

#[test]
fn a_panic_in_a_scan_leaves_the_index_writable() {
    assert_all_goes_on_after(|index| index.snapshot().for_each(|_, _| panic!("in the visitor")));
}

#[test]
fn a_panic_in_a_transaction_discards_it_and_frees_the_turn() {
    assert_all_goes_on_after(|index| {
        let mut transaction = index.transaction().unwrap();
        transaction.remove(0_u32.to_le_bytes()).unwrap();
        panic!("in the transaction");
    });
}

#[test]
fn a_panic_in_retain_removes_nothing_of_its_step() {
    // After a checkpoint, `retain` asks a second time, and then holds the writer's turn.
    for panics_at in [50, 120] {
        assert_all_goes_on_after(|index| {
            let mut calls = 0;
            index.default_table().retain(|_, _| {
                calls += 1;
                assert!(calls < panics_at, "in the predicate");
                index.checkpoint().ok();
                false
            })
        });
    }
}

#[test]
fn a_thread_that_dies_with_the_last_handle_closes_the_index() {
    let disk = SimDisk::new(1);
    expect_panic(|| {
        let _index = open_bank(tiny_on(&disk));
        panic!("while the index is open");
    });
    assert_eq!(disk.files().len(), 1);
    assert_eq!(BANK.audit_stored(&tiny_on(&disk), PATH), 0);
}

#[test]
fn a_panic_in_any_progress_report_leaves_the_index_without_the_load() {
    let load = |index: &HashIndex, is_new_table: bool, reports_left: u64| {
        let reports_left = AtomicU64::new(reports_left);
        let options = BulkOptions::new().on_progress(move |_| {
            assert!(reports_left.fetch_sub(1, Relaxed) > 0, "in the report");
            ControlFlow::Continue(())
        });
        let mut loader = match is_new_table {
            true => options.add_table::<Map>(index, "loaded")?,
            false => options.merge_into(index.default_table())?,
        };
        (0..300_u64).try_for_each(|key| loader.add(key.to_le_bytes(), [1; 64]))?;
        loader.finish()
    };
    for is_new_table in [false, true] {
        for reports in 0.. {
            let disk = SimDisk::new(1);
            let index = open_bank(tiny_on(&disk));
            if catch_unwind(AssertUnwindSafe(|| load(&index, is_new_table, reports).unwrap()))
                .is_ok()
            {
                assert!(reports > 3);
                break;
            }
            assert_eq!((BANK.audit(&index.snapshot()), index.tables()), (0, vec![]));
            drop(index);
            assert_eq!(BANK.audit_stored(&tiny_on(&disk), PATH), 0);
        }
    }
}

#[test]
fn a_panic_in_the_host_log_callback_stops_writes_and_hides_its_commit() {
    let disk = SimDisk::new(1);
    let index = open_bank(tiny_on(&disk).sync_host_log(|_| panic!("in the callback")));
    let mut batch = Batch::new();
    batch.remove(0_u32.to_le_bytes());
    batch.set_host_position(1);
    expect_panic(|| index.commit(&batch));
    assert_stopped_by_panic(BANK.transfer(&index, 1, Synced));
    assert_eq!(BANK.audit(&index.snapshot()), 0);
    assert!(index.close().is_err());
    assert_eq!(BANK.audit_stored(&tiny_on(&disk), PATH), 0);
}

#[test]
fn a_panic_in_the_background_thread_wakes_the_writers_and_loses_nothing() {
    for calls_before_panic in 0..24 {
        let disk = SimDisk::new(1);
        let index = open_bank(tiny_on(&disk));
        let calls = Arc::new(AtomicU64::new(0));
        disk.observe(move |_, _, _| {
            if thread::current().name() == Some("hashindex-checkpoint") {
                assert!(calls.fetch_add(1, Relaxed) < calls_before_panic, "in the checkpoint");
            }
        });
        let transfer_until_refused = || {
            let results = (0..).map(|seed| BANK.transfer(&index, seed, Synced));
            assert_stopped_by_panic(results.into_iter().find(Result::is_err).unwrap());
        };
        thread::scope(|scope| drop([(); 3].map(|()| scope.spawn(transfer_until_refused))));
        let seen = BANK.audit(&index.snapshot());
        assert!(index.close().is_err());
        disk.stop_observing();
        for image in [disk.after_power_cut(calls_before_panic), disk] {
            assert!(BANK.audit_stored(&tiny_on(&image), PATH) >= seen);
        }
    }
}
