//! What power cuts and kills leave.

use std::sync::mpsc;

use super::*;
use crate::storage::IfExists;
use crate::storage::sim::{CallKind, Moment};

/// Each file as `name=contents`.
fn listing(disk: &SimDisk) -> Vec<u8> {
    let entries = disk.files().into_iter().map(|path| {
        format!("{}={}", path.display(), disk.read_file(&path).unwrap().escape_ascii())
    });
    Vec::from_iter(entries).join(" ").into_bytes()
}

fn rename(disk: &SimDisk, from: &str, to: &str) {
    disk.rename(Path::new(from), Path::new(to), IfExists::Replace).unwrap();
}

#[test]
fn the_sectors_of_a_write_land_in_every_combination() {
    let (disk, file) = disk_with(&[0; 1536]);
    file.write_at(&[1; 1536], 0).unwrap();
    assert_eq!(outcomes(&disk, |image| [0, 512, 1024].map(|at| contents(image)[at])).len(), 8);
    file.sync().unwrap();
    assert_eq!(outcomes(&disk, contents), [vec![1; 1536]].into());
}

#[test]
fn a_sector_holds_any_version_or_a_mix_and_its_other_bytes_stay() {
    let (disk, file) = disk_with(b"<aa>");
    file.write_at(b"bb", 1).unwrap();
    file.write_at(b"cc", 1).unwrap();
    let all = ["<aa>", "<ab>", "<ac>", "<ba>", "<bb>", "<bc>", "<ca>", "<cb>", "<cc>"];
    assert_eq!(outcomes(&disk, contents), any_of(&all));
}

#[test]
fn of_many_writes_all_none_or_just_one_may_be_lost_or_kept() {
    let (disk, file) = disk_with(&[0; 100]);
    (0..100).for_each(|at| assert_eq!(file.write_at(&[1], at).unwrap(), 1));
    let kept = outcomes(&disk, |image| contents(image).iter().sum::<u8>());
    assert!(kept.is_superset(&[0, 1, 50, 99, 100].into()));
}

#[test]
fn lengths_and_bytes_are_lost_apart() {
    let (disk, file) = disk_with(b"a");
    file.write_at(b"b", 1).unwrap();
    file.write_at(b"c", 2).unwrap();
    let all = ["a", "a\0", "ab", "a\0\0", "ab\0", "a\0c", "abc"];
    assert_eq!(outcomes(&disk, contents), any_of(&all));
}

#[test]
fn a_truncation_may_be_lost_until_it_is_synced() {
    let (disk, file) = disk_with(b"abc");
    file.set_size(1).unwrap();
    assert_eq!(outcomes(&disk, contents), any_of(&["a", "abc"]));
    file.set_size(2).unwrap();
    file.sync().unwrap();
    assert_eq!(outcomes(&disk, contents), any_of(&["a\0"]));
}

#[test]
fn names_change_in_any_combination_until_their_own_directory_is_synced() {
    let disk = SimDisk::new(1);
    disk.replace_file("/a", b"1");
    disk.replace_file("/b", b"2");
    disk.replace_file("/c", b"3");
    rename(&disk, "/a", "/b");
    disk.remove(Path::new("/c")).unwrap();
    open(&disk, "/d").sync().unwrap();
    disk.sync_directory(Path::new("/other")).unwrap();
    assert_eq!(outcomes(&disk, listing).len(), 8);
    disk.sync_directory(Path::new("/")).unwrap();
    assert_eq!(outcomes(&disk, listing), any_of(&["/b=1 /d="]));
}

#[test]
fn a_renamed_file_always_has_exactly_one_name() {
    let disk = SimDisk::new(1);
    disk.replace_file("/a", b"1");
    rename(&disk, "/a", "/b");
    rename(&disk, "/b", "/c");
    open(&disk, "/a");
    let all = ["/a=1", "/b=1", "/c=1", "/a= /b=1", "/a= /c=1"];
    assert_eq!(outcomes(&disk, listing), any_of(&all));
}

#[test]
fn an_image_follows_from_its_seed_and_is_independent() {
    let (disk, file) = disk_with(&[0; 9000]);
    file.write_at(&[1; 9000], 0).unwrap();
    for seed in 0..50 {
        let image = disk.after_power_cut(seed);
        let found = contents(&image);
        open(&image, FILE).write_at(&[2; 9000], 0).unwrap();
        assert_eq!(contents(&disk.after_power_cut(seed)), found);
    }
    assert_eq!(contents(&disk), [1; 9000]);
    let image = disk.after_power_cut(5).after_kill(6);
    assert_eq!(
        format!("{image:?}"),
        "SimDisk::new(1), 2 steps, after_power_cut(5), 0 steps, after_kill(6)"
    );
}

#[test]
fn a_kill_keeps_the_cache_unsynced_and_ends_locks_and_pins() {
    let (disk, file) = disk_with(b"a");
    file.write_at(b"b", 0).unwrap();
    assert!(file.try_lock().unwrap());
    file.pin(1).unwrap();
    let image = disk.after_kill(2);
    assert_eq!(contents(&image), b"b");
    assert_eq!(outcomes(&image, contents), any_of(&["a", "b"]));
    let reopened = open(&image, FILE);
    assert!(reopened.try_lock().unwrap() && !reopened.is_pinned(0..2).unwrap());
}

#[test]
fn after_a_scheduled_cut_every_call_fails_without_effect() {
    let (disk, file) = disk_with(b"a");
    disk.cut_power_at(disk.steps() + 1);
    file.write_at(b"b", 0).unwrap();
    assert!(file.sync().is_err() && file.write_at(b"c", 0).is_err() && file.size().is_err());
    assert_eq!(outcomes(&disk, contents), any_of(&["a", "b"]));
    assert_eq!(open(&disk.after_power_cut(0), FILE).size().unwrap(), 1);
}

#[test]
fn the_observer_sees_changes_and_the_trace_sees_all() {
    let (disk, file) = disk_with(b"a");
    let (sender, seen) = mpsc::channel();
    disk.set_tracing(true);
    disk.observe(move |disk, call, moment| {
        sender.send((call.step, moment, contents(disk))).unwrap()
    });
    file.size().unwrap();
    file.write_at(b"b", 0).unwrap();
    disk.stop_observing();
    let expected = [(2, Moment::Before, b"a".to_vec()), (2, Moment::After, b"b".to_vec())];
    assert_eq!(Vec::from_iter(seen), expected);
    let trace = disk.trace();
    let calls = Vec::from_iter(trace.iter().map(|call| (call.kind, call.range.clone())));
    assert_eq!(calls, [(CallKind::Size, None), (CallKind::Write, Some(0..1))]);
    assert_eq!(&*trace[1].path, Path::new(FILE));
}
