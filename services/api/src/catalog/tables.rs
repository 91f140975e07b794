//! Listing, loading, creating, renaming and dropping tables.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use iceberg::spec::{FormatVersion, Schema, SortOrder, TableMetadataBuilder, UnboundPartitionSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;
use ziplake_engine::access::zipper_name;
use ziplake_lake::{Lake, Table, TableName};

use super::common::{already_exists, existing_name, malformed, with_lake};
use super::zipper::Client;
use super::{folders, namespaces, rights, zipper};
use crate::app::App;
use crate::failure::{Failure, Reply};
use crate::permissions::check_namespace;
use crate::request::{Body, Parameters, Path};
use crate::rows::{JSON, reply};
use crate::tokens::Caller;

#[derive(Serialize, Deserialize)]
struct Identifier {
    namespace: Vec<String>,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Creation {
    name: String,
    location: Option<String>,
    schema: Schema,
    partition_spec: Option<UnboundPartitionSpec>,
    write_order: Option<SortOrder>,
    stage_create: Option<bool>,
    properties: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Renaming {
    source: Identifier,
    destination: Identifier,
}

/// The reply to a load, a creation or a commit.
pub(super) fn describe(table: &Table) -> Reply {
    #[derive(Serialize)]
    #[serde(rename_all = "kebab-case")]
    struct Loaded<'a> {
        /// A staged table has none.
        #[serde(skip_serializing_if = "str::is_empty")]
        metadata_location: &'a str,
        metadata: &'a iceberg::spec::TableMetadata,
    }
    let loaded = Loaded { metadata_location: &table.pointer, metadata: &table.metadata };
    let mut response = reply(JSON, serde_json::to_vec(&loaded).map_err(Failure::internal)?);
    if !table.pointer.is_empty() {
        response.headers_mut().insert(header::ETAG, etag(&table.pointer)?);
    }
    Ok(response)
}

/// Another build may hash otherwise, which only costs its clients a load.
fn etag(pointer: &str) -> Reply<HeaderValue> {
    let mut hasher = DefaultHasher::new();
    pointer.hash(&mut hasher);
    HeaderValue::try_from(format!("\"{:016x}\"", hasher.finish())).map_err(Failure::internal)
}

/// Checks that a table could be given this name.
pub(super) fn vacant(lake: &Lake, client: Client, namespace: &str, table: &str) -> Reply<TableName> {
    namespaces::require(lake, namespace)?;
    let name = TableName::new(namespace, table)?;
    if lake.catalog.pointer(&name)?.is_some() {
        return Err(already_exists(format!("the table {name}")));
    }
    if client == Client::Engine {
        zipper::check_new_name(lake, &name)?;
    }
    Ok(name)
}

pub(super) async fn list(
    State(app): State<Arc<App>>,
    Extension(Caller { access, .. }): Extension<Caller>,
    Path(namespace): Path<String>,
) -> Reply<Json<Value>> {
    check_namespace(&access, &namespace)?;
    with_lake(app, move |lake| {
        namespaces::require(lake, &namespace)?;
        let names = lake.catalog.pointers()?.into_keys().filter(|name| access.may_read(&zipper_name(name).to_string()));
        let identify = |name: TableName| Identifier { namespace: vec![namespace.clone()], name: name.table().into() };
        let identifiers: Vec<_> = names.filter(|name| name.namespace() == namespace).map(identify).collect();
        Ok(Json(json!({"identifiers": identifiers})))
    })
    .await
}

pub(super) async fn load(
    State(app): State<Arc<App>>,
    Extension(Caller { access, .. }): Extension<Caller>,
    Path((namespace, table)): Path<(String, String)>,
    client: Client,
    headers: HeaderMap,
) -> Reply {
    let warehouse = app.warehouse.clone();
    with_lake(app, move |lake| {
        let name = existing_name(&namespace, &table)?;
        rights::check_nothing_is_hidden(lake, &access, &name)?;
        if client == Client::Ziplake {
            zipper::flush_log(&warehouse, &name)?;
        }
        if let Some(known) = headers.get(header::IF_NONE_MATCH)
            && let Some(pointer) = lake.catalog.pointer(&name)?
            && etag(&pointer)? == known
        {
            return Ok((StatusCode::NOT_MODIFIED, [(header::ETAG, known.clone())]).into_response());
        }
        describe(&lake.load(&name)?)
    })
    .await
}

pub(super) async fn exists(
    State(app): State<Arc<App>>,
    Path((namespace, table)): Path<(String, String)>,
) -> Reply<StatusCode> {
    let pointer = with_lake(app, move |lake| Ok(lake.catalog.pointer(&existing_name(&namespace, &table)?)?)).await?;
    Ok(if pointer.is_some() { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND })
}

pub(super) async fn create(
    State(app): State<Arc<App>>,
    Extension(Caller { access, .. }): Extension<Caller>,
    Path(namespace): Path<String>,
    client: Client,
    body: Body,
) -> Reply {
    with_lake(app, move |lake| {
        let creation: Creation = body.json()?;
        rights::check_change(lake, &access, &TableName::new(&namespace, &creation.name)?)?;
        let name = vacant(lake, client, &namespace, &creation.name)?;
        if creation.location.is_some() {
            return Err(Failure::invalid("this catalog chooses a table's location itself; leave it out"));
        }
        let mut properties = creation.properties.unwrap_or_default();
        let version = match properties.remove("format-version") {
            Some(text) => {
                serde_json::from_str(&text).map_err(|_| Failure::invalid("format-version must be 1, 2 or 3"))?
            }
            None => FormatVersion::V2,
        };
        let uuid = Uuid::new_v4();
        let folder = folders::new_folder(lake, &name, uuid);
        folders::check_properties(lake, &folder, &properties)?;
        let spec = creation.partition_spec.unwrap_or_else(|| UnboundPartitionSpec::builder().build());
        let order = creation.write_order.unwrap_or_else(SortOrder::unsorted_order);
        let builder = TableMetadataBuilder::new(creation.schema, spec, order, folder, version, properties);
        let built = builder.and_then(|builder| builder.assign_uuid(uuid).build()).map_err(malformed)?;

        let mut tables = [Table::unregistered(name, built.metadata)];
        if creation.stage_create != Some(true) {
            lake.register(&mut tables).map_err(|error| match error {
                ziplake_lake::Error::Conflict(_) => already_exists(format!("the table {}", tables[0].name)),
                other => other.into(),
            })?;
        }
        describe(&tables[0])
    })
    .await
}

pub(super) async fn rename(
    State(app): State<Arc<App>>,
    Extension(Caller { access, .. }): Extension<Caller>,
    client: Client,
    body: Body,
) -> Reply<StatusCode> {
    let Renaming { source, destination } = body.json()?;
    with_lake(app, move |lake| {
        let from = existing_name(&source.namespace.join("."), &source.name)?;
        rights::check_change(lake, &access, &from)?;
        lake.load(&from)?;
        if client == Client::Engine {
            zipper::check_rename(lake, &from)?;
        }
        if let Ok(to) = TableName::new(&destination.namespace.join("."), &destination.name) {
            rights::check_change(lake, &access, &to)?;
        }
        let to = vacant(lake, client, &destination.namespace.join("."), &destination.name)?;
        if !lake.catalog.rename(&from, &to)? {
            lake.load(&from)?;
            return Err(already_exists(format!("the table {to}")));
        }
        lake.announce();
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}

pub(super) async fn remove(
    State(app): State<Arc<App>>,
    Extension(Caller { access, .. }): Extension<Caller>,
    Path((namespace, table)): Path<(String, String)>,
    client: Client,
    mut given: Parameters,
) -> Reply<StatusCode> {
    let purge = given.flag("purgeRequested")?;
    with_lake(app, move |lake| {
        let name = existing_name(&namespace, &table)?;
        rights::check_nothing_is_hidden(lake, &access, &name)?;
        lake.catalog.pointer(&name)?.ok_or_else(|| Failure::no_table(format!("there is no table {name}")))?;
        // ziplake deletes a table's files itself, and so never asks for a purge.
        if client == Client::Engine || purge {
            zipper::check_drop(lake, &name)?;
        }
        let folder = purge.then(|| folders::unshared_folder(lake, &lake.load(&name)?)).transpose()?;
        lake.catalog.unregister(&[name])?;
        lake.announce();
        if let Some(folder) = folder {
            lake.store.delete_folder(&folder)?;
        }
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
