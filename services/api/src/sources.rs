//! How this server's sources are doing, as a route and as metrics.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use metrics::{counter, describe_counter, describe_gauge, gauge};
use ziplake_sources::{DatabaseStatus, Phase, Status};

use crate::app::App;

/// The sources that `--config` declares
#[utoipa::path(get, path = "/api/v1/sources", tag = "operations",
    responses((status = 200, body = [Object],
        description = "`source`, `kind`, `table`, `state`, `cause`, `position`, `lag_records`, `lag_seconds`, \
            and this server's totals of `events`, `rejected` and `failures`. A database also has `tables`, \
            `current_tables`, `complete_through`, `loading`, `parked` and `retained_bytes`")))]
pub(crate) async fn list(State(app): State<Arc<App>>) -> Json<Vec<Status>> {
    Json(app.sources.statuses())
}

pub(crate) fn record(app: &App) {
    for status in app.sources.statuses() {
        let source = || status.source.clone();
        describe_gauge!("ziplake_source_state", "1 for the state that a source is in");
        for phase in Phase::ALL {
            gauge!("ziplake_source_state", "source" => source(), "state" => phase.name())
                .set(u8::from(status.state == phase));
        }
        for (name, help, value) in [
            ("ziplake_source_lag_records", "Records that are not read yet", status.lag_records.map(|lag| lag as f64)),
            ("ziplake_source_lag_seconds", "How far the reading is behind the source", status.lag_seconds),
        ] {
            describe_gauge!(name, help);
            if let Some(value) = value {
                gauge!(name, "source" => source()).set(value);
            }
        }
        status.database.iter().for_each(|database| record_database(&status.source, database));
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
