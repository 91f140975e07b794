//! Connections to the server, as blocking calls that give up when it falls silent or the source is stopped.

use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, DriverError, OptsBuilder, Params, Row};
use tokio::runtime::Runtime;

use super::flavor::Flavor;
use super::gtid::GtidSet;
use super::position::{LAST_EPOCH, Mark, Position};
use super::settings::{self, Settings};
use crate::mysql::config::Config;
use crate::{Error, Result};

const STOP_POLL: Duration = Duration::from_millis(250);
const SILENCE: Duration = Duration::from_secs(60);
/// The protocol's own limit.
pub(super) const LARGEST_PACKET: usize = 1 << 30;

/// Text comes as it is stored. The server waits out a long append, but we never keep its other clients waiting long.
const SESSION: &str = "SET character_set_client = utf8mb4, character_set_connection = utf8mb4, \
    character_set_results = NULL, time_zone = '+00:00', sql_mode = '', sql_select_limit = 18446744073709551615, \
    sql_quote_show_create = 1, autocommit = 1, net_write_timeout = 86400, wait_timeout = 86400, lock_wait_timeout = 10";

/// The server's codes for a want of privileges.
const DENIED: [u16; 5] = [1044, 1045, 1142, 1143, 1227];

pub(super) struct Server<'a> {
    pub config: &'a Config,
    pub settings: Settings,
    pub flavor: Flavor,
    /// Of the positions that it gives.
    epoch: AtomicU32,
    runtime: Runtime,
    stopping: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Server<'a> {
    /// Whatever its settings and the user's privileges are, so that all obstacles can be looked for.
    pub fn open(config: &'a Config, stopping: &'a (dyn Fn() -> bool + Sync)) -> Result<Server<'a>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| format!("cannot start a runtime: {error}"))?;
        let (settings, flavor) = (Settings::default(), Flavor::default());
        let mut server = Server { config, settings, flavor, epoch: AtomicU32::new(0), runtime, stopping };
        let (mut connection, settings) = server.log_in()?;
        // From 10.10 on, MariaDB numbers most of its collations only in the second of these.
        let numbered = |table| format!("SELECT ID, CHARACTER_SET_NAME FROM information_schema.{table} WHERE ID > 0");
        let mut charsets: Vec<(u64, String)> = server.rows(&mut connection, &numbered("COLLATIONS"), ())?;
        if settings.is_mariadb {
            let more = server.rows(&mut connection, &numbered("COLLATION_CHARACTER_SET_APPLICABILITY"), ());
            charsets.extend(more.unwrap_or_default());
        }
        server.close(connection)?;
        server.flavor = Flavor { is_mariadb: settings.is_mariadb, charsets: charsets.into_iter().collect() };
        server.settings = settings;
        Ok(server)
    }

    /// Each connection is checked anew, since settings change, and an address may come to mean another server.
    pub fn connect(&self) -> Result<Conn> {
        let (connection, Settings { identity, obstacles, .. }) = self.log_in()?;
        if identity != self.settings.identity {
            return Err(self.failure(format_args!("it had {}, and now has {identity}", self.settings.identity)));
        }
        self.refuse(&obstacles).map(|()| connection)
    }

    /// For looking at a server that may not be set up yet.
    pub fn connect_unchecked(&self) -> Result<Conn> {
        self.log_in().map(|(connection, _)| connection)
    }

    /// Fails with all the obstacles, if there is one.
    pub fn refuse(&self, obstacles: &[String]) -> Result<()> {
        match obstacles {
            [] => Ok(()),
            [only] => Err(self.failure(only)),
            all => Err(self.failure(format_args!("{} things must change:\n- {}", all.len(), all.join("\n- ")))),
        }
    }

    pub fn close(&self, connection: Conn) -> Result<()> {
        self.wait(connection.disconnect())
    }

    fn log_in(&self) -> Result<(Conn, Settings)> {
        let Config { host, port, user, password, tls, .. } = self.config;
        let options = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(*port)
            .prefer_socket(false)
            .user(Some(user))
            .pass(password.as_ref().map(|password| password.expose()))
            .max_allowed_packet(Some(LARGEST_PACKET));
        let mode = self.config.ssl_mode();
        let ssl = mode.options(tls.as_ref())?;
        let mut connected = self.ask(Conn::new(options.clone().ssl_opts(ssl.clone())))?;
        if let Err(error) = &connected
            && let Some(ssl) = mode.second_attempt(ssl, error)
        {
            connected = self.ask(Conn::new(options.ssl_opts(ssl)))?;
        }
        let mut connection = connected.map_err(|error| self.failure(cause(&error)))?;
        self.run(&mut connection, SESSION)?;
        let mut variables: Vec<(String, String)> = self.rows(&mut connection, settings::VARIABLES, ())?;
        variables.extend(self.rows::<(String, String)>(&mut connection, settings::STATUS, ())?);
        let settings = Settings::read(&variables.into_iter().collect()).map_err(|cause| self.failure(cause))?;
        Ok((connection, settings))
    }

    pub fn now(&self, connection: &mut Conn) -> Result<i64> {
        self.row(connection, "SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS SIGNED)")
    }

    /// Makes the events from here on sort after those up to `position`.
    pub fn continue_after(&self, position: &Position) -> Result<()> {
        self.enter_epoch(position.epoch.saturating_add((position.server != self.settings.identity).into()))
    }

    /// As [`Server::continue_after`], for a position that is lost, even if it is this server's.
    pub fn start_over_after(&self, position: &Position) -> Result<()> {
        self.enter_epoch(position.epoch.saturating_add(1))
    }

    fn enter_epoch(&self, epoch: u32) -> Result<()> {
        if epoch > LAST_EPOCH {
            return Err(
                self.lost(format_args!("the source has changed binlogs {LAST_EPOCH} times, which is the limit"))
            );
        }
        self.epoch.fetch_max(epoch, Relaxed);
        Ok(())
    }

    pub fn position(&self, mark: Mark, gtids: Option<GtidSet>) -> Position {
        Position { server: self.settings.identity.clone(), epoch: self.epoch.load(Relaxed), mark, gtids }
    }

    /// The end of the binlog. MySQL's GTIDs may lack the transactions that are just committing.
    pub fn end(&self, connection: &mut Conn) -> Result<Position> {
        let (mark, executed) = self.status(connection)?;
        if self.settings.is_mariadb {
            return self.mariadb_position(connection, mark);
        }
        Ok(self.position(mark, self.settings.has_gtids.then(|| self.gtids(&executed)).transpose()?))
    }

    /// As [`Server::end`], without the GTIDs, for which a busy MariaDB has to read its binlog.
    pub fn end_mark(&self, connection: &mut Conn) -> Result<Mark> {
        self.status(connection).map(|(mark, _)| mark)
    }

    pub fn mariadb_position(&self, connection: &mut Conn, mark: Mark) -> Result<Position> {
        // BINLOG_GTID_POS reads the file up to the mark. There is no need if nothing has been logged since.
        let latest: String = self.row(connection, "SELECT @@global.gtid_binlog_pos")?;
        let gtids = match self.end_mark(connection)?.place == mark.place {
            true => Some(latest),
            false => self.rows(connection, "SELECT BINLOG_GTID_POS(?, ?)", (&mark.file, mark.place.1))?.pop().flatten(),
        };
        Ok(self.position(mark, gtids.map(|text| self.gtids(&text)).transpose()?))
    }

    /// The end of the binlog and MySQL's executed GTIDs, provided that our database is written to it.
    fn status(&self, connection: &mut Conn) -> Result<(Mark, String)> {
        let status: Row = self.row(connection, self.settings.show_end)?;
        self.refuse(self.filter_obstacle(&status).as_slice())?;
        Ok((self.mark(&text(&status, 0), &text(&status, 1))?, text(&status, 4)))
    }

    /// `status` is the answer to [`Settings::show_end`].
    pub fn filter_obstacle(&self, status: &Row) -> Option<String> {
        let (database, only, ignored) = (&self.config.database, text(status, 2), text(status, 3));
        let lists_ours = |list: &str| list.split(',').any(|name| name.eq_ignore_ascii_case(database));
        // The server looks at the second list only if the first is empty.
        let mend = match only.is_empty() {
            true => lists_ours(&ignored).then(|| format!("take `binlog_ignore_db = {database}` out of")),
            false => (!lists_ours(&only)).then(|| format!("add `binlog_do_db = {database}` under [mysqld] in")),
        };
        Some(format!("the binlog leaves {database} out: {} my.cnf, and restart the server", mend?))
    }

    /// The end of each file of the binlog, from the oldest on.
    pub fn files(&self, connection: &mut Conn) -> Result<Vec<Mark>> {
        let files: Vec<Row> = self.rows(connection, "SHOW BINARY LOGS", ())?;
        files.iter().map(|file| self.mark(&text(file, 0), &text(file, 1))).collect()
    }

    pub fn has_executed(&self, connection: &mut Conn, gtids: &GtidSet) -> Result<bool> {
        if self.settings.is_mariadb {
            let state: String = self.row(connection, "SELECT @@global.gtid_binlog_state")?;
            return gtids.is_within_state(&state).map_err(|cause| self.failure(cause));
        }
        Ok(self.gtids(&self.row::<String>(connection, "SELECT @@global.gtid_executed")?)?.includes(gtids))
    }

    /// Those that MySQL has executed, but has in no file of its binlog.
    pub fn purged_gtids(&self, connection: &mut Conn) -> Result<GtidSet> {
        match self.settings.is_mariadb {
            true => Ok(GtidSet::default()),
            false => self.gtids(&self.row::<String>(connection, "SELECT @@global.gtid_purged")?),
        }
    }

    /// Those that MySQL has given to transactions that are yet to commit.
    pub fn committing_gtids(&self, connection: &mut Conn) -> Result<GtidSet> {
        // Each is followed by the number of its session.
        let query = "SELECT REGEXP_REPLACE(@@global.gtid_owned, '#[0-9]+', '')";
        self.gtids(&self.row::<String>(connection, query)?)
    }

    pub fn gtids(&self, text: &str) -> Result<GtidSet> {
        text.parse().map_err(|cause| self.failure(cause))
    }

    pub fn mark(&self, file: &str, offset: &str) -> Result<Mark> {
        let offset = offset.parse().map_err(|_| self.failure("it gives no binlog position"))?;
        Mark::new(file, offset).map_err(|cause| self.failure(cause))
    }

    pub fn run(&self, connection: &mut Conn, statement: &str) -> Result<()> {
        self.wait(connection.query_drop(statement))
    }

    pub fn rows<T: FromRow>(&self, connection: &mut Conn, query: &str, values: impl Into<Params>) -> Result<Vec<T>> {
        let rows: Vec<Row> = match values.into() {
            Params::Empty => self.wait(connection.query(query))?,
            values => self.wait(connection.exec(query, values))?,
        };
        let typed =
            |row| T::from_row_opt(row).map_err(|_| self.failure(format_args!("an unexpected answer to {query}")));
        rows.into_iter().map(typed).collect()
    }

    pub fn row<T: FromRow>(&self, connection: &mut Conn, query: &str) -> Result<T> {
        self.rows(connection, query, ())?.pop().ok_or_else(|| self.failure(format_args!("no answer to {query}")))
    }

    pub fn wait<T>(&self, work: impl Future<Output = mysql_async::Result<T>>) -> Result<T> {
        self.ask(work)?.map_err(|error| self.refusal(&error))
    }

    pub fn pause(&self, time: Duration) -> Result<()> {
        self.ask(async { tokio::time::sleep(time).await })
    }

    /// As `wait`, but leaves the client's own error to the caller.
    pub fn ask<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.attempt(SILENCE, work)
    }

    pub fn attempt<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Result<T> {
        let (mut work, began) = (pin!(work), Instant::now());
        self.runtime.block_on(async {
            while !(self.stopping)() {
                match tokio::time::timeout(STOP_POLL, &mut work).await {
                    Ok(done) => return Ok(done),
                    Err(_) if began.elapsed() < patience => {}
                    Err(_) => return Err(self.failure(format_args!("no answer in {}s", patience.as_secs()))),
                }
            }
            Err(Error::Stopped)
        })
    }

    pub fn refusal(&self, error: &mysql_async::Error) -> Error {
        if !is_denial(error) {
            return self.failure(cause(error));
        }
        let Config { user, database, .. } = self.config;
        let on_tables = if self.settings.is_mariadb { "SELECT" } else { "SELECT, LOCK TABLES" };
        self.failure(format_args!(
            "{}; the user {user} needs REPLICATION SLAVE, REPLICATION CLIENT ON *.* and {on_tables} ON {}.*",
            cause(error),
            quoted(database)
        ))
    }

    pub fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::Failed(format!("MySQL at {}:{}: {cause}", self.config.host, self.config.port))
    }

    /// For work on one table. An error of the server's own counts against that table alone, unless the server is
    /// shutting down or the query was killed.
    pub fn refusal_of_table(&self, error: &mysql_async::Error) -> Error {
        const INTERRUPTED: [u16; 3] = [1053, 1317, 1927];
        match code(error) {
            Some(code) if !INTERRUPTED.contains(&code) => Error::Refused(self.refusal(error).to_string()),
            _ => self.refusal(error),
        }
    }

    /// For a binlog that cannot be read on.
    pub fn lost(&self, cause: impl std::fmt::Display) -> Error {
        self.failure(format_args!(
            "{cause}. To restart from a new snapshot, without the changes in between, run `ziplake sync --detach` \
             first"
        ))
    }
}

