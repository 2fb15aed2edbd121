//! The root, the catalogue, the directory and the free map, and lookups through them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::bytes::{Input, hash, prefix};
use crate::log::{self, ADD_MEMBER, HOST_POSITION, INSERT, Mark, REMOVE, REMOVE_MEMBER, Record};
use crate::tree::{Entry, File, PAGE_BYTES, Pointer, Tree};

const LOAN: usize = 0xffff_ffff;
const MULTI: u32 = 1;
const FINGERPRINTS: u32 = 2;
const ORDERED: u32 = 3;

/// A key's set, or its one value, or nothing.
pub type Values = BTreeSet<Vec<u8>>;

pub struct Reader {
    pub file: File,
    pub page_count: usize,
    pub log_count: usize,
    /// How far the witness says that the last log is synced.
    pub witnessed: Option<usize>,
    pub host_position: Option<u64>,
    hash_secret: Vec<u8>,
    hash_mask: u64,
    free_map: Pointer,
    tables: Vec<Table>,
    records: Vec<Record>,
}

pub struct Table {
    id: u32,
    name: Option<Vec<u8>>,
    pub types: Option<[Vec<u8>; 2]>,
    /// The keys, or the pairs of a table of sets, that are in the pages.
    pub stored_len: u64,
    cleared_at: u64,
    fingerprint_secret: Vec<u8>,
    /// Of the buckets `n..2n`.
    pub buckets: Vec<Bucket>,
}

#[derive(Clone, Copy, Default)]
pub struct Bucket {
    pub main: Tree,
    pub overflow: Tree,
    pub shadows: bool,
}

impl Input<'_> {
    fn bucket(&mut self) -> Bucket {
        let (main, mut overflow) = (self.tree(), self.tree());
        let shadows = overflow.height >= 128;
        overflow.height %= 128;
        Bucket { main, overflow, shadows }
    }
}

impl Reader {
    pub fn open(path: &Path) -> Self {
        let (pages_read, cells_read) = Default::default();
        let file = File { bytes: fs::read(path).unwrap(), pages_read, cells_read };
        let mut root = newest_root(&file.bytes);
        let (_sequence, hash_secret) = (root.number(8), root.bytes(16).to_vec());
        let (hash_mask, page_count, _last_serial) = (root.number(8), root.size(4), root.number(4));
        let (catalogue, free_map) = (root.tree(), root.pointer());
        let mut host_position = (root.number(1) == 1).then_some(root.number(8));
        let (first_generation, log_count) = (root.number(8), root.size(1));

        let witness_page = Input(&root.0[48 + 5..]).size(4);
        let witness = file.bytes.get(witness_page * PAGE_BYTES..).filter(|_| witness_page > 0);
        let (mut records, mut last_mark, mut witnessed) = (Vec::new(), 0, None);
        for (generation, number) in (first_generation..).zip(1..=log_count) {
            let [id, salt, len, crc] = [8, 8, 4, 4].map(|len| root.number(len));
            let mark = Mark { id, salt, len: len as usize, crc };
            let path = path.with_added_extension(format!("hashindex-log{}", generation % 2));
            let is_last = number == log_count;
            last_mark = generation << 31 | len;
            let (logged, end) = log::read(&fs::read(path).unwrap(), generation, &mark, is_last);
            witnessed = witness.filter(|_| is_last).and_then(|page| log::witnessed(page, &mark));
            assert!(witnessed <= Some(end), "the log has lost synced commits");
            for record in logged {
                if record.op == HOST_POSITION && record.position >= last_mark {
                    host_position = Some(Input(&record.value).number(8));
                }
                records.push(record);
            }
        }

        let descriptors = file.all_entries(catalogue).into_iter();
        let mut tables: Vec<_> = descriptors.map(|entry| Table::read(&file, entry)).collect();
        if tables.first().is_none_or(|table| table.id != 0) {
            tables.push(Table::empty(0));
        }
        for record in records.iter().filter(|record| record.position >= last_mark) {
            change_list(&mut tables, record);
        }
        Self {
            file,
            page_count,
            log_count,
            witnessed,
            host_position,
            hash_secret,
            hash_mask,
            free_map,
            tables,
            records,
        }
    }

