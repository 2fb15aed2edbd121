//! The root: the one record from which all else is found, kept in pages 0 and 1.
//!
//! Both copies say the same except while a new root is published, so damage to one loses
//! nothing, and never brings back an older state.

use zerocopy::little_endian::{U32, U64, U128};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::model::damage::Place;
use crate::model::error::{Error, Result};
use crate::model::limits::{FORMAT_VERSION, PAGE_BYTES};
use crate::model::order::{Hasher, derive_seed};
use crate::model::table_id::{TableId, TableKind};
use crate::pager::{BlockRef, FIRST_DATA_PAGE, PageNo};
use crate::storage::{File, Mapping};
use crate::tree::Tree;
use crate::wal::{LogMark, Lsn};

const MAGIC: [u8; 12] = *b"hashindex\r\n\x1a";
/// Far beyond what counting reaches, and small enough to count on from.
const MAX_COUNT: u64 = Lsn::LAST_GENERATION / 2;

/// The same in every format version.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Frame {
    magic: [u8; 12],
    /// Of the rest of the page.
    crc: U32,
}

const CHECKED_FROM: usize = size_of::<Frame>();

#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Root {
    /// Every format version has this field and the next in the same place.
    version: U32,
    /// A bit for each extension that a reader must know. None is defined.
    features: U32,
    /// Counts from 1.
    pub(crate) sequence: U64,
    pub(crate) hash_secret: U128,
    pub(crate) hash_mask: U64,
    pub(crate) page_count: U32,
    pub(crate) last_table_serial: U32,
    pub(crate) catalogue: Tree,
    pub(crate) free_map: BlockRef,
    /// The host's position as of the last log's mark.
    has_host_position: u8,
    host_position: U64,
    /// Of the first log, or of the next if there is none.
    pub(crate) first_generation: U64,
    /// With none, the index is closed and ignores any log file.
    log_count: u8,
    logs: [LogMark; 2],
    padding: [u8; 5],
    /// A page that is free or the first past the end, or zero. It starts with the last log's witness.
    witness_page: U32,
    /// One if the last writer closed after a single commit. It is only a hint.
    pub(crate) had_one_commit: u8,
}

const _: () = assert!(size_of::<Frame>() + size_of::<Root>() == 165);

/// What one of the two pages holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RootCopy {
    Valid(Root),
    Newer { version: u32, features: u32, is_intact: bool },
    Damaged,
    Foreign,
}

impl RootCopy {
    fn decode(page: &[u8]) -> Self {
        let Some((frame, rest)) =
            Frame::ref_from_prefix(page).ok().filter(|(f, _)| f.magic == MAGIC)
        else {
            return Self::Foreign;
        };
        let is_intact = frame.crc == crc32fast::hash(&page[CHECKED_FROM..]);
        match Root::read_from_prefix(rest) {
            Ok((Root { version, features, .. }, _))
                if version > FORMAT_VERSION || features != 0 =>
            {
                Self::Newer { version: version.get(), features: features.get(), is_intact }
            }
            Ok((root, _)) if is_intact && root.makes_sense() => Self::Valid(root),
            _ => Self::Damaged,
        }
    }

    fn read_both(file: &File) -> Result<[Self; 2]> {
        let mut pages = [0; 2 * PAGE_BYTES];
        let len = file.read_up_to(&mut pages, 0)?;
        if (1..pages.len()).contains(&len) && pages.starts_with(&MAGIC[..len.min(MAGIC.len())]) {
            return Err(file.truncated(pages.len() as u64, len as u64));
        }
        Ok([Self::decode(&pages[..PAGE_BYTES]), Self::decode(&pages[PAGE_BYTES..])])
    }
}

impl Root {
    /// Where the file has the checksum of the first copy.
    pub(crate) const CRC_OFFSET: usize = std::mem::offset_of!(Frame, crc);

    pub(crate) fn new(hash_secret: u128, hash_mask: u64) -> Self {
        let (hash_secret, hash_mask) = (hash_secret.into(), hash_mask.into());
        let (version, page_count) = (FORMAT_VERSION.into(), FIRST_DATA_PAGE.0.into());
        Self { version, hash_secret, hash_mask, page_count, ..Self::new_zeroed() }
    }

