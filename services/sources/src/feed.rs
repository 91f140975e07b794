//! A source's way into its tables, for one run: where it stands in each, and the commit that moves it on.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use ziplake_engine::source::{self, Checkpoint};
use ziplake_engine::{Backlog, Engine, ErrorKind, Ingest, Ingested, Input, Lease, Table};

use crate::running::{Running, lock};
use crate::status::{Loading, Status};
use crate::warnings::Warnings;
use crate::{Error, Phase, Result, Standing};

/// How often a table that has too many pending events is looked at again.
const THROTTLE_POLL: Duration = Duration::from_millis(250);

/// Where a batch leaves its source.
#[derive(Debug, Default)]
pub(crate) struct BatchEnd {
    pub position: String,
    /// A time, in microseconds, up to which the source has given all the table's events.
    pub heartbeat: Option<i64>,
}

pub(crate) struct Feed<'a> {
    running: &'a Running,
    is_held: &'a (dyn Fn() -> bool + Sync),
    positions: BTreeMap<String, String>,
    /// Kept open, so that counting their pending events reads only what has changed.
    opened: Mutex<HashMap<String, Table>>,
    /// Whether any position has moved.
    pub advanced: bool,
    pub warnings: Warnings,
}

impl<'a> Feed<'a> {
    pub fn open(running: &'a Running, is_held: &'a (dyn Fn() -> bool + Sync)) -> Result<Feed<'a>> {
        let positions = source::positions(&running.warehouse, &running.table, &running.name)?;
        Ok(Feed {
            running,
            is_held,
            positions,
            opened: Mutex::default(),
            advanced: false,
            warnings: Warnings::default(),
        })
    }

    pub fn name(&self) -> &'a str {
        &self.running.name
    }

    /// `namespace.table` or `namespace.*`.
    pub fn table(&self) -> &'a str {
        &self.running.table
    }

    pub fn is_namespace(&self) -> bool {
        self.table().ends_with('*')
    }

    pub fn warehouse(&self) -> &'a Engine {
        &self.running.warehouse
    }

    pub fn options(&self) -> Ingest {
        self.running.options.clone()
    }

    /// The table that a source table, such as `db.users`, goes to.
    pub fn table_for(&self, source_table: &str) -> Result<String> {
        let Some(namespace) = self.table().strip_suffix('*') else { return Ok(self.table().to_owned()) };
        let bare = source_table.rsplit('.').next().unwrap_or(source_table);
        Ok(source::full_name(&format!("{namespace}{bare}"))?)
    }

    /// The committed position in each table that has one.
    pub fn positions(&self) -> &BTreeMap<String, String> {
        &self.positions
    }

    /// Commits the inputs' events and the new position to one table, if it still stands where this feed left it.
    ///
    /// A table is created by its first row. Until then no position is stored.
    pub fn append(&mut self, table: &str, inputs: &[Input], options: &Ingest, progress: BatchEnd) -> Result<()> {
        let (BatchEnd { position, heartbeat }, from) = (progress, self.positions.get(table).cloned());
        let is_first = from.is_none();
        let checkpoint =
            Checkpoint { source: self.name().to_owned(), from, to: position.clone(), heartbeat, record: None };
        self.commit(table, inputs, options, checkpoint)?;
        if !is_first || !source::positions(self.warehouse(), table, self.name())?.is_empty() {
            self.advanced |= self.positions.get(table) != Some(&position);
            self.positions.insert(table.to_owned(), position);
        }
        Ok(())
    }

    /// As [`Feed::append`], for a reader that keeps track of its positions by itself.
    pub fn commit(&self, table: &str, inputs: &[Input], options: &Ingest, checkpoint: Checkpoint) -> Result<()> {
        if !inputs.is_empty() {
            self.await_room(table)?;
        }
        let report = self.warehouse().ingest_from_source(table, inputs, options, checkpoint);
        self.record(&report.map_err(Error::of_commit)?);
        Ok(())
    }

    fn record(&self, report: &Ingested) {
        let table = &report.table;
        if report.created {
            tracing::info!(table, "created the table");
        } else if !report.added_columns.is_empty() {
            tracing::info!(table, columns = ?report.added_columns, "added columns to the table");
        }
        if report.rejected > 0 {
            tracing::warn!(table, records = report.rejected, "set bad records aside");
        }
        report.warnings.iter().for_each(|warning| tracing::warn!(table, "{warning}"));
        let mut status = self.running.status();
        status.events += report.events;
        status.rejected += report.rejected;
    }

    fn await_room(&self, table: &str) -> Result<()> {
        let limit = self.running.backlog_limit;
        loop {
            let reached = match self.backlog(table)? {
                backlog if backlog.events >= limit.events => format!("--max-pending: {} events", limit.events),
                backlog if backlog.commits >= limit.commits => {
                    format!("--max-pending-commits: {} commits", limit.commits)
                }
                _ => break,
            };
            self.running
                .enter(Phase::Throttled, Some(format!("{table} has reached {reached} wait for a worker to zip them")));
            self.pause(THROTTLE_POLL)?;
        }
        if self.running.status().state == Phase::Throttled {
            self.running.enter(Phase::Running, None);
        }
        Ok(())
    }

    fn backlog(&self, name: &str) -> Result<Backlog> {
        let opened = lock(&self.opened).remove(name);
        let table = match opened.map_or_else(|| self.warehouse().table(name), Ok) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Backlog::default()),
            table => table?,
        };
        let backlog = table.view()?.backlog();
        lock(&self.opened).insert(name.to_owned(), table);
        Ok(backlog)
    }

    /// Whether the server is shutting down, or the lease is lost. A reader asks at least twice a second.
    pub fn stopping(&self) -> bool {
        self.stop_signal()()
    }

    /// [`Feed::stopping`], for those who cannot borrow the feed.
    pub fn stop_signal(&self) -> impl Fn() -> bool + Sync + use<'a> {
        let (running, is_held) = (self.running, self.is_held);
        move || running.stop.is_set() || running.is_abandoning.load(Relaxed) || !is_held()
    }

    /// While this is set the feed counts as stopping, so that a reader's other threads end with it.
    pub fn abandon_work(&self, is_abandoning: bool) {
        self.running.is_abandoning.store(is_abandoning, Relaxed);
    }

    /// For a task that was started without the source's lease. None if another process has it.
    pub fn try_lease(&self) -> Result<Option<Lease>> {
        Ok(self.running.lease()?)
    }

    pub fn status(&self) -> MutexGuard<'a, Status> {
        self.running.status()
    }

    /// Says how far a table's load is. `share` is from 0 to 1.
    pub fn report_load(&self, table: &str, rows: u64, share: f64) {
        let mut status = self.status();
        let loading = &mut status.database.get_or_insert_default().loading;
        match loading.iter_mut().find(|load| load.table == table) {
            Some(load) => (load.rows, load.share) = (rows, share),
            None => loading.push(Loading { table: table.to_owned(), rows, share }),
        }
    }

    pub fn end_load(&self, table: &str) {
        self.status().database.iter_mut().for_each(|database| database.loading.retain(|load| load.table != table));
    }

    pub fn pause(&self, time: Duration) -> Result<()> {
        self.running.stop.wait(time);
        if self.stopping() { Err(Error::Stopped) } else { Ok(()) }
    }

    /// Says that some of the source's tables are stalled.
    pub fn report_trouble(&self, cause: String) {
        self.running.enter(Phase::Failed, Some(cause));
    }

    /// Says that the source has got on since it last failed.
    pub fn clear_failure(&self) {
        self.running.clear_failure();
    }

    pub fn count_failure(&self) {
        self.running.status().failures += 1;
    }

    /// Says that the source is running, and where.
    pub fn report(&self, Standing { position, lag_records, lag }: Standing) {
        self.running.enter(Phase::Running, None);
        let mut status = self.running.status();
        (status.position, status.lag_records) = (Some(position), lag_records);
        status.lag_seconds = lag.map(|lag| lag.as_secs_f64());
    }
}
