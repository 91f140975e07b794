//! When tables are loaded, and how a snapshot is fitted into the log.
//!
//! One snapshot serves all the tables that need one. The log is read on until it comes to a transaction that the
//! snapshot may lack. There the tables begin to take changes, the snapshot gets its time, and its rows are read on
//! other threads while the log goes on.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread::Scope;
use std::time::{Duration, Instant};

use itertools::Itertools;
use ziplake_engine::source;

use super::interface::{Database, Plan, Readiness, SnapshotOf, Stamp, TableOf, TablesOf, TransactionOf};
use super::load::{Job, Loaded};
use super::options::Options;
use super::parallel::in_parallel;
use super::position::Position;
use super::standing::{Load, LoadKind, Reread, Standing};
use crate::{Error, Feed, Result};

/// How many tables are loaded at once.
const LOADERS: usize = 3;
/// A table that is compared at intervals rests for so many times as long as a comparison took.
const REST_FACTOR: u32 = 10;

/// A snapshot whose place the log has not reached yet.
pub(super) struct Opened<'a, D: Database> {
    pub snapshot: SnapshotOf<'a, D>,
    plans: Vec<Plan<D::Definition>>,
    /// The stored tables whose source has been dropped.
    dropped: Vec<String>,
}

fn wants_load<D: Database>(table: &TableOf<D>) -> bool {
    let is_rested = table.rests_until.is_none_or(|until| Instant::now() >= until);
    let is_current = table.standing == Standing::Following && table.source.is_some();
    is_rested && !is_current && !table.has_obstacle
}

/// Whether a table waits for a load, other than the next attempt after a fault or the next comparison.
pub(super) fn is_any_due<D: Database>(tables: &TablesOf<D>) -> bool {
    let is_due = |table: &TableOf<D>| match &table.standing {
        Standing::Parked(_) => false,
        Standing::Stale(reread) if reread.is_whole => true,
        _ => wants_load::<D>(table),
    };
    tables.all.iter().any(is_due)
}

fn plan_of<D: Database>(table: &TableOf<D>) -> Option<Plan<D::Definition>> {
    Some(Plan { source: table.source.clone()?, destination: table.destination.clone() })
}

impl<'a, D: Database> Opened<'a, D> {
    /// For the tables that want a load and are ready for it. With `all_at_once`, only if all of them are.
    ///
    /// Also gives what the others wait for.
    pub fn when_ready(
        database: &'a D,
        tables: &mut TablesOf<D>,
        all_at_once: bool,
    ) -> Result<(Option<Self>, Option<String>)> {
        let wanting = || tables.all.iter().filter(|table| wants_load::<D>(table));
        let dropped =
            wanting().filter(|table| table.source.is_none()).map(|table| table.name().to_owned()).collect_vec();
        let wanted = wanting().filter_map(plan_of::<D>).collect_vec();
        let readiness = if wanted.is_empty() { Vec::new() } else { database.prepare(&wanted)? };

        let (mut plans, mut waits_for) = (Vec::new(), None);
        for (plan, readiness) in wanted.into_iter().zip(readiness) {
            match readiness {
                Readiness::Ready => plans.push(plan),
                Readiness::Waiting(cause) => waits_for = Some(format!("{} waits for {cause}", plan.destination.name())),
                Readiness::Refused(cause) => {
                    tables.named(plan.destination.name()).into_iter().for_each(|table| table.park(cause.clone()))
                }
            }
        }
        if plans.is_empty() && dropped.is_empty() || all_at_once && waits_for.is_some() {
            return Ok((None, waits_for));
        }
        Ok((Some(Opened { snapshot: database.snapshot(&plans)?, plans, dropped }), waits_for))
    }

    /// For the tables that were loading when all were, and a kill came. None if there are none.
    pub fn to_go_on(database: &'a D, tables: &mut TablesOf<D>) -> Result<Option<Self>> {
        for table in &mut tables.all {
            // Its rows so far and the rest would not make one state.
            if let Standing::Loading(Load { again: Some(reread), .. }) = &table.standing {
                table.standing = Standing::Stale(Reread::whole(&reread.reason));
            }
        }
        let plans = tables.all.iter().filter(|table| table.is_loading()).filter_map(plan_of::<D>).collect_vec();
        if plans.is_empty() {
            return Ok(None);
        }
        Ok(Some(Opened { snapshot: database.snapshot(&plans)?, plans, dropped: Vec::new() }))
    }

    pub fn is_due(&self, position: &D::Position, next: Option<&TransactionOf<D>>) -> bool {
        position.includes(self.snapshot.end()) || next.is_some_and(|next| !self.snapshot.shows(next))
    }

    /// From `position` on, its tables take changes. Each has something to commit, which creates it if it is new.
    pub fn begin(&mut self, feed: &Feed, tables: &mut TablesOf<D>, position: &D::Position, time: i64) -> Result<()> {
        for name in &self.dropped {
            let Some(table) = tables.named(name).filter(|table| table.source.is_none()) else { continue };
            if !(D::LOGS_MIGRATIONS && table.standing.takes_changes()) {
                tracing::info!(table = name, "the source's table is gone, so all its rows end");
                table.push_truncate(time, position.order())?;
            }
            table.is_closing = true;
        }
        // The catalog has been read again since the snapshot, and may have changed.
        let is_still_planned = |plan: &Plan<D::Definition>, table: &TableOf<D>| {
            let has_source = table.source.as_ref().is_some_and(|source| source.id == plan.source.id);
            table.name() == plan.destination.name()
                && has_source
                && !table.has_obstacle
                && table.standing != Standing::Following
        };
        self.plans.retain(|plan| tables.all.iter().any(|table| is_still_planned(plan, table)));
        for plan in &self.plans {
            for table in &mut tables.all {
                let has_same_source = table.state.as_ref().is_some_and(|state| state.id == plan.source.id);
                if table.name() == plan.destination.name() {
                    let begun = begin_load::<D>(feed, table, plan, position, time);
                    table.unless_refused(begun)?;
                } else if has_same_source && table.standing.takes_changes() {
                    table.standing = Standing::Waiting;
                }
            }
        }
        tables.route();
        Ok(())
    }

