//! The tables and functions by which clients learn what there is: `information_schema`, and the part of PostgreSQL's
//! `pg_catalog` that drivers and tools ask for.

mod absent;
mod functions;
mod information_schema;
mod listing;
mod names;
mod pg_catalog;
mod pg_tables;
mod rewrite;
mod row_function;
mod rows;
mod spellings;
mod template;
mod types;

use arrow::array::RecordBatch;
use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::sqlparser::ast::Query;

use self::listing::Listing;
pub(crate) use self::listing::on_search_path;
pub(crate) use self::names::DATABASE;
pub(crate) use self::rows::text_table;
pub use self::types::{PgType, array_elements};
use crate::catalog::Catalog;
use crate::error::{Error, ErrorKind, Result};
use crate::settings::Settings;

/// None if `path` names none of these.
pub(crate) fn table(catalog: &Catalog, settings: &Settings, path: &[&str]) -> Result<Option<RecordBatch>> {
    let listing = || Listing::new(catalog, settings);
    let (namespace, name, found) = match *path {
        [namespace @ "information_schema", name] => (namespace, name, information_schema::table(name, &listing()?)?),
        [.., name] if is_of_pg_catalog(catalog, path) => ("pg_catalog", name, pg_catalog::table(name, &listing()?)?),
        _ => return Ok(None),
    };
    let missing = || Error::new(ErrorKind::UnknownTable, format!("ziplake's {namespace} has no table {name}"));
    found.map(Some).ok_or_else(missing)
}

/// A bare name is one only if no user's table has it.
fn is_of_pg_catalog(catalog: &Catalog, path: &[&str]) -> bool {
    let is_taken = |bare: &str| {
        let has_it = |name: &String| name.rsplit('.').next().is_some_and(|own| own.eq_ignore_ascii_case(bare));
        catalog.names().is_ok_and(|names| names.iter().any(has_it))
    };
    match *path {
        ["pg_catalog", _] => true,
        [bare] => bare.starts_with("pg_") && names::system_oid(bare).is_some() && !is_taken(bare),
        _ => false,
    }
}

pub(crate) fn function(catalog: &Catalog, settings: &Settings, name: &str) -> Option<ScalarUDF> {
    functions::function(name, || Listing::new(catalog, settings))
}

/// Puts what PostgreSQL's clients write in words that DataFusion knows.
pub(crate) fn rewrite(catalog: &Catalog, query: &mut Query) -> Result<()> {
    rewrite::rewrite(query, &|path| is_of_pg_catalog(catalog, path))
}
