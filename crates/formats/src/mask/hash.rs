//! The keyed hash of a value, which is that of its canonical text.

use std::fmt::Write;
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
pub(crate) fn hash_array(key: &HashKey, array: &ArrayRef) -> Result<ArrayRef, String> {
    // The cause may quote a value.
    let values = Values::of(array).map_err(|_| format!("a value of type {} cannot be read", array.data_type()))?;
    Ok(Arc::new(StringArray::from_iter((0..array.len()).map(|row| hash_value(key, &values.get(row))))))
}

/// For each row of a key's columns, 128 bits of a keyed hash; None where a part is null. Being of the canonical texts,
/// it outlasts a change of a column's type.
pub fn hash_keys(key: &HashKey, columns: &[ArrayRef]) -> Result<Vec<Option<u128>>, String> {
    let parts: Vec<Values> = columns.iter().map(Values::of).collect::<Result<_, _>>()?;
    // The null character sets these apart from the hashes that a hashed column stores.
    let mut text = String::from("\0");
    let hash = |row| {
        text.truncate(1);
        for part in &parts {
            let value = part.get(row);
            let value = canonical::text(&value)?;
            _ = write!(text, "{}:{value}", value.len());
        }
        Some(key.hash_to_u128(&text))
    };
    Ok((0..columns.first().map_or(0, |column| column.len())).map(hash).collect())
}
