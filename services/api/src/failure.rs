//! Error replies. All routes use the shape that the Iceberg REST catalog prescribes, so that a client needs one parser.

use std::fmt::Display;
use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;
use ziplake_engine::ErrorKind;

pub(crate) type Reply<T = Response> = Result<T, Failure>;

#[derive(Debug, Clone)]
pub(crate) struct Failure {
    pub status: StatusCode,
    kind: &'static str,
    message: String,
    retry_after: Option<Duration>,
    position: Option<Position>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ErrorReply {
    #[schema(inline)]
    error: Detail,
}

#[derive(Serialize, ToSchema)]
struct Detail {
    /// What is wrong, for people.
    message: String,
    /// What is wrong, for programs: `NoSuchRowException`, `NoSuchTableException`, `BadRequestException` and so on.
    r#type: &'static str,
    /// The HTTP status.
    code: u16,
    /// The place in an SQL query that is at fault, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline, nullable = false)]
    position: Option<Position>,
}

/// Both count from 1, and the column in characters.
#[derive(Debug, Clone, Serialize, ToSchema)]
struct Position {
    line: usize,
    column: usize,
}

impl Failure {
    pub fn new(status: StatusCode, kind: &'static str, message: impl Display) -> Failure {
        Failure { status, kind, message: message.to_string(), retry_after: None, position: None }
    }

    pub fn invalid(message: impl Display) -> Failure {
        Failure::new(StatusCode::BAD_REQUEST, "BadRequestException", message)
    }

    pub fn forbidden(message: impl Display) -> Failure {
        Failure::new(StatusCode::FORBIDDEN, "ForbiddenException", message)
    }

    pub fn no_table(message: impl Display) -> Failure {
        Failure::new(StatusCode::NOT_FOUND, "NoSuchTableException", message)
    }

    pub fn conflict(message: impl Display) -> Failure {
        Failure::new(StatusCode::CONFLICT, "CommitFailedException", message)
    }

    pub fn too_large(message: impl Display) -> Failure {
        Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "TooLargeException", message)
    }

    pub fn busy(retry_after: Duration, message: impl Display) -> Failure {
        let failure = Failure::new(StatusCode::TOO_MANY_REQUESTS, "TooManyRequestsException", message);
        Failure { retry_after: Some(retry_after), ..failure }
    }

    pub fn unavailable(message: impl Display) -> Failure {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailableException", message)
    }

    pub fn internal(message: impl Display) -> Failure {
        Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalServerError", message)
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.message)
    }
}

impl From<ziplake_engine::Error> for Failure {
    fn from(error: ziplake_engine::Error) -> Failure {
        match error.kind() {
            ErrorKind::Invalid => Failure::invalid(error),
            ErrorKind::NotFound => Failure::no_table(error),
            ErrorKind::Conflict => Failure::conflict(error),
            ErrorKind::Unavailable => Failure::unavailable(error),
            _ => Failure::internal(error),
        }
    }
}

impl From<ziplake_sql::Error> for Failure {
    fn from(error: ziplake_sql::Error) -> Failure {
        use ziplake_sql::ErrorKind::*;
        let position = error.position.map(|at| Position { line: at.line, column: at.column });
        let failure = match error.kind {
            Syntax | UnknownColumn | Invalid | TooComplex => Failure::invalid(error),
            UnknownTable => Failure::no_table(error),
            Forbidden => Failure::forbidden(error),
            OutOfMemory => Failure::new(StatusCode::BAD_REQUEST, "OutOfMemoryException", error),
            Busy => Failure::busy(Duration::from_secs(1), error),
            TimedOut => Failure::new(StatusCode::GATEWAY_TIMEOUT, "QueryTimeoutException", error),
            Cancelled | Unavailable => Failure::unavailable(error),
            Corrupt => Failure::internal(error),
            // This reply is logged, and the cause may quote the query.
            Internal => Failure::internal("the query failed inside ziplake; the log has the cause at the level debug"),
        };
        Failure { position, ..failure }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        if self.status.is_server_error() {
            tracing::error!(status = self.status.as_u16(), error = ?self.message, "a request failed");
        }
        let error =
            Detail { message: self.message, r#type: self.kind, code: self.status.as_u16(), position: self.position };
        let mut response = (self.status, Json(ErrorReply { error })).into_response();
        if let Some(pause) = self.retry_after {
            let seconds = pause.as_secs_f64().ceil().max(1.0) as u64;
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

pub(crate) fn over_limit(limit: usize) -> Failure {
    Failure::too_large(format!("the body holds more than {limit} bytes (--max-body); send it in parts"))
}
