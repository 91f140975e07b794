//! Position-delete files. Each that ziplake writes is about one data file, so that other compactors see no false
//! conflicts.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use iceberg::metadata_columns::{RESERVED_FIELD_ID_DELETE_FILE_PATH as PATH, RESERVED_FIELD_ID_DELETE_FILE_POS as POS};
use iceberg::spec::{DataContentType, Datum};
use itertools::Itertools;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::file::properties::WriterProperties;
use roaring::RoaringBitmap;

use super::layout::codec_of_deletes;
use super::writer::FileWriter;
use super::{ParquetFile, metrics, vector};
use crate::file::batches::Batches;
use crate::store::Store;
use crate::{Entry, Error, Result, Table};

const GROUP_ROWS: usize = 1 << 20;

/// The one path stands so many times in an array, which then serves again and again.
const PATHS: usize = 512;

fn schema(with_path: bool) -> SchemaRef {
    let field = |name, data_type, id: i32| {
        Field::new(name, data_type, false)
            .with_metadata([(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())].into())
    };
    let path = with_path.then(|| field("file_path", DataType::Utf8, PATH));
    Arc::new(Schema::new([field("pos", DataType::Int64, POS)].into_iter().chain(path).rev().collect_vec()))
}

/// Writes a file that deletes `rows` of `target`.
pub(crate) fn write_at(
    store: &dyn Store,
    table: &Table,
    path: String,
    target: &Entry,
    rows: &RoaringBitmap,
) -> Result<Entry> {
    let (schema, paths): (_, ArrayRef) = (schema(true), Arc::new(StringArray::from(vec![target.path(); PATHS])));
    let properties = WriterProperties::builder()
        .set_compression(codec_of_deletes(table, store.is_remote())?)
        .set_column_dictionary_enabled("pos".into(), false)
        .set_statistics_truncate_length(None)
        .build();
    let mut file = FileWriter::new(store, path.clone(), &schema, properties)?;
    for group in &rows.iter().chunks(GROUP_ROWS) {
        let positions: ArrayRef = Arc::new(Int64Array::from(group.map(i64::from).collect_vec()));
        let batch = |start: usize| {
            let rows = paths.len().min(positions.len() - start);
            RecordBatch::try_new(schema.clone(), vec![paths.slice(0, rows), positions.slice(start, rows)])
        };
        file.write_group(&(0..positions.len()).step_by(paths.len()).map(batch).try_collect::<_, Vec<_>, _>()?)?;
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
    if deletes.is_vector() {
        return deletes
            .unwritten_deletes
            .as_deref()
            .map_or_else(|| vector::read(&**store, deletes), |rows| Ok(rows.clone()));
    }
    let shared = deletes.target().is_none();
    let file = Arc::new(ParquetFile::open(&**store, deletes)?);
    let mut rows = Vec::new();
    for batch in Batches::new(&file, store, &schema(shared), &file.groups) {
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
