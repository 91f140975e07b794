//! Creates tables in a REST catalog, which cannot create two in one step.
//!
//! They are created last to first, so that the first is seen only with the others. Whoever creates the last has won;
//! whoever finds it without the first, because the winner is slow or dead, adds the first. So nothing is ever dropped
//! to clear the way, and a crash leaves nothing that blocks the name.

use iceberg::spec::TableMetadata;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use uuid::Uuid;
use ziplake_wording::operation;

use super::tables::{Rest, is_placeholder};
use super::{placeholder, requests};
use crate::catalog::interface::{Site, Staged};
use crate::catalog::rest::namespaces::ensure_namespace;
use crate::http::transport::Repeat;
use crate::store::is_kept_by_service;
use crate::{Error, Result, Table, TableName};

pub(super) fn stage_table(rest: &Rest, table: &TableName, wish: Option<&str>) -> Result<Staged> {
    #[derive(Deserialize)]
    struct Reply {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Metadata {
        location: String,
        table_uuid: Uuid,
    }
    ensure_namespace(rest, table.namespace())?;
    let url = rest.routes.namespace(table.namespace(), &["tables"]);
    let request = requests::stage(table, wish);
    let response = rest.delegated(Method::POST, &url, |builder| builder.json(&request))?;
    match response.status.as_u16() {
        // That the table exists is for its registration to find.
        409 => return Ok(Staged::Anywhere),
        // If the cause is another, the creation of a placeholder will show it.
        400 | 405 | 406 | 501 if wish.is_none() => return Ok(Staged::Refused),
        _ => {}
    }
    let Metadata { location, table_uuid } = rest.client.read::<Reply>(&response)?.metadata;
    rest.note_access(table, &location, &response);
    Ok(Staged::At(Site { location, uuid: table_uuid }))
}

pub(super) fn create_all(rest: &Rest, tables: &mut [Table]) -> Result<bool> {
    let Some((last, others)) = tables.split_last_mut() else { return Ok(true) };
    if others.first().map(|first| rest.find(&first.name)).transpose()?.flatten().is_some() {
        return Ok(false);
    }
    let rival = create(rest, last)?;
    for table in others.iter_mut().rev() {
        if let Some(rival) = rival.as_ref().filter(|rival| rival.sequence() > 0 || !is_ziplakes(rival)) {
            let (left, name) = (&rival.name, &table.name);
            return match rest.find(name)? {
                Some(_) => Ok(false),
                None => Err(Error::Invalid(format!(
                    "{left} exists without {name}; if a rename was interrupted, run it again, and otherwise remove \
                     the table with {drop}",
                    drop = operation("drop", Some(&name.to_string()), &[])
                ))),
            };
        }
        match create(rest, table)? {
            Some(found) if is_ziplakes(&found) => *table = found,
            Some(_) if rival.is_none() => return unregister(rest, std::slice::from_ref(&last.name)).map(|()| false),
            _ => {}
        }
    }
    Ok(rival.is_none())
}

/// Gives the table that has the name already, if one does.
fn create(rest: &Rest, table: &mut Table) -> Result<Option<Table>> {
    // A repeated request fails, and the UUID then tells whose table is there.
    let request = match rest.last_seen(&table.name).filter(is_placeholder) {
        Some(reserved) => placeholder::fill(&reserved, table)?,
        None => requests::create(table)?,
    };
    let response = rest.client.post(&rest.routes.table(&table.name), Repeat::Freely, &request)?;
    let created = match response.status.is_success() {
        true => rest.remember(&table.name, &response)?,
        false => match rest.find(&table.name)? {
            Some(found) if placeholder::is_same_creation(&found, table) => found,
            Some(found) => return Ok(Some(found)),
            None => return Err(rest.client.refusal(&response)),
        },
    };
    if created.sequence() == table.sequence() && !is_as_asked(&created.metadata, &table.metadata) {
        unregister(rest, std::slice::from_ref(&table.name))?;
        let cause = format!("it gave {} other field ids, partitions or files than ziplake needs", table.name);
        return Err(Error::Invalid(rest.client.transport.about(cause)));
    }
    *table = created;
    Ok(None)
}

fn is_ziplakes(table: &Table) -> bool {
    table.metadata.properties().keys().any(|name| name.starts_with("ziplake."))
}

/// Files have been written for the table as it was asked for, and would be misread under other ids.
fn is_as_asked(created: &TableMetadata, asked: &TableMetadata) -> bool {
    created.uuid() == asked.uuid()
        && created.location() == asked.location()
        && created.format_version() == asked.format_version()
        && created.current_schema().as_struct() == asked.current_schema().as_struct()
        && created.default_partition_spec() == asked.default_partition_spec()
}

pub(super) fn unregister(rest: &Rest, tables: &[TableName]) -> Result<()> {
    for table in tables {
        let mut url = rest.routes.table(table);
        // S3 Tables drops a table only with its files, which no one else can delete.
        if rest.last_seen(table).is_some_and(|table| is_kept_by_service(table.metadata.location())) {
            url.query_pairs_mut().append_pair("purgeRequested", "true");
        }
        let dropped = rest.delete(&url).and_then(|response| match response.status {
            StatusCode::NOT_FOUND => Ok(()),
            _ => rest.client.accept(&response),
        });
        // The reply may be all that was lost.
        if dropped.is_err() && !matches!(rest.find(table), Ok(None)) {
            return dropped;
        }
        rest.seen().remove(table);
    }
    Ok(())
}
