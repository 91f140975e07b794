//! How this server's sources are doing, as a route and as metrics.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use metrics::{counter, describe_counter, describe_gauge, gauge};
use ziplake_sources::{Phase, Status};

use crate::app::App;

/// The sources that `--config` declares
#[utoipa::path(get, path = "/api/v1/sources", tag = "operations",
    responses((status = 200, body = [Object],
        description = "`source`, `kind`, `table`, `state`, `cause`, `position`, `lag_records`, `lag_seconds`, \
            and this server's totals of `events`, `rejected` and `failures`")))]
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
