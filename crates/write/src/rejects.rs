//! Quarantine: the table `TABLE__rejects`, which keeps each bad record with its place and its reason.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use iceberg::arrow::arrow_schema_to_schema;
use ziplake_formats::Reject;
use ziplake_history::event::{UTC, timestamptz, with_id};
use ziplake_lake::file::{Batches, Layout, Role, TableWriter};
use ziplake_lake::{Change, Error, Lake, LiveFile, Result, Staging, TableName};
use ziplake_read::Sink;
use ziplake_sort::Spool;
use ziplake_table::{REJECTS_SUFFIX, Reader, ranges};

use crate::layout;

pub(crate) struct Rejects {
    held: Spool,
    now: i64,
    pub count: u64,
}

/// The columns of [`rejects_schema`] that hold or quote a record's values.
pub const REJECT_RECORD: usize = 2;
pub const REJECT_REASON: usize = 3;

pub fn rejects_schema() -> SchemaRef {
    let text = DataType::Utf8;
    let columns = [
        ("file", text.clone()),
        ("line", DataType::Int64),
        ("record", text.clone()),
        ("reason", text),
        ("rejected_at", timestamptz()),
    ];
    Schema::new(
        columns
            .into_iter()
            .zip(1..)
            .map(|((name, data_type), id)| with_id(Field::new(name, data_type, true), id))
            .collect::<Vec<_>>(),
    )
    .into()
}

impl Rejects {
    pub fn new(reader: &Reader, now: i64) -> Rejects {
        Rejects { held: Spool::new(reader.memory / 8), now, count: 0 }
    }

    pub fn push(&mut self, rejects: &[Reject]) -> Result<()> {
        if rejects.is_empty() {
            return Ok(());
        }
        let text = |part: fn(&Reject) -> &String| {
            Arc::new(StringArray::from_iter_values(rejects.iter().map(part))) as ArrayRef
        };
        let columns = vec![
            text(|reject| &reject.file),
            Arc::new(Int64Array::from_iter_values(rejects.iter().map(|reject| reject.line as i64))),
            text(|reject| &reject.record),
            text(|reject| &reject.reason),
            Arc::new(TimestampMicrosecondArray::from_value(self.now, rejects.len()).with_timezone(UTC)),
        ];

        self.count += rejects.len() as u64;
        self.held.push(RecordBatch::try_new(rejects_schema(), columns)?)
    }

    /// Runs before the events commit: a crash between the two may keep a bad record twice, but never loses one.
    pub fn commit(self, reader: &Reader, table: &TableName) -> Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let (lake, name) = (&reader.lake, table.with_suffix(REJECTS_SUFFIX));
        let schema = arrow_schema_to_schema(&rejects_schema())?;
        if lake.find(&name)?.is_none() {
            let new = layout::new_table(&name, lake.site(&name)?, layout::default_properties(), schema, Vec::new())?;
            match lake.register(&mut [new]) {
                Ok(()) | Err(Error::Conflict(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let staging = Staging::new(lake, &lake.load(&name)?);
        let mut writer = TableWriter::new(&staging, Layout::new(&staging.table, Role::Append, &[])?);
        self.held.into_batches().try_for_each(|batch| writer.write(&batch?))?;
        let change = Change { add: writer.finish()?, ..Change::default() };
        staging.commit(|_| Ok(change.clone())).map(drop)
    }
}

/// Gives `sink` a table's rejects, oldest first.
pub fn read_rejects(reader: &Reader, table: &TableName, sink: &mut Sink) -> Result<()> {
    let lake = &reader.lake;
    let Some(rejects) = lake.find(&table.with_suffix(REJECTS_SUFFIX))? else { return lake.load(table).map(drop) };
    for file in &lake.files(&rejects)?.data {
        for batch in rejects_in(reader, file)? {
            if sink(batch?).is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// The rejects in one file.
pub fn rejects_in(reader: &Reader, file: &LiveFile) -> Result<Batches> {
    let deleted = reader.deleted(file)?;
    let rows = ranges((0..file.data.rows() as u32).filter(|&row| !deleted.contains(row)));
    reader.read(&file.data, &rejects_schema(), &rows)
}

/// How many rejects a zipper table has.
pub fn count(lake: &Lake, table: &TableName) -> Result<u64> {
    let Some(rejects) = lake.find(&table.with_suffix(REJECTS_SUFFIX))? else { return Ok(0) };
    Ok(lake.files(&rejects)?.data.iter().map(|file| file.data.rows() - file.deleted_rows()).sum())
}
