//! The reader's loop: transactions from the log to the tables' spools, and between them the catalog, loads and commits.

use std::collections::BTreeMap;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::checkpoint::{Checkpoint, Progress};
use super::interface::{Database, LogOf, Present, SchemaChange, TablesOf, TransactionOf};
use super::loads::{Loading, Opened, is_any_due};
use super::options::Options;
use super::parallel::in_parallel;
use super::planning::{Catalog, plan, stored_tables};
use super::position::Position;
use super::reconcile::{Known, reconcile};
use super::report::Report;
use super::selection::Selection;
use super::standing::Standing;
use super::start::starting_point;
use super::tables::Tables;
use super::{renames, schema_changes};
use crate::{Error, Feed, Result};

/// A backlog is committed in batches of about this size, however long the commit interval is.
const BATCH_BYTES: usize = 128 << 20;
/// A small commit mostly waits for the store.
const COMMITTERS: usize = 4;
/// How soon a checkpoint follows when the log has moved on without a change to our tables, and when it has not moved.
const QUIET_CHECKPOINT: Duration = Duration::from_secs(5);
const IDLE_CHECKPOINT: Duration = Duration::from_secs(60);
/// While a load waits for the database.
const EAGER_POLL: Duration = Duration::from_millis(200);
/// Reading the catalog takes no more than a twentieth of the time.
const POLL_FACTOR: u32 = 20;
const LONGEST_POLL: Duration = Duration::from_secs(10);
/// A session can set its own clock. A commit time further ahead than this, in microseconds, would hold all later ones there.
const CLOCK_SLACK: i64 = 60_000_000;

/// Reads the database until the feed is stopping. With a `goal`, it ends once all tables that are not parked have
/// everything up to there.
pub(super) fn follow<D: Database>(
    database: &D,
    feed: &Feed,
    options: &Options,
    goal: Option<&Present<D::Position>>,
) -> Result<()> {
    loop {
        let ended = thread::scope(|scope| {
            let ended = Follower::start(database, feed, options, goal).and_then(|follower| follower.run(scope));
            // The scope waits for the loads.
            feed.abandon_work(true);
            ended
        });
        feed.abandon_work(false);
        match ended {
            Err(Error::Renamed) => {}
            ended => return ended,
        }
    }
}

struct Follower<'a, D: Database> {
    database: &'a D,
    feed: &'a Feed<'a>,
    options: &'a Options,
    goal: Option<&'a Present<D::Position>>,
    selection: Selection<'a>,
    tables: TablesOf<'a, D>,
    checkpoint: Checkpoint,
    /// Its position and standings are those of the last checkpoint.
    progress: Progress<D::Position>,
    /// The standings when this run started.
    listed: BTreeMap<String, Standing>,
    opened: Option<Opened<'a, D>>,
    loading: Option<Loading>,
    waits_for: Option<String>,
    /// The oldest reading of the database's present that the log has not reached yet.
    probe: Option<Present<D::Position>>,
    /// The time up to which the log is known to have been read.
    read_through: i64,
    /// The latest time that the database has told.
    database_time: i64,
    retained_bytes: Option<u64>,
    next_poll: Instant,
    next_commit: Instant,
    saved: Instant,
    /// Whether the clock was held at the last checkpoint, which so ends just before a load.
    was_held: bool,
    next_heartbeat: Instant,
}

