//! The entries that wait on one level of a tree under construction, and their cutting into pages.

use std::ops::Range;

use zerocopy::{FromBytes, IntoBytes};

use super::Entry;
use super::guide::{Detached, Guide};
use super::node::{HEADER_BYTES, NodeHeader, Slot};
use crate::model::limits::PAGE_BYTES;
use crate::model::order::Position;
use crate::model::record::Pair;
use crate::pager::BlockRef;

/// Well above what the guides of the largest bucket take, so that a bucket has one branch.
const GUIDED_BRANCH_BYTES: usize = 28 * PAGE_BYTES;
/// The longest that a leaf is made for the sake of filling it.
const LONGEST_FULL_LEAF_PAGES: usize = 5;
/// The thousandths of a leaf of one page, of two and so on, that may stay unused. A longer leaf has
/// to gain more, as every cold lookup reads all of it.
const TOLERATED_WASTE: [usize; LONGEST_FULL_LEAF_PAGES] = [32, 36, 42, 50, 50];
/// So many unused bytes for each entry are tolerated too, which keeps short entries in single pages.
const TOLERATED_BYTES: usize = 8;
const EXTERNAL: u32 = 1 << 31;

#[derive(Clone, Copy)]
struct Item {
    rank: u64,
    start: u32,
    len: u32,
    /// The key's length, with the flag [`EXTERNAL`].
    shape: u32,
}

impl Item {
    /// Entries that agree in this can share a page without slots.
    #[inline]
    fn is_like(self, first: Self) -> bool {
        self.len == first.len && self.shape == first.shape
    }

    fn can_be_uniform(self) -> bool {
        self.shape & EXTERNAL == 0 && (1..u16::MAX.into()).contains(&self.len)
    }

    #[inline]
    fn key_len(self) -> usize {
        (self.shape & !EXTERNAL) as usize
    }
}

/// The entries that go into one page.
pub(super) struct Cut {
    pub(super) items: Range<usize>,
    is_uniform: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Leaves,
    Branches,
    /// A value is a pointer, a guide and its table.
    GuidedBranches,
}

pub(super) struct Level {
    role: Role,
    items: Vec<Item>,
    bytes: Vec<u8>,
}

impl Level {
    pub(super) fn new(role: Role) -> Self {
        Self { role, items: Vec::new(), bytes: Vec::new() }
    }

    /// However long the separators, each level of branches must be well below the last in size.
    pub(super) fn fewest_entries(&self) -> usize {
        if self.role == Role::Leaves { 1 } else { 3 }
    }

    /// The size of a full page.
    #[inline]
    pub(super) fn page_bytes(&self) -> usize {
        if self.role == Role::GuidedBranches { GUIDED_BRANCH_BYTES } else { PAGE_BYTES }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    /// The bytes of the entries from `first` on, and one more for each.
    #[inline(always)]
    pub(super) fn weight_from(&self, first: usize) -> usize {
        (self.items.get(first))
            .map_or(0, |item| self.bytes.len() - item.start as usize + self.items.len() - first)
    }

    #[inline]
    pub(super) fn weight(&self) -> usize {
        self.bytes.len() + self.items.len()
    }

    /// The entry is `parts` joined.
    #[inline(always)]
    pub(super) fn push(&mut self, rank: u64, parts: &[&[u8]], key_len: usize, is_external: bool) {
        let start = self.bytes.len() as u32;
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        let shape = key_len as u32 | if is_external { EXTERNAL } else { 0 };
        self.items.push(Item { rank, start, len: self.bytes.len() as u32 - start, shape });
    }

    /// Pushes an entry of one shape for each of the ranks. They lie end to end in `bytes`.
    #[inline]
    pub(super) fn push_uniform(
        &mut self,
        ranks: &[u64],
        bytes: &[u8],
        key_len: usize,
        entry_len: usize,
    ) {
        let (start, len, shape) = (self.bytes.len() as u32, entry_len as u32, key_len as u32);
        let items = ranks.iter().enumerate();
        self.items.extend(items.map(|(n, &rank)| Item {
            rank,
            start: start + n as u32 * len,
            len,
            shape,
        }));
        self.bytes.extend_from_slice(bytes);
    }

    pub(super) fn entry(&self, index: usize) -> Entry<'_> {
        let item = self.items[index];
        let bytes = &self.bytes[item.start as usize..][..item.len as usize];
        Entry {
            pair: Pair { bytes, key_len: item.key_len() },
            is_external: item.shape & EXTERNAL != 0,
        }
    }

