//! What an input may not exceed. Each is far above what sources send, and bounds the memory that a record can take.

pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;
pub(crate) const RECORD_TOO_LONG: &str = "the record is longer than the limit of 64 MiB";
/// A row takes a slot in every column, however few it fills, so a short record can stand for very many values.
pub(crate) const MAX_RECORD_VALUES: usize = 100_000_000;
/// On average over a row group, as the footer tells. MySQL's rows come this way, and can be as long.
pub(crate) const MAX_PARQUET_ROW_BYTES: usize = 1 << 30;

/// Of arrays and objects in a record.
pub(crate) const MAX_NESTING: usize = 64;
/// An Avro record is read as JSON, within an envelope that takes some of the levels.
pub(crate) const MAX_AVRO_NESTING: usize = MAX_NESTING - 3;
/// In the JSON that describes a schema of Avro or Protobuf, each record takes two levels.
pub(crate) const MAX_NESTED_RECORDS: usize = (MAX_NESTING - 8) / 2;

/// Of a schema in Avro or Protobuf, with all that it refers to.
pub(crate) const MAX_SCHEMA_BYTES: usize = 8 << 20;
/// Of a column's type. Each struct takes three levels of a table's metadata, whose readers stop at 128.
pub(crate) const MAX_TYPE_NESTING: usize = 32;

/// Of a table. Each field within a nested column counts.
pub(crate) const MAX_COLUMNS: usize = 10_000;
/// Of the source tables in one call.
pub(crate) const MAX_TABLES: usize = 10_000;

const BATCH_ROWS: usize = 1 << 16;

/// A sparse record takes a slot in every column, so the wider a table, the fewer rows a batch has.
pub(crate) const BATCH_CELLS: usize = 4 << 20;

pub(crate) fn batch_rows(columns: usize) -> usize {
    (BATCH_CELLS / columns.max(1)).clamp(1, BATCH_ROWS)
}