    /// Moves to the format version that this release writes, and says whether that is a change.
    pub(crate) fn upgrade(&mut self) -> bool {
        std::mem::replace(&mut self.version, FORMAT_VERSION.into()) != FORMAT_VERSION
    }

    /// The newest root, and the copy that may be overwritten while it stands.
    pub(crate) fn read(file: &File) -> Result<(Self, PageNo)> {
        let path = file.path().to_owned();
        match RootCopy::read_both(file)? {
            [RootCopy::Newer { version, features, is_intact: true }, _]
            | [_, RootCopy::Newer { version, features, is_intact: true }] => {
                Err(Error::NewerFormat { path, version, features })
            }
            // Damage is unlikely to change both copies alike.
            [copy @ RootCopy::Newer { version, features, .. }, other] if copy == other => {
                Err(Error::NewerFormat { path, version, features })
            }
            [RootCopy::Valid(first), RootCopy::Valid(second)]
                if second.sequence >= first.sequence =>
            {
                Ok((second, PageNo(0)))
            }
            [RootCopy::Valid(root), _] => Ok((root, PageNo(1))),
            [_, RootCopy::Valid(root)] => Ok((root, PageNo(0))),
            [RootCopy::Foreign, RootCopy::Foreign] => Err(Error::NotAnIndex { path }),
            _ => Err(Error::damaged(
                &path,
                Place::Pages { first: 0, count: 2 },
                "neither copy of the root is intact",
            )),
        }
    }

    /// A root that is sure to be on the disk: a copy is synced before the other is written.
    pub(crate) fn read_durable(file: &File) -> Result<Option<Self>> {
        let valid = RootCopy::read_both(file)?.into_iter().filter_map(|copy| match copy {
            RootCopy::Valid(root) => Some(root),
            _ => None,
        });
        Ok(valid.min_by_key(|root| root.sequence))
    }

    /// The copies that are not intact, or are older than the root numbered `sequence`.
    pub(crate) fn bad_copies(file: &File, sequence: u64) -> Result<Vec<PageNo>> {
        let is_good = |copy| matches!(copy, RootCopy::Valid(root) if root.sequence >= sequence);
        let copies = (0..).map(PageNo).zip(RootCopy::read_both(file)?);
        Ok(copies.filter(|(_, copy)| !is_good(*copy)).map(|(page, _)| page).collect())
    }

    /// Makes `copy` durably equal to this root. Where it already is, a torn write changes nothing.
    #[cfg_attr(feature = "sim", track_caller)]
    pub(crate) fn rewrite(&self, file: &File, copy: PageNo) -> Result<()> {
        file.write(&self.encode(), copy.offset())?;
        file.sync()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let frame = Frame { magic: MAGIC, crc: U32::ZERO };
        let mut page = [frame.as_bytes(), self.as_bytes()].concat();
        page.resize(PAGE_BYTES, 0);
        let crc = crc32fast::hash(&page[CHECKED_FROM..]).into();
        page[..size_of::<Frame>()].copy_from_slice(Frame { crc, ..frame }.as_bytes());
        page
    }

    /// Fails if `file` lacks some of this root's pages.
    pub(crate) fn check_length(&self, file: &File) -> Result<()> {
        match (self.end().offset(), file.size()?) {
            (expected, found) if found < expected => Err(file.truncated(expected, found)),
            _ => Ok(()),
        }
    }

    /// The checksum of this root's page, which tells it from the roots before and after it.
    pub(crate) fn crc(&self) -> u32 {
        crc32fast::hash(&self.encode()[CHECKED_FROM..])
    }

    /// The checksum that the first copy has in the file.
    pub(crate) fn stored_crc(file: &File) -> Result<u32> {
        let mut crc = U32::ZERO;
        file.read_up_to(crc.as_mut_bytes(), Self::CRC_OFFSET as u64)?;
        Ok(crc.get())
    }

