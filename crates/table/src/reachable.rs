//! Which files a table refers to, and which lie in its folders.

use std::collections::HashSet;
use std::time::SystemTime;

use itertools::Itertools;
use rayon::prelude::*;
use ziplake_lake::{Lake, Result, Table};

use crate::erasure::{ERASE_FOLDER, Erasure};
use crate::property;
use crate::sidecar::sidecar_path;
use crate::trash::TRASH;

/// Nothing outside these folders of a table is ever swept.
const SWEPT: [&str; 5] = ["data", "metadata", "_index", "_taken", ERASE_FOLDER];

/// The canonical paths of the files that the table's snapshots need, with their sidecars and statistics.
pub fn of_snapshots(lake: &Lake, table: &Table) -> Result<HashSet<String>> {
    let metadata = &table.metadata;
    let snapshots = metadata.snapshots().collect_vec();
    let lists = snapshots.par_iter().map(|snapshot| lake.manifest_list(snapshot));
    let lists: Vec<_> = lake.store.overlap(|| lists.collect::<Result<_>>())?;
    let manifests =
        lists.iter().flat_map(|list| list.iter()).unique_by(|manifest| &manifest.manifest_path).collect_vec();
    let entries = manifests.par_iter().map(|manifest| lake.manifest(table, manifest));
    let entries: Vec<_> = lake.store.overlap(|| entries.collect::<Result<_>>())?;
    let files = entries.iter().flat_map(|entries| entries.iter()).unique_by(|entry| entry.path()).collect_vec();
    let sidecars = files.iter().filter_map(|file| lake.store.canonical(&sidecar_path(file)?).ok());
    let paths = (snapshots.iter().map(|snapshot| snapshot.manifest_list().to_owned()))
        .chain(manifests.iter().map(|manifest| manifest.manifest_path.clone()))
        .chain(files.iter().map(|file| file.path().to_owned()))
        .chain(metadata.statistics_iter().map(|file| file.statistics_path.clone()))
        .chain(metadata.partition_statistics_iter().map(|file| file.statistics_path.clone()));
    paths.map(|path| lake.store.canonical(&path)).chain(sidecars.map(Ok)).collect()
}

/// Every file that this version of the table refers to.
pub fn all(lake: &Lake, table: &Table) -> Result<HashSet<String>> {
    let older = table.metadata.metadata_log().iter().map(|old| old.metadata_file.clone());
    let others = older
        .chain([table.pointer.clone()])
        .chain(named_in_properties(table))
        .filter_map(|path| lake.store.canonical(&path).ok());
    Ok(others.chain(of_snapshots(lake, table)?).collect())
}

/// The files that ziplake's own properties name.
pub fn named_in_properties(table: &Table) -> Vec<String> {
    let erasures = Erasure::unfinished(table).into_iter().filter(|erasure| erasure.is_of_keys);
    let of_erasures = erasures.map(|erasure| table.path(&erasure.keys_file()));
    let barred = table.text(property::BARRED_FILE).map(|relative| table.path(relative));
    of_erasures.chain(barred).chain(taken_file(table)).collect()
}

/// Whether a file below a table's folder is one that may go once nothing refers to it. Both paths are canonical.
pub fn is_swept(folder: &str, path: &str) -> bool {
    let within = path.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/')?.split('/').next());
    within.is_some_and(|within| SWEPT.contains(&within) || within == TRASH)
}

/// The files in the table's own folders.
pub fn stored(lake: &Lake, table: &Table) -> Result<Vec<String>> {
    SWEPT.iter().map(|folder| lake.store.list(&table.path(folder))).flatten_ok().collect()
}

/// The same, each with the time at which it was written.
pub fn dated(lake: &Lake, table: &Table) -> Result<Vec<(String, SystemTime)>> {
    SWEPT.iter().map(|folder| lake.store.list_dated(&table.path(folder))).flatten_ok().collect()
}

/// The file of older digests, 16 big-endian bytes each.
pub fn taken_file(log: &Table) -> Option<String> {
    log.text(property::TAKEN_FILE).map(|relative| log.path(relative))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, RecordBatch};
    use iceberg::spec::{
        DataContentType, DataFileBuilder, DataFileFormat, FormatVersion, NestedField, PrimitiveType, Schema, SortOrder,
        TableMetadataBuilder, UnboundPartitionSpec,
    };
    use ziplake_lake::file::{Role, in_memory};
    use ziplake_lake::store::Folder;
    use ziplake_lake::{Change, Staging, TableName, catalog};

    use super::*;

    fn empty_table(lake: &Lake) -> Table {
        let name: TableName = "shop.users".parse().unwrap();
        let id = NestedField::optional(1, "id", PrimitiveType::Long.into());
        let schema = Schema::builder().with_fields([Arc::new(id)]).build().unwrap();
        let (spec, order) = (UnboundPartitionSpec::builder().build(), SortOrder::unsorted_order());
        let builder =
            TableMetadataBuilder::new(schema, spec, order, lake.location(&name), FormatVersion::V2, HashMap::new());
        let mut table = Table::unregistered(name, builder.unwrap().build().unwrap().metadata);
        lake.register(std::slice::from_mut(&mut table)).unwrap();
        table
    }

    #[test]
    fn a_file_outside_its_table_is_reached_in_a_warehouse_below_a_folder_named_data() {
        let temp = tempfile::tempdir().unwrap();
        let warehouse = temp.path().join("data/lake");
        Folder::make(&warehouse).unwrap();
        let catalog = catalog::open(&format!("sqlite:{}/catalog.db", warehouse.display()), "", true).unwrap();
        let lake = Arc::new(Lake::new(Arc::new(Folder::open(&warehouse).unwrap()), catalog, 1 << 20));

        let path = format!("{}/imported.parquet", lake.store.root());
        let rows = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![7])) as ArrayRef)]).unwrap();
        let mut entry = in_memory(rows, Role::Foreign, &[]).unwrap();
        entry.file = DataFileBuilder::default()
            .content(DataContentType::Data)
            .file_path(path.clone())
            .file_format(DataFileFormat::Parquet)
            .record_count(1)
            .file_size_in_bytes(1)
            .build()
            .unwrap();
        let change = Change { add: vec![entry], ..Change::default() };
        let table = Staging::new(&lake, &empty_table(&lake)).commit(|_| Ok(change.clone())).unwrap();

        assert!(of_snapshots(&lake, &table).unwrap().contains(&path));
    }
}
