//! From the database's catalog to the tables that a source takes: each one's name, key and rules, or its obstacle.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use ziplake_engine::source;

use super::describe::SourceTable;
use super::destination::Destination;
use super::interface::{Database, EarlierState, Plan, TableOf};
use super::selection::{Selection, SourceName, TableSettings, name_obstacle};
use super::standing::Standing;
use super::table::{Table, TableState, stored_state};
use crate::{Feed, Result};

pub(super) type Catalog<T> = Vec<Arc<SourceTable<T>>>;

pub(super) struct Planned<T> {
    pub plan: Plan<T>,
    pub obstacle: Option<String>,
}

/// The stored tables that a checkpoint lists, as far as they still exist and are still selected.
pub(super) fn stored_tables<'a, D: Database>(
    database: &D,
    feed: &Feed,
    selection: &Selection,
    listed: impl IntoIterator<Item = (&'a String, &'a Standing)>,
) -> Result<Vec<TableOf<D>>> {
    let mut tables = Vec::new();
    for (name, standing) in listed.into_iter().filter(|(name, _)| source::full_name(name).is_ok()) {
        let (state, text) = stored_state(feed, name)?;
        let earlier = text.as_deref().filter(|_| state.is_none()).and_then(|text| database.earlier_state(text));
        let upgraded = earlier.map(|earlier| upgrade::<D>(feed, name, earlier)).transpose()?;
        let Some(state) = state.or(upgraded) else { continue };
        let Some((present, former)) = state.names.split_last() else { continue };
        let Some(settings) = selection.settings(present, former) else { continue };
        let mut settings = with_remembered_rules(settings, Some(&state));
        settings.name.clone_from(name);
        let mut table = Table::new(feed, Destination::new(settings, state.key.clone()));
        (table.state, table.committed) = (Some(state), text);
        if standing.takes_changes() {
            table.standing = standing.clone();
        }
        tables.push(table);
    }
    Ok(tables)
}

/// The state is stored in its new form by the table's next commit.
fn upgrade<D: Database>(
    feed: &Feed,
    name: &str,
    earlier: EarlierState<D::Position>,
) -> Result<TableState<D::Position, D::Definition>> {
    let renames = feed.options().rename;
    let at_source =
        |stored: String| renames.iter().find(|(_, to)| *to == stored).map_or(stored, |(from, _)| from.clone());
    Ok(TableState {
        names: vec![SourceName { schema: None, table: earlier.table.clone() }],
        id: earlier.table,
        stored_as: name.to_owned(),
        key: feed.warehouse().table(name)?.last_view().key_columns().into_iter().map(at_source).collect(),
        excluded: Vec::new(),
        hashed: Vec::new(),
        taken: earlier.taken,
        columns_renamed_at: None,
        adopted_at: None,
        definition: Default::default(),
    })
}

fn with_remembered_rules<P, T>(mut settings: TableSettings, state: Option<&TableState<P, T>>) -> TableSettings {
    if let Some(state) = state {
        settings.excluded.0.extend_from_slice(&state.excluded);
        settings.hashed.0.extend_from_slice(&state.hashed);
    }
    settings
}

/// One for each table of the catalog that is selected. `stored` tells their former names.
pub(super) fn plan<D: Database>(
    database: &D,
    selection: &Selection,
    catalog: &Catalog<D::Definition>,
    stored: &[TableOf<D>],
) -> Vec<Planned<D::Definition>> {
    let states: HashMap<&str, _> =
        stored.iter().flat_map(|table| &table.state).map(|state| (&state.id[..], state)).collect();
    let present_names: HashSet<SourceName> = catalog.iter().map(|table| SourceName::of(table)).collect();
    let mut holders: HashMap<String, String> = HashMap::new();
    let mut planned = Vec::new();
    for source in catalog {
        let state = states.get(&source.id[..]).copied();
        // A name that another table has taken over is that table's.
        let former = state.iter().flat_map(|state| &state.names).filter(|name| !present_names.contains(name));
        let Some(settings) = selection.settings(&SourceName::of(source), &former.cloned().collect_vec()) else {
            continue;
        };
        if !source.is_taken_by_default && state.is_none() && !selection.lists_tables() {
            continue;
        }
        let mut settings = with_remembered_rules(settings, state);
        let excluded = source.columns.iter().map(|column| &column.name).filter(|name| settings.excluded.matches(name));
        settings.excluded.0.extend(excluded.cloned().collect_vec());
        if let Some(holder) = holders.get(&settings.name) {
            let cause = format!(
                "{holder} and {} would both go to this table; give one of them a different `name`",
                source.full_name()
            );
            let same_name = |other: &&mut Planned<_>| other.plan.destination.name() == settings.name;
            planned.iter_mut().filter(same_name).for_each(|other| other.obstacle = Some(cause.clone()));
            continue;
        }
        holders.insert(settings.name.clone(), source.full_name());

        let key = settings.key_of(source);
        let own_obstacle = name_obstacle(source, &settings).or(key.clone().err());
        let plan =
            Plan { source: source.clone(), destination: Destination::of(source, settings, key.unwrap_or_default()) };
        let excluded_key = plan.destination.key.iter().find(|column| plan.destination.excludes(column));
        let excluded_key = excluded_key.map(|column| format!("its key column {column} is excluded; hash it instead"));
        let obstacle = own_obstacle.or(excluded_key).or_else(|| database.table_obstacle(&plan));
        planned.push(Planned { plan, obstacle });
    }
    planned
}
