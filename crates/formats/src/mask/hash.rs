//! The keyed hash of a value, which is that of its canonical text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};

use super::canonical;
use super::key::HashKey;
use crate::value::cell::Value;
use crate::value::convert::Values;

/// None for a null.
pub(crate) fn hash_value(key: &HashKey, value: &Value) -> Option<String> {
    canonical::text(value).map(|text| key.hash_text(&text))
}

/// The strings that a hashed column stores for these values.
pub fn hash_array(key: &HashKey, array: &ArrayRef) -> Result<ArrayRef, String> {
    // The cause may quote a value.
    let values = Values::of(array).map_err(|_| format!("a value of type {} cannot be read", array.data_type()))?;
    Ok(Arc::new(StringArray::from_iter((0..array.len()).map(|row| hash_value(key, &values.get(row))))))
}