impl<'a, D: Database> Follower<'a, D> {
    fn start(
        database: &'a D,
        feed: &'a Feed<'a>,
        options: &'a Options,
        goal: Option<&'a Present<D::Position>>,
    ) -> Result<Self> {
        let selection = Selection::new(options, feed.table(), feed.options(), database.folds_case());
        let checkpoint = Checkpoint::read(feed)?;
        let (progress, catalog) = starting_point(database, feed, &selection, &checkpoint)?;
        let (mut tables, now) = (stored_tables(database, feed, &selection, &progress.standings)?, Instant::now());
        for table in &mut tables {
            table.masks = progress.masks.get(table.name()).cloned().unwrap_or_default();
        }
        let mut follower = Follower {
            database,
            feed,
            options,
            goal,
            selection,
            tables: Tables::new(feed, tables),
            checkpoint,
            listed: progress.standings.clone(),
            progress,
            opened: None,
            loading: None,
            waits_for: None,
            probe: None,
            read_through: 0,
            database_time: 0,
            retained_bytes: None,
            next_poll: now,
            next_commit: now,
            saved: now,
            was_held: true,
            next_heartbeat: now,
        };
        if !follower.checkpoint.exists() && !follower.progress.is_loading_all {
            // It comes from the tables' own positions, which their next commits replace.
            follower.save(follower.progress.position.clone())?;
        }
        follower.take_catalog(&catalog, true)?;
        Ok(follower)
    }

