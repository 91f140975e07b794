//! The keyword arguments of `open` and `ingest`, which come as a `dict` with every one of their names.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use ziplake_engine::{Config, Ingest};

use crate::errors::InvalidInputError;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct OpenOptions {
    pub location: PathBuf,
    catalog: Option<String>,
    create: bool,
    memory: Option<u64>,
    cache_size: Option<u64>,
    /// In seconds.
    pub max_staleness: f64,
}

impl OpenOptions {
    /// Whether the store or the catalog is across a network.
    pub fn is_remote(&self) -> bool {
        let is_server = |url: &String| !url.starts_with("sqlite:");
        self.location.to_string_lossy().contains("://") || self.catalog.as_ref().is_some_and(is_server)
    }

    pub fn config(&self) -> Config {
        let mut config = Config::default();
        (config.catalog, config.create) = (self.catalog.clone(), self.create);
        config.memory_bytes = self.memory.unwrap_or(config.memory_bytes);
        config.cache_bytes = self.cache_size.unwrap_or(config.cache_bytes);
        config
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct IngestOptions {
    key: Option<Vec<String>>,
    at: Option<String>,
    dump: bool,
    replace: Option<String>,
    op_column: Option<String>,
    time_column: Option<String>,
    sequence_column: Option<String>,
    deleted_column: Option<String>,
    source_table: Option<String>,
    rename: BTreeMap<String, String>,
    on_error: String,
    defer: bool,

    grain: Option<String>,
    timezone: Option<String>,
    rollover: Option<String>,
    on_delete: Option<String>,
    order: Option<String>,
    untracked: Option<Vec<String>>,
    exclude_columns: Option<Vec<String>>,
    hash_columns: Option<Vec<String>>,
    valid_columns: Option<Vec<String>>,
    properties: BTreeMap<String, String>,

    format: Option<String>,
    encoding: Option<String>,
    delimiter: Option<String>,
    columns: Option<Vec<String>>,
    date_order: Option<String>,
    decimal_comma: bool,
}

impl TryFrom<IngestOptions> for Ingest {
    type Error = PyErr;

    fn try_from(given: IngestOptions) -> PyResult<Ingest> {
        let mut options = Ingest::default();
        options.quarantine = match &given.on_error[..] {
            "fail" => false,
            "quarantine" => true,
            other => {
                return Err(InvalidInputError::new_err(format!(
                    "`on_error` cannot be {other:?}: use fail or quarantine"
                )));
            }
        };
        (options.at, options.dump, options.replace, options.defer) = (given.at, given.dump, given.replace, given.defer);
        (options.op_column, options.time_column) = (given.op_column, given.time_column);
        (options.sequence_column, options.deleted_column) = (given.sequence_column, given.deleted_column);
        (options.source_table, options.rename) = (given.source_table, given.rename.into_iter().collect());

        let rules = &mut options.rules;
        (rules.key, rules.grain, rules.timezone) = (given.key.unwrap_or_default(), given.grain, given.timezone);
        (rules.rollover, rules.on_delete, rules.order) = (given.rollover, given.on_delete, given.order);
        (rules.untracked, rules.valid_columns, rules.properties) =
            (given.untracked, given.valid_columns, given.properties);
        (rules.exclude_columns, rules.hash_columns) = (given.exclude_columns, given.hash_columns);

        let ascii = |mark: String| match mark.as_bytes() {
            &[mark] => Ok(mark),
            _ => Err(InvalidInputError::new_err("`delimiter` must be one ASCII character")),
        };
        let reading = &mut options.reading;
        (reading.format, reading.encoding, reading.columns) = (given.format, given.encoding, given.columns);
        (reading.date_order, reading.decimal_comma) = (given.date_order, given.decimal_comma);
        reading.delimiter = given.delimiter.map(ascii).transpose()?;
        Ok(options)
    }
}
