//! Gives a zipper table another name. Only the catalog changes; the files stay in their folders.

use std::sync::Arc;

use itertools::Itertools;
use ziplake_lake::{Change, Error, Lake, Result, Staging, Table, TableName};
use ziplake_table::{LOG_SUFFIX, REJECTS_SUFFIX, property};
use ziplake_wording::operation;

use crate::names::check_table_name;

/// Renames the table with its log and its rejects. If the catalog renames one table at a time and this is interrupted,
/// the same call finishes it.
pub fn rename_table(lake: &Arc<Lake>, from: &TableName, to: &TableName) -> Result<()> {
    check_table_name(to)?;
    drop_stray_rejects(lake, to)?;
    let renames = remaining(lake, from, to)?;
    keep_former_name(lake, from)?;
    if !lake.catalog.rename_all(&renames)? {
        // Says which name is gone or taken, if one still is.
        remaining(lake, from, to)?;
        return Err(Error::Conflict(format!("another process changed {from} or {to} at the same time")));
    }
    lake.announce();
    Ok(())
}

/// An ingest that loses to a rename can leave an empty table of rejects under the old name, which is then in the way.
fn drop_stray_rejects(lake: &Lake, name: &TableName) -> Result<()> {
    let rejects = name.with_suffix(REJECTS_SUFFIX);
    let is_stray = |table: Table| table.text(property::FORMAT).is_some() && table.metadata.current_snapshot().is_none();
    if lake.find(&rejects)?.is_some_and(is_stray) && lake.catalog.pointer(name)?.is_none() {
        lake.drop_tables(&[rejects])
    } else {
        Ok(())
    }
}

/// A column that a token hides under the old name must stay hidden. A table too damaged to open can still be renamed.
fn keep_former_name(lake: &Arc<Lake>, name: &TableName) -> Result<()> {
    let log = match lake.find(&name.with_suffix(LOG_SUFFIX)) {
        Err(error) if error.is_damage() => None,
        found => found?,
    };
    let with_name = |log: &Table| {
        let name = name.to_string();
        let names = property::list(log.text(property::FORMER_NAMES)).chain([name.as_str()]).unique().join(",");
        Ok(Change { properties: [(property::FORMER_NAMES.to_owned(), names)].into(), ..Change::default() })
    };
    log.map_or(Ok(()), |log| Staging::new(lake, &log).commit(with_name).map(drop))
}

/// The renames that are still to be made, in order.
///
/// The log goes first, which keeps others from creating a table of the new name. The history goes last, which keeps
/// them from creating one of the old. Nothing else leaves a history without its log, so that marks an interrupted rename.
fn remaining(lake: &Lake, from: &TableName, to: &TableName) -> Result<Vec<(TableName, TableName)>> {
    let exists = |name: &TableName| Ok::<_, Error>(lake.catalog.pointer(name)?.is_some());
    let [log, rejects, history] =
        [LOG_SUFFIX, REJECTS_SUFFIX, ""].map(|suffix| (from.with_suffix(suffix), to.with_suffix(suffix)));
    let is_whole = exists(from)? && exists(&log.0)?;
    let is_log = from.table().ends_with(LOG_SUFFIX);
    let is_interrupted = !is_whole && !is_log && is_ziplakes(lake, from)? && is_ziplakes(lake, &log.1)?;
    if !is_whole && !is_interrupted {
        return Err(Error::NotFound(format!(
            "there is no zipper table {from}; {tables} lists them",
            tables = operation("tables", None, &[])
        )));
    }
    let has_rejects = exists(&rejects.0)?;
    let renames: Vec<_> =
        [is_whole.then_some(log), has_rejects.then_some(rejects), Some(history)].into_iter().flatten().collect();
    for (_, new) in renames.iter().rev() {
        if exists(new)? {
            return Err(Error::Invalid(format!("{from} cannot be renamed: the table {new} exists already")));
        }
    }
    Ok(renames)
}

fn is_ziplakes(lake: &Lake, name: &TableName) -> Result<bool> {
    Ok(lake.find(name)?.is_some_and(|table| table.text(property::KEY).is_some()))
}
