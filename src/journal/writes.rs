//! Changes on their way to one commit.

use std::cell::OnceCell;

use zerocopy::IntoBytes;

use crate::buffer::{Buffer, Indexer, Load, Probe};
use crate::model::error::Result;
use crate::model::limits::{MAX_BATCH_BYTES, MAX_INLINE_VALUE_BYTES, check_size};
use crate::model::order::Hasher;
use crate::model::record::{Head, Op, Record, put_record};
use crate::model::table_id::TableId;
use crate::pager::ValueRef;
use crate::table::ListChange;
use crate::wal::{FRAME_BYTES, HEADER_BYTES, Lsn, Records, Tail};

const SHORT_COMMIT: Load = Load { log_bytes: 2 << 10, entries: 4 };

/// Log records, and what the journal must know of them.
pub(crate) struct Commit<'a> {
    pub(crate) records: Records<'a>,
    pub(super) load: Load,
    /// The named tables that the records change.
    pub(super) tables: &'a [TableId],
    pub(crate) host_position: Option<u64>,
    /// Whether any record can make the index larger.
    pub(crate) adds: bool,
    /// The bytes of the long values among the records.
    pub(crate) long_bytes: usize,
    /// Whether any record changes the list of tables.
    pub(crate) changes_list: bool,
    /// Whether it comes from the queue of submissions, whose thread does not wait for each.
    pub(super) is_submitted: bool,
}

impl<'a> Commit<'a> {
    /// Calls `apply` with the commit of one change, which borrows its key and value.
    #[inline(always)]
    pub(crate) fn with_one(
        (op, table): (Op, TableId),
        key: &[u8],
        value: &[u8],
        apply: impl FnOnce(&Commit<'_>) -> Result<()>,
    ) -> Result<()> {
        op.check_sizes(key.len(), value.len())?;
        let head = Head::new(op, table, key.len(), value.len());
        let log_bytes = head.len() + key.len() + value.len();
        apply(&Commit {
            records: [&head.padded()[..head.len()], key, value],
            load: Load { log_bytes, entries: Load::entries_of(op, table) },
            tables: if table == TableId::DEFAULT { &[] } else { std::slice::from_ref(&table) },
            host_position: None,
            adds: op == Op::insert_into(table),
            long_bytes: long_bytes(op, value),
            changes_list: false,
            is_submitted: false,
        })
    }

    /// The same commit with a pointer in place of each long value, which `write` is to store. Its
    /// records go to `out`.
    pub(crate) fn with_pointers(
        &self,
        out: &'a mut Vec<u8>,
        mut write: impl FnMut(&[u8]) -> Result<ValueRef>,
    ) -> Result<Self> {
        let mut put = |op, table, key, value| {
            if long_bytes(op, value) == 0 {
                put_record(out, op, table, key, value);
                return Ok(());
            }
            write(value).map(|value| put_record(out, Op::InsertLong, table, key, value.as_bytes()))
        };
        match self.records {
            [mut records, [], []] => {
                while let Some(Record { op, table, pair }) = Record::take(&mut records) {
                    put(op, table, pair.key(), pair.value())?;
                }
            }
            // Only a commit of one change comes in pieces, and one with a long value inserts it.
            [_, key, value] => {
                let table = self.tables.first().copied().unwrap_or(TableId::DEFAULT);
                put(Op::Insert, table, key, value)?;
            }
        }
        let load = Load { log_bytes: out.len(), ..self.load };
        Ok(Self { records: [out, &[], &[]], load, long_bytes: 0, ..*self })
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.load.log_bytes == 0
    }

    /// Whether the commit changes the list of tables, and neither touches an entry nor adds a table.
    pub(crate) fn adds_nothing_to_merge(&self) -> bool {
        self.changes_list && !self.adds && self.load.entries == 0
    }

    /// The commit's changes to the list of tables, if its records start at `start`.
    pub(crate) fn list_changes(&self, start: Lsn) -> Vec<ListChange> {
        // Only a commit of one change to an entry comes in pieces.
        let (all, mut rest) = (self.records[0].len(), self.records[0]);
        let next = || {
            let at = Lsn(start.0 + (all - rest.len()) as u64);
            Record::take(&mut rest).filter(|_| self.changes_list).map(|record| (at, record))
        };
        std::iter::from_fn(next).filter_map(|(at, record)| ListChange::decode(at, record)).collect()
    }

    /// The key of a commit of one change to a table without sets. That need not be parsed again.
    #[inline(always)]
    pub(super) fn only_key(&self, hasher: &Hasher) -> Option<Probe<'_>> {
        let ([_, key, _], table) = (self.records, self.tables.first().copied());
        (!key.is_empty() && self.load.entries == 1)
            .then(|| Probe::key(table.unwrap_or(TableId::DEFAULT), key, hasher.hash(key)))
    }

