//! PostgreSQL as the catalog's database, which several machines can share. It also holds their leases.

use std::fmt::Display;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use itertools::Itertools;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgQueryResult};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};
use tokio::time::timeout;
use url::Url;
use uuid::Uuid;
use ziplake_wording::option;

use super::database::{self, Database, Driver, NumberedBytes, Statement};
use super::listener::{CHANNEL, Listener};
use crate::catalog::interface::{Claim, NAME, Wake};
use crate::runtime::block_on;
use crate::{Error, Result};

/// For so long, a server that is down, starting or full is asked again for a connection.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECTIONS: u32 = 4;

/// sqlx would log any other parameter with its value, and go on without it; even a misspelt `sslmode`.
const PARAMETERS: [&str; 11] = [
    "application_name",
    "dbname",
    "host",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

const LEASES: &str = "CREATE TABLE IF NOT EXISTS ziplake_leases (
    catalog_name VARCHAR(255) NOT NULL, lease_name TEXT NOT NULL, holder TEXT NOT NULL, expires_at TIMESTAMPTZ NOT NULL,
    PRIMARY KEY (catalog_name, lease_name))";

pub(super) struct Postgres {
    server: Arc<Server>,
    /// Sent with each announcement, so that this process passes over its own.
    sender: String,
    listener: OnceLock<Listener>,
    has_leases: AtomicBool,
}

struct Server {
    pool: PgPool,
    /// `host:port/database`, for messages.
    address: String,
}

impl Postgres {
    pub fn open(url: &Url) -> Result<Postgres> {
        if url.query_pairs().any(|(name, _)| !PARAMETERS.contains(&&*name)) {
            return Err(Error::Invalid(format!("a postgres: URL takes no parameter but {}", PARAMETERS.join(", "))));
        }
        let options = PgConnectOptions::from_url(url)
            .map_err(|error| Error::Invalid(format!("{catalog}: {error}", catalog = option("catalog"))))?;
        let application = options.get_application_name().unwrap_or(NAME).to_owned();
        // PgBouncer refuses a client that sets the digits of floats, and we read none.
        let options = options.application_name(&application).extra_float_digits(None).disable_statement_logging();
        let database = options.get_database().unwrap_or(options.get_username());
        let host = options.get_socket().map_or(options.get_host().into(), |folder| folder.to_string_lossy());
        let address = format!("{host}:{}/{database}", options.get_port());
        let pool = PgPoolOptions::new().max_connections(CONNECTIONS).acquire_timeout(CONNECT_TIMEOUT);
        let pool = block_on(async { Ok(pool.connect_lazy_with(options)) })?;
        Ok(Postgres {
            server: Arc::new(Server { pool, address }),
            sender: Uuid::new_v4().to_string(),
            listener: OnceLock::new(),
            has_leases: AtomicBool::new(false),
        })
    }
}

impl Server {
    fn run<T>(&self, work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>) -> Result<T> {
        block_on(async {
            let mut connection = match self.pool.acquire().await {
                Err(sqlx::Error::PoolTimedOut) => return Err(self.why_no_connection().await),
                acquired => acquired.map_err(|error| self.explain(&error))?,
            };
            let finished = timeout(STATEMENT_TIMEOUT, work(&mut connection)).await;
            let Ok(result) = finished else {
                // Back in the pool, it would go on waiting for its answer.
                drop(connection.detach());
                return Err(self.failed(format_args!("no answer within {} s", STATEMENT_TIMEOUT.as_secs())));
            };
            result.map_err(|error| self.explain(&error))
        })
    }

    fn change(&self, statements: &[Statement]) -> Result<bool> {
        self.run(async |connection| database::change::<sqlx::Postgres>(connection, statements).await)
    }

    /// The pool keeps the cause to itself.
    async fn why_no_connection(&self) -> Error {
        match timeout(CONNECT_TIMEOUT, PgConnection::connect_with(&self.pool.connect_options())).await {
            Ok(Err(error)) => self.explain(&error),
            Ok(Ok(_)) | Err(_) => self.failed(format_args!("no connection within {} s", CONNECT_TIMEOUT.as_secs())),
        }
    }

    fn explain(&self, error: &sqlx::Error) -> Error {
        match error {
            // Class 22 is a value that the column cannot hold.
            sqlx::Error::Database(error) if error.code().is_some_and(|code| code.starts_with("22")) => {
                Error::Invalid(self.failed(error.message()).to_string())
            }
            sqlx::Error::Database(error) => self.failed(error.message()),
            sqlx::Error::Io(error) => self.failed(error),
            other => self.failed(other),
        }
    }

    fn failed(&self, cause: impl Display) -> Error {
        Error::unavailable(format!("the PostgreSQL catalog at {}: {cause}", self.address))
    }
}

impl Driver for sqlx::Postgres {
    const BEGIN: &str = "BEGIN";

