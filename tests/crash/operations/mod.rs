//! Every way to write to an index, each with seeded arguments and its effect on the model.

mod commits;
mod entries;
mod files;
mod named_tables;

use fastrand::Rng;
use hashindex::{AnyTable, Durability, TableKind};

use crate::common::model::State;
use crate::digest::Digest;
use crate::machine::{Machine, PATH};
use crate::verdict::{Verdict, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    /// Creates, opens or recovers the index.
    Open,
    /// Builds a new file of one or two tables, in place of any that is there.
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
    /// A synced commit of long values, which go straight to their pages. Some replace one another.
    CommitLongValues,
    Transaction,
    Sync,
    CheckpointStep,
    Checkpoint,
    Compact,
    CreateTable,
    RenameTable,
    ClearTable,
    DropTable,
    /// One transaction that makes, swaps, clears and drops tables between its writes.
    ReshapeTables,
    LoadNewTable,
    LoadIntoTable,
    /// A load into the index that meets a duplicate key, and must leave nothing behind.
    RefusedLoad,
    Backup,
    /// Copies the index as the last life left it, before anything opens it.
    Salvage,
    /// Scans, looks up and verifies.
    Read,
    /// Opens a read-only handle beside the writer.
    ReadBeside,
}

use Operation::*;

impl Operation {
    /// Those that need an open index, and leave it open.
    pub const WHILE_OPEN: [Self; 22] = [
        CommitSynced,
        CommitFlushed,
        CommitDeferred,
        Grow,
        CommitLongValues,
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
        ReshapeTables,
        LoadNewTable,
        LoadIntoTable,
        RefusedLoad,
        Backup,
        Read,
        ReadBeside,
    ];

    pub const OTHERS: [Self; 4] = [Open, LoadNewFile, Close, Salvage];

    /// One of [`Self::WHILE_OPEN`]. Over half are commits.
    pub fn any(rng: &mut Rng) -> Self {
        let count = if rng.bool() { 5 } else { Self::WHILE_OPEN.len() };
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

const KINDS: [TableKind; 4] =
    [TableKind::Map, TableKind::Multi, TableKind::Fingerprints, TableKind::Ordered];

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
            CommitLongValues => return self.commit_long_values(),
            Grow => return self.grow(),
            Purge => return self.purge(),
            Transaction => return self.transact(),
            ReshapeTables => return self.reshape_tables(),
            CheckpointStep => _ = self.index().checkpoint_step()?,
            Read => self.read()?,
            ReadBeside => self.read_beside()?,
            Backup => self.back_up()?,
            Salvage => self.salvage()?,
            RefusedLoad => self.load_duplicates()?,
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
        Ok(match operation {
            CheckpointStep | Read | ReadBeside | Backup | Salvage | RefusedLoad => {
                Durability::Deferred
            }
            _ => Durability::Synced,
        })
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
        Ok(crate::common::verify_recovered(&index)?)
    }

    fn read_beside(&mut self) -> Verdict {
        let reader = self.options().open_read_only(PATH)?;
        self.ledger.identify(&reader)?.check_some_lookups(&reader, &mut self.rng)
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
        self.index().open_any_table(name)
    }

    /// The default table comes first, so skipping one leaves the named ones.
    fn any_table(&mut self, skipped: usize) -> String {
        let names = self.ledger.latest().tables.keys().skip(skipped);
        self.rng.choice(names).expect("there is such a table").clone()
    }

    /// Names come back, so that a new table may meet the log records of a dropped namesake.
    fn new_table(&mut self) -> (String, TableKind) {
        let state = self.state();
        self.new_table_in(&state)
    }

    fn new_table_in(&mut self, state: &State) -> (String, TableKind) {
        let mut names = (0..).map(|number| format!("table {number}"));
        let name = names.find(|name| !state.tables.contains_key(name));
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