    pub(crate) fn submitted(self) -> Self {
        Self { is_submitted: true, ..self }
    }

    /// Whether the commit changes a few short entries, and not the list of tables.
    pub(crate) fn is_short(&self) -> bool {
        self.load.entries > 0 && self.load.fits_in(SHORT_COMMIT) && !self.changes_list
    }

    /// The most that the commit adds to a log.
    #[inline]
    pub(crate) fn logged_bytes(&self) -> usize {
        if self.is_empty() { 0 } else { self.load.log_bytes + FRAME_BYTES }
    }
}

/// The length of a record's value if that is a long one, or else zero.
#[inline(always)]
fn long_bytes(op: Op, value: &[u8]) -> usize {
    if op == Op::Insert && value.len() > MAX_INLINE_VALUE_BYTES { value.len() } else { 0 }
}

/// The changes of a batch or a transaction, gathered as the records of one [`Commit`].
#[derive(Clone, Default)]
pub(crate) struct Writes {
    records: Vec<u8>,
    buffer_entries: usize,
    /// The named tables among them, in order.
    tables: Vec<TableId>,
    host_position: Option<u64>,
    adds: bool,
    long_bytes: usize,
    changes_list: bool,
}

impl Writes {
    /// Adds nothing if it fails.
    #[inline(always)]
    pub(crate) fn push(&mut self, op: Op, table: TableId, key: &[u8], value: &[u8]) -> Result<()> {
        op.check_sizes(key.len(), value.len())?;
        let len = Head::new(op, table, key.len(), value.len()).len() + key.len() + value.len();
        check_size("batch", self.records.len() + len, MAX_BATCH_BYTES)?;
        put_record(&mut self.records, op, table, key, value);
        self.long_bytes += long_bytes(op, value);
        self.buffer_entries += Load::entries_of(op, table);
        self.adds |= op == Op::insert_into(table) || op == Op::CreateTable;
        self.changes_list |= op.changes_list();
        if table != TableId::DEFAULT
            && let Err(index) = self.tables.binary_search(&table)
        {
            self.tables.insert(index, table);
        }
        Ok(())
    }

    pub(crate) fn set_host_position(&mut self, position: u64) -> Result<()> {
        self.push(Op::HostPosition, TableId::DEFAULT, &[], &position.to_le_bytes())?;
        self.host_position = Some(position);
        Ok(())
    }

    pub(crate) fn clear(&mut self) {
        self.records.clear();
        self.tables.clear();
        self.long_bytes = 0;
        (self.buffer_entries, self.host_position) = (0, None);
        (self.adds, self.changes_list) = (false, false);
    }

    #[inline(always)]
    pub(crate) fn as_commit(&self) -> Commit<'_> {
        Commit {
            records: [&self.records, &[], &[]],
            load: Load { log_bytes: self.records.len(), entries: self.buffer_entries },
            tables: &self.tables,
            host_position: self.host_position,
            adds: self.adds,
            long_bytes: self.long_bytes,
            changes_list: self.changes_list,
            is_submitted: false,
        }
    }
}

/// A transaction's writes. From its first read on they have a buffer of their own, so that it
/// reads them like any others.
#[derive(Default)]
pub(crate) struct OwnWrites {
    writes: Writes,
    buffer: OnceCell<OwnBuffer>,
}

