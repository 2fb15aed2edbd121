//! Opening as much of a damaged index as there is, to copy it.
//!
//! Only what a valid root reaches through matching checksums counts, so nothing stale or made up
//! gets into the copy. The logs count up to their first gap.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::Losses;
use super::losses::as_damage;
use crate::config::Config;
use crate::journal::Generation;
use crate::model::damage::{Affected, Damage, Place};
use crate::model::error::Result;
use crate::model::limits::PAGE_BYTES;
use crate::model::order::{Order, Position, Span};
use crate::model::table_id::TableId;
use crate::pager::{Check, PageNo, PageReader};
use crate::read::{Base, Version};
use crate::storage::{IfExists, IndexFiles, OpenMode};
use crate::store::Root;
use crate::table::{Catalogue, StoredTable, read_table};
use crate::tree::{Cursor, Gap};
use crate::wal::{HEADER_BYTES, Log, LogFile, LogMark, Lsn, Reach};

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
    let pages = PageReader::open(lock.file().clone(), end, None, 0);

    let mut report = Salvage::default();
    let catalogue = report.read_catalogue(&pages, &root)?;
    let base = Base::new(root, pages, catalogue);
    let (generations, reaches_root) = report.read_logs(&files, config, &base)?;
    let mut buffers = generations.iter().rev().map(|g| g.buffer().clone());
    let list_changes = generations.last().map_or(&[][..], Generation::replayed_list_changes);
    let base = Arc::new(base).with_list_changes(list_changes);
    let version = Version::new(base, [buffers.next(), buffers.next()], Lsn::MAX);
    report.host_position = match reaches_root {
        true => version.host_position(Lsn::MAX)?,
        false => version.last_logged_position(Lsn::default(), Lsn::MAX)?,
    };

    let config = Config { sync_host_log: None, ..config.clone() };
    let mut copy = version.begin_copy(&files, &config, new, if_exists)?;
    let mut losses = Losses::Listed(report.missing_keys);
    report.entries = version.copy_tables(Lsn::MAX, &mut copy, &mut losses)?;
    report.missing_keys = losses.into_list();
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
        cursor.enter(root.catalogue, Span::ALL, Span::ALL);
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
        base: &Base,
    ) -> Result<(Vec<Generation>, bool)> {
        let (mut generations, mut reaches_root) = (Vec::new(), true);
        for (number, mark) in base.root.logs() {
            let missing = |problem| {
                let (path, place) = (files.log_path(number), Place::Log { offset: 0 });
                Damage { path, place, problem, affects: None }
            };
            if !self.missing_commits.is_empty() {
                self.missing_commits.push(missing("its commits follow others that are missing"));
                break;
            }
            let log = match files.open(&files.log_path(number), OpenMode::Read) {
                Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => {
                    self.missing_commits.push(missing("there is no such file"));
                    None
                }
                file => {
                    let file = LogFile::new(file?, config.uses_maps());
                    let is_last = number + 1 == base.root.next_generation();
                    let reach = if is_last { Reach::Whole } else { Reach::ToMark };
                    self.read_log(file, number, mark, reach)?
                }
            };
            let intact_bytes = log.as_ref().map_or(HEADER_BYTES, |log| log.view().len());
            reaches_root &= intact_bytes >= mark.len.get();
            if let Some(log) = log {
                let limit = config.generation_limit(base.pages.end(), base.pages.is_mapped());
                generations.push_mut(Generation::new(log, limit)).replay(base)?;
            }
        }
        Ok((generations, reaches_root))
    }

    /// The intact front of a log, if it has one.
    fn read_log(
        &mut self,
        file: LogFile,
        number: u64,
        mark: LogMark,
        reach: Reach,
    ) -> Result<Option<Log>> {
        let mut log = Log::open(file.clone(), number, mark)?;
        let damage = match log.catch_up(mark, reach) {
            Ok(replay) => {
                if replay.has_torn_tail {
                    self.dropped_torn_tail = true;
                    self.missing_commits.push(file.dropped_tail(replay.end));
                }
                return Ok(Some(log));
            }
            Err(error) => as_damage(error, Place::Log { offset: 0 })?,
        };
        let place = self.missing_commits.push_mut(damage).place;
        let Place::Log { offset: len @ HEADER_BYTES.. } = place else { return Ok(None) };
        // The seals have vouched for these bytes, so a mark may be made to fit them.
        let mut crc = crc32fast::Hasher::new();
        file.file.read_pieces(0..len.into(), |_, piece| {
            crc.update(piece);
            Ok(())
        })?;
        let mark = LogMark { len: len.into(), crc: crc.finalize().into(), ..mark };
        let mut log = Log::open(file, number, mark)?;
        log.catch_up(mark, Reach::ToMark)?;
        Ok(Some(log))
    }
}

fn next_table(
    cursor: &mut Cursor<'_>,
    pages: &PageReader,
) -> Result<Option<StoredTable>, Box<Gap>> {
    let Some((Position { rank, .. }, entry)) = cursor.next()? else { return Ok(None) };
    let table = read_table(pages, entry);
    let block = cursor.leaf_block();
    let table = table.and_then(|table| table.ok_or_else(|| pages.malformed(block)));
    table.map(Some).map_err(|cause| Gap { block, ranks: rank..=rank, cause }.into())
}
