//! Borrowing the bytes of an Arrow buffer.

#![expect(unsafe_code, reason = "the buffer protocol gives a pointer and a length")]

use std::ops::Deref;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// Contiguous bytes, whose owner stays alive as long as this does.
pub struct Buffer(PyUntypedBuffer);

impl FromPyObject<'_, '_> for Buffer {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match PyUntypedBuffer::get(&object)? {
            buffer if buffer.is_c_contiguous() => Ok(Self(buffer)),
            _ => Err(PyBufferError::new_err("an Arrow buffer must be contiguous")),
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the exporter keeps these contiguous bytes in place until the view is released,
            // which dropping `self` does. Arrow's arrays are immutable, so nothing writes them.
            len => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), len) },
        }
    }
}

/// Turns 64-bit integers from the machine's byte order into big-endian order, or back.
#[pyfunction]
pub fn swap_bytes(py: Python<'_>, integers: Buffer) -> PyResult<Bound<'_, PyBytes>> {
    PyBytes::new_with(py, integers.len(), |out| {
        for (from, to) in integers.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
            *to = u64::from_ne_bytes(*from).to_be_bytes();
        }
        Ok(())
    })
}
