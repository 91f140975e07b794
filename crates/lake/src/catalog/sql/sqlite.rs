//! A SQLite file as the catalog's database.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use itertools::Itertools;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteQueryResult};
use sqlx::{SqliteConnection, SqlitePool};
use tokio::sync::RwLock;
use twox_hash::XxHash3_128;
use uuid::Uuid;

use super::database::{self, Database, Driver, NumberedBytes, Statement};
use crate::catalog::interface::Claim;
use crate::runtime::block_on;
use crate::{Error, Result};

pub(super) struct Sqlite {
    pool: SqlitePool,
    path: PathBuf,
    /// SQLite tells a connection how often others have written. The count is that connection's own, hence the UUID.
    watcher: Mutex<Option<(SqliteConnection, Uuid)>>,
    /// A commit locks readers out, and SQLite has them sleep and try again, which under a stream of commits starves them.
    /// So this process's own statements queue here.
    turns: RwLock<()>,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Sqlite> {
        // Not WAL: the catalog stays one file, which can be copied, and read from a read-only folder.
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Truncate)
            // What is flushed from the log store, and later erased, must not stay in the file's free pages.
            .pragma("secure_delete", "ON")
            .busy_timeout(Duration::from_secs(60));
        let pool = block_on(async {
            Ok(SqlitePoolOptions::new().max_connections(4).test_before_acquire(false).connect_lazy_with(options))
        })?;
        Ok(Sqlite { pool, path: path.to_owned(), watcher: Mutex::default(), turns: RwLock::default() })
    }

    /// Runs `work` once `turn` has come.
    fn run<T>(&self, turn: impl Future, work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<T>) -> Result<T> {
        block_on(async {
            let _turn = turn.await;
            let mut connection = self.pool.acquire().await.map_err(|error| self.failed(error))?;
            work(&mut connection).await.map_err(|error| self.failed(error))
        })
    }

    fn lease_folder(&self) -> PathBuf {
        self.path.with_added_extension("leases")
    }

    fn lease_file(&self, lease: &str) -> PathBuf {
        self.lease_folder().join(format!("{:032x}", XxHash3_128::oneshot(lease.as_bytes())))
    }

    fn failed(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::failed(format_args!("the catalog {}", self.path.display()), cause)
    }
}

impl Driver for sqlx::Sqlite {
    const BEGIN: &str = "BEGIN IMMEDIATE";

    fn rows_changed(result: &SqliteQueryResult) -> u64 {
        result.rows_affected()
    }
}

impl Database for Sqlite {
    fn cells(&self, query: &Statement) -> Result<Vec<String>> {
        self.run(self.turns.read(), async |connection| database::cells::<sqlx::Sqlite>(connection, query).await)
    }

    fn numbered_bytes(&self, query: &Statement) -> Result<Vec<NumberedBytes>> {
        self.run(self.turns.read(), async |connection| {
            database::numbered_bytes::<sqlx::Sqlite>(connection, query).await
        })
    }

    fn change(&self, statements: &[Statement]) -> Result<bool> {
        self.run(self.turns.write(), async |connection| database::change::<sqlx::Sqlite>(connection, statements).await)
    }

    fn columns(&self, table: &str) -> Result<Vec<String>> {
        self.cells(&Statement::new("SELECT name FROM pragma_table_info($1)", &[table]))
    }

    fn set_up(&self, tables: &[&str]) -> Result<()> {
        self.change(&tables.iter().map(|sql| Statement::new(sql, &[])).collect_vec()).map(drop)
    }

    fn change_token(&self, _: Option<&str>) -> Result<String> {
        let mut watcher = self.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        block_on(async {
            let _turn = self.turns.read().await;
            let (mut connection, id) = match watcher.take() {
                Some(watcher) => watcher,
                None => (self.pool.acquire().await.map_err(|error| self.failed(error))?.detach(), Uuid::new_v4()),
            };
            let writes = sqlx::query_scalar::<_, i64>("PRAGMA data_version").fetch_one(&mut connection).await;
            let writes = writes.map_err(|error| self.failed(error))?;
            *watcher = Some((connection, id));
            Ok(format!("{id} {writes}"))
        })
    }

    /// A transaction that writes has the whole file to itself.
    fn lock_clause(&self) -> &'static str {
        ""
    }

    /// All who use the file are on one machine, so a lease is a lock on an empty file beside it. Unlike a row, that
    /// never holds up a commit, and is free the moment that its holder dies.
    fn claim(&self, lease: &str, _: Duration) -> Result<Option<Box<dyn Claim>>> {
        let folder = self.lease_folder();
        let file = std::fs::create_dir_all(&folder)
            .and_then(|()| File::create(self.lease_file(lease)))
            .map_err(|error| self.failed(format!("cannot write to {}: {error}", folder.display())))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(self.failed(error)),
        }
    }

    /// By a shared lock, so that two who ask do not take each other for the holder.
    fn is_claimed(&self, lease: &str) -> Result<bool> {
        match File::open(self.lease_file(lease)).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
            Err(error) | Ok(Err(TryLockError::Error(error))) => Err(self.failed(error)),
        }
    }
}

impl Claim for File {
    fn renew(&self) -> Result<bool> {
        Ok(true)
    }
}
