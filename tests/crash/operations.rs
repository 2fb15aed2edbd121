//! Every way to write to an index, each with seeded arguments and its effect on the model.

use fastrand::Rng;
use hashindex::{Batch, BulkOptions, Duplicates, Durability, Error, IfExists, TableKind};
use xxhash_rust::xxh3::xxh3_64;

use crate::machine::{COPY_PATH, Machine, PATH, exists};
use crate::model::{Bytes, Change, Digest, State, TableState};
use crate::tables::{AnyTable, KINDS};
use crate::verdict::{Verdict, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    /// Creates, opens or recovers the index.
    Open,
    /// Builds a new file, in place of any that is there.
    LoadNewFile,
    /// Merges the log and shrinks the file, or keeps the log.
    Close,
    CommitSynced,
    CommitFlushed,
    CommitDeferred,
    /// A commit that fills a log, and whose checkpoint splits buckets.
    Grow,
    /// A `retain` that leaves little, so that buckets merge.
    Purge,
    Transaction,
    Sync,
    CheckpointStep,
    Checkpoint,
    Compact,
    CreateTable,
    RenameTable,
    ClearTable,
    DropTable,
    LoadNewTable,
    LoadIntoTable,
    Backup,
    /// Copies the index as the last life left it, before anything opens it.
    Salvage,
    /// Scans, looks up and verifies.
    Read,
}

use Operation::*;

impl Operation {
    /// Those that need an open index, and leave it open.
    pub const WHILE_OPEN: [Self; 18] = [
        CommitSynced,
        CommitFlushed,
        CommitDeferred,
        Grow,
        Purge,
        Transaction,
        Sync,
        CheckpointStep,
        Checkpoint,
        Compact,
        CreateTable,
        RenameTable,
        ClearTable,
        DropTable,
        LoadNewTable,
        LoadIntoTable,
        Backup,
        Read,
    ];

    pub const OTHERS: [Self; 4] = [Open, LoadNewFile, Close, Salvage];

    /// One of [`Self::WHILE_OPEN`]. Over half are commits.
    pub fn any(rng: &mut Rng) -> Self {
        let count = if rng.bool() { 4 } else { Self::WHILE_OPEN.len() };
        Self::WHILE_OPEN[rng.usize(..count)]
    }

    /// Opens the index, and goes on for at least `len` operations.
    pub fn script(len: usize, rng: &mut Rng) -> Vec<Self> {
        let opening = |rng: &mut Rng| match rng.u8(..12) {
            0 | 1 => vec![LoadNewFile],
            2 => vec![Salvage, Open],
            _ => vec![Open],
        };
        let mut script = opening(rng);
        let end = script.len() + len;
        while script.len() < end {
            match rng.u8(..16) {
                0 => script.extend([Close].into_iter().chain(opening(rng))),
                _ => script.push(Self::any(rng)),
            }
        }
        script
    }
}

type Changes = Vec<(AnyTable, Change)>;

/// Beyond this, an operation that would add a table drops one.
const MOST_TABLES: usize = 4;

impl Machine {
    /// Proposes the next state, makes the call, and returns what its success promises.
    pub fn start(&mut self, operation: Operation) -> Verdict<Durability> {
        let table_count = self.ledger.latest().tables.len();
        match operation {
            CommitSynced => return self.commit(Durability::Synced),
            CommitFlushed => return self.commit(Durability::Flushed),
            CommitDeferred => return self.commit(Durability::Deferred),
            Grow => return self.grow(),
            Purge => return self.purge(),
            Transaction => return self.transact(),
            CheckpointStep => {
                return Ok(self.index().checkpoint_step().map(|_| Durability::Deferred)?);
            }
            Read => return self.read().map(|()| Durability::Deferred),
            Backup => return self.back_up().map(|()| Durability::Deferred),
            Salvage => return self.salvage().map(|()| Durability::Deferred),
            Open => self.open()?,
            LoadNewFile => self.load_new_file()?,
            Close => self.index.take().expect("the index is open").close()?,
            Sync => self.index().sync()?,
            Checkpoint => self.index().checkpoint()?,
            Compact => self.index().compact()?,
            CreateTable | LoadNewTable if table_count > MOST_TABLES => self.drop_table()?,
            RenameTable | DropTable if table_count == 1 => self.create_table()?,
            CreateTable => self.create_table()?,
            RenameTable => self.rename_table()?,
            ClearTable => self.clear_table()?,
            DropTable => self.drop_table()?,
            LoadNewTable => self.load_new_table()?,
            LoadIntoTable => self.load_into_table()?,
        }
        Ok(Durability::Synced)
    }

