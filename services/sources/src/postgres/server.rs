//! The server: what it is, connections to it, and how far its log has come.

use std::fmt::Display;
use std::sync::Mutex;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_64;

use super::client::{Address, Connection, Failure, Row, Stopping, literal};
use super::config::PostgresSource;
use super::lsn::{Lsn, Origin, WalPosition};
use crate::database::Present;
use crate::running::lock;
use crate::{Error, Feed, Result};

/// The time and the end of the log, as a row of [`Now`]. A standby is as far as its last transaction.
pub(super) const NOW: &str = "SELECT pg_is_in_recovery() AS is_standby, \
    (extract(epoch FROM CASE WHEN pg_is_in_recovery() THEN coalesce(pg_last_xact_replay_timestamp(), clock_timestamp()) \
        ELSE clock_timestamp() END) * 1000000)::int8 AS time, \
    CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END - '0/0' AS inserted, \
    CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END - '0/0' AS flushed, \
    CASE WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END AS timeline";

#[derive(Deserialize)]
pub(super) struct Now {
    pub is_standby: bool,
    pub time: i64,
    inserted: u64,
    pub flushed: u64,
    /// In hexadecimal. A standby does not tell.
    timeline: Option<String>,
}

#[derive(Default, Deserialize)]
pub(super) struct Facts {
    pub version: u32,
    pub is_standby: bool,
    pub system: i64,
    page_bytes: u64,
    segment_bytes: u64,
}

pub(super) struct Server<'a> {
    pub address: &'a Address,
    pub slot: String,
    /// How the names start that this source has by default, in any warehouse.
    pub slot_prefix: String,
    pub publication: String,
    pub facts: Facts,
    pub stopping: Stopping<'a>,
    /// For short queries. None after a failure.
    shared: Mutex<Option<Connection<'a>>>,
    pub origin: Mutex<Origin>,
}

impl<'a> Server<'a> {
    pub fn open(source: &'a PostgresSource, feed: &Feed, stopping: Stopping<'a>) -> Result<Server<'a>> {
        // Slots are named for the whole cluster, and two warehouses must not share one. Yet a warehouse that is made
        // anew in the same place, or is moved, finds its slot again, which would otherwise keep the log for ever.
        let root = ziplake_engine::source::first_place(feed.warehouse(), feed.positions().keys())?;
        let place = [&root, feed.table(), feed.name(), &source.address.database].join("\n");
        let slot_prefix = format!("ziplake_{:.40}_", feed.name().to_ascii_lowercase().replace('-', "_"));
        let own_name = format!("{slot_prefix}{:08x}", XxHash3_64::oneshot(place.as_bytes()) as u32);
        let mut server = Server {
            address: &source.address,
            slot: source.slot.clone().unwrap_or_else(|| own_name.clone()),
            slot_prefix,
            publication: source.publication.clone().unwrap_or(own_name),
            facts: Facts::default(),
            stopping,
            shared: Mutex::default(),
            origin: Mutex::default(),
        };
        server.facts = server.record(
            "SELECT current_setting('server_version_num')::int AS version, pg_is_in_recovery() AS is_standby, \
             system_identifier AS system, current_setting('wal_block_size')::int AS page_bytes, \
             pg_size_bytes(current_setting('wal_segment_size')) AS segment_bytes FROM pg_control_system()",
        )?;
        Ok(server)
    }

    pub fn connect(&self, for_replication: bool) -> std::result::Result<Connection<'a>, Failure> {
        Connection::open(self.address, for_replication, self.stopping)
    }

    /// On the shared connection, which must not be left in a transaction.
    pub fn try_query(&self, sql: &str) -> std::result::Result<Vec<Row>, Failure> {
        let mut shared = lock(&self.shared);
        let mut connection = shared.take().map_or_else(|| self.connect(false), Ok)?;
        let rows = connection.query(sql);
        if matches!(rows, Ok(_) | Err(Failure::Server { .. })) {
            *shared = Some(connection);
        }
        rows
    }

    pub fn query(&self, sql: &str) -> Result<Vec<Row>> {
        self.try_query(sql).map_err(|failure| self.failed(failure))
    }

    /// The rows of a query, by the names of its columns.
    pub fn records<T: DeserializeOwned>(&self, sql: &str) -> Result<Vec<T>> {
        self.parse(self.query(&as_json(sql))?)
    }

    pub fn record<T: DeserializeOwned>(&self, sql: &str) -> Result<T> {
        self.records(sql)?.pop().ok_or_else(|| self.error("a query gave no answer"))
    }

    /// `rows` are those of an [`as_json`].
    pub fn parse<T: DeserializeOwned>(&self, rows: Vec<Row>) -> Result<Vec<T>> {
        let parse = |json: String| {
            serde_json::from_str(&json).map_err(|error| self.error(format_args!("an unexpected answer: {error}")))
        };
        rows.into_iter().flatten().flatten().map(parse).collect()
    }

    pub fn present(&self, promptly: bool) -> Result<Present<WalPosition>> {
        #[derive(Deserialize)]
        struct WithSlot {
            #[serde(flatten)]
            now: Now,
            restart: Option<u64>,
        }
        let slot =
            format!("SELECT restart_lsn - '0/0' FROM pg_replication_slots WHERE slot_name = {}", literal(&self.slot));
        let WithSlot { now, restart } = self.record(&format!("{NOW}, ({slot}) AS restart"))?;
        let retained_bytes = restart.map(|restart| now.flushed.saturating_sub(restart));
        Ok(Present { time: now.time, end: self.end_of_log(&now, promptly)?, retained_bytes })
    }

    /// The place after all that had been written. With `promptly`, the server is made to flush its log up to there.
    pub fn end_of_log(&self, now: &Now, promptly: bool) -> Result<WalPosition> {
        /// At the start of a page and of a segment.
        const HEADERS: [u64; 2] = [24, 40];
        // When a record ends with its page, the next would go after the header. A reader only gets to the page's end.
        let sizes = [self.facts.page_bytes, self.facts.segment_bytes];
        let header =
            HEADERS.into_iter().zip(sizes).find(|&(header, size)| now.inserted.checked_rem(size) == Some(header));
        let end = now.inserted - header.map_or(0, |(header, _)| header);
        if promptly && now.flushed < end {
            // A commit record, though of a transaction that changes nothing.
            self.query("SELECT pg_current_xact_id()")?;
        }
        let mut origin = lock(&self.origin);
        // A standby may have been promoted while it was being read.
        origin.timeline =
            now.timeline.as_ref().and_then(|hex| u32::from_str_radix(hex, 16).ok()).unwrap_or(origin.timeline);
        Ok(WalPosition { lsn: Lsn(end), origin: *origin })
    }

    /// For the whole source.
    pub fn failed(&self, failure: Failure) -> Error {
        if matches!(failure, Failure::Stopped) { Error::Stopped } else { self.error(failure) }
    }

    /// For work on one table. Only what may well pass by itself counts against the whole source: a lost connection, a
    /// conflict with recovery, a want of resources, or an operator's signal.
    pub fn refused(&self, failure: Failure) -> Error {
        match failure.code().get(..2) {
            None | Some("08" | "40" | "53" | "57") => self.failed(failure),
            Some(_) => Error::Refused(failure.to_string()),
        }
    }

    pub fn error(&self, cause: impl Display) -> Error {
        Error::Failed(format!("{}: {cause}", self.address))
    }
}

pub(super) fn as_json(query: &str) -> String {
    format!("SELECT row_to_json(answer) FROM ({query}) answer")
}