    /// The pointer in an entry of a branch.
    pub(super) fn child_mut(&mut self, index: usize) -> &mut BlockRef {
        let item = self.items[index];
        let value = &mut self.bytes[item.start as usize + item.key_len()..];
        BlockRef::mut_from_prefix(value).expect("a branch entry's value starts with a pointer").0
    }

    pub(super) fn position(&self, index: usize) -> Position<'_> {
        Position { rank: self.items[index].rank, key: self.entry(index).pair.key() }
    }

    pub(super) fn drop_front(&mut self, count: usize) {
        let byte_count = self.items.get(count).map_or(self.bytes.len(), |item| item.start as usize);
        self.bytes.drain(..byte_count);
        self.items.drain(..count);
        self.items.iter_mut().for_each(|item| item.start -= byte_count as u32);
    }

    /// The mean size of a page, if the entries from `first` on were spread evenly.
    pub(super) fn even_page_bytes(&self, first: usize) -> usize {
        let items = &self.items[first..];
        let is_uniform = items.iter().all(|item| item.is_like(items[0]));
        let slot_bytes = if is_uniform { 0 } else { items.len() * size_of::<Slot>() };
        let size = self.weight_from(first) - items.len() + slot_bytes;
        // On average, half an entry's worth is lost at the end of each page.
        let lost = (size / items.len().max(1) / 2).min(PAGE_BYTES / 4);
        let page_count = size.div_ceil(self.page_bytes() - HEADER_BYTES - lost).max(1);
        HEADER_BYTES + size.div_ceil(page_count)
    }

    /// Takes entries from `first` on until the page reaches `goal_bytes`, or the next does not
    /// fit. A block that would stay over a quarter empty takes that entry, and grows for it.
    pub(super) fn cut(&self, first: usize, goal_bytes: usize) -> Cut {
        self.cut_within(first, goal_bytes, self.page_bytes()).0
    }

    /// As [`Self::cut`], for a block that may take `limit` bytes. Returns its size too.
    fn cut_within(&self, first: usize, goal_bytes: usize, mut limit: usize) -> (Cut, usize) {
        let fewest_entries = self.fewest_entries();
        let (model, page_bytes) = (self.items[first], self.page_bytes());
        let (mut count, mut was_uniform) = (0, model.can_be_uniform());
        let (mut unslotted, mut size) = (HEADER_BYTES, 0);
        for &item in &self.items[first..] {
            let is_uniform = was_uniform && item.is_like(model);
            unslotted += item.len as usize;
            let next_size =
                unslotted + if is_uniform { 0 } else { (count + 1) * size_of::<Slot>() };
            if next_size > limit {
                if 4 * size >= 3 * limit && count >= fewest_entries {
                    break;
                }
                limit = next_size.next_multiple_of(PAGE_BYTES);
            } else if size >= goal_bytes && limit == page_bytes && count >= fewest_entries {
                break;
            }
            (size, count, was_uniform) = (next_size, count + 1, is_uniform);
        }
        (Cut { items: first..first + count, is_uniform: was_uniform }, size)
    }

    /// Takes entries from `first` on for a leaf that is as full as can be: the shortest of a few pages
    /// that leaves little unused, or else the one that leaves least.
    pub(super) fn cut_full(&self, first: usize) -> Cut {
        let (mut best, mut least_waste) = (None, usize::MAX);
        for (page_count, tolerated) in (1..).zip(TOLERATED_WASTE) {
            let (cut, size) = self.cut_within(first, PAGE_BYTES, page_count * PAGE_BYTES);
            let room = size.next_multiple_of(PAGE_BYTES);
            let (waste, is_last) = (1000 * (room - size) / room, cut.items.end == self.len());
            let is_full = waste <= tolerated || room - size <= TOLERATED_BYTES * cut.items.len();
            if is_full || is_last && page_count == 1 {
                return cut;
            } else if waste < least_waste {
                (best, least_waste) = (Some(cut), waste);
            }
            if room >= LONGEST_FULL_LEAF_PAGES * PAGE_BYTES {
                break;
            }
        }
        best.expect("some length was tried")
    }

    /// Requires fewer than 65,536 entries, and at least one.
    pub(super) fn cut_all(&self) -> Cut {
        let model = self.items[0];
        let is_uniform =
            model.can_be_uniform() && self.items.iter().all(|item| item.is_like(model));
        Cut { items: 0..self.items.len(), is_uniform }
    }

    pub(super) fn encode(&self, cut: &Cut, out: &mut Vec<u8>) {
        match self.role {
            Role::GuidedBranches => self.encode_with_tables(cut, out),
            Role::Leaves | Role::Branches => self.encode_entries(cut, &[], out),
        }
    }

    pub(super) fn body(&self, cut: &Cut) -> &[u8] {
        let (first, last) = (self.items[cut.items.start], self.items[cut.items.end - 1]);
        &self.bytes[first.start as usize..(last.start + last.len) as usize]
    }

    fn encode_entries(&self, cut: &Cut, trailer: &[u8], out: &mut Vec<u8>) {
        self.encode_front(cut, trailer.len(), out);
        out.extend_from_slice(self.body(cut));
        out.extend_from_slice(trailer);
    }

    /// Encodes what comes before a node's [body](Self::body): its header and its slots.
    pub(super) fn encode_front(&self, cut: &Cut, trailer_len: usize, out: &mut Vec<u8>) {
        let items = &self.items[cut.items.clone()];
        let if_uniform = |number: u32| if cut.is_uniform { number as u16 } else { 0 };
        let header = NodeHeader {
            count: (items.len() as u16).into(),
            key_len: if_uniform(items[0].shape).into(),
            entry_len: if_uniform(items[0].len).into(),
            trailer_len: (trailer_len as u32).into(),
        };
        out.clear();
        out.extend_from_slice(header.as_bytes());
        for item in if cut.is_uniform { &[] } else { items } {
            let slot = Slot::new(
                (item.start - items[0].start) as usize,
                item.key_len(),
                item.shape & EXTERNAL != 0,
            );
            out.extend_from_slice(slot.as_bytes());
        }
    }

    /// Gathers the guides' tables in the trailer, so that the entries are of one size.
    fn encode_with_tables(&self, cut: &Cut, out: &mut Vec<u8>) {
        const VALUE_BYTES: usize = size_of::<BlockRef>() + size_of::<Guide>();
        let items = &self.items[cut.items.clone()];
        let is_uniform =
            items.iter().all(|item| item.shape == items[0].shape && item.key_len() < PAGE_BYTES);
        let slot_bytes = if is_uniform { 0 } else { size_of::<Slot>() };
        let trailer_start = HEADER_BYTES
            + items.iter().map(|item| item.key_len() + VALUE_BYTES + slot_bytes).sum::<usize>();
        let pairs = || cut.items.clone().map(|index| self.entry(index).pair);
        let detached: Option<Vec<_>> =
            pairs().map(|pair| Detached::parse(&pair.value()[size_of::<BlockRef>()..])).collect();
        let (guides, trailer) =
            Detached::attach(&detached.expect("each leaf came with a guide"), trailer_start);
        let mut trimmed = Self::new(Role::Branches);
        for (pair, guide) in pairs().zip(guides) {
            let key_and_pointer = &pair.bytes[..pair.key_len + size_of::<BlockRef>()];
            trimmed.push(0, &[key_and_pointer, guide.as_bytes()], pair.key_len, false);
        }
        trimmed.encode_entries(&Cut { items: 0..items.len(), is_uniform }, &trailer, out);
    }

    /// Appends the guide to the leaf that `cut` makes.
    pub(super) fn put_guide(&self, cut: &Cut, out: &mut Vec<u8>) {
        let items = &self.items[cut.items.clone()];
        let key_len = cut.is_uniform.then_some(items[0].shape as u16);
        Guide::put(out, items.iter().map(|item| item.rank), self.body(cut).len(), key_len);
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::tree::Node;

    /// An entry's bytes, the length of its key, and whether it is external.
    type Plain = (Vec<u8>, usize, bool);

    /// Runs of entries that are alike, among them empty ones and some longer than a page.
    fn any_entries(rng: &mut Rng) -> Vec<Plain> {
        let mut entries = Vec::new();
        for _ in 0..rng.u8(1..30) {
            let longest = rng.choice([0, 16, 16, 200, 200, 3000, 70_000]).unwrap();
            let len = rng.usize(..=longest);
            let (key_len, is_external) = (rng.usize(..=len.min(60_000)), rng.u8(..8) == 0);
            for _ in 0..rng.usize(1..=1 + 6000 / (len + 10)) {
                entries.push((vec![rng.u8(..); len], key_len, is_external));
            }
        }
        entries
    }

    /// The size of the node that holds `entries`, as docs/format.md lays it out.
    fn node_bytes(entries: &[Plain]) -> usize {
        let needs_no_slot = |(bytes, key_len, is_external): &Plain| {
            (bytes.len(), *key_len) == (entries[0].0.len(), entries[0].1)
                && (1..65_535).contains(&bytes.len())
                && !is_external
        };
        let slot_bytes = if entries.iter().all(needs_no_slot) { 0 } else { 5 };
        10 + entries.iter().map(|(bytes, ..)| slot_bytes + bytes.len()).sum::<usize>()
    }

    /// Checks that a node of the first `count` of `waiting` ends neither early nor late.
    fn check_length(waiting: &[Plain], count: usize, fewest: usize, goal_bytes: usize) {
        let size_of_first = |count: usize| node_bytes(&waiting[..count]);
        let (size, room) =
            (size_of_first(count), size_of_first(count).next_multiple_of(PAGE_BYTES));
        if count < waiting.len() {
            let is_full = size_of_first(count + 1) > room && 4 * size >= 3 * room;
            assert!(count >= fewest && (is_full || (goal_bytes..=PAGE_BYTES).contains(&size)));
        }
        if size <= PAGE_BYTES {
            assert!(count <= fewest || size_of_first(count - 1) < goal_bytes);
        } else {
            let fitting = (0..count).rfind(|&count| size_of_first(count) <= PAGE_BYTES).unwrap();
            assert!(fitting < fewest || 4 * size_of_first(fitting) < 3 * PAGE_BYTES);
        }
    }

    #[test]
    fn cut_nodes_hold_every_entry_and_end_at_the_goal_or_when_full() {
        let (mut rng, mut bytes) = (Rng::with_seed(1), Vec::new());
        for (role, fewest) in [(Role::Leaves, 1), (Role::Branches, 3)].repeat(100) {
            let (entries, mut level) = (any_entries(&mut rng), Level::new(role));
            for (bytes, key_len, is_external) in &entries {
                level.push(0, &[bytes], *key_len, *is_external);
            }
            let mut waiting = &entries[..];
            while !waiting.is_empty() {
                let goal_bytes = rng.usize(100..2 * PAGE_BYTES).min(PAGE_BYTES);
                let cut = level.cut(level.len() - waiting.len(), goal_bytes);
                check_length(waiting, cut.items.len(), fewest, goal_bytes);

                level.encode(&cut, &mut bytes);
                let (node, taken) =
                    (Node::parse(&bytes).unwrap(), waiting.split_off(..cut.items.len()).unwrap());
                let found = (0..node.len()).map(|index| {
                    let Entry { pair, is_external } = node.entry(index).unwrap();
                    (pair.bytes.to_vec(), pair.key_len, is_external)
                });
                assert!(Vec::from_iter(found) == taken);
                assert_eq!(bytes.len(), node_bytes(taken));
                if rng.bool() {
                    level.drop_front(cut.items.end);
                }
            }
        }
    }
}
