//! Batches that are committed or submitted, transactions and `retain`.

use hashindex::{AnyTable, Batch, Durability};
use xxhash_rust::xxh3::xxh3_64;

use crate::common::model::Change;
use crate::machine::Machine;
use crate::verdict::Verdict;

type Changes = Vec<(AnyTable, Change)>;

impl Machine {
    pub(super) fn commit(&mut self, durability: Durability) -> Verdict<Durability> {
        let count = self.rng.usize(..8);
        self.commit_changes(count, durability)
    }

    pub(super) fn grow(&mut self) -> Verdict<Durability> {
        let (count, durability) = (self.rng.usize(30..120), self.any_durability());
        self.commit_changes(count, durability)
    }

    pub(super) fn commit_long_values(&mut self) -> Verdict<Durability> {
        let (mut state, mut name) = (self.state(), self.any_table(0));
        if state.table(&name).holds_sets() {
            name.clear();
        }
        let (table, mut batch) = (self.table(&name)?, Batch::new());
        for _ in 0..self.rng.u8(1..6) {
            let key = format!("key {}", self.rng.u8(..6));
            // The tests tell values apart by their bytes.
            let mut value = [key.as_bytes(), &self.rng.u64(..).to_le_bytes()].concat();
            value.resize(self.rng.usize(1200..7000), self.rng.u8(..));
            let change = Change::Insert(key.as_bytes().into(), value.into());
            state.table(&name).apply(&change);
            change.add_to_batch(&mut batch, &table);
        }
        self.any_position(&mut state).into_iter().for_each(|at| batch.set_host_position(at));
        self.ledger.propose(state);
        self.index().commit_with(&batch, Durability::Synced)?;
        Ok(Durability::Synced)
    }

    fn commit_changes(&mut self, count: usize, durability: Durability) -> Verdict<Durability> {
        let (changes, position) = self.propose_changes(count)?;
        let mut batch = Batch::new();
        changes.iter().for_each(|(table, change)| change.add_to_batch(&mut batch, table));
        position.into_iter().for_each(|position| batch.set_host_position(position));
        match count % 3 {
            2 => self.index().submit_with(&batch, durability)?.wait()?,
            _ => self.index().commit_with(&batch, durability)?,
        }
        // A commit of nothing writes nothing, and so flushes nothing.
        let is_idle = count == 0 && position.is_none() && durability == Durability::Flushed;
        Ok(if is_idle { Durability::Deferred } else { durability })
    }

    pub(super) fn transact(&mut self) -> Verdict<Durability> {
        let (index, count, durability) =
            (self.index(), self.rng.usize(1..8), self.any_durability());
        let mut aborted = index.transaction()?;
        aborted.insert("aborted", "never to be seen")?;
        aborted.abort()?;

        let (changes, position) = self.propose_changes(count)?;
        let mut transaction = index.transaction()?;
        for (table, change) in &changes {
            change.add_to_transaction(&mut transaction, table)?;
            let savepoint = transaction.savepoint();
            transaction.update("aborted", |_| Some("rolled back"))?;
            transaction.rollback_to(&savepoint)?;
        }
        position.map_or(Ok(()), |position| transaction.set_host_position(position))?;
        transaction.commit_with(durability)?;
        Ok(durability)
    }

    /// Changes to two tables, most of them to the first, and most often a position.
    fn propose_changes(&mut self, count: usize) -> Verdict<(Changes, Option<u64>)> {
        let (mut state, names) = (self.state(), [self.any_table(0), self.any_table(0)]);
        let mut changes = Vec::new();
        for _ in 0..count {
            let name = &names[usize::from(self.rng.u8(..4) == 0)];
            let change = state.table(name).any_change(&mut self.rng);
            state.table(name).apply(&change);
            changes.push((self.table(name)?, change));
        }
        let position = self.any_position(&mut state);
        self.ledger.propose(state);
        Ok((changes, position))
    }

    pub(super) fn purge(&mut self) -> Verdict<Durability> {
        let (name, salt) = (self.any_table(0), self.rng.u64(..));
        let keep = |value: &[u8]| (xxh3_64(value) ^ salt).is_multiple_of(8);
        self.propose(|state| state.table(&name).pairs.retain(|(_, value)| keep(value)));
        let removed = self.table(&name)?.retain(|_, value| keep(value))?;
        Ok(if removed > 0 { Durability::Synced } else { Durability::Deferred })
    }
}
