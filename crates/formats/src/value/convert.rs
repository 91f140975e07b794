//! Whole arrays to a column's type, without loss.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, TimestampMicrosecondArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use arrow::error::ArrowError;
use arrow::json::writer::{EncoderOptions, make_encoder};
use chrono_tz::Tz;
use ziplake_history::event::timestamptz;

use super::Dialect;
use super::column::Column;
use super::declared::{self, Declared};
use super::types::type_name;
use crate::format::stamp::event_time;
use crate::value::cell::Value;

/// Typed text, such as keys on a command line, as an array of the field's type. Binary is in hex.
pub fn parse_values(texts: &[Option<&str>], field: &Field, zone: Tz) -> Result<ArrayRef, String> {
    let values = texts.iter().map(|text| text.map_or(Value::Null, |text| Value::Text(text.into())));
    build(values, field.data_type(), &Dialect { zone, ..Dialect::default() })
}

/// An array in the field's type, or an error that names the first value that would change.
///
/// Text is read as by [`parse_values`]. A date, or a timestamp without a zone, becomes an instant in `zone`.
pub fn convert(array: &ArrayRef, field: &Field, zone: Tz) -> Result<ArrayRef, String> {
    match (array.data_type(), field.data_type()) {
        (DataType::Boolean, to @ (DataType::Int32 | DataType::Int64)) => cast(array, to),
        (_, to) => to_type(array, to, &Dialect { zone, ..Dialect::default() }),
    }
}

/// Times at which to look at a history. They are read as events' times are, without their digits below a microsecond:
/// no version starts between two microseconds.
pub fn instants(array: &ArrayRef, zone: Tz) -> Result<TimestampMicrosecondArray, String> {
    let dialect = &Dialect { zone, ..Dialect::default() };
    let converted = to_type(array, &timestamptz(), dialect).or_else(|_| {
        let values = Values::of(array)?;
        let rounded = |value| event_time(&value, dialect).ok().flatten().map_or(value, Value::Instant);
        build((0..array.len()).map(|row| rounded(values.get(row))), &timestamptz(), dialect)
    })?;
    Ok(converted.as_primitive().clone())
}

pub(crate) fn build<'a>(
    values: impl Iterator<Item = Value<'a>>,
    to: &DataType,
    dialect: &Dialect,
) -> Result<ArrayRef, String> {
    let mut column = Column::new(to);
    for value in values {
        column.push(&value, &Declared::Any, dialect).ok_or_else(|| value.misfit(to, dialect))?;
    }
    column.finish().map_err(cause)
}

fn cause(error: ArrowError) -> String {
    error.to_string()
}

fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, String> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() }).map_err(cause)
}

/// Whether Arrow's cast keeps every value of `from`, so that none needs a look.
pub(crate) fn always_fits(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Null, _) => true,
        (Int8 | Int16 | UInt8 | UInt16, Int32 | Int64) | (Int32 | UInt32, Int64) => true,
        (Float16, Float32) | (Float16 | Float32 | Int32, Float64) => true,
        (UInt64, Decimal128(20.., 0)) => true,
        (Decimal128(narrow, scale), Decimal128(wide, new_scale)) => narrow <= wide && scale == new_scale,
        (LargeUtf8 | Utf8View, Utf8) | (Binary | BinaryView | FixedSizeBinary(_), LargeBinary) => true,
        (Timestamp(unit, from), Timestamp(TimeUnit::Microsecond, to)) => {
            *unit != TimeUnit::Nanosecond && from.is_some() == to.is_some()
        }
        _ => from == to,
    }
}

pub(crate) fn to_type(array: &ArrayRef, to: &DataType, dialect: &Dialect) -> Result<ArrayRef, String> {
    use DataType::*;
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(array.clone()),
        (Null, _) => Ok(new_null_array(to, array.len())),
        (from, _) if always_fits(from, to) => cast(array, to),
        (Dictionary(_, values), _) => to_type(&cast(array, values)?, to, dialect),
        (Int64, Int32) if let Ok(narrow) = cast(array, to) => Ok(narrow),
        (LargeList(item) | FixedSizeList(item, _), _) => to_type(&cast(array, &List(item.clone()))?, to, dialect),
        (List(_), List(item)) => {
            let list = array.as_list::<i32>();
            let (offsets, items) = used(list.offsets(), list.values());
            let items = to_type(&items, item.data_type(), dialect)?;
            Ok(Arc::new(ListArray::try_new(item.clone(), offsets, items, list.nulls().cloned()).map_err(cause)?))
        }
        (Map(..), Map(entry, sorted)) if let Struct(fields) = entry.data_type() => {
            let map = array.as_map();
            let (offsets, entries) = used(map.offsets(), map.entries());
            let pair = entries.as_struct().columns().iter().zip(fields);
            let pair = pair.map(|(half, field)| to_type(half, field.data_type(), dialect)).collect::<Result<_, _>>()?;
            let entries = StructArray::try_new(fields.clone(), pair, None).map_err(cause)?;
            Ok(Arc::new(
                MapArray::try_new(entry.clone(), offsets, entries, map.nulls().cloned(), *sorted).map_err(cause)?,
            ))
        }
        (Struct(own), Struct(fields)) => {
            if let Some(extra) = own.iter().find(|field| fields.find(field.name()).is_none()) {
                return Err(format!("the field {} is not in {}", extra.name(), type_name(to)));
            }
            let members = fields.iter().map(|field| match array.as_struct().column_by_name(field.name()) {
                Some(member) => to_type(member, field.data_type(), dialect),
                None => Ok(new_null_array(field.data_type(), array.len())),
            });
            let members = members.collect::<Result<_, _>>()?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), members, array.nulls().cloned()).map_err(cause)?))
        }
        _ => {
            let values = Values::of(array)?;
            build((0..array.len()).map(|row| values.get(row)), to, dialect)
        }
    }
}

