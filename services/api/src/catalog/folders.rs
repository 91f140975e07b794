//! Keeps each table in a folder of its own. Paths in requests are later read, written and deleted by the worker and
//! by other engines, so none may lead to another table's files, or out of the warehouse.

use std::collections::HashMap;

use iceberg::TableUpdate;
use uuid::Uuid;
use ziplake_lake::{Lake, Table, TableName};

use crate::failure::{Failure, Reply};

/// The properties that tell writers where to put files.
const PATH_PROPERTIES: [&str; 4] =
    ["write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"];

/// A folder stays when its table is renamed, or dropped without a purge. With the UUID, after a dot that no name can
/// hold, the next table of that name gets another.
pub(super) fn new_folder(lake: &Lake, name: &TableName, uuid: Uuid) -> String {
    format!("{}.{}", lake.location(name), uuid.simple())
}

pub(super) fn check_updates(lake: &Lake, folder: &str, updates: &[TableUpdate]) -> Reply<()> {
    updates.iter().try_for_each(|update| match update {
        TableUpdate::SetLocation { location } if canonical(lake, location)? != canonical(lake, folder)? => {
            Err(Failure::invalid(format!("the table's location is {folder}, and cannot be changed")))
        }
        TableUpdate::AddSnapshot { snapshot } => check_path(lake, folder, snapshot.manifest_list()),
        TableUpdate::SetStatistics { statistics } => check_path(lake, folder, &statistics.statistics_path),
        TableUpdate::SetPartitionStatistics { partition_statistics } => {
            check_path(lake, folder, &partition_statistics.statistics_path)
        }
        TableUpdate::SetProperties { updates } => check_properties(lake, folder, updates),
        _ => Ok(()),
    })
}

pub(super) fn check_properties(lake: &Lake, folder: &str, properties: &HashMap<String, String>) -> Reply<()> {
    let mut paths = PATH_PROPERTIES.iter().filter_map(|&name| properties.get(name));
    paths.try_for_each(|path| check_path(lake, folder, path))
}

pub(super) fn check_path(lake: &Lake, folder: &str, path: &str) -> Reply<()> {
    match (canonical(lake, path), canonical(lake, folder)?) {
        (Ok(path), folder) if within(&path, &folder) => Ok(()),
        _ => Err(Failure::invalid(format!("{path} is outside the table's folder {folder}"))),
    }
}

/// The folder that a purge may remove. Tables that reached the catalog by another way can lie anywhere.
pub(super) fn unshared_folder(lake: &Lake, table: &Table) -> Reply<String> {
    let folder = canonical(lake, table.metadata.location())?;
    for (other, pointer) in lake.catalog.pointers()?.into_iter().filter(|(name, _)| *name != table.name) {
        let location = lake.read_metadata(&pointer).map(|metadata| metadata.location().to_owned());
        let mut used = [Ok(pointer), location].into_iter().flatten().filter_map(|path| canonical(lake, &path).ok());
        if used.any(|path| within(&path, &folder) || within(&folder, &path)) {
            let message = format!("{} shares its folder with {other}; drop it without a purge", table.name);
            return Err(Failure::invalid(message));
        }
    }
    Ok(folder)
}

fn canonical(lake: &Lake, path: &str) -> Reply<String> {
    Ok(lake.store.canonical(path.trim_end_matches('/'))?)
}

fn within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
