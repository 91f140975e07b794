//! The counters and histograms that grow as requests are answered and jobs end.

use axum::http::StatusCode;
use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram, with_local_recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use ziplake_engine::Job;

const SECONDS: [f64; 15] =
    [25e-6, 1e-4, 25e-5, 1e-3, 25e-4, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];

/// Not the process's global recorder, so that two servers in one process count apart.
pub(crate) struct Metrics(PrometheusRecorder);

impl Metrics {
    pub fn new() -> Metrics {
        // Only an empty list of buckets is refused.
        let recorder = PrometheusBuilder::new().set_buckets(&SECONDS).unwrap_or_default().build_recorder();
        with_local_recorder(&recorder, || {
            describe_histogram!("ziplake_http_request_duration_seconds", "Time to answer, by route and status");
            describe_counter!("ziplake_pushed_events_total", "Events that pushes added to logs");
            describe_histogram!("ziplake_job_duration_seconds", "Time that the worker's jobs took, by kind");
            describe_counter!("ziplake_job_written_bytes_total", "Bytes that the worker's jobs wrote, by kind");
            describe_counter!("ziplake_sql_queries_total", "SQL queries that have ended, by protocol and outcome");
            describe_histogram!("ziplake_sql_query_duration_seconds", "Time until a query's last row, by protocol");
            describe_gauge!("ziplake_sql_active_queries", "SQL queries that run or wait");
            describe_gauge!("ziplake_sql_connections", "Clients that are logged in by PostgreSQL's protocol");
        });
        Metrics(recorder)
    }

    pub fn answered(&self, route: &str, status: StatusCode, seconds: f64) {
        let labels = [("route", route.to_owned()), ("status", status.as_str().to_owned())];
        with_local_recorder(&self.0, || histogram!("ziplake_http_request_duration_seconds", &labels).record(seconds));
    }

    pub fn pushed(&self, events: u64) {
        with_local_recorder(&self.0, || counter!("ziplake_pushed_events_total").increment(events));
    }

    pub fn query_began(&self) {
        with_local_recorder(&self.0, || gauge!("ziplake_sql_active_queries").increment(1));
    }

    pub fn query_ended(&self, protocol: &'static str, outcome: &'static str, seconds: f64) {
        with_local_recorder(&self.0, || {
            counter!("ziplake_sql_queries_total", "protocol" => protocol, "outcome" => outcome).increment(1);
            histogram!("ziplake_sql_query_duration_seconds", "protocol" => protocol).record(seconds);
            gauge!("ziplake_sql_active_queries").decrement(1);
        });
    }

    pub fn sql_connections(&self, change: f64) {
        with_local_recorder(&self.0, || gauge!("ziplake_sql_connections").increment(change));
    }

    pub fn job(&self, job: &Job) {
        with_local_recorder(&self.0, || {
            histogram!("ziplake_job_duration_seconds", "job" => job.job.clone()).record(job.seconds);
            counter!("ziplake_job_written_bytes_total", "job" => job.job.clone()).increment(job.bytes_written);
        });
    }

    pub fn render(&self) -> String {
        self.0.handle().render()
    }

    /// Folds samples into their buckets; they would pile up on a server that nobody scrapes.
    pub fn tidy(&self) {
        self.0.handle().run_upkeep();
    }
}
