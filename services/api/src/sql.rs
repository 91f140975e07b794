//! SQL over HTTP. The rows are sent batch by batch, each when the client has taken the one before.

use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::ipc::writer::StreamWriter;
use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use ziplake_engine::source::type_name;
use ziplake_sql::{Control, Error, ErrorKind, Outcome, Rows, Session};

use crate::app::App;
use crate::blocking::{blocking, in_turn};
use crate::failure::{Failure, Reply};
use crate::queries::Account;
use crate::request::{Body, Parameters};
use crate::rows::{ARROW, JSON, json_array, reply};
use crate::schemas::{Binary, Row};
use crate::tokens::Caller;

/// The rows of an SQL query
///
/// `SET` statements may come before it. If the query fails after its first rows, the connection closes before the
/// reply is complete.
#[utoipa::path(post, path = "/api/v1/sql", tag = "read",
    params(
        ("at" = Option<String>, Query, description = "The time at which current tables are read"),
        ("known_at" = Option<String>, Query, description = "Count only the events that were committed by this time"),
        ("columns" = Option<bool>, Query, description = "In JSON, give an object with `columns` (each a `name` and a `type`) and `rows`")),
    request_body(content = String, content_type = "text/plain", example = "SELECT count(*) FROM shop.users"),
    responses(
        (status = 200, description = "The rows; in Arrow if `Accept` names it",
            content((Vec<Row> = "application/json"), (Binary = "application/vnd.apache.arrow.stream"))),
        (status = 400, description = "The query is at fault; `position` may say where"),
        (status = 429, description = "Too many queries run and wait"),
        (status = 504, description = "The query took longer than `--sql-timeout`")))]
pub(crate) async fn query(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    mut given: Parameters,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    let times = [("ziplake.at", given.time("at")?), ("ziplake.known_at", given.time("known_at")?)];
    let lists_columns = given.flag("columns")?;
    given.finish()?;
    if times.iter().any(|(_, time)| time.as_ref().is_some_and(|time| time.trim().is_empty())) {
        return Err(Failure::invalid("at and known_at take a time; leave them out for the present"));
    }
    let is_arrow = accepts_arrow(&headers);
    let mut account = app.queries.begin("http");
    let turns = app.turns.plan.clone();
    let started = in_turn(&turns, move || {
        Ok(app.queries.session(caller.access).and_then(|session| start(session, &times, &body.0)))
    });
    let rows = account.check(started.await?)?;
    let format = match is_arrow {
        true => Format::Arrow(Box::new(StreamWriter::try_new(Vec::new(), &rows.schema()).map_err(Failure::internal)?)),
        false if lists_columns => Format::Json { before: Some(with_columns(&rows.schema())), after: "]}" },
        false => Format::Json { before: Some("[".to_owned()), after: "]" },
    };

    // The first rows are awaited here, so that most failures still get a status of their own.
    let (first, rest) = Answer { rows, format, account }.next_part().await?;
    let rest = stream::try_unfold(rest, async |rest| match rest {
        None => Ok(None),
        Some(answer) => answer.next_part().await.map(Some).map_err(|_| io::Error::other("the query failed")),
    });
    let body = axum::body::Body::from_stream(stream::iter([Ok(first)]).chain(rest));
    Ok(reply(if is_arrow { ARROW } else { JSON }, body))
}

/// The start of a reply that lists its columns before its rows.
fn with_columns(schema: &Schema) -> String {
    let columns =
        schema.fields().iter().map(|field| json!({"name": field.name(), "type": type_name(field.data_type())}));
    format!(r#"{{"columns":{},"rows":["#, Value::from_iter(columns))
}

/// The first of the two types that `Accept` names decides.
fn accepts_arrow(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(header::ACCEPT).iter().filter_map(|list| list.to_str().ok());
    let mut types = lists.flat_map(|list| list.split([',', ';'])).map(|name| name.trim().to_ascii_lowercase());
    types.find(|name| name == ARROW || name == JSON).is_some_and(|name| name == ARROW)
}

fn start(mut session: Session, times: &[(&str, Option<String>)], body: &[u8]) -> Result<Rows, Error> {
    let invalid = |message: &str| Error::new(ErrorKind::Invalid, message);
    let statements = ziplake_sql::parse(str::from_utf8(body).map_err(|_| invalid("the query is not UTF-8"))?)?;
    let (query, settings) = statements.split_last().ok_or_else(|| invalid("send the query as the body"))?;
    if settings.iter().any(|statement| Control::of(statement) != Control::Set) {
        return Err(invalid("a request must have one query, and before it only SET statements"));
    }
    for (name, time) in times {
        time.as_ref().map_or(Ok(()), |time| session.set(name, time))?;
    }
    settings.iter().try_for_each(|statement| session.run(statement).map(drop))?;
    match session.run(query)? {
        Outcome::Rows(rows) => Ok(rows),
        Outcome::Done(_) => Err(invalid("the last statement must be a query, as a session ends with its request")),
    }
}

/// Dropping it, as happens when the client leaves, ends the query.
struct Answer {
    rows: Rows,
    format: Format,
    account: Account,
}

impl Answer {
    /// With the rest, unless this part is the last.
    async fn next_part(mut self) -> Reply<(Vec<u8>, Option<Answer>)> {
        let batch = self.rows.next_batch().await.transpose();
        let Some(batch) = self.account.check(batch)? else {
            self.account.succeeded();
            return Ok((self.format.end()?, None));
        };
        let is_small = self.rows.is_ready();
        let write = move || Ok((self.format.write(&batch)?, Some(self)));
        if is_small { write() } else { blocking(write).await }
    }
}

enum Format {
    /// What comes before the first row, until that is written, and after the last.
    Json {
        before: Option<String>,
        after: &'static str,
    },
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

impl Format {
    fn write(&mut self, batch: &RecordBatch) -> Reply<Vec<u8>> {
        match self {
            Format::Json { .. } if batch.num_rows() == 0 => Ok(Vec::new()),
            Format::Json { before, .. } => {
                let mut json = json_array(batch, |_| true)?;
                json.pop();
                json.splice(..1, before.take().as_deref().unwrap_or(",").bytes());
                Ok(json)
            }
            Format::Arrow(writer) => {
                writer.write(batch).map_err(Failure::internal)?;
                // Arrow's readers take a stream that stops between two batches for complete, so a byte is held back.
                let written = writer.get_mut();
                let last = written.split_off(written.len().saturating_sub(1));
                Ok(std::mem::replace(written, last))
            }
        }
    }

    fn end(self) -> Reply<Vec<u8>> {
        match self {
            Format::Json { before, after } => Ok((before.unwrap_or_default() + after).into()),
            Format::Arrow(writer) => writer.into_inner().map_err(Failure::internal),
        }
    }
}