    fn rows_changed(result: &PgQueryResult) -> u64 {
        result.rows_affected()
    }
}

impl Database for Postgres {
    fn cells(&self, query: &Statement) -> Result<Vec<String>> {
        self.server.run(async |connection| database::cells::<sqlx::Postgres>(connection, query).await)
    }

    fn numbered_bytes(&self, query: &Statement) -> Result<Vec<NumberedBytes>> {
        self.server.run(async |connection| database::numbered_bytes::<sqlx::Postgres>(connection, query).await)
    }

    fn change(&self, statements: &[Statement]) -> Result<bool> {
        self.server.change(statements)
    }

    fn columns(&self, table: &str) -> Result<Vec<String>> {
        self.cells(&Statement::new("SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass($1)", &[table]))
    }

    fn set_up(&self, tables: &[&str]) -> Result<()> {
        // `IF NOT EXISTS` fails when two run at once, so they take turns. The second need not hear that it was second.
        let first = ["SELECT pg_advisory_xact_lock(hashtext('ziplake'))", "SET LOCAL client_min_messages = warning"];
        self.change(&first.iter().chain(tables).map(|sql| Statement::new(sql, &[])).collect_vec()).map(drop)
    }

    fn change_token(&self, also: Option<&str>) -> Result<String> {
        let queries =
            ["SELECT table_namespace, table_name, metadata_location FROM iceberg_tables"].into_iter().chain(also);
        let digest = |query| format!("(SELECT md5(COALESCE(string_agg(found::text, ' '), '')) FROM ({query}) found)");
        Ok(self.cells(&Statement::new(&format!("SELECT {}", queries.map(digest).join(", ")), &[]))?.concat())
    }

    fn lock_clause(&self) -> &'static str {
        "FOR SHARE OF t"
    }

    fn claim(&self, lease: &str, ttl: Duration) -> Result<Option<Box<dyn Claim>>> {
        if !self.has_leases.load(Relaxed) && self.columns("ziplake_leases")?.is_empty() {
            self.set_up(&[LEASES])?;
        }
        let take = "INSERT INTO ziplake_leases VALUES ($1, $2, $3, clock_timestamp() + $4::interval)
                    ON CONFLICT (catalog_name, lease_name) DO UPDATE SET holder = $3, expires_at = excluded.expires_at
                    WHERE ziplake_leases.expires_at <= clock_timestamp()";
        let holder = format!("process {} ({})", std::process::id(), Uuid::new_v4());
        let ttl = format!("{} milliseconds", ttl.as_millis());
        let taken = self.change(&[Statement::new(take, &[NAME, lease, &holder, &ttl]).decisive()]);
        self.has_leases.store(taken.is_ok(), Relaxed);
        Ok(taken?.then(|| Box::new(LeaseRow { server: self.server.clone(), name: lease.to_owned(), holder, ttl }) as _))
    }

    fn is_claimed(&self, lease: &str) -> Result<bool> {
        if !self.has_leases.load(Relaxed) && self.columns("ziplake_leases")?.is_empty() {
            return Ok(false);
        }
        let holder = "SELECT holder FROM ziplake_leases
                      WHERE catalog_name = $1 AND lease_name = $2 AND expires_at > clock_timestamp()";
        Ok(!self.cells(&Statement::new(holder, &[NAME, lease]))?.is_empty())
    }

    fn announce(&self) {
        if let Err(error) = self.change(&[Statement::new("SELECT pg_notify($1, $2)", &[CHANNEL, &self.sender])]) {
            tracing::debug!(%error, "other processes will find the commit when they next poll");
        }
    }

    fn listen(&self, wake: Wake) {
        let options = PgConnectOptions::clone(&self.server.pool.connect_options());
        self.listener.get_or_init(|| Listener::start(options, self.sender.clone(), wake));
    }
}

/// A lease that ends by the database's clock, so that the machines' own need not agree.
struct LeaseRow {
    server: Arc<Server>,
    name: String,
    holder: String,
    ttl: String,
}

impl Claim for LeaseRow {
    fn renew(&self) -> Result<bool> {
        let renew = "UPDATE ziplake_leases SET expires_at = clock_timestamp() + $4::interval
                     WHERE catalog_name = $1 AND lease_name = $2 AND holder = $3";
        self.server.change(&[Statement::new(renew, &[NAME, &self.name, &self.holder, &self.ttl]).decisive()])
    }
}

impl Drop for LeaseRow {
    fn drop(&mut self) {
        let release = "DELETE FROM ziplake_leases WHERE catalog_name = $1 AND lease_name = $2 AND holder = $3";
        if let Err(error) = self.server.change(&[Statement::new(release, &[NAME, &self.name, &self.holder])]) {
            tracing::debug!(lease = self.name, %error, "a lease is left to expire");
        }
    }
}
