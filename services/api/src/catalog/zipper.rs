//! Protects zipper tables. To an engine, the history and the log are two unrelated tables; it may append, compact and
//! expire, but whatever would part the two is left to ziplake's own commands.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use iceberg::TableUpdate;
use iceberg::spec::Snapshot;
use ziplake_engine::{Engine, LOG_SUFFIX};
use ziplake_lake::{Lake, Table, TableName};

use super::folders;
use crate::failure::{Failure, Reply};

pub(super) const REJECTS_SUFFIX: &str = "__rejects";

/// Who is asking. These checks stop mistakes, not callers who hold the write token; so a client is taken at its word.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Client {
    /// Another ziplake, with this server as its catalog. It keeps the two tables together itself.
    Ziplake,
    Engine,
}

impl<S: Send + Sync> FromRequestParts<S> for Client {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Client, Infallible> {
        let agent = parts.headers.get(header::USER_AGENT);
        Ok(if agent.is_some_and(|agent| agent.as_bytes().starts_with(b"ziplake/")) {
            Client::Ziplake
        } else {
            Client::Engine
        })
    }
}

/// The zipper table of which `name` is the history or the log.
fn owner(lake: &Lake, name: &TableName) -> Reply<Option<TableName>> {
    let history = name.without_suffix(LOG_SUFFIX).unwrap_or_else(|| name.clone());
    Ok(lake.catalog.pointer(&history.with_suffix(LOG_SUFFIX))?.map(|_| history))
}

/// Another ziplake must see every acknowledged push, and through this catalog it cannot reach the log store.
pub(super) fn flush_log(warehouse: &Engine, name: &TableName) -> Reply<()> {
    let (Some(table), Some(log_store)) = (name.without_suffix(LOG_SUFFIX), warehouse.lake().catalog.log_store()) else {
        return Ok(());
    };
    if log_store.last_arrivals()?.contains_key(name) {
        warehouse.table(&table.to_string())?.flush()?;
    }
    Ok(())
}

pub(super) fn check_new_name(lake: &Lake, name: &TableName) -> Reply<()> {
    if name.table().ends_with(LOG_SUFFIX) || name.table().ends_with(REJECTS_SUFFIX) || owner(lake, name)?.is_some() {
        return Err(Failure::invalid(format!(
            "the name {name} is reserved for a part of a zipper table; choose another"
        )));
    }
    Ok(())
}

pub(super) fn check_rename(lake: &Lake, name: &TableName) -> Reply<()> {
    owner(lake, &name.without_suffix(REJECTS_SUFFIX).unwrap_or_else(|| name.clone()))?.map_or(Ok(()), |owner| {
        let message = format!("{name} is a part of the zipper table {owner}; `ziplake rename` renames all its parts");
        Err(Failure::new(StatusCode::NOT_ACCEPTABLE, "UnsupportedOperationException", message))
    })
}

pub(super) fn check_drop(lake: &Lake, name: &TableName) -> Reply<()> {
    owner(lake, name)?.map_or(Ok(()), |owner| {
        Err(Failure::invalid(format!("{name} is one half of a zipper table; `ziplake drop {owner}` drops both")))
    })
}

pub(super) fn check_updates(lake: &Lake, table: &Table, updates: &[TableUpdate]) -> Reply<()> {
    let Some(owner) = owner(lake, &table.name)? else { return Ok(()) };
    let refuse = |what: &str| {
        Err(Failure::invalid(format!("only `ziplake alter {owner}` can change the {what} of {}", table.name)))
    };
    let ours = |property: &str| property.starts_with("ziplake.");
    updates.iter().try_for_each(|update| match update {
        TableUpdate::AddSchema { .. } | TableUpdate::SetCurrentSchema { .. } => refuse("columns"),
        TableUpdate::AddSpec { .. } | TableUpdate::SetDefaultSpec { .. } => refuse("partitioning"),
        TableUpdate::SetProperties { updates }
            if updates.iter().any(|(name, value)| ours(name) && table.text(name) != Some(value)) =>
        {
            refuse("`ziplake.` properties")
        }
        TableUpdate::RemoveProperties { removals } if removals.iter().any(|name| ours(name)) => {
            refuse("`ziplake.` properties")
        }
        TableUpdate::UpgradeFormatVersion { format_version } if *format_version != table.metadata.format_version() => {
            Err(Failure::invalid(format!(
                "{} is one half of a zipper table, so its format cannot be changed here",
                table.name
            )))
        }
        TableUpdate::AddSnapshot { snapshot } => check_snapshot(lake, table, snapshot),
        _ => Ok(()),
    })
}

/// A snapshot that ziplake cannot read would stop every lookup, and one that lists another table's files would have
/// them deleted when it expires.
fn check_snapshot(lake: &Lake, table: &Table, snapshot: &Snapshot) -> Reply<()> {
    let files = lake.files_of(table, snapshot).map_err(|error| match error {
        _ if error.kind() == ziplake_lake::ErrorKind::Unavailable => Failure::from(error),
        _ => Failure::invalid(format!("ziplake could not read this snapshot: {error}")),
    })?;
    let manifests = files.manifests.iter().map(|(manifest, _)| manifest.manifest_path.as_str());
    let mut paths = manifests.chain(files.entries().map(|entry| entry.path()));
    paths.try_for_each(|path| folders::check_path(lake, table.metadata.location(), path))
}
