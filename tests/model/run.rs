//! Taking the index and the model through a history.

use hashindex::storage::sim::SimDisk;
use hashindex::{Batch, BulkOptions, Duplicates, Error, HashIndex, Options, Result, RetainCursor};

use crate::common::model::{Change, State};
use crate::common::{OnDisk, load};
use crate::compare::{Snapshots, Tables};
use crate::step::{Ending, Pairs, Step, Which, Write, key_bytes};
use crate::with_table;

const PATH: &str = "/model.idx";

/// Makes a write through `$writer`, an expression for something with a table's calls.
macro_rules! write_through {
    ($tables:expr, $write:expr, |$table:ident| $writer:expr, $check:expr) => {
        match *$write {
            Write::Insert(which, ref pairs) => {
                for (key, value) in pairs.iter(which) {
                    $check(with_table!($tables, which, |$table| $writer.insert(&key, &value)));
                }
            }
            Write::Remove(which, ref pairs) => {
                for (key, value) in pairs.iter(which) {
                    $check(with_table!(
                        $tables,
                        which,
                        |$table| $writer.remove(&key),
                        $writer.remove_pair(&key, &value)
                    ));
                }
            }
            Write::Clear(which) => $check(with_table!($tables, which, |$table| $writer.clear())),
            Write::RemoveSet(key) => {
                let $table = &$tables.multi;
                $check($writer.remove_all(key_bytes(key)));
            }
        }
    };
}

struct Run {
    disk: SimDisk,
    options: Options,
    index: HashIndex,
    tables: Tables,
    /// A read-only handle beside the writer.
    reader: Option<HashIndex>,
    model: State,
    old_snapshots: Vec<(Snapshots, State)>,
}

pub fn history(options: Options, steps: &[Step]) {
    let disk = SimDisk::new(0);
    let options = options.on_disk(disk.clone());
    let index = options.open_or_create(PATH).unwrap();
    let tables = Tables::open(&index);
    let mut run = Run {
        disk,
        options,
        index,
        tables,
        reader: None,
        model: State::of_tables(Which::ALL.map(|which| (which.name(), which.kind()))),
        old_snapshots: Vec::new(),
    };
    for step in steps {
        run.step(step);
        run.tables.compare(&run.model);
        run.tables.snapshots().compare_lens(&run.model);
    }
    run.step(&Step::Reopen(Ending::Close));
    run.old_snapshots.iter().for_each(|(snapshots, model)| snapshots.compare(model));
}

impl Run {
    fn step(&mut self, step: &Step) {
        match *step {
            Step::Commit(ref writes, durability) => {
                let batch = self.batch_of(writes);
                self.index.commit_with(&batch, durability).unwrap();
            }
            Step::Submit(ref writes, durability) => {
                let mut last: Option<hashindex::Ticket> = None;
                for write in writes.chunks(1) {
                    let batch = self.batch_of(write);
                    let submit = || self.index.submit_with(&batch, durability);
                    last = Some(
                        submit().or_else(|_| last.unwrap().wait().and_then(|()| submit())).unwrap(),
                    );
                }
                last.unwrap().wait().unwrap();
            }
            Step::OneByOne(ref write) => {
                write_through!(self.tables, write, |table| table, Result::unwrap);
                write.apply_to(&mut self.model);
            }
            Step::Transaction { ref writes, commits } => self.transaction(writes, commits),
            Step::Merge(which, ref pairs, duplicates) => self.merge(which, pairs, duplicates),
            Step::Reload(which, ref pairs) => self.reload(which, pairs),
            Step::Replace(which, ref pairs) => self.replace(which, pairs),
            Step::Retain(which, divisor) => self.retain(which, divisor),
            Step::Checkpoint => self.index.checkpoint().unwrap(),
            Step::CheckpointSlice => _ = self.index.checkpoint_step().unwrap(),
            Step::Compact => self.index.compact().unwrap(),
            Step::TakeSnapshot => self.keep(self.tables.snapshots()),
            Step::Refresh => {
                self.index.sync().unwrap();
                let reader =
                    self.reader.get_or_insert_with(|| self.options.open_read_only(PATH).unwrap());
                reader.refresh().unwrap();
                let snapshots = Tables::open(reader).snapshots();
                self.keep(snapshots);
            }
            Step::Reopen(ending) => self.reopen(ending),
        }
    }

    /// Checks a snapshot only after more has happened.
    fn keep(&mut self, snapshots: Snapshots) {
        self.old_snapshots.push((snapshots, self.model.clone()));
        if self.old_snapshots.len() > 2 {
            let (snapshots, model) = self.old_snapshots.remove(0);
            snapshots.compare(&model);
        }
    }

    /// Applies `writes` to the model, and returns them as a batch.
    fn batch_of(&mut self, writes: &[Write]) -> Batch {
        let mut batch = Batch::new();
        for write in writes {
            write_through!(self.tables, write, |table| batch.table(table), std::convert::identity);
            write.apply_to(&mut self.model);
        }
        batch
    }

