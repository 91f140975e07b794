//! The tables and functions by which clients learn what there is.

mod information_schema;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::sqlparser::ast::Query;
use itertools::Itertools;

use crate::error::Result;
use crate::tables::Scope;

/// None if `path` names none of these.
pub(crate) fn table(scope: &Scope, path: &[&str]) -> Result<Option<RecordBatch>> {
    match path {
        ["information_schema", name] => information_schema::table(&scope.catalog, name),
        _ => Ok(None),
    }
}

pub(crate) fn function(_: &Scope, _: &str) -> Option<ScalarUDF> {
    None
}

pub(crate) fn rewrite(_: &Scope, _: &mut Query) -> Result<()> {
    Ok(())
}

pub(crate) fn text_table<const N: usize>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<RecordBatch> {
    let rows = rows.into_iter().collect_vec();
    let column = |at: usize| Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row[at]))) as ArrayRef;
    Ok(RecordBatch::try_from_iter(names.into_iter().zip((0..N).map(column)))?)
}
