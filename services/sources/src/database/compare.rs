//! Checks the stored rows against the database's, also while both are written to.
//!
//! The tables are first brought up to a snapshot. A row that differs from the snapshot's is then either wrong, or has
//! changed since, which the table's own log shows.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::checkpoint::{Checkpoint, Progress};
use super::follow::follow;
use super::interface::{Database, Plan, Present, Snapshot};
use super::load;
use super::options::Options;
use super::planning::{Planned, plan, stored_tables};
use super::position::Position;
use super::selection::Selection;
use super::standing::Standing;
use crate::{Error, Feed, Result};

const POLL: Duration = Duration::from_millis(200);
/// How long the checkpoint of a source that another process runs may stand still.
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Debug, Default, Serialize)]
pub struct Compared {
    pub table: String,
    /// The source's.
    pub rows: u64,
    pub missing: u64,
    pub extra: u64,
    pub different: u64,
    /// Rows of the source that share their key with another.
    pub duplicates: u64,
    /// Rows that changed while they were compared, and so could not be.
    pub changed_meanwhile: u64,
    pub repaired: u64,
    pub examples: Vec<String>,
    /// Why the table could not be compared.
    pub skipped: Option<String>,
    /// Whether it should have been compared, and could not be.
    #[serde(skip)]
    is_unchecked: bool,
}

impl Compared {
    /// Whether anything is still wrong with it, or may be.
    pub fn is_wrong(&self) -> bool {
        self.missing + self.extra + self.different > self.repaired || self.duplicates > 0 || self.is_unchecked
    }
}

pub(super) fn compare<D: Database>(
    database: &D,
    feed: &Feed,
    options: &Options,
    repairs: bool,
) -> Result<Vec<Compared>> {
    let Some(stored) = Checkpoint::read(feed)?.progress::<D::Position>(&database.label())? else {
        return Err(Error::Failed(format!("{} has not been synced to {} yet", database.label(), feed.table())));
    };
    if stored.is_detached {
        return Err(Error::Failed(format!("{} was detached; sync it again before comparing", database.label())));
    }
    let progress = catch_up(database, feed, options, &database.present(true)?)?;
    let selection = Selection::new(options, feed.table(), feed.options(), database.folds_case());
    let stored = stored_tables(database, feed, &selection, &progress.standings)?;
    let mut planned = plan(database, &selection, &database.catalog()?, &stored);
    let mut cursors = HashMap::new();
    for Planned { plan, .. } in &mut planned {
        if let Ok(Some(view)) = plan.destination.view(feed) {
            plan.destination.learn_types(&view, plan.source.columns.iter().map(|column| &column.name[..]));
            cursors.insert(plan.destination.name().to_owned(), view.log_cursor());
        }
    }

    let readable = planned.iter().filter(|planned| planned.obstacle.is_none()).map(|planned| planned.plan.clone());
    let snapshot = database.snapshot(&Vec::from_iter(readable))?;
    let end = Present { time: snapshot.time(), end: snapshot.end().clone(), retained_bytes: None };
    let progress = catch_up(database, feed, options, &end)?;

    let of_table = |Planned { plan, obstacle }: Planned<D::Definition>| {
        let table = plan.destination.name().to_owned();
        let standing = progress.standings.get(&table);
        let is_parked = obstacle.is_some() || matches!(standing, Some(Standing::Parked(_)));
        let compared = match (standing, cursors.get(&table), obstacle) {
            (_, _, Some(obstacle)) => Err(Error::Refused(Standing::Parked(obstacle).to_string())),
            (Some(Standing::Following | Standing::Stale(_)), Some(&cursor), _) => {
                let repair = repairs.then_some(&progress);
                compare_table(feed, &*snapshot, &plan, cursor, repair)
            }
            (Some(parked @ Standing::Parked(_)), ..) => Err(Error::Refused(parked.to_string())),
            _ => Err(Error::Refused("it was created during the comparison".to_owned())),
        };
        match compared {
            Err(Error::Refused(cause)) => Ok(Compared {
                is_unchecked: is_parked || cursors.contains_key(&table),
                table,
                skipped: Some(cause),
                ..Compared::default()
            }),
            compared => compared,
        }
    };
    let mut tables = planned.into_iter().map(of_table).collect::<Result<Vec<_>>>()?;
    // The catalog does not show a table that is hidden from the user.
    for (table, standing) in &progress.standings {
        if matches!(standing, Standing::Parked(_)) && tables.iter().all(|compared| compared.table != *table) {
            let skipped = Some(standing.to_string());
            tables.push(Compared { table: table.clone(), skipped, is_unchecked: true, ..Compared::default() });
        }
    }
    Ok(tables)
}

/// With `repair`, the differences are mended at that checkpoint: after all that the snapshot shows, and before any
/// change that is still to come.
fn compare_table<P: Position, T>(
    feed: &Feed,
    snapshot: &dyn Snapshot<P, T>,
    plan: &Plan<T>,
    cursor: u64,
    repair: Option<&Progress<P>>,
) -> Result<Compared> {
    let table = plan.destination.name().to_owned();
    let comparison = load::compare(feed, snapshot, plan, cursor)?;
    let comparison = comparison.ok_or_else(|| Error::Refused("it was altered during the comparison".to_owned()))?;
    let mut compared = Compared {
        rows: comparison.rows,
        missing: comparison.missing,
        extra: comparison.extra,
        different: comparison.different,
        duplicates: comparison.duplicates,
        changed_meanwhile: comparison.changed_meanwhile,
        examples: comparison.examples.clone(),
        table,
        ..Compared::default()
    };
    if let Some(Progress { clock, position, .. }) = repair {
        let table = feed.warehouse().table(&compared.table)?;
        compared.repaired = table.repair(comparison, clock.latest(), position.order() + 1).map_err(Error::of_commit)?;
    }
    Ok(compared)
}

/// Reads the log up to `goal`, or waits for the process that runs the source to do so.
fn catch_up<D: Database>(
    database: &D,
    feed: &Feed,
    options: &Options,
    goal: &Present<D::Position>,
) -> Result<Progress<D::Position>> {
    let (mut last_seen, mut moved) = (None, Instant::now());
    loop {
        let lease = feed.try_lease()?;
        if lease.is_some() {
            match follow(database, feed, options, Some(goal)) {
                // This catalog grants every lease, and another process is at work.
                Err(Error::Overtaken(_) | Error::InUse(_)) => {}
                followed => followed?,
            }
        }
        let progress = Checkpoint::read(feed)?.progress::<D::Position>(&database.label())?;
        let Some(progress) = progress else { return Err("the source's checkpoint has been removed".to_owned().into()) };
        let is_loading = |standing: &Standing| match standing {
            Standing::Stale(reread) => reread.is_whole,
            standing => matches!(standing, Standing::Waiting | Standing::Loading(_)),
        };
        let has_loads = progress.standings.values().any(is_loading);
        if progress.position.includes(&goal.end) && !has_loads {
            return Ok(progress);
        }
        let latest = Some(progress.clock.latest());
        if latest != last_seen || has_loads {
            (last_seen, moved) = (latest, Instant::now());
        } else if moved.elapsed() > PATIENCE {
            return Err(
                format!("the process that runs the source {} is making no progress; see its log", feed.name()).into()
            );
        }
        feed.pause(POLL)?;
    }
}