    fn transaction(&mut self, writes: &[(Write, bool)], commits: bool) {
        let (mut transaction, mut model) = (self.index.transaction().unwrap(), self.model.clone());
        for (write, is_rolled_back) in writes {
            let (savepoint, before) = (transaction.savepoint(), model.clone());
            write_through!(
                self.tables,
                write,
                |table| transaction.table(table).unwrap(),
                Result::unwrap
            );
            write.apply_to(&mut model);
            self.tables.compare_in(&mut transaction, &model);
            if *is_rolled_back {
                transaction.rollback_to(&savepoint).unwrap();
                model = before;
                self.tables.compare_in(&mut transaction, &model);
            }
        }
        if commits {
            transaction.commit().unwrap();
            self.model = model;
        }
    }

    fn merge(&mut self, which: Which, pairs: &Pairs, duplicates: Duplicates) {
        let again = Pairs { count: pairs.count / 8, salt: pairs.salt + 1, ..pairs.clone() };
        let entries = || pairs.iter(which).chain(again.iter(which));
        let options = BulkOptions::new().duplicates(duplicates);
        let result =
            with_table!(self.tables, which, |table| load(options.merge_into(table), entries())
                .map(drop));
        let mut model = self.model.clone();
        let table = model.table(&which.name());
        for (key, value) in entries() {
            let is_duplicate = !which.holds_sets() && table.values_of(&key).next().is_some();
            match duplicates {
                Duplicates::Fail if is_duplicate => {
                    return assert!(matches!(result, Err(Error::DuplicateKey { .. })));
                }
                Duplicates::KeepFirst if is_duplicate => {}
                _ => table.apply(&Change::Insert(key.into(), value.into())),
            }
        }
        result.unwrap();
        self.model = model;
    }

    fn reload(&mut self, which: Which, pairs: &Pairs) {
        let loader = BulkOptions::new().add_any_table(&self.index, "new", which.kind());
        load(loader, pairs.iter(which)).unwrap();
        self.index.drop_table(&which.name()).unwrap();
        self.index.rename_table("new", &which.name()).unwrap();
        self.tables = Tables::open(&self.index);
        self.model.table(&which.name()).pairs.clear();
        Write::Insert(which, pairs.clone()).apply_to(&mut self.model);
    }

    fn replace(&mut self, which: Which, pairs: &Pairs) {
        let mut transaction = self.index.transaction().unwrap();
        let new = transaction.open_or_create_any_table("new", which.kind()).unwrap();
        for (key, value) in pairs.iter(which) {
            transaction.table(&new).unwrap().insert(key, value).unwrap();
        }
        transaction.swap_tables("new", &which.name()).unwrap();
        transaction.drop_table("new").and_then(|()| transaction.commit()).unwrap();
        self.tables = Tables::open(&self.index);
        Write::Clear(which).apply_to(&mut self.model);
        Write::Insert(which, pairs.clone()).apply_to(&mut self.model);
    }

    fn retain(&mut self, which: Which, divisor: u8) {
        let last_byte = |bytes: &[u8]| bytes.last().copied().unwrap_or(0);
        // A fingerprint table shows the predicate no key.
        let key_byte = |key: &[u8]| if which == Which::Fingerprints { 0 } else { last_byte(key) };
        let keep =
            |key: &[u8], value: &[u8]| key_byte(key).wrapping_add(last_byte(value)) % divisor != 0;
        let (mut cursor, mut removed) = (RetainCursor::new(), Vec::new());
        while !cursor.is_done() {
            removed.extend(with_table!(self.tables, which, |table| table
                .extract_step(&mut cursor, 300, |key, value| !keep(key, value))
                .unwrap()));
            cursor = RetainCursor::from_bytes(&cursor.to_bytes()).unwrap();
        }
        let pairs = &mut self.model.table(&which.name()).pairs;
        let expected = pairs.extract_if(.., |(key, value)| !keep(key, value));
        let mut expected: Vec<_> = expected.map(|(_, value)| value.to_vec()).collect();
        expected.sort();
        removed.sort_by(|(_, a), (_, b)| a.cmp(b));
        assert!(removed.iter().map(|(_, value)| &**value).eq(expected.iter().map(Vec::as_slice)));
    }

    fn reopen(&mut self, ending: Ending) {
        self.tables.snapshots().compare(&self.model);
        self.index.verify().unwrap();
        match ending {
            Ending::Close | Ending::KeepLog => self.index.clone().close().unwrap(),
            Ending::Kill => {
                self.index.sync().unwrap();
                (self.disk, self.reader) = (self.disk.after_kill(0), None);
                self.options = self.options.clone().on_disk(self.disk.clone());
            }
        }
        // Takes effect at the end of the opening that starts here.
        self.index =
            self.options.clone().keep_log(matches!(ending, Ending::KeepLog)).open(PATH).unwrap();
        self.tables = Tables::open(&self.index);
        self.tables.snapshots().compare(&self.model);
        self.index.verify().unwrap();
    }
}
