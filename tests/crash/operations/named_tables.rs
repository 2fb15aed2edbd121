//! Creating, renaming, clearing and dropping tables.

use hashindex::Durability;

use super::MOST_TABLES;
use crate::common::model::TableState;
use crate::machine::Machine;
use crate::verdict::Verdict;

impl Machine {
    pub(super) fn create_table(&mut self) -> Verdict {
        let (name, kind) = self.new_table();
        self.propose(|state| _ = state.tables.insert(name.clone(), TableState::new(kind)));
        Ok(self.index().open_or_create_any_table(&name, kind).map(drop)?)
    }

    pub(super) fn rename_table(&mut self) -> Verdict {
        let (name, (new_name, _)) = (self.any_table(1), self.new_table());
        self.propose(|state| {
            let renamed = state.tables.remove(&name).map(|table| (new_name.clone(), table));
            state.tables.extend(renamed);
        });
        Ok(self.index().rename_table(&name, &new_name)?)
    }

    pub(super) fn clear_table(&mut self) -> Verdict {
        let name = self.any_table(0);
        self.propose(|state| state.table(&name).pairs.clear());
        Ok(self.table(&name)?.clear()?)
    }

    pub(super) fn reshape_tables(&mut self) -> Verdict<Durability> {
        let (index, mut state, durability) = (self.index(), self.state(), self.any_durability());
        let mut transaction = index.transaction()?;
        for _ in 0..self.rng.usize(2..10) {
            let names: Vec<_> = state.tables.keys().cloned().collect();
            let [name, other] = [(); 2].map(|()| &names[self.rng.usize(..names.len())]);
            let table = transaction.open_or_create_any_table(name, state.table(name).kind)?;
            match self.rng.u8(..8) {
                0 | 1 if names.len() <= MOST_TABLES => {
                    let (name, kind) = self.new_table_in(&state);
                    transaction.open_or_create_any_table(&name, kind)?;
                    state.tables.insert(name, TableState::new(kind));
                }
                2 if !name.is_empty() => {
                    transaction.drop_table(name)?;
                    state.tables.remove(name);
                }
                3 if !name.is_empty() && !other.is_empty() => {
                    transaction.swap_tables(name, other)?;
                    state.swap_tables(name, other);
                }
                4 => {
                    transaction.table(&table)?.clear()?;
                    state.table(name).pairs.clear();
                }
                _ => {
                    let change = state.table(name).any_change(&mut self.rng);
                    change.add_to_transaction(&mut transaction, &table)?;
                    state.table(name).apply(&change);
                }
            }
        }
        let position = self.any_position(&mut state);
        position.map_or(Ok(()), |position| transaction.set_host_position(position))?;
        self.ledger.propose(state);
        transaction.commit_with(durability)?;
        Ok(durability)
    }

    pub(super) fn drop_table(&mut self) -> Verdict {
        let name = self.any_table(1);
        self.propose(|state| _ = state.tables.remove(&name));
        Ok(self.index().drop_table(&name)?)
    }
}
