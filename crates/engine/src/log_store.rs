//! Pushes that are made durable in the catalog's log store, and reach each table's log in one commit for each interval.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use ziplake_lake::catalog::log_store::{LogRows, Row};
use ziplake_lake::{Error, ErrorKind, Lake, Result, TableName};
use ziplake_maintain::Job;
use ziplake_table::{StoredEvents, View as State};
use ziplake_wording::option;
use ziplake_write::log_rows::{can_store, to_store};
use ziplake_write::log_store::{next_arrival, open};

use crate::engine::Engine;
use crate::events::Events;
use crate::group_commit::GroupCommit;
use crate::table::Table;

/// How often a group is tried while other commits keep coming first. After that its pushes are appended.
const ATTEMPTS: u32 = 32;

/// A push's events for each of its tables.
pub type Push = Vec<(Table, Events)>;

/// What became of a push.
pub enum Stored {
    /// All its events are durable, and in the latest views of their tables.
    Yes,
    /// None is. They need an append, as when a table is being rewritten.
    No(Push),
}

/// Clones share everything.
#[derive(Clone)]
pub struct LogStore(Arc<Shared>);

struct Shared {
    lake: Arc<Lake>,
    interval: Duration,
    pushes: GroupCommit<Push, Result<Stored>>,
    /// The tables that this process has stored events for, until they are flushed.
    unflushed: Mutex<BTreeMap<TableName, NextFlush>>,
}

/// Its times are in microseconds.
struct NextFlush {
    table: Table,
    at: i64,
    /// The end of the pause after a failure.
    not_before: i64,
}

/// A table of a group, in the state on which the group's events are to follow.
struct Target<'a> {
    table: &'a Table,
    state: State,
    /// None if its log is not open.
    next_arrival: Option<i64>,
}

impl LogStore {
    /// The pause after a flush that failed.
    pub const RETRY: Duration = Duration::from_secs(5);

    /// Fails if the catalog has no place for one.
    pub fn new(engine: &Engine, interval: Duration) -> Result<LogStore> {
        let lake = engine.lake().clone();
        log_rows(&lake)?.set_up()?;
        Ok(LogStore(Arc::new(Shared { lake, interval, pushes: GroupCommit::default(), unflushed: Mutex::default() })))
    }

