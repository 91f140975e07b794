//! A result as a Parquet file, with its columns encoded on all cores.

use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;
use ziplake::arrow::array::RecordBatch;
use ziplake::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

const GROUP_BYTES: usize = 64 << 20;
/// Small, so that a column of distinct values soon gives up its dictionary.
const DICTIONARY_BYTES: usize = 128 << 10;
const GROUP_ROWS: usize = 1 << 20;

pub struct Parquet {
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    /// Of the row group under way: a writer for each leaf, and how many rows they have got.
    leaves: Vec<ArrowColumnWriter>,
    rows: usize,
}

impl Parquet {
    pub fn new(schema: &Schema) -> Result<Parquet> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .build();
        let schema = Arc::new(Schema::new(schema.fields().iter().map(exported).collect::<Vec<_>>()));
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?;
        let (file, factory) = writer.into_serialized_writer()?;
        Ok(Parquet { file, factory, schema, leaves: Vec::new(), rows: 0 })
    }

    /// Returns the bytes that are ready.
    pub fn write(&mut self, rows: &RecordBatch) -> Result<Vec<u8>> {
        if self.leaves.is_empty() {
            self.leaves = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let columns = self.schema.fields().par_iter().zip(rows.columns());
        let values = columns.map(|(field, column)| compute_leaves(field, column)).collect::<Result<Vec<_>>>()?;
        let values: Vec<_> = values.into_iter().flatten().collect();
        self.leaves.par_iter_mut().zip(values).with_max_len(1).try_for_each(|(leaf, values)| leaf.write(&values))?;
        self.rows += rows.num_rows();
        if self.rows >= GROUP_ROWS
            || self.leaves.iter().map(ArrowColumnWriter::memory_size).sum::<usize>() > GROUP_BYTES
        {
            self.end_group()?;
        }
        Ok(std::mem::take(self.file.inner_mut()))
    }

    fn end_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.rows) > 0 {
            let mut group = self.file.next_row_group()?;
            self.leaves.drain(..).try_for_each(|leaf| leaf.close()?.append_to_row_group(&mut group))?;
            group.close()?;
        }
        Ok(())
    }

    /// Returns the last bytes.
    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.end_group()?;
        self.file.into_inner()
    }
}

/// A field without its Iceberg id, which means nothing outside its table, and with uuids marked as such.
fn exported(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(exported).collect()),
        DataType::List(element) => DataType::List(exported(element)),
        DataType::Map(entries, sorted) => DataType::Map(exported(entries), *sorted),
        other => other.clone(),
    };
    let mark =
        (data_type == DataType::FixedSizeBinary(16)).then(|| ("ARROW:extension:name".into(), "arrow.uuid".into()));
    Arc::new(Field::new(field.name(), data_type, field.is_nullable()).with_metadata(mark.into_iter().collect()))
}
