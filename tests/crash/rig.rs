//! A simulated disk for tests that spell out their own keys.

use std::ops::Range;
use std::path::PathBuf;

use hashindex::storage::sim::{Call, SimDisk};
use hashindex::storage::{OpenMode, Storage};
use hashindex::{Batch, Durability, HashIndex, Options};

use crate::machine::{PATH, READ_MODES, Setup, is_log};

pub struct Rig {
    pub disk: SimDisk,
    pub setup: Setup,
}

impl Rig {
    /// An empty disk for each read mode.
    pub fn each() -> [Self; 2] {
        READ_MODES.map(|read_mode| Self { disk: SimDisk::new(0), setup: Setup::new(read_mode) })
    }

    pub fn options(&self) -> Options {
        self.setup.options(&self.disk)
    }

    pub fn open(&self) -> HashIndex {
        self.options().open_or_create(PATH).unwrap()
    }

    pub fn killed(&self) -> Self {
        Self { disk: self.disk.fork(), setup: self.setup }
    }

    pub fn logs(&self) -> Vec<PathBuf> {
        self.disk.files().into_iter().filter(|path| is_log(path)).collect()
    }

    pub fn edit_first_log(&self, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.first_log();
        edit(&mut bytes);
        self.disk.replace_file(&self.logs()[0], &bytes);
    }

    /// Changes the file in place, so that open handles and their maps see it.
    pub fn overwrite_first_log(&self, offset: usize, bytes: &[u8]) {
        let log = self.disk.open(&self.logs()[0], OpenMode::Write).unwrap();
        assert_eq!(log.write_at(bytes, offset as u64).unwrap(), bytes.len());
    }

    pub fn first_log(&self) -> Vec<u8> {
        self.disk.read_file(&self.logs()[0]).unwrap()
    }

    /// The calls of `work` that change the disk.
    pub fn changes_of(&self, work: impl FnOnce()) -> Vec<Call> {
        let first_step = self.disk.steps();
        self.disk.set_tracing(true);
        work();
        let calls = self.disk.trace().into_iter();
        calls.filter(|call| call.step >= first_step && call.kind.changes_state()).collect()
    }
}

/// Twenty entries fill a page, and forty a log.
pub fn put(index: &HashIndex, keys: Range<u32>, filler: u8, durability: Durability) {
    let mut batch = Batch::new();
    keys.for_each(|key| batch.insert(key.to_be_bytes(), [filler; 200]));
    index.commit_with(&batch, durability).unwrap();
}

/// Whether the index holds what `put` gave it, and nothing else.
pub fn holds(index: &HashIndex, mut keys: Range<u32>, filler: u8) -> bool {
    index.len().unwrap() == keys.len() as u64
        && keys.all(|key| index.get(key.to_be_bytes()).unwrap().is_some_and(|v| v == [filler; 200]))
}