    pub fn table(&self, name: &str) -> &Table {
        let is_named = |table: &&Table| table.name.as_deref() == Some(name.as_bytes());
        self.tables.iter().find(is_named).expect("the catalogue lists the table")
    }

    pub fn names(&self) -> BTreeSet<&[u8]> {
        self.tables.iter().filter_map(|table| table.name.as_deref()).collect()
    }

    pub fn free_pages(&self) -> BTreeSet<usize> {
        let runs = self.free_map_parts().0.chunks(8).map(Input);
        let runs = runs.map(|mut run| run.size(4)..run.size(4));
        runs.take_while(|run| run.start != LOAN).flatten().collect()
    }

    /// The pages that are lent to either log.
    pub fn lent_pages(&self) -> BTreeSet<usize> {
        let runs = self.free_map_parts().0.chunks(8).map(Input);
        let runs = runs.map(|mut run| run.size(4)..run.size(4));
        runs.skip_while(|run| run.start != LOAN).flatten().collect()
    }

    /// The number of dead cells in each page that has some.
    pub fn dead_cells(&self) -> BTreeMap<usize, u8> {
        let groups = self.free_map_parts().1.chunks(36).map(Input);
        let counts = groups.flat_map(|mut group| (32 * group.size(4)..).zip(group.0.to_vec()));
        counts.filter(|&(_, count)| count > 0).collect()
    }

    /// The runs and the groups.
    fn free_map_parts(&self) -> (&[u8], &[u8]) {
        let map = self.file.block(self.free_map);
        match map.chunks(8).position(|run| run == [0, 0, 0, 0, 1, 0, 0, 0]) {
            Some(index) => (&map[..8 * index], &map[8 * index + 8..]),
            None => (map, &[]),
        }
    }

    pub fn get(&self, name: &str, key: &[u8]) -> Values {
        let table = self.table(name);
        let key = match table.id % 4 {
            FINGERPRINTS => hash(&table.fingerprint_secret, key).to_be_bytes().to_vec(),
            _ => key.to_vec(),
        };
        let mut values = self.stored(table, &key);
        let is_about_key = |record: &&Record| {
            record.table == table.id && record.position >= table.cleared_at && record.key == key
        };
        for record in self.records.iter().filter(is_about_key) {
            match record.op {
                INSERT => values = [record.value.clone()].into(),
                log::INSERT_LONG => {
                    values = [self.file.long_value(Input(&record.value).pointer()).to_vec()].into();
                }
                REMOVE => values.clear(),
                ADD_MEMBER => _ = values.insert(record.value.clone()),
                REMOVE_MEMBER => _ = values.remove(&record.value),
                _ => {}
            }
        }
        values
    }

    fn stored(&self, table: &Table, key: &[u8]) -> Values {
        let rank = match table.id % 4 {
            ORDERED => prefix(key),
            _ => hash(&self.hash_secret, key) & self.hash_mask,
        };
        let Bucket { main, overflow, shadows } = table.bucket(rank);
        let [in_main, in_overflow] = [main, overflow].map(|tree| self.file.find(tree, rank, key));
        assert!(in_overflow.is_none() || in_main.is_none_or(|old| shadows && !old.is_external));
        let is_tombstone = |entry: &Entry<'_>| entry.is_external && entry.value.is_empty();
        match in_overflow.or(in_main).filter(|entry| !is_tombstone(entry)) {
            Some(entry) if matches!(table.id % 4, MULTI | FINGERPRINTS) => self.members(entry),
            found => found.map(|entry| self.file.value(entry).to_vec()).into_iter().collect(),
        }
    }

