//! `information_schema`.

use arrow::array::RecordBatch;
use ziplake_table::{LOG_SUFFIX, REJECTS_SUFFIX};

use super::text_table;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::tables::{DATABASE, HISTORY_SUFFIX};

pub(super) fn table(catalog: &Catalog, name: &str) -> Result<Option<RecordBatch>> {
    if name != "tables" {
        return Ok(None);
    }
    let names = catalog.names()?;
    let rows = names.iter().filter_map(|name| name.rsplit_once('.')).flat_map(|(namespace, table)| {
        ["", HISTORY_SUFFIX, LOG_SUFFIX, REJECTS_SUFFIX]
            .map(|suffix| [DATABASE.into(), namespace.into(), format!("{table}{suffix}"), "BASE TABLE".into()])
    });
    text_table(["table_catalog", "table_schema", "table_name", "table_type"], rows).map(Some)
}
