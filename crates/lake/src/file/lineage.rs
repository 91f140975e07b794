//! Row lineage, of Iceberg's format version 3: each row has an id, and the sequence number of its last change.
//!
//! A new row inherits both from its manifest entry, and its file stores neither. A job that moves rows to another file
//! stores both, as that file's last two columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use iceberg::metadata_columns::{
    RESERVED_COL_NAME_LAST_UPDATED_SEQUENCE_NUMBER as LAST_UPDATED, RESERVED_COL_NAME_ROW_ID as ROW_ID,
    RESERVED_FIELD_ID_LAST_UPDATED_SEQUENCE_NUMBER, RESERVED_FIELD_ID_ROW_ID,
};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::Entry;

pub const NAMES: [&str; 2] = [ROW_ID, LAST_UPDATED];

pub fn fields() -> [FieldRef; 2] {
    [(ROW_ID, RESERVED_FIELD_ID_ROW_ID), (LAST_UPDATED, RESERVED_FIELD_ID_LAST_UPDATED_SEQUENCE_NUMBER)].map(
        |(name, id)| {
            let metadata = [(PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string())];
            Arc::new(Field::new(name, DataType::Int64, true).with_metadata(metadata.into()))
        },
    )
}

/// The lineage of `rows` of `file`: what it has `stored`, and for each null there, what the row inherits.
pub fn complete(file: &Entry, rows: &[u32], [ids, updates]: [&ArrayRef; 2]) -> [ArrayRef; 2] {
    // From the upgrade of a table to its next commit, its files have no ids.
    let first_id = file.file.first_row_id();
    let ids = ids.as_primitive::<Int64Type>().iter().zip(rows);
    let ids = ids.map(|(stored, &row)| stored.or_else(|| first_id?.checked_add(row.into())));
    let updates = updates.as_primitive::<Int64Type>().iter().map(|stored| stored.or(first_id.and(file.sequence)));
    [Arc::new(Int64Array::from_iter(ids)), Arc::new(Int64Array::from_iter(updates))]
}
