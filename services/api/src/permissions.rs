//! Which routes and tables a caller may use. A route that is not named here is open only to a token for everything, so
//! that a new one cannot be forgotten.

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::Method;
use axum::http::request::Parts;
use ziplake_engine::View;
use ziplake_engine::access::{Access, Hidden, zipper_name};
use ziplake_engine::source::full_name;
use ziplake_lake::TableName;

use crate::access::TOKEN;
use crate::failure::{Failure, Reply};
use crate::tokens::WRITE;

pub(crate) const LOOKUP: &str = "/api/v1/tables/{table}/lookup";
pub(crate) const SQL: &str = "/api/v1/sql";

/// Their handlers leave out, or refuse, what the caller may not see or change.
const SELF_GUARDING: [&str; 11] = [
    "/api/v1/tables",
    "/api/v1/overview",
    "/api/v1/session",
    "/api/v1/sources",
    "/openapi.json",
    "/iceberg/v1/config",
    "/iceberg/v1/namespaces",
    "/iceberg/v1/namespaces/{namespace}/tables",
    "/iceberg/v1/tables/rename",
    SQL,
    TOKEN,
];

/// `route` is the pattern that the request matched, if any.
pub(crate) async fn check(access: &Access, route: Option<&str>, request: &mut Parts) -> Reply<()> {
    let reads = matches!(request.method, Method::GET | Method::HEAD) || matches!(route, Some(LOOKUP | SQL | TOKEN));
    if !reads && access.write.is_empty() {
        return Err(Failure::forbidden(format!("this token may only read; writing takes {WRITE}")));
    }
    let has_every_right = access.reads_everything() && (reads || access.writes_everything());
    let Some(route) = route.filter(|route| !has_every_right && !SELF_GUARDING.contains(route)) else { return Ok(()) };

    let path = RawPathParams::from_request_parts(request, &()).await;
    let path = path.map_err(|rejection| Failure::invalid(rejection.body_text()))?;
    let part = |wanted: &str| path.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value);
    match (part("namespace"), part("table")) {
        // The reply to any other write tells of the table.
        (None, Some(table)) if route.ends_with("/events") => check_write(access, &full_name(table)?),
        (None, Some(table)) => check_table(access, &full_name(table)?, reads),
        // The handler answers that a name which no table can have is not found.
        (Some(namespace), Some(table)) => TableName::new(namespace, table)
            .map_or(Ok(()), |name| check_table(access, &zipper_name(&name).to_string(), reads)),
        (Some(namespace), None) if reads => check_namespace(access, namespace),
        (Some(namespace), None) => check_write(access, &format!("{namespace}.*")),
        (None, None) => Err(Failure::forbidden(format!("{route} takes a token that reads everything"))),
    }
}

/// A table that is forbidden gets the same answer whether it exists or not.
pub(crate) fn check_table(access: &Access, table: &str, only_reads: bool) -> Reply<()> {
    if !access.may_read(table) {
        return Err(Failure::forbidden(format!("this token may not read {table}")));
    }
    if only_reads { Ok(()) } else { check_write(access, table) }
}

pub(crate) fn check_write(access: &Access, table: &str) -> Reply<()> {
    if access.may_write(table) { Ok(()) } else { Err(Failure::forbidden(format!("this token may not write {table}"))) }
}

pub(crate) fn check_namespace(access: &Access, namespace: &str) -> Reply<()> {
    match access.may_read_in(namespace) {
        true => Ok(()),
        false => Err(Failure::forbidden(format!("this token may not read the namespace {namespace:?}"))),
    }
}

/// The columns that a reply must leave out.
pub(crate) fn hidden(access: &Access, view: &View) -> Reply<Hidden> {
    access.hidden(view.state().zipper()).map_err(Failure::forbidden)
}

/// The same for a read by key, which would tell which values a hidden key has.
pub(crate) fn hidden_beside_key(access: &Access, view: &View) -> Reply<Hidden> {
    let hidden = hidden(access, view)?;
    match view.state().zipper().rules.key.iter().any(|&column| hidden.contains(column)) {
        true => Err(Failure::forbidden("this token hides the table's key, so it cannot look up by key; use SQL")),
        false => Ok(hidden),
    }
}
