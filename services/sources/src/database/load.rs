//! Adds one table's rows from a snapshot to its history, beside the commits of its changes.
//!
//! The two need not wait for each other, since times and positions order the events, and not their arrival. A load
//! commits chunk by chunk, with a position of its own in the table, from which it can go on after a kill.

use std::thread;

use arrow::datatypes::{DataType, Field};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use ziplake_engine::Comparison;
use ziplake_engine::source::{self, Checkpoint, LoggedChange, Op};

use super::interface::{Chunk, Plan, Snapshot, Stamp};
use super::position::Position;
use super::standing::{Load, LoadKind};
use crate::{Error, Feed, Result};

pub(super) struct Job<T> {
    pub plan: Plan<T>,
    pub load: Load,
    /// When and where the table is emptied. Its rows follow at the next position.
    pub stamp: Stamp,
    pub chunk_bytes: u64,
    /// The table's last commit before the snapshot.
    pub cursor: u64,
}

pub(super) enum Loaded {
    Done,
    /// It takes another snapshot.
    Altered,
}

#[derive(Serialize, Deserialize)]
struct LoadPosition {
    began: i64,
    /// None once the load is done.
    rest: Option<String>,
}

impl<T: Sync + Clone + Send> Job<T> {
    pub fn run<P: Position>(&mut self, feed: &Feed, snapshot: &dyn Snapshot<P, T>) -> Result<Loaded> {
        let (source, key) = (&self.plan.source, &self.plan.destination.key);
        if !source.enforces(key) && snapshot.has_duplicates(&self.plan)? {
            let (name, key) = (source.full_name(), key.join(", "));
            return Err(Error::Refused(format!(
                "two rows of {name} have the same key ({key}); remove one, or configure a key that is unique"
            )));
        }
        match self.load.kind {
            LoadKind::First | LoadKind::Whole => self.add_rows(feed, snapshot),
            LoadKind::Differences => self.add_differences(feed, snapshot),
        }
    }

    fn add_rows<P: Position>(&mut self, feed: &Feed, snapshot: &dyn Snapshot<P, T>) -> Result<Loaded> {
        let (name, loader) = (self.plan.destination.name().to_owned(), format!("{}/load", feed.name()));
        let mut committed = source::positions(feed.warehouse(), &name, &loader)?.into_values().next();
        let stored = committed.as_deref().and_then(|text| serde_json::from_str::<LoadPosition>(text).ok());
        let after = match stored.filter(|stored| stored.began == self.load.began) {
            Some(LoadPosition { rest: None, .. }) => return Ok(Loaded::Done),
            stored => stored.and_then(|stored| stored.rest),
        };
        tracing::info!(table = name, "{}", if after.is_some() { "resuming the load" } else { "loading" });

        let (bytes, stamp) = (self.chunk_bytes, Stamp { position: self.stamp.position + 1, ..self.stamp });
        let (mut chunk, mut rows_so_far) = (snapshot.read(&self.plan, after.as_deref(), bytes, stamp)?, 0);
        loop {
            let (mut spool, rest) = match chunk {
                Chunk::Altered => return Ok(Loaded::Altered),
                Chunk::NeedsText(column) => {
                    // From the start, so that all rows have the database's own spelling.
                    self.store_as_text(feed, &column)?;
                    (chunk, rows_so_far) = (snapshot.read(&self.plan, None, bytes, stamp)?, 0);
                    continue;
                }
                Chunk::Rows { spool, rows, rest, share } => {
                    rows_so_far += rows;
                    feed.report_load(&name, rows_so_far, share);
                    (spool, rest)
                }
            };
            if rest.is_none() && self.load.kind == LoadKind::Whole {
                // It takes effect before the rows, but comes last, so that no read finds the table empty meanwhile.
                spool.push_without_values(
                    &[],
                    &[LoggedChange::new(Op::Truncate, self.stamp.time, self.stamp.position)],
                )?;
            }
            let position = serde_json::to_string(&LoadPosition { began: self.load.began, rest: rest.clone() });
            let to = position.map_err(|error| error.to_string())?;
            let from = committed.replace(to.clone());
            let checkpoint = Checkpoint { source: loader.clone(), from, to, ..Checkpoint::default() };

            // The next chunk is read while this one commits.
            let plan = self.plan.clone();
            let next = thread::scope(|scope| {
                let reading =
                    rest.as_deref().map(|rest| scope.spawn(|| snapshot.read(&plan, Some(rest), bytes, stamp)));
                self.plan.destination.widen(feed, spool.columns())?;
                self.plan.destination.append(feed, spool, checkpoint)?;
                reading
                    .map(|reading| reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                    .transpose()
            })?;
            let Some(next) = next else {
                tracing::info!(table = name, rows = rows_so_far, "loaded");
                return Ok(Loaded::Done);
            };
            chunk = next;
        }
    }

    fn store_as_text(&mut self, feed: &Feed, column: &str) -> Result<()> {
        let table = self.plan.destination.name();
        tracing::warn!(
            table,
            "the column {column} has a value that its Iceberg type cannot hold, so the column is stored as text"
        );
        self.plan.destination.widen(feed, [Field::new(column, DataType::Utf8, true)].iter())?;
        match self.plan.destination.wants_text(column) {
            true => Ok(()),
            false => Err(Error::Refused(format!("the column {column} cannot be stored as text"))),
        }
    }

    fn add_differences<P: Position>(&mut self, feed: &Feed, snapshot: &dyn Snapshot<P, T>) -> Result<Loaded> {
        let Some(comparison) = compare(feed, snapshot, &self.plan, self.cursor)? else {
            return Ok(Loaded::Altered);
        };
        let table = feed.warehouse().table(self.plan.destination.name()).map_err(Error::of_commit)?;
        let mended = table.repair(comparison, self.stamp.time, self.stamp.position + 1).map_err(Error::of_commit)?;
        if mended > 0 {
            tracing::info!(table = table.name(), rows = mended, "applied changes that the source's log does not show");
        }
        Ok(Loaded::Done)
    }
}

/// A snapshot's rows against the stored table's, whose commits after `cursor` may be later than the snapshot.
/// None if the source's table has been altered.
pub(super) fn compare<P: Position, T>(
    feed: &Feed,
    snapshot: &dyn Snapshot<P, T>,
    plan: &Plan<T>,
    cursor: u64,
) -> Result<Option<Comparison>> {
    let (name, stamp) = (plan.destination.name(), Stamp { time: snapshot.time(), position: 0 });
    let Chunk::Rows { spool: all, .. } = snapshot.read(plan, None, u64::MAX, stamp)? else { return Ok(None) };
    let options = plan.destination.options(&all.columns().map(|field| field.name().clone()).unique().collect_vec());
    let table = feed.warehouse().table(name).map_err(Error::of_commit)?;
    table.compare(&all.into_inputs(name), &options, cursor).map(Some).map_err(Error::of_commit)
}
