//! Adopts a warehouse whose files were moved or copied by another tool. It is a copy from the old path to the new, for
//! which the data files are in place already.

use std::sync::Arc;

use iceberg::TableUpdate;
use itertools::Itertools;
use serde::Serialize;
use ziplake_lake::catalog::Replacement;
use ziplake_lake::store::Moved;
use ziplake_lake::transfer::{Existing, Meter, Transfer};
use ziplake_lake::{Change, Error, ErrorKind, Lake, Result, TableName};
use ziplake_table::{LOG_SUFFIX, Reader, property, zipper_name};

use crate::foreign_commits::foreign_commits;
use crate::request::Progress;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Relocated {
    /// A zipper table counts as one, with its log and its rejects.
    pub tables: u64,
    /// The tables that stay at their old path, each with the reason.
    pub skipped: Vec<String>,
}

/// All tables get their new pointers in one transaction. The old metadata stays, until maintenance sweeps it up.
pub fn relocate(reader: &Reader, progress: Option<&Progress>) -> Result<Relocated> {
    let lake = &reader.lake;
    if lake.catalog.writes_metadata() {
        return Err(Error::Invalid(
            "a REST catalog keeps its tables' metadata itself, so only it can move them".to_owned(),
        ));
    }
    // The old place may lie within the new.
    let is_gone =
        |pointer| lake.store.canonical(pointer).is_err() || matches!(lake.store.size(pointer), Err(Error::Missing(_)));
    let pointers = lake.catalog.pointers()?;
    let moved = pointers.iter().filter(|(_, pointer)| is_gone(pointer));
    let tables = moved.into_group_map_by(|(name, _)| zipper_name(name)).into_iter().sorted().collect_vec();

    let (mut report, mut replacements) = (Relocated::default(), Vec::new());
    for (done, (name, parts)) in tables.iter().enumerate() {
        progress.inspect(|tell| tell("relocating", done as u64, tables.len() as u64));
        match parts.iter().map(|(part, pointer)| adopt(reader, part, pointer)).collect::<Result<Vec<_>>>() {
            Ok(adopted) => {
                replacements.extend(adopted);
                report.tables += 1;
            }
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            Err(error) => report.skipped.push(format!("{name}: {error}")),
        }
    }
    if !replacements.is_empty() && !lake.catalog.replace_all(&replacements)? {
        return Err(Error::Conflict("a table changed meanwhile; is a process still using the old path?".to_owned()));
    }
    lake.announce();
    Ok(report)
}

fn adopt(reader: &Reader, name: &TableName, pointer: &str) -> Result<Replacement> {
    let to = &reader.lake;
    let absent = || Error::NotFound(format!("its metadata file {pointer} has not been moved to {}", to.store.root()));
    let moved = Moved::find(&to.store, pointer)?.ok_or_else(absent)?;
    let from = Lake::new(Arc::new(moved), to.catalog.clone(), 0);
    let transfer = Transfer { from: &from, to, is_in_place: true, meter: &Meter::new(|_| {}), cancel: &reader.cancel };

    let table = from.load_at(name, pointer)?;
    let mut existing = Existing {
        paths: to.store.list(&transfer.path(table.metadata.location())?)?.into_iter().collect(),
        ..Existing::default()
    };
    let adopted = transfer.table(&table, &mut existing)?;
    let of_log = name.without_suffix(LOG_SUFFIX).map(|_| foreign_commits(&from, &table)).transpose()?.flatten();
    let mut change = Change { properties: of_log.into_iter().collect(), ..Change::default() };
    let first_place = table.text(property::FIRST_PLACE).unwrap_or(from.store.root());
    change.properties.insert(property::FIRST_PLACE.to_owned(), first_place.to_owned());
    // It loses its metadata log, and must not pass for a copy that was never written to.
    if !table.metadata.metadata_log().is_empty() {
        change.updates.push(TableUpdate::RemoveProperties { removals: vec![property::COPIED_FROM.to_owned()] });
    }
    let adopted = transfer.finish(&adopted, change, pointer)?;
    Ok(Replacement { name: name.clone(), old: Some(pointer.to_owned()), new: Some(adopted.pointer), keeps_rows: true })
}
