//! A change, said as the updates that Iceberg's catalogs take.

use iceberg::TableUpdate;

use crate::change::Change;
use crate::lake::Lake;
use crate::name_mapping::Mapping;
use crate::next_snapshot::NextSnapshot;
use crate::store::NewFiles;
use crate::{Result, Table};

/// Whether an update leaves alone all that other commits are decided by.
fn is_housekeeping(update: &TableUpdate) -> bool {
    matches!(
        update,
        TableUpdate::RemoveSnapshots { .. }
            | TableUpdate::RemoveSnapshotRef { .. }
            | TableUpdate::SetStatistics { .. }
            | TableUpdate::RemoveStatistics { .. }
            | TableUpdate::RemovePartitionStatistics { .. }
    )
}

/// The updates, and the manifests and manifest list that they need. `table` is `base`, unless that is restarted.
pub(crate) fn updates_for(
    mut change: Change,
    lake: &Lake,
    base: &Table,
    table: &Table,
) -> Result<(Vec<TableUpdate>, NewFiles)> {
    let (mut updates, mut files) = (std::mem::take(&mut change.updates), Vec::new());
    if updates.iter().any(|update| matches!(update, TableUpdate::SetCurrentSchema { .. })) {
        updates.extend(Mapping::update(&table.with_updates(&updates)?.metadata));
    }
    change.properties.retain(|name, value| table.text(name) != Some(value));
    let has_snapshot = !(change.add.is_empty() && change.remove.is_empty() && change.summary.is_empty());
    // A catalog that takes requirements has none about properties. With a snapshot, though an empty one, this
    // commit fails the requirements of every other that was decided without seeing it.
    if !has_snapshot && lake.catalog.writes_metadata() {
        change.same_rows |= !change.properties.is_empty() || !updates.iter().all(is_housekeeping);
    }
    let properties = std::mem::take(&mut change.properties);
    if has_snapshot || change.same_rows {
        // The snapshot must name the schema and specs that the other updates bring.
        let next =
            NextSnapshot::build(lake, &table.with_updates(&updates)?, change, lake.latest.main_retention(base)?)?;
        updates.extend(next.updates);
        files = next.files;
    }
    if !properties.is_empty() {
        updates.push(TableUpdate::SetProperties { updates: properties });
    }
    Ok((updates, files))
}
