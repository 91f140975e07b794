//! Gives a query's rows the types that ziplake's tables have, which every output and client knows.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Field, Schema, SchemaRef, TimeUnit};
use itertools::Itertools;
use ziplake_history::event::timestamptz;

use crate::error::{Error, Result};
use crate::syntax::result_names::unique;

/// With no name twice, since JSON would lose one of the values.
pub(crate) fn schema(planned: &Schema) -> SchemaRef {
    let mut taken = HashSet::new();
    let field = |field: &Arc<Field>| {
        let plain = Field::new(unique(field.name(), &mut taken), plain_type(field.data_type()), true);
        match plain.data_type() {
            DataType::FixedSizeBinary(16) => {
                plain.with_metadata([("ARROW:extension:name".into(), "arrow.uuid".into())].into())
            }
            _ => plain,
        }
    };
    Arc::new(Schema::new(planned.fields().iter().map(field).collect_vec()))
}

/// The schema for a run of a prepared statement, whose client has been told the `described` one.
pub(crate) fn as_described(now: &Schema, described: &Schema) -> Result<SchemaRef> {
    if !now.fields().iter().map(|field| field.name()).eq(described.fields().iter().map(|field| field.name())) {
        return Err(Error::invalid("the columns have changed since the statement was prepared; prepare it again"));
    }
    // A decimal's scale may follow from a parameter's value, and no client depends on it.
    let field = |(now, described): (&Arc<Field>, &Arc<Field>)| {
        if now.data_type().is_decimal() && described.data_type().is_decimal() { now.clone() } else { described.clone() }
    };
    Ok(Arc::new(Schema::new(now.fields().iter().zip(described.fields()).map(field).collect_vec())))
}

pub(crate) fn plain_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Null | Utf8View | LargeUtf8 => Utf8,
        Binary | BinaryView => LargeBinary,
        Int8 | Int16 | UInt8 | UInt16 => Int32,
        UInt32 | UInt64 => Int64,
        Float16 => Float32,
        Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(_, None) => Timestamp(TimeUnit::Microsecond, None),
        Timestamp(_, Some(_)) => timestamptz(),
        Duration(_) => Duration(TimeUnit::Microsecond),
        Dictionary(_, values) => plain_type(values),
        other => other.clone(),
    }
}

pub(crate) fn conform(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let column = |(column, field): (&ArrayRef, &Arc<Field>)| match column.data_type() == field.data_type() {
        true => Ok(column.clone()),
        false => cast_with_options(column, field.data_type(), &strict),
    };
    let columns: Vec<ArrayRef> = rows.columns().iter().zip(schema.fields()).map(column).try_collect()?;
    // Arrow's arithmetic stops only at 128 bits, and a decimal with a digit too many would be printed without it.
    for decimals in columns.iter().filter_map(|column| column.as_primitive_opt::<Decimal128Type>()) {
        let precision = decimals.precision();
        let overflow = |_| Error::invalid(format!("overflow: a decimal has more than {precision} digits"));
        decimals.validate_decimal_precision(precision).map_err(overflow)?;
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
