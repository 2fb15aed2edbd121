//! Taking a key or a value from Python.

use std::borrow::Cow;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyMemoryView, PyString};

/// The bytes of `object`, with text as UTF-8. Bytes that another thread could change are copied.
#[inline]
pub fn bytes_of<'a>(object: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, [u8]>> {
    if let Ok(bytes) = object.cast_exact::<PyBytes>() {
        Ok(bytes.as_bytes().into())
    } else if let Ok(text) = object.cast::<PyString>() {
        Ok(text.to_str()?.as_bytes().into())
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Ok(bytes.as_bytes().into())
    } else if object.is_instance_of::<PyByteArray>() || object.is_instance_of::<PyMemoryView>() {
        Ok(PyByteArray::from(object)?.to_vec().into())
    } else {
        let found = object.get_type().name()?;
        Err(PyTypeError::new_err(format!("keys and values are bytes or str, not {found}")))
    }
}
