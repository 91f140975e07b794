//! Renames stored tables and their columns as the source has renamed its own, so that their history goes on.
//!
//! This is done only while no table has changes in its spool or a load under way, as those go by the old names.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::interface::{Database, Renames, TableOf};
use super::planning::{Catalog, Planned};
use super::position::Position;
use super::table::Table;
use crate::{Error, Feed, Result};

/// A table's place in the list, the renames of its columns, and its definition after them.
pub(super) type ColumnRenames<T> = (usize, Renames, T);

pub(super) fn of_columns<D: Database>(
    database: &D,
    catalog: &Catalog<D::Definition>,
    tables: &[TableOf<D>],
) -> Vec<ColumnRenames<D::Definition>> {
    let by_id: HashMap<&str, _> = catalog.iter().map(|source| (&source.id[..], source)).collect();
    let of_table = |(place, table): (usize, &TableOf<D>)| {
        let state = table.state.as_ref().filter(|_| !table.is_resting_after_fault())?;
        let (renames, definition) =
            database.renamed_columns(&state.definition, &by_id.get(&state.id[..])?.definition)?;
        Some((place, renames, definition))
    };
    tables.iter().enumerate().filter_map(of_table).collect()
}

/// Each table's place in the list, and its new name.
///
/// Where a name has passed from one of the source's tables to another, as when a migration swaps in a copy, the
/// history stays with the name.
pub(super) fn of_tables<D: Database>(
    feed: &Feed,
    planned: &[Planned<D::Definition>],
    tables: &[TableOf<D>],
) -> Result<Vec<(usize, String)>> {
    let wanted: HashSet<&str> = planned.iter().map(|planned| planned.plan.destination.name()).collect();
    let mut renames = Vec::new();
    for (place, table) in tables.iter().enumerate().filter(|(_, table)| !wanted.contains(table.name())) {
        let id = table.state.as_ref().map(|state| &state.id);
        let Some(Planned { plan, obstacle: None }) = planned.iter().find(|other| Some(&other.plan.source.id) == id)
        else {
            continue;
        };
        if plan.destination.view(feed)?.is_none() {
            renames.push((place, plan.destination.name().to_owned()));
        }
    }
    Ok(renames)
}

pub(super) fn rename_table<P: Position, T: Serialize + DeserializeOwned>(
    feed: &Feed,
    table: &mut Table<P, T>,
    name: String,
) -> Result<()> {
    feed.warehouse().rename_table(table.name(), &name)?;
    tracing::info!(table = table.name(), "the table is now {name}");
    table.destination.settings.name = name;
    Ok(())
}

/// They commit together with the table's state, as it is now. If the table refuses them, it is parked.
pub(super) fn rename_columns<P: Position, T: Serialize + DeserializeOwned>(
    feed: &Feed,
    record: &str,
    table: &mut Table<P, T>,
    renames: &Renames,
    definition: T,
) -> Result<()> {
    let Some(state) = &mut table.state else { return Ok(()) };
    let settings = &mut table.destination.settings;
    for (patterns, names) in [(&mut settings.excluded, &mut state.excluded), (&mut settings.hashed, &mut state.hashed)]
    {
        let carried =
            Vec::from_iter(renames.iter().filter(|(old, _)| patterns.matches(old)).map(|(_, new)| new.clone()));
        patterns.0.extend_from_slice(&carried);
        names.extend(carried);
    }
    for column in &mut state.key {
        *column = renames.iter().find(|(old, _)| old == column).map_or(&*column, |(_, new)| new).clone();
    }
    table.destination.key.clone_from(&state.key);
    let former = std::mem::replace(&mut state.definition, definition);

    let checkpoint = table.checkpoint(feed, record)?;
    let committed = checkpoint.to.clone();
    match feed.warehouse().rename_source_columns(table.name(), renames, checkpoint).map_err(Error::of_commit) {
        Ok(()) => {
            renames.iter().for_each(|(old, new)| tracing::info!(table = table.name(), "the column {old} is now {new}"));
            table.committed = Some(committed);
            table.destination.rename_types(renames);
        }
        Err(Error::Refused(cause)) => {
            if let Some(state) = &mut table.state {
                state.definition = former;
            }
            table.park(cause);
        }
        Err(error) => return Err(error),
    }
    Ok(())
}
