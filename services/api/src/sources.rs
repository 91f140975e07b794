//! How this server's sources are doing, as a route and as metrics.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use metrics::{counter, describe_counter, describe_gauge, gauge};
use ziplake_engine::Time;
use ziplake_engine::access::Access;
use ziplake_engine::health::{Overview, WITHHELD};
use ziplake_engine::source::SourceRecord;
use ziplake_sources::{DatabaseStatus, Parked, Phase, Status};

use crate::app::App;
use crate::tokens::Caller;

/// The sources that `--config` declares
#[utoipa::path(get, path = "/api/v1/sources", tag = "operations",
    responses((status = 200, body = [Object],
        description = "`source`, `kind`, `table`, `state`, `cause`, `position`, `lag_records`, `lag_seconds`, \
            and this server's totals of `events`, `rejected` and `failures`. A database also has `tables`, \
            `current_tables`, `complete_through`, `loading`, `parked` and `retained_bytes`")))]
pub(crate) async fn list(State(app): State<Arc<App>>, Extension(caller): Extension<Caller>) -> Json<Vec<Status>> {
    Json(visible_statuses(&app, &caller.access))
}

/// Of the sources whose tables the caller may read, without what may quote others.
pub(crate) fn visible_statuses(app: &App, access: &Access) -> Vec<Status> {
    let mut statuses = app.sources.statuses();
    if access.reads_everything() {
        return statuses;
    }
    statuses.retain(|status| match status.table.strip_suffix(".*") {
        Some(namespace) => access.may_read_in(namespace),
        None => access.may_read(&status.table),
    });
    for status in &mut statuses {
        status.cause.iter_mut().for_each(|cause| WITHHELD.clone_into(cause));
        if let Some(database) = &mut status.database {
            database.loading.retain(|load| access.may_read(&load.table));
            database.parked.retain(|parked| access.may_read(&parked.table));
            database.parked.iter_mut().for_each(|parked| WITHHELD.clone_into(&mut parked.cause));
        }
    }
    statuses
}

/// `overview` has the stored checkpoints, which tell of a database that this server cannot reach.
pub(crate) fn record(app: &App, overview: Option<&Overview>) {
    for status in app.sources.statuses() {
        let (lag_records, lag_seconds) = status.lag_for_alerts();
        let source = || status.source.clone();
        describe_gauge!("ziplake_source_state", "1 for the state that a source is in");
        for phase in Phase::ALL {
            gauge!("ziplake_source_state", "source" => source(), "state" => phase.name())
                .set(u8::from(status.state == phase));
        }
        for (name, help, value) in [
            ("ziplake_source_lag_records", "Records that are not read yet", lag_records.map(|lag| lag as f64)),
            ("ziplake_source_lag_seconds", "How far the reading is behind the source", lag_seconds),
        ] {
            describe_gauge!(name, help);
            if let Some(value) = value {
                gauge!(name, "source" => source()).set(value);
            }
        }
        let stored = || overview?.sources.get(&status.source).map(of_checkpoint);
        if let Some(database) = status.database.clone().or_else(stored) {
            record_database(&status.source, &database);
        }
        for (name, help, total) in [
            ("ziplake_source_events_total", "Events that a source added to logs", status.events),
            ("ziplake_source_rejected_total", "Bad records that a source set aside", status.rejected),
            ("ziplake_source_failures_total", "Times that a source failed", status.failures),
        ] {
            describe_counter!(name, help);
            counter!(name, "source" => source()).absolute(total);
        }
    }
}

fn of_checkpoint(record: &SourceRecord) -> DatabaseStatus {
    let parked = record.parked().map(|(table, cause)| Parked { table: table.to_owned(), cause: cause.to_owned() });
    DatabaseStatus {
        tables: (record.current.len() + record.behind.len()) as u64,
        complete_through: record.complete_through.and_then(Time::from_timestamp_micros),
        parked: parked.collect(),
        retained_bytes: record.retained_bytes,
        ..DatabaseStatus::default()
    }
}

fn record_database(source: &str, database: &DatabaseStatus) {
    let complete = database.complete_through.map(|time| time.timestamp_millis() as f64 / 1e3);
    let retained = database.retained_bytes.map(|bytes| bytes as f64);
    for (name, help, value) in [
        ("ziplake_source_tables", "Tables that a database source takes", Some(database.tables as f64)),
        ("ziplake_source_loading_tables", "Tables that are being loaded", Some(database.loading.len() as f64)),
        ("ziplake_source_parked_tables", "Tables that a fault has parked", Some(database.parked.len() as f64)),
        ("ziplake_source_complete_timestamp_seconds", "The time through which its tables are complete", complete),
        ("ziplake_source_retained_bytes", "The WAL that PostgreSQL keeps for its slot", retained),
    ] {
        describe_gauge!(name, help);
        if let Some(value) = value {
            gauge!(name, "source" => source.to_owned()).set(value);
        }
    }
}
