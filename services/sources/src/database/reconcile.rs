//! Holds the stored tables against the database's catalog: which are new, gone, mended, or changed by a migration.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem;

use itertools::Itertools;
use ziplake_engine::{View, source};

use super::checkpoint::Progress;
use super::interface::{Database, Plan, TableOf};
use super::planning::{Catalog, Planned};
use super::selection::SourceName;
use super::standing::{Reread, Standing};
use super::table::{Table, stored_state};
use crate::{Error, Feed, Result};

/// What the source's checkpoints say of its tables.
pub(super) struct Known<'a, P> {
    /// The standings at the checkpoint from which this run started.
    pub at_start: &'a BTreeMap<String, Standing>,
    /// The latest one. None for the first catalog that the source ever sees, for which its patterns were written.
    pub saved: Option<&'a Progress<P>>,
}

pub(super) fn reconcile<D: Database>(
    database: &D,
    feed: &Feed,
    (catalog, planned): (&Catalog<D::Definition>, Vec<Planned<D::Definition>>),
    known: &Known<D::Position>,
    tables: &mut Vec<TableOf<D>>,
) -> Result<()> {
    let followed = planned.iter().filter(|planned| planned.obstacle.is_none());
    database.release_all_but(catalog, &followed.map(|planned| &planned.plan.source.id[..]).collect())?;

    let masked_names = masked_names::<D>(&planned, known, tables);
    let mut others: HashMap<_, _> =
        mem::take(tables).into_iter().map(|table| (table.name().to_owned(), table)).collect();
    for Planned { plan, obstacle } in planned {
        let mut table =
            others.remove(plan.destination.name()).unwrap_or_else(|| Table::new(feed, plan.destination.clone()));
        let is_first_sight = table.source.is_none();
        let is_unseen = is_first_sight || table.has_obstacle;
        if let Some(saved) = known.saved.filter(|_| is_first_sight && table.masks.is_empty()) {
            table.masks = saved.masks.get(table.name()).cloned().unwrap_or_default();
        }
        table.destination.update(plan.destination.clone());
        table.masks.apply_carried(&mut table.destination);
        // The log will tell when the key's columns got their present names.
        if let Some(state) = table.state.as_ref().filter(|_| D::LOGS_MIGRATIONS && table.standing.takes_changes()) {
            table.destination.key.clone_from(&state.key);
            if obstacle.is_none() {
                warn_of_other_key(feed, &state.key, &plan);
            }
        }
        if let Some(caveat) = &plan.source.caveat
            && table.source.as_ref().is_none_or(|known| known.caveat.is_none())
        {
            feed.warnings.give_once(format!("{}: {caveat}", table.name()));
        }
        table.source = Some(plan.source.clone());
        if let Some(cause) = obstacle {
            table.park_for(cause, true);
        } else {
            let opened = if is_unseen { open::<D>(feed, &mut table, &plan, known.at_start) } else { Ok(()) };
            let migrated = opened.and_then(|()| migrate(database, &mut table, &plan));
            table.unless_refused(migrated)?;
        }
        watch_masks::<D>(&mut table, &plan, is_first_sight, known, &masked_names);
        tables.push(table);
    }

    // A table that is dropped takes the changes from before that, and is closed by a load. One that is only no longer
    // selected stays as it is.
    let names: HashSet<SourceName> = catalog.iter().map(|table| SourceName::of(table)).collect();
    for mut table in others.into_values() {
        let last_name = table.state.as_ref().and_then(|state| state.names.last());
        let Some(name) = last_name.filter(|name| !names.contains(name)) else { continue };
        match database.hidden_table(&name.table)? {
            Some(cause) => table.park_for(cause, true),
            None => table.has_obstacle = false,
        }
        table.source = None;
        tables.push(table);
    }
    Ok(())
}

/// For a table that goes on under its `stored` key. If a column of that is gone, it may only have been renamed.
fn warn_of_other_key<T>(feed: &Feed, stored: &[String], Plan { source, destination }: &Plan<T>) {
    let as_set = |key: &[String]| BTreeSet::from_iter(key.iter().map(|name| name.to_lowercase()));
    let has_column = |name: &String| source.columns.iter().any(|column| column.name == *name);
    if as_set(stored) != as_set(&destination.key) && stored.iter().all(has_column) {
        let (name, old, new) = (destination.name(), stored.join(", "), destination.key.join(", "));
        feed.warnings.give_once(format!(
            "{name} keeps its key ({old}), though the source's is now ({new}), and is parked if two rows come to \
             share it; to take the new key, drop the table or give it another `name`, and it will be loaded again"
        ));
    }
}

/// The names of the columns that are excluded or hashed in any table, or were until just now.
fn masked_names<D: Database>(
    planned: &[Planned<D::Definition>],
    known: &Known<D::Position>,
    tables: &[TableOf<D>],
) -> BTreeSet<String> {
    let saved = known.saved.into_iter().flat_map(|saved| saved.masks.values());
    let watches = saved.chain(tables.iter().map(|table| &table.masks));
    let mut names: BTreeSet<String> = watches.flat_map(|watch| watch.masked().iter().cloned()).collect();
    for Planned { plan: Plan { source, destination }, .. } in planned {
        names.extend(source.column_names().into_iter().filter(|name| destination.hides(name)).map(str::to_lowercase));
    }
    names
}

