//! Building a column from stored items, which may be of another type than was asked for.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use super::{Column, Layout, bitmap_bytes, has_bit, read_length};

/// The buffers of a column, with 64-bit offsets. After a push has failed, it is of no more use.
pub struct Builder {
    layout: Layout,
    width: usize,
    length: usize,
    validity: Vec<u8>,
    offsets: Vec<u8>,
    data: Vec<u8>,
    children: Vec<Builder>,
}

impl Builder {
    pub fn like(column: &Column) -> Self {
        Self {
            layout: column.layout,
            width: column.width,
            length: 0,
            validity: Vec::new(),
            offsets: 0_u64.to_ne_bytes().into(),
            data: Vec::new(),
            children: column.children.iter().map(Self::like).collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    /// Ends an item whose bytes or children have been pushed.
    #[inline(always)]
    fn end_item(&mut self, is_valid: bool) {
        if self.length.is_multiple_of(8) {
            self.validity.push(0);
        }
        self.validity[self.length / 8] |= u8::from(is_valid) << (self.length % 8);
        self.length += 1;
        let end = match self.layout {
            Layout::Bytes => self.data.len(),
            Layout::List => self.children[0].length,
            Layout::Fixed | Layout::Struct => return,
        };
        self.offsets.extend_from_slice(&(end as u64).to_ne_bytes());
    }

    #[inline]
    pub fn push_null(&mut self) {
        self.push_blank(false);
    }

    /// The fields of a null struct are blank and not null, as their types may forbid nulls.
    fn push_blank(&mut self, is_valid: bool) {
        match self.layout {
            Layout::Fixed => self.data.resize(self.data.len() + self.width, 0),
            Layout::Struct => self.children.iter_mut().for_each(|field| field.push_blank(true)),
            Layout::Bytes | Layout::List => {}
        }
        self.end_item(is_valid);
    }

    /// Pushes a whole value, or gives `None` if it is not one item of the column's type.
    #[inline(always)]
    pub fn push_stored(&mut self, mut value: &[u8]) -> Option<()> {
        if self.layout != Layout::Bytes {
            return self.push_from(&mut value).filter(|()| value.is_empty());
        }
        self.data.extend_from_slice(value);
        self.end_item(true);
        Some(())
    }

    /// Takes one item off the front of `stored`, as [`Column::write`] wrote it.
    pub fn push_from(&mut self, stored: &mut &[u8]) -> Option<()> {
        match self.layout {
            Layout::Fixed => self.data.extend_from_slice(stored.split_off(..self.width)?),
            Layout::Bytes => {
                let length = read_length(stored)?;
                self.data.extend_from_slice(stored.split_off(..length)?);
            }
            Layout::List => {
                for _ in 0..read_length(stored)? {
                    match stored.split_off_first()? {
                        0 => self.children[0].push_null(),
                        1 => self.children[0].push_from(stored)?,
                        _ => return None,
                    }
                }
            }
            Layout::Struct => {
                let bitmap = stored.split_off(..bitmap_bytes(self.children.len()))?;
                for (number, field) in self.children.iter_mut().enumerate() {
                    match has_bit(bitmap, number) {
                        true => field.push_from(stored)?,
                        false => field.push_null(),
                    }
                }
            }
        }
        self.end_item(true);
        Some(())
    }
}

/// Python gets the tuple that `hashindex._types` calls `Built`.
impl<'py> IntoPyObject<'py> for Builder {
    type Target = PyTuple;
    type Output = Bound<'py, PyTuple>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let [validity, offsets, data] =
            [self.validity, self.offsets, self.data].map(|buffer| PyBytes::new(py, &buffer));
        (self.length, validity, offsets, data, self.children).into_pyobject(py)
    }
}
