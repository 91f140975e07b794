//! Reads old files under a newer schema: by field id, with nulls for what was added, and widened types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use crate::Result;

pub(crate) fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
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