    fn members(&self, entry: Entry<'_>) -> Values {
        let mut input = Input(entry.value);
        let members: Vec<_> = if entry.is_external {
            let entries = self.file.all_entries(input.tree());
            assert_eq!(entries.len(), input.size(8));
            entries.iter().map(|entry| entry.key).collect()
        } else {
            std::iter::from_fn(|| input.varint().map(|len| input.bytes(len))).collect()
        };
        assert!(members.is_sorted());
        members.into_iter().map(Vec::from).collect()
    }
}

fn change_list(tables: &mut Vec<Table>, record: &Record) {
    let Record { op, table: id, position, key, value } = record;
    let emptied = |name, fingerprint_secret| Table {
        name,
        fingerprint_secret,
        cleared_at: *position,
        ..Table::empty(*id)
    };
    match (*op, tables.iter_mut().find(|table| table.id == *id)) {
        (log::CREATE_TABLE, _) => tables.push(emptied(Some(key.clone()), value.clone())),
        (log::RENAME_TABLE, Some(table)) => table.name = Some(key.clone()),
        (log::SET_TYPES, Some(table)) => table.types = Some([key.clone(), value.clone()]),
        (log::CLEAR_TABLE, Some(table)) => {
            let empty = emptied(table.name.take(), table.fingerprint_secret.clone());
            *table = Table { types: table.types.take(), ..empty };
        }
        (log::DROP_TABLE, _) => tables.retain(|table| table.id != *id),
        _ => {}
    }
}

/// What follows the frame in the newest intact copy.
fn newest_root(file: &[u8]) -> Input<'_> {
    let is_intact = |page: &&[u8]| {
        page.starts_with(b"hashindex\r\n\x1a")
            && page[12..16] == crc32fast::hash(&page[16..]).to_le_bytes()
    };
    let copies = file.chunks(PAGE_BYTES).take(2).filter(is_intact);
    let page = copies.max_by_key(|page| Input(&page[24..]).number(8)).expect("a copy is intact");
    let mut root = Input(&page[16..]);
    assert!(matches!((root.number(4), root.number(4)), (1 | 2, 0)), "the version and the features");
    root
}

impl Table {
    fn read(file: &File, entry: Entry<'_>) -> Self {
        let id = u32::from_be_bytes(entry.key.try_into().unwrap());
        let mut input = Input(file.value(entry));
        let [entries, _pages, _bytes, members, cleared_at] = [8; 5].map(|len| input.number(len));
        let fingerprint_secret = input.bytes(16).to_vec();
        let [bucket_count, flags] = [4, 1].map(|len| input.size(len));
        let mut text = || {
            let len = input.size(1);
            input.bytes(len).to_vec()
        };
        let name = (flags & 1 != 0).then_some(text());
        let types = (flags & 2 != 0).then(|| [text(), text()]);
        let buckets = read_directory(file, bucket_count, input);
        let stored_len = if matches!(id % 4, MULTI | FINGERPRINTS) { members } else { entries };
        Self { id, name, types, stored_len, cleared_at, fingerprint_secret, buckets }
    }

    fn empty(id: u32) -> Self {
        Self {
            id,
            types: None,
            name: Some(Vec::new()),
            stored_len: 0,
            cleared_at: 0,
            fingerprint_secret: Vec::new(),
            buckets: vec![Bucket::default()],
        }
    }

    fn bucket(&self, rank: u64) -> Bucket {
        let count = self.buckets.len();
        let bits = count.ilog2() + 1;
        let if_split = 1 << bits | (rank >> (64 - bits)) as usize;
        self.buckets[if if_split < 2 * count { if_split } else { if_split / 2 } - count]
    }
}

fn read_directory(file: &File, count: usize, mut input: Input<'_>) -> Vec<Bucket> {
    if count == 1 {
        return vec![input.bucket()];
    }
    let numbers = count / 128..=(2 * count - 1) / 128;
    let segments: Vec<_> = numbers.map(|_| file.block(input.pointer())).collect();
    let read_bucket = |bucket: usize| {
        let stored = segments[bucket / 128 - count / 128].chunks(26).nth(bucket % 128);
        stored.map_or(Bucket::default(), |bytes| Input(bytes).bucket())
    };
    (count..2 * count).map(read_bucket).collect()
}