    /// Starts to read the rows. They get `time`, which is that of the tables' place in the log.
    pub fn start<'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        (feed, options): (&'scope Feed, &'scope Options),
        tables: &mut TablesOf<D>,
        time: i64,
    ) -> Result<Loading>
    where
        'a: 'scope,
        D::Definition: 'scope,
        D::Position: 'scope,
    {
        let mut jobs = Vec::new();
        for Plan { source, destination } in self.plans {
            let Some(table) = tables.named(destination.name()) else { continue };
            let (Standing::Loading(load), Some(state)) = (&table.standing, &table.state) else { continue };
            let backdate = options.backdate.filter(|_| load.kind == LoadKind::First);
            let stamp =
                Stamp { time: backdate.map_or(time, |backdate| backdate.min(time)), position: state.taken.order() };
            let cursor = match load.kind {
                LoadKind::Differences => table.destination.view(feed)?.map_or(0, |view| view.log_cursor()),
                _ => 0,
            };
            let plan = Plan { source, destination: table.destination.clone() };
            jobs.push(Job { plan, load: load.clone(), stamp, chunk_bytes: options.load_chunk_bytes, cursor });
        }
        let (snapshot, (sender, results), span) = (self.snapshot, mpsc::channel(), tracing::Span::current());
        let run = move |snapshot: &SnapshotOf<D>, mut job: Job<D::Definition>| {
            let (began, name) = (Instant::now(), job.plan.destination.name().to_owned());
            feed.report_load(&name, 0, 0.0);
            let result = if feed.stopping() { Err(Error::Stopped) } else { job.run(feed, &**snapshot) };
            feed.end_load(&name);
            // Nobody listens once the run has ended.
            drop(sender.send(Finished { name, took: began.elapsed(), result }));
        };
        scope.spawn(move || span.in_scope(|| in_parallel(jobs, LOADERS, |job| run(&snapshot, job))));
        Ok(Loading { results })
    }
}

fn begin_load<D: Database>(
    feed: &Feed,
    table: &mut TableOf<D>,
    plan: &Plan<D::Definition>,
    position: &D::Position,
    time: i64,
) -> Result<()> {
    let source = &plan.source;
    table.admit(&source.full_name(), &source.column_names())?;

    let new_load = |kind| Load { began: time, kind, again: None };
    let load = match &table.standing {
        // It has taken every change since its first rows, so the rest can come from another snapshot.
        Standing::Loading(load @ Load { kind: LoadKind::First, again: None, .. }) => load.clone(),
        Standing::Loading(Load { kind: LoadKind::Differences, again: None, .. })
        | Standing::Stale(Reread { is_whole: false, .. }) => new_load(LoadKind::Differences),
        _ if table.spool.is_empty() && table.destination.view(feed)?.is_none_or(|view| source::is_empty(&view)) => {
            new_load(LoadKind::First)
        }
        _ => new_load(LoadKind::Whole),
    };

    table.follow_from(source, position);
    (table.standing, table.rests_until) = (Standing::Loading(load), None);
    table.spool.push_without_values(&table.destination.columns_of(source), &[])
}

struct Finished {
    name: String,
    took: Duration,
    result: Result<Loaded>,
}

/// The loads of one snapshot, while they run.
pub(super) struct Loading {
    results: Receiver<Finished>,
}

impl Loading {
    /// Notes the loads that have ended, and waits up to `patience` for one. Says whether all have.
    pub fn collect<D: Database>(
        &self,
        feed: &Feed,
        options: &Options,
        tables: &mut TablesOf<D>,
        patience: Duration,
    ) -> Result<bool> {
        let mut first = (!patience.is_zero()).then(|| self.results.recv_timeout(patience).ok()).flatten();
        loop {
            let Finished { name, took, result } = match first.take().map_or_else(|| self.results.try_recv(), Ok) {
                Ok(finished) => finished,
                Err(error) => return Ok(error == TryRecvError::Disconnected),
            };
            let Some(table) = tables.named(&name) else { continue };
            let Standing::Loading(load) = table.standing.clone() else { continue };
            match result {
                Ok(Loaded::Done) => {
                    table.standing = load.again.map_or(Standing::Following, Standing::Stale);
                    table.note_loaded(feed)?;
                    let is_compared = !matches!(&table.standing, Standing::Stale(reread) if reread.is_whole);
                    if load.kind == LoadKind::Differences && is_compared {
                        table.rests_until = Some(Instant::now() + options.reread_interval.max(REST_FACTOR * took));
                    }
                }
                Ok(Loaded::Altered) => {
                    table.standing = Standing::Stale(Reread::whole("it was altered during its load"))
                }
                Err(Error::Refused(cause)) => table.park(cause),
                Err(error) => return Err(error),
            }
        }
    }
}
