//! What operators ask: the tables, their status, their recent jobs, and advice.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;
use ziplake_engine::access::Access;
use ziplake_engine::health::withhold_cause;
use ziplake_engine::{Advice, ColumnAdvice, Status, Table};

use crate::app::App;
use crate::blocking::blocking;
use crate::failure::{Failure, Reply};
use crate::permissions::hidden;
use crate::recent_jobs::Finished;
use crate::request::{Parameters, Path};
use crate::schemas::TableParameter;
use crate::tokens::Caller;

/// The rules of a status that list columns which the table has.
const RULES_ON_COLUMNS: [&str; 2] = ["untracked", "hash-columns"];

#[derive(Serialize, ToSchema)]
pub(crate) struct Listed {
    #[schema(example = "shop.users")]
    table: String,
}

/// The zipper tables
#[utoipa::path(get, path = "/api/v1/tables", tag = "operations",
    responses((status = 200, description = "In the order of their names", body = [Listed])))]
pub(crate) async fn list(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
) -> Reply<Json<Vec<Listed>>> {
    let names = blocking(move || Ok(app.warehouse.tables()?)).await?;
    Ok(Json(names.into_iter().filter(|name| caller.access.may_read(name)).map(|table| Listed { table }).collect()))
}

/// A table's columns, rules, pending events, watermark and partitions
#[utoipa::path(get, path = "/api/v1/tables/{table}", tag = "operations", params(TableParameter),
    responses((status = 200, description = "What `ziplake status -o json` prints", body = Object)))]
pub(crate) async fn status(
    State(app): State<Arc<App>>,
    Extension(Caller { access, .. }): Extension<Caller>,
    Path(table): Path<String>,
) -> Reply<Json<Status>> {
    blocking(move || {
        let table = &app.tables.open(&table)?.table;
        let (mut status, hidden) = (table.status()?, hidden_names(&access, table)?);
        status.columns.retain(|column| !hidden.contains(&column.name));
        status.key.retain(|column| !hidden.contains(column));
        for (_, names) in status.rules.iter_mut().filter(|(rule, _)| RULES_ON_COLUMNS.contains(&rule.as_str())) {
            let visible = names.split(',').filter(|&name| !hidden.iter().any(|column| column == name));
            *names = Vec::from_iter(visible).join(",");
        }
        if !access.reads_everything() {
            status.source.iter_mut().filter_map(|source| source.behind.as_mut()).for_each(withhold_cause);
        }
        Ok(Json(status))
    })
    .await
}

/// The latest jobs of this server's worker, ten of each kind
#[utoipa::path(get, path = "/api/v1/tables/{table}/jobs", tag = "operations", params(TableParameter),
    responses((status = 200, body = [Object],
        description = "Newest first, as `ziplake maintain -o json` prints them, with the time `finished`")))]
pub(crate) async fn jobs(State(app): State<Arc<App>>, Path(table): Path<String>) -> Reply<Json<VecDeque<Finished>>> {
    let name = app.tables.get(&table).await?.table.name();
    Ok(Json(app.jobs.of(&name)))
}

/// The indexes and the sort order that the table's queries call for
#[utoipa::path(get, path = "/api/v1/tables/{table}/advice", tag = "operations", params(TableParameter),
    responses((status = 200, description = "`columns`, `present`, `sort`, `reason` and `applied`", body = Object)))]
pub(crate) async fn advice(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Path(table): Path<String>,
) -> Reply<Json<Advice>> {
    blocking(move || Ok(Json(visible_advice(&caller.access, &app.tables.open(&table)?.table)?))).await
}

/// Give the table the advised sort order
#[utoipa::path(post, path = "/api/v1/tables/{table}/advice", tag = "operations",
    params(TableParameter, ("sort" = Option<String>, Query, description = "Apply the advice only if this is still its order")),
    responses(
        (status = 200, description = "The advice that was applied", body = Object),
        (status = 409, description = "The advised order is no longer `sort`")))]
pub(crate) async fn apply_advice(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Path(table): Path<String>,
    mut given: Parameters,
) -> Reply<Json<Advice>> {
    // Other parameters are ignored, as they were in the first release.
    let shown = given.one("sort")?;
    blocking(move || {
        let table = &app.tables.open(&table)?.table;
        let mut advice = visible_advice(&caller.access, table)?;
        if let Some(shown) = shown.filter(|shown| Some(shown) != advice.sort.as_ref()) {
            let now =
                advice.sort.map_or(format!("to keep the order {}", advice.present), |sort| format!("the order {sort}"));
            return Err(Failure::conflict(format!(
                "the advice has changed, so {shown} was not applied; it is now {now}"
            )));
        }
        table.apply(&mut advice)?;
        Ok(Json(advice))
    })
    .await
}

fn visible_advice(access: &Access, table: &Table) -> Reply<Advice> {
    let (mut advice, hidden) = (table.advise(false)?, hidden_names(access, table)?);
    let is_hidden = |column: &ColumnAdvice| hidden.contains(&column.column);
    if advice.columns.iter().any(|column| is_hidden(column) && column.queries > 0) {
        advice.sort = None;
        "queries filter on columns that this token hides, so it gets no advice on the order"
            .clone_into(&mut advice.reason);
    }
    if advice.present.split([',', '(', ')']).any(|name| hidden.iter().any(|column| column == name)) {
        "(by hidden columns)".clone_into(&mut advice.present);
    }
    advice.columns.retain(|column| !is_hidden(column));
    Ok(advice)
}

/// By the newest state, which is no older than any that was read before the call.
fn hidden_names(access: &Access, table: &Table) -> Reply<Vec<String>> {
    let view = table.latest_view();
    let (hidden, schema) = (hidden(access, &view)?, view.schema());
    let columns = schema.fields().iter().enumerate().filter(|(column, _)| hidden.contains(*column));
    Ok(columns.map(|(_, field)| field.name().clone()).collect())
}
