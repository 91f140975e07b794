//! What monitoring asks for: liveness, and the metrics for Prometheus.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::State;
use metrics::{counter, describe_counter, describe_gauge, gauge, with_local_recorder};
use metrics_exporter_prometheus::PrometheusBuilder;
use ziplake_engine::Time;
use ziplake_engine::access::Access;
use ziplake_engine::health::{Overview, Worker};

use crate::app::App;
use crate::failure::Reply;
use crate::rows::reply;

const PATIENCE_FOR_NEW_TABLES: Duration = Duration::from_millis(200);

/// Liveness
#[utoipa::path(get, path = "/healthz", tag = "operations", security(()),
    responses((status = 200, description = "The server is running", body = String)))]
pub(crate) async fn health() -> &'static str {
    "ok\n"
}

/// Metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "operations",
    responses((status = 200, description = "Prometheus's text format", body = String)))]
pub(crate) async fn metrics(State(app): State<Arc<App>>) -> Reply {
    // All figures come from memory. A table that cannot be opened at once is in a later scrape.
    let opening = tokio::time::timeout(PATIENCE_FOR_NEW_TABLES, app.tables.clone().open_all());
    let (opened, overview) = tokio::join!(opening, app.overviews.get(PATIENCE_FOR_NEW_TABLES));
    if let Ok(Err(error)) = opened {
        tracing::warn!(%error, "cannot list the tables");
    }
    // A recorder for this one scrape, so that a dropped table leaves no series behind.
    let present = PrometheusBuilder::new().build_recorder();
    with_local_recorder(&present, || {
        record_reads(&app);
        record_tables(&app);
        overview.value.iter().for_each(|overview| record_health(&app, overview));
        crate::sources::record(&app, overview.value.as_deref());
    });
    Ok(reply("text/plain; version=0.0.4; charset=utf-8", app.metrics.render() + &present.handle().render()))
}

fn record_reads(app: &App) {
    let totals = app.warehouse.counters();
    for (name, help, total) in [
        ("ziplake_read_files_total", "Data files opened", totals.files_read),
        ("ziplake_read_bytes_total", "Bytes read from data files", totals.bytes_read),
        ("ziplake_cache_hits_total", "Reads that the cache answered", totals.cache_hits),
        ("ziplake_cache_misses_total", "Reads that the cache could not answer", totals.cache_misses),
        ("ziplake_row_cache_hits_total", "Reads that the row cache answered", totals.row_cache_hits),
        ("ziplake_bloom_checks_total", "Bloom filters asked", totals.bloom_checks),
        ("ziplake_bloom_skips_total", "Files that a bloom filter ruled out", totals.bloom_skips),
    ] {
        describe_counter!(name, help);
        counter!(name).absolute(total);
    }
    describe_gauge!("ziplake_cache_bytes", "Bytes in the cache");
    gauge!("ziplake_cache_bytes").set(totals.cache_bytes as f64);
    describe_gauge!("ziplake_row_cache_bytes", "Bytes of the row cache on the local disk");
    gauge!("ziplake_row_cache_bytes").set(totals.row_cache_bytes as f64);
}

fn record_health(app: &App, overview: &Overview) {
    let age = |time: Time| (Time::from(SystemTime::now()) - time).as_seconds_f64().max(0.0);
    describe_gauge!("ziplake_overview_age_seconds", "Time since the catalog and the store last answered a scrape");
    gauge!("ziplake_overview_age_seconds").set(age(overview.as_of));
    if overview.worker != Worker::Unknown {
        describe_gauge!("ziplake_worker_running", "1 if any process runs a worker on this warehouse");
        gauge!("ziplake_worker_running").set(u8::from(overview.worker == Worker::Running));
    }
    for health in overview.tables(&app.warehouse.failures().own(), &Access::to_read_everything()) {
        let has = |kind| f64::from(health.problems.iter().any(|problem| problem.kind == kind));
        for (name, help, value) in [
            ("ziplake_rejected_records", "Bad records that are neither replayed nor cleared", health.rejected as f64),
            ("ziplake_job_failing", "1 while a table's maintenance, zip or flush fails", has("job")),
            ("ziplake_table_unreadable", "1 while a table cannot be opened", has("unreadable")),
            ("ziplake_erasure_unfinished", "1 from the start of an erasure to its end", has("erasure")),
        ] {
            describe_gauge!(name, help);
            gauge!(name, "table" => health.table.clone()).set(value);
        }
    }
}

fn record_tables(app: &App) {
    for (table, served) in app.tables.opened() {
        let view = served.table.last_view();
        let watermark = view.watermark().map(|time| time.timestamp_millis() as f64 / 1e3);
        for (name, help, value) in [
            ("ziplake_pending_events", "Events that are not zipped yet", Some(view.pending_events() as f64)),
            ("ziplake_unflushed_events", "Events that wait in the log store", Some(view.unflushed_events() as f64)),
            ("ziplake_pending_commits", "Commits that are not zipped yet", Some(view.backlog().commits as f64)),
            ("ziplake_zip_lag_seconds", "Time that events have waited for a zip", Some(served.zip_lag().as_secs_f64())),
            ("ziplake_watermark_timestamp_seconds", "The watermark, in Unix time", watermark),
            (
                "ziplake_reordered_events",
                "Events put in log order against their times",
                Some(view.reordered_events() as f64),
            ),
            ("ziplake_files", "Data files that reads choose from", Some(view.files() as f64)),
        ] {
            describe_gauge!(name, help);
            if let Some(value) = value {
                gauge!(name, "table" => table.clone()).set(value);
            }
        }
    }
}
