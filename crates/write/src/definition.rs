//! Changes what a table is, in its metadata alone: its settings, its rules and its columns.

use std::collections::BTreeMap;

use iceberg::TableUpdate;
use ziplake_lake::{Change, Error, Lake, Result, Staging, Table};
use ziplake_table::{Reader, Zipper, property, settings};
use ziplake_wording::operation;

use crate::choices::{check_rules, check_setting};
use crate::iceberg_version;
/// Both tables get every setting: Iceberg's own apply to each, and ziplake's are read from the history.
pub(crate) fn set(
    lake: &std::sync::Arc<Lake>,
    zipper: &Zipper,
    set: &BTreeMap<String, String>,
    unset: &[String],
) -> Result<()> {
    if set.is_empty() && unset.is_empty() {
        return Ok(());
    }
    set.keys().chain(unset).try_for_each(|name| check_setting(name))?;
    if let Some(name) = unset.iter().find(|name| zipper.history.text(name).or(zipper.log.text(name)).is_none()) {
        return Err(Error::Invalid(format!("{} has no property {name} to unset", zipper.name())));
    }
    let mut set = set.clone();
    let upgrade = set.remove(iceberg_version::SETTING).map(|text| iceberg_version::upgrade(&zipper.log, &text));
    let is_upgrade = upgrade.is_some();
    let mut updates = vec![
        TableUpdate::RemoveProperties { removals: unset.to_vec() },
        TableUpdate::SetProperties { updates: set.into_iter().collect() },
    ];
    updates.extend(upgrade.transpose()?);
    let altered = Zipper::new(zipper.log.with_updates(&updates)?, zipper.history.with_updates(&updates)?)?;
    settings::check(&altered)?;
    if is_upgrade {
        check_rules(&altered)?;
    }
    let mut change = Change { updates: updates.clone(), ..Change::default() };
    let reorders = altered.rules.skew != zipper.rules.skew;
    if reorders {
        change.properties.extend([next_generation(zipper)?]);
    }
    Staging::new(lake, &zipper.log).commit(|log| match reorders {
        true => check_same_definition(zipper, log).map(|()| change.clone()),
        false => Ok(change.clone()),
    })?;
    Staging::new(lake, &zipper.history).commit(|history| {
        // The upgrade's snapshot gives the rows their ids, and turns position-delete files into deletion vectors.
        let same_rows = is_upgrade && altered.history.is_v3() && !history.is_v3() && history.sequence() > 0;
        Ok(Change { updates: updates.clone(), same_rows, ..Change::default() })
    })?;
    Ok(())
}

/// The index of one of the source's columns.
pub(crate) fn source_column(zipper: &Zipper, name: &str) -> Result<usize> {
    let own = || {
        Error::Invalid(format!(
            "{name} is ziplake's own column; {rebuild} changes those",
            rebuild = operation("rebuild", None, &[])
        ))
    };
    Some(zipper.column(name)?).filter(|&column| column < zipper.source.len()).ok_or_else(own)
}

/// Fails if the log's columns or rules are no longer those that a change was worked out from.
pub(crate) fn check_same_definition(zipper: &Zipper, log: &Table) -> Result<()> {
    let definition = |log: &Table| {
        let texts = [property::GENERATION, property::GUESSED, property::EXCLUDE_COLUMNS, property::HASH_COLUMNS]
            .map(|name| log.text(name).map(str::to_owned));
        (log.metadata.current_schema_id(), texts)
    };
    match definition(log) == definition(&zipper.log) {
        true => Ok(()),
        false => Err(Error::Conflict(format!("another process altered {} at the same time", zipper.name()))),
    }
}

pub(crate) fn redefine(reader: &Reader, zipper: &Zipper, updates: &[TableUpdate]) -> Result<()> {
    redefine_if(reader, zipper, updates, |_| Ok(()))
}

/// `allows` is asked of the very log that the commit follows, so no append can slip in between.
pub(crate) fn redefine_if(
    reader: &Reader,
    zipper: &Zipper,
    updates: &[TableUpdate],
    allows: impl Fn(&Table) -> Result<()>,
) -> Result<()> {
    check_rules(&Zipper::new(zipper.log.with_updates(updates)?, zipper.history.clone())?)?;
    let change = Change { updates: updates.to_vec(), ..Change::default() };
    Staging::new(&reader.lake, &zipper.log)
        .commit(|log| check_same_definition(zipper, log).and_then(|()| allows(log)).map(|()| change.clone()))
        .map(drop)
}

/// The property that makes the history count as empty until it is zipped anew.
pub fn next_generation(zipper: &Zipper) -> Result<(String, String)> {
    if zipper.frozen.is_some() {
        return Err(Error::Invalid(format!(
            "the log of {} has expired in part (ziplake.retain.changes), so its history cannot be rebuilt",
            zipper.name()
        )));
    }
    let generation = zipper.log.property::<u64>(property::GENERATION)?.unwrap_or_default();
    Ok((property::GENERATION.to_owned(), (generation + 1).to_string()))
}
