//! The engine's errors as the exceptions of `ziplake.errors`, in words that fit Python.

use pyo3::{PyErr, import_exception};
use ziplake_engine::ErrorKind;
use ziplake_wording::Wording;

import_exception!(ziplake.errors, Error);
import_exception!(ziplake.errors, InvalidInputError);
import_exception!(ziplake.errors, NotFoundError);
import_exception!(ziplake.errors, ConflictError);
import_exception!(ziplake.errors, UnavailableError);
import_exception!(ziplake.errors, CorruptError);
import_exception!(ziplake.errors, ForkError);

pub(crate) fn of_engine(error: ziplake_engine::Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Invalid => InvalidInputError::new_err(message),
        ErrorKind::NotFound => NotFoundError::new_err(message),
        ErrorKind::Conflict => ConflictError::new_err(message),
        ErrorKind::Unavailable => UnavailableError::new_err(message),
        ErrorKind::Corrupt => CorruptError::new_err(message),
        _ => Error::new_err(message),
    }
}

pub(crate) fn of_sql(error: &ziplake_sql::Error, query: &str) -> PyErr {
    use ziplake_sql::ErrorKind::*;
    let message = error.pointing_into(query);
    match error.kind {
        UnknownTable => NotFoundError::new_err(message),
        Syntax | UnknownColumn | Invalid | Forbidden | TooComplex => InvalidInputError::new_err(message),
        OutOfMemory | Busy | TimedOut | Cancelled | Unavailable => UnavailableError::new_err(message),
        Corrupt => CorruptError::new_err(message),
        Internal => Error::new_err(message),
    }
}

/// Options are keyword arguments. The repairs that a message may suggest are the command's, which the package has too.
pub(crate) struct Keywords;

impl Wording for Keywords {
    fn option(&self, name: &str, value: Option<&str>) -> String {
        let name = match name {
            "warehouse" => "location".to_owned(),
            "set" => "properties".to_owned(),
            _ => name.replace('-', "_"),
        };
        value.map_or_else(|| format!("`{name}`"), |value| format!("`{name}={value:?}`"))
    }

    fn operation(&self, verb: &str, table: Option<&str>, options: &[(&str, &str)]) -> String {
        ziplake_cli::Flags.operation(verb, table, options)
    }
}
