//! MySQL's and MariaDB's answers to what is asked of every database.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use itertools::Itertools;
use mysql_async::Conn;

use super::binlog::Binlog;
use super::catalog_cache::CatalogCache;
use super::cursor::{self, Cursor};
use super::definition::Definition;
use super::log::MysqlLog;
use super::lost::Lost;
use super::obstacles::obstacles;
use super::position::Position;
use super::schema::Schema;
use super::server::Server;
use super::snapshot::MysqlSnapshot;
use super::transaction::hold_writers;
use crate::database::{
    Attached, Database, EarlierState, Log, Migration, Plan, Present, Readiness, Renames, Reread, Snapshot, SourceTable,
};
use crate::running::lock;
use crate::{Error, Result};

pub(super) struct Mysql<'a> {
    server: Server<'a>,
    schema: Schema,
    /// The tables that the configuration asks for by their very names.
    named: Vec<String>,
    catalog: CatalogCache,
    /// For asking its present. None after a failure.
    connection: Mutex<Option<Conn>>,
    /// How far the binlog has been read.
    read: Mutex<Option<Position>>,
}

impl<'a> Mysql<'a> {
    pub fn new(server: Server<'a>, named: Vec<String>) -> Mysql<'a> {
        let schema = Schema::new(&server.config.database, &server.config.text_dates, server.settings.folds_case);
        Mysql {
            server,
            schema,
            named,
            catalog: CatalogCache::default(),
            connection: Mutex::default(),
            read: Mutex::default(),
        }
    }

    /// Why the binlog cannot go on from a position.
    fn gap(&self, cursor: &Cursor) -> Result<Option<Lost>> {
        for position in cursor.resume.iter().chain([&cursor.position]) {
            match Binlog::open(&self.server, &self.schema, position)? {
                Err(behind @ Lost::Behind { .. }) if self.server.settings.is_replica => {
                    return Err(self.server.failure(behind));
                }
                Err(lost) => return Ok(Some(lost)),
                // A place beyond 4 GiB cannot be opened, and on the same server needs no second look.
                Ok(_) if cursor.position.server == self.server.settings.identity => break,
                Ok(_) => {}
            }
        }
        Ok(None)
    }
}

impl Database for Mysql<'_> {
    type Position = Cursor;
    type Definition = Definition;

    const CATALOG_POLL: Duration = Duration::from_millis(500);
    const LOGS_MIGRATIONS: bool = true;

    fn label(&self) -> String {
        format!("the MySQL database {}", self.schema.database)
    }

    fn folds_case(&self) -> bool {
        self.server.settings.folds_case
    }

    fn obstacles(&self) -> Result<Vec<String>> {
        obstacles(&self.server, &self.schema, &self.named)
    }

    fn catalog(&self) -> Result<Vec<Arc<SourceTable<Definition>>>> {
        Ok(self.catalog.read(&self.server, &self.schema)?.tables.clone())
    }

    fn hidden_table(&self, name: &str) -> Result<Option<String>> {
        self.catalog.last().denial_of(&self.server, &self.schema, name)
    }

    fn table_obstacle(&self, Plan { source, destination }: &Plan<Definition>) -> Option<String> {
        let table = &source.definition.table;
        // Another privilege, such as `LOCK TABLES`, shows the table without its columns.
        if table.columns.is_empty() {
            let (name, user) = (self.schema.in_sql(&table.name), &self.server.config.user);
            return Some(format!(
                "{user} may not read it: run GRANT SELECT ON {name} for that user, or exclude the table"
            ));
        }
        let no_key = destination.key.is_empty().then(|| {
            let name = self.schema.in_sql(&table.name);
            format!("it has no primary key; run ALTER TABLE {name} ADD PRIMARY KEY (...); or configure a key for it; or exclude it")
        });
        let stored = table.columns.iter().filter(|column| !destination.excludes(&column.name));
        let all =
            table.obstacles.iter().chain(stored.flat_map(|column| &column.obstacle)).chain(&no_key).join(". Also, ");
        Some(all).filter(|all| !all.is_empty())
    }

