//! Follows the tables that a log shows being created and renamed, at their place in it.

use super::interface::{Database, Renames, SchemaChange, TableOf, TablesOf};
use super::position::Position;
use super::renames::{rename_columns, rename_table};
use super::selection::{Selection, SourceName};
use crate::{Feed, Result};

pub(super) fn renames_a_loading_table<D: Database>(changes: &[SchemaChange], tables: &mut TablesOf<D>) -> bool {
    changes.iter().any(|change| match change {
        SchemaChange::TableRenamed { from: id, .. } | SchemaChange::ColumnsRenamed { table: id, .. } => {
            tables.following(id).is_some_and(|table| table.is_loading())
        }
        SchemaChange::Appeared(_) => false,
    })
}

/// `position` lies just before their transaction. Before a rename, all spools must have been committed there.
pub(super) fn follow<D: Database>(
    feed: &Feed,
    (selection, record): (&Selection, &str),
    changes: Vec<SchemaChange>,
    position: &D::Position,
    tables: &mut TablesOf<D>,
) -> Result<()> {
    for change in changes {
        match change {
            SchemaChange::Appeared(id) => adopt::<D>(&id, position, tables),
            SchemaChange::TableRenamed { from, to } => {
                if !follow_table_rename::<D>(feed, (selection, record), (&from, &to), position, tables)? {
                    adopt::<D>(&to, position, tables);
                }
            }
            SchemaChange::ColumnsRenamed { table: id, renames } => {
                // Also for a table that is parked or waiting, as its next load will find the new names.
                for table in tables.all.iter_mut().filter(|table| table.is_for(&id)) {
                    follow_column_renames::<D>(feed, record, table, &renames, position)?;
                }
            }
        }
        tables.route();
    }
    Ok(())
}

/// A table that waits for its load takes changes from here on instead, and so has all of its history.
fn adopt<D: Database>(id: &str, position: &D::Position, tables: &mut TablesOf<D>) {
    let masked_names = tables.all.iter().flat_map(|table| table.masks.masked().iter().cloned()).collect();
    tables.all.iter_mut().filter(|table| table.is_for(id)).for_each(|table| table.masks.suspect(&masked_names));

    for table in tables.all.iter_mut().filter(|table| !table.standing.takes_changes() && !table.has_obstacle) {
        if let Some(source) = table.source.clone().filter(|source| source.id == id) {
            table.adopt(&source, position);
        }
    }
}

/// Says whether the history goes on under the new name. It does not if that name has a history of its own.
fn follow_table_rename<D: Database>(
    feed: &Feed,
    (selection, record): (&Selection, &str),
    (from, to): (&str, &str),
    position: &D::Position,
    tables: &mut TablesOf<D>,
) -> Result<bool> {
    let is_taken = tables.following(to).is_some();
    let Some(table) = tables.following(from).filter(|table| !is_taken && table.committed.is_some()) else {
        return Ok(false);
    };
    let new_name = SourceName { schema: None, table: to.to_owned() };
    // A table that has taken the rename already is now another of the old name.
    let state = table.state.as_mut().filter(|state| position.includes(&state.taken));
    let Some((settings, state)) = state.and_then(|state| Some((selection.settings(&new_name, &state.names)?, state)))
    else {
        return Ok(false);
    };
    let (name, keeps_name) = (settings.name.clone(), settings.name == table.destination.name());
    if !keeps_name
        && !matches!(feed.warehouse().table(&name), Err(error) if error.kind() == ziplake_engine::ErrorKind::NotFound)
    {
        return Ok(false);
    }

    // The state comes first. After a kill, the catalog then shows which name the table should have.
    to.clone_into(&mut state.id);
    state.names.push(new_name);
    table.commit_state(feed, record)?;
    (table.was_renamed, table.source) = (true, None);
    if !keeps_name {
        rename_table(feed, table, name.clone())?;
        tables.all.retain(|other| other.name() != name || other.was_renamed);
    }
    tables.is_catalog_outdated = true;
    Ok(true)
}

fn follow_column_renames<D: Database>(
    feed: &Feed,
    record: &str,
    table: &mut TableOf<D>,
    renames: &Renames,
    position: &D::Position,
) -> Result<()> {
    table.masks.rename(renames);
    let Some(state) = table.state.as_mut().filter(|_| table.committed.is_some()) else {
        table.masks.carry(renames, &mut table.destination);
        return Ok(());
    };
    let is_done =
        !position.includes(&state.taken) || state.columns_renamed_at.as_ref().is_some_and(|at| at.includes(position));
    if is_done {
        return Ok(());
    }
    state.columns_renamed_at = Some(position.clone());
    let definition = state.definition.clone();
    // A statement may spell a name in any letter case.
    let renames = renames.iter().cloned().map(|(old, new)| (table.destination.spelling_of(old), new)).collect();
    rename_columns(feed, record, table, &renames, definition)
}
