//! A database in the layout of Iceberg's JDBC catalog, which Spark, Flink and PyIceberg open as it is. Every statement
//! here is one that SQLite and PostgreSQL both take.

mod database;
mod listener;
mod log_store;
mod postgres;
mod sqlite;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use self::database::{Database, Statement};
use self::log_store::SqlLogStore;
use crate::catalog::interface::{Catalog, Claim, Current, NAME, Proposal, Replacement, Staged, TableState, Wake};
use crate::catalog::log_store::{LogRows, rows_to_delete};
use crate::{CommitOutcome, Error, Result, Table, TableName};

const LAYOUT: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name))",
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255), property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key))",
];

/// The layout has no row for a namespace itself; by convention this property stands for one.
const EXISTS: &str = "exists";

pub(super) struct Sql {
    database: Arc<dyn Database>,
    log_store: SqlLogStore,
    /// Whether `iceberg_type` tells tables from views. A catalog that Iceberg's Java library set up may lack it.
    typed: bool,
}

/// None if there is no catalog, and none is to be created.
pub(super) fn sqlite(path: &Path, create: bool) -> Result<Option<Sql>> {
    if !create && !path.exists() {
        return Ok(None);
    }
    Sql::open(Arc::new(sqlite::Sqlite::open(path)?), true)
}

pub(super) fn postgres(url: &url::Url, create: bool) -> Result<Option<Sql>> {
    Sql::open(Arc::new(postgres::Postgres::open(url)?), create)
}

impl Sql {
    /// Writes nothing to a catalog that is set up, so that a reader needs no right to.
    fn open(database: Arc<dyn Database>, create: bool) -> Result<Option<Sql>> {
        if database.columns("iceberg_namespace_properties")?.is_empty() {
            if !create {
                return Ok(None);
            }
            database.set_up(&LAYOUT)?;
        }
        let typed = database.columns("iceberg_tables")?.iter().any(|column| column == "iceberg_type");
        Ok(Some(Sql { log_store: SqlLogStore::new(database.clone()), database, typed }))
    }

    fn no_views(&self) -> &'static str {
        if self.typed { "AND COALESCE(iceberg_type, '') <> 'VIEW'" } else { "" }
    }

    /// Its fourth parameter is the pointer.
    fn insert_sql(&self) -> String {
        let (column, value) = if self.typed { (", iceberg_type", ", 'TABLE'") } else { ("", "") };
        format!(
            "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location{column})
             VALUES ($1, $2, $3, $4{value}) ON CONFLICT DO NOTHING"
        )
    }

    /// The tables' namespaces, names and pointers, where a further `condition` holds.
    fn tables(&self, condition: &str, values: &[&str]) -> Result<Vec<[String; 3]>> {
        let no_views = self.no_views();
        let sql = format!(
            "SELECT table_namespace, table_name, metadata_location FROM iceberg_tables
             WHERE catalog_name = $1 AND metadata_location IS NOT NULL {no_views} {condition}"
        );
        self.database.select(&sql, &[&[NAME], values].concat())
    }
}

/// A statement whose first three parameters name a table.
fn about<'a>(table: &'a TableName, sql: &'a str, more: &[&'a str]) -> Statement<'a> {
    Statement::new(sql, &[&[NAME, table.namespace(), table.table()], more].concat())
}

macro_rules! on_table {
    ($sql:literal $(, $more:literal)?) => {
        concat!($sql, " WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 " $(, $more)?)
    };
}

fn set_property<'a>(namespace: &'a str, key: &'a str, value: &'a str) -> Statement<'a> {
    let sql = "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
               VALUES ($1, $2, $3, $4)
               ON CONFLICT (catalog_name, namespace, property_key) DO UPDATE SET property_value = $4";
    Statement::new(sql, &[NAME, namespace, key, value])
}

/// Our own REST endpoint could not serve a table in a nested namespace.
fn check_flat(table: &TableName) -> Result<()> {
    match table.namespace().contains('.') {
        true => Err(Error::Invalid(format!("{table}: use namespace.table; only a REST catalog nests namespaces"))),
        false => Ok(()),
    }
}

impl Catalog for Sql {
    fn writes_metadata(&self) -> bool {
        false
    }

    fn change_token(&self) -> Result<Option<String>> {
        self.database.change_token(self.log_store.change_query()).map(Some)
    }

    fn pointers(&self) -> Result<BTreeMap<TableName, String>> {
        let named = |[space, table, at]: [String; 3]| Some((TableName::new(&space, &table).ok()?, at));
        Ok(self.tables("", &[])?.into_iter().filter_map(named).collect())
    }

    fn state(&self) -> Result<Option<BTreeMap<TableName, TableState>>> {
        // The pointers come first: if there is no log store afterwards, it had no rows when they were read.
        let without_rows = self.pointers()?.into_iter().map(|(name, pointer)| (name, (pointer, Vec::new())));
        Ok(Some(if self.log_store.exists()? {
            self.log_store.with_pointers(self.no_views())?
        } else {
            without_rows.collect()
        }))
    }

    fn replace_all(&self, replacements: &[Replacement]) -> Result<bool> {
        let (insert, has_log_store, mut statements) = (self.insert_sql(), self.log_store.exists()?, Vec::new());
        for Replacement { name, old, new, keeps_rows } in replacements {
            let delete = on_table!("DELETE FROM iceberg_tables", "AND metadata_location = $4");
            statements.extend(old.iter().map(|old| about(name, delete, &[old]).decisive()));
            if let Some(new) = new {
                check_flat(name)?;
                statements
                    .extend([about(name, &insert, &[new]).decisive(), set_property(name.namespace(), EXISTS, "true")]);
            }
            if has_log_store && !keeps_rows {
                statements.push(SqlLogStore::delete_through(name, i64::MAX));
            }
        }
        self.database.change(&statements)
    }

