//! MySQL and MariaDB as a source, by the binlog's row events.
//!
//! The binlog describes its own rows (`binlog_row_metadata = FULL`), so no schema is tracked. Whatever changes a table
//! without row events, such as a new column's default, is mended in one way: `rewind` reads the table again, and takes
//! it back to that moment.

mod batch;
mod binlog;
mod cascades;
mod catalog;
mod catalog_cache;
mod charset;
mod column;
mod column_type;
mod config;
mod cursor;
mod database;
mod definition;
mod flavor;
mod gtid;
mod log;
mod lost;
mod obstacles;
mod option_file;
mod pages;
mod position;
mod rewind;
mod schema;
mod seen_keys;
mod server;
mod settings;
mod snapshot;
mod ssl;
mod statement;
mod stored_shape;
mod transaction;
mod url;

pub use binlog::fuzz::binlog as fuzz_binlog;
pub(crate) use config::{Config, MysqlSource};
use ziplake_engine::Ingest;

use crate::database::{Outcome, Task, perform};
use crate::{Feed, Result, Source, Tls};

impl Source for MysqlSource {
    fn kind(&self) -> &'static str {
        "mysql"
    }

    fn check(&self, table: &str, options: &Ingest) -> std::result::Result<(), String> {
        // It is not quoted, since it may be a URL with a password.
        if self.config.host.is_empty() || self.config.host.contains(['/', '@']) {
            return Err("host must be a name or an address, without a scheme or a user".to_owned());
        }
        self.options.check(table, options)?;
        self.config.tls.iter().try_for_each(Tls::check)
    }

    fn run(&self, feed: &mut Feed) -> Result<()> {
        self.perform(Task::Follow, feed).transpose().map(drop)
    }

    fn perform(&self, task: Task, feed: &Feed) -> Option<Result<Outcome>> {
        let stopping = feed.stop_signal();
        let server = server::Server::open(&self.config, &stopping);
        let named = self.options.named_tables(feed.table());
        Some(server.and_then(|server| perform(task, &database::Mysql::new(server, named), feed, &self.options)))
    }
}
