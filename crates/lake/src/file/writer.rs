//! Writes one Parquet file, a row group at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use itertools::Itertools;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::checksums::Summer;
use crate::Result;
use crate::store::{Store, Upload};

/// A column of one row group as another file holds it: for each of its leaves, the pages and what describes them.
pub struct Encoded(pub(super) Vec<(Bytes, ColumnCloseResult)>);

pub(crate) struct FileWriter {
    pub path: String,
    upload: Box<dyn Upload>,
    writer: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    summer: Summer,
    last_group_bytes: usize,
}

impl FileWriter {
    pub fn new(
        store: &dyn Store,
        path: String,
        schema: &SchemaRef,
        properties: WriterProperties,
    ) -> Result<FileWriter> {
        let annotated = Schema::new(schema.fields().iter().map(mark_uuids).collect_vec());
        let root = ArrowSchemaConverter::new().schema_root("table").convert(&annotated)?.root_schema_ptr();
        let writer = SerializedFileWriter::new(Vec::new(), root, Arc::new(properties))?;
        let factory = ArrowRowGroupWriterFactory::new(&writer, schema.clone());
        Ok(FileWriter {
            upload: store.upload(&path)?,
            path,
            writer,
            factory,
            schema: schema.clone(),
            summer: Summer::default(),
            last_group_bytes: 0,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    /// Writes one row group, encoding its columns on all cores.
    pub fn write_group(&mut self, batches: &[RecordBatch]) -> Result<()> {
        self.write_mixed(batches, self.schema.fields().iter().map(|_| None).collect())
    }

    /// Writes one row group of which some columns are encoded already. `batches` holds the others, in order.
    pub fn write_mixed(&mut self, batches: &[RecordBatch], ready: Vec<Option<Encoded>>) -> Result<()> {
        let columns = self.writer.schema_descr();
        let mut leaves: Vec<Vec<ArrowColumnWriter>> = self.schema.fields().iter().map(|_| Vec::new()).collect();
        for (leaf, writer) in self.factory.create_column_writers(0)?.into_iter().enumerate() {
            leaves[columns.get_column_root_idx(leaf)].push(writer);
        }
        let fields = self.schema.fields().iter().zip(leaves).zip(&ready);
        let fresh = fields.filter(|(_, ready)| ready.is_none()).map(|(fresh, _)| fresh).collect_vec();
        let encode = |(column, (field, mut writers)): (usize, (&FieldRef, Vec<ArrowColumnWriter>))| {
            for batch in batches {
                for (writer, leaf) in writers.iter_mut().zip(compute_leaves(field, batch.column(column))?) {
                    writer.write(&leaf)?;
                }
            }
            writers.into_iter().map(ArrowColumnWriter::close).collect::<parquet::errors::Result<Vec<_>>>()
        };
        let chunks = fresh.into_par_iter().enumerate().with_max_len(1).map(encode);
        let mut chunks = chunks.collect::<parquet::errors::Result<Vec<_>>>()?.into_iter();

        self.writer.inner_mut().reserve(self.last_group_bytes + self.last_group_bytes / 8);
        let mut group = self.writer.next_row_group()?;
        for column in ready {
            match column {
                Some(Encoded(leaves)) => {
                    leaves.into_iter().try_for_each(|(pages, about)| group.append_column(&pages, about))?;
                }
                None => {
                    chunks.next().into_iter().flatten().try_for_each(|leaf| leaf.append_to_row_group(&mut group))?
                }
            }
        }
        group.close()?;
        self.send()
    }

    fn send(&mut self) -> Result<()> {
        self.writer.flush().map_err(ParquetError::from)?;
        let bytes = std::mem::take(self.writer.inner_mut());
        self.summer.add(&bytes);
        self.last_group_bytes = bytes.len();
        if bytes.is_empty() { Ok(()) } else { self.upload.write(bytes.into()) }
    }

    /// The file's size and footer.
    pub fn finish(mut self) -> Result<(u64, ParquetMetaData)> {
        self.send()?;
        let (table, entry) = self.summer.table(&self.path);
        self.writer.write_all(&table).map_err(ParquetError::from)?;
        self.writer.append_key_value_metadata(entry);
        let metadata = self.writer.finish()?;
        let mut tail = std::mem::take(self.writer.inner_mut());
        self.summer.seal(&self.path, &mut tail);
        self.upload.write(tail.into())?;
        self.upload.finish()?;
        Ok((self.bytes(), metadata))
    }
}

/// Sixteen fixed bytes are always a uuid here, and Iceberg wants Parquet's logical type on them.
fn mark_uuids(field: &FieldRef) -> FieldRef {
    let mut marked = Field::clone(field);
    match field.data_type() {
        DataType::FixedSizeBinary(16) => {
            _ = marked.metadata_mut().insert("ARROW:extension:name".into(), "arrow.uuid".into())
        }
        DataType::Struct(fields) => marked.set_data_type(DataType::Struct(fields.iter().map(mark_uuids).collect())),
        DataType::List(element) => marked.set_data_type(DataType::List(mark_uuids(element))),
        DataType::Map(entry, sorted) => marked.set_data_type(DataType::Map(mark_uuids(entry), *sorted)),
        _ => {}
    }
    Arc::new(marked)
}