    fn run<'scope>(mut self, scope: &'scope Scope<'scope, '_>) -> Result<()>
    where
        'a: 'scope,
    {
        if self.progress.is_loading_all
            && let Some(opened) = Opened::to_go_on(self.database, &mut self.tables)?
        {
            // The rest of the rows get the time of the first ones, and so do all changes in between.
            let time = self.progress.clock.hold_on(opened.snapshot.end());
            self.save(self.progress.position.clone())?;
            self.loading = Some(opened.start(scope, (self.feed, self.options), &mut self.tables, time)?);
        }
        loop {
            if self.is_log_paused() {
                self.await_load_of_all()?;
            }
            let mut log = self.database.open_log(&self.progress.position)?;
            while !self.is_log_paused() {
                let next = log.next_transaction()?;
                if self.between_transactions(scope, &mut log, next.as_ref())? {
                    return Ok(());
                }
                if let Some((transaction, committed)) = next.filter(|_| !self.is_log_paused()) {
                    self.take_schema_changes(&mut log)?;
                    let time = self.time_of_next(&log, committed);
                    log.read(transaction, time, &mut self.tables)?;
                }
            }
        }
    }

    fn is_log_paused(&self) -> bool {
        self.progress.is_loading_all && self.loading.is_some()
    }

    fn time_of_next(&mut self, log: &LogOf<D>, committed: i64) -> i64 {
        let is_plausible = committed < self.database_time + CLOCK_SLACK || committed < our_time() + CLOCK_SLACK;
        // A load may just have begun. A run that starts at its checkpoint must give the same time.
        self.progress.clock.pass(log.position());
        self.tables.overlaps_snapshot = self.progress.clock.is_held();
        self.progress.clock.tick(if is_plausible { committed } else { 0 })
    }

    /// Follows the schema changes of the next transaction, before it is read.
    fn take_schema_changes(&mut self, log: &mut LogOf<D>) -> Result<()> {
        let changes = log.schema_changes();
        if changes.is_empty() || self.progress.is_loading_all {
            return Ok(());
        }
        log.flush(&mut self.tables)?;
        if changes.iter().any(|change| !matches!(change, SchemaChange::Appeared(_))) {
            // What has been read goes by the old names, and so does a snapshot that has been planned.
            self.commit(log)?;
            self.opened = None;
            if self.loading.is_some() && schema_changes::renames_a_loading_table::<D>(&changes, &mut self.tables) {
                return Err(Error::Renamed);
            }
        }
        self.take_catalog(&self.database.catalog()?, false)?;
        let (feed, record) = (self.feed, &self.checkpoint.name);
        schema_changes::follow::<D>(feed, (&self.selection, record), changes, log.position(), &mut self.tables)
    }

    /// The log is closed meanwhile. So whatever it holds can still get the time of the load, should a kill come.
    fn await_load_of_all(&mut self) -> Result<()> {
        while let Some(loading) = &self.loading {
            if loading.collect::<D>(self.feed, self.options, &mut self.tables, EAGER_POLL)? {
                (self.loading, self.progress.is_loading_all) = (None, false);
            }
            if self.loading.is_none() || self.saved.elapsed() >= QUIET_CHECKPOINT {
                self.retained_bytes = self.database.present(false)?.retained_bytes;
                self.save(self.progress.position.clone())?;
            }
            self.report(None);
        }
        Ok(())
    }

    /// Says whether the goal is reached.
    fn between_transactions<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        log: &mut LogOf<D>,
        next: Option<&(TransactionOf<D>, i64)>,
    ) -> Result<bool>
    where
        'a: 'scope,
    {
        let now = Instant::now();
        self.progress.clock.pass(log.position());
        if let Some(loading) = &self.loading
            && loading.collect::<D>(self.feed, self.options, &mut self.tables, Duration::ZERO)?
        {
            (self.loading, self.tables.is_catalog_outdated) = (None, true);
        }
        let goal = self.goal.filter(|goal| log.position().includes(&goal.end));
        let may_end = goal.is_some() && self.opened.is_none() && self.loading.is_none() && self.waits_for.is_none();
        if now >= self.next_poll || self.tables.is_catalog_outdated || may_end {
            self.poll(log)?;
        }
        let reached = self.probe.take_if(|probe| log.position().includes(&probe.end));
        self.read_through = reached.iter().chain(goal).fold(self.read_through, |time, reached| time.max(reached.time));

        let lag = next.map_or(0, |(_, committed)| self.database_time - committed);
        let lag = Some(Duration::from_micros(lag.try_into().unwrap_or(0)));
        let is_load_due =
            |opened: &mut Opened<D>| opened.is_due(log.position(), next.map(|(transaction, _)| transaction));
        if let Some(mut opened) = self.opened.take_if(is_load_due) {
            log.flush(&mut self.tables)?;
            let time = self.progress.clock.hold(opened.snapshot.time(), opened.snapshot.end());
            opened.begin(self.feed, &mut self.tables, log.position(), time)?;
            self.commit(log)?;
            self.loading = Some(opened.start(scope, (self.feed, self.options), &mut self.tables, time)?);
            self.report(lag);
            return Ok(false);
        }

        let is_done =
            may_end && self.opened.is_none() && !self.progress.clock.is_held() && !is_any_due::<D>(&self.tables);
        if is_done || now >= self.next_commit || self.tables.spooled_bytes >= BATCH_BYTES {
            if is_done || self.has_news(log) {
                self.commit(log)?;
                self.next_commit = now + self.options.commit_interval;
            } else {
                self.next_commit = now + self.options.commit_interval.min(EAGER_POLL);
            }
            self.report(lag);
        }
        // A commit can show that a table must be read again.
        Ok(is_done && !is_any_due::<D>(&self.tables))
    }

    /// Reads the catalog and the database's present, and takes a snapshot if tables need one.
    fn poll(&mut self, log: &mut LogOf<D>) -> Result<()> {
        let began = Instant::now();
        let present = self.database.present(false)?;
        (self.database_time, self.retained_bytes) = (present.time, present.retained_bytes);
        self.probe.get_or_insert(present);
        let catalog = self.database.catalog()?;

        log.flush(&mut self.tables)?;
        match self.take_catalog(&catalog, false) {
            Err(Error::Renamed) => return self.commit(log).and(Err(Error::Renamed)),
            taken => taken?,
        }
        if self.opened.is_none() && self.loading.is_none() {
            let (opened, waits_for) =
                Opened::when_ready(self.database, &mut self.tables, self.progress.is_loading_all)?;
            self.progress.is_loading_all &= opened.is_some() || waits_for.is_some();
            (self.opened, self.waits_for) = (opened, waits_for);
        }
        let pause = if self.waits_for.is_some() { EAGER_POLL } else { D::CATALOG_POLL };
        self.next_poll = Instant::now() + pause.max(POLL_FACTOR * began.elapsed()).min(LONGEST_POLL);
        self.tables.is_catalog_outdated = false;
        Ok(())
    }

    /// Tables and columns are renamed only while a run `is_starting`. Later, a rename fails with [`Error::Renamed`].
    fn take_catalog(&mut self, catalog: &Catalog<D::Definition>, is_starting: bool) -> Result<()> {
        let (database, feed, tables) = (self.database, self.feed, &mut self.tables.all);
        for (place, renames, definition) in renames::of_columns(database, catalog, tables) {
            is_starting.then_some(()).ok_or(Error::Renamed)?;
            renames::rename_columns(feed, &self.checkpoint.name, &mut tables[place], &renames, definition)?;
        }
        let planned = plan(database, &self.selection, catalog, tables);
        for (place, name) in renames::of_tables::<D>(feed, &planned, tables)? {
            is_starting.then_some(()).ok_or(Error::Renamed)?;
            renames::rename_table(feed, &mut tables[place], name)?;
        }
        let is_first = is_starting && !self.checkpoint.exists();
        let known = Known { at_start: &self.listed, saved: (!is_first).then_some(&self.progress) };
        reconcile(database, feed, (catalog, planned), &known, tables)?;
        self.tables.route();
        Ok(())
    }

    fn has_news(&self, log: &LogOf<D>) -> bool {
        let (has_moved, since) = (*log.position() != self.progress.position, self.saved.elapsed());
        let is_as_saved = |(name, standing): (&str, &Standing)| self.progress.standings.get(name) == Some(standing);
        log.has_changes()
            || self.tables.all.iter().any(|table| !table.spool.is_empty())
            || !self.tables.standings().all(is_as_saved)
            || since >= if has_moved { QUIET_CHECKPOINT } else { IDLE_CHECKPOINT }
            || self.was_held && !self.progress.clock.is_held()
            || self.is_heartbeat_due()
    }

    fn is_heartbeat_due(&self) -> bool {
        self.options.heartbeat.is_some() && Instant::now() >= self.next_heartbeat && self.read_through > 0
    }

    /// The tables that have changes, then the checkpoint, and only then the word to the database.
    fn commit(&mut self, log: &mut LogOf<D>) -> Result<()> {
        log.flush(&mut self.tables)?;
        self.tables.all.iter_mut().try_for_each(|table| table.examine_spool(self.feed))?;
        let amendments = self.tables.amendments(&self.progress.standings);
        if !amendments.is_empty() {
            self.checkpoint.amend::<D::Position>(self.feed, &self.progress.database, &amendments)?;
        }
        self.progress.clock.advance(self.read_through);
        let (position, complete_through) = (log.position().clone(), self.progress.clock.complete_through());
        let has_heartbeat = self.is_heartbeat_due();
        if let Some(heartbeat) = self.options.heartbeat.filter(|_| has_heartbeat) {
            self.next_heartbeat = Instant::now() + heartbeat;
        }
        let due = self
            .tables
            .all
            .iter_mut()
            .filter(|table| !table.spool.is_empty() || has_heartbeat && table.standing.takes_changes());
        let (feed, record) = (self.feed, &self.checkpoint.name);
        let results =
            in_parallel(due.collect_vec(), COMMITTERS, |table| table.commit(feed, record, &position, complete_through));
        results.into_iter().collect::<Result<()>>()?;
        self.tables.forget_closed();
        self.tables.spooled_bytes = 0;

        self.save(position)?;
        log.acknowledge(&self.progress.position);
        Ok(())
    }

    fn save(&mut self, position: D::Position) -> Result<()> {
        self.progress.position = position;
        self.progress.standings =
            self.tables.standings().map(|(name, standing)| (name.to_owned(), standing.clone())).collect();
        self.progress.masks = self.tables.masks();
        self.progress.failed = self.tables.failed();
        self.progress.excluded_columns = self.tables.excluded_columns();
        self.checkpoint.save(self.feed, self.progress.clone(), self.retained_bytes)?;
        (self.saved, self.was_held) = (Instant::now(), self.progress.clock.is_held());
        Ok(())
    }

    fn report(&self, lag: Option<Duration>) {
        let report = Report {
            standings: self.tables.standings().collect(),
            position: self.progress.position.to_string(),
            complete_through: self.checkpoint.complete_through(),
            lag,
            retained_bytes: self.retained_bytes,
            waits_for: self.waits_for.as_deref(),
        };
        report.publish(self.feed);
    }
}

fn our_time() -> i64 {
    chrono::Utc::now().timestamp_micros()
}
