//! Which of the server's tables a source takes, and what the configuration says about their columns.

use std::cell::RefCell;
use std::collections::HashMap;

use arrow::datatypes::DataType;
use ziplake_engine::Ingest;
use ziplake_engine::source::matches_pattern;

use super::column::{Column, Kind, Shape};
use crate::mysql::config::Config;

/// A table's name, by where it lies.
#[derive(Debug, PartialEq)]
pub(super) enum TableName {
    Selected(String),
    /// In the source's database, but not taken.
    Unselected(String),
    Elsewhere {
        database: String,
        table: String,
    },
}

impl TableName {
    pub fn selected(&self) -> Option<&str> {
        if let TableName::Selected(table) = self { Some(table) } else { None }
    }
}

/// A question about a column, by the names that it and its table have at the source.
type AskColumn<'a, T> = Box<dyn Fn(&str, &str) -> T + 'a>;

pub(super) struct Selection<'a> {
    pub config: &'a Config,
    pub database: String,
    tables: Vec<String>,
    folds_case: bool,
    /// As the source names its columns.
    key: Vec<String>,
    /// Under `namespace.*` the configured key is only for the tables that have none of their own.
    prefers_own_key: bool,
    /// The type that a column has in the warehouse, if it is there.
    pub stored_type: AskColumn<'a, crate::Result<Option<DataType>>>,
    /// Such a column's values are never converted, so it may have any type and character set.
    pub is_column_excluded: AskColumn<'a, bool>,
    /// What [`Selection::uuid_or_binary`] has answered, by table and column.
    uuid_choices: RefCell<HashMap<(String, String), Kind>>,
}

impl<'a> Selection<'a> {
    pub fn new(config: &'a Config, target: &str, options: &Ingest, folds_case: bool) -> Selection<'a> {
        let bare = target.split_once('.').map_or(target, |(_, bare)| bare);
        let tables = config.tables.clone().unwrap_or_else(|| vec![bare.to_owned()]);
        let at_source = |name: &String| {
            let renamed = options.rename.iter().find(|(_, stored)| stored == name);
            renamed.map_or(name, |(source, _)| source).to_lowercase()
        };
        Selection {
            config,
            database: fold(&config.database, folds_case),
            tables: tables.iter().map(|name| fold(name, folds_case)).collect(),
            folds_case,
            key: options.rules.key.iter().map(at_source).collect(),
            prefers_own_key: bare == "*",
            stored_type: Box::new(|_, _| Ok(None)),
            is_column_excluded: Box::new(|_, _| false),
            uuid_choices: RefCell::default(),
        }
    }

    /// A name as the server compares it.
    pub fn fold(&self, name: &str) -> String {
        fold(name, self.folds_case)
    }

    /// Whether the configuration names a key.
    pub fn has_key(&self) -> bool {
        !self.key.is_empty()
    }

    pub fn classify(&self, database: &str, table: &str) -> TableName {
        match self.take(database, table) {
            Some(table) => TableName::Selected(table),
            None if self.is_database(database) => TableName::Unselected(self.fold(table)),
            None => TableName::Elsewhere { database: self.fold(database), table: self.fold(table) },
        }
    }

    pub fn is_database(&self, name: &str) -> bool {
        fold(name, self.folds_case) == self.database
    }

    /// The name by which a table is known from here on; None if it is not taken.
    pub fn take(&self, database: &str, table: &str) -> Option<String> {
        let table = self.is_database(database).then(|| fold(table, self.folds_case))?;
        let is_excluded =
            self.config.exclude.iter().any(|pattern| matches_pattern(&fold(pattern, self.folds_case), &table));
        (!is_excluded && self.tables.iter().any(|pattern| matches_pattern(pattern, &table))).then_some(table)
    }

    /// The tables that are asked for by name, and so must exist.
    pub fn named(&self) -> impl Iterator<Item = String> {
        self.tables.iter().filter(|name| !name.contains('*')).filter_map(|name| self.take(&self.database, name))
    }

    /// The kind of one of MariaDB's columns of 16 bytes. The bytes are the same either way, so a column keeps the type
    /// that it is stored with; and the first answer holds, so that snapshot and binlog agree until it is stored.
    pub fn uuid_or_binary(&self, table: &str, column: &str, is_uuid_at_source: bool) -> crate::Result<Kind> {
        let name = (table.to_owned(), column.to_owned());
        if let Some(&kind) = self.uuid_choices.borrow().get(&name) {
            return Ok(kind);
        }
        let stored = (self.stored_type)(table, column)?;
        let is_uuid = stored.map_or(is_uuid_at_source, |stored| stored == Kind::Uuid.data_type());
        let kind = if is_uuid { Kind::Uuid } else { Kind::Binary };
        self.uuid_choices.borrow_mut().insert(name, kind);
        Ok(kind)
    }

    /// A column's kind, after what the configuration says of it.
    pub fn configured(&self, table: &str, column: &str, kind: Kind) -> Kind {
        let path = format!("{table}.{column}").to_lowercase();
        let is_text = || self.config.text_dates.iter().any(|pattern| matches_pattern(&pattern.to_lowercase(), &path));
        match kind {
            _ if (self.is_column_excluded)(table, column) => Kind::Excluded,
            Kind::Dated(dated) if is_text() => Kind::DatedText(dated),
            kind => kind,
        }
    }

    /// As [`Selection::shape`], for columns as the binlog describes them.
    pub fn logged_shape(&self, table: &str, mut columns: Vec<Column>, primary: Vec<usize>) -> Result<Shape, String> {
        for Column { name, kind } in &mut columns {
            *kind = self.configured(table, name, *kind);
            if *kind == Kind::Unsupported {
                return Err(format!("column {name}: its type or its character set is not supported"));
            }
        }
        self.shape(table, columns, primary)
    }

    /// `primary` holds the places of the primary key's columns.
    pub fn shape(&self, table: &str, columns: Vec<Column>, primary: Vec<usize>) -> Result<Shape, String> {
        let place = |name: &String| {
            let found = columns.iter().position(|column| column.name.to_lowercase() == *name);
            found.ok_or_else(|| format!("it has no column {name}, which the source's key names"))
        };
        let key = match self.key.is_empty() || self.prefers_own_key && !primary.is_empty() {
            true => primary,
            false => self.key.iter().map(place).collect::<Result<_, _>>()?,
        };
        if key.is_empty() || key.iter().any(|&place| place >= columns.len()) {
            return Err("it has no primary key; add one, give the source a key, or list it under exclude".to_owned());
        }
        Ok(Shape { table: table.to_owned(), columns, key })
    }
}

fn fold(name: &str, folds_case: bool) -> String {
    if folds_case { name.to_lowercase() } else { name.to_owned() }
}
