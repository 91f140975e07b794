//! The table that an input is read for.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Fields};

use crate::value::guess::Guess;
use crate::value::types::leaf_count;

/// A table's source columns, all nullable and with field ids.
#[derive(Debug, Clone, Default)]
pub struct Target {
    pub fields: Fields,
    /// Indices in `fields`.
    pub key: Vec<usize>,
    /// From an old or source name to the current one.
    pub aliases: HashMap<String, String>,
    /// The names of the columns that the table never stores.
    pub excluded: Vec<String>,
    /// The columns whose types were guessed, by index. A value that calls for another guess outgrows the table.
    pub guesses: HashMap<usize, Guess>,
    /// Those of them that are nested, and have parts that have held only nulls: their types, with `Null` for those parts.
    pub with_null_parts: HashMap<usize, DataType>,
}

impl Target {
    /// How many columns Parquet stores for the fields.
    pub(crate) fn width(&self) -> usize {
        self.fields.iter().map(|field| leaf_count(field.data_type())).sum()
    }
}
