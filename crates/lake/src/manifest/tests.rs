use std::collections::HashMap;

use iceberg::spec::{
    DataContentType, DataFileBuilder, DataFileFormat, Datum, FormatVersion, Literal, Manifest, ManifestList,
    NestedField, PrimitiveType, Schema, SortOrder, TableMetadataBuilder, Transform, UnboundPartitionSpec,
};

use super::*;
use crate::store::Folder;

fn table() -> Table {
    let types = [PrimitiveType::Timestamptz, PrimitiveType::String, PrimitiveType::Decimal { precision: 9, scale: 2 }];
    let fields = types.into_iter().zip(1..).map(|(kind, id)| NestedField::optional(id, format!("c{id}"), kind.into()));
    let schema = Schema::builder().with_fields(fields.map(Arc::new)).build().unwrap();
    let spec = UnboundPartitionSpec::builder().add_partition_field(1, "month", Transform::Month).unwrap();
    let spec = spec.add_partition_field(2, "c2", Transform::Identity).unwrap().build();
    let (order, at) = (SortOrder::unsorted_order(), "file:///t".to_owned());
    let builder = TableMetadataBuilder::new(schema, spec, order, at, FormatVersion::V2, HashMap::new());
    Table::unregistered("a.b".parse().unwrap(), builder.unwrap().build().unwrap().metadata)
}

fn entry(number: i32) -> Entry {
    let cents = Datum::try_from_bytes(&[0xFF, 0x85], PrimitiveType::Decimal { precision: 9, scale: 2 }).unwrap();
    let file = DataFileBuilder::default()
        .content(DataContentType::Data)
        .file_path(format!("file:///t/data/{number}.parquet"))
        .file_format(DataFileFormat::Parquet)
        .partition(
            [Some(Literal::int(number - 3)), (number % 2 == 0).then(|| Literal::string("é"))].into_iter().collect(),
        )
        .record_count(1 << 40)
        .file_size_in_bytes(number as u64)
        .column_sizes([(1, 10), (3, 300)].into())
        .value_counts([(2, 7)].into())
        .null_value_counts([(2, 0)].into())
        .nan_value_counts([(3, 1)].into())
        .lower_bounds([(1, Datum::timestamptz_micros(-1)), (2, Datum::string("")), (3, cents)].into())
        .upper_bounds([(2, Datum::string("zß"))].into())
        .split_offsets(Some(vec![4, 1 << 33]))
        .sort_order_id(1)
        .build();
    Entry { sequence: Some(2), file_sequence: Some(3), snapshot_id: 5, ..Entry::new(file.unwrap(), 0) }
}

fn manifest(table: &Table, entries: &[Entry]) -> (ManifestFile, Bytes) {
    let draft = Draft { added: vec![&entries[0]], removed: vec![&entries[1]], existing: entries[2..].iter().collect() };
    let (listed, bytes) = draft.encode(table, (ManifestContentType::Data, 0), 9).unwrap();
    (ManifestFile { sequence_number: 4, ..listed }, bytes)
}

#[test]
fn manifests_and_lists_read_as_the_iceberg_library_reads_them() {
    let (table, entries) = (table(), (0..400).map(entry).collect::<Vec<_>>());
    let (listed, bytes) = manifest(&table, &entries);
    let theirs = Manifest::parse_avro(&bytes).unwrap().into_parts().0;
    let theirs: Vec<_> = theirs.iter().filter(|entry| entry.is_alive()).map(|entry| &entry.data_file).collect();
    let ours = read::entries(&bytes, &listed, &table).unwrap();
    assert_eq!(ours.iter().map(|entry| &entry.file).collect::<Vec<_>>(), theirs);
    let stamps = |entry: &Entry| (entry.snapshot_id, entry.sequence, entry.file_sequence);
    assert_eq!((ours.len(), stamps(&ours[0]), stamps(&ours[1])), (399, (9, Some(2), Some(4)), (5, Some(2), Some(3))));

    let bytes = encode_list(&table, (9, None, 1), None, vec![listed]).unwrap().bytes;
    let theirs = ManifestList::parse_with_version(&bytes, FormatVersion::V2).unwrap();
    assert_eq!(read::list(&bytes).unwrap(), theirs.entries());
}

#[test]
fn a_manifest_that_is_cut_anywhere_is_refused_and_no_changed_byte_panics() {
    let (table, entries) = (table(), (0..3).map(entry).collect::<Vec<_>>());
    let (listed, bytes) = manifest(&table, &entries);
    for at in (0..bytes.len()).filter(|at| at % 13 == 0 || at + 600 > bytes.len()) {
        assert!(read::entries(&bytes[..at], &listed, &table).is_err(), "cut at {at}");
        let mut changed = bytes.to_vec();
        changed[at] ^= 0xA5;
        assert!(read::entries(&changed, &listed, &table).ok().is_none_or(|entries| entries.len() == 2));
    }
}

#[test]
fn a_cached_manifest_has_the_row_ids_of_its_list_and_is_evicted_by_its_path() {
    let temp = tempfile::tempdir().unwrap();
    let (store, cache, table) = (Folder::open(temp.path()).unwrap(), Cache::new(1 << 20), table());
    let (listed, bytes) = manifest(&table, &[entry(0), entry(1)]);
    let path = format!("{}/manifest.avro", store.root());
    store.write(vec![(path.clone(), bytes)]).unwrap();
    let first_row_id = |first_row_id| {
        let listed = ManifestFile { manifest_path: path.clone(), first_row_id, ..listed.clone() };
        load(&store, &cache, &table, &listed).map(|entries| entries[0].file.first_row_id())
    };
    assert_eq!([None, Some(7), Some(9)].map(|first| first_row_id(first).unwrap()), [None, Some(7), Some(9)]);

    store.delete(&path).unwrap();
    assert_eq!(first_row_id(Some(9)).unwrap(), Some(9));
    cache.remove(FileId::of(&path), Part::Manifest);
    assert!(matches!(first_row_id(Some(9)), Err(Error::Missing(_))));
}
