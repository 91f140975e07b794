//! The selected tables as the server describes them now. It takes a few queries, however many tables there are.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::DataType;
use itertools::Itertools;
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Conn, Row};

use super::column::{Column, Kind, Shape};
use super::column_type::ColumnType;
use super::selection::Selection;
use super::server::{Server, quoted, text};
use super::statement;
use crate::Result;

const TABLES: &str = "SELECT TABLE_NAME, TABLE_TYPE, ENGINE FROM information_schema.TABLES \
    WHERE TABLE_TYPE NOT IN ('VIEW', 'SEQUENCE') AND";
const COLUMNS: &str = "SELECT TABLE_NAME, ORDINAL_POSITION, COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, NUMERIC_PRECISION, \
    COALESCE(NUMERIC_SCALE, DATETIME_PRECISION), CHARACTER_SET_NAME, COLUMN_KEY = 'PRI', IS_NULLABLE = 'YES' \
    FROM information_schema.COLUMNS WHERE";
const UNIQUE_INDEXES: &str = "SELECT TABLE_NAME, INDEX_NAME, SEQ_IN_INDEX, COLUMN_NAME \
    FROM information_schema.STATISTICS WHERE NON_UNIQUE = 0 AND";
const WITH_FOREIGN_KEYS: &str =
    "SELECT TABLE_NAME FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL AND";

/// A row of [`COLUMNS`].
type Described = (String, u32, String, String, String, Option<u8>, Option<u8>, Option<String>, bool, bool);

#[derive(Default)]
pub(super) struct Table {
    pub name: String,
    pub columns: Vec<TableColumn>,
    /// The primary key, or else a unique index on columns that are `NOT NULL`. Empty if there is neither.
    pub key: Vec<String>,
    /// The columns of each unique index, the primary key among them. Indexes on expressions are left out.
    pub unique_indexes: Vec<Vec<String>>,
    /// The databases and names of the tables whose changes reach this one's rows without the binlog showing it.
    pub cascading_parents: Vec<(String, String)>,
    /// Those that no choice of columns or key avoids, each with the SQL that mends it.
    pub obstacles: Vec<String>,
}

pub(super) struct TableColumn {
    pub name: String,
    /// As it is stored, under the source's configuration.
    pub kind: Kind,
    /// What to select for its values.
    pub expression: String,
    /// Why it cannot be read, with the SQL that mends it. None for one that is excluded.
    pub obstacle: Option<String>,
    /// Whether it is in the key that the binlog names.
    is_primary: bool,
    is_nullable: bool,
}

impl TableColumn {
    #[expect(dead_code)]
    pub fn data_type(&self) -> DataType {
        self.kind.data_type()
    }
}

impl Table {
    /// One that is yet to be described.
    pub fn named(name: &str) -> Table {
        Table { name: name.to_owned(), ..Table::default() }
    }

    pub fn shape(&self, selection: &Selection) -> std::result::Result<Shape, String> {
        let columns = Vec::from_iter(self.columns.iter().map(|it| Column { name: it.name.clone(), kind: it.kind }));
        let has_primary = self.columns.iter().any(|column| column.is_primary);
        let key = if has_primary || !selection.has_key() { places(&columns, &self.key) } else { Vec::new() };
        selection.shape(&self.name, columns, key)
    }

    /// All that keeps it from being taken as the source is configured.
    pub fn all_obstacles(&self, selection: &Selection) -> Vec<String> {
        let mut all = self.obstacles.clone();
        all.extend(self.columns.iter().filter_map(|column| column.obstacle.clone()));
        all.extend(self.shape(selection).err());
        if !self.cascading_parents.is_empty() && !selection.config.allow_cascades {
            all.push(format!(
                "its foreign key to {} has CASCADE or SET NULL, whose changes the binlog leaves out; list it under \
                 exclude, or set allow-cascades = true to take it without them",
                self.cascading_parents.iter().map(|(_, parent)| parent).join(" and ")
            ));
        }
        all.iter().map(|cause| format!("cannot take {}.{}: {cause}", selection.database, self.name)).collect()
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

/// Empty unless all are there.
fn places(columns: &[Column], names: &[String]) -> Vec<usize> {
    let places = names.iter().map(|name| columns.iter().position(|column| column.name == *name));
    places.collect::<Option<_>>().unwrap_or_default()
}

pub(super) fn names(server: &Server, selection: &Selection, connection: &mut Conn) -> Result<BTreeSet<String>> {
    Ok(Reader { server, selection, connection, only: None }.list()?.into_keys().collect())
}

/// In the order of their names.
pub(super) fn tables(server: &Server, selection: &Selection, connection: &mut Conn) -> Result<Vec<Table>> {
    Reader { server, selection, connection, only: None }.describe()
}

/// None if there is no such table, or it is a view or a sequence.
pub(super) fn table(
    server: &Server,
    selection: &Selection,
    connection: &mut Conn,
    name: &str,
) -> Result<Option<Table>> {
    let found = Reader { server, selection, connection, only: Some(name) }.describe()?;
    Ok(found.into_iter().find(|table| table.name == name))
}

/// The shape of a table's row events, or why they are of no use. The server is asked what the binlog does not tell:
/// whether 16 bytes are a `UUID`, and a key that is not the primary one.
pub(super) fn logged_shape(
    server: &Server,
    selection: &Selection,
    name: &str,
    mut columns: Vec<Column>,
    mut key: Vec<usize>,
) -> Result<std::result::Result<Shape, String>> {
    let lacks_key = key.is_empty() && !selection.has_key();
    if lacks_key || columns.iter().any(|column| column.kind == Kind::Uuid) {
        let mut connection = server.connect()?;
        let present = table(server, selection, &mut connection, name)?.unwrap_or_default();
        server.close(connection)?;
        for column in columns.iter_mut().filter(|column| column.kind == Kind::Uuid) {
            let is_uuid = present.columns.iter().any(|now| now.name == column.name && now.kind == Kind::Uuid);
            column.kind = selection.uuid_or_binary(name, &column.name, is_uuid)?;
        }
        if lacks_key {
            key = places(&columns, &present.key);
        }
    }
    Ok(selection.logged_shape(name, columns, key))
}

struct Reader<'a> {
    server: &'a Server<'a>,
    selection: &'a Selection<'a>,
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
        let (server, database) = (self.server, &self.selection.database);
        match self.only {
            Some(table) => {
                server.rows(self.connection, &format!("{query} TABLE_SCHEMA = ? AND TABLE_NAME = ?"), (database, table))
            }
            None => server.rows(self.connection, &format!("{query} TABLE_SCHEMA = ?"), (database,)),
        }
    }