    /// Queues a push for a transaction that it may share with others, and tells `done` how it went.
    ///
    /// If no thread is storing, this returns the work of doing so, which blocks. The caller must run it, on any thread.
    #[must_use]
    pub fn store_in_group(
        &self,
        push: Push,
        done: impl FnOnce(Result<Stored>) + Send + 'static,
    ) -> Option<impl FnOnce() + Send + 'static> {
        let shared = self.clone();
        let store_all = move || shared.0.pushes.commit_all(|group| shared.store(group));
        self.0.pushes.add(push, Box::new(done)).then_some(store_all)
    }

    /// Whether the table's log is known to be open to the log store. This does no I/O.
    pub fn is_open(&self, table: &Table) -> bool {
        table.owner().state().is_some_and(|state| next_arrival(&state).is_some())
    }

    /// Tries to open it, which takes a commit. Storing would do so too, but while all other pushes wait.
    pub fn open(&self, table: &Table) {
        _ = Target::of(table);
    }

    /// Stores the pushes in one transaction, and gives the outcome of each.
    pub fn store(&self, group: Vec<Push>) -> Vec<Result<Stored>> {
        match self.store_some(&group) {
            Ok(stored) => {
                let outcome = |(push, stored)| Ok(if stored { Stored::Yes } else { Stored::No(push) });
                group.into_iter().zip(stored).map(outcome).collect()
            }
            Err(error) => group.iter().map(|_| Err(error.clone())).collect(),
        }
    }

    /// Tells for each push whether it is stored.
    fn store_some(&self, group: &[Push]) -> Result<Vec<bool>> {
        // What is wrong with one table must not hold up the others' pushes, so it is left out from then on. Its own
        // pushes are appended, which reports the fault.
        let mut tables: BTreeMap<_, _> = group.iter().flatten().map(|(table, _)| (table.table_name(), table)).collect();
        for attempt in 0..ATTEMPTS {
            let target = |(&name, &table)| Some((name, Target::of(table).ok()?));
            let targets: BTreeMap<&TableName, Target> = tables.iter().filter_map(target).collect();
            tables.retain(|name, _| targets.contains_key(name));
            let takes =
                |(table, events): &(Table, Events)| targets.get(table.table_name()).is_some_and(|to| to.takes(events));
            let taken = group.iter().map(|push| push.iter().all(takes)).collect_vec();

            let parts = group.iter().zip(&taken).filter(|(_, taken)| **taken).flat_map(|(push, _)| push);
            let parts = parts.map(|(table, events)| (table.table_name(), events)).into_group_map();
            let row = |(name, events): (&TableName, Vec<&Events>)| {
                targets[name].row(events, self.0.interval).map_err(|_| name.clone())
            };
            let (rows, faulty): (Vec<_>, Vec<_>) = parts.into_iter().map(row).partition_result();
            let faulty = match faulty.is_empty() {
                true if self.insert(rows)? => return Ok(taken),
                true => self.catch_up(&targets, attempt)?,
                false => faulty,
            };
            tables.retain(|name, _| !faulty.contains(name));
        }
        Ok(vec![false; group.len()])
    }

    /// False if a table has moved on from its state, and nothing is stored.
    fn insert(&self, all: Vec<(&Target, StoredEvents, Row)>) -> Result<bool> {
        let (stored, rows): (Vec<_>, Vec<_>) =
            all.into_iter().map(|(target, events, row)| ((target, events), (&target.state.zipper().log, row))).unzip();
        let unknown = |cause: Error| Error::CommitUnknown { table: "the log store".to_owned(), source: cause.into() };
        if !rows.is_empty() && !log_rows(&self.0.lake)?.insert(&rows).map_err(unknown)? {
            return Ok(false);
        }
        let mut noted = Ok(());
        for (Target { table, state, .. }, events) in stored {
            let flush_at = events.flush_at;
            noted = noted.and(table.owner().note_stored(state, events));
            self.schedule(table, flush_at);
        }
        // No other kind of error may follow a commit, since those say that nothing was committed.
        noted
            .map(|()| true)
            .map_err(|error| Error::failed("the events are in the log store, but cannot be read yet", error))
    }

    /// Refreshes the tables that have a new commit. If none has, another server has stored events. Gives the tables
    /// that cannot be read.
    fn catch_up(&self, targets: &BTreeMap<&TableName, Target>, attempt: u32) -> Result<Vec<TableName>> {
        let pointers = self.0.lake.catalog.pointers()?;
        let has_moved = |target: &&Target| {
            let log = &target.state.zipper().log;
            pointers.get(&log.name) != Some(&log.pointer)
        };
        let mut stale = targets.values().filter(has_moved).collect_vec();
        if stale.is_empty() {
            self.0.lake.clock.sleep(Duration::from_micros(fastrand::u64(..500 << attempt.min(6))));
            stale = targets.values().collect();
        }
        let unreadable = stale.into_iter().filter(|target| target.table.owner().refresh().is_err());
        Ok(unreadable.map(|target| target.table.table_name().clone()).collect())
    }

    /// Has the table flushed now, without waiting for its interval.
    pub fn flush_early(&self, table: &Table) {
        self.schedule(table, self.0.lake.clock.now());
    }

    fn schedule(&self, table: &Table, flush_at: i64) {
        let mut unflushed = self.unflushed();
        match unflushed.get_mut(table.table_name()) {
            Some(next) => next.at = next.at.min(flush_at),
            None => {
                let next = NextFlush { table: table.clone(), at: flush_at, not_before: 0 };
                unflushed.insert(table.table_name().clone(), next);
            }
        }
    }

    /// The tables whose interval has passed, the longest due first; or with `all`, every one that this process has
    /// unflushed events for.
    pub fn due(&self, all: bool) -> Vec<Table> {
        let (now, unflushed) = (self.0.lake.clock.now(), self.unflushed());
        let due = unflushed.values().filter(|next| all || next.at.max(next.not_before) <= now);
        due.sorted_by_key(|next| next.at).map(|next| next.table.clone()).collect()
    }

    /// Moves a table's events into its log. Gives the report, unless there was nothing to do.
    pub fn flush(&self, table: &Table) -> Result<Option<Job>> {
        let flushed = match table.flush() {
            // Its rows have gone with it, or to its new name.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            flushed => flushed,
        };
        let (now, mut unflushed) = (self.0.lake.clock.now(), self.unflushed());
        let next = match flushed {
            Ok(_) => table.owner().state().and_then(|state| state.unflushed().flush_at).map(|at| (at, 0)),
            Err(_) => Some((now, now + LogStore::RETRY.as_micros() as i64)),
        };
        match next {
            Some((at, not_before)) => {
                unflushed.insert(table.table_name().clone(), NextFlush { table: table.clone(), at, not_before })
            }
            None => unflushed.remove(table.table_name()),
        };
        flushed
    }

    fn unflushed(&self) -> MutexGuard<'_, BTreeMap<TableName, NextFlush>> {
        self.0.unflushed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Target<'a> {
    /// Opens the table's log, if that is needed and allowed.
    fn of(table: &'a Table) -> Result<Target<'a>> {
        let mut state = table.owner().state().map_or_else(|| table.owner().refresh(), Ok)?;
        if next_arrival(&state).is_none() {
            state = table.owner().refresh()?;
        }
        if next_arrival(&state).is_none() {
            open(&state)?;
            state = table.owner().refresh()?;
        }
        Ok(Target { table, next_arrival: next_arrival(&state), state })
    }

    /// The events of some pushes that it [takes](Target::takes), as its next row.
    fn row(&self, events: Vec<&Events>, interval: Duration) -> Result<(&Self, StoredEvents, Row)> {
        let (decoded, arrival) = (events.into_iter().flat_map(Events::decoded), self.next_arrival.unwrap_or_default());
        let stored = to_store(&self.state, decoded, arrival, interval)?;
        let row = stored.to_row()?;
        Ok((self, stored, row))
    }

    fn takes(&self, events: &Events) -> bool {
        self.next_arrival.is_some()
            && events.suit(self.state.zipper())
            && can_store(&self.state, events.decoded()).unwrap_or(false)
    }
}

fn log_rows(lake: &Lake) -> Result<&dyn LogRows> {
    lake.catalog.log_store().ok_or_else(|| {
        Error::Invalid(format!(
            "{} keeps pushes in the catalog's database until their commit, and a REST catalog has no place for them; \
             use a SQLite or PostgreSQL catalog, or leave this option out",
            option("commit-interval")
        ))
    })
}
