//! MySQL and MariaDB as a source: a snapshot of each table, then the binlog's row events from where it was taken.
//!
//! The binlog describes its own rows (`binlog_row_metadata = FULL`), so no schema is tracked. Whatever changes a table
//! without row events, such as a new column's default, is mended in one way: `rewind` reads the table again, and takes
//! it back to that moment.

mod binlog;
mod charset;
mod column;
mod follow;
mod position;
mod rewind;
mod selection;
mod server;
mod settings;
mod sieve;
mod snapshot;
mod spool;
mod statement;

use std::time::Duration;

use serde::{Deserialize, Deserializer};
use ziplake::Ingest;

use crate::{Feed, Result, Secret, Source, Tls};

const SECOND: i64 = 1_000_000;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Config {
    host: String,
    #[serde(default = "default_port")]
    port: u16,
    user: String,
    password: Option<Secret>,
    tls: Option<Tls>,
    database: String,
    /// Names or patterns. By default all, or the one that is named as the source's own table.
    tables: Option<Vec<String>>,
    #[serde(default)]
    exclude: Vec<String>,
    /// Patterns of `table.column`: dates to store as text, since they may be no day of the calendar.
    #[serde(default)]
    text_dates: Vec<String>,
    /// Takes tables whose foreign keys change rows behind the binlog's back.
    #[serde(default)]
    allow_cascades: bool,
    #[serde(default = "default_heartbeat", deserialize_with = "duration")]
    heartbeat: Duration,
}

fn default_port() -> u16 {
    3306
}

fn default_heartbeat() -> Duration {
    Duration::from_secs(60)
}

fn duration<'de, D: Deserializer<'de>>(given: D) -> std::result::Result<Duration, D::Error> {
    humantime::parse_duration(&String::deserialize(given)?).map_err(serde::de::Error::custom)
}

impl Source for Config {
    fn kind(&self) -> &'static str {
        "mysql"
    }

    fn check(&self, table: &str, options: &Ingest) -> std::result::Result<(), String> {
        let is_one = |tables: &Vec<String>| matches!(&tables[..], [name] if !name.contains('*'));
        if !table.ends_with('*') && !self.tables.as_ref().is_none_or(is_one) {
            return Err(format!("{table} takes one source table; for several, write table = \"NAMESPACE.*\""));
        }
        if self.heartbeat < Duration::from_secs(1) {
            return Err("heartbeat must be at least 1s".to_owned());
        }
        let inapplicable = [
            ("format", options.reading.format.is_some()),
            ("op-column", options.op_column.is_some()),
            ("time-column", options.time_column.is_some()),
            ("sequence-column", options.sequence_column.is_some()),
            ("source-table", options.source_table.is_some()),
            ("order = \"position\"", options.rules.order.as_deref().is_some_and(|order| order != "time")),
        ];
        match inapplicable.into_iter().find(|(_, given)| *given) {
            Some((option, _)) => Err(format!("{option} does not apply: the binlog names, times and orders its events")),
            None => Ok(()),
        }
    }

    fn run(&self, feed: &mut Feed) -> Result<()> {
        let stopping = feed.stop_signal();
        let server = server::Server::open(self, &stopping)?;
        let selection = selection::Selection::new(self, feed.table(), &feed.options(), server.settings.folds_case);
        follow::Follower::start(&server, &selection, feed)?.run()
    }
}
