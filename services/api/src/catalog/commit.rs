//! Commits: requirements checked against the table's current version, and updates applied to that same version.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::StatusCode;
use iceberg::spec::{FormatVersion, Schema, SortOrder, TableMetadata, TableMetadataBuilder, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};
use serde::Deserialize;
use ziplake_lake::{CommitOutcome, Lake, Table, TableName};

use super::common::{existing_name, malformed, with_lake};
use super::zipper::Client;
use super::{folders, rights, tables, zipper};
use crate::app::App;
use crate::failure::{Failure, Reply};
use crate::request::{Body, Path};
use crate::tokens::Caller;

/// A lost race whose winner broke no requirement is tried again here, which spares the client its own retry.
const ATTEMPTS: usize = 10;

#[derive(Deserialize)]
struct Commit {
    requirements: Vec<TableRequirement>,
    updates: Vec<TableUpdate>,
}

pub(super) async fn commit(
    State(app): State<Arc<App>>,
    Extension(Caller { access, .. }): Extension<Caller>,
    Path((namespace, table)): Path<(String, String)>,
    client: Client,
    body: Body,
) -> Reply {
    with_lake(app, move |lake| {
        let (name, commit) = (existing_name(&namespace, &table)?, body.json::<Commit>()?);
        rights::check_nothing_is_hidden(lake, &access, &name)?;
        let creates = commit.requirements.contains(&TableRequirement::NotExist);
        tables::describe(&if creates {
            create(lake, client, &name, commit)?
        } else {
            update(lake, client, &name, &commit)?
        })
    })
    .await
}

fn update(lake: &Lake, client: Client, name: &TableName, commit: &Commit) -> Reply<Table> {
    for _ in 0..ATTEMPTS {
        let base = lake.load(name)?;
        commit.check(Some(&base.metadata))?;
        if commit.updates.is_empty() {
            return Ok(base);
        }
        folders::check_updates(lake, base.metadata.location(), &commit.updates)?;
        if client == Client::Engine {
            zipper::check_updates(lake, &base, &commit.updates)?;
        }
        match ziplake_lake::update_table(lake, &base, commit.updates.clone())? {
            CommitOutcome::Committed(table) => return Ok(table),
            CommitOutcome::Conflicted => {}
            CommitOutcome::Unknown(error) => {
                let message = format!("the commit may or may not have been made: {error}");
                return Err(Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "CommitStateUnknownException", message));
            }
        }
    }
    Err(Failure::conflict(format!("other writers keep changing {name}; try again")))
}

/// The end of a staged creation: the updates describe the whole table.
fn create(lake: &Lake, client: Client, name: &TableName, commit: Commit) -> Reply<Table> {
    commit.check(lake.find(name)?.as_ref().map(|table| &*table.metadata))?;
    let name = tables::vacant(lake, client, name.namespace(), name.table())?;

    let (mut uuid, mut version, mut schema, mut spec, mut order) = (None, None, None, None, None);
    // In reverse, so that the first of each kind remains.
    for update in commit.updates.iter().rev().cloned() {
        match update {
            TableUpdate::AssignUuid { uuid: given } => uuid = Some(given),
            TableUpdate::UpgradeFormatVersion { format_version } => version = Some(format_version),
            TableUpdate::AddSchema { schema: given } => schema = Some(given),
            TableUpdate::AddSpec { spec: given } => spec = Some(given),
            TableUpdate::AddSortOrder { sort_order } => order = Some(sort_order),
            _ => {}
        }
    }
    let Some((uuid, schema)) = uuid.zip(schema) else {
        return Err(Failure::invalid("a commit that creates a table must assign its UUID and add its schema"));
    };
    let folder = folders::new_folder(lake, &name, uuid);
    folders::check_updates(lake, &folder, &commit.updates)?;

    // ziplake numbers its fields itself, and the builder would number a first schema's afresh.
    let schema = if client == Client::Ziplake { Schema::builder().build().map_err(malformed)? } else { schema };
    // The builder cannot start empty. It starts with what the staged table had, and adding that again changes nothing.
    let spec = spec.unwrap_or_else(|| UnboundPartitionSpec::builder().build());
    let (order, version) = (order.unwrap_or_else(SortOrder::unsorted_order), version.unwrap_or(FormatVersion::V2));
    let staged = TableMetadataBuilder::new(schema.clone(), spec, order, folder, version, HashMap::new());
    let staged = staged.and_then(TableMetadataBuilder::build).map_err(malformed)?.metadata;
    if staged.current_schema().as_struct() != schema.as_struct() {
        return Err(Failure::invalid("the schema's field IDs are not those of a staged table; stage the table first"));
    }
    let empty = (client == Client::Ziplake)
        .then(|| TableUpdate::RemoveSchemas { schema_ids: vec![staged.current_schema_id()] });
    let builder = commit
        .updates
        .into_iter()
        .chain(empty)
        .try_fold(staged.into_builder(None), |builder, next| next.apply(builder));
    let mut tables =
        [Table::unregistered(name, builder.and_then(TableMetadataBuilder::build).map_err(malformed)?.metadata)];
    lake.register(&mut tables)?;
    let [table] = tables;
    Ok(table)
}

impl Commit {
    fn check(&self, current: Option<&TableMetadata>) -> Reply<()> {
        for requirement in &self.requirements {
            requirement.check(current).map_err(|error| Failure::conflict(error.message()))?;
        }
        let Some(current) = current else { return Ok(()) };
        self.updates.iter().try_for_each(|update| match update {
            // A commit to another branch breaks no requirement, but takes the sequence number.
            TableUpdate::AddSnapshot { snapshot }
                if current.format_version() > FormatVersion::V1
                    && snapshot.sequence_number() <= current.last_sequence_number() =>
            {
                Err(Failure::conflict(format!("the sequence number {} is taken", snapshot.sequence_number())))
            }
            TableUpdate::AssignUuid { uuid } if *uuid != current.uuid() => {
                Err(Failure::invalid("a table's UUID cannot be changed"))
            }
            _ => Ok(()),
        })
    }
}
