//! A SQLite file in the layout of Iceberg's JDBC catalog, which Spark and PyIceberg open as it is.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions};
use sqlx::{SqliteConnection, SqlitePool};

use super::{Catalog, NAME};
use crate::runtime::block_on;
use crate::{Error, Result, TableName};

const LAYOUT: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name));
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255), property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key))";

/// The layout has no row for a namespace itself; by convention this property stands for one.
const EXISTS: &str = "exists";

pub struct Sqlite {
    pool: SqlitePool,
    path: PathBuf,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Sqlite> {
        // Not WAL: the catalog stays one file, which can be copied, and read from a read-only folder.
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Truncate)
            .busy_timeout(Duration::from_secs(60));
        let pool = block_on(async {
            Ok(SqlitePoolOptions::new().max_connections(4).test_before_acquire(false).connect_lazy_with(options))
        })?;
        let catalog = Sqlite { pool, path: path.to_owned() };
        catalog.run(sqlx::raw_sql(LAYOUT).execute(&catalog.pool))?;
        Ok(catalog)
    }

    fn run<T>(&self, query: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        block_on(async {
            query.await.map_err(|error| Error::Unavailable(format!("the catalog {}: {error}", self.path.display())))
        })
    }

    /// Commits if `work` returns true.
    fn transaction(&self, work: impl AsyncFnOnce(&mut SqliteConnection) -> sqlx::Result<bool>) -> Result<bool> {
        self.run(async {
            let mut transaction = self.pool.begin_with("BEGIN IMMEDIATE").await?;
            let done = work(&mut transaction).await?;
            if done {
                transaction.commit().await?
            } else {
                transaction.rollback().await?
            }
            Ok(done)
        })
    }
}

async fn set_property(connection: &mut SqliteConnection, namespace: &str, key: &str, value: &str) -> sqlx::Result<()> {
    let insert = sqlx::query("INSERT OR REPLACE INTO iceberg_namespace_properties VALUES ($1, $2, $3, $4)");
    insert.bind(NAME).bind(namespace).bind(key).bind(value).execute(connection).await.map(drop)
}

async fn clear_properties(connection: &mut SqliteConnection, namespace: &str) -> sqlx::Result<()> {
    let delete = sqlx::query("DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2");
    delete.bind(NAME).bind(namespace).execute(connection).await.map(drop)
}

/// A statement whose first three parameters name a table.
fn about<'q>(
    table: &'q TableName,
    sql: &'q str,
) -> sqlx::query::Query<'q, sqlx::Sqlite, sqlx::sqlite::SqliteArguments<'q>> {
    sqlx::query(sql).bind(NAME).bind(table.namespace()).bind(table.table())
}

macro_rules! on_table {
    ($sql:literal) => {
        concat!($sql, " WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3")
    };
}

impl Catalog for Sqlite {
    fn pointers(&self) -> Result<Vec<(TableName, String)>> {
        let query = sqlx::query_as(
            "SELECT table_namespace, table_name, metadata_location FROM iceberg_tables
             WHERE catalog_name = $1 AND metadata_location IS NOT NULL AND iceberg_type IS NOT 'VIEW' ORDER BY 1, 2",
        );
        let rows: Vec<(String, String, String)> = self.run(query.bind(NAME).fetch_all(&self.pool))?;
        Ok(rows.into_iter().filter_map(|(space, table, at)| Some((TableName::new(&space, &table).ok()?, at))).collect())
    }

    fn pointer(&self, table: &TableName) -> Result<Option<String>> {
        let query = about(table, on_table!("SELECT metadata_location FROM iceberg_tables"));
        Ok(self.run(query.try_map(|row| sqlx::Row::try_get(&row, 0)).fetch_optional(&self.pool))?.flatten())
    }

    fn register(&self, tables: &[(TableName, String)]) -> Result<bool> {
        self.transaction(async |connection| {
            for (table, location) in tables {
                let insert =
                    about(table, "INSERT OR IGNORE INTO iceberg_tables VALUES ($1, $2, $3, $4, NULL, 'TABLE')");
                if insert.bind(location).execute(&mut *connection).await?.rows_affected() == 0 {
                    return Ok(false);
                }
                set_property(connection, table.namespace(), EXISTS, "true").await?;
            }
            Ok(true)
        })
    }

    fn swap(&self, table: &TableName, old: &str, new: &str) -> Result<bool> {
        let sql = concat!(
            on_table!("UPDATE iceberg_tables SET previous_metadata_location = $4, metadata_location = $5"),
            " AND metadata_location = $4"
        );
        Ok(self.run(about(table, sql).bind(old).bind(new).execute(&self.pool))?.rows_affected() == 1)
    }

    fn rename(&self, from: &TableName, to: &TableName) -> Result<bool> {
        let update =
            about(from, on_table!("UPDATE OR IGNORE iceberg_tables SET table_namespace = $4, table_name = $5"));
        Ok(self.run(update.bind(to.namespace()).bind(to.table()).execute(&self.pool))?.rows_affected() == 1)
    }

    fn unregister(&self, tables: &[TableName]) -> Result<()> {
        self.transaction(async |connection| {
            for table in tables {
                about(table, on_table!("DELETE FROM iceberg_tables")).execute(&mut *connection).await?;
            }
            Ok(true)
        })
        .map(drop)
    }

    fn namespaces(&self) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT table_namespace FROM iceberg_tables WHERE catalog_name = $1
             UNION SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1 ORDER BY 1",
        );
        self.run(query.bind(NAME).fetch_all(&self.pool))
    }

    fn namespace(&self, namespace: &str) -> Result<Option<HashMap<String, String>>> {
        if !self.namespaces()?.iter().any(|known| known == namespace) {
            return Ok(None);
        }
        let query = sqlx::query_as(
            "SELECT property_key, property_value FROM iceberg_namespace_properties
             WHERE catalog_name = $1 AND namespace = $2 AND property_key <> $3 AND property_value IS NOT NULL",
        );
        Ok(Some(self.run(query.bind(NAME).bind(namespace).bind(EXISTS).fetch_all(&self.pool))?.into_iter().collect()))
    }

    fn put_namespace(&self, namespace: &str, properties: &HashMap<String, String>) -> Result<()> {
        TableName::check(namespace)?;
        self.transaction(async |connection| {
            clear_properties(connection, namespace).await?;
            for (key, value) in properties {
                set_property(connection, namespace, key, value).await?;
            }
            set_property(connection, namespace, EXISTS, "true").await.map(|()| true)
        })
        .map(drop)
    }

    fn drop_namespace(&self, namespace: &str) -> Result<bool> {
        self.transaction(async |connection| {
            clear_properties(connection, namespace).await?;
            let tables = sqlx::query("SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2");
            Ok(tables.bind(NAME).bind(namespace).fetch_optional(connection).await?.is_none())
        })
    }
}
