//! A column that Python lends, and the writing of its items in their stored form.

use std::ops::Range;

use pyo3::prelude::*;

use super::buffer::Buffer;
use super::{Layout, bitmap_bytes, has_bit, write_length};

/// The twin of `hashindex._arrow.Column`, which explains the fields. Buffers that are too short for
/// them give a panic, and so an exception.
#[derive(FromPyObject)]
pub struct Column {
    #[pyo3(from_py_with = Layout::named)]
    pub(super) layout: Layout,
    pub length: usize,
    pub(super) width: usize,
    validity: Option<Buffer>,
    first_bit: usize,
    offsets: Buffer,
    data: Buffer,
    pub(super) children: Vec<Column>,
}

impl Column {
    #[inline(always)]
    pub fn is_valid(&self, row: usize) -> bool {
        self.validity.as_ref().is_none_or(|bitmap| has_bit(bitmap, self.first_bit + row))
    }

    #[inline(always)]
    fn span(&self, row: usize) -> Range<usize> {
        let offset = |row: usize| match self.width {
            4 => u32::from_ne_bytes(self.offsets.as_chunks().0[row]) as usize,
            _ => u64::from_ne_bytes(self.offsets.as_chunks().0[row]) as usize,
        };
        offset(row)..offset(row + 1)
    }

    /// An item of a column that is no list or struct.
    #[inline(always)]
    pub fn plain(&self, row: usize) -> &[u8] {
        match self.layout {
            Layout::Fixed => &self.data[row * self.width..][..self.width],
            _ => &self.data[self.span(row)],
        }
    }

    /// An item as a whole value. A list or a struct is put together in `scratch`.
    #[inline(always)]
    pub fn stored<'a>(&'a self, row: usize, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if matches!(self.layout, Layout::Fixed | Layout::Bytes) {
            return self.plain(row);
        }
        scratch.clear();
        self.write(row, scratch);
        scratch
    }

    /// Appends an item that is not null, in a form that shows where it ends.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match self.layout {
            Layout::Fixed => out.extend_from_slice(self.plain(row)),
            Layout::Bytes => {
                let bytes = self.plain(row);
                write_length(bytes.len(), out);
                out.extend_from_slice(bytes);
            }
            Layout::List => {
                let (items, span) = (&self.children[0], self.span(row));
                write_length(span.len(), out);
                let first = self.span(0).start;
                for item in span.map(|item| item - first) {
                    out.push(items.is_valid(item).into());
                    if items.is_valid(item) {
                        items.write(item, out);
                    }
                }
            }
            Layout::Struct => {
                let bitmap = out.len();
                out.resize(bitmap + bitmap_bytes(self.children.len()), 0);
                for (number, field) in self.children.iter().enumerate() {
                    if field.is_valid(row) {
                        out[bitmap + number / 8] |= 1 << (number % 8);
                        field.write(row, out);
                    }
                }
            }
        }
    }
}
