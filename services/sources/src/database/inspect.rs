//! What a source would do, and all that stands in its way. It changes nothing, here or in the database.

use serde::Serialize;

use super::checkpoint::Checkpoint;
use super::interface::{Database, Plan};
use super::options::Options;
use super::planning::{Planned, plan, stored_tables};
use super::selection::Selection;
use super::standing::Standing;
use crate::{Feed, Result};

#[derive(Debug, Default)]
pub struct Inspection {
    /// What keeps the whole source from running.
    pub obstacles: Vec<String>,
    pub tables: Vec<InspectedTable>,
}

#[derive(Debug, Serialize)]
pub struct InspectedTable {
    pub source_table: String,
    pub table: String,
    pub key: String,
    /// Why it would be parked.
    pub obstacle: Option<String>,
    /// Why it is parked now, if only another attempt can show whether that is mended.
    pub parked: Option<String>,
    /// What its history could not show as it happens.
    pub caveat: Option<String>,
}

pub(super) fn inspect<D: Database>(database: &D, feed: &Feed, options: &Options) -> Result<Inspection> {
    let selection = Selection::new(options, feed.table(), feed.options(), database.folds_case());
    let progress = Checkpoint::read(feed)?.progress::<D::Position>(&database.label())?;
    let (standings, failed, mut matched) =
        progress.map(|progress| (progress.standings, progress.failed, progress.matched_patterns)).unwrap_or_default();
    let (mut obstacles, catalog) = (database.obstacles()?, database.catalog()?);
    obstacles.extend(selection.check(&catalog, &mut matched));

    let stored = stored_tables(database, feed, &selection, &standings)?;
    let last_fault = |table: &str| match standings.get(table) {
        Some(Standing::Parked(cause)) if failed.contains(table) => Some(cause.clone()),
        _ => None,
    };
    let describe = |Planned { plan, obstacle }: Planned<D::Definition>| {
        let obstacle = obstacle.map_or_else(|| taken_names(&plan, feed), |obstacle| Ok(Some(obstacle)))?;
        Ok(InspectedTable {
            source_table: plan.source.full_name(),
            table: plan.destination.name().to_owned(),
            key: plan.destination.key.join(", "),
            parked: last_fault(plan.destination.name()).filter(|_| obstacle.is_none()),
            obstacle,
            caveat: plan.source.caveat.clone(),
        })
    };
    let tables = plan(database, &selection, &catalog, &stored).into_iter().map(describe).collect::<Result<_>>()?;
    Ok(Inspection { obstacles, tables })
}

/// A new table's first commit refuses the columns that have the names of its validity columns.
fn taken_names<T>(plan: &Plan<T>, feed: &Feed) -> Result<Option<String>> {
    let options = &plan.destination.settings.options;
    let validity = options.rules.valid_columns.clone().unwrap_or_else(|| vec!["valid_from".into(), "valid_to".into()]);
    let is_taken = |name: &String| {
        validity.iter().any(|own| own.eq_ignore_ascii_case(name))
            && !options.rename.iter().any(|(renamed, _)| renamed.eq_ignore_ascii_case(name))
    };
    let columns = plan.destination.columns_of(&plan.source).into_iter().map(|column| column.name);
    let taken: Vec<String> = columns.filter(is_taken).collect();
    if taken.is_empty() || plan.destination.view(feed)?.is_some() {
        return Ok(None);
    }
    Ok(Some(format!(
        "ziplake's own columns have the same names as its {}; set other `valid-columns` for it, or `rename` the \
         source's columns",
        taken.join(" and ")
    )))
}