    fn open(&mut self) -> Verdict {
        if self.ledger.may_be_absent() {
            self.ledger.propose(State::empty_index());
        }
        self.keeps_log = self.rng.u8(..3) == 0;
        self.index = Some(self.options().open_or_create(PATH)?);
        Ok(())
    }

    fn read(&mut self) -> Verdict {
        let (index, state) = (self.index(), self.ledger.latest());
        ensure!(Digest::of(&index)? == state.digest(), "the open index holds something else");
        state.check_some_lookups(&index, &mut self.rng)?;
        Ok(index.verify()?)
    }

    fn back_up(&mut self) -> Verdict {
        self.disk.remove_file(COPY_PATH);
        Ok(self.index().backup(COPY_PATH, IfExists::Fail)?)
    }

    fn salvage(&mut self) -> Verdict {
        self.disk.remove_file(COPY_PATH);
        if !exists(&self.disk, PATH) {
            return Ok(());
        }
        let report = self.options().salvage(PATH, COPY_PATH)?;
        let missing = [report.missing_keys, report.missing_tables, report.missing_commits].concat();
        if missing.is_empty() { Ok(()) } else { Err(Error::Damaged(missing).into()) }
    }

    fn commit(&mut self, durability: Durability) -> Verdict<Durability> {
        let count = self.rng.usize(..8);
        self.commit_changes(count, durability)
    }

    fn grow(&mut self) -> Verdict<Durability> {
        let (count, durability) = (self.rng.usize(30..120), self.any_durability());
        self.commit_changes(count, durability)
    }

    fn commit_changes(&mut self, count: usize, durability: Durability) -> Verdict<Durability> {
        let (changes, position) = self.propose_changes(count)?;
        let mut batch = Batch::new();
        changes.iter().for_each(|(table, change)| table.add_to_batch(&mut batch, change));
        position.into_iter().for_each(|position| batch.set_host_position(position));
        self.index().commit_with(&batch, durability)?;
        // A commit of nothing writes nothing, and so flushes nothing.
        let is_idle = count == 0 && position.is_none() && durability == Durability::Flushed;
        Ok(if is_idle { Durability::Deferred } else { durability })
    }

