//! What writes pages without the log: bulk loads, backup and salvage.

use std::collections::BTreeMap;

use hashindex::{BulkOptions, Duplicates, Error, IfExists, TableKind};

use crate::common::load;
use crate::common::model::{Bytes, Change, State, TableState};
use crate::machine::{COPY_PATH, Machine, PATH, exists};
use crate::verdict::{Verdict, ensure};

impl Machine {
    pub(super) fn load_new_file(&mut self) -> Verdict {
        let is_first = !self.ledger.latest().exists();
        let (default, named) = ((String::new(), TableKind::Map), self.new_table());
        let mut tables = [named, default];
        self.rng.shuffle(&mut tables);
        let mut state = State::empty_index();
        let loads: Vec<_> = (tables[self.rng.usize(..2)..].iter())
            .map(|(name, kind)| (name, *kind, self.add_any_pairs(&mut state, name, *kind)))
            .collect();
        let options = self.propose_loaded(state);
        let options = options.if_exists(if is_first { IfExists::Fail } else { IfExists::Replace });
        let draft = loads.iter().try_fold(options.draft(PATH)?, |draft, (name, kind, pairs)| {
            // Where no key comes twice, long values go straight to the file.
            if *kind == TableKind::Map && pairs.len().is_multiple_of(2) {
                let options = options.clone().duplicates(Duplicates::Fail);
                let last_of_each = BTreeMap::from_iter(pairs.iter().cloned());
                return load(options.add_any_draft_table(draft, name, *kind), last_of_each);
            }
            load(options.add_any_draft_table(draft, name, *kind), pairs.iter().cloned())
        })?;
        self.index = Some(draft.publish()?);
        Ok(())
    }

    pub(super) fn load_new_table(&mut self) -> Verdict {
        let (name, kind) = self.new_table();
        let (options, pairs) = self.propose_load(self.state(), &name, kind);
        Ok(load(options.add_any_table(&self.index(), &name, kind), pairs).map(drop)?)
    }

    pub(super) fn load_into_table(&mut self) -> Verdict {
        let name = self.any_table(0);
        let kind = self.ledger.latest().tables[&name].kind;
        let (options, pairs) = self.propose_load(self.state(), &name, kind);
        Ok(load(options.merge_into(&self.table(&name)?), pairs).map(drop)?)
    }

    pub(super) fn load_duplicates(&mut self) -> Verdict {
        let (options, map) = (BulkOptions::new(), TableState::new(TableKind::Map));
        let pairs = (0..150).map(|_| map.any_pair(&mut self.rng));
        let mut pairs = Vec::from_iter(BTreeMap::from_iter(pairs));
        pairs.push((pairs[0].0.clone(), Bytes::default()));
        let loaded = match self.rng.bool() {
            true => load(options.merge_into(&self.table("")?), pairs),
            false => load(options.add_any_table(&self.index(), "refused", map.kind), pairs),
        };
        ensure!(loaded.is_err(), "a duplicate key was loaded");
        match loaded {
            Err(Error::DuplicateKey { .. }) => Ok(()),
            other => Ok(other.map(drop)?),
        }
    }

    fn propose_load(
        &mut self,
        mut state: State,
        name: &str,
        kind: TableKind,
    ) -> (BulkOptions, Vec<(Bytes, Bytes)>) {
        let pairs = self.add_any_pairs(&mut state, name, kind);
        (self.propose_loaded(state), pairs)
    }

    fn add_any_pairs(
        &mut self,
        state: &mut State,
        name: &str,
        kind: TableKind,
    ) -> Vec<(Bytes, Bytes)> {
        let table = state.tables.entry(name.into()).or_insert_with(|| TableState::new(kind));
        let pairs: Vec<_> =
            (0..self.rng.usize(..90)).map(|_| table.any_pair(&mut self.rng)).collect();
        pairs
            .iter()
            .for_each(|(key, value)| table.apply(&Change::Insert(key.clone(), value.clone())));
        pairs
    }

    /// Returns the options of the loads that are to bring `state` about.
    fn propose_loaded(&mut self, mut state: State) -> BulkOptions {
        let options =
            BulkOptions::new().index_options(self.options()).duplicates(Duplicates::KeepLast);
        let position = self.any_position(&mut state);
        self.ledger.propose(state);
        position.into_iter().fold(options, BulkOptions::host_position)
    }

    pub(super) fn back_up(&mut self) -> Verdict {
        self.remove_copy();
        Ok(self.index().backup(COPY_PATH, IfExists::Fail)?)
    }

    pub(super) fn salvage(&mut self) -> Verdict {
        self.remove_copy();
        if !exists(&self.disk, PATH) {
            return Ok(());
        }
        let mut report = self.options().salvage(PATH, COPY_PATH, IfExists::Fail)?;
        // The ledger says which commits a crash may have torn.
        report.missing_commits.pop_if(|_| report.dropped_torn_tail);
        let missing = [report.missing_keys, report.missing_tables, report.missing_commits].concat();
        if missing.is_empty() { Ok(()) } else { Err(Error::Damaged(missing).into()) }
    }
}
