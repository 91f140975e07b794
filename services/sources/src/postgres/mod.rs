//! PostgreSQL as a source, by logical decoding with the built-in `pgoutput`. It needs no extension and no superuser.
//!
//! The log shows no DDL, so the catalog is read at intervals (`catalog`), and held against each table's stored
//! `definition` by the numbers of its columns, which outlast renames. `publication` and `slot` make the server keep
//! and send the changes, `log` reads them, and `snapshot` reads whole tables.

mod catalog;
mod checks;
mod client;
mod config;
mod copy;
mod database;
mod definition;
mod log;
mod lsn;
mod migration;
mod publication;
mod server;
mod slot;
mod snapshot;
mod values;

pub(crate) use client::Address;
pub(crate) use config::{Config, PostgresSource};
pub use log::decode_for_fuzzing;
use ziplake_engine::Ingest;

use crate::database::{Outcome, Task, perform};
use crate::{Feed, Result, Source};

impl Source for PostgresSource {
    fn kind(&self) -> &'static str {
        "postgres"
    }

    fn check(&self, table: &str, options: &Ingest) -> std::result::Result<(), String> {
        self.options.check(table, options)
    }

    fn run(&self, feed: &mut Feed) -> Result<()> {
        self.perform(Task::Follow, feed).transpose().map(drop)
    }

    fn perform(&self, task: Task, feed: &Feed) -> Option<Result<Outcome>> {
        let stopping = feed.stop_signal();
        let server = server::Server::open(self, feed, &stopping);
        Some(server.and_then(|server| perform(task, &database::Postgres::new(server), feed, &self.options)))
    }
}
