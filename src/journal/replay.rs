//! Replay: entering the logs that a root names into buffers, as far as the budget has room.

use std::io::ErrorKind;
use std::sync::Arc;

use super::generation::{Generation, LoggedPosition};
use super::list::TableList;
use super::state::State;
use super::{HostPositions, Journal, Status};
use crate::buffer::Load;
use crate::config::{Config, budget_for};
use crate::model::damage::{Damage, Place};
use crate::model::error::{Error, Result};
use crate::model::order::Hasher;
use crate::read::Base;
use crate::storage::{IndexFiles, OpenMode};
use crate::table::ListChange;
use crate::wal::{FRAME_BYTES, Log, LogFile, LogMark, Lsn, PartSize, Reach, Replay, Witness};

/// What opening found in the log of an index that was not closed, or was closed with its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// The bytes of log that were replayed.
    pub log_bytes: u64,
    /// Whether the log broke off, so that its end was dropped. After a power cut that is a write
    /// which was never known to be durable. But damage to the last commits before a crash looks the
    /// same, so [`verify`](crate::HashIndex::verify) on this handle reports it.
    pub dropped_torn_tail: bool,
}

const SURVEY_PART: PartSize = PartSize { records: usize::MAX, bytes: 128 << 10 };

/// What becomes of a log that the budget has no room for.
#[derive(Clone, Copy)]
enum Excess {
    /// A writer will merge it in parts.
    LeftUnbuffered,
    Refused,
    Buffered,
}

/// One of a root's logs, and how much of it to replay.
#[derive(Clone, Copy)]
pub(crate) struct LogToReplay {
    pub(crate) generation: u64,
    pub(crate) mark: LogMark,
    /// How far the witness says that the log is synced.
    pub(crate) witnessed: u32,
    pub(crate) reach: Reach,
}

impl LogToReplay {
    /// The logs that `base` names, oldest first. Only the last can go on past its mark.
    pub(crate) fn all_of(base: &Base, reach: Reach) -> Vec<Self> {
        let log =
            |(generation, mark)| Self { generation, mark, witnessed: 0, reach: Reach::ToMark };
        let mut logs = Vec::from_iter(base.root.logs().map(log));
        if let Some(last) = logs.last_mut() {
            last.reach = reach;
            // It is read before the log is, so that a live writer cannot take it past the log's end.
            let offset = base.root.witness_offset().filter(|_| reach == Reach::Whole);
            last.witnessed = offset.map_or(0, |at| Witness::read(base.pages.file(), at, last.mark));
        }
        logs
    }
}

impl Generation {
    /// Checks the records up to `end` that are not in the buffer, and counts their entries.
    fn survey(&mut self, end: u32, base: &Base) -> Result<usize> {
        let (mut entries, generation, mark) = (0, self.log.generation(), base.root.last_mark());
        // A replay that failed may have surveyed records that it did not enter.
        let entered = mark..Lsn::new(generation, self.replayed);
        self.replayed_list_changes.retain(|change| entered.contains(&change.at));
        self.log.file().for_each_part(self.replayed..end, SURVEY_PART, |view, offsets| {
            view.for_each(offsets, |offset, record| {
                if !record.is_loggable() {
                    return Err(view.malformed(offset));
                }
                if let Some(position) = record.host_position() {
                    self.replayed_position = Some(LoggedPosition { offset, position });
                }
                if record.op.changes_list() {
                    let change = ListChange::decode(Lsn::new(generation, offset), record);
                    let change = change.ok_or_else(|| view.malformed(offset))?;
                    self.replayed_list_changes.extend((change.at >= mark).then_some(change));
                }
                entries += Load::entries_of(record.op, record.table);
                Ok(())
            })
        })?;
        Ok(entries)
    }

    fn enter(&mut self, entries: usize, hasher: &Hasher) -> Result<()> {
        let view = self.log.view();
        self.indexer.make_room(view, entries);
        self.indexer.enter(self.replayed..view.len(), hasher)?;
        self.replayed = view.len();
        Ok(())
    }

