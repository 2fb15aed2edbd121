//! The page manager: checked reads, and copy-on-write allocation.
//!
//! The file is an array of 4 KiB pages. A *block* is a run of pages, most often one, that is
//! written once and read as a whole. Whatever points to a block holds its checksum, which
//! catches lost and misdirected writes as well as flipped bits. No live page is ever written.
//! Long values alone may share pages: they are [packed](value) end to end.

mod block;
mod cache;
mod cells;
mod extents;
mod free_map;
mod held;
mod loans;
mod mapped;
mod pages;
mod readahead;
mod relay;
mod space;
mod value;
mod writer;
mod zone;

pub(crate) use block::{Block, BlockRef, FIRST_DATA_PAGE, PageNo};
pub(crate) use cache::CacheBudget;
pub(crate) use cells::CellCounts;
pub(crate) use extents::Extents;
pub(crate) use free_map::FreeMap;
pub(crate) use loans::Loans;
pub(crate) use mapped::Mapped;
pub(crate) use pages::{Check, PageReader};
pub(crate) use relay::MOST_KEPT_PAGES;
pub(crate) use space::Space;
pub(crate) use value::ValueRef;
pub(crate) use writer::PageWriter;
pub(crate) use zone::Zone;
