//! What a REST catalog makes of a commit. It checks the requirements, and applies the updates to the table as it is now,
//! which need not be as the sender saw it.

use iceberg::spec::TableMetadata;
use iceberg::{TableRequirement, TableUpdate};
use serde_json::Value;
use ziplake_lake::Table;

/// None if the request is refused. The table has no pointer yet.
pub fn apply(request: &Value, current: &Table) -> Option<Table> {
    let requirements: Vec<TableRequirement> = serde_json::from_value(request["requirements"].clone()).unwrap();
    requirements.iter().try_for_each(|requirement| requirement.check(Some(&current.metadata))).ok()?;
    let updates: Vec<TableUpdate> = serde_json::from_str(&request["updates"].to_string()).unwrap();
    let builder = TableMetadata::clone(&current.metadata).into_builder(Some(current.pointer.clone()));
    let builder = updates.into_iter().try_fold(builder, |builder, update| update.apply(builder)).ok()?;
    Some(Table::unregistered(current.name.clone(), builder.build().ok()?.metadata))
}