    fn current(&self, table: &TableName) -> Result<Option<Current>> {
        let mut found =
            self.tables("AND table_namespace = $2 AND table_name = $3", &[table.namespace(), table.table()])?;
        Ok(found.pop().map(|[_, _, pointer]| Current { pointer, metadata: None }))
    }

    fn stage(&self, table: &TableName, _: Option<&str>) -> Result<Staged> {
        check_flat(table).map(|()| Staged::Anywhere)
    }

    fn register(&self, tables: &mut [Table]) -> Result<bool> {
        let insert = self.insert_sql();
        let statements = tables.iter().flat_map(|Table { name, pointer, .. }| {
            [about(name, &insert, &[pointer]).decisive(), set_property(name.namespace(), EXISTS, "true")]
        });
        self.database.change(&statements.collect_vec())
    }

    fn commit(&self, &Proposal { base, next, .. }: &Proposal) -> Result<CommitOutcome> {
        let swap = on_table!(
            "UPDATE iceberg_tables SET previous_metadata_location = $4, metadata_location = $5",
            "AND metadata_location = $4"
        );
        let mut statements = vec![about(&base.name, swap, &[&base.pointer, &next.pointer]).decisive()];
        statements.extend(rows_to_delete(base, next).map(|arrival| SqlLogStore::delete_through(&base.name, arrival)));
        Ok(match self.database.change(&statements) {
            Ok(true) => CommitOutcome::Committed(next.clone()),
            Ok(false) => CommitOutcome::Conflicted,
            Err(error) => CommitOutcome::Unknown(error),
        })
    }

    fn rename(&self, from: &TableName, to: &TableName) -> Result<bool> {
        self.rename_all(&[(from.clone(), to.clone())])
    }

    fn rename_all(&self, renames: &[(TableName, TableName)]) -> Result<bool> {
        renames.iter().try_for_each(|(_, to)| check_flat(to))?;
        let update = on_table!(
            "UPDATE iceberg_tables SET table_namespace = $4, table_name = $5",
            "AND NOT EXISTS (
                SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $4 AND table_name = $5)"
        );
        let statements = renames.iter().flat_map(|(from, to)| {
            [
                about(from, update, &[to.namespace(), to.table()]).decisive(),
                set_property(to.namespace(), EXISTS, "true"),
            ]
        });
        let mut statements = statements.collect_vec();
        if self.log_store.exists()? {
            statements.extend(renames.iter().flat_map(|(from, to)| SqlLogStore::rename(from, to)));
        }
        self.database.change(&statements)
    }

    fn unregister(&self, tables: &[TableName]) -> Result<()> {
        let deletes = tables.iter().map(|table| about(table, on_table!("DELETE FROM iceberg_tables"), &[]));
        let mut statements = deletes.collect_vec();
        if self.log_store.exists()? {
            statements.extend(tables.iter().map(|table| SqlLogStore::delete_through(table, i64::MAX)));
        }
        self.database.change(&statements).map(drop)
    }

    fn namespaces(&self) -> Result<Vec<String>> {
        let sql = "SELECT table_namespace FROM iceberg_tables WHERE catalog_name = $1
                   UNION SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1";
        Ok(self.database.select(sql, &[NAME])?.into_iter().map(|[name]| name).sorted().collect())
    }

    fn namespace(&self, namespace: &str) -> Result<Option<HashMap<String, String>>> {
        if !self.namespaces()?.iter().any(|known| known == namespace) {
            return Ok(None);
        }
        let sql = "SELECT property_key, property_value FROM iceberg_namespace_properties
                   WHERE catalog_name = $1 AND namespace = $2 AND property_key <> $3 AND property_value IS NOT NULL";
        let rows = self.database.select(sql, &[NAME, namespace, EXISTS])?;
        Ok(Some(rows.into_iter().map(|[key, value]| (key, value)).collect()))
    }

    fn put_namespace(&self, namespace: &str, properties: &HashMap<String, String>) -> Result<()> {
        TableName::check(namespace)?;
        let clear = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2";
        let mut statements = vec![Statement::new(clear, &[NAME, namespace])];
        statements.extend(properties.iter().map(|(key, value)| set_property(namespace, key, value)));
        statements.push(set_property(namespace, EXISTS, "true"));
        self.database.change(&statements).map(drop)
    }

    fn drop_namespace(&self, namespace: &str) -> Result<bool> {
        let clear = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2
                     AND NOT EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2)";
        self.database.change(&[Statement::new(clear, &[NAME, namespace]).decisive()])
    }

    fn log_store(&self) -> Option<&dyn LogRows> {
        Some(&self.log_store)
    }

    fn claim(&self, lease: &str, ttl: Duration) -> Result<Option<Box<dyn Claim>>> {
        self.database.claim(lease, ttl)
    }

    fn is_claimed(&self, lease: &str) -> Result<Option<bool>> {
        self.database.is_claimed(lease).map(Some)
    }

    fn announce(&self) {
        self.database.announce();
    }

    fn listen(&self, wake: Wake) {
        self.database.listen(wake);
    }
}
