//! The counters, against what the disk saw.

use std::sync::mpsc::channel;

use hashindex::storage::sim::{Call, CallKind, Fault, SimDisk};
use hashindex::{Batch, Checkpoints, Metrics};

use crate::{PATH, tiny_on};

#[test]
fn metrics_count_what_the_disk_saw() {
    let disk = SimDisk::new(1);
    disk.set_tracing(true);
    let index = tiny_on(&disk).checkpoints(Checkpoints::Manual).open_or_create(PATH).unwrap();
    (0..300_u32).for_each(|key| index.insert(key.to_be_bytes(), [1; 200]).unwrap());
    index.commit(&Batch::new()).unwrap();
    let (metrics, calls) = (index.metrics(), disk.trace());
    let written = |call: &Call| call.range.clone().filter(|_| call.kind == CallKind::Write);
    let bytes: u64 = calls.iter().filter_map(written).map(|range| range.end - range.start).sum();
    let syncs = calls.iter().filter(|call| call.kind.is_sync()).count() as u64;
    assert_eq!((metrics.commits, metrics.syncs, metrics.bytes_written), (300, syncs, bytes));
    assert!(metrics.checkpoints > 3 && !metrics.time_stalled.is_zero());
    let stats = index.stats().unwrap();
    assert_eq!(metrics.log_bytes, stats.log_bytes);
    assert!((stats.memory_bytes / 2..=stats.memory_bytes).contains(&metrics.memory_bytes));

    index.checkpoint().unwrap();
    assert!(index.metrics().log_bytes == 0 && index.metrics().checkpoints > metrics.checkpoints);
}

#[test]
fn metrics_wait_for_no_lock_and_tell_that_writes_have_stopped() {
    let disk = SimDisk::new(1);
    let index = tiny_on(&disk).open_or_create(PATH).unwrap();
    let (watcher, (sender, seen)) = (index.clone(), channel::<Metrics>());
    // A large commit is written under the journal's lock, and a root under the store's.
    disk.observe(move |_, _, _| sender.send(watcher.metrics()).unwrap());
    let mut batch = Batch::new();
    (0..300_u32).for_each(|key| batch.insert(key.to_be_bytes(), ""));
    index.commit(&batch).unwrap();
    index.checkpoint().unwrap();
    disk.observe(|disk, call, _| disk.fail_at(call.step, Fault::Io));
    assert!(seen.iter().map(|metrics| metrics.bytes_written).is_sorted());

    assert!(!index.metrics().has_stopped_writes);
    index.commit(&batch).unwrap_err();
    assert!(index.metrics().has_stopped_writes);
}
