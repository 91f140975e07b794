//! Errors as PostgreSQL reports them, with their SQLSTATE codes.

use std::fmt::Display;
use std::io;

use arrow::error::ArrowError;
use pgwire::error::PgWireError;
use pgwire::messages::response::ErrorResponse;
use ziplake_sql::ErrorKind;

pub(super) const CONNECTION_FAILURE: &str = "08006";
pub(super) const PROTOCOL_VIOLATION: &str = "08P01";
pub(super) const NOT_SUPPORTED: &str = "0A000";
pub(super) const DATA_EXCEPTION: &str = "22000";
pub(super) const FAILED_TRANSACTION: &str = "25P02";
pub(super) const UNKNOWN_STATEMENT: &str = "26000";
pub(super) const NOT_AUTHORIZED: &str = "28000";
pub(super) const WRONG_PASSWORD: &str = "28P01";
pub(super) const UNKNOWN_PORTAL: &str = "34000";
pub(super) const SYNTAX_ERROR: &str = "42601";
pub(super) const DUPLICATE_PORTAL: &str = "42P03";
pub(super) const DUPLICATE_STATEMENT: &str = "42P05";
pub(super) const TOO_MANY_CONNECTIONS: &str = "53300";
pub(super) const LIMIT_EXCEEDED: &str = "54000";
pub(super) const CANCELLED: &str = "57014";
pub(super) const SHUTDOWN: &str = "57P01";
pub(super) const INTERNAL: &str = "XX000";

#[derive(Debug)]
pub(super) struct Fault {
    pub code: &'static str,
    message: String,
    /// Among the query's characters, from 1.
    position: Option<usize>,
    /// Whether the connection ends.
    pub is_fatal: bool,
}

impl Fault {
    pub fn new(code: &'static str, message: impl Display) -> Fault {
        Fault { code, message: message.to_string(), position: None, is_fatal: false }
    }

    pub fn fatal(code: &'static str, message: impl Display) -> Fault {
        Fault { is_fatal: true, ..Fault::new(code, message) }
    }

    pub fn violation(message: impl Display) -> Fault {
        Fault::fatal(PROTOCOL_VIOLATION, message)
    }

    pub fn in_query(error: ziplake_sql::Error, sql: &str) -> Fault {
        Fault { position: error.position.map(|position| position.offset_in(sql)), ..error.into() }
    }

    pub fn response(self) -> ErrorResponse {
        let severity = if self.is_fatal { "FATAL" } else { "ERROR" };
        // A zero byte would end the field.
        let message = self.message.replace('\0', "\\0");
        let fields = [(b'S', severity.into()), (b'V', severity.into()), (b'C', self.code.into()), (b'M', message)];
        ErrorResponse::new(fields.into_iter().chain(self.position.map(|at| (b'P', at.to_string()))).collect())
    }
}

impl From<ziplake_sql::Error> for Fault {
    fn from(error: ziplake_sql::Error) -> Fault {
        let code = match error.kind {
            ErrorKind::Syntax => SYNTAX_ERROR,
            ErrorKind::UnknownTable => "42P01",
            ErrorKind::UnknownColumn => "42703",
            ErrorKind::Invalid => DATA_EXCEPTION,
            ErrorKind::Forbidden => "42501",
            ErrorKind::TooComplex => "54001",
            ErrorKind::OutOfMemory => "53200",
            ErrorKind::Busy => TOO_MANY_CONNECTIONS,
            ErrorKind::TimedOut | ErrorKind::Cancelled => CANCELLED,
            ErrorKind::Unavailable => "58030",
            ErrorKind::Corrupt => "XX001",
            ErrorKind::Internal => INTERNAL,
        };
        Fault::new(code, error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        Fault::fatal(CONNECTION_FAILURE, error)
    }
}

impl From<PgWireError> for Fault {
    fn from(error: PgWireError) -> Fault {
        Fault::violation(error)
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Fault {
        Fault::new(DATA_EXCEPTION, error)
    }
}
