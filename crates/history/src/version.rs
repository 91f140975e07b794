//! Versions as Arrow batches: the source's columns, `valid_from`, `valid_to`, and `is_deleted` if deletes are flagged.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Date32Array, TimestampMicrosecondArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Date32Type, Field, FieldRef, TimestampMicrosecondType};
use arrow::error::ArrowError;

use crate::event::{UTC, timestamptz, with_id};
use crate::{Grain, Instant, OnDelete, Result, Rules};

const IS_DELETED: &str = "is_deleted";
pub const FROM_ID: i32 = 1;
pub const TO_ID: i32 = 2;

/// The columns that follow the source's in a batch of versions, with the two validity columns under `names`.
pub fn version_fields(rules: &Rules, names: [&str; 2]) -> Vec<FieldRef> {
    let data_type = match rules.grain {
        Grain::Exact => timestamptz(),
        Grain::Day => DataType::Date32,
    };
    let validity = names
        .into_iter()
        .zip([FROM_ID, TO_ID])
        .map(|(name, id)| with_id(Field::new(name, data_type.clone(), false), id));
    let flag = (rules.on_delete == OnDelete::Flag).then(|| with_id(Field::new(IS_DELETED, DataType::Boolean, true), 3));
    validity.chain(flag).collect()
}

/// The values of a validity column.
pub fn instants(column: &ArrayRef) -> Result<ScalarBuffer<Instant>> {
    if let Some(times) = column.as_primitive_opt::<TimestampMicrosecondType>() {
        return Ok(times.values().clone());
    }
    let days = column.as_primitive_opt::<Date32Type>();
    let days = days.ok_or_else(|| ArrowError::SchemaError("a validity column is neither a time nor a date".into()))?;
    Ok(days.values().iter().map(|&day| Instant::from(day)).collect())
}

/// A validity column.
pub fn column(instants: Vec<Instant>, grain: Grain) -> ArrayRef {
    match grain {
        Grain::Exact => Arc::new(TimestampMicrosecondArray::from(instants).with_timezone(UTC)),
        Grain::Day => Arc::new(Date32Array::from_iter_values(instants.into_iter().map(|day| day as i32))),
    }
}
