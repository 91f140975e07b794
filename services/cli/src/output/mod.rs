//! Results on their way out, as a table, JSON, CSV or Parquet: rows that stream, and reports on what a command did.

mod csv;
mod destination;
mod encoder;
mod format;
mod parquet;
pub mod table;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::ReaderBuilder;
use serde::Serialize;
use ziplake_engine::Sink;

use self::destination::Destination;
use self::encoder::Encoder;
pub use self::format::Format;
use crate::failure::{Failure, Result};
use crate::words::printable_json;

/// The fields of a report that make up its columns in CSV and Parquet.
pub type Columns<'a> = &'a [(&'a str, DataType)];

pub struct Output {
    format: Format,
    spreadsheet_safe: bool,
    is_file: bool,
    destination: Destination,
}

impl Output {
    pub fn open(format: Option<Format>, file: Option<&Path>, spreadsheet_safe: bool) -> Result<Output> {
        let file = file.filter(|path| *path != Path::new("-"));
        let format = match (format, file) {
            (Some(format), _) => format,
            (None, Some(path)) => Format::of_file(path)?,
            (None, None) => Format::Table,
        };
        if spreadsheet_safe && format != Format::Csv {
            return Err(Failure::Usage("--spreadsheet-safe is for CSV; add -o csv".into()));
        }
        let destination = file.map_or_else(|| Ok(Destination::stdout()), Destination::file)?;
        if format == Format::Parquet && destination.is_terminal() {
            return Err(Failure::Usage("Parquet is not for a terminal; add --out FILE, or redirect it".into()));
        }
        Ok(Output { format, spreadsheet_safe, is_file: file.is_some(), destination })
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// A second result would replace the file, or spoil the Parquet.
    pub fn takes_one_result(&self) -> bool {
        self.is_file || self.format == Format::Parquet
    }

    /// Writes the rows that `produce` gives to its sink, and stops it as soon as no more are wanted.
    pub fn stream<E>(mut self, produce: impl FnOnce(&mut dyn Sink) -> std::result::Result<(), E>) -> Result<()>
    where
        Failure: From<E>,
    {
        let mut encoder = Encoder::new(self.format, self.spreadsheet_safe, self.destination.is_terminal());
        let mut wanted = Ok(true);
        produce(&mut |rows: &RecordBatch| {
            if matches!(wanted, Ok(true)) {
                wanted = encoder.write(rows, &mut self.destination);
            }
            if matches!(wanted, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        wanted?;
        encoder.finish(&mut self.destination)?;
        self.destination.finish()
    }

    pub fn rows(self, rows: &RecordBatch) -> Result<()> {
        self.stream(|sink| {
            let _ = sink.write(rows);
            Ok::<_, Failure>(())
        })
    }

    /// Writes `records` for a program, or else what `prose` makes of them for a person.
    pub fn report<T: Serialize>(
        mut self,
        records: &[T],
        columns: Columns,
        prose: impl FnOnce() -> String,
    ) -> Result<()> {
        let mut text = String::new();
        match self.format {
            Format::Csv | Format::Parquet => return self.rows(&to_rows(records, columns)?),
            Format::Table => text = prose() + "\n",
            Format::Json => {
                for record in records {
                    text += &printable_json(&(serde_json::to_string(record)? + "\n"));
                }
            }
        }
        self.destination.write(text.as_bytes())?;
        self.destination.finish()
    }
}

fn to_rows<T: Serialize>(records: &[T], columns: Columns) -> Result<RecordBatch> {
    let fields: Vec<Field> = columns.iter().map(|(name, kind)| Field::new(*name, kind.clone(), true)).collect();
    let schema = Arc::new(Schema::new(fields));
    let mut decoder = ReaderBuilder::new(schema.clone()).build_decoder()?;
    decoder.serialize(records)?;
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema)))
}
