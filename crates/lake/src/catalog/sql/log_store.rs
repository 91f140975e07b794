//! The log store as a table beside those of Iceberg's JDBC catalog. It is made when a server first needs it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;

use super::database::{Database, Statement, Value};
use crate::catalog::interface::{NAME, TableState};
use crate::catalog::log_store::{LogRows, Row};
use crate::{Result, Table, TableName};

const LAYOUT: &str = "CREATE TABLE IF NOT EXISTS ziplake_log_store (
    catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL,
    arrival BIGINT NOT NULL, content BYTEA NOT NULL,
    PRIMARY KEY (catalog_name, table_namespace, table_name, arrival))";

/// It takes one look into the index for each table, however many rows there are.
const LAST_ARRIVALS: &str = "SELECT table_namespace, table_name, COALESCE(CAST((
        SELECT max(arrival) FROM ziplake_log_store s
        WHERE s.catalog_name = t.catalog_name AND s.table_namespace = t.table_namespace AND s.table_name = t.table_name
    ) AS TEXT), '') FROM iceberg_tables t WHERE catalog_name = 'ziplake'";

/// A connection prepares a statement for each number of rows, and keeps a hundred statements.
const ROWS_IN_A_STATEMENT: usize = 32;
const VALUES_IN_A_ROW: usize = 5;

pub(super) struct SqlLogStore {
    database: Arc<dyn Database>,
    is_known_to_exist: AtomicBool,
}

impl SqlLogStore {
    pub fn new(database: Arc<dyn Database>) -> SqlLogStore {
        SqlLogStore { database, is_known_to_exist: AtomicBool::new(false) }
    }

    /// Whether any server has made the table.
    pub fn exists(&self) -> Result<bool> {
        if !self.is_known_to_exist.load(Relaxed) && !self.database.columns("ziplake_log_store")?.is_empty() {
            self.is_known_to_exist.store(true, Relaxed);
        }
        Ok(self.is_known_to_exist.load(Relaxed))
    }

    /// A query whose result changes with each insert. Asking whether the table exists can wait for the next listing,
    /// since a commit opens each log before its first insert.
    pub fn change_query(&self) -> Option<&'static str> {
        self.is_known_to_exist.load(Relaxed).then_some(LAST_ARRIVALS)
    }

    /// Every table with its rows, by one statement. `condition` narrows the tables.
    pub fn with_pointers(&self, condition: &str) -> Result<BTreeMap<TableName, TableState>> {
        let sql = format!(
            "SELECT s.arrival, s.content, t.table_namespace, t.table_name, t.metadata_location
             FROM iceberg_tables t LEFT JOIN ziplake_log_store s
                 ON s.catalog_name = t.catalog_name AND s.table_namespace = t.table_namespace AND s.table_name = t.table_name
             WHERE t.catalog_name = $1 AND t.metadata_location IS NOT NULL {condition}
             ORDER BY s.arrival"
        );
        let mut tables = BTreeMap::new();
        for (row, texts) in self.database.numbered_bytes(&Statement::new(&sql, &[NAME]))? {
            let [namespace, table, pointer] = &texts[..] else { continue };
            let Ok(name) = TableName::new(namespace, table) else { continue };
            let (_, rows) = tables.entry(name).or_insert_with(|| (pointer.clone(), Vec::new()));
            rows.extend(row.map(|(arrival, content)| Row { arrival, content }));
        }
        Ok(tables)
    }

    pub fn delete_through(log: &TableName, arrival: i64) -> Statement<'_> {
        let sql = "DELETE FROM ziplake_log_store
                   WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 AND arrival <= $4";
        Statement::new(sql, &[NAME, log.namespace(), log.table()]).and([Value::Integer(arrival)])
    }

    pub fn rename<'a>(from: &'a TableName, to: &'a TableName) -> [Statement<'a>; 2] {
        let sql = "UPDATE ziplake_log_store SET table_namespace = $4, table_name = $5
                   WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
        let rename = Statement::new(sql, &[NAME, from.namespace(), from.table(), to.namespace(), to.table()]);
        [SqlLogStore::delete_through(to, i64::MAX), rename]
    }

    /// Its parameters are the catalog's name, and then each row's namespace, table, pointer, arrival and content.
    fn insert_sql(&self, rows: usize) -> String {
        let row = |row| (0..VALUES_IN_A_ROW).map(|value| format!("${}", 2 + row * VALUES_IN_A_ROW + value)).join(", ");
        format!(
            "INSERT INTO ziplake_log_store (catalog_name, table_namespace, table_name, arrival, content)
             SELECT t.catalog_name, column1, column2, column4, column5 FROM (VALUES ({})) AS new, iceberg_tables t
             WHERE t.catalog_name = $1 AND t.table_namespace = column1 AND t.table_name = column2
                 AND t.metadata_location = column3
             ORDER BY column1, column2 {}
             ON CONFLICT DO NOTHING",
            (0..rows).map(row).join("), ("),
            self.database.lock_clause()
        )
    }
}

impl LogRows for SqlLogStore {
    fn set_up(&self) -> Result<()> {
        if self.exists()? { Ok(()) } else { self.database.set_up(&[LAYOUT]) }
    }

    fn insert(&self, rows: &[(&Table, Row)]) -> Result<bool> {
        // In one order for all servers, so that two cannot wait for each other's rows.
        let rows = rows.iter().sorted_by_key(|(log, _)| &log.name).collect_vec();
        let parts = rows.chunks(ROWS_IN_A_STATEMENT).map(|rows| (self.insert_sql(rows.len()), rows)).collect_vec();
        let statements = parts.iter().map(|(sql, rows)| {
            let values = rows.iter().flat_map(|(log, row)| {
                let texts = [log.name.namespace(), log.name.table(), &log.pointer].map(Value::Text);
                texts.into_iter().chain([Value::Integer(row.arrival), Value::Bytes(&row.content)])
            });
            Statement::new(sql, &[NAME]).and(values).changing(rows.len())
        });
        self.database.change(&statements.collect_vec())
    }

    fn rows_after(&self, log: &Table, arrival: i64) -> Result<Option<Vec<Row>>> {
        if !self.exists()? {
            return Ok(Some(Vec::new()));
        }
        // One statement sees one state of both tables.
        let sql = "SELECT s.arrival, s.content FROM iceberg_tables t LEFT JOIN ziplake_log_store s
                       ON s.catalog_name = t.catalog_name AND s.table_namespace = t.table_namespace
                       AND s.table_name = t.table_name AND s.arrival > $5
                   WHERE t.catalog_name = $1 AND t.table_namespace = $2 AND t.table_name = $3
                       AND t.metadata_location = $4
                   ORDER BY s.arrival";
        let query = Statement::new(sql, &[NAME, log.name.namespace(), log.name.table(), &log.pointer]);
        let found = self.database.numbered_bytes(&query.and([Value::Integer(arrival)]))?;
        let is_current = !found.is_empty();
        let rows = found.into_iter().filter_map(|(row, _)| row);
        Ok(is_current.then(|| rows.map(|(arrival, content)| Row { arrival, content }).collect()))
    }

    fn last_arrivals(&self) -> Result<BTreeMap<TableName, i64>> {
        let rows = if self.exists()? { self.database.select(LAST_ARRIVALS, &[])? } else { Vec::new() };
        let parse = |[space, table, last]: [String; 3]| {
            let last = last.parse().ok()?;
            Some((TableName::new(&space, &table).ok()?, last))
        };
        Ok(rows.into_iter().filter_map(parse).collect())
    }
}
