//! The one error type, and the kinds that tell a caller what to do next.

use std::fmt;

use ziplake_lake::Error as Cause;

/// What every call that can fail returns.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong. The message names the file, line, column and value where it can.
#[derive(Debug, Clone)]
pub struct Error(Cause);

/// What the caller can do about an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request or its input is wrong. Nothing was committed.
    Invalid,
    /// There is no such warehouse, table or snapshot.
    NotFound,
    /// The table exists already, or other writers kept getting there first. Nothing was committed.
    Conflict,
    /// The store or the catalog failed; try again later.
    Unavailable,
    /// A file is damaged or missing. On an old [`View`](crate::View) it may just have expired: take a new one.
    Corrupt,
}

impl Error {
    /// Its kind, which is stable where its message is not.
    pub fn kind(&self) -> ErrorKind {
        match self.0 {
            Cause::Invalid(_) | Cause::NoRows(_) => ErrorKind::Invalid,
            Cause::NotFound(_) => ErrorKind::NotFound,
            Cause::Conflict(_) => ErrorKind::Conflict,
            Cause::Unavailable(_) => ErrorKind::Unavailable,
            Cause::Missing(_) | Cause::Corrupt(_) => ErrorKind::Corrupt,
        }
    }

    /// Not part of the stable API: whether an input was refused only for having no row to create its table from.
    #[doc(hidden)]
    pub fn is_for_lack_of_rows(&self) -> bool {
        matches!(self.0, Cause::NoRows(_))
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error(Cause::Invalid(message.into()))
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<Cause> for Error {
    fn from(cause: Cause) -> Error {
        Error(cause)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(cause: arrow::error::ArrowError) -> Error {
        Error(cause.into())
    }
}
