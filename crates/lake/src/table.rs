//! One version of an Iceberg table's metadata.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{
    Datum, FormatVersion, Literal, PartitionField, PrimitiveLiteral, SnapshotRef, SnapshotReference, Struct,
    TableMetadata, Transform,
};
use serde::Deserialize;

use crate::store::file_name;
use crate::{Error, Result, TableName};

/// Changed by whoever deletes unreferenced files without waiting out the grace: writers under way must start again.
pub const FENCE: &str = "ziplake.state.fence";

/// When the table last lost all its snapshots at once, in microseconds. Reads of those may still be under way.
pub const RESTARTED: &str = "ziplake.state.restarted";

#[derive(Debug, Clone)]
pub struct Table {
    pub name: TableName,
    /// The metadata file; empty if this version is not in the catalog.
    pub pointer: String,
    pub metadata: Arc<TableMetadata>,
}

impl Table {
    /// A table that is not in the catalog yet. Files can be written for it already.
    pub fn unregistered(name: TableName, metadata: TableMetadata) -> Table {
        Table { name, pointer: String::new(), metadata: Arc::new(metadata) }
    }

    /// The table as it would be after `updates`.
    pub fn with_updates(&self, updates: &[TableUpdate]) -> Result<Table> {
        if updates.is_empty() {
            return Ok(self.clone());
        }
        let builder = TableMetadata::clone(&self.metadata).into_builder(None);
        let builder = updates.iter().cloned().try_fold(builder, |builder, update| update.apply(builder))?;
        Ok(Table::unregistered(self.name.clone(), builder.build()?.metadata))
    }

    /// Whether it is in Iceberg's format version 3, with deletion vectors and row lineage.
    pub fn is_v3(&self) -> bool {
        self.metadata.format_version() == FormatVersion::V3
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        match self.metadata.format_version() {
            FormatVersion::V2 | FormatVersion::V3 => Ok(()),
            FormatVersion::V1 => {
                Err(Error::Invalid(format!("{} is not in Iceberg's format version 2 or 3", self.name)))
            }
        }
    }

    pub fn text(&self, property: &str) -> Option<&str> {
        self.metadata.properties().get(property).map(String::as_str)
    }

    pub fn property<T: FromStr<Err: Display>>(&self, property: &str) -> Result<Option<T>> {
        let invalid = |text, error| Error::Invalid(format!("{property} cannot be {text:?}: {error}"));
        self.text(property).map(|text| text.trim().parse().map_err(|error| invalid(text, error))).transpose()
    }

    /// A path in the table's folder.
    pub fn path(&self, relative: &str) -> String {
        format!("{}/{relative}", self.metadata.location().trim_end_matches('/'))
    }

    /// Whether `path` is a metadata file that comes too early to follow this version.
    pub fn supersedes(&self, path: &str) -> bool {
        metadata_version(path).is_some_and(|version| Some(version) <= metadata_version(&self.pointer))
    }

    /// A partition as people read it, such as `valid_to_month=2025-03`.
    pub fn partition_label(&self, (spec_id, values): (i32, &Struct)) -> String {
        let fields = self.metadata.partition_spec_by_id(spec_id).map_or(&[][..], |spec| spec.fields());
        let label = |(field, value): (&PartitionField, Option<&Literal>)| {
            let text = match (field.transform, value.and_then(Literal::as_primitive_literal)) {
                (Transform::Month, Some(PrimitiveLiteral::Int(months))) => {
                    format!("{:04}-{:02}", 1970 + months.div_euclid(12), 1 + months.rem_euclid(12))
                }
                (Transform::Day, Some(PrimitiveLiteral::Int(days))) => Datum::date(days).to_string(),
                (_, Some(PrimitiveLiteral::Int(number))) => number.to_string(),
                (_, other) => other.map_or("null".to_owned(), |value| format!("{value:?}")),
            };
            format!("{}={text}", field.name)
        };
        fields.iter().zip(values.iter()).map(label).collect::<Vec<_>>().join("/")
    }

    /// The current snapshot, then its parent, and so on as far as they are kept.
    pub fn ancestry(&self) -> impl Iterator<Item = &SnapshotRef> {
        let parent = |snapshot: &&SnapshotRef| self.metadata.snapshot_by_id(snapshot.parent_snapshot_id()?);
        std::iter::successors(self.metadata.current_snapshot(), parent).take(self.metadata.snapshots().len())
    }

    /// The table's tags and branches. The `iceberg` crate shows them in its JSON only.
    pub fn references(&self) -> Result<HashMap<String, SnapshotReference>> {
        #[derive(Deserialize)]
        struct WithRefs {
            refs: Option<HashMap<String, SnapshotReference>>,
        }
        let parsed = serde_json::to_vec(&*self.metadata).and_then(|json| serde_json::from_slice::<WithRefs>(&json));
        Ok(parsed.map_err(|error| Error::damaged(&self.pointer, error))?.refs.unwrap_or_default())
    }

    /// The updates that remove snapshots with their statistics.
    pub fn removal(&self, snapshot_ids: Vec<i64>) -> Vec<TableUpdate> {
        let mut updates = Vec::new();
        for &snapshot_id in &snapshot_ids {
            let of_columns = self.metadata.statistics_for_snapshot(snapshot_id);
            updates.extend(of_columns.map(|_| TableUpdate::RemoveStatistics { snapshot_id }));
            let of_partitions = self.metadata.partition_statistics_for_snapshot(snapshot_id);
            updates.extend(of_partitions.map(|_| TableUpdate::RemovePartitionStatistics { snapshot_id }));
        }
        updates.push(TableUpdate::RemoveSnapshots { snapshot_ids });
        updates
    }

    /// The sequence number of the current snapshot; 0 if there is none.
    pub fn sequence(&self) -> i64 {
        self.metadata.current_snapshot().map_or(0, |snapshot| snapshot.sequence_number())
    }
}

/// The number that a metadata file's name starts with.
pub(crate) fn metadata_version(path: &str) -> Option<u64> {
    file_name(path).strip_suffix(".metadata.json")?.split('-').next()?.parse().ok()
}