    fn renamed_columns(&self, _: &Definition, _: &Definition) -> Option<(Renames, Definition)> {
        None
    }

    fn migration(
        &self,
        stored: &Definition,
        now: &Plan<Definition>,
        is_loading: bool,
    ) -> Result<Migration<Definition>> {
        let reread = if is_loading && stored.signature != now.source.definition.signature {
            Some(Reread::whole("it was altered during its load"))
        } else {
            let is_reached = !is_loading && self.catalog.last().cascades.is_reached_from_elsewhere(&now.source.name);
            is_reached.then(|| Reread::differences("a foreign key to another database may have changed its rows"))
        };
        Ok(Migration { reread, definition: None })
    }

    fn earlier_state(&self, position: &str) -> Option<EarlierState<Cursor>> {
        cursor::earlier_state(position, |database| self.schema.is_database(database))
    }

    fn attach(&self, stopped_at: Option<&Cursor>) -> Result<Attached<Cursor>> {
        let gap = match stopped_at {
            None => None,
            Some(cursor) => {
                let Some(lost) = self.gap(cursor)? else { return Ok(Attached::Continues) };
                self.server.start_over_after(&cursor.position)?;
                Some(self.server.failure(lost).to_string())
            }
        };
        let binlog = Binlog::open_at_end(&self.server, &self.schema)?.map_err(|lost| self.server.failure(lost))?;
        Ok(Attached::Starts { position: binlog.position().clone().into(), gap })
    }

    fn detach(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Without GTIDs, a snapshot on MySQL must hold each table's writers for a moment, which a long one prevents.
    fn prepare(&self, plans: &[Plan<Definition>]) -> Result<Vec<Readiness>> {
        let mut readiness = Vec::from_iter(plans.iter().map(|_| Readiness::Ready));
        if self.server.settings.has_gtids {
            return Ok(readiness);
        }
        let (mut holder, mut is_waiting) = (self.server.connect()?, false);
        self.server.run(&mut holder, "SET lock_wait_timeout = 1")?;
        for (plan, readiness) in plans.iter().zip(&mut readiness) {
            // The binlog waits meanwhile, so only one table is waited for.
            let held = if is_waiting {
                Ok(false)
            } else {
                hold_writers(&self.server, &self.schema, &mut holder, &plan.source.name)
            };
            is_waiting |= matches!(held, Err(Error::Refused(_)));
            if is_waiting {
                *readiness = Readiness::Waiting(
                    "a moment when nothing writes to the table; gtid_mode = ON avoids this wait".to_owned(),
                );
            } else {
                held?;
            }
        }
        self.server.close(holder).map(|()| readiness)
    }

    fn release_all_but(&self, _: &[Arc<SourceTable<Definition>>], _: &HashSet<&str>) -> Result<()> {
        Ok(())
    }

    fn present(&self, _: bool) -> Result<Present<Cursor>> {
        let (server, mut kept) = (&self.server, lock(&self.connection));
        let mut connection = kept.take().map_or_else(|| server.connect(), Ok)?;
        let (time, end) = (server.now(&mut connection)?, server.end_mark(&mut connection)?);
        *kept = Some(connection);
        Ok(Present { time, end: server.position(end, None).into(), retained_bytes: None })
    }

    fn open_log(&self, from: &Cursor) -> Result<Box<dyn Log<Cursor, Definition> + '_>> {
        Ok(Box::new(MysqlLog::open((&self.server, &self.schema), &self.catalog, &self.read, from)?))
    }

    fn snapshot(&self, plans: &[Plan<Definition>]) -> Result<Box<dyn Snapshot<Cursor, Definition> + '_>> {
        let read = lock(&self.read).clone();
        Ok(Box::new(MysqlSnapshot::take((&self.server, &self.schema), plans, read.as_ref(), || {
            self.catalog.outdate()
        })?))
    }
}

impl Drop for Mysql<'_> {
    fn drop(&mut self) {
        // Without this the server logs a complaint.
        drop(lock(&self.connection).take().map(|connection| self.server.close(connection)));
    }
}
