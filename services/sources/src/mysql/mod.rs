//! MySQL and MariaDB as a source: a snapshot of each table, then the binlog's row events from where it was taken.
//!
//! The binlog describes its own rows (`binlog_row_metadata = FULL`), so no schema is tracked. Whatever changes a table
//! without row events, such as a new column's default, is mended in one way: `rewind` reads the table again, and takes
//! it back to that moment.

mod batch;
mod binlog;
mod catalog;
mod charset;
mod checkpoint;
mod column;
mod column_type;
pub(crate) mod config;
pub(crate) mod edit;
mod flavor;
mod follow;
mod gtid;
mod lost;
mod obstacles;
mod option_file;
mod position;
mod rewind;
mod seen_keys;
mod selection;
mod server;
mod settings;
mod snapshot;
mod spool;
mod ssl;
mod statement;
mod url;

use std::time::Duration;

use arrow::datatypes::DataType;
pub use binlog::fuzz::binlog as fuzz_binlog;
pub(crate) use config::Config;
use ziplake_engine::{Engine, ErrorKind, Ingest};

use crate::{Feed, Result, Source, Tls};

impl Source for Config {
    fn kind(&self) -> &'static str {
        "mysql"
    }

    fn check(&self, table: &str, options: &Ingest) -> std::result::Result<(), String> {
        let is_one = |tables: &Vec<String>| matches!(&tables[..], [name] if !name.contains('*'));
        if !table.ends_with('*') && !self.tables.as_ref().is_none_or(is_one) {
            return Err(format!("{table} takes one source table; for several, write table = \"NAMESPACE.*\""));
        }
        // It is not quoted, since it may be a URL with a password.
        if self.host.is_empty() || self.host.contains(['/', '@']) {
            return Err("host must be a name or an address, without a scheme or a user".to_owned());
        }
        if self.heartbeat < Duration::from_secs(1) {
            return Err("heartbeat must be at least 1s".to_owned());
        }
        if !options.exclude_tables.is_empty() {
            return Err("exclude-table does not apply: list the tables under exclude, in the mysql section".to_owned());
        }
        let inapplicable = [
            ("format", options.reading.format.is_some()),
            ("encoding", options.reading.encoding.is_some()),
            ("delimiter", options.reading.delimiter.is_some()),
            ("columns", options.reading.columns.is_some()),
            ("date-order", options.reading.date_order.is_some()),
            ("decimal-comma", options.reading.decimal_comma),
            ("op-column", options.op_column.is_some()),
            ("time-column", options.time_column.is_some()),
            ("sequence-column", options.sequence_column.is_some()),
            ("deleted-column", options.deleted_column.is_some()),
            ("source-table", options.source_table.is_some()),
            ("order = \"position\"", options.rules.order.as_deref().is_some_and(|order| order != "time")),
        ];
        match inapplicable.into_iter().find(|(_, given)| *given) {
            Some((option, _)) => Err(format!("{option} does not apply: the binlog types, times and orders its events")),
            None => self.tls.iter().try_for_each(Tls::check),
        }
    }

    fn run(&self, feed: &mut Feed) -> Result<()> {
        let stopping = feed.stop_signal();
        let server = server::Server::open(self, &stopping)?;
        let (warehouse, target, options) = (feed.warehouse(), feed.table(), feed.options());
        let mut selection = selection::Selection::new(self, target, &options, server.settings.folds_case);
        selection.stored_type = Box::new(|table, column| {
            let renamed = options.rename.iter().find(|(source, _)| source.eq_ignore_ascii_case(column));
            stored_type(warehouse, &target.replace('*', table), renamed.map_or(column, |(_, stored)| stored))
        });
        let mut obstacles = obstacles::obstacles(&server, &selection)?;
        if feed.positions().is_empty() {
            match obstacles::of_tables(&server, &selection) {
                Ok(more) => obstacles.extend(more),
                // The tables may be hidden by the want of a privilege that is already listed.
                Err(_) if !obstacles.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
        server.refuse(&obstacles)?;
        follow::Follower::start(&server, &selection, feed)?.run()
    }
}

/// None if the warehouse has no such table or column.
fn stored_type(warehouse: &Engine, table: &str, column: &str) -> Result<Option<DataType>> {
    let schema = match warehouse.table(table) {
        // No table can have a name that is invalid.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => return Ok(None),
        table => table?.view()?.schema(),
    };
    let field = schema.fields().iter().find(|field| field.name().eq_ignore_ascii_case(column));
    Ok(field.map(|field| field.data_type().clone()))
}
