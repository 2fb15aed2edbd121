//! Opening as much of a damaged index as there is, to copy it.
//!
//! Only what a valid root reaches through matching checksums counts, so nothing stale or made up
//! gets into the copy. The logs count up to their first gap.

use std::path::Path;
use std::sync::Arc;

use super::Losses;
use super::losses::as_damage;
use crate::config::Config;
use crate::journal::{Journal, LogToReplay};
use crate::model::damage::{Affected, Damage, Place};
use crate::model::error::{Error, Result};
use crate::model::limits::PAGE_BYTES;
use crate::model::order::{Order, Position, Span};
use crate::model::table_id::TableId;
use crate::pager::{CacheBudget, Check, PageNo, PageReader};
use crate::read::{Base, Version};
use crate::storage::{IfExists, IndexFiles, OpenMode};
use crate::store::Root;
use crate::table::{Catalogue, StoredTable, read_table};
use crate::tree::{Cursor, Gap};
use crate::wal::{HEADER_BYTES, LogMark, Lsn, Reach};

/// What [salvage](crate::HashIndex::salvage) copied, and what it could not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Salvage {
    /// The entries in the copy, over all tables.
    pub entries: u64,
    /// Each [`affects`](Damage::affects) a range of hashes in one table. There the copy lacks
    /// what the damaged pages held, and has only what the log or other pages gave.
    pub missing_keys: Vec<Damage>,
    /// Damaged pages of the catalogue. The tables that they listed are missing, and their names
    /// with them: every named table that the copy does not have.
    pub missing_tables: Vec<Damage>,
    /// Logs, each with the byte from which on its commits are missing. A checkpoint that was
    /// under way may have put parts of those commits into the pages, and so into the copy.
    pub missing_commits: Vec<Damage>,
    /// Whether the last of `missing_commits` is a log that breaks off, which may be no more than a
    /// [torn write](crate::Recovery::dropped_torn_tail).
    pub dropped_torn_tail: bool,
    /// The host's position, up to which no commit is missing. The copy reports the same. It is
    /// absent if the last one before the gap is not known.
    pub host_position: Option<u64>,
}

pub(crate) fn salvage(
    config: &Config,
    damaged: &Path,
    new: &Path,
    if_exists: IfExists,
) -> Result<Salvage> {
    let files = config.files_at(damaged)?;
    let lock = files.lock_at(files.path(), OpenMode::Read)?;
    let (root, _) = Root::read(lock.file())?;
    let stored_pages = lock.file().size()? / PAGE_BYTES as u64;
    let end = root.end().min(PageNo(stored_pages.try_into().unwrap_or(u32::MAX)));
    // Through a map, a sector that the disk cannot read would end the process.
    let pages = PageReader::open(lock.file().clone(), end, None, CacheBudget::each(0));

    let mut report = Salvage::default();
    let catalogue = report.read_catalogue(&pages, &root)?;
    let base = Arc::new(Base::new(root, pages, catalogue));
    let (version, reaches_root) = report.read_logs(&files, config, &base)?;
    let position = &mut report.host_position;
    match reaches_root {
        true => *position = version.host_position(Lsn::MAX)?,
        false => version.for_each_position(Lsn::default()..Lsn::MAX, |_, logged| {
            *position = logged.or(*position);
        })?,
    }

    let config = Config { sync_host_log: None, ..config.clone() };
    let mut copy = version.begin_copy(&files, &config, new, if_exists)?;
    let losses = Losses(report.missing_keys.into());
    report.entries = version.copy_tables(Lsn::MAX, &mut copy, Some(&losses))?;
    report.missing_keys = losses.0.into_inner();
    copy.finish_closed(report.host_position)?;
    Ok(report)
}

impl Salvage {
    /// Whether the copy holds all that the index did.
    pub fn is_complete(&self) -> bool {
        [&self.missing_keys, &self.missing_tables, &self.missing_commits]
            .iter()
            .all(|missing| missing.is_empty())
    }

