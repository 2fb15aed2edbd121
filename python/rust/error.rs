//! Turning the crate's errors into the exceptions of `hashindex._errors`.

use std::io::ErrorKind;

use hashindex::Error as Cause;
use pyo3::{PyErr, PyResult, import_exception};

import_exception!(hashindex._errors, Error);
import_exception!(hashindex._errors, ClosedError);
import_exception!(hashindex._errors, DamagedError);
import_exception!(hashindex._errors, DuplicateKeyError);
import_exception!(hashindex._errors, ExistsError);
import_exception!(hashindex._errors, InputError);
import_exception!(hashindex._errors, LockedError);
import_exception!(hashindex._errors, NotFoundError);
import_exception!(hashindex._errors, ReadOnlyError);
import_exception!(hashindex._errors, TableError);

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for hashindex::Result<T> {
    #[inline(always)]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

#[cold]
pub fn exception(error: Cause) -> PyErr {
    let message = error.to_string();
    match error {
        Cause::Io { cause, .. } => match (cause.kind(), cause.raw_os_error()) {
            (ErrorKind::NotFound, Some(code)) => NotFoundError::new_err((code, message)),
            // Windows has codes of its own, which are no `errno`.
            (_, Some(code)) if cfg!(unix) => Error::new_err((code, message)),
            _ => Error::new_err(message),
        },
        Cause::Damaged(_) | Cause::NotAnIndex { .. } | Cause::Truncated { .. } => {
            DamagedError::new_err(message)
        }
        Cause::Locked { .. } | Cause::TransactionOpen => LockedError::new_err(message),
        Cause::AlreadyExists { .. } => ExistsError::new_err(message),
        Cause::Closed { .. } | Cause::Forked { .. } => ClosedError::new_err(message),
        Cause::ReadOnly { .. } => ReadOnlyError::new_err(message),
        Cause::DuplicateKey { .. } => DuplicateKeyError::new_err(message),
        Cause::TooLarge { .. } | Cause::InvalidInput { .. } => InputError::new_err(message),
        Cause::NoSuchTable { .. }
        | Cause::TableGone
        | Cause::TableExists { .. }
        | Cause::WrongKind { .. }
        | Cause::ForeignTable => TableError::new_err(message),
        _ => Error::new_err(message),
    }
}

/// The value that `name` stands for among the `choices` of an option.
pub fn choose<T: Copy>(option: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    let chosen = choices.iter().find(|(choice, _)| *choice == name);
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(choice, _)| choice));
        InputError::new_err(format!("{option} must be one of {names:?}, not {name:?}"))
    })
}
