//! Reads old files under a newer schema: by field id, with nulls for what was added, and widened types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, SchemaRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::Result;

pub(crate) fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

/// `batch` under `schema`, which is its own or an evolution of it.
pub fn conform_batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if Arc::ptr_eq(batch.schema_ref(), schema) {
        return Ok(batch.clone());
    }
    let rows: ArrayRef = Arc::new(StructArray::from(batch.clone()));
    let rows = conform(&rows, &DataType::Struct(schema.fields().clone()))?;
    Ok(RecordBatch::try_new(schema.clone(), rows.as_struct().columns().to_vec())?)
}

/// `array` as the type `target`, which is its own or an evolution of it.
pub fn conform(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), target) {
        (source, _) if source == target => array.clone(),
        (DataType::Struct(stored), DataType::Struct(fields)) => {
            let child = |field: &Arc<Field>| {
                let same = |old: &Arc<Field>| {
                    field_id(old).map_or(old.name() == field.name(), |id| Some(id) == field_id(field))
                };
                match stored.iter().position(same) {
                    Some(index) => conform(array.as_struct().column(index), field.data_type()),
                    None => Ok(new_null_array(field.data_type(), array.len())),
                }
            };
            Arc::new(StructArray::try_new(fields.clone(), fields.iter().map(child).collect::<Result<_>>()?, nulls)?)
        }
        (DataType::List(_), DataType::List(element)) => {
            let list = array.as_list::<i32>();
            let values = conform(list.values(), element.data_type())?;
            Arc::new(ListArray::try_new(element.clone(), list.offsets().clone(), values, nulls)?)
        }
        (DataType::Map(..), DataType::Map(entry, sorted)) => {
            let map = array.as_map();
            let entries = conform(&(Arc::new(map.entries().clone()) as ArrayRef), entry.data_type())?;
            Arc::new(MapArray::try_new(
                entry.clone(),
                map.offsets().clone(),
                entries.as_struct().clone(),
                nulls,
                *sorted,
            )?)
        }
        _ => cast_with_options(array, target, &CastOptions { safe: false, ..CastOptions::default() })?,
    })
}