/// The items that a slice of a list array reaches, so that those of other rows cannot fail it.
pub(crate) fn used(offsets: &OffsetBuffer<i32>, items: &dyn Array) -> (OffsetBuffer<i32>, ArrayRef) {
    let (first, last) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    (OffsetBuffer::from_lengths(offsets.lengths()), items.slice(first, last - first))
}

/// An array of any type, read a value at a time.
pub(crate) struct Values {
    array: ArrayRef,
    read: for<'a> fn(&'a dyn Array, usize, &DataType) -> Value<'a>,
    original: DataType,
}

impl Values {
    pub fn of(array: &ArrayRef) -> Result<Values, String> {
        use DataType::*;
        let original = array.data_type().clone();
        let via = |to: DataType, read| Ok(Values { array: cast(array, &to)?, read, original: original.clone() });
        match &original {
            Dictionary(_, values) => Values::of(&cast(array, values)?),
            Boolean => via(Boolean, |array, row, _| Value::Boolean(array.as_boolean().value(row))),
            Float64 => via(Float64, |array, row, _| Value::Float(array.as_primitive::<Float64Type>().value(row))),
            Decimal128(..) => via(original.clone(), |array, row, _| {
                let decimals = array.as_primitive::<Decimal128Type>();
                Value::Decimal(decimals.value(row), decimals.scale().into())
            }),
            Int32 | Int64 => via(Int64, |array, row, _| Value::Decimal(integer(array, row), 0)),
            number if number.is_numeric() => via(Utf8, |array, row, _| Value::Number(text(array, row).into())),
            Date32 | Date64 => via(Date32, |array, row, _| Value::Date(array.as_primitive::<Date32Type>().value(row))),
            Timestamp(..) | Time32(_) | Time64(_) => via(Int64, |array, row, original| match original {
                Timestamp(unit, zone) => {
                    declared::timestamp(array.as_primitive::<Int64Type>().value(row), nanos_in(unit), zone.is_some())
                }
                Time32(unit) | Time64(unit) => declared::time_of_day(integer(array, row) * i128::from(nanos_in(unit))),
                _ => Value::Null,
            }),
            FixedSizeBinary(16) => via(original.clone(), |array, row, _| {
                uuid::Uuid::from_slice(array.as_fixed_size_binary().value(row)).map_or(Value::Null, Value::Uuid)
            }),
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
                via(LargeBinary, |array, row, _| Value::Bytes(array.as_binary::<i64>().value(row).into()))
            }
            nested if nested.is_nested() => Values::of(&json_text(array).map_err(cause)?),
            _ => via(Utf8, |array, row, _| Value::Text(text(array, row).into())),
        }
    }

    pub fn get(&self, row: usize) -> Value<'_> {
        if self.array.is_null(row) { Value::Null } else { (self.read)(&self.array, row, &self.original) }
    }
}

fn integer(array: &dyn Array, row: usize) -> i128 {
    array.as_primitive::<Int64Type>().value(row).into()
}

fn text(array: &dyn Array, row: usize) -> &str {
    array.as_string::<i32>().value(row)
}

fn nanos_in(unit: &TimeUnit) -> declared::Unit {
    match unit {
        TimeUnit::Second => 1000 * declared::MILLIS,
        TimeUnit::Millisecond => declared::MILLIS,
        TimeUnit::Microsecond => declared::MICROS,
        TimeUnit::Nanosecond => declared::NANOS,
    }
}

pub(crate) fn json_text(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let field = Arc::new(Field::new("", array.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, array, &options)?;
    let texts = (0..array.len()).map(|row| {
        array.is_valid(row).then(|| {
            let mut json = Vec::new();
            encoder.encode(row, &mut json);
            String::from_utf8_lossy(&json).into_owned()
        })
    });
    Ok(Arc::new(texts.collect::<StringArray>()))
}
