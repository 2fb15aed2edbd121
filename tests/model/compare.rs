//! Comparing every way of reading with the model.

use std::ops::Bound;

use hashindex::kind::{Fingerprints, Kind, Map, Multi, MultiValued, Ordered, SingleValued};
use hashindex::{HashIndex, Result, Snapshot, Table, Transaction, Value, Values};

use crate::common::model::{State, TableState};
use crate::step::{Which, key_bytes};

pub struct Tables {
    pub default: Table,
    pub named: Table,
    pub ordered: Table<Ordered>,
    pub multi: Table<Multi>,
    pub fingerprints: Table<Fingerprints>,
}

/// Evaluates `$work` with `$table` bound to the table that `$which` names.
#[macro_export]
macro_rules! with_table {
    ($tables:expr, $which:expr, |$table:ident| $work:expr) => {
        $crate::with_table!($tables, $which, |$table| $work, $work)
    };
    ($tables:expr, $which:expr, |$table:ident| $on_map:expr, $on_sets:expr) => {
        match $which {
            Which::Default => {
                let $table = &$tables.default;
                $on_map
            }
            Which::Named => {
                let $table = &$tables.named;
                $on_map
            }
            Which::Ordered => {
                let $table = &$tables.ordered;
                $on_map
            }
            Which::Multi => {
                let $table = &$tables.multi;
                $on_sets
            }
            Which::Fingerprints => {
                let $table = &$tables.fingerprints;
                $on_sets
            }
        }
    };
}

impl Tables {
    pub fn open(index: &HashIndex) -> Self {
        Self {
            default: index.default_table().clone(),
            named: index.open_or_create_table(&Which::Named.name()).unwrap(),
            ordered: index.open_or_create_table(&Which::Ordered.name()).unwrap(),
            multi: index.open_or_create_table(&Which::Multi.name()).unwrap(),
            fingerprints: index.open_or_create_table(&Which::Fingerprints.name()).unwrap(),
        }
    }

    pub fn snapshots(&self) -> Snapshots {
        let default = self.default.snapshot();
        Snapshots {
            named: default.table(&self.named).unwrap(),
            ordered: default.table(&self.ordered).unwrap(),
            multi: default.table(&self.multi).unwrap(),
            fingerprints: default.table(&self.fingerprints).unwrap(),
            default,
        }
    }

    /// Looks up a sample of keys through the handles.
    pub fn compare(&self, model: &State) {
        for (which, key) in
            Which::ALL.into_iter().flat_map(|which| sample().map(move |key| (which, key)))
        {
            let expected = values_in(which.of(model), &key);
            with_table!(
                self,
                which,
                |table| assert!(
                    table.get(&key).unwrap().map(Vec::from).as_ref() == expected.first()
                ),
                assert_eq!(
                    table.contains_pair(&key, key_bytes(1)).unwrap(),
                    expected.contains(&key_bytes(1))
                )
            );
        }
    }

    pub fn compare_in(&self, transaction: &mut Transaction<'_>, model: &State) {
        for (which, key) in
            Which::ALL.into_iter().flat_map(|which| sample().map(move |key| (which, key)))
        {
            let mut found = Vec::new();
            with_table!(
                self,
                which,
                |table| found
                    .extend(transaction.table(table).unwrap().get(&key).unwrap().map(Vec::from)),
                transaction
                    .table(table)
                    .unwrap()
                    .for_each_value(&key, |value| found.push(value.to_vec()))
                    .unwrap()
            );
            assert!(found == values_in(which.of(model), &key), "{which:?}");
        }
        for which in Which::ALL {
            let (len, entries) = with_table!(self, which, |table| {
                let table = transaction.table(table).unwrap();
                (table.len().unwrap(), table.iter())
            });
            assert_eq!(len, which.of(model).pairs.len() as u64);
            compare_entries(collect(entries), which.of(model), which);
        }
    }
}

pub struct Snapshots {
    default: Snapshot<Map>,
    named: Snapshot<Map>,
    ordered: Snapshot<Ordered>,
    multi: Snapshot<Multi>,
    fingerprints: Snapshot<Fingerprints>,
}

impl Snapshots {
    pub fn compare_lens(&self, model: &State) {
        for which in Which::ALL {
            let expected = which.of(model).pairs.len();
            assert_eq!(
                with_table!(self, which, |table| table.len().unwrap()),
                expected as u64,
                "{which:?}"
            );
            assert_eq!(
                with_table!(self, which, |table| table.is_empty().unwrap()),
                expected == 0,
                "{which:?}"
            );
        }
    }

    pub fn compare(&self, model: &State) {
        self.compare_lens(model);
        for which in Which::ALL {
            let contents = which.of(model);
            with_table!(self, which, |table| compare_scans(table, contents, which));
            with_table!(
                self,
                which,
                |table| compare_values(table, contents),
                compare_sets(table, contents)
            );
        }
        for key in sample() {
            let expected = values_in(Which::Multi.of(model), &key);
            assert_eq!(self.multi.count(&key).unwrap(), expected.len() as u64);
            assert!(collect_values(self.multi.get_all(&key)) == expected);
            assert!(
                collect_values(self.fingerprints.candidates(&key))
                    == values_in(Which::Fingerprints.of(model), &key)
            );
        }
        self.compare_ranges(Which::Ordered.of(model));
    }

