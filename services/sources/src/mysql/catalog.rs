//! The database's tables as the server describes them now. It takes a few queries, however many tables there are.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, Row};
use twox_hash::XxHash3_64;

use super::column::Kind;
use super::column_type::{ColumnType, Literal};
use super::schema::Schema;
use super::server::{Server, text};
use super::statement;
use crate::Result;

const TABLES: &str = "SELECT TABLE_NAME, TABLE_TYPE, ENGINE, TABLE_ROWS FROM information_schema.TABLES \
    WHERE TABLE_TYPE NOT IN ('VIEW', 'SEQUENCE') AND";
const COLUMNS: &str = "SELECT TABLE_NAME, ORDINAL_POSITION, COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, NUMERIC_PRECISION, \
    COALESCE(NUMERIC_SCALE, DATETIME_PRECISION), CHARACTER_SET_NAME, COLUMN_KEY = 'PRI', IS_NULLABLE = 'YES' \
    FROM information_schema.COLUMNS WHERE";
const UNIQUE_INDEXES: &str = "SELECT TABLE_NAME, INDEX_NAME, SEQ_IN_INDEX, COLUMN_NAME, SUB_PART IS NOT NULL \
    FROM information_schema.STATISTICS WHERE NON_UNIQUE = 0 AND";
const WITH_FOREIGN_KEYS: &str =
    "SELECT TABLE_NAME FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL AND";

/// A row of [`COLUMNS`].
type Described = (String, u32, String, String, String, Option<u8>, Option<u8>, Option<String>, bool, bool);

#[derive(Debug, Default)]
pub(super) struct Table {
    pub name: String,
    pub columns: Vec<TableColumn>,
    /// The primary key, or else a unique index on columns that are `NOT NULL`. Empty if there is neither.
    pub key: Vec<String>,
    /// The columns of each unique index, the primary key among them. Indexes on expressions are left out.
    pub unique_indexes: Vec<Vec<String>>,
    /// Whether a unique index has only the start of a column, and so does not give the rows in that column's order.
    pub has_prefix_index: bool,
    pub estimated_rows: u64,
    /// The tables whose changes reach this one's rows without the binlog showing it, and their columns that it refers to.
    pub cascading_parents: Vec<((String, String), Vec<String>)>,
    /// Those that no choice of columns or key avoids, each with the SQL that mends it.
    pub obstacles: Vec<String>,
}

#[derive(Debug)]
pub(super) struct TableColumn {
    pub name: String,
    /// As it is stored, under the source's configuration.
    pub kind: Kind,
    /// What to select for its values.
    pub expression: String,
    pub literal: Option<Literal>,
    /// Why it cannot be read, with the SQL that mends it.
    pub obstacle: Option<String>,
    /// Whether it is in the key that the binlog names.
    is_primary: bool,
    is_nullable: bool,
}

impl Table {
    pub fn column(&self, name: &str) -> Option<&TableColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Changes whenever its columns get other names or stored types.
    pub fn signature(&self) -> u64 {
        let columns =
            self.columns.iter().map(|column| format!("{} {}", column.name, column.kind.data_type())).join("\n");
        XxHash3_64::oneshot(columns.as_bytes())
    }

    /// The server takes a unique index for the primary key only if it has whole columns, and is not a hash.
    fn choose_key(&self) -> Vec<String> {
        let named = |test: fn(&TableColumn) -> bool| {
            BTreeSet::from_iter(self.columns.iter().filter(|column| test(column)).map(|column| &column.name))
        };
        let (primary, required) = (named(|column| column.is_primary), named(|column| !column.is_nullable));
        let indexes = || self.unique_indexes.iter();
        let key = indexes().find(|index| BTreeSet::from_iter(*index) == primary);
        let key = key.or_else(|| indexes().find(|index| index.iter().all(|name| required.contains(name))));
        key.cloned().unwrap_or_default()
    }
}

pub(super) fn names(server: &Server, schema: &Schema, connection: &mut Conn) -> Result<BTreeSet<String>> {
    Ok(Reader { server, schema, connection, only: None }.list()?.into_keys().collect())
}

/// In the order of their names.
pub(super) fn tables(server: &Server, schema: &Schema, connection: &mut Conn) -> Result<Vec<Table>> {
    Reader { server, schema, connection, only: None }.describe()
}

/// None if there is no such table, or it is a view or a sequence.
pub(super) fn table(server: &Server, schema: &Schema, connection: &mut Conn, name: &str) -> Result<Option<Table>> {
    let found = Reader { server, schema, connection, only: Some(name) }.describe()?;
    Ok(found.into_iter().find(|table| table.name == name))
}

struct Reader<'a> {
    server: &'a Server<'a>,
    schema: &'a Schema,
    connection: &'a mut Conn,
    only: Option<&'a str>,
}

/// By name.
type Tables = BTreeMap<String, Table>;