    fn read_catalogue(&mut self, pages: &PageReader, root: &Root) -> Result<Catalogue> {
        let mut cursor = Cursor::new(pages, Order::Bytes, Check::Always);
        cursor.enter(root.catalogue, Span::ALL, Position::START, None);
        let mut default = StoredTable::new(TableId::DEFAULT, Some(""), 0);
        let mut named = Vec::new();
        while let Some(next) = next_table(&mut cursor, pages).transpose() {
            let gap = match next {
                Ok(table) if table.id == TableId::DEFAULT => {
                    default = table;
                    continue;
                }
                Ok(table) => {
                    named.push(table);
                    continue;
                }
                Err(gap) => gap,
            };
            let damage = as_damage(gap.cause, gap.block.place())?;
            if *gap.ranks.start() == 0 {
                // It may have been cleared at any time before this root.
                default.cleared_at = root.last_mark();
                let affects = Some(Affected { table: String::new(), hashes: 0..=u64::MAX });
                self.missing_keys.push(Damage { affects, ..damage.clone() });
            }
            if *gap.ranks.end() > 0 && root.last_table_serial > 0 {
                self.missing_tables.push(damage);
            }
        }
        let mut catalogue = Catalogue::default();
        [default].into_iter().chain(named).for_each(|table| catalogue.add(table));
        Ok(catalogue)
    }

    /// Replays up to the first gap, and says whether that lies past all that the root knows of.
    fn read_logs(
        &mut self,
        files: &IndexFiles,
        config: &Config,
        base: &Arc<Base>,
    ) -> Result<(Arc<Version>, bool)> {
        let config = Config { is_budget_chosen: false, ..config.clone() };
        let mut logs = LogToReplay::all_of(base, Reach::Whole);
        let journal = loop {
            let journal = Journal::read_only(base.clone(), config.clone());
            match journal.replay_logs(files, base.clone(), &logs, config.uses_maps()) {
                Ok(_) => break journal,
                Err(error) => self.cut_logs(&mut logs, error, files)?,
            }
        };
        self.dropped_torn_tail = journal.dropped_tail().is_some();
        self.missing_commits.extend(journal.dropped_tail());
        journal.show_replayed(None);
        let reaches_root = base.root.logs().enumerate().all(|(index, (_, mark))| {
            logs.get(index).map_or(HEADER_BYTES, |log| log.mark.len.get()) >= mark.len.get()
        });
        Ok((journal.kept_version(), reaches_root))
    }

    /// Has `logs` end where their replay met `error`, and lists what that leaves out.
    fn cut_logs(
        &mut self,
        logs: &mut Vec<LogToReplay>,
        error: Error,
        files: &IndexFiles,
    ) -> Result<()> {
        let damage = as_damage(error.clone(), Place::Log { offset: 0 })?;
        let path_of = |log: &LogToReplay| files.log_path(log.generation);
        let index = logs.iter().position(|log| path_of(log) == damage.path).ok_or(error)?;
        let (log, problem) = (logs[index], "its commits follow others that are missing");
        let later = logs.drain(index..).skip(1).map(|later| Damage {
            path: path_of(&later),
            place: Place::Log { offset: 0 },
            problem,
            affects: None,
        });
        let listed: Vec<_> = [damage.clone()].into_iter().chain(later).collect();
        self.missing_commits.retain(|known| listed.iter().all(|new| new.path != known.path));
        self.missing_commits.splice(..0, listed);
        if let Place::Log { offset: len @ HEADER_BYTES.. } = damage.place
            && (len < log.mark.len.get() || log.reach == Reach::Whole)
        {
            // The seals have vouched for these bytes, so a mark may be made to fit them.
            let mut crc = crc32fast::Hasher::new();
            files.open(&damage.path, OpenMode::Read)?.read_pieces(0..len.into(), |_, piece| {
                crc.update(piece);
                Ok(())
            })?;
            let mark = LogMark { len: len.into(), crc: crc.finalize().into(), ..log.mark };
            logs.push(LogToReplay { mark, witnessed: 0, reach: Reach::ToMark, ..log });
        }
        Ok(())
    }
}

fn next_table(
    cursor: &mut Cursor<'_>,
    pages: &PageReader,
) -> Result<Option<StoredTable>, Box<Gap>> {
    cursor.advance()?;
    let Some((at, entry)) = cursor.front() else { return Ok(None) };
    let block = cursor.leaf_block();
    let table =
        read_table(pages, entry).and_then(|table| table.ok_or_else(|| pages.malformed(block)));
    table.map(Some).map_err(|cause| Gap::at(block, at.rank, cause))
}