    fn compare_ranges(&self, contents: &TableState) {
        let all = sorted_pairs(contents);
        assert!(collect(self.ordered.iter()) == all);
        for (low, high) in [(3, 250), (420, 460), (701, 700), (300, 703)]
            .map(|(a, b)| (key_bytes(a), key_bytes(b)))
        {
            let bounds = (Bound::Excluded(low.clone()), Bound::Included(high.clone()));
            let expected: Vec<_> =
                all.iter().filter(|(key, _)| low < *key && *key <= high).cloned().collect();
            assert!(collect(self.ordered.range(bounds.clone())) == expected);
            assert!(collect(self.ordered.range(bounds).rev()).iter().eq(expected.iter().rev()));
        }
    }
}

type Pair = (Vec<u8>, Vec<u8>);

fn sample() -> impl Iterator<Item = Vec<u8>> {
    (0..8).chain((8..3100).step_by(99)).map(key_bytes)
}

fn values_in(contents: &TableState, key: &[u8]) -> Vec<Vec<u8>> {
    contents.values_of(key).map(|value| value.to_vec()).collect()
}

fn sorted_pairs(contents: &TableState) -> Vec<Pair> {
    contents.pairs.iter().map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
}

fn keys_in(contents: &TableState) -> Vec<Vec<u8>> {
    let mut keys: Vec<_> = contents.pairs.iter().map(|(key, _)| key.to_vec()).collect();
    keys.dedup();
    keys
}

fn collect(entries: impl Iterator<Item = Result<(Value, Value)>>) -> Vec<Pair> {
    entries.map(|entry| entry.map(|(key, value)| (key.into(), value.into())).unwrap()).collect()
}

fn collect_values(values: Values) -> Vec<Vec<u8>> {
    values.map(|value| value.unwrap().into()).collect()
}

fn compare_scans<K: Kind>(table: &Snapshot<K>, contents: &TableState, which: Which) {
    let found = collect(table.iter());
    let mut in_parts = Vec::new();
    for part in table.split(3) {
        part.visit(|key, value| in_parts.push((key.to_vec(), value.to_vec()))).unwrap();
    }
    assert!(found == in_parts, "{which:?}");
    for (at, (key, value)) in found.iter().enumerate().step_by(found.len() / 3 + 1) {
        let page = table.iter_after_entry(key, value).take(20).map(Result::unwrap);
        let page: Vec<Pair> = page.map(|(key, value)| (key.into(), value.into())).collect();
        assert!(page == found[at + 1..found.len().min(at + 21)], "{which:?}");
    }
    let mut backward = collect(table.iter().rev());
    backward.reverse();
    assert!(found == backward, "{which:?}");
    let mut both_ends = table.iter();
    let mut front = collect(both_ends.by_ref().take(found.len() / 4));
    let back = collect(both_ends.by_ref().rev().take(found.len() / 3));
    front.extend(collect(both_ends.by_ref().take(found.len() / 5)));
    both_ends.visit(|key, value| front.push((key.to_vec(), value.to_vec()))).unwrap();
    assert!(front.iter().chain(back.iter().rev()).eq(&found), "{which:?}");
    compare_entries(found, contents, which);
}

fn compare_entries(mut found: Vec<Pair>, contents: &TableState, which: Which) {
    let mut expected = sorted_pairs(contents);
    if which == Which::Fingerprints {
        found.iter_mut().chain(&mut expected).for_each(|(key, _)| key.clear());
        expected.sort();
    }
    found.sort();
    assert!(found == expected, "{which:?}: {} entries, not {}", found.len(), expected.len());
}

fn compare_values<K: SingleValued>(table: &Snapshot<K>, contents: &TableState) {
    let keys: Vec<_> = keys_in(contents).into_iter().chain(sample()).collect();
    for (key, batched) in keys.iter().zip(table.get_many(&keys).unwrap()) {
        let expected = contents.values_of(key).next().map(|value| &**value);
        assert!(batched.as_deref() == expected && table.get(key).unwrap().as_deref() == expected);
        assert_eq!(table.contains_key(key).unwrap(), expected.is_some());
    }
}

fn compare_sets<K: MultiValued>(table: &Snapshot<K>, contents: &TableState) {
    for key in &keys_in(contents) {
        let mut found = Vec::new();
        table.for_each_value(key, |value| found.push(value.to_vec())).unwrap();
        assert!(found == values_in(contents, key));
    }
    for (key, value) in
        (0..5).map(key_bytes).flat_map(|key| sample().map(move |value| (key.clone(), value)))
    {
        let expected = contents.pairs.contains(&(key[..].into(), value[..].into()));
        assert_eq!(table.contains_pair(&key, &value).unwrap(), expected);
    }
}
