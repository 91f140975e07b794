//! INT96, the timestamp of Hive and older Spark.
//!
//! Read as nanoseconds, which is the default, the 9999-12-31 that ends their open rows would wrap around silently.
//! So it is read as Iceberg reads it: an instant in microseconds.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use ziplake_history::event::timestamptz;

pub(super) fn as_micros(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    let mut leaves = metadata.parquet_schema().columns().iter().map(|leaf| leaf.physical_type() == Type::INT96);
    if !leaves.clone().any(|is_int96| is_int96) {
        return Ok(metadata);
    }
    let fields: Vec<_> = metadata.schema().fields().iter().map(|field| retyped(field, &mut leaves)).collect();
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
}

/// `leaves` says of each Parquet column, in the order of the schema, whether it is INT96.
fn retyped(field: &Field, leaves: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| retyped(field, leaves)).collect()),
        DataType::List(item) => DataType::List(retyped(item, leaves)),
        DataType::LargeList(item) => DataType::LargeList(retyped(item, leaves)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(retyped(item, leaves), *size),
        DataType::Map(entries, sorted) => DataType::Map(retyped(entries, leaves), *sorted),
        _ if leaves.next() == Some(true) => timestamptz(),
        other => other.clone(),
    };
    Arc::new(field.clone().with_data_type(data_type))
}