    fn find<'t>(&self, tables: &'t mut Tables, name: &str) -> Option<&'t mut Table> {
        tables.get_mut(&self.selection.fold(name))
    }

    fn in_sql(&self, table: &str) -> String {
        format!("{}.{}", quoted(&self.selection.database), quoted(table))
    }

    fn list(&mut self) -> Result<Tables> {
        let mut tables = Tables::new();
        for (name, kind, engine) in self.rows::<(String, String, Option<String>)>(TABLES)? {
            let Some(name) = self.selection.take(&self.selection.database, &name) else { continue };
            let (alter, mut obstacles) = (format!("ALTER TABLE {}", self.in_sql(&name)), Vec::new());
            if engine.as_deref() != Some("InnoDB") {
                let engine = engine.as_deref().unwrap_or("unknown");
                obstacles.push(format!("its engine is {engine}: run {alter} ENGINE = InnoDB"));
            }
            if kind == "SYSTEM VERSIONED" {
                obstacles
                    .push(format!("it is {kind}: {alter} DROP SYSTEM VERSIONING ends that, and drops its history"));
            }
            tables.insert(name.clone(), Table { name, obstacles, ..Table::default() });
        }
        Ok(tables)
    }

    fn add_columns(&mut self, tables: &mut Tables) -> Result<()> {
        let described = self.rows::<Described>(COLUMNS)?.into_iter().sorted_by_key(|column| column.1);
        for (table, _, name, family, full, precision, scale, charset, is_primary, is_nullable) in described {
            let Some(table) = self.find(tables, &table) else { continue };
            let (declared, in_sql) = (ColumnType { family, full, precision, scale, charset }, self.in_sql(&table.name));
            if declared.is_old_time() {
                // The binlog does not say how long its values are, so it cannot even be passed over.
                let full = &declared.full;
                table.obstacles.push(format!("column {name} has the old type {full}: run ALTER TABLE {in_sql} FORCE"));
            }
            let kind = match declared.kind() {
                Kind::Uuid => self.selection.uuid_or_binary(&table.name, &name, true)?,
                Kind::Binary if self.server.settings.is_mariadb && declared.has_16_bytes() => {
                    self.selection.uuid_or_binary(&table.name, &name, false)?
                }
                kind => kind,
            };
            let kind = self.selection.configured(&table.name, &name, kind);
            let obstacle = (kind == Kind::Unsupported).then(|| declared.obstacle(&in_sql, &name, is_nullable));
            let expression = if kind == Kind::Excluded { "NULL".to_owned() } else { declared.expression(&name) };
            table.columns.push(TableColumn { name, kind, expression, obstacle, is_primary, is_nullable });
        }
        Ok(())
    }

    fn add_unique_indexes(&mut self, tables: &mut Tables) -> Result<()> {
        let mut parts: Vec<(String, String, u32, Option<String>)> = self.rows(UNIQUE_INDEXES)?;
        parts.sort_by_cached_key(|(table, index, place, _)| (table.clone(), index != "PRIMARY", index.clone(), *place));
        for index in parts.chunk_by(|a, b| (&a.0, &a.1) == (&b.0, &b.1)) {
            let columns: Option<Vec<String>> = index.iter().map(|(.., column)| column.clone()).collect();
            if let Some(table) = self.find(tables, &index[0].0) {
                table.unique_indexes.extend(columns);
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
        let statements = children.iter().map(|child| format!("SHOW CREATE TABLE {}", self.in_sql(child))).join(";");
        let definitions = self.server.wait(async {
            let (mut answers, mut all) = (self.connection.query_iter(statements).await?, Vec::<Row>::new());
            while !answers.is_empty() {
                all.extend(answers.collect::<Row>().await?);
            }
            Ok(all)
        })?;
        for definition in definitions {
            if let Some(table) = self.find(tables, &text(&definition, 0)) {
                table.cascading_parents = statement::cascading_parents(&text(&definition, 1), &self.selection.database);
            }
        }
        Ok(())
    }
}
