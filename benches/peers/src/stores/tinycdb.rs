//! tinycdb, a hash file that is written once and then only read, through a map.

use std::ffi::{c_int, c_uint};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{ptr, slice};

use anyhow::{Result, ensure};

use super::Static;
use crate::data::Slice;

/// `struct cdb`, which a search leaves its result in.
#[repr(C)]
struct Reader {
    descriptor: c_int,
    file_size: c_uint,
    data_end: c_uint,
    map: *const u8,
    value_offset: c_uint,
    value_len: c_uint,
    key_offset: c_uint,
    key_len: c_uint,
}

/// `struct cdb_make`.
#[repr(C)]
struct Writer {
    descriptor: c_int,
    data_offset: c_uint,
    record_count: c_uint,
    buffer: [u8; 4096],
    buffer_end: *mut u8,
    records: [*mut u8; 256],
}

#[link(name = "cdb")]
unsafe extern "C" {
    fn cdb_make_start(writer: *mut Writer, descriptor: c_int) -> c_int;
    fn cdb_make_add(
        writer: *mut Writer,
        key: *const u8,
        key_len: c_uint,
        value: *const u8,
        value_len: c_uint,
    ) -> c_int;
    fn cdb_make_finish(writer: *mut Writer) -> c_int;
    fn cdb_init(reader: *mut Reader, descriptor: c_int) -> c_int;
    fn cdb_find(reader: *mut Reader, key: *const u8, key_len: c_uint) -> c_int;
    fn cdb_free(reader: *mut Reader);
}

/// Passes on a count, which is negative after a failure.
#[inline]
fn checked(status: c_int) -> Result<c_int> {
    ensure!(status >= 0, "tinycdb failed: {}", io::Error::last_os_error());
    Ok(status)
}

pub struct Tinycdb {
    reader: Reader,
    _file: File,
}

impl Static for Tinycdb {
    fn build(folder: &Path, entries: Slice) -> Result<Self> {
        let file = File::create_new(folder.join("data.cdb"))?;
        let (mut writer, mut reader) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: the library fills both structures, the writer does not move while it is in use,
        // and each pointer to bytes comes with their length.
        unsafe {
            let writer = writer.as_mut_ptr();
            checked(cdb_make_start(writer, file.as_raw_fd()))?;
            for (key, value) in entries.iter() {
                let (key_len, value_len) = (key.len().try_into()?, value.len().try_into()?);
                checked(cdb_make_add(writer, key.as_ptr(), key_len, value.as_ptr(), value_len))?;
            }
            checked(cdb_make_finish(writer))?;
            file.sync_all()?;
            checked(cdb_init(reader.as_mut_ptr(), file.as_raw_fd()))?;
            Ok(Self { reader: reader.assume_init(), _file: file })
        }
    }

    #[inline]
    fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        // SAFETY: the reader is open. After a find it names a value within its map, which lives as
        // long as the reader.
        unsafe {
            let found = checked(cdb_find(&mut self.reader, key.as_ptr(), key.len().try_into()?))?;
            let Reader { map, value_offset, value_len, .. } = self.reader;
            let value =
                || slice::from_raw_parts(map.add(value_offset as usize), value_len as usize);
            Ok((found > 0).then(value))
        }
    }
}

impl Drop for Tinycdb {
    fn drop(&mut self) {
        // SAFETY: the reader is open, and is not used again.
        unsafe { cdb_free(ptr::from_mut(&mut self.reader)) }
    }
}