/// A transaction's writes as they once were.
#[derive(Clone, Copy)]
pub(crate) struct WritesMark {
    len: usize,
    buffer_entries: usize,
    host_position: Option<u64>,
    adds: bool,
    long_bytes: usize,
    changes_list: bool,
}

impl WritesMark {
    pub(crate) fn end(self) -> Lsn {
        Lsn::new(Lsn::LAST_GENERATION, HEADER_BYTES + self.len as u32)
    }
}

struct OwnBuffer {
    tail: Tail,
    indexer: Indexer,
}

impl OwnBuffer {
    fn enter(&mut self, records: &[u8], entries: usize, hasher: &Hasher) {
        let Self { tail, indexer } = self;
        if tail.room() < records.len() {
            tail.grow(records.len().max(128), usize::MAX);
        }
        indexer.make_room(tail.view(), entries);
        let start = tail.view().len();
        tail.append(records);
        indexer.enter(start..tail.view().len(), hasher).expect("records in memory are well formed");
    }
}

impl OwnWrites {
    pub(crate) fn push(
        &mut self,
        op: Op,
        table: TableId,
        key: &[u8],
        value: &[u8],
        hasher: &Hasher,
    ) -> Result<()> {
        let known = self.writes.records.len();
        self.writes.push(op, table, key, value)?;
        let (record, entries) = (&self.writes.records[known..], Load::entries_of(op, table));
        if let Some(buffer) = self.buffer.get_mut() {
            buffer.enter(record, entries, hasher);
        }
        Ok(())
    }

    pub(crate) fn set_host_position(&mut self, position: u64, hasher: &Hasher) -> Result<()> {
        self.push(Op::HostPosition, TableId::DEFAULT, &[], &position.to_le_bytes(), hasher)?;
        self.writes.host_position = Some(position);
        Ok(())
    }

    /// Where the next record goes, in a generation that follows all others.
    pub(crate) fn end(&self) -> Lsn {
        self.mark().end()
    }

    pub(crate) fn mark(&self) -> WritesMark {
        let Writes {
            ref records,
            buffer_entries,
            host_position,
            adds,
            long_bytes,
            changes_list,
            ..
        } = self.writes;
        WritesMark {
            len: records.len(),
            buffer_entries,
            host_position,
            adds,
            long_bytes,
            changes_list,
        }
    }

    /// Takes back the records since `mark`. The next read makes a new buffer.
    pub(crate) fn truncate(&mut self, mark: WritesMark) {
        let writes = &mut self.writes;
        writes.records.truncate(mark.len);
        (writes.buffer_entries, writes.host_position) = (mark.buffer_entries, mark.host_position);
        (writes.adds, writes.changes_list) = (mark.adds, mark.changes_list);
        writes.long_bytes = mark.long_bytes;
        self.buffer.take();
    }

    /// Takes note that the records since `mark` cancel out, and so add nothing to the pages.
    pub(crate) fn note_reversed(&mut self, mark: WritesMark) {
        self.writes.adds = mark.adds;
    }

    /// The records since `mark` and the length of those before it, if they are in a buffer.
    pub(crate) fn buffered_since(&self, mark: WritesMark) -> Option<(&[u8], usize)> {
        self.buffer.get().map(|_| (&self.writes.records[mark.len..], mark.len))
    }

    /// The journal need not look for the tables: the transaction has, and it holds the turn.
    pub(crate) fn as_commit(&self) -> Commit<'_> {
        Commit { tables: &[], ..self.writes.as_commit() }
    }

    pub(crate) fn buffer(&self, hasher: &Hasher) -> Option<&Buffer> {
        if self.buffer.get().is_none() && self.writes.buffer_entries > 0 {
            let tail = Tail::in_memory();
            let indexer = Indexer::new(Lsn::LAST_GENERATION, tail.view(), usize::MAX);
            let mut buffer = OwnBuffer { tail, indexer };
            buffer.enter(&self.writes.records, self.writes.buffer_entries, hasher);
            self.buffer.get_or_init(|| buffer);
        }
        self.buffer.get().map(|buffer| buffer.indexer.buffer())
    }
}
