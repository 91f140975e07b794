//! Creates a table in a catalog that cannot stage one, as Glue and S3 Tables cannot.
//!
//! ziplake needs a table's location before it writes the first file, and has field ids of its own, which the route for
//! creating would number afresh. So it creates a placeholder, which has one column and counts as no table, and later
//! commits the real columns to it. A placeholder that a crash has left serves the next creation of that name.

use iceberg::spec::{PartitionSpec, TableMetadataBuilder};
use iceberg::{TableRequirement, TableUpdate};
use reqwest::StatusCode;
use serde_json::{Value, json};
use uuid::Uuid;

use super::requests;
use super::tables::{PLACEHOLDER, Rest, is_placeholder};
use crate::catalog::interface::Site;
use crate::http::transport::{Repeat, Response};
use crate::{Error, Result, Table, TableName};

/// All who fill one placeholder share its UUID, so this tells whose commit it took.
const CREATION: &str = "ziplake.state.creation";

/// None if there is a real table of this name. The catalog is offered `wish`, and chooses if it refuses that.
pub(super) fn reserve(rest: &Rest, name: &TableName, wish: &str) -> Result<Option<Site>> {
    let url = rest.routes.namespace(name.namespace(), &["tables"]);
    let column = json!({"id": 1, "name": "placeholder", "type": "string", "required": false});
    let schema = json!({"type": "struct", "schema-id": 0, "fields": [column]});
    let request =
        json!({"name": name.table(), "schema": schema, "stage-create": false, "properties": {PLACEHOLDER: "true"}});
    let mut placed = request.clone();
    placed["location"] = wish.into();

    let first = rest.client.post(&url, Repeat::Freely, &placed)?;
    let is_refused = matches!(first.status, StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN);
    let second = is_refused.then(|| rest.client.post(&url, Repeat::Freely, &request)).transpose()?;
    // Loaded again, since only a load brings the credentials for its files.
    match rest.load_any(name, &[StatusCode::NOT_FOUND])? {
        Some(table) if is_placeholder(&table) => {
            Ok(Some(Site { location: table.metadata.location().to_owned(), uuid: table.metadata.uuid() }))
        }
        Some(_) => Ok(None),
        None => Err(refusal(rest, &first, second.as_ref())),
    }
}

/// Either answer may hold the cause: Glue refuses every creation without a location, and S3 Tables every one with it.
fn refusal(rest: &Rest, placed: &Response, unplaced: Option<&Response>) -> Error {
    let complaint = rest.client.complaint(placed);
    match unplaced.map(|response| rest.client.complaint(response)).filter(|other| *other != complaint) {
        Some(other) => rest.client.error(placed.status, format!("{complaint}; and without a location, {other}")),
        None => rest.client.refusal(placed),
    }
}

/// The commit that makes `table` of `placeholder`. It marks `table` as this creation's.
pub(super) fn fill(placeholder: &Table, table: &mut Table) -> Result<Value> {
    let creation = [(CREATION.to_owned(), Uuid::new_v4().to_string())];
    *table = table.with_updates(&[TableUpdate::SetProperties { updates: creation.into() }])?;
    let (old, new, last_added) = (&placeholder.metadata, &table.metadata, TableMetadataBuilder::LAST_ADDED);

    let mut updates = Vec::new();
    if new.format_version() != old.format_version() {
        updates.push(TableUpdate::UpgradeFormatVersion { format_version: new.format_version() });
    }
    updates.push(TableUpdate::AddSchema { schema: (**new.current_schema()).clone() });
    updates.push(TableUpdate::SetCurrentSchema { schema_id: last_added });
    if !new.default_partition_spec().is_unpartitioned() {
        updates.push(TableUpdate::AddSpec { spec: PartitionSpec::clone(new.default_partition_spec()).into_unbound() });
        updates.push(TableUpdate::SetDefaultSpec { spec_id: last_added });
    }
    updates.push(TableUpdate::SetProperties { updates: new.properties().clone() });
    updates.push(TableUpdate::RemoveProperties { removals: vec![PLACEHOLDER.to_owned()] });
    let requirements = [
        TableRequirement::UuidMatch { uuid: new.uuid() },
        TableRequirement::CurrentSchemaIdMatch { current_schema_id: old.current_schema_id() },
    ];
    Ok(json!({"identifier": requests::identifier(&table.name), "requirements": requirements, "updates": updates}))
}

/// Whether `found` is what the creation of `table` made.
pub(super) fn is_same_creation(found: &Table, table: &Table) -> bool {
    found.metadata.uuid() == table.metadata.uuid() && found.text(CREATION) == table.text(CREATION)
}
