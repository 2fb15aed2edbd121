//! What the index should hold.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::step::{Which, Write, key_bytes};

/// Each key's values: never none, and only one unless the table holds sets.
pub type Contents = HashMap<Vec<u8>, BTreeSet<Vec<u8>>>;

#[derive(Clone)]
pub struct Model([Rc<Contents>; Which::ALL.len()]);

impl Model {
    pub fn new() -> Self {
        Self(Default::default())
    }

    pub fn table(&self, which: Which) -> &Contents {
        &self.0[which as usize]
    }

    pub fn table_mut(&mut self, which: Which) -> &mut Contents {
        Rc::make_mut(&mut self.0[which as usize])
    }

    pub fn insert(&mut self, which: Which, key: Vec<u8>, value: Vec<u8>) {
        let values = self.table_mut(which).entry(key).or_default();
        if !which.holds_sets() {
            values.clear();
        }
        values.insert(value);
    }

    pub fn apply(&mut self, write: &Write) {
        match *write {
            Write::Insert(which, ref pairs) => {
                pairs.iter(which).for_each(|(key, value)| self.insert(which, key, value))
            }
            Write::Remove(which, ref pairs) => {
                let table = self.table_mut(which);
                for (key, value) in pairs.iter(which) {
                    let Some(values) = table.get_mut(&key) else { continue };
                    values.remove(&value);
                    if values.is_empty() || !which.holds_sets() {
                        table.remove(&key);
                    }
                }
            }
            Write::RemoveSet(key) => drop(self.table_mut(Which::Multi).remove(&key_bytes(key))),
        }
    }
}
