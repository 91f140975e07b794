//! Says a commit in the REST protocol's terms: requirements that the table must meet, and updates to it.

use iceberg::spec::{MAIN_BRANCH, PartitionSpec, SortOrder, TableMetadata, TableMetadataBuilder};
use iceberg::{TableRequirement, TableUpdate};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::catalog::interface::Proposal;
use crate::{Result, Table, TableName};

const LAST_ADDED: i32 = TableMetadataBuilder::LAST_ADDED;

pub(super) fn identifier(table: &TableName) -> Value {
    json!({"namespace": table.namespace().split('.').collect_vec(), "name": table.table()})
}

/// Requires all that the protocol can of the base: only its properties, statistics and old snapshots may have changed.
pub fn commit(&Proposal { base, updates, next }: &Proposal) -> Result<Value> {
    let metadata = &base.metadata;
    let mut requirements = vec![
        TableRequirement::UuidMatch { uuid: metadata.uuid() },
        TableRequirement::CurrentSchemaIdMatch { current_schema_id: metadata.current_schema_id() },
        TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: metadata.last_column_id() },
        TableRequirement::DefaultSpecIdMatch { default_spec_id: metadata.default_partition_spec_id() },
        TableRequirement::LastAssignedPartitionIdMatch { last_assigned_partition_id: metadata.last_partition_id() },
        TableRequirement::DefaultSortOrderIdMatch { default_sort_order_id: metadata.default_sort_order_id() },
    ];
    // A commit that only moves main along cannot harm another branch or a tag.
    let mut refs = vec![MAIN_BRANCH.to_owned()];
    for update in updates {
        match update {
            TableUpdate::RemoveSnapshots { .. } => refs.extend(base.references()?.into_keys()),
            TableUpdate::SetSnapshotRef { ref_name, .. } | TableUpdate::RemoveSnapshotRef { ref_name } => {
                refs.push(ref_name.clone());
            }
            _ => {}
        }
    }
    requirements.extend(refs.into_iter().unique().map(|name| TableRequirement::RefSnapshotIdMatch {
        snapshot_id: metadata.snapshot_for_ref(&name).map(|snapshot| snapshot.snapshot_id()),
        r#ref: name,
    }));

    let others = updates.iter().filter(|update| match update {
        TableUpdate::AddSchema { .. } | TableUpdate::SetCurrentSchema { .. } => false,
        TableUpdate::AddSpec { .. } | TableUpdate::SetDefaultSpec { .. } => false,
        TableUpdate::SetProperties { updates } => !updates.is_empty(),
        TableUpdate::RemoveProperties { removals } => !removals.is_empty(),
        TableUpdate::RemoveSnapshots { snapshot_ids } => !snapshot_ids.is_empty(),
        _ => true,
    });
    let updates = evolution(metadata, &next.metadata).into_iter().chain(others.cloned()).collect_vec();
    Ok(json!({"identifier": identifier(&base.name), "requirements": requirements, "updates": updates}))
}

/// Takes the removal of unused schemas and partition specs out of a commit, for a catalog that is older than those
/// updates. False if it had none.
pub(super) fn keep_old_shapes(commit: &mut Value) -> bool {
    let Some(updates) = commit["updates"].as_array_mut() else { return false };
    let is_removal =
        |update: &mut Value| matches!(update["action"].as_str(), Some("remove-schemas" | "remove-partition-specs"));
    updates.extract_if(.., is_removal).count() > 0
}

/// The updates from one version's schemas and partition specs to another's, with every id spelt out. Servers number
/// partition fields in their own ways, and Java's has no "last added" for a schema or spec that it had already.
fn evolution(base: &TableMetadata, next: &TableMetadata) -> Vec<TableUpdate> {
    let mut updates = Vec::new();
    let schemas = next.schemas_iter().filter(|schema| base.schema_by_id(schema.schema_id()).is_none());
    for schema in schemas.sorted_by_key(|schema| schema.schema_id()) {
        updates.push(TableUpdate::AddSchema { schema: (**schema).clone() });
    }
    if next.current_schema_id() != base.current_schema_id() {
        updates.push(TableUpdate::SetCurrentSchema { schema_id: next.current_schema_id() });
    }
    let specs = next.partition_specs_iter().filter(|spec| base.partition_spec_by_id(spec.spec_id()).is_none());
    updates.extend(specs.sorted_by_key(|spec| spec.spec_id()).map(|spec| add_spec(spec)));
    if next.default_partition_spec_id() != base.default_partition_spec_id() {
        updates.push(TableUpdate::SetDefaultSpec { spec_id: next.default_partition_spec_id() });
    }
    updates
}

fn add_spec(spec: &PartitionSpec) -> TableUpdate {
    TableUpdate::AddSpec { spec: spec.clone().into_unbound() }
}

/// Asks where a table would go, and creates nothing. The columns come with the commit.
pub(super) fn stage(table: &TableName, location: Option<&str>) -> Value {
    let column = json!({"id": 1, "name": "staged", "type": "long", "required": false});
    let schema = json!({"type": "struct", "schema-id": 0, "fields": [column]});
    let mut request = json!({"name": table.table(), "schema": schema, "stage-create": true, "properties": {}});
    if let Some(location) = location {
        request["location"] = location.into();
    }
    request
}

/// Creates a table by a commit, which keeps its field ids; the route for creating one would number them afresh.
pub(super) fn create(table: &Table) -> Result<Value> {
    let metadata = &table.metadata;
    let mut updates = vec![
        TableUpdate::AssignUuid { uuid: metadata.uuid() },
        TableUpdate::UpgradeFormatVersion { format_version: metadata.format_version() },
        TableUpdate::AddSchema { schema: (**metadata.current_schema()).clone() },
        TableUpdate::SetCurrentSchema { schema_id: LAST_ADDED },
    ];
    // The server counts specs from 0, and files may have been written for spec 1.
    if metadata.default_partition_spec_id() > 0 {
        updates.push(add_spec(&PartitionSpec::unpartition_spec()));
    }
    updates.extend([
        add_spec(metadata.default_partition_spec()),
        TableUpdate::SetDefaultSpec { spec_id: LAST_ADDED },
        TableUpdate::AddSortOrder { sort_order: SortOrder::clone(metadata.default_sort_order()) },
        TableUpdate::SetDefaultSortOrder { sort_order_id: LAST_ADDED.into() },
        TableUpdate::SetLocation { location: metadata.location().to_owned() },
        TableUpdate::SetProperties { updates: metadata.properties().clone() },
    ]);
    // An engine's `CREATE TABLE AS` through our own endpoint brings its rows along.
    let snapshots =
        metadata.snapshots().sorted_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
    updates.extend(snapshots.map(|snapshot| TableUpdate::AddSnapshot { snapshot: (**snapshot).clone() }));
    let refs = table.references()?.into_iter();
    updates.extend(refs.map(|(ref_name, reference)| TableUpdate::SetSnapshotRef { ref_name, reference }));
    Ok(json!({"identifier": identifier(&table.name), "requirements": [TableRequirement::NotExist], "updates": updates}))
}
