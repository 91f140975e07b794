//! A warehouse's engine with the tables that are open in it, and how fresh each is known to be.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use ziplake_engine::{Engine, Result, Table, View};
use ziplake_sql::Database;

/// For Python's threads. Further queries wait their turn.
const QUERIES_AT_ONCE: NonZeroUsize = NonZeroUsize::new(4).unwrap();

pub(crate) struct OpenTables {
    pub engine: Engine,
    max_staleness: Duration,
    /// By their names as given, each with the time at which the catalog was last asked about it.
    tables: Mutex<HashMap<String, (Table, Option<Instant>)>>,
    /// Its threads start with the first query.
    database: OnceLock<ziplake_sql::Result<Database>>,
}

impl OpenTables {
    pub fn new(engine: Engine, max_staleness: Duration) -> OpenTables {
        OpenTables { engine, max_staleness, tables: Mutex::default(), database: OnceLock::new() }
    }

    fn tables(&self) -> MutexGuard<'_, HashMap<String, (Table, Option<Instant>)>> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The table as it is now. Its reads end soon after `stop` is set.
    pub fn view(&self, name: &str, stop: Option<Arc<AtomicBool>>) -> Result<View> {
        let known = self.tables().get(name).map(|(table, _)| table.clone());
        let table = known.map_or_else(|| self.engine.table(name), Ok)?;
        let view = stop.map_or_else(|| table.clone(), |stop| table.cancelled_by(stop)).view();
        self.tables().insert(name.to_owned(), (table, view.is_ok().then(Instant::now)));
        view
    }

    /// The table without any I/O, if the catalog was asked lately enough.
    pub fn recent_view(&self, name: &str) -> Option<View> {
        let tables = self.tables();
        let (table, asked) = tables.get(name)?;
        (asked.as_ref()?.elapsed() < self.max_staleness).then(|| table.last_view())
    }

    /// After a write, which the next lookup must see.
    pub fn forget_freshness(&self) {
        self.tables().values_mut().for_each(|(_, asked)| *asked = None);
    }

    pub fn database(&self) -> std::result::Result<&Database, &ziplake_sql::Error> {
        let options = ziplake_sql::Options { max_queries: QUERIES_AT_ONCE, ..ziplake_sql::Options::local() };
        self.database.get_or_init(|| Database::new(self.engine.clone(), options)).as_ref()
    }
}
