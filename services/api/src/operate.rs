//! What operators ask: the tables, their status, their recent jobs, and advice.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;
use ziplake::{Advice, Job, Status, Time};

use crate::app::{App, blocking};
use crate::catalog::LOG;
use crate::failure::Reply;
use crate::openapi::TableParameter;
use crate::request::Path;

/// Of each kind of job, so that the zips of a busy table do not crowd out its compactions.
const KEPT: usize = 10;

/// For each table, newest first.
#[derive(Default)]
pub(crate) struct RecentJobs(Mutex<HashMap<String, VecDeque<Finished>>>);

#[derive(Clone, Serialize)]
pub(crate) struct Finished {
    finished: Time,
    #[serde(flatten)]
    job: Job,
}

impl RecentJobs {
    pub fn record(&self, job: &Job) {
        let mut tables = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let jobs = tables.entry(job.table.strip_suffix(LOG).unwrap_or(&job.table).to_owned()).or_default();
        jobs.push_front(Finished { finished: SystemTime::now().into(), job: job.clone() });
        let mut alike = 0;
        jobs.retain(|old| {
            alike += usize::from(old.job.job == job.job);
            old.job.job != job.job || alike <= KEPT
        });
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Listed {
    #[schema(example = "shop.users")]
    table: String,
}

/// The zipper tables
#[utoipa::path(get, path = "/api/v1/tables", tag = "operations",
    responses((status = 200, description = "In the order of their names", body = [Listed])))]
pub(crate) async fn list(State(app): State<Arc<App>>) -> Reply<Json<Vec<Listed>>> {
    let names = blocking(move || Ok(app.warehouse.tables()?)).await?;
    Ok(Json(names.into_iter().map(|table| Listed { table }).collect()))
}

/// A table's columns, rules, pending events, watermark and partitions
#[utoipa::path(get, path = "/api/v1/tables/{table}", tag = "operations", params(TableParameter),
    responses((status = 200, description = "What `ziplake status -o json` prints", body = Object)))]
pub(crate) async fn status(State(app): State<Arc<App>>, Path(table): Path<String>) -> Reply<Json<Status>> {
    blocking(move || Ok(Json(app.tables.open(&table)?.table.status()?))).await
}

/// The latest jobs of this server's worker, ten of each kind
#[utoipa::path(get, path = "/api/v1/tables/{table}/jobs", tag = "operations", params(TableParameter),
    responses((status = 200, body = [Object],
        description = "Newest first, as `ziplake maintain -o json` prints them, with the time `finished`")))]
pub(crate) async fn jobs(State(app): State<Arc<App>>, Path(table): Path<String>) -> Reply<Json<VecDeque<Finished>>> {
    let name = app.tables.get(&table).await?.table.name();
    Ok(Json(app.jobs.0.lock().unwrap_or_else(PoisonError::into_inner).get(&name).cloned().unwrap_or_default()))
}

/// The indexes and the sort order that the table's queries call for
#[utoipa::path(get, path = "/api/v1/tables/{table}/advice", tag = "operations", params(TableParameter),
    responses((status = 200, description = "`columns`, `sort`, `reason` and `applied`", body = Object)))]
pub(crate) async fn advice(State(app): State<Arc<App>>, Path(table): Path<String>) -> Reply<Json<Advice>> {
    blocking(move || Ok(Json(app.tables.open(&table)?.table.advise(false)?))).await
}

/// Give the table the advised sort order
#[utoipa::path(post, path = "/api/v1/tables/{table}/advice", tag = "operations", params(TableParameter),
    responses((status = 200, description = "The advice that was applied", body = Object)))]
pub(crate) async fn apply_advice(State(app): State<Arc<App>>, Path(table): Path<String>) -> Reply<Json<Advice>> {
    blocking(move || Ok(Json(app.tables.open(&table)?.table.advise(true)?))).await
}
