//! Turns a stream of batches into the bytes of one format, holding no more than a batch or a row group.

use arrow::array::RecordBatch;
use rayon::prelude::*;

use super::csv::Csv;
use super::destination::Destination;
use super::format::Format;
use super::parquet::Parquet;
use super::table::Preview;
use crate::failure::Result;
use crate::words::printable_json;

/// Text is made in slices of this many rows, in parallel.
const SLICE_ROWS: usize = 2048;
/// The most slices whose text is held at once.
const SLICES: usize = 32;

pub enum Encoder {
    Table(Preview),
    Json,
    Csv {
        csv: Csv,
        headed: bool,
    },
    /// The writer starts with the first batch, which brings the schema.
    Parquet(Option<Box<Parquet>>),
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
            Encoder::Json if out.is_terminal() => {
                let mut lines = Vec::new();
                ziplake_engine::write_json(rows, &mut lines)?;
                out.write(printable_json(&String::from_utf8_lossy(&lines)).as_bytes())?;
            }
            Encoder::Json => write_text(rows, out, ziplake_engine::write_json)?,
            Encoder::Csv { csv, headed } => {
                if !std::mem::replace(headed, true) {
                    out.write(&csv.header(rows.schema_ref()))?;
                }
                write_text(rows, out, |rows, text| csv.rows(rows, text))?;
            }
            Encoder::Parquet(started) => {
                let writer = match started {
                    Some(writer) => writer,
                    None => started.insert(Box::new(Parquet::new(rows.schema_ref())?)),
                };
                writer.write(rows, out)?;
            }
        }
        Ok(!out.is_closed())
    }

    pub fn finish(self, out: &mut Destination) -> Result<()> {
        match self {
            Encoder::Table(preview) => preview.finish(out),
            Encoder::Parquet(Some(writer)) => writer.finish(out),
            Encoder::Json | Encoder::Csv { .. } | Encoder::Parquet(None) => Ok(()),
        }
    }
}

fn write_text(
    rows: &RecordBatch,
    out: &mut Destination,
    encode: impl Fn(&RecordBatch, &mut Vec<u8>) -> ziplake_engine::Result<()> + Sync,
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
            _ => group.par_iter().map(slice).collect::<ziplake_engine::Result<_>>()?,
        };
        texts.iter().try_for_each(|text| out.write(text))?;
    }
    Ok(())
}
