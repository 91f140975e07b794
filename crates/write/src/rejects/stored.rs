//! The columns of the rejects, and reading, counting and clearing them.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use iceberg::arrow::arrow_schema_to_schema;
use ziplake_formats::StoredReject;
use ziplake_history::event::{timestamptz, with_id};
use ziplake_lake::file::{Batches, Layout, Role, TableWriter};
use ziplake_lake::{Change, Lake, LiveFile, Result, Staging, Table, TableName};
use ziplake_read::Sink;
use ziplake_table::{REJECTS_SUFFIX, Reader, ranges};

use crate::layout;

/// The columns that hold or quote a record's values.
pub(crate) const RECORD: usize = 2;
pub(crate) const REASON: usize = 3;
pub(crate) const CONTEXT: usize = 5;

/// The columns that are shown.
pub fn rejects_schema() -> SchemaRef {
    Schema::new(&stored_schema().fields()[..CONTEXT]).into()
}

pub(super) fn stored_schema() -> SchemaRef {
    let columns = [
        ("file", DataType::Utf8),
        ("line", DataType::Int64),
        ("record", DataType::Utf8),
        ("reason", DataType::Utf8),
        ("rejected_at", timestamptz()),
        ("context", DataType::Utf8),
    ];
    let fields = columns.into_iter().zip(1..).map(|((name, kind), id)| with_id(Field::new(name, kind, true), id));
    Schema::new(Vec::from_iter(fields)).into()
}

/// For new files of the rejects. A table of format version 1 gains its last column first.
pub fn staging(lake: &Arc<Lake>, rejects: &Table) -> Result<Staging> {
    let schema = arrow_schema_to_schema(&stored_schema())?;
    let raise = |rejects: &Table| Change { updates: layout::set_schema(rejects, schema.clone()), ..Change::default() };
    let staging = Staging::new(lake, rejects);
    match raise(rejects).updates.is_empty() {
        true => Ok(staging),
        false => Ok(Staging::new(lake, &staging.commit(|rejects| Ok(raise(rejects)))?)),
    }
}

pub fn writer(staging: &Staging) -> Result<TableWriter<'_>> {
    Ok(TableWriter::new(staging, Layout::new(&staging.table, Role::Append, &[])?))
}

/// Gives `sink` a table's rejects, oldest first.
pub fn read_rejects(reader: &Reader, table: &TableName, sink: &mut Sink) -> Result<()> {
    let lake = &reader.lake;
    let Some(rejects) = lake.find(&table.with_suffix(REJECTS_SUFFIX))? else { return lake.load(table).map(drop) };
    for file in &lake.files(&rejects)?.data {
        for batch in read(reader, file, &rejects_schema())? {
            if sink(batch?).is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// The rejects in one file, with all their columns.
pub fn rejects_in(reader: &Reader, file: &LiveFile) -> Result<Batches> {
    read(reader, file, &stored_schema())
}

fn read(reader: &Reader, file: &LiveFile, columns: &SchemaRef) -> Result<Batches> {
    let deleted = reader.deleted(file)?;
    reader.read(&file.data, columns, &ranges((0..file.data.rows() as u32).filter(|&row| !deleted.contains(row))))
}

/// `batch` is from [`rejects_in`].
pub(crate) fn rows_of(batch: &RecordBatch) -> impl Iterator<Item = StoredReject<'_>> {
    let text = |column: usize, row: usize| {
        let texts = batch.column(column).as_string::<i32>();
        texts.is_valid(row).then(|| texts.value(row))
    };
    (0..batch.num_rows()).map(move |row| StoredReject {
        record: text(RECORD, row),
        reason: text(REASON, row).unwrap_or_default(),
        context: text(CONTEXT, row),
    })
}

fn rows(files: &[LiveFile]) -> u64 {
    files.iter().map(|file| file.data.rows() - file.deleted_rows()).sum()
}

/// How many rejects a zipper table has.
pub fn count(lake: &Lake, table: &TableName) -> Result<u64> {
    lake.find(&table.with_suffix(REJECTS_SUFFIX))?.map_or(Ok(0), |rejects| Ok(rows(&lake.files(&rejects)?.data)))
}

/// Removes a table's rejects, and says how many there were. Their files go when their snapshots expire.
pub fn clear(lake: &Arc<Lake>, table: &TableName) -> Result<u64> {
    let Some(rejects) = lake.find(&table.with_suffix(REJECTS_SUFFIX))? else { return lake.load(table).map(|_| 0) };
    let mut cleared = 0;
    Staging::new(lake, &rejects).commit(|rejects| {
        let files = lake.files(rejects)?;
        cleared = rows(&files.data);
        Ok(Change { remove: files.data.iter().map(|file| file.data.path().to_owned()).collect(), ..Change::default() })
    })?;
    Ok(cleared)
}
