//! Starts a table afresh in another shape. This is said in updates, as no catalog takes a whole new version but SQL's.

use iceberg::TableUpdate;
use iceberg::spec::{PartitionField, SortOrder, TableMetadataBuilder, UnboundPartitionSpec};
use itertools::Itertools;
use uuid::Uuid;

use crate::name_mapping::Mapping;
use crate::{FENCE, Lake, Result, Table};

/// The table without a snapshot, in the schema and partitions of `shape` and with its properties. Writers who
/// began on the old one cannot commit to that.
pub fn restarted_as(lake: &Lake, table: &Table, shape: &Table) -> Result<Table> {
    let suffix = if lake.catalog.writes_metadata() { partition_suffix(table, shape) } else { None };
    let mut updates = updates_with_suffix(table, shape, &suffix.unwrap_or_default())?;
    updates.push(TableUpdate::SetProperties { updates: [(FENCE.to_owned(), Uuid::new_v4().to_string())].into() });
    table.with_updates(&updates)
}

/// Java's catalogs take a partition spec for an old one with the same names, and refuse it if a column of it has changed
/// its type. Such a spec therefore gets its id after its names.
fn partition_suffix(table: &Table, shape: &Table) -> Option<String> {
    let (old, new) = (&table.metadata, &shape.metadata);
    let would_be_refused = |field: &PartitionField| {
        let [before, after] =
            [old, new].map(|metadata| Some(&metadata.current_schema().field_by_id(field.source_id)?.field_type));
        before != after && old.partition_specs_iter().flat_map(|spec| spec.fields()).any(|old| old.name == field.name)
    };
    let last_id = old.partition_specs_iter().map(|spec| spec.spec_id()).max()?;
    new.default_partition_spec().fields().iter().any(would_be_refused).then(|| format!("_{}", i64::from(last_id) + 1))
}

pub(crate) fn restart_updates(table: &Table, shape: &Table) -> Result<Vec<TableUpdate>> {
    updates_with_suffix(table, shape, "")
}

/// `suffix` goes after the name of each partition field.
fn updates_with_suffix(table: &Table, shape: &Table, suffix: &str) -> Result<Vec<TableUpdate>> {
    let (old, new, last_added) = (&table.metadata, &shape.metadata, TableMetadataBuilder::LAST_ADDED);
    let refs = table.references()?.into_keys().map(|ref_name| TableUpdate::RemoveSnapshotRef { ref_name });
    let mut updates = refs.collect_vec();
    updates.extend(table.removal(old.snapshots().map(|snapshot| snapshot.snapshot_id()).collect()));
    if !old.default_sort_order().is_unsorted() {
        updates.push(TableUpdate::AddSortOrder { sort_order: SortOrder::unsorted_order() });
        updates.push(TableUpdate::SetDefaultSortOrder { sort_order_id: 0 });
    }
    let mut spec = UnboundPartitionSpec::builder();
    for field in new.default_partition_spec().fields() {
        spec = spec.add_partition_field(field.source_id, format!("{}{suffix}", field.name), field.transform)?;
    }
    updates.extend([
        TableUpdate::AddSchema { schema: (**new.current_schema()).clone() },
        TableUpdate::SetCurrentSchema { schema_id: last_added },
        TableUpdate::AddSpec { spec: spec.build() },
        TableUpdate::SetDefaultSpec { spec_id: last_added },
        TableUpdate::SetProperties { updates: new.properties().clone() },
    ]);

    // A field may have changed its type in a way that no evolution can, so engines must not see the old schemas.
    let next = table.with_updates(&updates)?.metadata;
    updates.extend(Mapping::update(&next));
    let specs = old.partition_specs_iter().map(|spec| spec.spec_id());
    let spec_ids = specs.filter(|&id| id != next.default_partition_spec_id()).collect_vec();
    let schemas = old.schemas_iter().map(|schema| schema.schema_id());
    let schema_ids = schemas.filter(|&id| id != next.current_schema_id()).collect_vec();
    updates.extend((!spec_ids.is_empty()).then_some(TableUpdate::RemovePartitionSpecs { spec_ids }));
    updates.extend((!schema_ids.is_empty()).then_some(TableUpdate::RemoveSchemas { schema_ids }));
    Ok(updates)
}
