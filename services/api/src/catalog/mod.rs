//! The Iceberg REST catalog, through which other engines reach the warehouse. Namespaces have one level.

mod commit;
mod common;
mod folders;
mod namespaces;
mod rights;
mod tables;
mod zipper;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use ziplake_lake::catalog::log_store::FLUSHES_ON_LOAD;

use crate::app::App;

/// Clients call only what is listed here. Without the list they would assume views, transactions and more.
const ENDPOINTS: [&str; 13] = [
    "GET /v1/{prefix}/namespaces",
    "POST /v1/{prefix}/namespaces",
    "GET /v1/{prefix}/namespaces/{namespace}",
    "HEAD /v1/{prefix}/namespaces/{namespace}",
    "DELETE /v1/{prefix}/namespaces/{namespace}",
    "POST /v1/{prefix}/namespaces/{namespace}/properties",
    "GET /v1/{prefix}/namespaces/{namespace}/tables",
    "POST /v1/{prefix}/namespaces/{namespace}/tables",
    "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "POST /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "DELETE /v1/{prefix}/namespaces/{namespace}/tables/{table}",
    "POST /v1/{prefix}/tables/rename",
];

pub(crate) fn router() -> Router<Arc<App>> {
    let namespace = get(namespaces::load).head(namespaces::exists).delete(namespaces::remove);
    let table = get(tables::load).head(tables::exists).post(commit::commit).delete(tables::remove);
    Router::new()
        .route("/iceberg/v1/config", get(config))
        .route("/iceberg/v1/namespaces", get(namespaces::list).post(namespaces::create))
        .route("/iceberg/v1/namespaces/{namespace}", namespace)
        .route("/iceberg/v1/namespaces/{namespace}/properties", post(namespaces::update))
        .route("/iceberg/v1/namespaces/{namespace}/tables", get(tables::list).post(tables::create))
        .route("/iceberg/v1/namespaces/{namespace}/tables/{table}", table)
        .route("/iceberg/v1/tables/rename", post(tables::rename))
}

async fn config() -> Json<Value> {
    Json(json!({"defaults": {FLUSHES_ON_LOAD: "true"}, "overrides": {}, "endpoints": ENDPOINTS}))
}
