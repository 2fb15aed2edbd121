//! Single failures whose outcome the sweeps are too coarse to pin down.

use std::io;
use std::sync::mpsc::channel;

use hashindex::Durability::{Flushed, Synced};
use hashindex::kind::Map;
use hashindex::storage::sim::{Fault, SimDisk};
use hashindex::{Batch, BulkOptions, Error, Place, ReadMode};

use crate::machine::PATH;
use crate::rig::{Rig, holds, put};

#[test]
fn a_failed_positioned_read_is_an_error_and_the_next_one_succeeds() {
    let [_, rig] = Rig::each();
    assert_eq!(rig.setup.read_mode, ReadMode::Positioned);
    put(&rig.open(), 0..200, 1, Synced);
    let (index, mut failed_reads) = (rig.open(), 0);
    for key in 0..200_u32 {
        let step = rig.disk.steps();
        rig.disk.fail_at(step, Fault::Io);
        match index.get(key.to_be_bytes()) {
            Err(Error::Io { operation: "read", .. }) => failed_reads += 1,
            cached => assert!(cached.unwrap().is_some() && rig.disk.steps() == step),
        }
        assert!(index.contains_key(key.to_be_bytes()).unwrap());
    }
    assert!(failed_reads >= 10);
}

#[test]
fn a_long_log_stays_readable_after_a_failed_sync() {
    let [mut rig, _] = Rig::each();
    rig.setup.geometry.min_log_bytes = 4 << 20;
    let index = rig.open();
    put(&index, 0..9000, 1, Flushed);
    put(&index, 9000..10_000, 1, Flushed);
    rig.disk.fail_at(rig.disk.steps(), Fault::Io);
    index.sync().unwrap_err();
    rig.disk.evict_clean_cache();
    assert!(holds(&index, 0..10_000, 1));
}

#[test]
fn nothing_is_written_when_the_host_cannot_sync_its_log() {
    for rig in Rig::each() {
        let options = rig.options().sync_host_log(|_| Err(io::Error::other("no disk")));
        let index = options.open_or_create(PATH).unwrap();
        put(&index, 0..5, 1, Synced);
        let mut batch = Batch::new();
        batch.insert("key", "value");
        batch.set_host_position(1);
        let calls = rig.changes_of(|| {
            assert!(matches!(index.commit(&batch), Err(Error::HostLog { .. })));
            assert!(matches!(index.close(), Err(Error::WritesStopped { .. })));
        });
        assert_eq!(calls, []);
        assert!(holds(&rig.open(), 0..5, 1));
    }
}

#[test]
fn a_reader_calls_no_position_durable_that_a_power_cut_could_take() {
    for rig in Rig::each() {
        let index = rig.open();
        let reader = rig.options().open_read_only(PATH).unwrap();
        let mut batch = Batch::new();
        batch.set_host_position(7);
        index.commit_with(&batch, Flushed).unwrap();
        reader.refresh().unwrap();
        assert_eq!((reader.host_position(), reader.durable_host_position()), (Some(7), None));
        index.checkpoint().unwrap();
        reader.refresh().unwrap();
        assert_eq!(reader.durable_host_position(), Some(7));
    }
}

#[test]
fn a_torn_tail_is_reported_by_one_recovery_only() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..1, 1, Flushed);
        let mut rig = rig.killed();
        rig.edit_first_log(|bytes| bytes[100] ^= 1);
        for is_first in [true, false] {
            let index = rig.open();
            assert_eq!(index.recovery().unwrap().dropped_torn_tail, is_first);
            rig = rig.killed();
        }
    }
}

#[test]
fn a_write_may_end_anywhere_about_the_end_of_a_read_of_the_log() {
    const READ_BYTES: usize = 128 << 10;
    for mut rig in Rig::each() {
        rig.setup.geometry.min_log_bytes = 1 << 20;
        rig.setup.geometry.direct_value_bytes = usize::MAX;
        for value_bytes in READ_BYTES - 120..READ_BYTES {
            let rig = rig.killed();
            let options = rig.options().memory_bytes(64 << 20).keep_log(true);
            let index = options.open_or_create(PATH).unwrap();
            index.insert("first", "").unwrap();
            let reader = rig.options().open_read_only(PATH).unwrap();
            index.insert("long", vec![1; value_bytes]).unwrap();
            index.insert("last", "").unwrap();
            reader.refresh().unwrap();
            assert_eq!(reader.len().unwrap(), 3, "{value_bytes}");

            let (sound, damaged) = (rig.killed(), rig.killed());
            damaged.edit_first_log(|bytes| bytes[1000] ^= 1);
            assert!(matches!(damaged.options().open(PATH), Err(Error::Damaged(_))));
            let recovered = sound.options().open_read_only(PATH).unwrap();
            assert!(
                recovered.len().unwrap() == 3 && !recovered.recovery().unwrap().dropped_torn_tail
            );
        }
    }
}

#[test]
fn closing_gives_back_the_pages_of_a_load_that_was_killed() {
    for rig in Rig::each() {
        let index = rig.open();
        let mut loader = BulkOptions::new().add_table::<Map>(&index, "loaded").unwrap();
        (0..2000_u32).for_each(|key| loader.add(key.to_be_bytes(), [1; 200]).unwrap());
        let size = |disk: &SimDisk| disk.read_file(PATH).unwrap().len();
        let (to_test, images) = channel();
        rig.disk.observe(move |disk, call, _| {
            if call.kind.is_sync() && size(disk) > 200 << 10 {
                to_test.send(disk.fork()).unwrap();
                disk.stop_observing();
            }
        });
        loader.finish().unwrap();

        let killed = Rig { disk: images.try_recv().unwrap(), setup: rig.setup };
        let index = killed.open();
        assert_eq!(index.tables(), []);
        index.close().unwrap();
        assert!(size(&killed.disk) < 80 << 10);
    }
}

#[test]
fn damage_to_an_open_log_never_passes_into_the_pages() {
    for rig in Rig::each() {
        let index = rig.open();
        put(&index, 0..30, 1, Synced);
        rig.overwrite_first_log(100, &[0]);
        let assert_refused = |result| {
            let Err(Error::Damaged(all)) = result else { panic!("{result:?}") };
            assert_eq!(all[0].place, Place::Log { offset: 31 });
        };
        assert_refused(index.verify());
        match rig.setup.read_mode {
            ReadMode::Mapped => assert_refused(index.checkpoint()),
            // The copy in memory is sound.
            _ => assert!(index.checkpoint().is_ok() && holds(&index, 0..30, 1)),
        }
    }
}
