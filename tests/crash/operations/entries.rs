//! Seeded keys, pairs and changes that suit a table.

use fastrand::Rng;

use crate::common::model::{Bytes, Change, TableState};

impl TableState {
    /// Half the pairs of a multimap fall under one key, so that its set outgrows its bucket.
    pub fn any_key(&self, rng: &mut Rng) -> Bytes {
        let number = if self.holds_sets() && rng.bool() { 0 } else { rng.u32(..120) };
        format!("key {number}").as_bytes().into()
    }

    /// Some twenty fill a page. Some are long values, which share pages or take several.
    pub fn any_pair(&self, rng: &mut Rng) -> (Bytes, Bytes) {
        let key = self.any_key(rng);
        let padding_bytes = match rng.u8(..150) {
            0 if !self.holds_sets() => rng.usize(12_300..17_000),
            1 => rng.usize(2000..5000),
            2..12 if !self.holds_sets() => rng.usize(760..2200),
            _ => rng.usize(..400),
        };
        let mut value = [&key[..], &rng.u32(..).to_le_bytes()].concat();
        value.resize(value.len() + padding_bytes, rng.u8(..));
        (key, value.into())
    }

    pub fn any_change(&self, rng: &mut Rng) -> Change {
        let (key, value) = self.any_pair(rng);
        match (rng.u8(..16), rng.choice(&self.pairs).cloned()) {
            (0, Some((key, value))) => Change::RemoveKey(key, value),
            (1..4, Some((key, value))) => Change::RemovePair(key, value),
            _ => Change::Insert(key, value),
        }
    }
}
