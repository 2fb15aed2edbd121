//! A folder of shards under a manifest.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZero;
use std::path::Path;

use hashindex::sharded::{MAX_SHARDS, Manifest, ShardFile, ShardedBuild, ShardedIndex, shard_of};
use hashindex::{BulkOptions, Error, HashIndex};

use crate::{assert_fails, key};

const KEYS: u64 = 500;

/// Builds one shard, in which each key's value is itself plus the version.
fn task(folder: &Path, build: ShardedBuild, shard: u32) -> ShardFile {
    let mut loader = build.loader(folder, shard, &BulkOptions::new()).unwrap();
    for n in (0..KEYS).filter(|&n| shard_of(key(n), build.shard_count()) == shard) {
        loader.add(key(n), key(n + build.version())).unwrap();
    }
    loader.finish().unwrap()
}

fn unpublished(folder: &Path, shard_count: u32) -> Manifest {
    let build = ShardedBuild::next_in(folder, shard_count).unwrap();
    build.manifest((0..shard_count).map(|shard| task(folder, build, shard)), "schema").unwrap()
}

fn publish(folder: &Path, shard_count: u32) -> Manifest {
    let manifest = unpublished(folder, shard_count);
    manifest.publish(folder).unwrap();
    manifest
}

#[track_caller]
fn assert_reads(index: &ShardedIndex, version: u64) {
    let many = index.get_many((0..KEYS + 50).map(key)).unwrap();
    for (n, found) in (0..KEYS + 50).zip(many) {
        let expected = (n < KEYS).then(|| key(n + version)[..].into());
        assert_eq!((index.get(key(n)).unwrap(), found), (expected.clone(), expected));
    }
    assert_eq!(index.len(), KEYS);
}

fn shard_names(folder: &Path) -> BTreeSet<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).filter(|name| name.contains("-shard")).collect()
}

fn listed(manifests: &[&Manifest]) -> BTreeSet<String> {
    manifests.iter().flat_map(|manifest| manifest.files()).map(|file| file.name.clone()).collect()
}

#[test]
fn the_shard_function_never_changes() {
    let shards = ["", "ada", "alan", "grace"].map(|key| shard_of(key, 1000));
    assert_eq!(shards, [652, 939, 24, 886]);
}

#[test]
fn every_key_is_found_however_few_shards_stay_open() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = publish(folder.path(), 7);
    let index = ShardedIndex::open(&folder).unwrap();
    assert_eq!((index.manifest(), manifest.metadata()), (&manifest, &b"schema"[..]));
    assert_reads(&index, 1);
    let index = ShardedIndex::open(&folder).unwrap().most_open_shards(NonZero::new(2).unwrap());
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| assert_reads(&index, 1))));
}

#[test]
fn a_version_appears_whole_and_the_one_before_stays_readable() {
    let folder = tempfile::tempdir().unwrap();
    let folder = &folder.path().join("new");
    let first = unpublished(folder, 3);
    assert_fails!(ShardedIndex::open(folder), Error::Sharding { .. });
    first.publish(folder).unwrap();
    let second = unpublished(folder, 5);
    let [early, late] = [(); 2].map(|()| ShardedIndex::open(folder).unwrap());
    second.publish(folder).unwrap();
    assert_reads(&early, 1);
    assert_reads(&ShardedIndex::open(folder).unwrap(), 2);

    let third = publish(folder, 2);
    assert_eq!(shard_names(folder), listed(&[&second, &third]));
    assert_fails!(late.get(key(0)), Error::Sharding { problem, .. } if problem.contains("again"));
}

#[test]
fn repeated_tasks_and_publishing_do_no_harm_and_leave_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("notes.idx"), "mine").unwrap();
    let build = ShardedBuild::next_in(folder, 2).unwrap();
    let manifest =
        build.manifest([0, 1, 1, 0].map(|shard| task(folder, build, shard)), "").unwrap();
    let draft = build.file_name(1).unwrap() + ".hashindex-new";
    fs::write(folder.join(draft), "left by a killed task").unwrap();
    for _ in 0..2 {
        manifest.publish(folder).unwrap();
    }
    assert_reads(&ShardedIndex::open(folder).unwrap(), 1);
    assert_eq!(shard_names(folder), listed(&[&manifest]));
    assert!(folder.join("notes.idx").exists());
}

#[test]
fn of_two_builds_at_once_the_first_to_publish_wins() {
    let folder = tempfile::tempdir().unwrap();
    let [slow, quick] = [2, 3].map(|shard_count| unpublished(folder.path(), shard_count));
    quick.publish(&folder).unwrap();
    assert_fails!(slow.publish(&folder), Error::Sharding { .. });
    assert_eq!(ShardedIndex::open(&folder).unwrap().manifest(), &quick);
}

#[test]
fn a_build_that_would_lose_keys_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    for shard_count in [0, MAX_SHARDS + 1] {
        assert_fails!(ShardedBuild::new(1, shard_count), Error::InvalidInput { .. });
    }
    let build = ShardedBuild::next_in(folder, 2).unwrap();
    let mut loader = build.loader(folder, 1 - shard_of("ada", 2), &BulkOptions::new()).unwrap();
    assert_fails!(loader.add("ada", ""), Error::InvalidInput { .. });

    let files = [0, 1].map(|shard| task(folder, build, shard));
    assert_fails!(build.manifest([files[0].clone()], ""), Error::InvalidInput { .. });
    let later = ShardedBuild::new(2, 2).unwrap();
    assert_fails!(later.manifest(files.clone(), ""), Error::InvalidInput { .. });
    let narrower = ShardedBuild::new(1, 1).unwrap();
    assert_fails!(narrower.manifest([files[0].clone()], ""), Error::InvalidInput { .. });
    fs::write(folder.join(&files[1].name), "cut short").unwrap();
    assert_fails!(build.manifest(files, "").unwrap().publish(folder), Error::Sharding { .. });
}

#[test]
fn a_shard_that_is_not_the_listed_one_gives_no_answers() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = publish(folder.path(), 1);
    HashIndex::open(folder.path().join(&manifest.files()[0].name)).unwrap().remove(key(3)).unwrap();
    assert_fails!(ShardedIndex::open(&folder).unwrap().get(key(3)), Error::Sharding { .. });
}

#[test]
fn a_manifest_names_no_file_outside_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    publish(folder.path(), 1);
    let manifest = HashIndex::open(folder.path().join(Manifest::FILE_NAME)).unwrap();
    manifest.insert(0_u32.to_be_bytes(), [&[0; 16][..], b"../other.idx"].concat()).unwrap();
    manifest.close().unwrap();
    assert_fails!(ShardedIndex::open(&folder), Error::Sharding { .. });
}
