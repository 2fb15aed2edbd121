//! Readers and writers in real processes, which are killed at random.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Lines};
#[cfg(unix)]
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use fastrand::Rng;
use hashindex::{Durability, HashIndex, IfExists, Options, ReadMode};
use tempfile::TempDir;

use crate::history::{check, check_snapshot, commit, last_commit, threadless, write_for_ever};

const ROLE: &str = "HASHINDEX_TEST_ROLE";
const INDEX: &str = "HASHINDEX_TEST_INDEX";
/// Names another build of these tests to run as the child, such as a 32-bit one.
const PEER: &str = "HASHINDEX_TEST_PEER";
/// Names the emulator that the child needs.
const RUNNER: &str = "HASHINDEX_TEST_RUNNER";

/// This test binary, running [`child_process`]. Dropping it kills it.
struct Process {
    child: Child,
    reports: Lines<BufReader<ChildStdout>>,
}

impl Process {
    fn start(role: &str, path: &Path) -> Self {
        let program = std::env::var_os(PEER).unwrap_or(std::env::current_exe().unwrap().into());
        let mut words = std::env::var_os(RUNNER).into_iter().chain([program]);
        let mut child = Command::new(words.next().unwrap())
            .args(words)
            .args(["--exact", "processes::child_process", "--ignored", "--nocapture", "--quiet"])
            .env(ROLE, role)
            .env(INDEX, path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { reports: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// The next commit that the process says it has made or checked.
    fn next_commit(&mut self) -> u64 {
        self.reports.find_map(|line| line.unwrap().parse().ok()).expect("the process failed")
    }

    fn wait_for(&mut self, commit: u64) {
        while self.next_commit() < commit {}
    }

    /// Returns the last commit that it reported and nobody read.
    fn kill(mut self) -> Option<u64> {
        self.child.kill().unwrap();
        let status = self.child.wait().unwrap();
        #[cfg(unix)]
        assert_eq!(status.signal(), Some(libc::SIGKILL), "the process failed");
        #[cfg(windows)]
        assert_eq!(status.code(), Some(1), "the process failed");
        self.reports.by_ref().filter_map(|line| line.unwrap().parse().ok()).last()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Each role ends when the test that started it does, as its pipes then close.
#[test]
#[ignore = "the other tests run this as their child process"]
fn child_process() {
    let (Ok(role), Some(path)) = (std::env::var(ROLE), std::env::var_os(INDEX)) else { return };
    let path = Path::new(&path);
    match &*role {
        "writer" => write_for_ever(path, &[Durability::Flushed]),
        "mapped reader" => read_for_ever(path, &threadless()),
        "positioned reader" => read_for_ever(path, &threadless().read_mode(ReadMode::Positioned)),
        _ => {
            let index = threadless().open_read_only(path).unwrap();
            println!("{}", check(&index));
            std::io::stdin().lines().for_each(drop);
        }
    }
}

/// Checks each new snapshot, and older ones again. Takes up a new file when there is one.
fn read_for_ever(path: &Path, options: &Options) {
    let mut index = options.open_read_only(path).unwrap();
    let (mut held, mut seen) = (VecDeque::new(), 0);
    loop {
        if index.is_replaced().unwrap() {
            index = options.open_read_only(path).unwrap();
        }
        index.refresh().unwrap();
        let snapshot = index.snapshot();
        let commit = check(&index);
        assert!(std::mem::replace(&mut seen, commit) <= commit);
        held.push_back((index.clone(), snapshot, commit));
        if held.len() > 3 {
            let (index, snapshot, commit) = held.pop_front().unwrap();
            assert_eq!(check_snapshot(&index, &snapshot), commit);
        }
        println!("{commit}");
    }
}

fn new_index(commit_count: u64) -> (TempDir, PathBuf, HashIndex) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("index");
    let index = threadless().open_or_create(&path).unwrap();
    commit(&index, 1..=commit_count);
    (folder, path, index)
}

#[test]
fn readers_see_whole_commits_while_writers_and_readers_are_killed() {
    let (_folder, path, index) = new_index(1);
    index.close().unwrap();
    let (mut rng, roles) = (Rng::with_seed(1), ["mapped reader", "positioned reader"]);
    let mut readers = Vec::from(roles.map(|role| Process::start(role, &path)));
    let own = threadless().open_read_only(&path).unwrap();
    let mut held = None;
    for round in 0..24 {
        let mut writer = Process::start("writer", &path);
        let mut made = 0;
        for _ in 0..rng.u8(1..12) {
            made = writer.next_commit();
            own.refresh().unwrap();
            assert!(last_commit(&own.snapshot()) >= made, "a refresh missed commit {made}");
        }
        // Held through a writer's crash and another's start, but not always, so space is reused.
        if let Some((snapshot, commit)) = held.take() {
            assert_eq!(check_snapshot(&own, &snapshot), commit);
        } else {
            held = Some((own.snapshot(), last_commit(&own.snapshot())));
        }
        std::thread::sleep(std::time::Duration::from_micros(rng.u64(..20_000)));
        made = writer.kill().unwrap_or(made);

        own.refresh().unwrap();
        assert!((made..=made + 1).contains(&check(&own)));
        readers.iter_mut().for_each(|reader| reader.wait_for(made));
        if rng.bool() {
            readers.remove(0).kill();
            readers.push(Process::start(roles[round % 2], &path));
        }
    }
    readers.into_iter().for_each(|reader| _ = reader.kill());
    check(&threadless().open(&path).unwrap());
}

#[test]
fn a_reader_sees_nothing_new_until_it_asks() {
    let (_folder, path, index) = new_index(10);
    index.close().unwrap();
    let reader = threadless().open_read_only(&path).unwrap();
    let mut writer = Process::start("writer", &path);
    writer.wait_for(150);
    assert_eq!(check(&reader), 10);
    reader.refresh().unwrap();
    assert!(check(&reader) >= 150);
    writer.kill();
}

#[test]
fn a_killed_readers_pages_come_free() {
    let (_folder, path, index) = new_index(60);
    index.checkpoint().unwrap();
    let mut reader = Process::start("idle reader", &path);
    assert_eq!(reader.next_commit(), 60);
    commit(&index, 61..=90);
    index.compact().unwrap();
    let beside_reader = index.stats().unwrap();
    assert!(beside_reader.pinned_pages > 0);

    reader.kill();
    assert_eq!(index.stats().unwrap().pinned_pages, 0);
    index.compact().unwrap();
    assert!(index.stats().unwrap().pages < beside_reader.pages);
}

#[test]
fn readers_keep_a_replaced_file_until_they_notice() {
    let (folder, _, source) = new_index(0);
    let served = folder.path().join("served");
    commit(&source, 1..=10);
    source.backup(&served, IfExists::Fail).unwrap();
    let unaware = threadless().open_read_only(&served).unwrap();
    let mut readers =
        ["mapped reader", "positioned reader"].map(|role| Process::start(role, &served));
    assert!(!unaware.is_replaced().unwrap());
    for last in (20..=100).step_by(10) {
        commit(&source, last - 9..=last);
        source.backup(&served, IfExists::Replace).unwrap();
        readers.iter_mut().for_each(|reader| reader.wait_for(last));
    }
    readers.into_iter().for_each(|reader| _ = reader.kill());

    // The new file's log is none of the old file's business.
    let writer = threadless().open(&served).unwrap();
    commit(&writer, 101..=102);
    unaware.refresh().unwrap();
    assert!(unaware.is_replaced().unwrap());
    assert_eq!(check(&unaware), 10);
}

#[test]
fn a_reader_keeps_a_replaced_file_that_was_not_closed() {
    let (_folder, path, index) = new_index(1);
    index.close().unwrap();
    let reader = threadless().open_read_only(&path).unwrap();
    let mut writer = Process::start("writer", &path);
    writer.wait_for(5);
    reader.refresh().unwrap();
    let seen = last_commit(&reader.snapshot());
    writer.wait_for(seen + 30);
    writer.kill();

    let (_other_folder, _, other) = new_index(2);
    other.backup(&path, IfExists::Replace).unwrap();
    let new_writer = threadless().open(&path).unwrap();
    commit(&new_writer, 3..=4);
    let refreshed = reader.refresh();
    assert!(matches!(refreshed, Ok(()) | Err(hashindex::Error::Replaced { .. })), "{refreshed:?}");
    assert!(check_snapshot(&reader, &reader.snapshot()) >= seen);
}

#[test]
fn a_snapshot_outlives_its_handle_beside_a_new_writer() {
    for is_writers in [true, false] {
        let (_folder, path, index) = new_index(60);
        let source =
            if is_writers { index.clone() } else { threadless().open_read_only(&path).unwrap() };
        let snapshot = source.snapshot();
        let entries: Vec<_> = snapshot.iter().map(Result::unwrap).collect();
        drop(source);
        index.close().unwrap();
        let mut writer = Process::start("writer", &path);
        writer.wait_for(200);
        assert!(snapshot.iter().map(Result::unwrap).eq(entries));
        writer.kill();
    }
}
