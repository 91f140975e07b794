//! The Iceberg side of the two tables: their schemas, partition specs and first metadata.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use iceberg::TableUpdate;
use iceberg::arrow::arrow_schema_to_schema;
use iceberg::spec::{
    FormatVersion, NestedFieldRef, PartitionSpec, Schema, SortOrder, TableMetadataBuilder, Transform,
    UnboundPartitionSpec,
};
use ziplake_history::Rollover;
use ziplake_history::event::{KIND_ID, TIME, TIME_ID, event_schema, is_source_id};
use ziplake_history::version::{FROM_ID, TO_ID};
use ziplake_lake::catalog::Site;
use ziplake_lake::{Lake, Result, Table, TableName};
use ziplake_table::{Zipper, property};

use crate::iceberg_version;

pub(crate) type Properties = HashMap<String, String>;

/// Iceberg's properties that a new table gets unless it is told otherwise.
pub(crate) fn default_properties() -> Properties {
    let defaults = [
        ("write.metadata.delete-after-commit.enabled", "true"),
        ("write.metadata.previous-versions-max", "10"),
        ("write.parquet.compression-codec", "zstd"),
    ];
    defaults.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).chain([current_format()]).collect()
}

/// The source's columns, as the log has them.
pub(crate) fn source_fields(log: &Table) -> Vec<NestedFieldRef> {
    let fields = log.metadata.current_schema().as_struct().fields();
    fields.iter().filter(|field| is_source_id(field.id)).cloned().collect()
}

fn schema(source: Vec<NestedFieldRef>, own: &[FieldRef]) -> Result<Schema> {
    let own = arrow_schema_to_schema(&arrow::datatypes::Schema::new(own.to_vec()))?;
    Ok(Schema::builder().with_fields(source).with_fields(own.as_struct().fields().iter().cloned()).build()?)
}

pub(crate) fn log_schema(source: Vec<NestedFieldRef>) -> Result<Schema> {
    let named = |field: &NestedFieldRef| Arc::new(Field::new(&field.name, DataType::Null, true));
    let events = event_schema(&source.iter().map(named).collect::<Vec<_>>());
    let own = &events.fields()[source.len()..];
    schema(source, own)
}

pub(crate) fn history_schema(zipper: &Zipper) -> Result<Schema> {
    schema(source_fields(&zipper.log), &zipper.versions.fields()[zipper.source.len()..])
}

/// The updates that give `table` this schema; none if it has it.
pub(crate) fn set_schema(table: &Table, schema: Schema) -> Vec<TableUpdate> {
    if table.metadata.current_schema().as_struct() == schema.as_struct() {
        return Vec::new();
    }
    // An older ziplake would take the columns that a newer format adds to the log for the source's.
    let raises_format = schema.field_by_id(KIND_ID).is_some() && has_older_format(table);
    let mut updates = vec![
        TableUpdate::AddSchema { schema },
        TableUpdate::SetCurrentSchema { schema_id: TableMetadataBuilder::LAST_ADDED },
    ];
    if raises_format {
        updates.push(TableUpdate::SetProperties { updates: [current_format()].into() });
    }
    updates
}

fn current_format() -> (String, String) {
    (property::FORMAT.to_owned(), property::CURRENT_FORMAT.to_string())
}

fn has_older_format(table: &Table) -> bool {
    table.text(property::FORMAT).and_then(|format| format.parse().ok()) < Some(property::CURRENT_FORMAT)
}

/// The updates that raise a log to the current format. They rewrite no data: older files read null in the new columns.
pub(crate) fn raise_format(log: &Table) -> Result<Vec<TableUpdate>> {
    Ok(if has_older_format(log) { set_schema(log, log_schema(source_fields(log))?) } else { Vec::new() })
}

/// The updates that partition a table by one calendar unit of some columns.
fn set_partitions(columns: &[(i32, &str)], unit: Transform) -> Result<Vec<TableUpdate>> {
    let mut spec = UnboundPartitionSpec::builder();
    for (id, name) in columns {
        spec = spec.add_partition_field(*id, format!("{name}_{unit}"), unit)?;
    }
    Ok(vec![
        TableUpdate::AddSpec { spec: spec.build() },
        TableUpdate::SetDefaultSpec { spec_id: TableMetadataBuilder::LAST_ADDED },
    ])
}

pub(crate) fn history_partitions(zipper: &Zipper, unit: Transform) -> Result<Vec<TableUpdate>> {
    let name = |column: usize| zipper.versions.field(column).name().as_str();
    let columns = [(TO_ID, name(zipper.valid_to())), (FROM_ID, name(zipper.valid_from()))];
    set_partitions(&columns[..if zipper.rules.rollover == Rollover::Monthly { 2 } else { 1 }], unit)
}

/// A table that is not in the catalog yet.
///
/// Iceberg numbers a new table's fields itself. Starting without any, and evolving at once, keeps the ids that the
/// two tables share.
pub(crate) fn new_table(
    name: &TableName,
    Site { location, uuid }: Site,
    mut properties: Properties,
    schema: Schema,
    partitions: Vec<TableUpdate>,
) -> Result<Table> {
    let (spec, order) = (PartitionSpec::unpartition_spec(), SortOrder::unsorted_order());
    let version = properties.remove(iceberg_version::SETTING);
    let version = version.map_or(Ok(FormatVersion::V2), |text| iceberg_version::parse(&text))?;
    let builder = TableMetadataBuilder::new(Schema::builder().build()?, spec, order, location, version, properties)?;
    let empty = Table::unregistered(name.clone(), builder.assign_uuid(uuid).build()?.metadata);
    let mut updates = set_schema(&empty, schema);
    if !partitions.is_empty() {
        updates.extend(partitions);
        updates.push(TableUpdate::RemovePartitionSpecs { spec_ids: vec![empty.metadata.default_partition_spec_id()] });
    }
    updates.push(TableUpdate::RemoveSchemas { schema_ids: vec![empty.metadata.current_schema_id()] });
    empty.with_updates(&updates)
}

pub(crate) fn new_log(
    lake: &Lake,
    name: &TableName,
    source: Vec<NestedFieldRef>,
    properties: Properties,
) -> Result<Table> {
    let partitions = set_partitions(&[(TIME_ID, TIME)], Transform::Month)?;
    new_table(name, lake.site(name)?, properties, log_schema(source)?, partitions)
}

/// An empty history for the zipper's log, with the settings and the partition unit of the one that it has.
pub(crate) fn new_history(zipper: &Zipper) -> Result<Table> {
    let old = &zipper.history;
    let unit = old.metadata.default_partition_spec().fields().first().map_or(Transform::Month, |field| field.transform);
    let mut properties = old.metadata.properties().clone();
    properties.extend(copied_from_log(zipper));
    properties.insert(iceberg_version::SETTING.to_owned(), iceberg_version::of(&zipper.log).to_owned());
    let site = Site { location: old.metadata.location().to_owned(), uuid: old.metadata.uuid() };
    new_table(&old.name, site, properties, history_schema(zipper)?, history_partitions(zipper, unit)?)
}

/// The properties that the history takes from the log as it zips.
pub(crate) fn copied_from_log(zipper: &Zipper) -> Properties {
    let state = [property::FORMAT, property::GENERATION, property::HEARTBEAT, property::RENAMES];
    let names = property::RULES.into_iter().chain(state);
    names.filter_map(|name| Some((name.to_owned(), zipper.log.text(name)?.to_owned()))).collect()
}
