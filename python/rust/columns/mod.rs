//! Reading and building Arrow's columns, and the stored form of their items.
//!
//! `hashindex._arrow` reduces every Arrow type to one of four [`Layout`]s. An item is stored as:
//!
//! | Layout | Within a list or a struct | As a whole key or value |
//! |---|---|---|
//! | Fixed | Its bytes | The same |
//! | Bytes | Its length in LEB128, and its bytes | Its bytes |
//! | List | Its length in LEB128. For each item a 0 if it is null, or a 1 and the item. | The same |
//! | Struct | A bit for each field that is not null, in at least one byte. Then those fields. | The same |

mod buffer;
mod builder;
mod column;

pub use buffer::swap_bytes;
pub use builder::Builder;
pub use column::Column;
use pyo3::prelude::*;

use crate::error::choose;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Fixed,
    Bytes,
    List,
    Struct,
}

impl Layout {
    fn named(name: &Bound<'_, PyAny>) -> PyResult<Self> {
        use Layout::{Bytes, Fixed, List, Struct};
        let layouts = [("fixed", Fixed), ("bytes", Bytes), ("list", List), ("struct", Struct)];
        choose("the layout", name.extract()?, &layouts)
    }
}

/// Even a struct without fields takes a byte, so that rows of them can be counted.
fn bitmap_bytes(field_count: usize) -> usize {
    field_count.div_ceil(8).max(1)
}

#[inline(always)]
fn has_bit(bitmap: &[u8], number: usize) -> bool {
    bitmap[number / 8] >> (number % 8) & 1 == 1
}

fn write_length(mut length: usize, out: &mut Vec<u8>) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

/// Five bytes hold the length of the longest value.
fn read_length(stored: &mut &[u8]) -> Option<usize> {
    let mut length = 0_u64;
    for shift in (0..35).step_by(7) {
        let byte = *stored.split_off_first()?;
        length |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return length.try_into().ok();
        }
    }
    None
}
