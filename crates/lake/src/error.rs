//! Errors, named by what the caller can do next.

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The request or its input is wrong; the same again will fail again.
    #[error("{0}")]
    Invalid(String),
    /// As `Invalid`: the input is sound, but has no row from which to create its table.
    #[error("{0}")]
    NoRows(String),
    /// No such warehouse, table or snapshot.
    #[error("{0}")]
    NotFound(String),
    /// Another writer got there first, and nothing was committed; start again from the table's new state.
    #[error("{0}")]
    Conflict(String),
    /// The store or the catalog failed; try again later.
    #[error("{0}")]
    Unavailable(String),
    /// A file is gone: lost, or expired since the table was loaded.
    #[error("the file {0} is missing")]
    Missing(String),
    /// What is stored cannot be read.
    #[error("{0}")]
    Corrupt(String),
}

impl Error {
    pub fn damaged(path: &str, cause: impl std::fmt::Display) -> Error {
        Error::Corrupt(format!("the file {path} is damaged: {cause}"))
    }

    /// Whether a file is gone or cannot be read, as opposed to the store's not answering.
    pub fn is_damage(&self) -> bool {
        matches!(self, Error::Missing(_) | Error::Corrupt(_))
    }

    /// Whether the same work may succeed from a fresh load of the table.
    pub fn is_stale(&self) -> bool {
        matches!(self, Error::Conflict(_) | Error::Missing(_))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Error {
        match error {
            ArrowError::IoError(..) => Error::Unavailable(error.to_string()),
            _ => Error::Corrupt(error.to_string()),
        }
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Error {
        Error::Corrupt(error.to_string())
    }
}

impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Error {
        Error::Invalid(error.message().to_owned())
    }
}
