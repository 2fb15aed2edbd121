//! What a history is made of. Keys and values are numbers here, so that failures read well.

use hashindex::{Duplicates, Durability, TableKind};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::common::model::{Change, State, TableState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Which {
    Default,
    Named,
    Ordered,
    Multi,
    Fingerprints,
}

impl Which {
    pub const ALL: [Self; 5] =
        [Self::Default, Self::Named, Self::Ordered, Self::Multi, Self::Fingerprints];

    pub fn holds_sets(self) -> bool {
        matches!(self, Self::Multi | Self::Fingerprints)
    }

    pub fn kind(self) -> TableKind {
        match self {
            Self::Default | Self::Named => TableKind::Map,
            Self::Ordered => TableKind::Ordered,
            Self::Multi => TableKind::Multi,
            Self::Fingerprints => TableKind::Fingerprints,
        }
    }

    pub fn of(self, model: &State) -> &TableState {
        &model.tables[&self.name()]
    }

    pub fn name(self) -> String {
        if self == Self::Default { String::new() } else { format!("{self:?}") }
    }
}

/// Consecutive numbers, as keys or as the values of one key.
#[derive(Clone, Debug)]
pub struct Pairs {
    pub first: u32,
    pub count: u32,
    pub under_key: Option<u32>,
    pub salt: u32,
}

impl Pairs {
    pub fn iter(&self, which: Which) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        (self.first..self.first + self.count).map(move |n| match self.under_key {
            Some(key) if which.holds_sets() => (key_bytes(key), key_bytes(n)),
            _ if which.holds_sets() => (key_bytes(n), key_bytes(self.salt % 4)),
            _ => (key_bytes(n), value_bytes(n, self.salt)),
        })
    }
}

/// Mostly of one length, some with a long common front, and a few of the longest.
pub fn key_bytes(n: u32) -> Vec<u8> {
    let front_len = match n {
        0 => return Vec::new(),
        700..704 => hashindex::limits::MAX_KEY_BYTES - 4,
        600..800 if n.is_multiple_of(16) => 3000,
        400..900 => n as usize % 40,
        _ => 4,
    };
    [&vec![b'k'; front_len][..], &n.to_be_bytes()].concat()
}

fn value_bytes(n: u32, salt: u32) -> Vec<u8> {
    let len = match (salt % 4, (n + salt) % 97) {
        (0, _) => 8,
        (1, 0) => 12_280 + n % 16,
        (1, 1) => 40_000,
        (2, 0..4) => 2100,
        (3, rest @ 0..24) => 760 + 2 * rest * rest,
        (_, rest) => rest,
    };
    (n ^ salt << 16).to_le_bytes().into_iter().cycle().take(len as usize).collect()
}

#[derive(Clone, Debug)]
pub enum Write {
    Insert(Which, Pairs),
    /// Removes the keys, or from a table of sets the pairs.
    Remove(Which, Pairs),
    RemoveSet(u32),
    Clear(Which),
}

impl Write {
    pub fn apply_to(&self, model: &mut State) {
        let (which, pairs, change): (_, Vec<_>, fn(_, _) -> _) = match *self {
            Self::Insert(which, ref pairs) => (which, pairs.iter(which).collect(), Change::Insert),
            Self::Remove(which, ref pairs) => {
                (which, pairs.iter(which).collect(), Change::RemovePair)
            }
            Self::Clear(which) => return model.table(&which.name()).pairs.clear(),
            Self::RemoveSet(key) => {
                (Which::Multi, vec![(key_bytes(key), vec![])], Change::RemoveKey)
            }
        };
        let table = model.table(&which.name());
        pairs.into_iter().for_each(|(key, value)| table.apply(&change(key.into(), value.into())));
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Close,
    KeepLog,
    Kill,
}

#[derive(Clone, Debug)]
pub enum Step {
    Commit(Vec<Write>, Durability),
    /// Submits a batch for each, and waits only for the last.
    Submit(Vec<Write>, Durability),
    OneByOne(Write),
    Transaction {
        /// Each with whether it is rolled back.
        writes: Vec<(Write, bool)>,
        commits: bool,
    },
    Merge(Which, Pairs, Duplicates),
    /// Drops a table, and loads a new one of its name.
    Reload(Which, Pairs),
    /// Fills a new table, swaps it for an old one and drops that, in one transaction.
    Replace(Which, Pairs),
    /// Removes the entries whose key's and value's last bytes add up to a multiple of this.
    Retain(Which, u8),
    Checkpoint,
    CheckpointSlice,
    Compact,
    TakeSnapshot,
    Refresh,
    Reopen(Ending),
}

fn any_pairs() -> impl Strategy<Value = Pairs> {
    let count = prop_oneof![1..4_u32, 1..100_u32, 1..1500_u32];
    let first = prop_oneof![0..8_u32, 0..1500_u32];
    (first, count, proptest::option::of(0..4_u32), 0..64_u32)
        .prop_map(|(first, count, under_key, salt)| Pairs { first, count, under_key, salt })
}

fn any_table() -> impl Strategy<Value = Which> {
    prop_oneof![1 => Just(Which::Default), 1 => Just(Which::Multi), 3 => select(&Which::ALL)]
}

fn any_write() -> impl Strategy<Value = Write> {
    prop_oneof![
        16 => (any_table(), any_pairs()).prop_map(|(which, pairs)| Write::Insert(which, pairs)),
        12 => (any_table(), any_pairs()).prop_map(|(which, pairs)| Write::Remove(which, pairs)),
        2 => (0..5_u32).prop_map(Write::RemoveSet),
        1 => any_table().prop_map(Write::Clear),
    ]
}

pub fn any_step() -> impl Strategy<Value = Step> {
    let durability = select(&[Durability::Synced, Durability::Flushed, Durability::Deferred]);
    let duplicates = select(&[Duplicates::Fail, Duplicates::KeepFirst, Duplicates::KeepLast]);
    prop_oneof![
        16 => (vec(any_write(), 0..4), durability.clone()).prop_map(|(writes, how)| Step::Commit(writes, how)),
        3 => (vec(any_write(), 1..4), durability).prop_map(|(writes, how)| Step::Submit(writes, how)),
        3 => any_write().prop_map(Step::OneByOne),
        5 => (vec((any_write(), proptest::bool::weighted(0.3)), 0..5), any::<bool>()).prop_map(|(writes, commits)| Step::Transaction { writes, commits }),
        2 => (any_table(), any_pairs(), duplicates).prop_map(|(which, pairs, how)| Step::Merge(which, pairs, how)),
        1 => (select(&Which::ALL[1..]), any_pairs()).prop_map(|(which, pairs)| Step::Reload(which, pairs)),
        1 => (select(&Which::ALL[1..]), any_pairs()).prop_map(|(which, pairs)| Step::Replace(which, pairs)),
        1 => (any_table(), 1..4_u8).prop_map(|(which, divisor)| Step::Retain(which, divisor)),
        2 => Just(Step::Checkpoint),
        4 => Just(Step::CheckpointSlice),
        1 => Just(Step::Compact),
        2 => Just(Step::TakeSnapshot),
        1 => Just(Step::Refresh),
        3 => select(&[Ending::Close, Ending::KeepLog, Ending::Kill]).prop_map(Step::Reopen),
    ]
}
