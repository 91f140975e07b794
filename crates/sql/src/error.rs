//! Why a statement failed, and where in its text.

use arrow::error::ArrowError;
use datafusion::common::{DataFusionError, SchemaError};
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::tokenizer::Span;
use itertools::Itertools;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub position: Option<Position>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    Syntax,
    UnknownTable,
    UnknownColumn,
    /// Any other fault of the statement, or of the values that it meets.
    Invalid,
    /// It would write, or read a file through a server.
    Forbidden,
    /// It is too long, or nested too deep.
    TooComplex,
    OutOfMemory,
    /// Too many queries run or wait. It may be tried again.
    Busy,
    TimedOut,
    Cancelled,
    /// The store or the catalog cannot be reached.
    Unavailable,
    Corrupt,
    Internal,
}

/// Both count from 1, and the column in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    /// Among all characters of `sql`, counting from 1, as PostgreSQL gives it.
    pub fn offset_in(self, sql: &str) -> usize {
        sql.split_inclusive('\n').take(self.line - 1).map(|line| line.chars().count()).sum::<usize>() + self.column
    }

    pub(crate) fn new(line: u64, column: u64) -> Option<Position> {
        (line > 0 && column > 0).then_some(Position { line: line as usize, column: column as usize })
    }
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error { kind, message: message.into(), position: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn at(self, span: Span) -> Error {
        Error { position: self.position.or(Position::new(span.start.line, span.start.column)), ..self }
    }

    /// At the first column of `expr` whose place in the text is known.
    pub(crate) fn at_column(self, expr: &Expr) -> Error {
        let starts = expr.column_refs().into_iter().filter_map(|column| column.spans().first()).map(|span| span.start);
        Error { position: starts.min().and_then(|start| Position::new(start.line, start.column)), ..self }
    }

    /// The message, and under it the line of `sql` at fault with a mark at the place.
    pub fn pointing_into(&self, sql: &str) -> String {
        const CONTEXT: usize = 60;
        let line = self.position.and_then(|position| Some((position, sql.lines().nth(position.line - 1)?)));
        let Some((position, line)) = line else { return self.message.clone() };
        let skipped = (position.column - 1).saturating_sub(CONTEXT);
        let label = format!("line {}: {}", position.line, if skipped > 0 { "..." } else { "" });
        let printable = |character: char| if character.is_control() { ' ' } else { character };
        let shown: String = line.chars().skip(skipped).take(2 * CONTEXT).map(printable).collect();
        format!("{}\n  {label}{shown}\n  {}^", self.message, " ".repeat(label.len() + position.column - 1 - skipped))
    }
}

impl From<ziplake_lake::Error> for Error {
    fn from(error: ziplake_lake::Error) -> Error {
        let kind = match error.kind() {
            _ if matches!(error, ziplake_lake::Error::Cancelled) => ErrorKind::Cancelled,
            ziplake_lake::ErrorKind::Invalid => ErrorKind::Invalid,
            ziplake_lake::ErrorKind::NotFound => ErrorKind::UnknownTable,
            ziplake_lake::ErrorKind::Corrupt => ErrorKind::Corrupt,
            _ => ErrorKind::Unavailable,
        };
        Error::new(kind, error.to_string())
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Error {
        DataFusionError::from(error).into()
    }
}

/// On its way through DataFusion, from which it comes back as it was.
impl From<Error> for DataFusionError {
    fn from(error: Error) -> DataFusionError {
        DataFusionError::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Error {
        let first = error.iter().next().unwrap_or(&error);
        let span = first.diagnostic().and_then(|diagnostic| diagnostic.span);
        let cause = of_cause(first.find_root());
        let position = span.and_then(|span| Position::new(span.start.line, span.start.column));
        Error { position: cause.position.or(position), ..cause }
    }
}

fn of_cause(cause: &DataFusionError) -> Error {
    match cause {
        DataFusionError::External(inner) if let Some(own) = inner.downcast_ref::<Error>() => own.clone(),
        DataFusionError::SQL(inner, _) => (**inner).clone().into(),
        DataFusionError::SchemaError(inner, _) if let SchemaError::FieldNotFound { field, valid_fields } = &**inner => {
            let known = valid_fields.iter().map(|column| column.name.escape_debug().to_string()).unique().collect_vec();
            let list = match known.len() {
                0 => String::new(),
                1..=30 => format!("; there are {}", known.join(", ")),
                _ => format!("; there are {}, ...", known[..30].join(", ")),
            };
            let message = format!("there is no column {:?} (text goes in single quotes){list}", field.flat_name());
            let span = field.spans().first();
            let position = span.and_then(|span| Position::new(span.start.line, span.start.column));
            Error { kind: ErrorKind::UnknownColumn, message, position }
        }
        DataFusionError::ResourcesExhausted(detail) => {
            tracing::debug!(detail, "a query is out of memory");
            let limit = ziplake_wording::option("memory");
            Error::new(ErrorKind::OutOfMemory, format!("the query needs more memory than {limit} allows"))
        }
        DataFusionError::IoError(_) => Error::new(ErrorKind::Unavailable, cause.message()),
        DataFusionError::NotImplemented(what) if what.starts_with("Physical plan does not support") => {
            Error::invalid("not supported: a subquery of this form; write it as a join")
        }
        DataFusionError::NotImplemented(what) => Error::invalid(format!("not supported: {what:.300}")),
        _ => Error::invalid(without_noise(&cause.message())),
    }
}

/// On one line, and without what is meant for DataFusion's own makers.
fn without_noise(message: &str) -> String {
    let from_the_point = message.find("No function matches").map_or(message, |start| &message[start..]);
    let own = from_the_point.split("\nThis issue was likely caused by a bug").next().unwrap_or_default();
    own.replace("While expanding wildcard, ", "").split_whitespace().join(" ")
}
