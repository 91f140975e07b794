//! How a command ends: its exit status, and what can make it fail.

use std::io;

use arrow::error::ArrowError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    NoRow = 3,
}

impl From<Exit> for u8 {
    fn from(exit: Exit) -> u8 {
        exit as u8
    }
}

pub type Result<T = Exit> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Usage(String),
    #[error("there is no table {name}; did you mean {similar}?")]
    Mistyped { name: String, similar: String },
    #[error(transparent)]
    Engine(#[from] ziplake_engine::Error),
    #[error(transparent)]
    Serve(#[from] ziplake_api::Error),
    #[error("{0}")]
    Source(String),
    #[error("{0}")]
    Sql(String),
    #[error("cannot write to {place}: {source}")]
    Write { place: String, source: io::Error },
    #[error("cannot encode the result: {0}")]
    Arrow(#[from] ArrowError),
    #[error("cannot encode the result as Parquet: {0}")]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error("cannot encode the result as JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
}

impl Failure {
    pub fn is_damage(&self) -> bool {
        matches!(self, Failure::Engine(error) if error.kind() == ziplake_engine::ErrorKind::Corrupt)
    }

    pub fn is_usage(&self) -> bool {
        matches!(self, Failure::Usage(_))
    }
}