pub(super) fn code(error: &mysql_async::Error) -> Option<u16> {
    if let mysql_async::Error::Server(error) = error { Some(error.code) } else { None }
}

pub(super) fn is_denial(error: &mysql_async::Error) -> bool {
    code(error).is_some_and(|code| DENIED.contains(&code))
}

/// The server drops a replica when another with its id connects, so each stream draws its own.
pub(super) fn replica_id() -> u32 {
    fastrand::u32(1 << 31..)
}

/// A field of an answer in the text protocol. Empty if it is null or absent.
pub(super) fn text(row: &Row, place: usize) -> String {
    let bytes = row.get_opt::<Vec<u8>, _>(place).and_then(|bytes| bytes.ok());
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}

/// Without the client's layers of prefixes.
pub(super) fn cause(error: &mysql_async::Error) -> String {
    match error {
        mysql_async::Error::Server(error) => format!("{} (error {})", error.message, error.code),
        mysql_async::Error::Io(mysql_async::IoError::Io(error)) => error.to_string(),
        // This one would print the packet, which may hold anything.
        mysql_async::Error::Driver(DriverError::UnexpectedPacket { .. }) => "an odd packet".to_owned(),
        mysql_async::Error::Driver(error) => error.to_string(),
        other => other.to_string(),
    }
}

/// A name as SQL takes it, whatever it holds.
pub(super) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_stays_one_name_in_sql() {
        assert_eq!(super::quoted("a`; SELECT '\\"), "`a``; SELECT '\\`");
    }
}
