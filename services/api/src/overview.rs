//! All tables and sources at a glance, the worst first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::State;
use axum::{Extension, Json};
use serde::Serialize;
use ziplake_engine::Time;
use ziplake_engine::access::Access;
use ziplake_engine::failures::{Failure as Failing, SOURCE};
use ziplake_engine::health::{Overview, Severity, TableHealth, WITHHELD, Worker};
use ziplake_engine::source::{SourceRecord, full_name};
use ziplake_sources::{Loading, Parked, Phase, Status};

use crate::app::App;
use crate::failure::{Failure, Reply};
use crate::request::Parameters;
use crate::sources::visible_statuses;
use crate::tokens::Caller;

const PATIENCE: Duration = Duration::from_secs(2);
/// The state of a source that another process reads.
const ELSEWHERE: &str = "elsewhere";

#[derive(Serialize)]
pub(crate) struct Everything {
    now: Time,
    as_of: Time,
    error: Option<String>,
    worker: Worker,
    tables: Vec<TableLine>,
    sources: Vec<SourceLine>,
}

#[derive(Serialize)]
struct TableLine {
    #[serde(flatten)]
    health: TableHealth,
    may_write: bool,
}

#[derive(Default, Serialize)]
struct SourceLine {
    source: String,
    kind: Option<&'static str>,
    state: &'static str,
    severity: Severity,
    cause: Option<String>,
    failing_since: Option<Time>,
    next_try: Option<Time>,
    complete_through: Option<Time>,
    lag_seconds: Option<f64>,
    lag_records: Option<u64>,
    parked: Vec<Parked>,
    loading: Vec<Loading>,
}

/// Every table's and source's health, the worst first
///
/// While the catalog or the store does not answer, it gives the last figures that were read, with `error` and an old
/// `as_of`.
#[utoipa::path(get, path = "/api/v1/overview", tag = "operations",
    params(("table" = Option<String>, Query, description = "Give only this one of the tables")),
    responses(
        (status = 200, body = Object,
            description = "`now`, `as_of`, `error`, `worker`, `tables` as `ziplake status -o json` prints them, and `sources`"),
        (status = 503, description = "No figures have been read yet")))]
pub(crate) async fn overview(
    State(app): State<Arc<App>>,
    Extension(Caller { access, .. }): Extension<Caller>,
    mut given: Parameters,
) -> Reply<Json<Everything>> {
    let only = given.one("table")?.as_deref().map(full_name).transpose()?;
    given.finish()?;
    let reading = app.overviews.get(PATIENCE).await;
    let Some(overview) = reading.value else {
        return Err(Failure::unavailable(format!(
            "the tables have not been read yet: {}",
            reading.error.unwrap_or_default()
        )));
    };
    let own_failures = app.warehouse.failures().own();
    let mut tables = overview.tables(&own_failures, &access);
    tables.retain(|health| only.as_ref().is_none_or(|only| *only == health.table));
    let line = |health: TableHealth| TableLine { may_write: access.may_write(&health.table), health };
    Ok(Json(Everything {
        now: SystemTime::now().into(),
        as_of: overview.as_of,
        error: reading.error,
        worker: overview.worker,
        tables: tables.into_iter().map(line).collect(),
        sources: sources(&overview, visible_statuses(&app, &access), &own_failures, &access),
    }))
}

/// What the checkpoints say, then what this server knows of its own sources, then the failures of any process.
fn sources(overview: &Overview, own: Vec<Status>, own_failures: &[Failing], access: &Access) -> Vec<SourceLine> {
    let is_visible = |record: &&SourceRecord| {
        !record.is_detached() && record.current.iter().chain(record.behind.keys()).any(|table| access.may_read(table))
    };
    let recorded = overview.sources.values().filter(is_visible);
    let mut lines: BTreeMap<_, _> = recorded.map(|record| (record.source.clone(), of_record(record, access))).collect();
    for status in own {
        add_status(lines.entry(status.source.clone()).or_default(), status);
    }
    for failure in overview.failures(own_failures).filter(|failure| failure.job == SOURCE) {
        if access.reads_everything() {
            lines.entry(failure.name.clone()).or_insert_with(|| SourceLine::named(&failure.name));
        }
        let may_be_failed = |line: &&mut SourceLine| {
            line.failing_since.is_none()
                && [ELSEWHERE, Phase::Standby.name(), Phase::Failed.name()].contains(&line.state)
        };
        if let Some(line) = lines.get_mut(&failure.name).filter(may_be_failed) {
            line.state = Phase::Failed.name();
            line.cause = Some(if access.reads_everything() { &failure.error } else { WITHHELD }.to_owned());
            (line.failing_since, line.next_try) = (Some(failure.since), Some(failure.next_try));
        }
    }
    let mut lines = Vec::from_iter(lines.into_values());
    for line in &mut lines {
        line.severity = match line.state {
            state if state == Phase::Failed.name() || !line.parked.is_empty() => Severity::Failing,
            state if state == Phase::Throttled.name() => Severity::Warning,
            _ => overview.judge_source(line.complete_through),
        };
    }
    lines.sort_by_key(|line| Reverse(line.severity));
    lines
}

impl SourceLine {
    fn named(source: &str) -> SourceLine {
        SourceLine { source: source.to_owned(), state: ELSEWHERE, ..SourceLine::default() }
    }
}

fn of_record(record: &SourceRecord, access: &Access) -> SourceLine {
    let parked = record.parked().filter(|(table, _)| access.may_read(table)).map(|(table, cause)| Parked {
        table: table.to_owned(),
        cause: if access.reads_everything() { cause } else { WITHHELD }.to_owned(),
    });
    SourceLine {
        complete_through: record.complete_through.and_then(Time::from_timestamp_micros),
        parked: parked.collect(),
        ..SourceLine::named(&record.source)
    }
}

fn add_status(line: &mut SourceLine, status: Status) {
    (line.source, line.kind, line.state) = (status.source, Some(status.kind), status.state.name());
    (line.cause, line.lag_seconds, line.lag_records) = (status.cause, status.lag_seconds, status.lag_records);
    if let Some(database) = status.database.filter(|_| status.state != Phase::Standby) {
        line.complete_through = database.complete_through.or(line.complete_through);
        (line.parked, line.loading) = (database.parked, database.loading);
    }
}
