//! One table's events until they are appended, as Parquet in temporary files. So a snapshot or a transaction of any
//! size takes bounded memory, and still commits whole.

use std::fs::File;
use std::sync::Arc;

use mysql_async::Value;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use ziplake::arrow::array::{ArrayRef, Decimal128Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use ziplake::arrow::datatypes::DataType;
use ziplake::{Input, source};

use super::column::{Shape, instant};
use super::sieve::Sieve;
use crate::Result;

/// How much of a table's events is held before it is written out.
const HELD_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Op {
    Upsert,
    Delete,
    Truncate,
}

/// With the whole row, or with none for a truncate.
pub(super) type Edit = (Op, Vec<Value>);

struct Event {
    op: Op,
    row: Vec<Value>,
    time: i64,
    position: i128,
}

#[derive(Default)]
pub(super) struct Spool {
    /// Of the latest events. A file holds one shape.
    shape: Arc<Shape>,
    held: Vec<Event>,
    held_bytes: usize,
    writer: Option<ArrowWriter<File>>,
    /// Those that are complete. They have no names, so a kill leaves none behind.
    files: Vec<File>,
    sieve: Option<Sieve>,
}

impl Spool {
    /// One that keeps only the first event of each key that it gets before [`Spool::close_sieve`].
    pub fn sieved() -> Spool {
        Spool { sieve: Some(Sieve::default()), ..Spool::default() }
    }

    pub fn close_sieve(&mut self) -> Result<()> {
        self.write()?;
        self.sieve.iter_mut().for_each(Sieve::close);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.writer.is_none() && self.files.is_empty()
    }

    pub fn shape(&self) -> Arc<Shape> {
        self.shape.clone()
    }

    /// Gives about the event's size in memory.
    pub fn push(&mut self, shape: &Arc<Shape>, (op, row): Edit, time: i64, position: i128) -> Result<usize> {
        if !Arc::ptr_eq(shape, &self.shape) {
            if *shape != self.shape {
                self.end_file()?;
            }
            self.shape = shape.clone();
        }
        let heap = row.iter().map(|value| if let Value::Bytes(bytes) = value { bytes.len() } else { 0 });
        let bytes = size_of::<Event>() + size_of_val(&row[..]) + heap.sum::<usize>();
        self.held.push(Event { op, row, time, position });
        self.held_bytes += bytes;
        if self.held_bytes >= HELD_BYTES {
            self.write()?;
        }
        Ok(bytes)
    }

    /// Adds the events of another spool, which are the later ones.
    pub fn extend(&mut self, mut later: Spool) -> Result<()> {
        self.end_file()?;
        later.end_file()?;
        self.files.append(&mut later.files);
        self.shape = later.shape;
        Ok(())
    }

    pub fn into_inputs(mut self) -> Result<Vec<Input>> {
        self.end_file()?;
        let name = format!("the MySQL table {}", self.shape.table);
        self.files.into_iter().map(|file| Ok(source::unnamed_input(&name, file)?)).collect()
    }

    fn end_file(&mut self) -> Result<()> {
        self.write()?;
        self.files.extend(self.writer.take().map(ArrowWriter::into_inner).transpose().map_err(unwritable)?);
        Ok(())
    }

    /// Writes what is held as one row group.
    fn write(&mut self) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let mut batch = self.batch()?;
        if let Some(sieve) = &mut self.sieve {
            let ops = self.held.iter().map(|event| event.op);
            batch = sieve.sift(&batch, &self.shape.key, ops).map_err(|error| error.to_string())?;
        }
        (self.held, self.held_bytes) = (Vec::new(), 0);
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                let file = tempfile::tempfile().map_err(unwritable)?;
                let properties =
                    WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_enabled(false);
                none.insert(ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).map_err(unwritable)?)
            }
        };
        Ok(writer.write(&batch).and_then(|()| writer.flush()).map_err(unwritable)?)
    }

    fn batch(&self) -> Result<RecordBatch> {
        let (Shape { table, columns, .. }, events) = (&*self.shape, || self.held.iter());
        let mut arrays: Vec<(&str, ArrayRef, bool)> = Vec::new();
        for (place, column) in columns.iter().enumerate() {
            let array = column.kind.array(events().map(|event| event.row.get(place).unwrap_or(&Value::NULL)));
            arrays.push((&column.name, array.map_err(|cause| format!("{table}.{}: {cause}", column.name))?, true));
        }
        let ops = StringArray::from_iter_values(events().map(|event| match event.op {
            Op::Upsert => "upsert",
            Op::Delete => "delete",
            Op::Truncate => "truncate",
        }));
        let times = TimestampMicrosecondArray::from_iter_values(events().map(|event| event.time));
        let positions = Decimal128Array::from_iter_values(events().map(|event| event.position));
        arrays.push(("_event_op", Arc::new(ops), false));
        arrays.push(("_event_time", Arc::new(times.with_data_type(instant())), false));
        arrays.push(("_event_position", Arc::new(positions.with_data_type(DataType::Decimal128(38, 0))), false));
        Ok(RecordBatch::try_from_iter_with_nullable(arrays).map_err(|error| format!("{table}: {error}"))?)
    }
}

fn unwritable(error: impl std::fmt::Display) -> String {
    format!("cannot write a temporary file in {}: {error}", std::env::temp_dir().display())
}