    /// Moves the log's end to what was `found`, and enters the new records if the budget allows.
    fn accept(
        &mut self,
        found: Replay,
        mark: LogMark,
        config: &Config,
        excess: Excess,
        base: &Base,
    ) -> Result<()> {
        let (entries, is_mapped) = (self.survey(found.end, base)?, self.log.is_mapped());
        let log_bytes = (found.end as usize).saturating_sub(FRAME_BYTES);
        let (known, fresh) = (self.indexer.entries(), Load { log_bytes, entries });
        let with = |entries| Load { log_bytes, entries };
        let fits = |load: Load| {
            matches!(excess, Excess::Buffered) || load.fits_in(config.buffer_capacity(is_mapped))
        };
        // A record for a key that is there already counts twice, and only entering tells which are.
        if fits(with(known + entries)) {
            // What may be unsynced is safe only in memory, unless a writer is about to sync it.
            let unsynced_bytes =
                if let Excess::Buffered = excess { found.unsynced_bytes() } else { 0 };
            self.log.take_in(
                found,
                mark,
                config.tail_size(is_mapped).most_bytes.max(unsynced_bytes),
            )?;
            self.enter(entries, &base.hasher)?;
            if fits(with(self.indexer.entries())) {
                return Ok(());
            }
        }
        if let Excess::Refused = excess {
            return Err(Error::OverBudget {
                path: base.pages.file().path().into(),
                memory_bytes: config.memory_bytes,
                needed_bytes: budget_for(with(known + fresh.at_worst().entries), is_mapped),
            });
        }
        self.log.pass_over(found, mark);
        self.is_unbuffered = true;
        Ok(())
    }
}

impl Journal {
    /// Moves to `base` and replays what is new in its logs. Readers see none of that before
    /// [`Self::show_replayed`] or [`Self::install`], and a failure leaves what they see.
    pub(crate) fn replay(
        &self,
        files: &IndexFiles,
        base: Arc<Base>,
        reach: Reach,
    ) -> Result<Option<Recovery>> {
        let (logs, uses_maps) = (LogToReplay::all_of(&base, reach), base.pages.is_mapped());
        self.replay_logs(files, base, &logs, uses_maps)
    }

    /// As [`Self::replay`], for as much of the logs as is given.
    pub(crate) fn replay_logs(
        &self,
        files: &IndexFiles,
        base: Arc<Base>,
        logs: &[LogToReplay],
        uses_maps: bool,
    ) -> Result<Option<Recovery>> {
        let mode = base.pages.file().mode();
        let open = |log: LogToReplay| open_log(files, log, mode, uses_maps);
        self.lock().replay_logs(&self.config, base, logs, open)
    }

    /// Where the last replay found the log to break off.
    pub(crate) fn dropped_tail(&self) -> Option<Damage> {
        self.lock().dropped_tail.clone()
    }

    /// Shows readers what was replayed, with the host's position that is known to be `durable`.
    pub(crate) fn show_replayed(&self, durable: Option<u64>) {
        let mut state = self.lock();
        state.host_positions = HostPositions { applied: state.written_host_position, durable };
        state.publish_version();
    }

    /// Makes the replayed logs durable and ready for writes, once a root has the marks that this
    /// returns with their generations.
    pub(crate) fn settle_logs(&self, files: &IndexFiles) -> Result<Vec<(u64, LogMark)>> {
        let State { frozen, active, .. } = &mut *self.lock();
        let settle = |Generation { log, .. }: &mut Generation| {
            log.settle(files.random_bits()? as u64).map(|()| (log.generation(), log.mark()))
        };
        [frozen, active].into_iter().flatten().map(settle).collect()
    }

    /// Gives up the replayed logs, oldest first, if the budget had no room for one of them.
    pub(crate) fn take_unbuffered_logs(&self) -> Vec<Log> {
        let mut state = self.lock();
        if !state.generations().any(|known| known.is_unbuffered) {
            return Vec::new();
        }
        let generations = [state.frozen.take(), state.active.take()].into_iter().flatten();
        generations.map(|known| known.log.without_tail()).collect()
    }

    /// Fails if this handle has dropped the end of a log.
    pub(crate) fn check_log_end(&self) -> Result<()> {
        let state = &mut *self.lock();
        let Some(dropped) = state.dropped_tail.clone() else { return Ok(()) };
        let stands = match (&state.status, &mut state.active) {
            (Status::ReadOnly, Some(active)) => active.log.still_breaks_off()?,
            // A writer has merged the log since.
            (Status::ReadOnly, None) => false,
            _ => true,
        };
        if stands { Err(Error::Damaged(vec![dropped])) } else { Ok(()) }
    }
}

