//! Following a database: until stopped, or up to now.

use arrow::datatypes::DataType::{Int64, Utf8};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use ziplake_engine::{Engine, ErrorKind, Maintain};
use ziplake_sources::{Parked, Sources, Status};

use super::bars;
use crate::context::Context;
use crate::failure::{Exit, Failure, Result};
use crate::output::Columns;
use crate::words::{count, facts, printable, size, some_of, time};
use crate::{progress, signals};

const SYNCED: Columns =
    &[("source", Utf8), ("tables", Int64), ("events", Int64), ("rejected", Int64), ("complete_through", Utf8)];

#[derive(Serialize)]
struct Synced {
    source: String,
    /// Those that are not parked.
    tables: u64,
    events: u64,
    rejected: u64,
    complete_through: Option<String>,
    retained_bytes: Option<u64>,
    parked: Vec<Parked>,
}

/// What is wrong from the start ends the command. After that, a source that fails is tried again.
pub fn until_stopped(warehouse: &Engine, sources: &Sources) -> Result {
    for source in sources.databases() {
        let obstacles = source.inspect().map_err(Failure::Source)?.obstacles;
        if !obstacles.is_empty() {
            return Err(Failure::Source(obstacles.join("\n  ")));
        }
    }
    let stop = signals::stop_request()?;
    let worker = ziplake_worker::Worker::start(warehouse.clone(), ziplake_worker::Options::default());
    sources.start().map_err(|error| Failure::Source(format!("cannot start the sources: {error}")))?;
    let _ = bars::during(sources, || stop.recv());
    tracing::info!("stopping");
    sources.stop();
    worker.stop();
    Ok(Exit::Done)
}

pub fn once(context: &Context, warehouse: &Engine, sources: &Sources) -> Result {
    let output = context.output()?;
    for source in sources.databases() {
        zip_all(warehouse, &bars::during(sources, || source.catch_up()).map_err(Failure::Source)?)?;
    }
    let reports = sources.statuses().into_iter().map(Synced::of).collect_vec();
    output.report(&reports, SYNCED, || reports.iter().map(Synced::describe).join("\n"))?;
    Ok(Exit::Done)
}

/// Zips the tables that exist, and runs the maintenance that this makes due.
pub fn zip_all(warehouse: &Engine, tables: &[String]) -> Result<()> {
    let zip = |name: &String| match warehouse.table(name) {
        // A table that was parked from the start has never been created, and may not even have a valid name.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => Ok(()),
        Ok(table) if table.zip()?.events > 0 => table.maintain(&Maintain::default()).map(drop),
        other => other.map(drop),
    };
    // Two at a time: each is parallel in itself, and may take all the memory that is allowed.
    let zip_pairs = || tables.chunks(2).try_for_each(|pair| pair.par_iter().try_for_each(zip));
    Ok(progress::during("zipping", |_| zip_pairs())?)
}

impl Synced {
    fn of(status: Status) -> Synced {
        let database = status.database.unwrap_or_default();
        Synced {
            source: status.source,
            tables: database.tables - database.parked.len() as u64,
            events: status.events,
            rejected: status.rejected,
            complete_through: database.complete_through.map(time),
            retained_bytes: database.retained_bytes,
            parked: database.parked,
        }
    }

    fn describe(&self) -> String {
        let parked = self.parked.iter().map(|parked| parked.table.clone()).collect_vec();
        let lines = [
            ("complete through", self.complete_through.clone()),
            ("rejected", (self.rejected > 0).then(|| count(self.rejected, "row"))),
            ("parked", (!parked.is_empty()).then(|| some_of(&parked, 10))),
            ("slot holds", self.retained_bytes.map(|bytes| format!("{} of WAL", size(bytes)))),
        ];
        let lines = lines.into_iter().filter_map(|(label, value)| Some((label, value?))).collect_vec();
        let (tables, events) = (count(self.tables, "table"), count(self.events, "event"));
        format!("Synced {tables} of {}, with {events}\n{}", printable(&self.source), facts(&lines))
    }
}
