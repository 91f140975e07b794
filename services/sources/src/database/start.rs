//! Where a run starts: at the source's checkpoint, or with a load of all tables if there is none or the log has a gap.

use itertools::Itertools;

use super::checkpoint::{Checkpoint, Progress};
use super::clock::Clock;
use super::interface::{Attached, Database};
use super::planning::{Catalog, plan, stored_tables};
use super::position::Position;
use super::selection::{Selection, SourceName};
use super::standing::Standing;
use crate::{Error, Feed, Result};

type ProgressOf<D> = Progress<<D as Database>::Position>;

/// Fails with every obstacle at once, before it has changed anything.
pub(super) fn starting_point<D: Database>(
    database: &D,
    feed: &Feed,
    selection: &Selection,
    checkpoint: &Checkpoint,
) -> Result<(ProgressOf<D>, Catalog<D::Definition>)> {
    let stored = checkpoint.progress(&database.label())?.or_else(|| from_earlier_states(database, feed, selection));
    let mut matched_patterns = stored.as_ref().map(|stored| stored.matched_patterns.clone()).unwrap_or_default();
    let (mut obstacles, catalog) = (database.obstacles()?, database.catalog()?);
    obstacles.extend(selection.check(&catalog, &mut matched_patterns));
    if !obstacles.is_empty() {
        let tables = stored_tables(database, feed, selection, stored.iter().flat_map(|stored| &stored.standings))?;
        for planned in plan(database, selection, &catalog, &tables) {
            let name = planned.plan.destination.name();
            obstacles.extend(planned.obstacle.map(|obstacle| format!("{name} would be parked: {obstacle}")));
        }
        return Err(Error::Obstacles(obstacles));
    }

    let stopped_at = stored.as_ref().filter(|stored| !stored.is_detached).map(|stored| &stored.position);
    let progress = match (database.attach(stopped_at)?, stored) {
        (Attached::Continues, stored) => stored.ok_or_else(|| "there is no checkpoint to resume from".to_owned())?,
        (Attached::Starts { position, gap }, stored) => {
            if let Some(gap) = gap.or(stored.as_ref().map(|_| "the source was detached".to_owned())) {
                tracing::warn!("{gap}. A new snapshot of every table closes the gap; the versions within it are lost");
            }
            let (latest, standings, masks) =
                stored.map(|stored| (stored.clock.latest(), stored.standings, stored.masks)).unwrap_or_default();
            let waiting = standings.into_keys().map(|table| (table, Standing::Waiting));
            Progress { is_loading_all: true, masks, ..new_progress(database, position, latest, waiting) }
        }
    };
    Ok((Progress { matched_patterns, ..progress }, catalog))
}

fn new_progress<D: Database>(
    database: &D,
    position: D::Position,
    latest: i64,
    standings: impl Iterator<Item = (String, Standing)>,
) -> ProgressOf<D> {
    Progress {
        database: database.label(),
        position,
        clock: Clock::starting_at(latest),
        is_loading_all: false,
        is_detached: false,
        standings: standings.collect(),
        matched_patterns: Default::default(),
        masks: Default::default(),
        failed: Default::default(),
        excluded_columns: Default::default(),
    }
}

/// Before sources had a checkpoint, each table kept a position of its own. The earliest of them will do for all.
fn from_earlier_states<D: Database>(database: &D, feed: &Feed, selection: &Selection) -> Option<ProgressOf<D>> {
    let states = feed.positions().iter().filter_map(|(table, text)| Some((table, database.earlier_state(text)?)));
    let is_selected =
        |table: &String| selection.settings(&SourceName { schema: None, table: table.clone() }, &[]).is_some();
    let states = states.filter(|(_, state)| is_selected(&state.table)).collect_vec();
    let resumes = states.iter().map(|(_, state)| &state.resume);
    let earliest = resumes.reduce(|earliest, resume| if earliest.includes(resume) { resume } else { earliest })?;
    let latest = states.iter().map(|(_, state)| state.clock).max()?;
    let following = states.iter().map(|&(table, _)| (table.clone(), Standing::Following));
    let progress = new_progress(database, earliest.clone(), latest, following);
    // Nothing was stored of which patterns had matched, and their tables may have been dropped since.
    Some(Progress { matched_patterns: selection.table_patterns_as_matched(), ..progress })
}
