//! Pushes that are made durable in the catalog's log store, and reach each table's log in one commit for each interval.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use ziplake_lake::catalog::log_store::LogStore as Rows;
use ziplake_lake::{Error, ErrorKind, Lake, Result, TableName};
use ziplake_maintain::Job;
use ziplake_table::{StoredEvents, View as State};
use ziplake_wording::option;
use ziplake_write::log_store::{can_store, next_arrival, open, to_store};

use crate::engine::Engine;
use crate::events::Events;
use crate::group_commit::GroupCommit;
use crate::table::Table;

/// How often a group is tried while other commits keep coming first. After that its pushes are appended.
const ATTEMPTS: u32 = 32;
/// The pause after a flush that failed.
const RETRY_MICROS: i64 = 5_000_000;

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
    /// The tables that this process has stored events for, each with the time of its next flush.
    unflushed: Mutex<BTreeMap<TableName, (Table, i64)>>,
}

/// A table of a group, in the state on which the group's events are to follow.
struct Target<'a> {
    table: &'a Table,
    state: State,
    /// None if its log is not open.
    next_arrival: Option<i64>,
}

impl LogStore {
    /// Fails if the catalog has no place for one.
    pub fn new(engine: &Engine, interval: Duration) -> Result<LogStore> {
        let lake = engine.lake().clone();
        rows(&lake)?.set_up()?;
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

    /// Opens the table's log if it is not open, which takes a commit. Storing would do so too, but while all other
    /// pushes wait; and it reports what goes wrong.
    pub fn prepare(&self, table: &Table) {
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
        let tables: BTreeMap<_, _> = group.iter().flatten().map(|(table, _)| (table.table_name(), table)).collect();
        for attempt in 0..ATTEMPTS {
            // What is wrong with one table must not fail the others' pushes. Its own are appended, which reports it.
            let target = |(&name, &table)| Some((name, Target::of(table).ok()?));
            let targets: BTreeMap<&TableName, Target> = tables.iter().filter_map(target).collect();
            let takes =
                |(table, events): &(Table, Events)| targets.get(table.table_name()).is_some_and(|to| to.takes(events));
            let taken = group.iter().map(|push| push.iter().all(takes)).collect_vec();

            let parts = group.iter().zip(&taken).filter(|(_, taken)| **taken).flat_map(|(push, _)| push);
            let parts = parts.map(|(table, events)| (table.table_name(), events)).into_group_map();
            let mut all = Vec::new();
            for (name, events) in parts {
                let (target, decoded) = (&targets[name], events.into_iter().flat_map(Events::decoded));
                let arrival = target.next_arrival.unwrap_or_default();
                all.push((target, to_store(&target.state, decoded, arrival, self.0.interval)?));
            }
            if self.insert(all)? {
                return Ok(taken);
            }
            self.catch_up(&targets, attempt)?;
        }
        Ok(vec![false; group.len()])
    }

    /// False if a table has moved on from its state, and nothing is stored.
    fn insert(&self, all: Vec<(&Target, StoredEvents)>) -> Result<bool> {
        if all.is_empty() {
            return Ok(true);
        }
        let encoded = all.iter().map(|(target, events)| Ok((&target.state.zipper().log, events.to_row()?)));
        let encoded = encoded.collect::<Result<Vec<_>>>()?;
        let inserted = rows(&self.0.lake)?
            .insert(&encoded)
            .map_err(|cause| Error::CommitUnknown { table: "the log store".to_owned(), source: cause.into() });
        if !inserted? {
            return Ok(false);
        }
        let mut noted = Ok(());
        for (Target { table, state, .. }, events) in all {
            let flush_at = events.flush_at;
            noted = noted.and(table.owner().note_stored(state, events));
            self.unflushed().entry(table.table_name().clone()).or_insert_with(|| ((*table).clone(), flush_at));
        }
        // No other kind of error may follow a commit, since those say that nothing was committed.
        noted
            .map(|()| true)
            .map_err(|error| Error::failed("the events are in the log store, but cannot be read yet", error))
    }

    /// Refreshes the tables that have a new commit. If none has, another server has stored events.
    fn catch_up(&self, targets: &BTreeMap<&TableName, Target>, attempt: u32) -> Result<()> {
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
        for target in stale {
            target.table.owner().catch_up();
        }
        Ok(())
    }

    /// The tables whose interval has passed, the longest due first; or with `all`, every one that this process has
    /// unflushed events for.
    pub fn due(&self, all: bool) -> Vec<Table> {
        let (now, unflushed) = (self.0.lake.clock.now(), self.unflushed());
        let due = unflushed.values().filter(|(_, flush_at)| all || *flush_at <= now);
        due.sorted_by_key(|(_, flush_at)| *flush_at).map(|(table, _)| table.clone()).collect()
    }

    /// Moves a table's events into its log. Gives the report, unless there was nothing to do.
    pub fn flush(&self, table: &Table) -> Result<Option<Job>> {
        let flushed = match table.flush() {
            // Its rows have gone with it, or to its new name.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            flushed => flushed,
        };
        let mut unflushed = self.unflushed();
        let next = match flushed {
            Ok(_) => table.owner().state().and_then(|state| state.unflushed().flush_at),
            // Behind the other tables that are due.
            Err(_) => Some(self.0.lake.clock.now() + RETRY_MICROS),
        };
        match next {
            Some(flush_at) => unflushed.insert(table.table_name().clone(), (table.clone(), flush_at)),
            None => unflushed.remove(table.table_name()),
        };
        flushed
    }

    fn unflushed(&self) -> MutexGuard<'_, BTreeMap<TableName, (Table, i64)>> {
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

    fn takes(&self, events: &Events) -> bool {
        self.next_arrival.is_some()
            && events.suit(self.state.zipper())
            && can_store(&self.state, events.decoded()).unwrap_or(false)
    }
}

fn rows(lake: &Lake) -> Result<&dyn Rows> {
    lake.catalog.log_store().ok_or_else(|| {
        Error::Invalid(format!(
            "{} keeps pushes in the catalog's database until their commit, and a REST catalog has no place for them; \
             use a SQLite or PostgreSQL catalog, or do without the interval",
            option("commit-interval")
        ))
    })
}
