//! Writes an index through the crate, and remembers what each key should hold.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use hashindex::kind::{Fingerprints, Multi, Ordered};
use hashindex::limits::Geometry;
use hashindex::{Batch, Checkpoints, Durability, HashIndex, Table};
use tempfile::TempDir;

use crate::reader::{Reader, Values};

pub const TABLES: [&str; 4] = ["", "ordered", "multi", "fingerprints"];

pub struct History {
    pub index: HashIndex,
    pub path: PathBuf,
    ordered: Table<Ordered>,
    multi: Table<Multi>,
    fingerprints: Table<Fingerprints>,
    /// Removed keys stay, with no values.
    expected: BTreeMap<(&'static str, Vec<u8>), Values>,
    sizes: Sizes,
    _folder: TempDir,
}

/// Keys of many lengths, among them the empty one, and many that start alike.
fn key(n: usize) -> Vec<u8> {
    match n {
        0 => Vec::new(),
        _ if n.is_multiple_of(3) => format!("a long front that is shared/{n}").into(),
        _ => n.to_string().into(),
    }
}

/// How much the rare long values and large sets take.
#[derive(Clone, Copy)]
pub enum Sizes {
    Generous,
    /// For files that are kept in the repository. These never change.
    Modest,
}

impl Sizes {
    /// Most fit a leaf. A few need a leaf of several pages, or a block of their own.
    fn value(self, n: usize, round: u8) -> Vec<u8> {
        let long: &[usize] = match self {
            Self::Generous => &[12_288, 12_289, 40_000],
            Self::Modest => &[5000, 12_289],
        };
        vec![round ^ n as u8; long.get(n % 500).copied().unwrap_or(n % 200)]
    }

    /// Most sets fit a leaf. A few need a tree, of one long leaf or with a branch.
    fn members(self, n: usize, round: u8) -> impl Iterator<Item = Vec<u8>> {
        let large = match self {
            Self::Generous => [1, 2000, 5000],
            Self::Modest => [1, 300, 3200],
        };
        let count = large.get(n % 2000).copied().unwrap_or(1 + n % 3);
        (0..count).map(move |member| format!("row {round}/{member}").into())
    }
}

impl History {
    /// The index keeps its log when it closes.
    pub fn new(geometry: Geometry) -> Self {
        Self::of_sizes(geometry, Sizes::Generous)
    }

    pub fn of_sizes(geometry: Geometry, sizes: Sizes) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("test.idx");
        let options = HashIndex::options().hash_secret(7).geometry(geometry).keep_log(true);
        let options = options.checkpoints(Checkpoints::Manual).durability(Durability::Flushed);
        let index = options.open_or_create(&path).unwrap();
        Self {
            ordered: index.open_or_create_table("ordered").unwrap(),
            multi: index.open_or_create_table("multi").unwrap(),
            fingerprints: index.open_or_create_table("fingerprints").unwrap(),
            expected: BTreeMap::new(),
            sizes,
            index,
            path,
            _folder: folder,
        }
    }

    fn values(&mut self, table: &'static str, key: &[u8]) -> &mut Values {
        self.expected.entry((table, key.to_vec())).or_default()
    }

    /// Writes these keys to every table in one commit, whose host position is `round`.
    pub fn insert(&mut self, keys: Range<usize>, round: u8) {
        let (mut batch, sizes) = (Batch::new(), self.sizes);
        for n in keys {
            let (key, value) = (key(n), sizes.value(n, round));
            batch.insert(&key, &value);
            batch.table(&self.ordered).insert(&key, &value);
            for member in sizes.members(n, round) {
                batch.table(&self.multi).insert(&key, &member);
                batch.table(&self.fingerprints).insert(&key, &member);
            }
            for table in ["", "ordered"] {
                *self.values(table, &key) = [value.clone()].into();
            }
            for table in ["multi", "fingerprints"] {
                self.values(table, &key).extend(sizes.members(n, round));
            }
        }
        batch.set_host_position(round.into());
        self.index.commit(&batch).unwrap();
    }

    /// Removes these keys, or from the fingerprint table one member of each.
    pub fn remove(&mut self, keys: Range<usize>) {
        let mut batch = Batch::new();
        for key in keys.map(key) {
            batch.remove(&key);
            batch.table(&self.ordered).remove(&key);
            batch.table(&self.multi).remove_all(&key);
            ["", "ordered", "multi"].into_iter().for_each(|table| self.values(table, &key).clear());
            if let Some(member) = self.values("fingerprints", &key).pop_first() {
                batch.table(&self.fingerprints).remove_pair(&key, member);
            }
        }
        self.index.commit(&batch).unwrap();
    }

    pub fn clear_multimap(&mut self) {
        self.multi.clear().unwrap();
        let of_multimap = self.expected.iter_mut().filter(|((table, _), _)| *table == "multi");
        of_multimap.for_each(|(_, values)| values.clear());
    }

    pub fn len(&self, name: &str) -> u64 {
        let of_table = self.expected.iter().filter(|((table, _), _)| *table == name);
        of_table.map(|(_, values)| values.len() as u64).sum()
    }

    #[track_caller]
    pub fn assert_read_by(&self, get: impl Fn(&str, &[u8]) -> Values) {
        for ((table, key), values) in &self.expected {
            assert!(get(table, key) == *values, "{} in {table:?}", key.escape_ascii());
        }
    }

    /// Opens the files as they are now, and asserts that every key reads as it should.
    #[track_caller]
    pub fn read_back(&self) -> Reader {
        let reader = Reader::open(&self.path);
        self.assert_read_by(|table, key| reader.get(table, key));
        reader
    }
}
