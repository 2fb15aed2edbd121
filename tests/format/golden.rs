//! Files that a release wrote open, whole, in every later one.
//!
//! Neither the files in `golden/` nor [`write`], which says what they hold, may ever change. A
//! new format version gets a new folder.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;

use hashindex::kind::{Multi, Ordered};
use hashindex::limits::Geometry;
use hashindex::storage::sim::{CallKind, Moment, SimDisk};
use hashindex::{Checkpoints, HashIndex, ReadMode};
use tempfile::TempDir;

use crate::history::{History, Sizes};
use crate::reader::{Reader, Values};
use crate::tree::PAGE_BYTES;

const CURRENT: &str = "v1";
const RELEASED: [&str; 1] = [CURRENT];

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Closed,
    /// In the middle of a checkpoint, and of a write to the second log.
    Crashed,
}

impl Ending {
    fn file_name(self) -> &'static str {
        if self == Self::Closed { "closed.idx" } else { "crashed.idx" }
    }
}

/// Has a long value, a large set with a branch, a split directory and an overflow.
fn write(ending: Ending) -> History {
    let geometry = Geometry { bucket_pages: 6, min_log_bytes: 24 << 10, ..Geometry::TINY };
    let mut history = History::of_sizes(geometry, Sizes::Modest);
    let mut insert_and_merge = |keys: Range<usize>, round| {
        history.insert(keys, round);
        history.index.checkpoint().unwrap();
    };
    insert_and_merge(0..250, 1);
    insert_and_merge(250..256, 2);
    if ending == Ending::Crashed {
        history.insert(230..510, 3);
        history.remove(20..30);
        history.insert(505..520, 4);
        history.index.checkpoint_step().unwrap();
        history.remove(495..510);
    }
    history
}

fn folder_of(version: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format/golden").join(version)
}

fn copy_of(version: &str) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for entry in folder_of(version).read_dir().unwrap().map(Result::unwrap) {
        fs::write(copy.path().join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
    }
    copy
}

fn values_in(index: &HashIndex, table: &str, key: &[u8]) -> Values {
    let values = index.open_any_table(table).unwrap().values_of(key);
    values.map(|value| value.unwrap().into()).collect()
}

#[track_caller]
fn assert_holds(index: &HashIndex, history: &History) {
    crate::common::verify_recovered(index).unwrap();
    history.assert_read_by(|table, key| values_in(index, table, key));
    assert_eq!(index.iter().count() as u64, history.len(""));
    assert_eq!(index.open_table::<Ordered>("ordered").unwrap().len().unwrap(), history.len(""));
    assert_eq!(index.open_table::<Multi>("multi").unwrap().len().unwrap(), history.len("multi"));
    assert_eq!(index.host_position(), history.index.host_position());
}

#[test]
fn released_files_open_whole_and_take_writes() {
    for ending in [Ending::Closed, Ending::Crashed] {
        let history = write(ending);
        for version in RELEASED {
            for mode in [ReadMode::Mapped, ReadMode::Positioned] {
                let folder = copy_of(version);
                let path = folder.path().join(ending.file_name());
                let options = HashIndex::options().read_mode(mode).checkpoints(Checkpoints::Manual);
                assert_holds(&options.open_read_only(&path).unwrap(), &history);

                let index = options.open(&path).unwrap();
                let is_torn = index.recovery().map(|recovery| recovery.dropped_torn_tail);
                assert_eq!(is_torn, (ending == Ending::Crashed).then_some(true));
                assert_holds(&index, &history);
                index.insert("a later key", "").unwrap();
                index.compact().unwrap();
                index.remove("a later key").unwrap();
                index.close().unwrap();
                assert_holds(&options.open(&path).unwrap(), &history);
            }
        }
    }
}

/// A simulated disk with the files of `version` in its top folder.
fn disk_with(version: &str) -> SimDisk {
    let disk = SimDisk::new(0);
    for entry in folder_of(version).read_dir().unwrap().map(Result::unwrap) {
        disk.replace_file(entry.file_name(), &fs::read(entry.path()).unwrap());
    }
    disk
}