fn watch_masks<D: Database>(
    table: &mut TableOf<D>,
    Plan { source, .. }: &Plan<D::Definition>,
    is_first_sight: bool,
    known: &Known<D::Position>,
    masked_names: &BTreeSet<String>,
) {
    let is_new = match &table.state {
        Some(state) => state.id != source.id,
        None => is_first_sight && known.saved.is_some_and(|saved| !saved.standings.contains_key(table.name())),
    };
    if is_new {
        table.masks.suspect(masked_names);
    }
    // Where only the catalog shows migrations, it tells a renamed column from a new one. Elsewhere it may be ahead of
    // the log, and so serves only to start from.
    let takes_changes = table.standing.takes_changes();
    let shows_renames = !D::LOGS_MIGRATIONS && takes_changes && !is_new;
    let is_start = table.masks.masked().is_empty() && (is_first_sight || !takes_changes);
    if shows_renames || is_start {
        table.masks.note(&source.column_names(), &table.destination);
    }
}

/// Reads what is stored of a table that this run has not seen yet, or that has been mended.
fn open<D: Database>(
    feed: &Feed,
    table: &mut TableOf<D>,
    plan: &Plan<D::Definition>,
    listed: &BTreeMap<String, Standing>,
) -> Result<()> {
    if mem::take(&mut table.has_obstacle) {
        table.standing = Standing::Waiting;
    }
    let Some(view) = table.destination.view(feed)? else { return Ok(()) };
    table.destination.learn_types(&view, plan.source.columns.iter().map(|column| &column.name[..]));
    if table.committed.is_none() {
        (table.state, table.committed) = stored_state(feed, table.name())?;
        // It was renamed just before a kill.
        let former_name = table.state.as_ref().map(|state| &state.stored_as).filter(|name| *name != table.name());
        let standing = former_name.and_then(|name| listed.get(name)).filter(|standing| standing.takes_changes());
        table.standing = standing.cloned().unwrap_or(Standing::Waiting);
    }

    refuse_late_masks(&view, plan)?;
    if let Some(column) = table.destination.date_to_become_text() {
        table.mark_stale(Reread::whole(format!("the column {column} is to be stored as text")));
    }

    let untracked = &table.destination.settings.untracked;
    let wanted = plan.source.columns.iter().filter(|column| untracked.matches(&column.name));
    let wanted = wanted.filter(|column| !table.destination.key.contains(&column.name));
    let wanted =
        wanted.filter_map(|column| Some(source::stored_column(&view, &column.name)?.name().clone())).sorted().join(",");
    if !untracked.0.is_empty() && wanted != source::rule(&view, "untracked") {
        let name = table.name();
        feed.warnings.give_once(format!(
            "{name} keeps its own untracked columns; to change them, run `ziplake rebuild {name} --untracked '{wanted}'`"
        ));
    }
    Ok(())
}

/// An idle table commits nothing, so nothing else would tell that it holds such a column in the clear.
fn refuse_late_masks<T>(view: &View, Plan { source, destination }: &Plan<T>) -> Result<()> {
    let (settings, hashed) = (&destination.settings, source::rule(view, "hash-columns"));
    for name in source.columns.iter().map(|column| &column.name) {
        let is_masked = settings.excluded.matches(name) || settings.hashed.matches(name);
        let stored = source::stored_column(view, name).filter(|_| is_masked);
        if stored.is_some_and(|stored| !hashed.split(',').any(|hashed| hashed.eq_ignore_ascii_case(stored.name()))) {
            return Err(Error::Refused(format!(
                "its column {name} is stored in the clear, so it cannot be excluded or hashed; drop the table, or \
                 give it another `name`, and it will be loaded again"
            )));
        }
    }
    Ok(())
}

fn migrate<D: Database>(database: &D, table: &mut TableOf<D>, plan: &Plan<D::Definition>) -> Result<()> {
    let is_loading = table.is_loading();
    let Some(state) = table.state.as_mut().filter(|_| table.standing.takes_changes()) else { return Ok(()) };
    if state.id != plan.source.id {
        table.mark_stale(Reread::whole("another table has taken its name"));
        return Ok(());
    }
    let migration = database.migration(&state.definition, plan, is_loading)?;
    let has_other_key = state.key != table.destination.key;
    let name = SourceName::of(&plan.source);
    if migration.definition.is_some() || state.names.last() != Some(&name) {
        state.names.retain(|former| *former != name);
        state.names.push(name);
        if let Some(definition) = migration.definition {
            state.definition = definition;
        }
        // The stored table gains and widens its columns now, and not when a value first needs that.
        table.spool.push_without_values(&table.destination.columns_of(&plan.source), &[])?;
    }
    let reread = migration.reread.or(has_other_key.then(|| Reread::whole("its key has changed")));
    reread.into_iter().for_each(|reread| table.mark_stale(reread));
    Ok(())
}