impl Reader<'_> {
    fn describe(mut self) -> Result<Vec<Table>> {
        let mut tables = self.list()?;
        self.add_columns(&mut tables)?;
        self.add_unique_indexes(&mut tables)?;
        if !self.server.settings.logs_cascades {
            self.add_cascades(&mut tables)?;
        }
        Ok(tables.into_values().map(|table| Table { key: table.choose_key(), ..table }).collect())
    }

    fn rows<T: FromRow>(&mut self, query: &str) -> Result<Vec<T>> {
        let (server, database) = (self.server, &self.schema.database);
        match self.only {
            Some(table) => {
                server.rows(self.connection, &format!("{query} TABLE_SCHEMA = ? AND TABLE_NAME = ?"), (database, table))
            }
            None => server.rows(self.connection, &format!("{query} TABLE_SCHEMA = ?"), (database,)),
        }
    }

    fn find<'t>(&self, tables: &'t mut Tables, name: &str) -> Option<&'t mut Table> {
        tables.get_mut(&self.schema.fold(name))
    }

    fn list(&mut self) -> Result<Tables> {
        let mut tables = Tables::new();
        for (name, kind, engine, rows) in self.rows::<(String, String, Option<String>, Option<u64>)>(TABLES)? {
            let name = self.schema.fold(&name);
            let (alter, mut obstacles) = (format!("ALTER TABLE {}", self.schema.in_sql(&name)), Vec::new());
            if engine.as_deref() != Some("InnoDB") {
                let engine = engine.as_deref().unwrap_or("unknown");
                obstacles.push(format!("its engine is {engine}: run {alter} ENGINE = InnoDB"));
            }
            if kind == "SYSTEM VERSIONED" {
                obstacles
                    .push(format!("it is {kind}: {alter} DROP SYSTEM VERSIONING ends that, and drops its history"));
            }
            tables
                .insert(name.clone(), Table { name, obstacles, estimated_rows: rows.unwrap_or(0), ..Table::default() });
        }
        Ok(tables)
    }

    fn add_columns(&mut self, tables: &mut Tables) -> Result<()> {
        let described = self.rows::<Described>(COLUMNS)?.into_iter().sorted_by_key(|column| column.1);
        for (table, _, name, family, full, precision, scale, charset, is_primary, is_nullable) in described {
            let Some(table) = self.find(tables, &table) else { continue };
            let (declared, in_sql) =
                (ColumnType { family, full, precision, scale, charset }, self.schema.in_sql(&table.name));
            if declared.is_old_time() {
                // The binlog does not say how long its values are, so it cannot even be passed over.
                let full = &declared.full;
                table.obstacles.push(format!("column {name} has the old type {full}: run ALTER TABLE {in_sql} FORCE"));
            }
            let kind = self.schema.configured(&table.name, &name, declared.kind());
            let obstacle = (kind == Kind::Unsupported).then(|| declared.obstacle(&in_sql, &name, is_nullable));
            let (expression, literal) = (declared.expression(&name), declared.literal());
            table.columns.push(TableColumn { name, kind, expression, literal, obstacle, is_primary, is_nullable });
        }
        Ok(())
    }

    fn add_unique_indexes(&mut self, tables: &mut Tables) -> Result<()> {
        let mut parts: Vec<(String, String, u32, Option<String>, bool)> = self.rows(UNIQUE_INDEXES)?;
        parts
            .sort_by_cached_key(|(table, index, place, ..)| (table.clone(), index != "PRIMARY", index.clone(), *place));
        for index in parts.chunk_by(|a, b| (&a.0, &a.1) == (&b.0, &b.1)) {
            let columns: Option<Vec<String>> = index.iter().map(|(.., column, _)| column.clone()).collect();
            if let Some(table) = self.find(tables, &index[0].0) {
                table.unique_indexes.extend(columns);
                table.has_prefix_index |= index.iter().any(|&(.., is_prefix)| is_prefix);
            }
        }
        Ok(())
    }

    /// From the tables' definitions, since MariaDB hides `REFERENTIAL_CONSTRAINTS` from a user who may only select.
    fn add_cascades(&mut self, tables: &mut Tables) -> Result<()> {
        let mut children = BTreeSet::from_iter(self.rows::<String>(WITH_FOREIGN_KEYS)?);
        children.retain(|child| self.find(tables, child).is_some());
        if children.is_empty() {
            return Ok(());
        }
        let statements =
            children.iter().map(|child| format!("SHOW CREATE TABLE {}", self.schema.in_sql(child))).join(";");
        let definitions = self.server.wait(async {
            let (mut answers, mut all) = (self.connection.query_iter(statements).await?, Vec::<Row>::new());
            while !answers.is_empty() {
                all.extend(answers.collect::<Row>().await?);
            }
            Ok(all)
        })?;
        for definition in definitions {
            if let Some(table) = self.find(tables, &text(&definition, 0)) {
                table.cascading_parents = statement::cascading_parents(&text(&definition, 1), &self.schema.database);
            }
        }
        Ok(())
    }
}
