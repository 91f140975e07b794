//! Why a source's run ended, named by what its supervisor does next.

use ziplake_engine::ErrorKind;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// Report the cause, and try again after a pause.
    #[error("{0}")]
    Failed(String),
    /// As `Failed`, where one table cannot take its events.
    #[error("{0}")]
    Refused(String),
    /// As `Failed`, with all that is wrong with the database or the configuration, each with what mends it.
    #[error("{}", .0.join("\n  "))]
    Obstacles(Vec<String>),
    /// As `Failed`, where another reader holds what the database gives to only one.
    #[error("{0}")]
    InUse(String),
    /// The source has renamed a table or a column: start again, and begin by doing the same.
    #[error("a table or a column was renamed")]
    Renamed,
    /// Another reader of the same source committed first: go on from where it got to.
    #[error("{0}")]
    Overtaken(String),
    /// The server is shutting down, or the lease has passed to another.
    #[error("the source was stopped")]
    Stopped,
}

impl Error {
    /// For work on one table: what only that table has against it is told from the store's failures.
    pub fn of_commit(error: ziplake_engine::Error) -> Error {
        match error.kind() {
            ErrorKind::Conflict => Error::Overtaken(error.to_string()),
            ErrorKind::Invalid | ErrorKind::Corrupt => Error::Refused(error.to_string()),
            _ => error.into(),
        }
    }
}

impl From<String> for Error {
    fn from(cause: String) -> Error {
        Error::Failed(cause)
    }
}

impl From<ziplake_engine::Error> for Error {
    fn from(error: ziplake_engine::Error) -> Error {
        Error::Failed(error.to_string())
    }
}
