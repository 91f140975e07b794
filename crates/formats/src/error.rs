//! What can go wrong, named by the caller's next step.

use std::fmt::Display;
use std::io;

use ziplake_wording::option;

use crate::limits::MAX_TABLES;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input has a column that the target lacks, or a value that its column cannot hold exactly.
    /// Run [`survey`](crate::survey), evolve the table, and decode again.
    #[error("{0}")]
    Outgrown(String),
    /// The input or an option must be corrected.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(io::Error),
}

impl Error {
    pub fn is_outgrown(&self) -> bool {
        matches!(self, Error::Outgrown(_))
    }

    pub(crate) fn invalid(place: impl Display, cause: impl Display) -> Error {
        Error::Invalid(format!("{place}: {cause}"))
    }

    pub(crate) fn too_many_tables(file: &str) -> Error {
        let remedy = format!("pick one with {}", option("source-table"));
        Error::invalid(file, format_args!("there are more than the limit of {MAX_TABLES} source tables; {remedy}"))
    }

    /// Decompressors report damaged data as I/O errors too, but those are the input's fault.
    pub(crate) fn reading(file: impl Display, error: io::Error) -> Error {
        match error.raw_os_error() {
            Some(_) => Error::Io(io::Error::new(error.kind(), format!("cannot read {file}: {error}"))),
            None => Error::invalid(file, format_args!("the file is damaged or cut short ({error})")),
        }
    }
}

/// What is wrong with one record, before its file and line are known.
#[derive(Debug)]
pub(crate) enum Fault {
    Bad(String),
    /// As `Bad`: the row has no key.
    Keyless(String),
    /// As `Bad`: the record cannot be taken apart into columns. `quoting` is the cause with some of its text.
    Malformed {
        cause: String,
        quoting: String,
    },
    Outgrown(String),
}

impl Fault {
    /// For a cause that the start of `text` makes clearer.
    pub fn malformed(cause: String, text: &str) -> Fault {
        Fault::Malformed { quoting: format!("{cause}: {}", excerpt(text)), cause }
    }

    /// Without text whose column is not known, and that may therefore be a masked value.
    pub fn without_quote(self) -> Fault {
        if let Fault::Malformed { cause, .. } = self { Fault::Bad(cause) } else { self }
    }

    pub fn into_cause(self) -> String {
        match self {
            Fault::Bad(cause) | Fault::Keyless(cause) | Fault::Outgrown(cause) => cause,
            Fault::Malformed { quoting, .. } => quoting,
        }
    }

    pub fn at(self, place: impl Display) -> Error {
        match self {
            Fault::Outgrown(cause) => Error::Outgrown(format!("{place}: {cause}")),
            fault => Error::invalid(place, fault.into_cause()),
        }
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Fault {
        Fault::Bad(cause)
    }
}

impl From<&str> for Fault {
    fn from(cause: &str) -> Fault {
        Fault::Bad(cause.to_owned())
    }
}

/// The start of a text, short enough for a message and safe for a terminal.
pub(crate) fn excerpt(text: &str) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = chars.by_ref().take(80).collect();
    if chars.next().is_some() { start + "..." } else { start }
}

/// Names for a message: the first of them, and how many more there are.
pub fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(20).map(excerpt)).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
