//! What the catalog's routes share.

use std::sync::Arc;

use axum::http::StatusCode;
use ziplake_lake::{Lake, TableName};

use crate::app::App;
use crate::blocking::blocking;
use crate::failure::{Failure, Reply};

pub(super) async fn with_lake<T: Send + 'static>(
    app: Arc<App>,
    work: impl FnOnce(&Lake) -> Reply<T> + Send + 'static,
) -> Reply<T> {
    blocking(move || work(app.warehouse.lake())).await
}

/// A name that no table can have is a table that does not exist: Spark tries `db.t.snapshots` as a table in the
/// namespace `db.t`, and goes on to the metadata table only after a 404.
pub(super) fn existing_name(namespace: &str, table: &str) -> Reply<TableName> {
    TableName::new(namespace, table)
        .map_err(|_| Failure::no_table(format!("there is no table {namespace:?}.{table:?}")))
}

pub(super) fn already_exists(what: String) -> Failure {
    Failure::new(StatusCode::CONFLICT, "AlreadyExistsException", format!("{what} exists already"))
}

pub(super) fn malformed(error: iceberg::Error) -> Failure {
    Failure::invalid(error.message())
}
