//! Blocks, nodes, guides and trees.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::bytes::{Input, prefix};

pub const PAGE_BYTES: usize = 4096;
pub const CELL_BYTES: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct Pointer {
    page: usize,
    len: usize,
    crc: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Tree {
    top: Pointer,
    pub height: u64,
}

impl Input<'_> {
    pub fn pointer(&mut self) -> Pointer {
        Pointer { page: self.size(4), len: self.size(4), crc: self.number(4) }
    }

    pub fn tree(&mut self) -> Tree {
        Tree { top: self.pointer(), height: self.number(1) }
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub is_external: bool,
}

/// The index file, and the pages that were read from it.
pub struct File {
    pub bytes: Vec<u8>,
    pub pages_read: RefCell<BTreeSet<usize>>,
    /// The offsets of the cells of the packed values that were read.
    pub cells_read: RefCell<BTreeSet<usize>>,
}

impl File {
    pub fn block(&self, Pointer { page, len, crc }: Pointer) -> &[u8] {
        let pages = page..page + len.div_ceil(PAGE_BYTES);
        let padded = &self.bytes[pages.start * PAGE_BYTES..pages.end * PAGE_BYTES];
        if !self.pages_read.borrow().contains(&page) {
            assert_eq!(u64::from(crc32fast::hash(padded)), crc, "the checksum of page {page}");
            self.pages_read.borrow_mut().extend(pages);
        }
        &padded[..len]
    }

    /// The bytes that an entry of a table of single values, or of the catalogue, stands for.
    pub fn value<'a>(&'a self, entry: Entry<'a>) -> &'a [u8] {
        if entry.is_external { self.long_value(Input(entry.value).pointer()) } else { entry.value }
    }

    pub fn long_value(&self, pointer: Pointer) -> &[u8] {
        if pointer.len >> 31 == 0 {
            return self.block(pointer);
        }
        let (cell, len) = (pointer.len >> 23 & 0xff, pointer.len & 0x7f_ffff);
        let start = pointer.page * PAGE_BYTES + cell * CELL_BYTES;
        let padded = start..start + len.next_multiple_of(CELL_BYTES);
        assert_eq!(u64::from(crc32fast::hash(&self.bytes[padded.clone()])), pointer.crc);
        self.pages_read.borrow_mut().extend(pointer.page..padded.end.div_ceil(PAGE_BYTES));
        self.cells_read.borrow_mut().extend(padded.step_by(CELL_BYTES));
        &self.bytes[start..start + len]
    }

    pub fn all_entries(&self, tree: Tree) -> Vec<Entry<'_>> {
        let entries = entries(self.block(tree.top));
        match tree.height {
            0 => entries,
            _ => entries.iter().flat_map(|entry| self.all_entries(child(tree, entry))).collect(),
        }
    }

    pub fn find(&self, mut tree: Tree, rank: u64, key: &[u8]) -> Option<Entry<'_>> {
        let mut guided = None;
        while tree.height > 0 {
            let branch = self.block(tree.top);
            let children = entries(branch);
            let is_reached =
                |entry: &Entry<'_>| (prefix(entry.key), &entry.key[8..]) <= (rank, key);
            let entry = children[children[1..].partition_point(is_reached)];
            guided = (entry.value.len() > 12).then(|| candidates(&entry.value[12..], branch, rank));
            tree = child(tree, &entry);
        }
        let mut leaf = entries(self.block(tree.top));
        if let Some(indexes) = guided {
            leaf = indexes.into_iter().map(|index| leaf[index]).collect();
        }
        leaf.into_iter().find(|entry| entry.key == key)
    }
}

fn child(parent: Tree, entry: &Entry<'_>) -> Tree {
    Tree { top: Input(entry.value).pointer(), height: parent.height - 1 }
}

fn entries(node: &[u8]) -> Vec<Entry<'_>> {
    if node.is_empty() {
        return Vec::new();
    }
    let mut input = Input(node);
    let [count, key_len, entry_len, trailer_len] = [2, 2, 2, 4].map(|len| input.size(len));
    let slot = |index| match entry_len {
        0 => {
            let bits = input.number(5);
            ((bits & 0x3f_ffff) as usize, (bits >> 22 & 0x1_ffff) as usize, bits >> 39 == 1)
        }
        _ => (index * entry_len, key_len, false),
    };
    let slots: Vec<_> = (0..count).map(slot).collect();
    let body = &input.0[..input.0.len() - trailer_len];
    let ends = slots.iter().skip(1).map(|(start, ..)| *start).chain([body.len()]);
    (slots.iter().zip(ends))
        .map(|(&(start, key_len, is_external), end)| {
            let (key, value) = body[start..end].split_at(key_len);
            Entry { key, value, is_external }
        })
        .collect()
}

/// The entries of a leaf that its guide says may have `rank`.
fn candidates(guide: &[u8], branch: &[u8], rank: u64) -> Vec<usize> {
    let mut guide = Input(guide);
    let [table_offset, _key_len, entry_len, shift, first_group, last_group] =
        [4, 2, 2, 1, 1, 1].map(|len| guide.size(len));
    let mut table = Input(&branch[table_offset..]);
    let starts: Vec<_> = (0..last_group + 2).map(|_| table.size(2)).collect();
    let group = usize::from(((rank >> shift) as u8).wrapping_sub(first_group as u8));
    let members = if group <= last_group { starts[group]..starts[group + 1] } else { 0..0 };
    let tags = table.bytes(starts[last_group + 1]);
    let second_tags = (entry_len >= 40).then(|| &branch[table.size(4)..]);
    let has_tags = |index: usize| {
        tags[index] == rank as u8 && second_tags.is_none_or(|tags| tags[index] == (rank >> 8) as u8)
    };
    members.filter(|&index| has_tags(index)).collect()
}
