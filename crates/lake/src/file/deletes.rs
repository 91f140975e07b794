//! Position-delete files. Each that ziplake writes is about one data file, so that other compactors see no false
//! conflicts.

use std::collections::HashMap;
use std::iter::repeat_n;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use iceberg::metadata_columns::{RESERVED_FIELD_ID_DELETE_FILE_PATH as PATH, RESERVED_FIELD_ID_DELETE_FILE_POS as POS};
use iceberg::spec::{DataContentType, Datum};
use itertools::Itertools;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::file::properties::WriterProperties;
use roaring::RoaringBitmap;

use super::layout::compression;
use super::partitioned::data_path;
use super::writer::FileWriter;
use super::{ParquetFile, metrics};
use crate::store::Store;
use crate::{Entry, Error, Result, Staging};

const GROUP_ROWS: usize = 1 << 20;

fn schema(path_type: Option<DataType>) -> SchemaRef {
    let field = |name, data_type, id: i32| {
        Field::new(name, data_type, false)
            .with_metadata([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())].into())
    };
    let path = path_type.map(|data_type| field("file_path", data_type, PATH));
    Arc::new(Schema::new([field("pos", DataType::Int64, POS)].into_iter().chain(path).rev().collect_vec()))
}

/// Writes a file that deletes `rows` of `target`.
pub fn write(staging: &Staging, target: &Entry, rows: &RoaringBitmap) -> Result<Entry> {
    static SCHEMA: LazyLock<SchemaRef> =
        LazyLock::new(|| schema(Some(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()))));
    let properties = WriterProperties::builder()
        .set_compression(compression(&staging.table)?)
        .set_column_dictionary_enabled("pos".into(), false)
        .set_statistics_truncate_length(None)
        .build();
    let path = staging.claim(&data_path(staging, target.partition(), "deletes"));
    let mut file = FileWriter::new(&*staging.lake.store, path.clone(), &SCHEMA, properties)?;
    for group in &rows.iter().chunks(GROUP_ROWS) {
        let positions = Int64Array::from_iter_values(group.map(i64::from).collect_vec());
        let same = Int32Array::from_iter_values(repeat_n(0, positions.len()));
        let paths = DictionaryArray::try_new(same, Arc::new(StringArray::from(vec![target.path()])))?;
        let columns: Vec<ArrayRef> = vec![Arc::new(paths), Arc::new(positions)];
        file.write_group(&[RecordBatch::try_new(SCHEMA.clone(), columns)?])?;
    }
    let (bytes, footer) = file.finish()?;
    let bound = |row: Option<u32>| {
        HashMap::from([(PATH, Datum::string(target.path())), (POS, Datum::long(row.unwrap_or_default()))])
    };
    let mut builder = metrics::describe(path, bytes, &footer, target.partition());
    builder.content(DataContentType::PositionDeletes).referenced_data_file(Some(target.path().to_owned()));
    metrics::entry(builder.lower_bounds(bound(rows.min())).upper_bounds(bound(rows.max())), target.spec_id)
}

/// The rows of `target` that the file `deletes` deletes.
pub fn read(store: &Arc<dyn Store>, deletes: &Entry, target: &Entry) -> Result<RoaringBitmap> {
    let shared = deletes.target().is_none();
    let file = Arc::new(ParquetFile::open(&**store, deletes)?);
    let mut rows = Vec::new();
    for batch in file.read(store, &schema(shared.then_some(DataType::Utf8)), &file.groups) {
        let batch = batch?;
        let paths = shared.then(|| batch.column(0).as_string::<i32>());
        let positions = batch.column(usize::from(shared)).as_primitive::<Int64Type>().values();
        for (row, &position) in positions.iter().enumerate() {
            if paths.is_none_or(|paths| paths.value(row) == target.path()) {
                rows.push(u32::try_from(position).map_err(|error| Error::damaged(deletes.path(), error))?);
            }
        }
    }
    Ok(RoaringBitmap::from_sorted_iter(rows.iter().copied()).unwrap_or_else(|_| rows.into_iter().collect()))
}
