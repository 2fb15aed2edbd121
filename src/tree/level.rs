//! The entries that wait on one level of a tree under construction, and their cutting into pages.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::Entry;
use super::page::{GROUP_COUNT, GUIDED, Guide, Header, Slot, UNIFORM};
use super::tags::tag_of;
use crate::limits::PAGE_BYTES;
use crate::order::Position;
use crate::record::Pair;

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
    #[inline(always)]
    fn is_like(self, first: Self) -> bool {
        self.len == first.len && self.shape == first.shape
    }

    fn can_be_uniform(self) -> bool {
        self.shape & EXTERNAL == 0 && self.len <= u16::MAX.into()
    }

    #[inline(always)]
    fn key_len(self) -> usize {
        (self.shape & !EXTERNAL) as usize
    }
}

/// The entries that go into one page.
pub(super) struct Cut {
    pub(super) items: Range<usize>,
    is_uniform: bool,
}

pub(super) struct Level {
    is_guided: bool,
    /// A branch with one child would make the tree grow without end.
    fewest_entries: usize,
    items: Vec<Item>,
    bytes: Vec<u8>,
}

impl Level {
    pub(super) fn of_leaves(is_guided: bool) -> Self {
        Self { is_guided, fewest_entries: 1, items: Vec::new(), bytes: Vec::new() }
    }

    pub(super) fn of_branches() -> Self {
        Self { fewest_entries: 2, ..Self::of_leaves(false) }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.items.len()
    }

    /// The bytes of the entries from `first` on, and one more for each.
    #[inline(always)]
    pub(super) fn weight_from(&self, first: usize) -> usize {
        (self.items.get(first))
            .map_or(0, |item| self.bytes.len() - item.start as usize + self.items.len() - first)
    }

    #[inline(always)]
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

    pub(super) fn entry(&self, index: usize) -> Entry<'_> {
        let item = self.items[index];
        let bytes = &self.bytes[item.start as usize..][..item.len as usize];
        Entry {
            pair: Pair { bytes, key_len: item.key_len() },
            is_external: item.shape & EXTERNAL != 0,
        }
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

    fn front_bytes(&self) -> usize {
        size_of::<Header>() + if self.is_guided { size_of::<Guide>() } else { 0 }
    }

    /// The mean size of a page, if the entries from `first` on were spread evenly.
    pub(super) fn even_page_bytes(&self, first: usize) -> usize {
        let items = &self.items[first..];
        let is_uniform = items.iter().all(|item| item.is_like(items[0]));
        let size =
            self.weight_from(first) + if is_uniform { 0 } else { items.len() * size_of::<Slot>() };
        // On average, half an entry's worth is lost at the end of each page.
        let lost = (size / items.len().max(1) / 2).min(PAGE_BYTES / 4);
        let page_count = size.div_ceil(PAGE_BYTES - self.front_bytes() - lost).max(1);
        self.front_bytes() + size.div_ceil(page_count)
    }

    /// Takes entries from `first` on until the page reaches `goal_bytes`, or the next does not
    /// fit. A block that would stay over a quarter empty takes that entry, and grows for it.
    pub(super) fn cut(&self, first: usize, goal_bytes: usize) -> Cut {
        let model = self.items[first];
        let mut cut = Cut { items: first..first, is_uniform: model.can_be_uniform() };
        let (mut unslotted, mut size, mut limit) = (self.front_bytes(), 0, PAGE_BYTES);
        for &item in &self.items[first..] {
            let count = cut.items.len();
            let is_uniform = cut.is_uniform && item.is_like(model);
            unslotted += item.len as usize + usize::from(self.is_guided);
            let next_size =
                unslotted + if is_uniform { 0 } else { (count + 1) * size_of::<Slot>() };
            let is_full = match next_size > limit {
                true => 4 * size >= 3 * limit,
                false => size >= goal_bytes && limit == PAGE_BYTES,
            };
            if is_full && count >= self.fewest_entries {
                break;
            }
            (size, limit) = (next_size, next_size.next_multiple_of(PAGE_BYTES));
            cut = Cut { items: first..first + count + 1, is_uniform };
        }
        cut
    }

    pub(super) fn encode(&self, cut: &Cut, out: &mut Vec<u8>) {
        let items = &self.items[cut.items.clone()];
        let (first, last) = (items[0], items[items.len() - 1]);
        let if_uniform = |number: u32| if cut.is_uniform { number as u16 } else { 0 };
        let header = Header {
            count: (items.len() as u16).into(),
            flags: (if self.is_guided { GUIDED } else { 0 } | if_uniform(UNIFORM.into())).into(),
            key_len: if_uniform(first.shape).into(),
            entry_len: if_uniform(first.len).into(),
        };
        out.clear();
        out.extend_from_slice(header.as_bytes());
        if self.is_guided {
            out.extend_from_slice(guide_to(items).as_bytes());
            out.extend(items.iter().map(|item| tag_of(item.rank)));
        }
        for item in if cut.is_uniform { &[] } else { items } {
            let start = (item.start - first.start) as usize;
            out.extend_from_slice(
                Slot::new(start, item.key_len(), item.shape & EXTERNAL != 0).as_bytes(),
            );
        }
        out.extend_from_slice(&self.bytes[first.start as usize..(last.start + last.len) as usize]);
    }
}

fn guide_to(items: &[Item]) -> Guide {
    let mut guide = Guide::spanning(items[0].rank, items[items.len() - 1].rank);
    let mut ends = [0; GROUP_COUNT];
    for (item, end) in items.iter().zip(1..) {
        ends[guide.group_of(item.rank)] = end;
    }
    for (group, end) in ends.into_iter().enumerate() {
        guide.starts[group + 1] = guide.starts[group].get().max(end).into();
    }
    guide
}
