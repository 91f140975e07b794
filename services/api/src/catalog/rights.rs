//! What a token for some tables may do in the catalog. A client reads a table's files itself, so no column of a table
//! that it has loaded can be hidden from it.

use ziplake_engine::LOG_SUFFIX;
use ziplake_engine::access::{Access, zipper_name};
use ziplake_engine::source::SourceRecord;
use ziplake_lake::{Lake, TableName};

use super::zipper::REJECTS_SUFFIX;
use crate::failure::{Failure, Reply};
use crate::permissions::check_table;

/// Refuses a table that has hidden columns, or the rejects and the source's record, which may quote them.
pub(super) fn check_nothing_is_hidden(lake: &Lake, access: &Access, name: &TableName) -> Reply<()> {
    if access.hide.is_empty() {
        return Ok(());
    }
    let whole = zipper_name(name);
    let with_columns =
        lake.find(&whole.with_suffix(LOG_SUFFIX))?.map_or_else(|| lake.find(name), |log| Ok(Some(log)))?;
    let Some(table) = with_columns else { return Ok(()) };
    if let Some(record) = SourceRecord::of(&table)?
        && let Some(followed) =
            record.current.iter().chain(record.behind.keys()).find(|table| access.hiding_in(table).next().is_some())
    {
        return Err(Failure::forbidden(format!("this token hides columns of {followed}, and {name} may quote them")));
    }
    let quotes_values = name.table().ends_with(REJECTS_SUFFIX) && access.hides_text_of(&table);
    match quotes_values || access.hides_columns_of(&table).map_err(Failure::forbidden)? {
        true => Err(Failure::forbidden(format!(
            "this token hides columns of {whole}, so it reads that table by SQL or lookups"
        ))),
        false => Ok(()),
    }
}

/// For a table that a request's body names.
pub(super) fn check_change(lake: &Lake, access: &Access, name: &TableName) -> Reply<()> {
    check_table(access, &zipper_name(name).to_string(), false)?;
    check_nothing_is_hidden(lake, access, name)
}
