//! Turns a stream of batches into the bytes of one format, holding no more than a batch or a row group.

use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use rayon::prelude::*;
use ziplake::arrow::array::RecordBatch;
use ziplake::arrow::datatypes::{DataType, Field, FieldRef, Schema};

use super::Format;
use super::csv::Csv;
use super::destination::Destination;
use super::table::Preview;
use crate::failure::Result;

/// Text is made in slices of this many rows, in parallel.
const SLICE_ROWS: usize = 2048;
/// The most slices whose text is held at once.
const SLICES: usize = 32;
const ROW_GROUP_BYTES: usize = 64 << 20;

pub enum Encoder {
    Table(Preview),
    Json,
    Csv {
        csv: Csv,
        headed: bool,
    },
    /// The writer starts with the first batch, which brings the schema.
    Parquet(Option<Box<ArrowWriter<Vec<u8>>>>),
}

impl Encoder {
    pub fn new(format: Format, spreadsheet_safe: bool, terminal: bool) -> Encoder {
        match format {
            Format::Table => Encoder::Table(Preview::default()),
            Format::Json => Encoder::Json,
            Format::Csv => Encoder::Csv { csv: Csv { spreadsheet_safe, terminal }, headed: false },
            Format::Parquet => Encoder::Parquet(None),
        }
    }

    /// Tells whether more rows are wanted.
    pub fn write(&mut self, rows: &RecordBatch, out: &mut Destination) -> Result<bool> {
        match self {
            Encoder::Table(preview) => return preview.add(rows),
            Encoder::Json => write_text(rows, out, ziplake::write_json)?,
            Encoder::Csv { csv, headed } => {
                if !std::mem::replace(headed, true) {
                    out.write(&csv.header(rows.schema_ref()))?;
                }
                write_text(rows, out, |rows, text| csv.rows(rows, text))?;
            }
            Encoder::Parquet(started) => {
                let writer = match started {
                    Some(writer) => writer,
                    None => started.insert(Box::new(parquet_writer(rows)?)),
                };
                writer.write(rows)?;
                if writer.memory_size() > ROW_GROUP_BYTES {
                    writer.flush()?;
                }
                out.write(&std::mem::take(writer.inner_mut()))?;
            }
        }
        Ok(!out.is_closed())
    }

    pub fn finish(self, out: &mut Destination) -> Result<()> {
        match self {
            Encoder::Table(preview) => preview.finish(out),
            Encoder::Parquet(Some(writer)) => out.write(&writer.into_inner()?),
            Encoder::Json | Encoder::Csv { .. } | Encoder::Parquet(None) => Ok(()),
        }
    }
}

fn parquet_writer(first: &RecordBatch) -> Result<ArrowWriter<Vec<u8>>> {
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default())).build();
    let schema = Schema::new(first.schema_ref().fields().iter().map(exported).collect::<Vec<_>>());
    Ok(ArrowWriter::try_new(Vec::new(), Arc::new(schema), Some(properties))?)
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

fn write_text(
    rows: &RecordBatch,
    out: &mut Destination,
    encode: impl Fn(&RecordBatch, &mut Vec<u8>) -> ziplake::Result<()> + Sync,
) -> Result<()> {
    let slice = |&start: &usize| {
        let mut text = Vec::new();
        encode(&rows.slice(start, SLICE_ROWS.min(rows.num_rows() - start)), &mut text).map(|()| text)
    };
    let starts: Vec<usize> = (0..rows.num_rows()).step_by(SLICE_ROWS).collect();
    for group in starts.chunks(SLICES) {
        let texts = match group {
            // A short result should not pay for starting threads.
            [only] => vec![slice(only)?],
            _ => group.par_iter().map(slice).collect::<ziplake::Result<_>>()?,
        };
        texts.iter().try_for_each(|text| out.write(text))?;
    }
    Ok(())
}