impl State {
    fn replay_logs(
        &mut self,
        config: &Config,
        base: Arc<Base>,
        logs: &[LogToReplay],
        open: impl Fn(LogToReplay) -> Result<Log>,
    ) -> Result<Option<Recovery>> {
        let excess = match self.status {
            Status::Writable => Excess::LeftUnbuffered,
            Status::ReadOnly if config.is_budget_chosen => Excess::Refused,
            _ => Excess::Buffered,
        };
        let (mut recovery, mut opened, limit) = (Recovery::default(), Vec::new(), self.limit);
        let is_read_only = matches!(self.status, Status::ReadOnly);
        let (mut refusal, mut dropped_tail) = (None, None);
        for &log @ LogToReplay { generation: number, mark, witnessed, reach } in logs {
            let mut known = [&mut self.frozen, &mut self.active].into_iter().flatten();
            // A new salt means a new writer, for whom overlayfs may have copied the log up.
            let is_same = |log: &Log| log.generation() == number && log.mark().salt == mark.salt;
            let generation = match known.find(|known| is_same(&known.log)) {
                Some(known) => known,
                None => opened.push_mut(Generation::new(open(log)?, limit)),
            };
            let found = generation.log.look_ahead(mark, witnessed, reach)?;
            match generation.accept(found, mark, config, excess, &base) {
                // The other log may need still more.
                Err(error @ Error::OverBudget { needed_bytes, .. }) => {
                    refusal = refusal
                        .filter(|(most, _)| *most > needed_bytes)
                        .or(Some((needed_bytes, error)));
                }
                taken => taken?,
            }
            recovery.log_bytes += u64::from(found.end);
            // A reader that opens beside a writer may have met a write that was under way.
            let looks_again = is_read_only && reach == Reach::Whole && refusal.is_none();
            if found.has_torn_tail && (!looks_again || generation.log.still_breaks_off()?) {
                dropped_tail = Some(generation.log.file().dropped_tail(found.end));
            }
        }
        if let Some((_, error)) = refusal {
            return Err(error);
        }
        recovery.dropped_torn_tail = dropped_tail.is_some();
        match logs.last().map(|last| last.reach) {
            None | Some(Reach::Whole) => self.dropped_tail = dropped_tail,
            // What a refresh alone finds to break off is most likely a write that is under way.
            Some(Reach::Recent) => self.dropped_tail = self.dropped_tail.take().and(dropped_tail),
            Some(Reach::ToMark) => {}
        }
        self.move_to(base, opened);
        Ok(self.active.as_ref().map(|_| recovery))
    }

    /// Keeps those of its own generations, and of the `opened` ones, that `base` names.
    fn move_to(&mut self, base: Arc<Base>, mut opened: Vec<Generation>) {
        opened.extend([self.frozen.take(), self.active.take()].into_iter().flatten());
        let mut live: Vec<_> = (base.root.logs())
            .filter_map(|(number, mark)| {
                let index = opened.iter().position(|known| known.log.generation() == number)?;
                Some((opened.remove(index), mark))
            })
            .collect();
        let mut host_position = base.root.host_position();
        self.visible = Lsn::new(base.root.next_generation(), 0);
        if let Some((active, mark)) = live.pop() {
            let later = active.replayed_position.filter(|logged| logged.offset >= mark.len.get());
            host_position = later.map(|logged| logged.position).or(host_position);
            self.visible = active.log.end();
            self.active = Some(active);
        }
        self.frozen = live.pop().map(|(frozen, _)| frozen);
        self.written_host_position = host_position;
        // Other threads may be asking a read-only handle, which shows its position with its entries.
        if !matches!(self.status, Status::ReadOnly) {
            self.host_positions.applied = host_position;
        }
        self.durable = self.visible;
        let list_changes = self.active.as_ref().map(|active| active.replayed_list_changes.clone());
        self.list = TableList::new(&base, list_changes.unwrap_or_default());
        self.base = base;
    }
}

fn open_log(files: &IndexFiles, log: LogToReplay, mode: OpenMode, uses_maps: bool) -> Result<Log> {
    let path = files.log_path(log.generation);
    let file = files.open(&path, mode).map_err(|error| match error.io_kind() {
        Some(ErrorKind::NotFound) => Error::damaged(
            &path,
            Place::Log { offset: 0 },
            "the index was not closed, and this log of it is missing",
        ),
        _ => error,
    })?;
    Log::open(LogFile::new(file, uses_maps), log.generation, log.mark)
}