/// The format version in each copy of the root.
fn versions(disk: &SimDisk, path: &str) -> [u8; 2] {
    let file = disk.read_file(path).unwrap();
    [file[16], file[PAGE_BYTES + 16]]
}

#[test]
fn reading_leaves_a_file_at_its_version() {
    let disk = disk_with("v1");
    let options = HashIndex::options().storage(disk.clone());
    let (closed, crashed) = (Ending::Closed.file_name(), Ending::Crashed.file_name());
    let read = |index: hashindex::Result<HashIndex>, path| {
        let index = index.unwrap();
        assert!(index.iter().count() > 0);
        index.close().unwrap();
        assert!(disk.read_file(path) == fs::read(folder_of("v1").join(path)).ok());
    };
    read(options.open_read_only(closed), closed);
    read(options.open_read_only(crashed), crashed);
    read(options.open(closed), closed);
    read(options.clone().keep_log(true).open(closed), closed);
}

#[test]
fn both_roots_are_upgraded_before_a_record_or_page_is_written_and_a_power_cut_loses_nothing() {
    for (ending, starts_with_pages) in
        [(Ending::Closed, false), (Ending::Closed, true), (Ending::Crashed, false)]
    {
        let (history, disk, path) = (write(ending), disk_with("v1"), ending.file_name());
        let options = HashIndex::options().checkpoints(Checkpoints::Manual);
        let (to_test, images) = channel();
        disk.observe(move |disk, call, moment| {
            let cuts = (0..4).map(|seed| disk.after_power_cut(call.step * 4 + seed));
            let is_page = call.range.as_ref().is_some_and(|at| at.start >= 2 * PAGE_BYTES as u64);
            // Recovery writes the old log's own bytes again.
            let is_new = if call.path.ends_with(path) { is_page } else { ending == Ending::Closed };
            if call.kind == CallKind::Write && is_new {
                cuts.for_each(|image| assert_eq!(versions(&image, path), [2, 2]));
            } else if moment == Moment::After {
                cuts.for_each(|image| to_test.send(image).unwrap());
            }
        });
        let index = options.clone().storage(disk.clone()).open(path).unwrap();
        match starts_with_pages {
            true => drop(index.open_or_create_table::<Multi>("later").unwrap()),
            false => index.remove("an absent key").unwrap(),
        }
        disk.stop_observing();
        assert_eq!(versions(&disk, path), [2, 2]);

        let mut seen = Vec::new();
        for image in images {
            seen.push(versions(&image, path).iter().sum::<u8>());
            assert_holds(&options.clone().storage(image).open(path).unwrap(), &history);
        }
        assert!((2..=4).all(|sum| seen.contains(&sum)), "a stage of the upgrade was not cut");
    }
}

#[test]
fn the_current_files_follow_the_format_and_show_all_of_it() {
    for (ending, log_count) in [(Ending::Closed, 0), (Ending::Crashed, 2)] {
        let reader = Reader::open(&folder_of(CURRENT).join(ending.file_name()));
        write(ending).assert_read_by(|table, key| reader.get(table, key));
        assert_eq!(reader.log_count, log_count);
        let buckets = &reader.table("").buckets;
        assert!(buckets.len() > 1 && buckets.iter().any(|bucket| bucket.overflow.height > 0));
    }
}

#[test]
#[ignore = "run once, for the release of a format version"]
fn write_the_current_files() {
    let folder = folder_of(CURRENT);
    fs::create_dir(&folder).expect("released files are never replaced");
    let closed = write(Ending::Closed);
    closed.index.clone().close().unwrap();
    fs::copy(&closed.path, folder.join(Ending::Closed.file_name())).unwrap();

    let (crashed, path) = (write(Ending::Crashed), folder.join(Ending::Crashed.file_name()));
    const TORN: &[u8] = b"this commit was cut off";
    crashed.index.insert(TORN, "").unwrap();
    fs::copy(&crashed.path, &path).unwrap();
    for extension in ["hashindex-log0", "hashindex-log1"] {
        let log = fs::read(crashed.path.with_added_extension(extension)).unwrap();
        let cut = log.windows(TORN.len()).position(|bytes| bytes == TORN).unwrap_or(log.len());
        fs::write(path.with_added_extension(extension), &log[..cut]).unwrap();
    }
}
