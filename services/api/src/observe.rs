//! What monitoring asks for: liveness, and the metrics for Prometheus.

use std::sync::Arc;

use axum::extract::State;
use metrics::{counter, describe_counter, describe_gauge, gauge, with_local_recorder};
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::app::App;
use crate::failure::Reply;
use crate::rows::reply;

const PATIENCE_FOR_NEW_TABLES: std::time::Duration = std::time::Duration::from_millis(200);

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
    if let Ok(Err(error)) = tokio::time::timeout(PATIENCE_FOR_NEW_TABLES, app.tables.clone().open_all()).await {
        tracing::warn!(%error, "cannot list the tables");
    }
    // A recorder for this one scrape, so that a dropped table leaves no series behind.
    let present = PrometheusBuilder::new().build_recorder();
    with_local_recorder(&present, || {
        record_reads(&app);
        record_tables(&app);
        crate::sources::record(&app);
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
