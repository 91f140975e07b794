//! PostgreSQL's answers to what is asked of every database.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::catalog::CatalogReader;
use super::definition::Definition;
use super::log::PostgresLog;
use super::lsn::{Transaction, WalPosition};
use super::publication::{self, Publisher};
use super::server::Server;
use super::snapshot::PostgresSnapshot;
use super::{checks, migration, slot};
use crate::Result;
use crate::database::{Attached, Database, Log, Migration, Plan, Present, Readiness, Renames, Snapshot, SourceTable};
use crate::running::lock;

/// How long a transaction may be in the log and not yet visible, as while it waits for a synchronous standby.
const VISIBILITY_PATIENCE: Duration = Duration::from_secs(30);
const VISIBILITY_POLL: Duration = Duration::from_millis(20);

pub(super) struct Postgres<'a> {
    server: Server<'a>,
    catalog: CatalogReader,
    publisher: Publisher,
    /// The latest transactions that the log has given.
    recent: Mutex<VecDeque<Transaction>>,
}

impl<'a> Postgres<'a> {
    pub fn new(server: Server<'a>) -> Postgres<'a> {
        Postgres {
            server,
            catalog: CatalogReader::default(),
            publisher: Publisher::default(),
            recent: Mutex::default(),
        }
    }
}

impl Database for Postgres<'_> {
    type Position = WalPosition;
    type Definition = Definition;

    const CATALOG_POLL: Duration = Duration::from_secs(1);
    const LOGS_MIGRATIONS: bool = false;

    fn label(&self) -> String {
        format!("the PostgreSQL database {}", self.server.address.database)
    }

    fn folds_case(&self) -> bool {
        true
    }

    fn obstacles(&self) -> Result<Vec<String>> {
        checks::of_server(&self.server, || self.catalog.read(&self.server))
    }

    fn catalog(&self) -> Result<Vec<Arc<SourceTable<Definition>>>> {
        Ok(self.catalog.read(&self.server)?.tables.clone())
    }

    fn table_obstacle(&self, plan: &Plan<Definition>) -> Option<String> {
        checks::of_table(&self.server, &self.catalog.last(), plan)
    }

    fn renamed_columns(&self, stored: &Definition, now: &Definition) -> Option<(Renames, Definition)> {
        migration::renamed_columns(stored, now)
    }

    fn migration(&self, stored: &Definition, now: &Plan<Definition>, _: bool) -> Result<Migration<Definition>> {
        migration::migration(&self.server, stored, now)
    }

    fn attach(&self, stopped_at: Option<&WalPosition>) -> Result<Attached<WalPosition>> {
        slot::attach(&self.server, &self.catalog, stopped_at)
    }

    fn detach(&self) -> Result<Vec<String>> {
        slot::detach(&self.server, &self.catalog)
    }

    fn prepare(&self, plans: &[Plan<Definition>]) -> Result<Vec<Readiness>> {
        self.publisher.prepare(&self.server, plans)
    }

    fn release_all_but(&self, catalog: &[Arc<SourceTable<Definition>>], kept: &HashSet<&str>) -> Result<()> {
        let is_ours = self.catalog.last().is_publication_ours() && !self.server.facts.is_standby;
        if is_ours { publication::release_all_but(&self.server, catalog, kept) } else { Ok(()) }
    }

    fn present(&self, promptly: bool) -> Result<Present<WalPosition>> {
        self.server.present(promptly)
    }

    fn open_log(&self, from: &WalPosition) -> Result<Box<dyn Log<WalPosition, Definition> + '_>> {
        lock(&self.recent).clear();
        Ok(Box::new(PostgresLog::open(&self.server, &self.catalog, &self.recent, from)?))
    }

    fn snapshot(&self, _: &[Plan<Definition>]) -> Result<Box<dyn Snapshot<WalPosition, Definition> + '_>> {
        let began = Instant::now();
        loop {
            let snapshot = PostgresSnapshot::take(&self.server, &self.catalog)?;
            if lock(&self.recent).iter().all(|transaction| snapshot.shows(transaction)) {
                return Ok(Box::new(snapshot));
            }
            if began.elapsed() > VISIBILITY_PATIENCE {
                return Err(self.server.error(
                    "a transaction is committed in its log, but stays invisible to queries; is a synchronous \
                         standby down?",
                ));
            }
            thread::sleep(VISIBILITY_POLL);
        }
    }
}