    /// Whether `map` shows this root, which was read from its file, or a later one.
    pub(crate) fn is_shown_by(&self, map: &Mapping) -> bool {
        let offset = size_of::<Frame>() + std::mem::offset_of!(Self, sequence);
        [0, PAGE_BYTES].into_iter().any(|copy| {
            let [low, high] = [0, 4].map(|half| map.live_word(copy + offset + half));
            u64::from(high) << 32 | u64::from(low) >= self.sequence.get()
        })
    }

    /// Whether this root has been in a file. The one that a new file starts from has not.
    pub(crate) fn is_published(&self) -> bool {
        self.sequence != 0
    }

    fn makes_sense(&self) -> bool {
        self.version != 0
            && (1..u64::MAX / 4).contains(&self.sequence.get())
            && self.first_generation < MAX_COUNT
            && (FIRST_DATA_PAGE.0..u32::MAX).contains(&self.page_count.get())
            && usize::from(self.log_count) <= self.logs.len()
    }

    pub(crate) fn hasher(&self) -> Hasher {
        Hasher::new(self.hash_secret.get(), self.hash_mask.get())
    }

    pub(crate) fn end(&self) -> PageNo {
        PageNo(self.page_count.get())
    }

    pub(crate) fn host_position(&self) -> Option<u64> {
        (self.has_host_position != 0).then(|| self.host_position.get())
    }

    pub(crate) fn set_host_position(&mut self, position: Option<u64>) {
        self.has_host_position = position.is_some().into();
        self.host_position = position.unwrap_or(0).into();
    }

    /// The live logs with their generations, oldest first.
    pub(crate) fn logs(&self) -> impl Iterator<Item = (u64, LogMark)> {
        (self.first_generation.get()..).zip(self.logs).take(self.log_count.into())
    }

    /// How far the root knows the logs. Its host position and its list of tables are as of here.
    pub(crate) fn last_mark(&self) -> Lsn {
        let last = self.logs().last().map(|(number, mark)| Lsn::new(number, mark.len.get()));
        last.unwrap_or(Lsn::new(self.next_generation(), 0))
    }

    /// The secret of a new table that is given none.
    pub(crate) fn fingerprint_secret(&self, id: TableId) -> u128 {
        match id.kind() {
            // Numbers this high are not among those that the file's own hash is keyed with.
            TableKind::Fingerprints => {
                derive_seed(self.hash_secret.get(), u64::from(id.serial()) << 32)
            }
            _ => 0,
        }
    }

    /// Where the file has the witness of the last log, if it has one.
    pub(crate) fn witness_offset(&self) -> Option<u64> {
        (self.witness_page != 0).then(|| PageNo(self.witness_page.get()).offset())
    }

    pub(crate) fn set_witness_page(&mut self, page: Option<PageNo>) {
        self.witness_page = page.map_or(0, |page| page.0).into();
    }

    pub(crate) fn next_generation(&self) -> u64 {
        self.first_generation.get() + u64::from(self.log_count)
    }

    /// Adds the next log, or updates what is known of a live one.
    pub(crate) fn set_log(&mut self, generation: u64, mark: LogMark) {
        let index = generation - self.first_generation.get();
        self.logs[index as usize] = mark;
        self.log_count = self.log_count.max(index as u8 + 1);
    }

    /// The oldest log is all in the pages. Its mark stays behind the live ones, so that the next
    /// writer can tell its file from another index's log.
    pub(crate) fn retire_log(&mut self) {
        self.first_generation += 1;
        self.log_count -= 1;
        self.logs.swap(0, 1);
    }

    /// Whether the log with this id is live, or was the last in its file to be retired.
    pub(crate) fn knows_log(&self, id: u64) -> bool {
        // Release 0.1.0 keeps no mark of a retired log, but has left one beside the live one.
        let has_unmarked_log =
            self.log_count == 1 && self.first_generation > 0 && self.logs[1].id == 0;
        has_unmarked_log || self.logs.iter().any(|mark| mark.id == id)
    }
}
