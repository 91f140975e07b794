//! Push: a request's events go to the log, and the reply waits until they are durable and readable.

mod admit;
mod grouped;
mod options;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::{Extension, Json};
use options::Options;
use serde::Serialize;
use utoipa::ToSchema;
use ziplake_engine::{Error, Ingest, Input};

use crate::app::App;
use crate::blocking::{at_low_priority, in_turn};
use crate::failure::{Failure, Reply};
use crate::request::{Parameters, Path};
use crate::schemas::{Binary, TableParameter};
use crate::tokens::Caller;

#[derive(Default, Serialize, ToSchema)]
pub(crate) struct Pushed {
    /// The events now in the log or, under `--commit-interval`, in the log store.
    events: u64,
    /// The records set aside under `on-error=quarantine`.
    rejected: u64,
    /// The events that were put in the order of the source's log, against the times of others in this request. The
    /// table's status has the count across requests.
    reordered_events: u64,
    warnings: Vec<String>,
}

/// Append events to the log
///
/// The body is any input that `ziplake ingest` takes, and the parameters are that command's options. A missing
/// table is created. With the table `NAMESPACE.*`, each source table goes to a table of its own.
#[utoipa::path(post, path = "/api/v1/tables/{table}/events", tag = "write", params(TableParameter, Options),
    request_body(content = Binary, content_type = "*/*"),
    responses(
        (status = 200, description = "The events are durable, and the next lookup sees them", body = Pushed),
        (status = 413, description = "Over `--max-body` bytes"),
        (status = 429, description = "Over `--max-pending`, `--max-pending-commits` or `--max-rate`",
            headers(("Retry-After" = u32, description = "Seconds")))))]
pub(crate) async fn push(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    given: Parameters,
    headers: HeaderMap,
    body: Body,
) -> Reply<Json<Pushed>> {
    let content = app.bodies.take_unpacked(body).await?;
    check_line_breaks(&headers, &content)?;
    let mut options = Options::take(given)?.into_ingest()?;
    // A rename lasts, and would send other writers' values of a hidden column to one that is not.
    if !options.rename.is_empty() && !caller.access.hide.is_empty() {
        return Err(Failure::forbidden("a token with hidden columns may not rename columns"));
    }
    options.count_reordered = true;
    options.of_namespace_stream = name.ends_with(".*");
    // Parquet can unpack to any size, so it takes the way whose memory is bounded.
    let may_share = !content.starts_with(b"PAR1");
    let (input, mut pushed) = (Input::shared("the request", content), Pushed::default());

    let parts = if may_share { grouped::decode(&app, &name, &input, &options).await? } else { Vec::new() };
    let mut is_whole = !parts.is_empty();
    for outcome in grouped::commit(&app, parts).await? {
        let Some(committed) = outcome else {
            is_whole = false;
            continue;
        };
        app.metrics.pushed(committed.events);
        pushed.add(&app, &committed.table, committed.events, committed.reordered, committed.warnings);
        options.exclude_tables.extend(committed.source_table);
    }
    if is_whole {
        return Ok(Json(pushed));
    }
    // A refusal must leave nothing of the push in a log.
    if pushed.events == 0 {
        admit::all_targets(&app, &name).await?;
    }
    let turn = app.turns.ingest.clone();
    in_turn(&turn, move || {
        at_low_priority(|| ingest(&app, &name, input, &options, pushed)).map_err(Failure::internal)?
    })
    .await
    .map(Json)
}

/// `curl -d @file` drops line breaks. JSON survives that, but CSV becomes a header without rows, and as a dump that
/// would delete every key.
fn check_line_breaks(headers: &HeaderMap, content: &[u8]) -> Reply<()> {
    let is_form = headers.get(header::CONTENT_TYPE).is_some_and(|media| media == "application/x-www-form-urlencoded");
    if !is_form || content.contains(&b'\n') || content.contains(&b'\r') {
        return Ok(());
    }
    let text = String::from_utf8_lossy(content);
    let text = text.trim_start_matches('\u{feff}').trim();
    // Packed bodies and Parquet have control characters.
    if text.is_empty() || text.starts_with(['{', '[']) || text.contains(|c: char| c.is_control() && c != '\t') {
        return Ok(());
    }
    Err(Failure::invalid(
        "the body is a single line, sent as a form. `curl -d` drops a file's line breaks: use `--data-binary`. \
         If the one line is meant, send it as text/csv",
    ))
}

impl Pushed {
    fn add(&mut self, app: &App, table: &str, events: u64, reordered: u64, warnings: Vec<String>) {
        self.events += events;
        self.reordered_events += reordered;
        // A connector's sink does not read the reply, so those who run the server must hear them too.
        warnings.iter().for_each(|warning| tracing::warn!(table, "{warning}"));
        self.warnings.extend(warnings);
        if let Some(job) = app.warehouse.failures().failing_job(table) {
            self.warnings
                .push(format!("the events are safe, but the {job} of {table} is failing; the overview has the cause"));
        }
    }
}

/// The way of all that cannot share a commit: new tables and columns, dumps, replaced windows, quarantine.
fn ingest(app: &App, name: &str, input: Input, options: &Ingest, mut pushed: Pushed) -> Reply<Pushed> {
    let tables = match app.warehouse.ingest(name, &[input], options) {
        // Debezium's first messages are often heartbeats or DDL, and it sends nothing more until they are taken.
        Err(error) if is_only_chatter(&error, options) => {
            return Ok(Pushed { warnings: vec![error.to_string()], ..pushed });
        }
        Err(error) => {
            // The tables that took their events must show them at once. One that cannot be read now catches up later.
            app.tables.opened_within(name).iter().for_each(|served| drop(served.refresh()));
            return Err(error.into());
        }
        Ok(tables) => tables,
    };
    for ingested in tables {
        let served = app.tables.open(&ingested.table).map_err(committed_but_unread)?;
        served.throttle.charge(ingested.events, app.args.max_rate);
        served.refresh().map_err(committed_but_unread)?;
        app.metrics.pushed(ingested.events);
        pushed.rejected += ingested.rejected;
        pushed.add(app, &ingested.table, ingested.events, ingested.reordered_events, ingested.warnings);
    }
    Ok(pushed)
}

/// Any other status would tell the client that nothing was committed.
fn committed_but_unread(cause: impl std::fmt::Display) -> Failure {
    Failure::internal(format_args!("the events are in the log, but cannot be read yet: {cause}"))
}

/// Whether sound messages were refused only because none had a row from which to create the table.
fn is_only_chatter(error: &Error, options: &Ingest) -> bool {
    let strict_debezium = options.reading.format.as_deref() == Some("debezium") && !options.quarantine;
    strict_debezium && matches!(error, Error::NoRows(_))
}