    fn transact(&mut self) -> Verdict<Durability> {
        let (index, count, durability) =
            (self.index(), self.rng.usize(1..8), self.any_durability());
        let mut aborted = index.transaction()?;
        aborted.insert("aborted", "never to be seen")?;
        aborted.abort()?;

        let (changes, position) = self.propose_changes(count)?;
        let mut transaction = index.transaction()?;
        for (table, change) in &changes {
            table.add_to_transaction(&mut transaction, change)?;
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

    fn purge(&mut self) -> Verdict<Durability> {
        let (name, salt) = (self.any_table(0), self.rng.u64(..));
        let keep = |value: &[u8]| (xxh3_64(value) ^ salt).is_multiple_of(8);
        self.propose(|state| state.table(&name).pairs.retain(|(_, value)| keep(value)));
        let removed = self.table(&name)?.retain(keep)?;
        Ok(if removed > 0 { Durability::Synced } else { Durability::Deferred })
    }

    fn create_table(&mut self) -> Verdict {
        let (name, kind) = self.new_table();
        self.propose(|state| _ = state.tables.insert(name.clone(), TableState::new(kind)));
        Ok(AnyTable::create(&self.index(), &name, kind).map(drop)?)
    }

    fn rename_table(&mut self) -> Verdict {
        let (name, (new_name, _)) = (self.any_table(1), self.new_table());
        self.propose(|state| {
            let renamed = state.tables.remove(&name).map(|table| (new_name.clone(), table));
            state.tables.extend(renamed);
        });
        Ok(self.index().rename_table(&name, &new_name)?)
    }

    fn clear_table(&mut self) -> Verdict {
        let name = self.any_table(0);
        self.propose(|state| state.table(&name).pairs.clear());
        Ok(self.table(&name)?.clear()?)
    }

    fn drop_table(&mut self) -> Verdict {
        let name = self.any_table(1);
        self.propose(|state| _ = state.tables.remove(&name));
        Ok(self.index().drop_table(&name)?)
    }

    fn load_new_file(&mut self) -> Verdict {
        let is_first = !self.ledger.latest().exists();
        let (name, kind) =
            if self.rng.bool() { self.new_table() } else { (String::new(), TableKind::Map) };
        let (options, pairs) = self.propose_load(State::empty_index(), &name, kind);
        let options = options.if_exists(if is_first { IfExists::Fail } else { IfExists::Replace });
        self.index = Some(AnyTable::load_new_file(&options, PATH, (&name, kind), &pairs)?);
        Ok(())
    }

    fn load_new_table(&mut self) -> Verdict {
        let (name, kind) = self.new_table();
        let (options, pairs) = self.propose_load(self.state(), &name, kind);
        Ok(AnyTable::load_new_table(&options, &self.index(), (&name, kind), &pairs).map(drop)?)
    }

    fn load_into_table(&mut self) -> Verdict {
        let name = self.any_table(0);
        let kind = self.ledger.latest().tables[&name].kind;
        let (options, pairs) = self.propose_load(self.state(), &name, kind);
        Ok(self.table(&name)?.load(&options, &pairs)?)
    }

    fn propose_load(
        &mut self,
        mut state: State,
        name: &str,
        kind: TableKind,
    ) -> (BulkOptions, Vec<(Bytes, Bytes)>) {
        let table = state.tables.entry(name.into()).or_insert_with(|| TableState::new(kind));
        let pairs: Vec<_> =
            (0..self.rng.usize(..90)).map(|_| table.any_pair(&mut self.rng)).collect();
        pairs
            .iter()
            .for_each(|(key, value)| table.apply(&Change::Insert(key.clone(), value.clone())));
        let options =
            BulkOptions::new().index_options(self.options()).duplicates(Duplicates::KeepLast);
        let position = self.any_position(&mut state);
        self.ledger.propose(state);
        (position.into_iter().fold(options, BulkOptions::host_position), pairs)
    }

    fn state(&self) -> State {
        State::clone(self.ledger.latest())
    }

    fn propose(&mut self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        self.ledger.propose(state);
    }

    fn table(&self, name: &str) -> hashindex::Result<AnyTable> {
        AnyTable::open(&self.index(), name, self.ledger.latest().tables[name].kind)
    }

    /// The default table comes first, so skipping one leaves the named ones.
    fn any_table(&mut self, skipped: usize) -> String {
        let names = self.ledger.latest().tables.keys().skip(skipped);
        self.rng.choice(names).expect("there is such a table").clone()
    }

    /// Names come back, so that a new table may meet the log records of a dropped namesake.
    fn new_table(&mut self) -> (String, TableKind) {
        let mut names = (0..).map(|number| format!("table {number}"));
        let name = names.find(|name| !self.ledger.latest().tables.contains_key(name));
        (name.expect("names do not run out"), KINDS[self.rng.usize(..KINDS.len())])
    }

    fn any_position(&mut self, state: &mut State) -> Option<u64> {
        let position = (self.rng.u8(..4) > 0).then(|| self.ledger.next_position());
        state.position = position.or(state.position);
        position
    }

    fn any_durability(&mut self) -> Durability {
        [Durability::Synced, Durability::Flushed, Durability::Deferred][self.rng.usize(..3)]
    }
}
