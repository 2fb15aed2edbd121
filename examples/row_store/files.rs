//! The host's own two files: a heap of rows, and a log of changes to them.
//!
//! They go through [`Storage`] only so that the simulated power cut reaches them too.

use std::io;
use std::path::Path;

use hashindex::storage::{OpenMode, Storage, StorageFile};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Row {
    pub email: [u8; 24],
    pub country: [u8; 2],
}

/// One record of the log. It has all that the indexes need, whatever the heap holds by now.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Change {
    /// Counts from 1, for ever.
    pub position: U64,
    pub row_id: U64,
    pub row: Row,
    pub old_country: [u8; 2],
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Record {
    change: Change,
    crc: U32,
}

pub struct File(Box<dyn StorageFile>);

impl File {
    pub fn open(storage: &impl Storage, path: &Path) -> io::Result<Self> {
        let file = storage.open(path, OpenMode::Create)?;
        storage.sync_directory(path.parent().unwrap_or(path))?;
        Ok(Self(file))
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }

    pub fn row_count(&self) -> io::Result<u64> {
        Ok(self.0.size()? / size_of::<Row>() as u64)
    }

    pub fn read_row(&self, row_id: u64) -> io::Result<Row> {
        self.read(row_id)?.ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    pub fn write_row(&self, row_id: u64, row: Row) -> io::Result<()> {
        self.write(row.as_bytes(), row_id * size_of::<Row>() as u64)
    }

    pub fn append(&self, change: Change) -> io::Result<()> {
        let crc = crc32fast::hash(change.as_bytes()).into();
        self.write(Record { change, crc }.as_bytes(), self.0.size()?)
    }

    /// The changes before the first torn record. It cuts off the rest.
    pub fn recover(&self) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        while let Some(Record { change, crc }) = self.read(changes.len() as u64)?
            && crc == crc32fast::hash(change.as_bytes())
        {
            changes.push(change);
        }
        self.keep_records(changes.len())?;
        Ok(changes)
    }

    pub fn keep_records(&self, count: usize) -> io::Result<()> {
        self.0.set_size((count * size_of::<Record>()) as u64)?;
        self.sync()
    }

    fn read<T: FromBytes + IntoBytes>(&self, index: u64) -> io::Result<Option<T>> {
        let mut item = T::new_zeroed();
        let len = self.0.read_at(item.as_mut_bytes(), index * size_of::<T>() as u64)?;
        Ok((len == size_of::<T>()).then_some(item))
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let is_whole = self.0.write_at(bytes, offset)? == bytes.len();
        if is_whole { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }
}
